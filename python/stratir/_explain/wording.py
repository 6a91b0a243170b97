"""The sentences that the text and the page share."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from stratir._explain.facts import Barrier, Counter, Kernel, Line, Placement

# Below this share of its sectors' bytes, an access is worth a second look.
WELL_COALESCED = 0.9

NO_KERNELS = "The module launches no kernel."
NOTHING_TO_PLAN = "A CPU has no shared memory, barriers or warps. Explain the program for a GPU target to see those."
UNKNOWN_LINE = Line("", 0, "(added by the compiler)")


class Remark(NamedTuple):
    text: str
    is_warning: bool = False


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(value: int | str) -> str:
    return f"{value:,}" if isinstance(value, int) else value


def place(line: Line | None) -> str:
    return f"{os.path.basename(line.file)}:{line.number}" if line and line.file else ""


def _shape(extents: tuple[int, int, int]) -> str:
    shown = list(extents)
    while len(shown) > 1 and shown[-1] == 1:
        shown.pop()
    return " x ".join(map(str, shown))


def headline(kernel: Kernel) -> list[tuple[str, Remark]]:
    """The main figures, each with its label."""
    rows = []
    if launch := kernel.launch:
        sizes = "".join(f", {name} = {value}" for name, value in kernel.sizes.items())
        rows.append(("launch", Remark(f"grid {_shape(launch.grid)}, block {_shape(launch.block)}{sizes}")))
    if kernel.buffers:
        bounds = f"lower bound {size(kernel.shared_lower_bound)}, limit {size(kernel.shared_limit)}"
        is_over = isinstance(kernel.shared_bytes, int) and kernel.shared_bytes > kernel.shared_limit
        rows.append(("shared memory", Remark(f"{size(kernel.shared_bytes)} bytes ({bounds})", is_over)))
    if used := kernel.resources:
        spills = f"{used.spill_bytes:,} bytes spilled" if used.spill_bytes else "no spills"
        stack = f", {used.stack_bytes:,} bytes of stack" if used.stack_bytes else ""
        rows.append(("registers", Remark(f"{used.registers} a thread, {spills}{stack}", used.stack_bytes > 0)))
    if held := kernel.occupancy:
        share = f"{'' if kernel.resources else 'at most '}{held.warps / held.max_warps:.0%}"
        rows.append(("occupancy", Remark(f"{share}: {plural(held.blocks, 'block')}, limited by {held.limited_by}")))
    if kernel.bytes_moved:
        used_share = kernel.bytes_used / kernel.bytes_moved
        rows.append(
            ("coalescing", Remark(f"{used_share:.0%} of the bytes moved are used", used_share < WELL_COALESCED))
        )
    if kernel.buffers and kernel.launch:
        conflicts = kernel.bank_conflicts
        rows.append(("bank conflicts", Remark(f"{conflicts:,}" if conflicts else "none", conflicts > 0)))
    return rows


def coverage(kernel: Kernel) -> str:
    """What the counts are of."""
    launch = kernel.launch
    if launch is None:
        return ""
    if launch.complete:
        return f"counted in the simulator, over {plural(launch.blocks, 'block')}"
    if launch.counted_blocks == launch.blocks:
        return f"counted in the simulator, over {plural(launch.blocks, 'block')}, and stopped before the end"
    return f"counted in the simulator, over the first {launch.counted_blocks:,} of {launch.blocks:,} blocks"


def title_of(buffer: Placement) -> str:
    return f"{buffer.name}: {buffer.dtype}" + (", swizzled" if buffer.layout else "")


def layouts(kernel: Kernel) -> list[str]:
    return [f"{buffer.name} is {buffer.layout}" for buffer in kernel.buffers if buffer.layout]


def barrier_reason(barrier: Barrier) -> str:
    return barrier.reason or "written by the author"


def remark_on(counter: Counter) -> Remark | None:
    """None for a branch that no warp was split by."""
    if counter.kind == "barrier":
        return Remark(f"barrier, passed {plural(counter.executed, 'time')}")
    if counter.kind == "branch":
        text = f"divergent in {counter.divergent:,} of {plural(counter.executed, 'warp')}"
        return Remark(text, 2 * counter.divergent > counter.executed) if counter.divergent else None
    what = f"{counter.kind} {counter.buffer}, {counter.width * 8}-bit"
    if counter.kind.startswith("global"):
        share = counter.bytes_used / max(counter.bytes_moved, 1)
        # A warp that reads one element, such as a bias, cannot do with less than one sector.
        is_wasteful = share < WELL_COALESCED and counter.sectors > counter.executed
        return Remark(f"{what}: {share:.0%} of {plural(counter.sectors, 'sector')} used", is_wasteful)
    if not counter.bank_conflicts:
        return Remark(f"{what}: no bank conflicts")
    conflicts = plural(counter.bank_conflicts, "bank conflict")
    return Remark(f"{what}: {conflicts} in {plural(counter.executed, 'request')}", True)


def accesses_of(barrier: Barrier) -> list[Line]:
    """The lines to show with a barrier, each once."""
    lines = (barrier.earlier, barrier.later) if barrier.reason else (barrier.line,)
    return [line._replace(text=line.text.strip()) for line in dict.fromkeys(lines) if line]


def _reindented(lines: list[Line]) -> Iterator[str]:
    """Two spaces for each shown line that a line stands inside, since a scheduled kernel is nested deeply."""
    outer: list[int] = []
    for line in lines:
        text = line.text.expandtabs(4)
        indent = len(text) - len(text.lstrip())
        outer = [each for each in outer if each < indent]
        yield "  " * len(outer) + text.strip()
        outer.append(indent)


def annotated_lines(kernel: Kernel) -> list[tuple[Line, list[Remark]]]:
    """The kernel's source lines in order, each with what was counted there."""
    remarks: dict[Line, list[Remark]] = {line: [] for line in kernel.lines}
    for counter in kernel.counters:
        if remark := remark_on(counter):
            remarks.setdefault(counter.line or UNKNOWN_LINE, []).append(remark)
    lines = sorted(line for line in remarks if line.file)
    rows = [(line._replace(text=text), remarks[line]) for line, text in zip(lines, _reindented(lines), strict=True)]
    return rows + ([(UNKNOWN_LINE, remarks[UNKNOWN_LINE])] if UNKNOWN_LINE in remarks else [])


def timeline(kernel: Kernel) -> dict[int, int]:
    """A column for each step at which a lifetime starts or ends or a barrier stands. The steps between show nothing."""
    steps = {step for buffer in kernel.buffers for step in (buffer.first_step, buffer.last_step)}
    return {step: column for column, step in enumerate(sorted(steps | {each.step for each in kernel.barriers}))}
