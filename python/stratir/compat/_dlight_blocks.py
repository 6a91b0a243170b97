"""What dlight offers to those who write rules of their own."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stratir._errors import ScheduleError
from stratir._schedule import BlockRV, LoopRV, Schedule
from stratir.compat._targets import Target
from stratir.te._axes import IterVar
from stratir.te._operations import is_constant

__all__ = [
    "BlockInfo",
    "IterInfo",
    "SBlockInfo",
    "auto_vectorize",
    "get_block_info",
    "get_extent",
    "get_root_block",
    "get_sblock_info",
    "max_threads_per_block",
    "normalize_prim_func",
    "try_inline",
    "try_inline_contiguous_spatial",
]

_KINDS = {IterVar.DataPar: "S", IterVar.CommReduce: "R"}


class IterInfo(NamedTuple):
    kind: str
    var: Any
    dom: Any
    loop_rv: LoopRV


class BlockInfo:
    def __init__(self, name: str, iters: list[IterInfo], block_rv: BlockRV, reduction_block: bool = False) -> None:
        self.name, self.iters, self.block_rv = name, iters, block_rv
        self._reduces = reduction_block

    def dom(self) -> list[Any]:
        return [axis.dom for axis in self.iters]

    def dom_kind(self) -> str:
        return "".join(axis.kind for axis in self.iters)

    def get_loops(self) -> list[LoopRV]:
        return [axis.loop_rv for axis in self.iters]

    def is_injective(self) -> bool:
        return set(self.dom_kind()) <= {"S"}

    def is_reduction(self) -> bool:
        return self._reduces

    def __repr__(self) -> str:
        return f'BlockInfo("{self.name}", "{self.dom_kind()}", {self.dom()})'


def max_threads_per_block(target: Target) -> int:
    return target.max_threads_per_block


def get_root_block(sch: Schedule, func_name: str = "main") -> BlockRV:
    root: Any = sch.mod[func_name].body
    return sch.get_block(root.name_hint, func_name)


def _plain(extent: Any) -> Any:
    return int(extent) if is_constant(extent) else extent


def get_extent(sch: Schedule, loop_rv: LoopRV) -> Any:
    loop: Any = sch.get(loop_rv)
    return _plain(loop.extent)


def auto_vectorize(sch: Schedule, loop: LoopRV, max_vec: int) -> None:
    """Leaves alone a loop of symbolic extent."""
    if isinstance(trips := get_extent(sch, loop), int):
        sch.vectorize(sch.split(loop, [None, max_vec])[1] if trips > max_vec else loop)


def get_block_info(sch: Schedule, block: BlockRV) -> BlockInfo:
    node: Any = sch.get(block)
    iters = [
        IterInfo(_KINDS.get(axis.iter_type, "O"), axis.var, _plain(axis.dom.extent), loop)
        for axis, loop in zip(node.iter_vars, sch.get_loops(block), strict=False)
    ]
    return BlockInfo(node.name_hint, iters, block, node.init is not None)


SBlockInfo, get_sblock_info = BlockInfo, get_block_info


def _drop_unit_axes(sch: Schedule, block: BlockRV) -> None:
    """A block keeps one spatial axis, so that it has a loop to bind."""
    node: Any = sch.get(block)
    kept = [at for at, axis in enumerate(node.iter_vars) if str(_plain(axis.dom.extent)) != "1"]
    lead = [] if any(node.iter_vars[at].iter_type == IterVar.DataPar for at in kept) else [0]
    sch.transform_block_layout(block, lambda *axes: [*lead, *(axes[at] for at in kept)])


def normalize_prim_func(sch: Schedule) -> list[BlockInfo] | None:
    """Give each block one loop for each axis that is no unit. None if the function has another form."""
    try:
        blocks = sch.get_child_blocks(get_root_block(sch))
        for block in blocks:
            _drop_unit_axes(sch, block)
    except (ScheduleError, AttributeError):
        return None
    return [get_block_info(sch, block) for block in blocks]


def _take_first(blocks: list[BlockInfo], primitive: Callable[[BlockRV], None]) -> bool:
    for info in blocks:
        try:
            primitive(info.block_rv)
        except ScheduleError:
            continue
        blocks.remove(info)
        return True
    return False


def try_inline(sch: Schedule, blocks: Sequence[BlockInfo]) -> list[BlockInfo]:
    """Inline all that can be, forwards or backwards, and give the rest."""
    rest = list(blocks)
    while _take_first(rest, sch.compute_inline) or _take_first(rest, sch.reverse_compute_inline):
        pass
    return rest


def try_inline_contiguous_spatial(sch: Schedule, block_infos: Sequence[BlockInfo] | None) -> list[BlockInfo] | None:
    """As `try_inline`, for each run of spatial blocks."""
    if block_infos is None:
        return None
    rest: list[BlockInfo] = []
    run: list[BlockInfo] = []
    for info in block_infos:
        if info.is_injective():
            run.append(info)
        else:
            rest += [*try_inline(sch, run), info]
            run = []
    return rest + try_inline(sch, run)
