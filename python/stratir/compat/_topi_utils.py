"""topi.utils and topi.tag"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from stratir._core import _analyze, _error
from stratir.te._operations import is_constant

__all__ = ["equal_const_int", "get_const_int", "get_const_tuple", "prod", "ravel_index", "simplify", "unravel_index"]


def simplify(expr: Any) -> Any:
    return expr if isinstance(expr, int | float) else _analyze("simplify", expr, [])


def get_const_int(expr: Any) -> int:
    value = simplify(expr)
    if not is_constant(value):
        raise _error(f"{value} is not a constant")
    return int(value)


def get_const_tuple(in_tuple: Sequence[Any]) -> tuple[Any, ...]:
    """Constants become ints, and symbolic sizes stay."""
    return tuple(int(item) if is_constant(item) else item for item in map(simplify, in_tuple))


def equal_const_int(expr: Any, value: int) -> bool:
    return bool(simplify(expr) == value)


def prod(x: Sequence[Any]) -> Any:
    return functools.reduce(operator.mul, x, 1)


def ravel_index(indices: Sequence[Any], shape: Sequence[Any]) -> Any:
    return functools.reduce(lambda flat, axis: flat * axis[1] + axis[0], zip(indices, shape, strict=True), 0)


def unravel_index(idx: Any, shape: Sequence[Any]) -> list[Any]:
    return [idx // prod(shape[place + 1 :]) % extent for place, extent in enumerate(shape)]


TAGS = {
    "ELEMWISE": "elemwise",
    "BROADCAST": "broadcast",
    "INJECTIVE": "injective",
    "COMM_REDUCE": "comm_reduce",
    "COMM_REDUCE_IDX": "comm_reduce_idx",
    "is_broadcast": lambda tag: tag.startswith(("elemwise", "broadcast")),
    "is_injective": lambda tag: tag.startswith(("elemwise", "broadcast", "injective")),
}
