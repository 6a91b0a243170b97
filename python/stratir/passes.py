"""The memory planner's passes and analyses, one at a time. Every build runs them all.

Each takes a function as it is parsed. One with blocks, virtual threads or reductions across threads is first lowered
as far as the pass needs. Any other keeps its form.
"""

from typing import NamedTuple

from stratir import _core
from stratir._build import TargetLike, lower
from stratir._core import Buffer, PrimFunc, Stmt
from stratir._errors import Error

__all__ = [
    "Violation",
    "find_common_ancestors",
    "find_violations",
    "insert_barriers",
    "lower_warp_buffers",
    "pack_shared_memory",
    "place_buffers",
    "reuse_storage",
]


class Violation(NamedTuple):
    """A limit that a kernel breaks. `buffers` has the largest first, and `message` shows the lines."""

    constraint: str
    used: int
    allowed: int
    buffers: tuple[str, ...]
    lines: tuple[int, ...]
    message: str


def find_common_ancestors(function: PrimFunc) -> dict[Buffer, Stmt | None]:
    """For each buffer that is used, the innermost loop or block around its accesses that its scope allows.

    None stands for the function itself.
    """
    return _core.find_common_ancestors(function)


def place_buffers(function: PrimFunc) -> PrimFunc:
    """Turn blocks into loops, allocate each of their buffers as far in as its scope allows, and shrink it."""
    return lower(function)


def lower_warp_buffers(function: PrimFunc, target: TargetLike) -> PrimFunc:
    """Turn warp buffers into registers and shuffles, or into shared memory where shuffles cannot serve."""
    return _core.lower_warp_buffers(function, target)


def reuse_storage(function: PrimFunc, target: TargetLike) -> PrimFunc:
    """Let global and local buffers share allocations, as far as their lifetimes and `target` allow.

    It leaves only scalars alone. A build also leaves out the buffers that could live in registers.
    """
    return _core.reuse_storage(function, target)


def pack_shared_memory(function: PrimFunc, target: TargetLike) -> PrimFunc:
    """Make the shared buffers of each kernel views of one arena: the smallest, and then that with fewest barriers."""
    return _core.pack_shared_memory(function, target)


def insert_barriers(function: PrimFunc, target: TargetLike = "cuda") -> PrimFunc:
    """Insert the fewest barriers that keep the threads of a block in step. `target` serves only to lower blocks."""
    return _core.insert_barriers(function, target)


def find_violations(function: PrimFunc, target: TargetLike | None = None, **constraints: int) -> list[Violation]:
    """Hold the kernels to the limits of `target` once their memory is planned, or as they stand to `constraints`.

    The constraints are TVM's: `max_shared_memory_per_block`, `max_local_memory_per_block`, `max_threads_per_block`,
    `max_thread_x`, `max_thread_y`, `max_thread_z`, `max_vthread`, `max_vector_bytes` and `max_kernels`.
    """
    if target is not None and constraints:
        raise Error("find_violations takes a target or constraints, not both")
    return [Violation(*fields) for fields in _core.find_violations(function, target, constraints)]
