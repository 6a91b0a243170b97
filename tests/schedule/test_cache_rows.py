"""cache_rows and copy_loop_for keep what a program computes, or refuse."""

import numpy as np
import pytest

import stratir
from emitted import parse
from stratir import _sim, te


def program_of(*statements):
    head = (
        'for i, j in T.grid(4, {}):\n    with T.sblock("b{}"):\n        v, w = T.axis.remap("SS", [i, j])\n        {}\n'
    )
    body = "".join(head.format(width, at, text) for at, (width, text) in enumerate(statements))
    return parse({name: np.zeros((4, 6), "int32") for name in "XY"}, body)


READ, UPDATE = (6, "Y[v, w] += X[3 - v, 5 - w]"), (6, "X[v, w] = X[v, w] * 3 + Y[v, w]")


@pytest.mark.parametrize(("columns", "limit"), [([1], 0), ([0], 3), ([0, 1], 0), ([1, 0], 7), ([1], 100)])
@pytest.mark.parametrize("run", [(READ, UPDATE, READ, UPDATE), (UPDATE, UPDATE, READ), (UPDATE,), (READ, READ)])
def test_results_stay(run, columns, limit):
    program = program_of(*run)
    sch = stratir.Schedule(program)
    copies = sch.cache_rows("b0", "X", "global", columns, [f"b{at}" for at in range(1, len(run))], limit)
    assert len(copies) == (run[0] is READ)
    got = np.random.default_rng(0).integers(-9, 9, (2, 4, 6), "int32")
    wanted = got.copy()
    _sim.run(program, *wanted)
    _sim.run(sch.mod["main"], *got)
    np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("run", "columns", "others", "reason"),
    [
        ((READ, UPDATE, READ), [1], ["b2"], "between these blocks"),
        ((READ, (5, UPDATE[1])), [1], ["b1"], "does not store each element"),
        ((READ, (6, "X[v, 0] += w")), [1], ["b1"], "does not store each element"),
        ((READ, (6, "X[v, w] = X[v, 0]")), [1], ["b1"], "at both"),
        ((READ,), [1], ["b0"], "given twice"),
        ((READ,), [2], [], "different dimensions"),
        ((READ,), [], [], "different dimensions"),
    ],
)
def test_refusals(run, columns, others, reason):
    with pytest.raises(stratir.ScheduleError, match=reason):
        stratir.Schedule(program_of(*run)).cache_rows("b0", "X", "global", columns, others)


@pytest.mark.parametrize("length", [8, 7])
def test_a_copy_of_a_loop_is_scheduled_apart(length):
    n = te.var("n")
    X = te.placeholder((3, n), "int32", "X")
    sch = stratir.Schedule(te.create_prim_func([X, te.compute(X.shape, lambda i, j: X[i, j] + j, name="Y")]))
    loop = sch.get_loops("Y")[1]
    with pytest.raises(stratir.ScheduleError, match="not a condition"):
        sch.copy_loop_for(loop, n)
    sch.vectorize(sch.split(sch.copy_loop_for(loop, n % 4 == 0), [None, 4], disable_predication=True)[1])
    assert [len(sch.get_loops(name)) for name in ("Y_case", "Y")] == [3, 2]
    x, y = np.ones((2, 3, length), "int32")
    stratir.build(sch, "cpu")(x, y)
    np.testing.assert_array_equal(y, x + np.arange(length))
