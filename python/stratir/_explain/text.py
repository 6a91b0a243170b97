"""An explanation as text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from stratir._explain import wording
from stratir._explain.facts import Kernel, Line, Placement
from stratir._terminal import Painter, table

if TYPE_CHECKING:
    from stratir._explain import Explanation

WIDEST_TIMELINE = 40


def _lifetime(kernel: Kernel, columns: dict[int, int], buffer: Placement) -> str:
    scale = min(1, WIDEST_TIMELINE / len(columns))
    cells = ["."] * (int((len(columns) - 1) * scale) + 1)
    for column in range(columns[buffer.first_step], columns[buffer.last_step] + 1):
        cells[int(column * scale)] = "#"
    for barrier in kernel.barriers if scale == 1 else ():
        cells[columns[barrier.step]] = "|"
    return "".join(cells)


def _buffers(kernel: Kernel, paint: Painter) -> Iterator[str]:
    columns = wording.timeline(kernel)
    rows = [["offset", "bytes", "buffer", "alive", "declared"]]
    for buffer in kernel.buffers:
        sizes = [wording.size(buffer.offset), wording.size(buffer.bytes)]
        rows.append([*sizes, wording.title_of(buffer), _lifetime(kernel, columns, buffer), wording.place(buffer.line)])
    for number, row in enumerate(table(rows, right=2)):
        yield "    " + paint(row, "" if number else "dim")


def _numbered(line: Line, paint: Painter) -> str:
    return f"    {paint(format(line.number or '', '>6') + ' |', 'dim')} {paint(line.text)}"


def _barriers(kernel: Kernel, paint: Painter) -> Iterator[str]:
    for number, barrier in enumerate(kernel.barriers, 1):
        yield paint(f"    {number}. {wording.barrier_reason(barrier)}")
        yield from (_numbered(line, paint) for line in wording.accesses_of(barrier))


def _source(kernel: Kernel, paint: Painter) -> Iterator[str]:
    file = None
    for line, remarks in wording.annotated_lines(kernel):
        if line.file != file:
            file = line.file
            yield "    " + paint(file, "dim")
        yield _numbered(line, paint)
        indent = " " * (len(line.text) - len(line.text.lstrip()))
        for text, is_warning in remarks:
            marked = paint(f"! {text}", "yellow") if is_warning else paint(f"- {text}", "green")
            yield f"           {paint('|', 'dim')} {indent}  {marked}"


def _kernel(kernel: Kernel, target: str, paint: Painter) -> Iterator[str]:
    yield paint(f"kernel {kernel.name}", "bold") + paint(f", for {target}")
    for label, (text, is_warning) in wording.headline(kernel):
        yield f"  {label:<15} {paint(text, 'yellow' if is_warning else '')}"
    if kernel.buffers:
        yield "\n  " + paint("Shared memory", "bold")
        yield from _buffers(kernel, paint)
        yield from (paint(f"    {text}") for text in wording.layouts(kernel))
    if kernel.barriers:
        yield "\n  " + paint("Barriers", "bold")
        yield from _barriers(kernel, paint)
    if kernel.launch:
        yield f"\n  {paint('Source', 'bold')} ({wording.coverage(kernel)})"
        yield from _source(kernel, paint)
    elif not kernel.shared_limit:
        yield f"  {wording.NOTHING_TO_PLAN}"


def render(explanation: Explanation, color: bool) -> str:
    paint = Painter(color)
    parts = ["\n".join(_kernel(kernel, explanation.target, paint)) for kernel in explanation.kernels]
    notes = [paint(f"note: {note}", "yellow") for note in explanation.notes]
    refusal = [paint(f"refused: {explanation.refusal.splitlines()[0]}", "red")] if explanation.refusal else []
    return "\n\n".join([*(parts or [wording.NO_KERNELS]), *notes, *refusal])
