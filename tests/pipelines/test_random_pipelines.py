"""Random loops under random annotations: each is refused, or computes what the plain loop does with no report."""

import os
import random

import numpy as np
import pytest

import stratir
from lowering import numbers
from stratir import _sim
from stratir.script import from_source

SEEDS = range(int(os.environ.get("STRATIR_PIPELINES", "40")))
ROWS = 12
HEAD = f"""
@T.prim_func
def main(X: T.Buffer(({ROWS}, 32), "int32"), Y: T.Buffer(({ROWS}, 32), "int32"), n: T.int32):
    t = T.launch_thread("threadIdx.x", 32)
"""


def random_body(rng, trip, depth, filled):
    """Lines, and how many entries they take in the annotations. `filled` are the elements that may be read."""
    lines, entries = [], 0
    filled = list(filled)
    for number in range(rng.randint(2, 4)):
        row = f"({trip} + {rng.randint(0, 2)}) % {ROWS}"
        value = " + ".join(rng.sample([*filled, f"X[{row}, t]"], rng.randint(1, min(2, len(filled) + 1))))
        name = f"b{depth}{number}"
        kind = rng.choice(["copy", "copy", "shared", "local", "again", "loop", "result"])
        if kind in ("copy", "shared"):
            lines += [f'{name} = T.alloc_buffer((32,), "int32", scope="shared")']
            lines += [f"{name}[t] = " + (f"X[{row}, t]" if kind == "copy" else value)]
            filled += [f"{name}[{rng.choice(['t', '31 - t', '(t + 3) % 32'])}]"] * 2
        elif kind == "local":
            lines += [f'{name} = T.alloc_buffer((1,), "int32", scope="local")', f"{name}[0] = {value} + {trip}"]
            filled += [f"{name}[0]"]
        elif kind == "again" and (own := [each for each in filled if each.startswith(f"b{depth}") and "t" in each]):
            lines += [f"{rng.choice(own).split('[')[0]}[t] = X[{row}, 31 - t]"]
        elif kind == "loop" and depth == 0:
            lines += random_loop(rng, f"j{number}", str(rng.randint(1, 4)), 1, filled)
            entries += 2
        else:
            lines += [f"Y[{row}, t] = Y[{row}, t] * 3 + {value}"]
        entries += 1
    return [*lines, f"Y[{trip}, t] = Y[{trip}, t] * 3 + {' + '.join(filled or ['1'])}"], entries + 1


def random_loop(rng, trip, extent, depth, filled):
    lines, entries = random_body(rng, trip, depth, filled)
    stages = sorted(rng.choices([0, 0, 1, 2, 3], k=entries))
    order = list(range(entries))
    if rng.random() < 0.5:
        lead = {stage: rng.random() for stage in stages}
        order.sort(key=lambda at: lead[stages[at]])
        order = [order.index(at) for at in range(entries)]
    if rng.random() < 0.15:
        rng.shuffle(rng.choice([stages, order]))
    notes = {"stage": stages, "order": order, "async_stages": rng.sample(range(3), rng.randint(0, 3))}
    notes = {f"software_pipeline_{key}": value for key, value in notes.items()}
    return [f"for {trip} in T.serial({extent}, annotations={notes}):", *("    " + line for line in lines)]


def test_random_pipelines_keep_their_meaning():
    accepted = 0
    for seed in SEEDS:
        rng = random.Random(seed)
        text = HEAD + "".join(f"    {line}\n" for line in random_loop(rng, "i", rng.choice(["n", "n", "5"]), 0, []))
        program = from_source(text)
        try:
            lowered = stratir.lower(program, "cuda")
        except stratir.Error as error:
            assert "would change the result" in str(error), text
            continue
        accepted += 1
        for trips in (0, 1, 3, 9):
            wanted, got = numbers(ROWS, 32), numbers(ROWS, 32)
            _sim.run(program, numbers(ROWS, 32, seed=1), wanted, trips)
            try:
                _sim.run(lowered, numbers(ROWS, 32, seed=1), got, trips, target="cuda")
            except stratir.Error as error:
                pytest.fail(f"seed {seed}, {trips} trips: {error}\n{text}")
            np.testing.assert_array_equal(got, wanted, text)
    assert accepted >= len(SEEDS) // 4


def random_copies(rng, depth=0):
    lines = []
    for _ in range(rng.randint(2, 6)):
        buffer, row = rng.choice("PQR"), rng.choice(["0", "1", "i % 2", "(i + 1) % 2"] if depth else ["0", "1"])
        place = f"{buffer}[{row}, {rng.choice(['t', '31 - t'])}]"
        copy = f"{place} = T.async_copy(X[{rng.randrange(ROWS)}, t])"
        wait = f"T.ptx_wait_group({rng.choice([0, 0, 1])})"
        kind = rng.random()
        if kind < 0.15 and depth < 2:
            head = "if n > 2:" if depth else f"for i in range({rng.choice(['n', '3'])}):"
            lines += [head, *("    " + line for line in random_copies(rng, depth + 1))]
        elif kind < 0.5:
            lines += [copy, "T.ptx_commit_group()"]
        else:
            lines += [wait, f"Y[0, t] = Y[0, t] * 3 + {place}"]
    return lines


def test_copies_that_are_right_as_written_stay_right_when_planned():
    """The simulator judges the barriers and the packing."""
    accepted = 0
    for seed in SEEDS:
        lines = [f'{name} = T.alloc_buffer((2, 32), "int32", scope="shared")' for name in "PQR"]
        body = random_copies(random.Random(seed))
        for name in "PQR":
            first = next((at for at, line in enumerate(body) if f"{name}[" in line), 0)
            while body[first].startswith(" "):
                first -= 1
            body.insert(first, f"for r in range(2): {name}[r, t] = t")
        text = HEAD + "".join(f"    {line}\n" for line in lines + body)
        program = from_source(text)
        lowered = stratir.lower(program, "cuda")
        for trips in (0, 1, 4):
            wanted, got = numbers(ROWS, 32), numbers(ROWS, 32)
            try:
                _sim.run(program, numbers(ROWS, 32, seed=1), wanted, trips)
            except stratir.Error:
                continue
            accepted += 1
            try:
                _sim.run(lowered, numbers(ROWS, 32, seed=1), got, trips, target="cuda")
            except stratir.Error as error:
                pytest.fail(f"seed {seed}, {trips} trips: {error}\n{text}")
            np.testing.assert_array_equal(got, wanted, text)
    assert accepted >= len(SEEDS)
