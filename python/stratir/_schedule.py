"""Schedules: rewrites of a program's loops and buffers that keep what it computes."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, Self, overload

from stratir import _core
from stratir._core import Buffer, Expr, IRModule, PrimFunc, Stmt, Var
from stratir._errors import ScheduleError
from stratir._trace import Trace


class _Handle:
    __slots__ = ("_token",)

    def __init__(self, token: Var) -> None:
        self._token = token

    def _as_expr(self) -> Var:
        return self._token

    def __repr__(self) -> str:
        return self._token.name


class BlockRV(_Handle):
    """A block of a schedule. It stays valid for as long as the block exists."""


class LoopRV(_Handle):
    """A loop of a schedule. It stays valid until the loop is split, fused or removed."""


class SRef(_Handle):
    """A block or a loop, seen as a node of the scheduled function's tree."""

    __slots__ = ("_native",)

    def __init__(self, token: Var, native: _core.Schedule) -> None:
        super().__init__(token)
        self._native = native

    @property
    def stmt(self) -> Stmt | None:
        """The statement as it now is, or None if it is gone."""
        try:
            return self._native.statement(self)
        except ScheduleError:
            return None

    @property
    def parent(self) -> SRef | None:
        """The nearest loop or block around it."""
        token = None if self.stmt is None else self._native.parent(self)
        return None if token is None else SRef(token, self._native)

    def same_as(self, other: object) -> bool:
        """Whether both stand for one statement."""
        stmt = self.stmt
        return isinstance(other, SRef) and stmt is not None and stmt.same_as(other.stmt)


class _IndexMap:
    def __init__(self, indices: list[Var], results: object) -> None:
        self.initial_indices = indices
        self.final_indices = results if isinstance(results, list | tuple) else [results]


Block = BlockRV | str
Number = int | Expr
BufferChoice = tuple[str, int] | str | Buffer
Layout = Callable[..., Any]


def _as_index_map(function: object, rank: Callable[[], int]) -> object:
    """Call a Python function on variables. `rank` tells how many there are in all, if it takes `*indices`."""
    if not callable(function) or hasattr(function, "final_indices"):
        return function
    import inspect  # It is slow to import, and few schedules come here.

    params = inspect.signature(function).parameters.values()
    names = [p.name for p in params if p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty]
    keywords = {p.name: Var(p.name) for p in params if p.kind == p.KEYWORD_ONLY and p.default is p.empty}
    for rest in (p.name for p in params if p.kind == p.VAR_POSITIONAL):
        names += [f"{rest}_{i}" for i in range(rank() - len(names) - len(keywords))]
    indices = [Var(name) for name in names]
    return _IndexMap([*indices, *keywords.values()], function(*indices, **keywords))


def as_program(program: PrimFunc | IRModule | Schedule) -> PrimFunc | IRModule:
    """A schedule stands for its module. Anything else is given back."""
    return program.mod if isinstance(program, Schedule) else program


def as_module(program: PrimFunc | IRModule | Schedule) -> IRModule:
    """What a schedule starts from. A lone function is named "main" in it."""
    program = as_program(program)
    if not isinstance(program, PrimFunc | IRModule):
        raise ScheduleError(f"a schedule takes a PrimFunc or an IRModule, and got a {type(program).__name__}")
    return IRModule({"main": program}) if isinstance(program, PrimFunc) else program


class Schedule:
    """A program, and the primitives that have been applied to it.

    A primitive that would change what the program computes raises `ScheduleError`, and leaves the schedule as it was.
    Wherever a block is asked for, its name will do. `seed` fixes what the `sample_` calls choose. The other options
    are TVM's, and change nothing: the checks are always on.
    """

    __module__ = "stratir"

    def __init__(
        self,
        mod: PrimFunc | IRModule | Schedule,
        *,
        seed: int | None = None,
        debug_mask: str | int = "none",
        error_render_level: str = "detail",
        enable_check: bool = True,
    ) -> None:
        self._native = _core.Schedule(as_module(mod))
        self.seed(-1 if seed is None else seed)

    def _apply(self, name: str, *arguments: object) -> list[Var]:
        return self._native.apply(name, arguments)

    def _blocks(self, name: str, *arguments: object) -> list[BlockRV]:
        return [BlockRV(token) for token in self._native.apply(name, arguments)]

    def _loops(self, name: str, *arguments: object) -> list[LoopRV]:
        return [LoopRV(token) for token in self._native.apply(name, arguments)]

    def _over_axes(self, block: Block, function: Layout) -> object:
        return _as_index_map(function, lambda: self._native.axis_count(block))

    # The schedule itself

    @property
    def mod(self) -> IRModule:
        """The scheduled program. A lone function is named "main" in it."""
        return self._native.module()

    @property
    def trace(self) -> Trace:
        """The primitives that have been applied so far."""
        return Trace(self._native.trace())

    @property
    def func_working_on(self) -> str | None:
        """The function in which blocks are looked up by name."""
        return self._native.working_on() or None

    def work_on(self, func_name: str) -> None:
        """Look blocks up in this function from now on."""
        self._apply("work_on", func_name)

    def copy(self) -> Self:
        """An independent schedule, in which the handles so far are valid too."""
        twin = object.__new__(type(self))
        twin._native = self._native.copy()
        twin.seed(self.fork_seed())
        return twin

    def seed(self, seed: int) -> None:
        """Restart the random numbers. -1 takes a seed from the system."""
        self._native.seed(int.from_bytes(os.urandom(8)) if seed == -1 else int(seed) % 2**64)

    def fork_seed(self) -> int:
        """Draw a seed for another schedule."""
        return self._native.fork_seed()

    def show(self, *style: object, **options: object) -> None:
        """Print the scheduled program and the trace."""
        self.mod.show(*style, **options)
        self.trace.show()

    @overload
    def get(self, rand_var_or_sref: BlockRV | LoopRV | SRef) -> Stmt: ...
    @overload
    def get(self, rand_var_or_sref: Expr) -> int: ...
    def get(self, rand_var_or_sref: BlockRV | LoopRV | SRef | Expr) -> Stmt | int:
        """The statement that a block or a loop now is, or the value of an expression over sampled numbers."""
        if isinstance(rand_var_or_sref, _Handle):
            return self._native.statement(rand_var_or_sref)
        return self._native.value(rand_var_or_sref)

    def get_sref(self, rand_var_or_stmt: BlockRV | LoopRV) -> SRef:
        """A block or a loop as a node, with its `stmt` and its `parent`."""
        if not isinstance(rand_var_or_stmt, _Handle):
            raise ScheduleError(f"get_sref takes a block or a loop, and got a {type(rand_var_or_stmt).__name__}")
        return SRef(rand_var_or_stmt._token, self._native)

    # Finding blocks and loops

    def get_block(self, name: str, func_name: str | None = None) -> BlockRV:
        """The one block of that name."""
        return self._blocks("get_block", name, func_name)[0]

    get_sblock = get_block

    def get_loops(self, block: Block) -> list[LoopRV]:
        """The loops between a block and the block around it, outermost first."""
        return self._loops("get_loops", block)

    def get_child_blocks(self, block_or_loop: Block | LoopRV) -> list[BlockRV]:
        """The outermost blocks inside a block or a loop."""
        return self._blocks("get_child_blocks", block_or_loop)

    def get_producers(self, block: Block) -> list[BlockRV]:
        """The earlier blocks that write a buffer which this one reads or writes."""
        return self._blocks("get_producers", block)

    def get_consumers(self, block: Block) -> list[BlockRV]:
        """The later blocks that read or write a buffer which this one writes."""
        return self._blocks("get_consumers", block)

    def get_output_blocks(self, scope_block: Block) -> list[BlockRV]:
        """The blocks inside `scope_block` that write a buffer which it does not allocate."""
        return self._blocks("get_output_blocks", scope_block)

    # Sampling. Each takes the `decision` if there is one, and the trace records what was chosen.

    def sample_categorical(self, candidates: Sequence[int], probs: Sequence[float], decision: int | None = None) -> Var:
        """One of the candidates. The decision is its position."""
        return self._apply("sample_categorical", candidates, probs, decision)[0]

    def sample_perfect_tile(
        self, loop: LoopRV, n: int, max_innermost_factor: int = 16, decision: Sequence[int] | None = None
    ) -> list[Var]:
        """`n` factors whose product is the loop's extent."""
        return self._apply("sample_perfect_tile", loop, n, max_innermost_factor, decision)

    def sample_partitioned_tile(
        self,
        loop: LoopRV,
        n: int,
        partition_pos: int = 0,
        innerpart_factor: int = 1,
        decision: Sequence[int] | None = None,
    ) -> list[Var]:
        """As `sample_perfect_tile`. The factors from `partition_pos` on make a multiple of `innerpart_factor`."""
        return self._apply("sample_partitioned_tile", loop, n, partition_pos, innerpart_factor, decision)

    def sample_compute_location(self, block: Block, decision: int | None = None) -> LoopRV:
        """A place for `compute_at`: a loop of the block's first consumer, -1 to leave it, or -2 to inline it."""
        return self._loops("sample_compute_location", block, decision)[0]

    # Loops

    def split(
        self,
        loop: LoopRV,
        factors: Sequence[Number | None],
        preserve_unit_iters: bool = True,
        disable_predication: bool = False,
    ) -> list[LoopRV]:
        """Make a nest of loops with these extents. One may be None. Trips past the old extent are skipped."""
        return self._loops("split", loop, factors, preserve_unit_iters, disable_predication)

    def fuse(self, *loops: LoopRV, preserve_unit_iters: bool = True) -> LoopRV:
        """Make one loop of a nest of loops."""
        return self._loops("fuse", loops, preserve_unit_iters)[0]

    def merge(self, *loops: LoopRV) -> LoopRV:
        """Make one loop of several that stand side by side and have one extent."""
        return self._loops("merge", loops)[0]

    def reorder(self, *ordered_loops: LoopRV) -> None:
        """Put some loops of a nest in this order. The others keep their places."""
        self._apply("reorder", ordered_loops)

    def add_unit_loop(self, block_or_loop: Block | LoopRV) -> LoopRV:
        """Put a loop of one trip around a block or a loop."""
        return self._loops("add_unit_loop", block_or_loop)[0]

    def loop_partition(
        self, loop: LoopRV, factors: Sequence[Number | None], preserve_unit_iters: bool = True
    ) -> list[LoopRV]:
        """Cut a loop into consecutive loops of these extents. The rest goes to the None, or to one more loop."""
        return self._loops("loop_partition", loop, factors, preserve_unit_iters)

    def copy_loop_for(self, loop: LoopRV, condition: Number) -> LoopRV:
        """Give a copy of a loop that runs in its place where a condition on the function's sizes holds."""
        return self._loops("copy_loop_for", loop, condition)[0]

    def parallel(self, loop: LoopRV) -> None:
        """Run a loop's trips on the CPU's threads."""
        self._apply("parallel", loop)

    def vectorize(self, loop: LoopRV) -> None:
        """Run a loop's trips as the lanes of a vector."""
        self._apply("vectorize", loop)

    def unroll(self, loop: LoopRV) -> None:
        """Write a loop's trips out."""
        self._apply("unroll", loop)

    def bind(self, loop: LoopRV, thread_axis: str) -> None:
        """Make a loop a thread axis, such as "blockIdx.x", "threadIdx.y" or "vthread.x"."""
        self._apply("bind", loop, thread_axis)

    # Copies of buffers. Each gives the block that copies.

    def cache_read(
        self,
        block: Block,
        read_buffer_index: int | str | Buffer,
        storage_scope: str,
        consumer_blocks: Sequence[Block] | None = None,
    ) -> BlockRV:
        """Copy an input of a block to another scope. All its readers use the copy, or only `consumer_blocks`."""
        return self._blocks("cache_read", block, read_buffer_index, storage_scope, consumer_blocks)[0]

    def cache_write(
        self,
        block: Block,
        write_buffer_index: int | str | Buffer,
        storage_scope: str,
        consumer_blocks: Sequence[Block] | None = None,
    ) -> BlockRV:
        """Have a block write to another scope, and copy the result back. `consumer_blocks` read it there."""
        return self._blocks("cache_write", block, write_buffer_index, storage_scope, consumer_blocks)[0]

    def cache_inplace(self, block: Block, read_buffer_index: int | str | Buffer, storage_scope: str) -> list[BlockRV]:
        """Copy a buffer that a block updates to another scope just before it, and back just after."""
        return self._blocks("cache_inplace", block, read_buffer_index, storage_scope)

    def cache_rows(
        self,
        block: Block,
        buffer: BufferChoice,
        storage_scope: str,
        columns: Sequence[int],
        other_blocks: Sequence[Block] | None = None,
        limit: int = 0,
    ) -> list[BlockRV]:
        """Hold a buffer's rows, or the first `limit` elements of each, for a run of blocks that read or update it."""
        return self._blocks("cache_rows", block, buffer, storage_scope, columns, other_blocks, limit)

    def cache_term(self, block: Block, axes: Sequence[int], strip_casts: bool = False) -> BlockRV:
        """Compute ahead, in a buffer indexed by these axes, the largest part of the value that has no others."""
        return self._blocks("cache_term", block, axes, strip_casts)[0]

    def reindex(self, block: Block, buffer: BufferChoice) -> BlockRV:
        """Pass a buffer through a copy that the block indexes by its axes alone."""
        return self._blocks("reindex", block, buffer)[0]

    def pack_read(self, block: Block, read_buffer_index: int, loop: LoopRV, innermost: LoopRV | None = None) -> BlockRV:
        """Copy, just before `loop`, what the block reads of an input within it, in the order of the loops."""
        return self._blocks("pack_read", block, read_buffer_index, loop, innermost)[0]

    def pack_write(
        self, block: Block, write_buffer_index: int, loop: LoopRV, innermost: LoopRV | None = None
    ) -> BlockRV:
        """Keep what the block writes within `loop` in the order of the loops, and copy it out just after."""
        return self._blocks("pack_write", block, write_buffer_index, loop, innermost)[0]

    def reindex_cache_read(
        self, block: Block, read_buffer_index: int, storage_scope: str, index_map: Layout
    ) -> BlockRV:
        """Have a block read a copy of an input, which it indexes by `index_map` of its axes."""
        layout = self._over_axes(block, index_map)
        return self._blocks("reindex_cache_read", block, read_buffer_index, storage_scope, layout)[0]

    def reindex_cache_write(
        self, block: Block, write_buffer_index: int, storage_scope: str, index_map: Layout
    ) -> BlockRV:
        """Have a block write a copy of a result, which it indexes by `index_map` of its axes."""
        layout = self._over_axes(block, index_map)
        return self._blocks("reindex_cache_write", block, write_buffer_index, storage_scope, layout)[0]

    # Where a block is computed

    def compute_at(self, block: Block, loop: LoopRV, preserve_unit_loops: bool = False, index: int = -1) -> None:
        """Move a block into a loop of its consumers, where it computes what one trip needs.

        `index` is its place in the loop's body: -1 for the last that is allowed, and -2 for the first.
        """
        self._apply("compute_at", block, loop, preserve_unit_loops, index)

    def reverse_compute_at(
        self, block: Block, loop: LoopRV, preserve_unit_loops: bool = False, index: int = -1
    ) -> None:
        """Move a block into a loop of its producers, where it uses what one trip has made."""
        self._apply("reverse_compute_at", block, loop, preserve_unit_loops, index)

    def compute_inline(self, block: Block) -> None:
        """Put a block's expression in the place of each read of its result."""
        self._apply("compute_inline", block)

    def inline_into_producer(self, block: Block, producer: Block) -> None:
        """As `reverse_compute_inline`, for a block whose other inputs are finished before `producer` starts."""
        self._apply("inline_into_producer", block, producer)

    def reverse_compute_inline(self, block: Block) -> None:
        """Fold a block into its only producer."""
        self._apply("reverse_compute_inline", block)

    # Reductions

    def decompose_reduction(self, block: Block, loop: LoopRV) -> BlockRV:
        """Make a reduction's init a block of its own, just before `loop`, and give that block."""
        return self._blocks("decompose_reduction", block, loop)[0]

    def isolate_sum(self, block: Block) -> BlockRV:
        """Leave a sum only its terms, in a new buffer, and give the block that adds its start and common factors."""
        return self._blocks("isolate_sum", block)[0]

    def rfactor(self, loop: LoopRV, factor_axis: int) -> BlockRV:
        """Keep a partial result for each trip of a reduce loop, along `factor_axis`, and give their block."""
        return self._blocks("rfactor", loop, factor_axis)[0]

    # Storage and layouts

    def set_scope(self, block: Block, buffer_index: int | str | Buffer, storage_scope: str) -> None:
        """Move a temporary that a block writes to another scope."""
        self._apply("set_scope", block, buffer_index, storage_scope)

    def storage_align(self, block: Block, buffer_index: int, axis: int, factor: int, offset: int) -> None:
        """Pad a temporary that a block writes, until the stride of `axis` is `offset` modulo `factor`."""
        self._apply("storage_align", block, buffer_index, axis, factor, offset)

    def transform_layout(
        self,
        block: Block,
        buffer: BufferChoice,
        index_map: Layout,
        pad_value: float | Expr | Layout | None = None,
        *,
        assume_injective_transform: bool = False,
    ) -> None:
        """Store a buffer's element `[i, j]` at `index_map(i, j)`. Padding needs a `pad_value`."""
        layout = _as_index_map(index_map, lambda: len(self._native.buffer(block, buffer).shape))
        padding = _as_index_map(pad_value, lambda: len(getattr(layout, "final_indices", ())))
        self._apply("transform_layout", block, buffer, layout, padding, assume_injective_transform)

    def transform_block_layout(self, block: Block, index_map: Layout) -> None:
        """Give a block the axes `index_map` of its old ones, and a loop for each."""
        self._apply("transform_block_layout", block, self._over_axes(block, index_map))

    def reorder_block_iter_var(self, block: Block, new_order: Sequence[int]) -> None:
        """Declare a block's axes in another order. Its loops stay."""
        self._apply("reorder_block_iter_var", block, new_order)

    def pad_einsum(self, block: Block, padding: Sequence[int]) -> None:
        """Round each axis of a block up to a multiple, over copies of its buffers that are padded with zeros."""
        self._apply("pad_einsum", block, padding)

    def simplify_indices(self, block: Block) -> None:
        """Simplify the block's indices with the domains of its axes, which undoes most of what a reshape wrote."""
        self._apply("simplify_indices", block)

    def infer_blocks(self, func_name: str | None = None) -> None:
        """Put the statements outside blocks into blocks, with a spatial axis for each loop of independent trips."""
        self._apply("infer_blocks", func_name)

    def branch_on_size(self, blocks: Sequence[Block], axes: Sequence[int], limits: Sequence[int]) -> list[BlockRV]:
        """Copy the blocks for each limit on the product of these axes' extents, and give the copies, limit by limit."""
        return self._blocks("branch_on_size", blocks, axes, limits)

    def blockize(self, target: LoopRV | Sequence[Block], preserve_unit_iters: bool = True) -> BlockRV:
        """Wrap a loop, or blocks that follow one another, in a new block whose axes count tiles."""
        return self._blocks("blockize", target, preserve_unit_iters)[0]

    def tensorize(self, block_or_loop: Block | LoopRV, tensor_intrin: str, preserve_unit_iters: bool = True) -> None:
        """Replace a loop, or the body of a block that `blockize` made, by the `TensorIntrin` of that name."""
        self._apply("tensorize", block_or_loop, tensor_intrin, preserve_unit_iters)

    # Annotations

    def annotate(self, block_or_loop: Block | LoopRV, ann_key: str, ann_val: object) -> None:
        """Add an annotation. A key that is there already keeps its value."""
        self._apply("annotate", block_or_loop, ann_key, ann_val)

    def unannotate(self, block_or_loop: Block | LoopRV, ann_key: str) -> None:
        """Remove an annotation."""
        self._apply("unannotate", block_or_loop, ann_key)
