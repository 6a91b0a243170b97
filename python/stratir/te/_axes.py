"""Variables, and the axes that computations and threads run over."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

from stratir._core import Expr, Var, _as_expr, _error

AxisParts = tuple[Var, Expr | None, Expr | None, bool]

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor", "lshift", "rshift")
_OTHER_OPERATORS = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "invert")


def as_index(value: object) -> Expr:
    """An integer expression. A NumPy integer, or a float that is whole, counts as a Python int."""
    if isinstance(value, Integral) or (isinstance(value, float) and value.is_integer()):
        value = int(value)
    index = _as_expr(value)
    if not index.dtype.startswith(("int", "uint")) or "x" in index.dtype:
        raise _error(f"an extent must be an integer, and this one is {index}")
    return index


def as_shape(shape: Any) -> list[Expr]:
    is_list = hasattr(shape, "__iter__") and not isinstance(shape, str)
    return [as_index(extent) for extent in (shape if is_list else [shape])]


class Range:
    """`extent` values from `min` on."""

    def __init__(self, begin: object, end: object = None, span: object = None) -> None:
        first, last = (as_index(0), as_index(begin)) if end is None else (as_index(begin), as_index(end))
        self.extent = last - first
        self.min = first.astype(self.extent.dtype)

    @classmethod
    def from_min_extent(cls, min_value: object, extent: object, span: object = None) -> "Range":
        made = cls.__new__(cls)
        made.min, made.extent = as_index(min_value), as_index(extent)
        return made

    def __repr__(self) -> str:
        return f"Range({self.min}, {self.min + self.extent})"


class IterVar:
    """An axis: a variable and its range. In an expression it stands for the variable."""

    DataPar, ThreadIndex, CommReduce, Ordered, DimInfo = range(5)
    Opaque = DimInfo
    __array_ufunc__ = None

    def __init__(self, dom: Any, var: Var | str, iter_type: int, thread_tag: str = "", span: object = None) -> None:
        if dom is not None and not isinstance(dom, Range):
            if not isinstance(dom, list | tuple) or len(dom) != 2:
                raise _error(f"the domain of an axis is a pair (begin, end), not {dom!r}")
            dom = Range(*dom)
        self.dom: Range | None = dom
        self.var = var if isinstance(var, Var) else Var(var or "iter", dom.extent.dtype if dom else "int32")
        self.iter_type = iter_type
        self.thread_tag = thread_tag

    @classmethod
    def _from_parts(cls, parts: AxisParts) -> "IterVar":
        variable, start, extent, reduces = parts
        dom = None if extent is None else Range.from_min_extent(start, extent)
        return cls(dom, variable, cls.CommReduce if reduces else cls.DataPar)

    def _parts(self) -> AxisParts:
        start, extent = (self.dom.min, self.dom.extent) if self.dom else (None, None)
        return self.var, start, extent, self.iter_type == self.CommReduce

    def _as_expr(self) -> Var:
        return self.var

    @property
    def dtype(self) -> str:
        return self.var.dtype

    def astype(self, dtype: object) -> Expr:
        return self.var.astype(dtype)

    def equal(self, other: object) -> Expr:
        return self.var.equal(other)

    def same_as(self, other: object) -> bool:
        return isinstance(other, IterVar) and self.var.same_as(other.var)

    def __hash__(self) -> int:
        return hash(self.var)

    def __repr__(self) -> str:
        return f"IterVar({self.var.name}, {self.dom})"


def _on_variable(method: str) -> Callable[..., Any]:
    return lambda self, *other: getattr(self.var, method)(*other)


for _name in (*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), *_OTHER_OPERATORS):
    setattr(IterVar, f"__{_name}__", _on_variable(f"__{_name}__"))


def var(name: str = "tindex", dtype: object = "int32", span: object = None) -> Var:
    """A size or a scalar that is given when the function is called."""
    return Var(name, dtype)


def size_var(name: str = "size", dtype: object = "int32", span: object = None) -> Var:
    """As `var`: any variable that sizes a tensor is known not to be negative."""
    return Var(name, dtype)


def reduce_axis(dom: Any, name: str = "rv", thread_tag: str = "", span: object = None) -> IterVar:
    """An axis to reduce over, from `dom[0]` up to but not including `dom[1]`."""
    return IterVar(dom, name, IterVar.CommReduce, thread_tag)


def thread_axis(dom: Any = None, tag: str = "", name: str = "", span: object = None) -> IterVar:
    """An axis to bind loops to, such as "threadIdx.x" or "vthread". The tag may be the first argument."""
    if isinstance(dom, str):
        dom, tag = None, dom
    if not tag:
        raise _error('a thread axis needs a tag, such as "threadIdx.x"')
    return IterVar(dom, name or tag, IterVar.ThreadIndex, tag)
