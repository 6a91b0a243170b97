"""Buffers, their memory and their addresses."""

from collections.abc import Sequence

from stratir.script._stubs.kinds import Attributes, BufferObject, DType, Frame, Memory, Operand, Shape, Value

class Buffer(BufferObject):
    """The annotation of a tensor parameter. A size in quotes, such as "n", is symbolic."""

    def __init__(
        self,
        shape: Shape,
        dtype: DType = ...,
        data: object = ...,
        strides: Shape = ...,
        elem_offset: Operand = ...,
        scope: str = ...,
        align: int = ...,
        offset_factor: int = ...,
        buffer_type: str = ...,
        axis_separators: Sequence[int] = ...,
        layout: object = ...,
        byte_offset: Operand = ...,
    ) -> None: ...

buffer = buffer_decl = Buffer

def match_buffer(
    param: object,
    shape: Shape = ...,
    dtype: DType = ...,
    data: object = ...,
    strides: Shape = ...,
    elem_offset: Operand = ...,
    scope: str = ...,
    align: int = ...,
    offset_factor: int = ...,
    buffer_type: str = ...,
    axis_separators: Sequence[int] = ...,
    layout: object = ...,
    byte_offset: Operand = ...,
) -> Memory:
    """Make a `T.handle` parameter a tensor, or view a region of a buffer."""

def alloc_buffer(
    shape: Shape,
    dtype: DType = ...,
    data: object = ...,
    strides: Shape = ...,
    elem_offset: Operand = ...,
    scope: str = ...,
    align: int = ...,
    offset_factor: int = ...,
    buffer_type: str = ...,
    axis_separators: Sequence[int] = ...,
    layout: object = ...,
    byte_offset: Operand = ...,
    annotations: Attributes = ...,
) -> Memory:
    """Memory, where it stands. `scope` is "global", "shared", "shared.dyn", "warp" or "local"."""

alloc_local = alloc_buffer
"""Memory of one thread."""

alloc_shared = alloc_buffer
"""Memory that the threads of a block share."""

sblock_alloc_buffer = alloc_buffer
"""A buffer that the compiler places and shrinks."""

decl_buffer = alloc_buffer
"""Another view of the memory at `data`, or new memory without it."""

def alloc_scalar(dtype: DType = ..., scope: str = ...) -> Value:
    """A mutable scalar."""

def local_scalar(dtype: DType = ...) -> Value:
    """A mutable scalar of one thread."""

def shared_scalar(dtype: DType = ...) -> Value:
    """A mutable scalar that the threads of a block share."""

def allocate(
    extents: Shape, dtype: DType, scope: str = ..., condition: Operand = ..., annotations: Attributes = ...
) -> Frame:
    """A pointer to new memory, for `decl_buffer`."""

def allocate_const(data: object, dtype: DType, extents: Shape, annotations: Attributes = ...) -> Frame:
    """A pointer to a table of constants, for `decl_buffer`."""

def realize(buffer_slice: object, storage_scope: str = ..., condition: Operand = ...) -> Frame:
    """Allocate a region of a buffer, as classic schedules print it."""

def preflattened_buffer(
    postflattened: Memory,
    shape: Shape,
    dtype: DType = ...,
    data: object = ...,
    strides: Shape = ...,
    elem_offset: Operand = ...,
    scope: str = ...,
    align: int = ...,
    offset_factor: int = ...,
    buffer_type: str = ...,
    axis_separators: Sequence[int] = ...,
    layout: object = ...,
    byte_offset: Operand = ...,
) -> None:
    """The shape that a flat parameter had, as older TVM prints it."""

def prefetch(buffer: Memory, bounds: object) -> None:
    """A hint, which is dropped."""

def BufferLoad(buffer: Memory, indices: Shape, predicate: Operand = ...) -> Value:
    """`buffer[indices]`."""

def buffer_store(buffer: Memory, value: Operand, indices: Shape, predicate: Operand = ...) -> None:
    """`buffer[indices] = value`."""

def masked_load(dtype: DType, buffer: Memory, *operands: Operand) -> Value:
    """Load the lanes of a vector for which the last operand holds."""

def masked_store(buffer: Memory, value: Operand, *operands: Operand) -> Value:
    """Store the lanes of a vector for which the last operand holds."""

def address_of(element: Operand, dtype: DType = ...) -> Value:
    """The address of an element, as in `T.address_of(A[i])`."""

def tvm_access_ptr(
    ptype: object, data: object, offset: Operand, extent: Operand, rw_mask: Operand, dtype: DType = ...
) -> Value:
    """A pointer to `extent` elements from `offset` on, which are read (1), written (2) or both."""
