"""An explanation as HTML. It has no script, and all of the user's text is escaped."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from html import escape
from itertools import groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from stratir._explain import memory_map, wording
from stratir._explain.facts import Kernel, Line, Stage

if TYPE_CHECKING:
    from stratir._explain import Explanation

# Finding a short diff takes the square of the lines at worst, so longer scripts are shown whole.
MOST_LINES_TO_COMPARE = 3000


def _remark(remark: wording.Remark, tag: str) -> str:
    return f'<{tag} class="{"warn" if remark.is_warning else "fine"}">{escape(remark.text)}</{tag}>'


def _code(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def _folded(summary: str, body: str, aside: str = "") -> str:
    return f"<details><summary>{escape(summary)} <small>{aside}</small></summary>{body}</details>"


def _line_cells(line: Line) -> str:
    """What wraps hangs below the line's own indent."""
    hang = len(line.text) - len(line.text.lstrip()) + 4
    code = f'<td class="code" style="--hang: {hang}ch">{escape(line.text)}</td>'
    return f'<td class="number">{line.number or ""}</td>{code}'


def _buffers(kernel: Kernel) -> Iterator[str]:
    yield f"<h3>Shared memory</h3>{memory_map.draw(kernel)}"
    yield '<table class="buffers"><tr><th>buffer</th><th>offset</th><th>bytes</th><th>declared</th></tr>'
    for number, buffer in enumerate(kernel.buffers):
        cells = wording.size(buffer.offset), wording.size(buffer.bytes), wording.place(buffer.line)
        yield f'<tr><td><i class="key c{number % memory_map.COLORS}"></i>{escape(wording.title_of(buffer))}</td>'
        yield "".join(f"<td>{escape(cell)}</td>" for cell in cells) + "</tr>"
    yield "</table>"
    yield from (f"<p><small>{escape(text)}</small></p>" for text in wording.layouts(kernel))


def _barriers(kernel: Kernel) -> Iterator[str]:
    yield '<h3>Barriers</h3><ol class="barriers">'
    for barrier in kernel.barriers:
        rows = "".join(f"<tr>{_line_cells(line)}</tr>" for line in wording.accesses_of(barrier))
        yield f'<li>{escape(wording.barrier_reason(barrier))}<table class="source">{rows}</table></li>'
    yield "</ol>"


def _source(kernel: Kernel) -> Iterator[str]:
    yield f'<h3>Source <small>{escape(wording.coverage(kernel))}</small></h3><table class="source counted">'
    for file, rows in groupby(wording.annotated_lines(kernel), lambda row: row[0].file):
        yield f'<tr><th colspan="3" title="{escape(file)}">{escape(Path(file).name)}</th></tr>'
        for line, remarks in rows:
            counted = "".join(_remark(remark, "div") for remark in remarks)
            yield f'<tr>{_line_cells(line)}<td class="remarks">{counted}</td></tr>'
    yield "</table>"


def _kernel(kernel: Kernel) -> Iterator[str]:
    yield f'<section class="kernel"><h2>{escape(kernel.name)}</h2><dl>'
    for label, remark in wording.headline(kernel):
        yield f"<div><dt>{label}</dt>{_remark(remark, 'dd')}</div>"
    yield "</dl>"
    if kernel.buffers:
        yield from _buffers(kernel)
    if kernel.barriers:
        yield from _barriers(kernel)
    if kernel.launch:
        yield from _source(kernel)
    elif not kernel.shared_limit:
        yield f"<p>{wording.NOTHING_TO_PLAN}</p>"
    yield _folded("Final code", _code(kernel.source), wording.plural(kernel.source.count("\n"), "line")) + "</section>"


def _change(before: Stage, after: Stage) -> str:
    old, new = before.script.splitlines(), after.script.splitlines()
    if max(len(old), len(new)) > MOST_LINES_TO_COMPARE:
        return _folded(after.after, _code(after.script), "too long to compare")
    lines = list(difflib.unified_diff(old, new, lineterm=""))[2:]
    styles = {"+": "added", "-": "removed", "@": "hunk", " ": "kept"}
    body = "".join(f'<span class="{styles[line[0]]}">{escape(line)}</span>' for line in lines)
    added, removed = (sum(line[0] == sign for line in lines) for sign in "+-")
    return _folded(after.after, f'<pre class="diff">{body}</pre>', f"+{added} \N{MINUS SIGN}{removed}")


def _stages(function: str, given: Iterable[Stage]) -> Iterator[str]:
    stages = list(given)
    yield f'<section class="stages"><h2>{escape(function)}, pass by pass</h2>'
    yield _folded("as written", _code(stages[0].script))
    idle = []
    for before, after in pairwise(stages):
        if before.script == after.script:
            idle.append(after.after)
        else:
            yield _change(before, after)
    yield f"<p><small>No change: {escape(', '.join(idle))}</small></p></section>" if idle else "</section>"


def render_fragment(explanation: Explanation) -> str:
    """The styles apply inside the fragment alone, so a notebook keeps its own."""
    parts = [f"<h1>Stratir report <small>{escape(explanation.target)}</small></h1>"]
    parts += [f'<pre class="warn">{escape(explanation.refusal)}</pre>'] if explanation.refusal else []
    parts += [f'<p class="warn">{escape(note)}</p>' for note in explanation.notes]
    parts += [part for kernel in explanation.kernels for part in _kernel(kernel)] or [f"<p>{wording.NO_KERNELS}</p>"]
    for function, stages in groupby(explanation.stages, lambda stage: stage.function):
        parts += _stages(function, stages)
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    return f'<style>{style}</style><div class="stratir">{"".join(parts)}</div>'


def render_page(explanation: Explanation) -> str:
    title = ", ".join(kernel.name for kernel in explanation.kernels[:3])
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>{escape(title)}</title></head><body>{render_fragment(explanation)}</body></html>\n"
    )
