"""What the names of the language take and give."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from stratir import _core

# A script mixes these freely with Python's numbers and assigns one over another, so each also passes for anything.
class Expr(Any):  # type: ignore[misc]
    """A value in the program: a scalar or a vector."""

    dtype: str
    def astype(self, dtype: DType) -> Value:
        """The value, converted."""

class BufferObject(Any):  # type: ignore[misc]
    """Memory with a shape. Index it to load and to store, and slice it for a vector or a region."""

    data: Value
    dtype: str
    elem_offset: Value
    name: str
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]
    def __getitem__(self, indices: object) -> Value: ...
    def __setitem__(self, indices: object, value: Operand) -> None: ...
    def vload(self, begin: Shape, dtype: DType = ..., predicate: Operand = ...) -> Value:
        """A vector of consecutive elements."""
    def vstore(self, begin: Shape, value: Operand, predicate: Operand = ...) -> None:
        """Store a vector in consecutive elements."""
    def view(self, *shape: Operand) -> Memory:
        """The same memory under another shape."""
    def get_flattened_buffer(self) -> Memory:
        """The same memory with one axis."""
    def scope(self) -> str:
        """Where it lies: "global", "shared", "shared.dyn", "warp" or "local"."""
    def offset_of(self, indices: Shape) -> list[Value]:
        """The flat position of an element."""
    def ptr_to(self, indices: Shape) -> Value:
        """The address of an element."""
    def access_ptr(
        self,
        access_mask: str | int,
        ptr_type: DType = ...,
        content_lanes: int = ...,
        offset: Operand = ...,
        extent: Operand = ...,
    ) -> Value:
        """A pointer through which an intrinsic reads ("r") or writes ("w")."""

Value: TypeAlias = Expr | Any
Memory: TypeAlias = BufferObject | Any
Operand: TypeAlias = Expr | _core.Expr | float
Shape: TypeAlias = Sequence[Operand | str] | Operand
# A name such as "float32", a type such as T.float32, or a NumPy dtype.
DType: TypeAlias = str | object
Attributes: TypeAlias = Mapping[str, object]
Loop: TypeAlias = Iterable[Value]
# It stands in a `with`, or alone for the rest of its scope.
Frame: TypeAlias = Expr | Any
