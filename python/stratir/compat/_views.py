"""Shows a node as TVM would: the names of the classes that it is an instance of, and its fields.

Three things differ in shape. A definition holds the rest of its sequence as its body. A block is its own BlockRealize.
A thread loop is both a For and the AttrStmt that TVM lowers that to.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from stratir._core import Buffer, Expr, IRModule, PrimFunc, Stmt, Var, _as_expr, _fields, _make
from stratir.compat import _methods
from stratir.compat._missing import MissingMember
from stratir.compat._values import (
    BufferRegion,
    ForKind,
    GlobalVar,
    MatchBufferRegion,
    Op,
    PointerType,
    PrimType,
    TupleType,
)
from stratir.te._axes import IterVar, Range

Fields = dict[str, Any]
# The class names, parted by spaces and with the narrowest first, and the fields.
View = tuple[str, Fields]

# In the order of the compiler's operators: the class of TVM's node, and the intrinsic that it was before 0.27.
_BINARY = (
    *((name, "") for name in ("Add", "Sub", "Mul", "Div", "Mod", "FloorDiv", "FloorMod", "Min", "Max")),
    ("BitwiseAnd", "bitwise_and"),
    ("BitwiseOr", "bitwise_or"),
    ("BitwiseXor", "bitwise_xor"),
    ("LShift", "shift_left"),
    ("RShift", "shift_right"),
    *((name, "") for name in ("EQ", "NE", "LT", "LE", "GT", "GE", "And", "Or")),
)
_ITER_TYPES = (IterVar.DataPar, IterVar.CommReduce, IterVar.Ordered, IterVar.Opaque)
_DEFINITIONS = ("Let", "Allocate", "View")


def _call(name: str, args: list[Expr]) -> Fields:
    return {"op": Op(f"tir.{name}"), "args": args}


def _variable(node: Var, fields: Fields) -> View:
    is_pointer = node.dtype == "handle"
    annotation = PointerType(PrimType(fields["pointee"]), fields["scope"]) if is_pointer else PrimType(node.dtype)
    return "Var", {"type_annotation": annotation, "ty": annotation, "name_hint": node.name}


def _binary(node: Expr, fields: Fields) -> View:
    name, intrinsic = _BINARY[fields["op"]]
    operands = {"a": fields["a"], "b": fields["b"]}
    return (f"{name} Call", operands | _call(intrinsic, [*operands.values()])) if intrinsic else (name, operands)


def _select(node: Expr, fields: Fields) -> View:
    parts = {"condition": fields["condition"], "true_value": fields["if_true"], "false_value": fields["if_false"]}
    return ("Call", _call("if_then_else", [*parts.values()])) if fields["lazy"] else ("Select", parts)


def _call_node(node: Expr, fields: Fields) -> View:
    intrinsic, callee, args = fields["intrinsic"], fields["callee"], fields["args"]
    if "extern" in intrinsic:
        return "Call", _call(intrinsic, [_as_expr(callee), *args])
    if fields["calls_sibling"]:
        return "Call", {"op": GlobalVar(callee), "args": args}
    return "Call", _call(callee or intrinsic, args)


def _sequence(node: Stmt, fields: Fields) -> View:
    items = fields["items"]
    if not items:
        return "Evaluate", {"value": _as_expr(0)}
    first = next((index for index, item in enumerate(items) if _fields(item)["kind"] in _DEFINITIONS), len(items))
    if first == 0:
        names, definition = view(items[0])
        return names, definition | {"body": _make("Sequence", items=items[1:])}
    return "SeqStmt", {"seq": items[:first] + ([_make("Sequence", items=items[first:])] if items[first:] else [])}


def _definition(names: str, fields: Fields) -> View:
    return names, fields | {"body": _make("Sequence", items=[])}


def _allocate(node: Stmt, fields: Fields) -> View:
    buffer = fields["buffer"]
    layout = {"buffer_var": buffer.data, "dtype": buffer.dtype, "extents": buffer.shape, "condition": _as_expr(True)}
    return _definition("Allocate AllocBuffer", fields | layout)


def _loop(node: Stmt, fields: Fields) -> View:
    kind, tag = ForKind(fields["loop_kind"]), fields["axis"]
    loop = fields | {"loop_var": fields["var"], "kind": kind, "for_type": kind, "thread_binding": None}
    if kind != ForKind.THREAD_BINDING:
        return "For", loop
    axis = IterVar(Range.from_min_extent(fields["min"], fields["extent"]), fields["var"], IterVar.ThreadIndex, tag)
    key = "virtual_thread" if tag.startswith("vthread") else "thread_extent"
    return "For AttrStmt", loop | {"thread_binding": axis, "node": axis, "attr_key": key, "value": fields["extent"]}


def as_region(parts: tuple[Buffer, list[tuple[Expr, Expr]]]) -> BufferRegion:
    return BufferRegion(parts[0], [Range.from_min_extent(*bounds) for bounds in parts[1]])


def _block(node: Stmt, fields: Fields) -> View:
    axes = fields["axes"]
    return "Block BlockRealize", {
        "block": node,
        "name_hint": fields["name"],
        "iter_vars": [IterVar(Range.from_min_extent(*dom), var, _ITER_TYPES[kind]) for var, kind, dom, _ in axes],
        "iter_values": [value for *_, value in axes],
        "predicate": _as_expr(True) if fields["predicate"] is None else fields["predicate"],
        "reads": [*map(as_region, fields["reads"])],
        "writes": [*map(as_region, fields["writes"])],
        "alloc_buffers": fields["buffers"],
        "match_buffers": [MatchBufferRegion(buffer, as_region(source)) for buffer, source in fields["matches"]],
        **{name: fields[name] for name in ("init", "body", "annotations")},
    }


def _attribute(node: Stmt, fields: Fields) -> View:
    subject = next((fields[name] for name in ("subject", "buffer", "constant") if fields[name] is not None), None)
    return "AttrStmt", {"node": subject, "attr_key": fields["key"], "value": fields["value"], "body": fields["body"]}


def _as_evaluate(name: str, args: list[Any]) -> View:
    return "Evaluate", {"value": _make("Call", callee=name, args=args)}


def _allreduce(node: Stmt, fields: Fields) -> View:
    values = fields["values"]
    operands = [len(values), *values, fields["condition"], *fields["destinations"], *fields["threads"]]
    return _as_evaluate("tvm_thread_allreduce", operands)


def _function(node: PrimFunc, fields: Fields) -> View:
    return "PrimFunc", {"ret_type": TupleType() if fields["return_type"] == "void" else PrimType(fields["return_type"])}


# A kind that is not listed has TVM's name and TVM's fields already.
_VIEWS: dict[str, Callable[[Any, Fields], View]] = {
    "IntLiteral": lambda node, fields: ("IntImm", {"value": int(node)}),
    "FloatLiteral": lambda node, fields: ("FloatImm", {"value": float(node)}),
    "StringLiteral": lambda node, fields: ("StringImm", fields),
    "Variable": _variable,
    "Binary": _binary,
    "Select": _select,
    "Load": lambda node, fields: ("BufferLoad", fields | {"source": fields["buffer"]}),
    "Address": lambda node, fields: ("Call", _call("address_of", [fields["buffer"][fields["indices"]]])),
    "Call": _call_node,
    "Sequence": _sequence,
    "Store": lambda node, fields: ("BufferStore", fields),
    "Let": lambda node, fields: _definition("LetStmt Bind", fields),
    "Allocate": _allocate,
    "View": lambda node, fields: _definition("DeclBuffer", fields),
    "If": lambda node, fields: (
        "IfThenElse",
        {"condition": fields["condition"], "then_case": fields["then_body"], "else_case": fields["else_body"]},
    ),
    "For": _loop,
    "Assert": lambda node, fields: _definition("AssertStmt", fields | {"message": _as_expr(fields["message"])}),
    "Attribute": _attribute,
    "Block": _block,
    "Barrier": lambda node, fields: _as_evaluate("tvm_storage_sync", [fields["scope"]]),
    "Allreduce": _allreduce,
    "Buffer": lambda node, fields: ("Buffer", fields | {"data_alignment": fields["alignment"] or 64}),
    "Function": _function,
}


def view(node: Expr | Stmt | Buffer | PrimFunc | IRModule) -> View:
    if isinstance(node, IRModule):
        return "IRModule", {"functions": {GlobalVar(key): node[key] for key in node}}
    fields = _fields(node)
    kind = fields.pop("kind")
    return _VIEWS[kind](node, fields) if kind in _VIEWS else (kind, fields)


def member(node: Any, name: str) -> Any:
    methods = next(methods for owner, methods in _methods.METHODS.items() if isinstance(node, owner))
    if name in methods:
        return partial(methods[name], node)
    names, fields = view(node)
    fields = {"span": None} | fields
    if name not in fields and names == "DeclBuffer":
        # Up to 0.19 a view needed no statement, so walks of that time do not expect to meet one.
        return member(fields["body"], name)
    if name not in fields:
        raise MissingMember(f"TVM's {names.split()[0]}", name, [*fields, *methods, *dir(node)])
    return fields[name]
