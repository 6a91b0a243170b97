"""A kernel with many uses of one buffer is not compared in pairs, and must still get each barrier that it needs."""

import random

import numpy as np
import pytest

import stratir
from lowering import assert_computes, numbers
from scripts import parse_body

ROWS = 40
PLACES = {
    "rows": (f"({ROWS}, 8)", "{row}, {column}"),
    "columns": (f"(8, {ROWS})", "{column}, {row}"),
    "flat rows": (f"({ROWS * 8},)", "{row} * 8 + {column}"),
    "flat columns": (f"({ROWS * 8},)", f"({{column}}) * {ROWS} + {{row}}"),
}


@pytest.mark.parametrize("layout", PLACES)
@pytest.mark.parametrize("trips", [1, 3])
def test_a_few_exchanges_among_many_private_updates(layout, trips):
    shape, place = PLACES[layout]
    x = numbers(ROWS, 8)
    held, y = x.copy(), np.zeros(8, "int32")
    rng = random.Random(0)
    steps = [(rng.randrange(ROWS), rng.choice(["own"] * 20 + ["other", "all"])) for _ in range(70)]
    lines = []
    for row, kind in steps:
        own, other = (f"S[{place.format(row=row, column=column)}]" for column in ("t", "7 - t"))
        every = f"for r in range({ROWS}): Y[t] += S[{place.format(row='r', column='7 - t')}]"
        lines.append({"own": f"{own} += 1", "other": f"Y[t] += {other}", "all": every}[kind])
    for row, kind in steps * trips:
        held[row] += kind == "own"
        y += {"own": 0, "other": held[row, ::-1], "all": held.sum(0, dtype="int32")[::-1]}[kind]
    inner = "\n        ".join(lines)
    body = f"""
for t in T.thread_binding(8, thread="threadIdx.x"):
    S = T.alloc_buffer({shape}, "int32", scope="shared")
    Y[t] = 0
    for r in range({ROWS}): S[{place.format(row="r", column="t")}] = X[r, t]
    for trip in range({trips}):
        {inner}
"""
    program = parse_body(body, f'X: T.Buffer(({ROWS}, 8), "int32"), Y: T.Buffer((8,), "int32")')
    assert_computes(program, [x], [y], ["cuda"])
    exchanges = sum(kind != "own" for _, kind in steps)
    assert 0 < stratir.lower(program, "cuda").script().count("tvm_storage_sync") <= 2 * exchanges
