"""`T.axis`: the axes of a block."""

from typing import Any

from stratir.script._stubs.kinds import DType, Operand, Shape, Value

def spatial(dom: Shape, binding: Operand, dtype: DType = ...) -> Value:
    """An axis whose values are independent. `dom` is an extent or (start, stop)."""

S = spatial

def reduce(dom: Shape, binding: Operand, dtype: DType = ...) -> Value:
    """An axis that the block reduces over."""

R = reduce

def scan(dom: Shape, binding: Operand, dtype: DType = ...) -> Value:
    """An axis whose values are taken in order."""

def opaque(dom: Shape, binding: Operand, dtype: DType = ...) -> Value:
    """An axis of which nothing is promised."""

def remap(kinds: str, bindings: Shape, dtype: DType = ...) -> Any:
    """One axis for each loop variable, with its loop's range. `kinds` has a letter for each, as in "SSR"."""
