"""tvm.ir, and the containers and constants of tvm.runtime."""

from typing import Any

from stratir import _core
from stratir._core import IRModule, PrimFunc, _as_expr
from stratir._errors import Error
from stratir.compat._nodes import CLASSES
from stratir.compat._operators import convert
from stratir.compat._values import BufferRegion, GlobalVar, MatchBufferRegion, Op, PointerType, PrimType, TupleType
from stratir.script import T
from stratir.te._axes import IterVar, Range

__all__ = [
    "Array",
    "BaseFunc",
    "Call",
    "DictAttrs",
    "Expr",
    "GlobalVar",
    "IRModule",
    "Map",
    "Op",
    "PointerType",
    "PrimExpr",
    "PrimType",
    "Range",
    "TensorLoad",
    "TensorRegion",
    "TupleType",
    "Var",
    "assert_structural_equal",
    "make_node",
    "structural_equal",
    "structural_hash",
]

Array, Map, DictAttrs, BaseFunc, TensorRegion = list, dict, dict, PrimFunc, BufferRegion
Expr = PrimExpr = _core.Expr
Call, Var, TensorLoad = CLASSES["Call"], CLASSES["Var"], CLASSES["BufferLoad"]


class NotEqual(Error, ValueError):
    pass


def _comparable(value: Any) -> Any:
    if isinstance(value, Range | IterVar | BufferRegion | MatchBufferRegion):
        value = vars(value)
    if isinstance(value, PrimFunc):
        return _core._without_level(value)
    if isinstance(value, IRModule):
        return IRModule({key: _comparable(value[key]) for key in value}, value.attrs)
    if isinstance(value, dict):
        return [[key, value[key]] for key in sorted(value, key=str)]
    return _as_expr(value) if isinstance(value, int | float | str) else value


def difference(lhs: Any, rhs: Any, map_free_vars: bool = False, ignore_names: bool = False) -> str | None:
    """Where two nodes, or two containers of nodes, first differ. None if they do not."""
    lhs, rhs = _comparable(lhs), _comparable(rhs)
    if isinstance(lhs, list | tuple) and isinstance(rhs, list | tuple):
        if len(lhs) != len(rhs):
            return f"{len(lhs)} items against {len(rhs)}"
        found = (difference(a, b, map_free_vars, ignore_names) for a, b in zip(lhs, rhs, strict=True))
        return next(filter(None, found), None)
    if isinstance(lhs, _core.Expr | _core.Stmt | _core.Buffer | PrimFunc | IRModule) and rhs is not None:
        return _core._first_difference(lhs, rhs, bool(map_free_vars), ignore_names)
    return None if lhs == rhs else f"{lhs!r} against {rhs!r}"


def structural_equal(lhs: Any, rhs: Any, map_free_vars: bool = False) -> bool:
    return difference(lhs, rhs, map_free_vars) is None


def assert_structural_equal(lhs: Any, rhs: Any, map_free_vars: bool = False, *, ignore_names: bool = False) -> None:
    if found := difference(lhs, rhs, map_free_vars, ignore_names):
        raise NotEqual(f"the two are not structurally equal: {found}\nleft:\n{lhs}\nright:\n{rhs}")


def structural_hash(node: Any, map_free_vars: bool = False) -> int:
    """Structurally equal nodes have one hash. It covers the kinds, types and integers of their parts."""
    node = _comparable(node)
    if isinstance(node, IRModule):
        node = [node[key] for key in sorted(node)]
    if isinstance(node, list | tuple):
        return hash(tuple(map(structural_hash, node)))
    parts: list[object] = []

    def note(part: Any) -> None:
        fields = _core._fields(part)
        number = int(part) if fields["kind"] == "IntLiteral" else None
        parts.append((fields["kind"], part.dtype if isinstance(part, Expr) else None, fields.get("op"), number))

    if isinstance(node, _core.Expr | _core.Stmt | PrimFunc):
        _core._transform(node.body if isinstance(node, PrimFunc) else node, None, note)
    return hash(tuple(parts))


def make_node(type_key: str, **fields: Any) -> Any:
    """Attributes and other plain records are dicts here."""
    name = type_key.rpartition(".")[2]
    return CLASSES[name](**fields) if name in CLASSES else fields


class DataType(str):
    def __new__(cls, type_str: object) -> "DataType":
        return super().__new__(cls, _core._dtype_name(type_str))

    @property
    def lanes(self) -> int:
        return int(self.partition("x")[2] or 1)

    @property
    def bits(self) -> int:
        return int("".join(filter(str.isdigit, self.partition("x")[0])) or (64 if self == "handle" else 8))

    @property
    def itemsize(self) -> int:
        return self.bits // 8 * self.lanes

    def with_lanes(self, lanes: int) -> "DataType":
        scalar = self.partition("x")[0]
        return DataType(f"{scalar}x{lanes}" if lanes > 1 else scalar)


RUNTIME = {"DataType": DataType, "const": T.const, "convert": convert, "String": str, "ShapeTuple": tuple}
TOP_LEVEL = {"DataType": DataType}
