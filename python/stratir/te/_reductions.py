"""Reductions: `sum`, `min`, `max`, and those that users define."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from stratir._core import Expr, Var, _as_expr, _error
from stratir.script import T
from stratir.te._axes import IterVar


def _as_exprs(values: Any) -> list[Expr]:
    return [_as_expr(value) for value in (values if isinstance(values, list | tuple) else [values])]


@dataclass(frozen=True, eq=False)
class Reduce:
    """One result of a reduction. It can only be the whole body of a compute."""

    fields: dict[str, Any]
    value_index: int

    @property
    def source(self) -> list[Expr]:
        return list(self.fields["values"])

    @property
    def dtype(self) -> str:
        return self.source[self.value_index].dtype

    def _as_expr(self, *_: object) -> NoReturn:
        raise _error("a reduction must be the whole body of its compute", "do the rest in a second compute")

    astype = __neg__ = __add__ = __radd__ = __sub__ = __rsub__ = _as_expr
    __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __floordiv__ = _as_expr


class CommReducer:
    """Call it with a term and `axis` to reduce, or with two or more expressions to combine them."""

    def __init__(self, fcombine: Callable[..., Any], fidentity: Callable[..., Any], name: str = "reduce") -> None:
        self._combine = fcombine
        self._identity = fidentity
        self.__name__ = name

    def __call__(self, expr: Any, axis: Any, where: Any = None, init: Any = None, *more: Any) -> Any:
        if isinstance(axis, IterVar) and axis.iter_type == IterVar.CommReduce:
            axis = [axis]
        if not isinstance(axis, list | tuple):
            operands = [operand for operand in (expr, axis, where, init, *more) if operand is not None]
            return functools.reduce(self._combine, _as_exprs(operands))
        if not all(isinstance(item, IterVar) for item in axis):
            raise _error("a reduction runs over axes that te.reduce_axis has made")
        is_tuple = isinstance(expr, list | tuple)
        values = _as_exprs(expr)
        fields = {
            **self._reducer([value.dtype for value in values], is_tuple),
            "values": values,
            "reduce_axes": [item._parts() for item in axis],
            "condition": None if where is None else _as_expr(where),
            "init": [] if init is None else _as_exprs(init),
        }
        results = tuple(Reduce(fields, index) for index in range(len(values)))
        return results if is_tuple else results[0]

    def _reducer(self, dtypes: list[str], is_tuple: bool) -> dict[str, Any]:
        lhs, rhs = ([Var(f"{side}{index}", dtype) for index, dtype in enumerate(dtypes)] for side in "xy")
        results = _as_exprs(self._combine(lhs, rhs) if is_tuple else self._combine(lhs[0], rhs[0]))
        identity = _as_exprs(self._identity(*dtypes))
        if not len(results) == len(identity) == len(dtypes):
            raise _error(f"'{self.__name__}' is given {len(dtypes)} values, so it needs as many results and identities")
        return {
            "lhs": lhs,
            "rhs": rhs,
            "results": [value.astype(dtype) for value, dtype in zip(results, dtypes, strict=True)],
            "identity": [value.astype(dtype) for value, dtype in zip(identity, dtypes, strict=True)],
        }


def comm_reducer(fcombine: Callable[..., Any], fidentity: Callable[..., Any], name: str = "reduce") -> CommReducer:
    """Define a reduction. `fcombine(x, y)` must be associative and commutative, and `fidentity(dtype)` neutral in it.

    To reduce several values together, as argmax does, `x` and `y` are tuples and `fidentity` takes a dtype for each.
    """
    return CommReducer(fcombine, fidentity, name)


sum = comm_reducer(lambda x, y: x + y, lambda dtype: 0, "sum")
min = comm_reducer(T.min, T.max_value, "min")
max = comm_reducer(T.max, T.min_value, "max")
