"""A kernel's shared memory as a picture: offset upwards, and time to the right."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from stratir._explain import wording
from stratir._explain.facts import Kernel

WIDTH, HEIGHT = 920, 290
LEFT, RIGHT, TOP, BOTTOM = 70, 750, 30, 256
# A limit that is far above the plan stands beyond a break in the axis, so that the buffers stay readable.
BREAK_HEIGHT = 44
LINE_HEIGHT = 14
LETTER_WIDTH = 7.4
COLORS = 8


def _text(x: float, y: float, text: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" class="{style}">{escape(text)}</text>'


class _Map:
    def __init__(self, kernel: Kernel, used: int) -> None:
        self.kernel = kernel
        self.used = used
        self.columns = wording.timeline(kernel)
        self.step_width = (RIGHT - LEFT) / len(self.columns)
        self.is_broken = kernel.shared_limit > 1.6 * used
        highest = max(used, kernel.shared_limit)
        self.scale = (BOTTOM - TOP - BREAK_HEIGHT) / used if self.is_broken else (BOTTOM - TOP) / highest

    def x(self, step: int) -> float:
        return LEFT + self.columns[step] * self.step_width

    def y(self, offset: int) -> float:
        return BOTTOM - offset * self.scale

    def buffers(self) -> Iterator[str]:
        for number, buffer in enumerate(self.kernel.buffers):
            if not isinstance(buffer.offset, int) or not isinstance(buffer.bytes, int):
                continue
            x, y = self.x(buffer.first_step), self.y(buffer.offset + buffer.bytes)
            width, height = self.x(buffer.last_step) + self.step_width - x, max(buffer.bytes * self.scale, 1)
            label = f"{buffer.name}, {buffer.bytes:,} bytes"
            tip = (
                f"{wording.title_of(buffer)}, {buffer.bytes:,} bytes at {buffer.offset:,} {wording.place(buffer.line)}"
            )
            yield (
                f'<rect class="buffer c{number % COLORS}" x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" '
                f'height="{height:.1f}" rx="3"><title>{escape(tip)}</title></rect>'
            )
            fitting = [text for text in (label, buffer.name) if len(text) * LETTER_WIDTH < width - 10]
            if fitting and height >= LINE_HEIGHT:
                yield _text(x + 7, y + min(height / 2 + 4, 17), fitting[0], style="name")

    def barriers(self) -> Iterator[str]:
        for number, barrier in enumerate(self.kernel.barriers, 1):
            x = self.x(barrier.step) + self.step_width / 2
            tip = escape(wording.barrier_reason(barrier))
            yield f'<path class="barrier" d="M{x:.1f} {TOP - 6}V{BOTTOM}"><title>{tip}</title></path>'
            if self.step_width >= 2 * LETTER_WIDTH:
                yield _text(x, TOP - 11, str(number), "middle", "barrier-number")

    def axes(self) -> Iterator[str]:
        yield f'<path class="axis" d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}"/>'
        if self.is_broken:
            yield f'<path class="axis" d="M{LEFT - 6} {TOP + 22}l12 -5M{LEFT - 6} {TOP + 27}l12 -5"/>'
        offsets = {buffer.offset for buffer in self.kernel.buffers if isinstance(buffer.offset, int)}
        last_y = -HEIGHT * 1.0
        for offset in sorted(offsets | {self.used}, reverse=True):
            if self.y(offset) - last_y >= LINE_HEIGHT:
                last_y = self.y(offset)
                yield _text(LEFT - 8, last_y + 4, f"{offset:,}", "end")
        yield _text((LEFT + RIGHT) / 2, BOTTOM + 22, "program order \N{RIGHTWARDS ARROW}", "middle")
        yield _text(LEFT - 8, TOP - 11, "bytes", "end")

    def bounds(self) -> Iterator[str]:
        limit, lowest = self.kernel.shared_limit, self.kernel.shared_lower_bound
        limit_y = TOP if self.is_broken else self.y(limit)
        yield f'<path class="limit" d="M{LEFT} {limit_y:.1f}H{RIGHT}"/>'
        yield _text(RIGHT + 8, limit_y + 4, f"limit {limit:,}", style="limit-label")
        if isinstance(lowest, int):
            yield f'<path class="bound" d="M{LEFT} {self.y(lowest):.1f}H{RIGHT}"/>'
            # Its label keeps clear of the limit's.
            y = self.y(lowest)
            label_y = min(y, limit_y - LINE_HEIGHT) if lowest > limit else max(y, limit_y + LINE_HEIGHT)
            yield _text(RIGHT + 8, label_y + 4, f"lower bound {lowest:,}", style="bound-label")


def draw(kernel: Kernel) -> str:
    """Empty if the sizes are not known."""
    if not isinstance(kernel.shared_bytes, int) or kernel.shared_bytes <= 0:
        return ""
    picture = _Map(kernel, kernel.shared_bytes)
    parts = [*picture.barriers(), *picture.buffers(), *picture.axes(), *picture.bounds()]
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="Map of shared memory">{"".join(parts)}</svg>'
