"""Tensor expressions: say what each element of a tensor is, and get a function that can be scheduled and built."""

import typing as _typing

from stratir.script import T as _T
from stratir.te._axes import IterVar, reduce_axis, size_var, thread_axis, var
from stratir.te._operations import compute, extern, placeholder, scan
from stratir.te._reductions import comm_reducer, max, min, sum
from stratir.te._schedule import Schedule, Stage, create_prim_func, create_schedule
from stratir.te._tensor import Operation, Tensor

# The functions of expressions are those of the script language.
_FUNCTIONS = """
    abs acos acosh all any asin asinh atan atan2 atanh ceil ceildiv const cos cosh div erf exp exp2 exp10 floor floordiv
    floormod fmod if_then_else indexdiv indexmod isfinite isinf isnan log log2 log10 log1p max_value min_value nearbyint
    popcount pow power round rsqrt sigmoid sin sinh sqrt tan tanh trunc truncdiv truncmod
""".split()  # noqa: SIM905
globals().update({name: getattr(_T, name) for name in _FUNCTIONS})
if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...


__all__ = [
    "IterVar",
    "Operation",
    "Schedule",
    "Stage",
    "Tensor",
    "comm_reducer",
    "compute",
    "create_prim_func",
    "create_schedule",
    "extern",
    "max",
    "min",
    "placeholder",
    "reduce_axis",
    "scan",
    "size_var",
    "sum",
    "thread_axis",
    "var",
]
__all__ += _FUNCTIONS
