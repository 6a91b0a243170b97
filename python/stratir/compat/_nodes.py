"""TVM's node classes. Calling one makes one of Stratir's nodes, and `isinstance` asks what TVM would call a node."""

from collections.abc import Callable
from typing import Any

from stratir import _core
from stratir._core import _as_expr, _error, _make
from stratir.compat._operators import call_intrin
from stratir.compat._values import BufferRegion, CallEffectKind, ForKind, MatchBufferRegion, PointerType, PrimType
from stratir.compat._views import view
from stratir.script import T
from stratir.te._axes import IterVar
from stratir.te._reductions import CommReducer, Reduce


class NodeClass(type):
    _classes: set[str]
    _construct: Callable[..., Any] | None

    def __instancecheck__(cls, node: object) -> bool:
        is_node = isinstance(node, _core.Expr | _core.Stmt | _core.PrimFunc)
        return is_node and not cls._classes.isdisjoint(view(node)[0].split())  # type: ignore[arg-type]

    def __call__(cls, *arguments: Any, span: object = None, **fields: Any) -> Any:
        if cls._construct is None:
            raise _error(f"Stratir cannot make a {cls.__name__} from its fields", "write it in TVMScript")
        return cls._construct(*arguments, **fields)


CLASSES: dict[str, Any] = {}


def _define(name: str, construct: Callable[..., Any] | None = None, classes: str = "", **members: object) -> None:
    members |= {"_classes": set((classes or name).split()), "_construct": construct and staticmethod(construct)}
    CLASSES[name] = NodeClass(name, (), {"__module__": "tvm.tir", **members})


def _variable(name: str, dtype: Any = "int32", span: object = None) -> Any:
    if isinstance(dtype, PointerType):
        scope = dtype.storage_scope or None
        return _make("Pointer", name=name, pointee=dtype.element_type.dtype or None, scope=scope)
    return _core.Var(name, dtype.dtype if isinstance(dtype, PrimType) else dtype)


def _call(dtype: Any, op: Any, args: Any = None, *rest: Any, ret_ty: Any = None) -> Any:
    """Takes (dtype, op, args), with three more before July 2020, and 0.27's (op, args, ret_ty=dtype)."""
    if args is None:
        dtype, op, args = getattr(ret_ty, "dtype", ret_ty), dtype, op
    is_extern = bool(rest) and rest[0] in (0, 1, 2) and not str(op).startswith("tvm_")
    return T.call_extern(dtype, op, *args) if is_extern else call_intrin(dtype, op, *args)


def _load(buffer: Any, indices: Any, predicate: Any = None) -> Any:
    if predicate is not None:
        raise _error("a load with a predicate cannot be made from its fields", "use tvm.tir.if_then_else")
    return buffer[indices]


def _before(definition: Any, body: Any) -> Any:
    return _make("Sequence", items=[definition] if body is None else [definition, body])


def _for(
    loop_var: Any, min: Any, extent: Any, kind: Any, body: Any, thread_binding: Any = None, annotations: Any = None
) -> Any:
    if isinstance(body, int) and isinstance(thread_binding, _core.Stmt):
        # In 2020 a device API stood before the body.
        body, thread_binding = thread_binding, None
    axis = thread_binding and thread_binding.thread_tag
    return _make(
        "For", var=loop_var, min=min, extent=extent, loop_kind=kind, body=body, axis=axis, annotations=annotations
    )


def _attribute(node: Any, attr_key: str, value: Any, body: Any) -> Any:
    if attr_key in ("thread_extent", "virtual_thread"):
        if not isinstance(node, IterVar):
            raise _error(f"'{attr_key}' is an attribute of an axis that te.thread_axis has made")
        return _for(node.var, 0, value, ForKind.THREAD_BINDING, body, node)
    subject = node.var if isinstance(node, IterVar) else node.asobject() if hasattr(node, "asobject") else node
    return _make("Attribute", node=subject, key=attr_key, value=value, body=body)


def _allocate(buffer_var: Any, dtype: Any, extents: Any, condition: Any, body: Any, annotations: Any = None) -> Any:
    """The buffers that the body has over `buffer_var` become views of the allocation."""
    buffer = _make("Buffer", name=buffer_var.name, dtype=dtype, shape=extents, data=buffer_var)
    return _before(_make("Allocate", buffer=buffer, annotations=annotations), body)


def _assertion(condition: Any, message: Any, body: Any = None) -> Any:
    return _before(_make("Assert", condition=condition, message=message), body)


def _function(params: Any, body: Any, ret_type: Any = None, buffer_map: Any = None, attrs: Any = None) -> Any:
    """A handle that `buffer_map` has a buffer for gives way to that buffer's own pointer."""
    buffers = buffer_map or {}
    plain = [buffers.get(param, param) if isinstance(param, _core.Var) else param for param in params]
    function = _make("Function", params=plain, body=body, return_type=getattr(ret_type, "dtype", None))
    return function.with_attr(dict(attrs or {}))


_ARITHMETIC = "Add Sub Mul Div Mod FloorDiv FloorMod Min Max BitwiseAnd BitwiseOr BitwiseXor LShift RShift"
_COMPARISONS = "EQ NE LT LE GT GE"
for _name in f"{_ARITHMETIC} {_COMPARISONS} And Or Not Cast Select Ramp Broadcast Shuffle IntImm FloatImm".split():
    _define(_name, getattr(T, _name))
_define("BinaryOpExpr", classes=_ARITHMETIC)
_define("CmpExpr", classes=_COMPARISONS)
_define("LogicalExpr", classes="And Or Not")
_define("ConstExpr", classes="IntImm FloatImm StringImm")
_define("StringImm", lambda value: _as_expr(value))
_define("Var", _variable)
_define("SizeVar", _variable, "Var")
_define("Call", _call, Extern=0, ExternCPlusPlus=1, PureExtern=2, Intrinsic=4, PureIntrinsic=5)
_define("BufferLoad", _load)
_define("BufferStore", lambda buffer, value, indices: _make("Store", buffer=buffer, value=value, indices=indices))
_define("For", _for, Serial=0, Parallel=1, Vectorized=2, Unrolled=3)
_define("While", lambda condition, body: _make("While", condition=condition, body=body))
_define(
    "IfThenElse",
    lambda condition, then_case, else_case=None: _make(
        "If", condition=condition, then_body=then_case, else_body=else_case
    ),
)
_define("LetStmt", lambda var, value, body=None: _before(_make("Let", var=var, value=value), body))
_define("Let", lambda var, value, body: T.Let(body, where={var: value}))
_define("Allocate", _allocate)
_define("AllocBuffer", lambda buffer, annotations=None: _make("Allocate", buffer=buffer, annotations=annotations))
_define("DeclBuffer", lambda buffer, body=None: _before(_make("View", buffer=buffer), body))
_define("AttrStmt", _attribute)
_define("AssertStmt", _assertion)
_define("SeqStmt", lambda seq: _make("Sequence", items=list(seq)))
_define("Evaluate", lambda value: _make("Sequence", items=[value]))
_define("Return", lambda value=None: _make("Return", value=value))
_define("Break", lambda: _make("Break"))
_define("Continue", lambda: _make("Continue"))
_define("PrimFunc", _function)
# Nothing is an instance of the last five, which old passes test for.
for _name in ("Block", "BlockRealize", "Load", "Store", "ProducerLoad", "ProducerStore", "AllocateConst"):
    _define(_name)

CLASSES |= {
    "Bind": CLASSES["LetStmt"],
    "SBlock": CLASSES["Block"],
    "SBlockRealize": CLASSES["BlockRealize"],
    "PrimExpr": _core.Expr,
    "Expr": _core.Expr,
    "ExprOp": _core.Expr,
    "Stmt": _core.Stmt,
    "Buffer": _core.Buffer,
    "CallEffectKind": CallEffectKind,
    **{kind.__name__: kind for kind in (BufferRegion, CommReducer, ForKind, IterVar, MatchBufferRegion, Reduce)},
}
