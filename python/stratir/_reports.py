"""What `Module.kernels` tells of each kernel. A size that is known only at launch is an expression."""

from typing import NamedTuple

from stratir._core import Expr


class SharedBuffer(NamedTuple):
    """A buffer's place in shared memory. Its lifetime is its first and last step in the kernel's statements.

    `layout` says how it was swizzled, and is empty where the elements lie as they were declared.
    """

    name: str
    dtype: str
    scope: str
    offset: int | Expr
    bytes: int | Expr
    lifetime: tuple[int, int]
    line: int | None
    layout: str = ""


class Barrier(NamedTuple):
    """A barrier, and the lines of the two accesses that need it. The author's own has no reason."""

    reason: str
    step: int
    line: int | None
    earlier_line: int | None
    later_line: int | None


class Kernel(NamedTuple):
    """One kernel. `shared_lower_bound` is the most bytes that are live at once, which no plan can go below."""

    name: str
    source: str
    spirv: bytes
    shared_bytes: int | Expr
    shared_lower_bound: int | Expr
    buffers: tuple[SharedBuffer, ...]
    barriers: tuple[Barrier, ...]
