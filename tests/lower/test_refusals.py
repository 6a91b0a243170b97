"""What is proven wrong is refused by a build, and what only looks alike is not."""

import numpy as np
import pytest

import stratir
from lowering import assert_computes, numbers
from scripts import parse_body

PARAMETERS = 'X: T.Buffer((64,), "int32"), Y: T.Buffer((64,), "int32"), p: T.int32'
KERNEL = """
for b in T.thread_binding(2, thread="blockIdx.x"):
    for t in T.thread_binding(32, thread="threadIdx.x"):
        S = T.alloc_buffer((33,), "int32", scope="shared")
        S[t] = X[t]
        i = b * 32 + t
        {}
"""
PARALLEL = """
for i in T.parallel(63):
    {}
"""


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("if t < 31: S[t] = S[t + 1]", r"'S' at \[1\]: the thread with t = 1 writes and the thread with t = 0 reads"),
        ("S[t] = S[(t + 5) % 32]", "in one statement"),
        ("S[32] = t", r"'S' at \[32\].* writes another value"),
        ("for k in range(4): Y[b] += X[k]", r"'Y' at \[0\]: the thread"),
        ("if t == 0: Y[0] += S[3]", "the block with b = 0 writes and the block with b = 1 reads"),
        ("if t >= p: Y[t] += 1", "blocks of a launch have no order"),
        ("Y[i] = 1; S[t] = Y[63 - i]", "blocks of a launch have no order"),
    ],
)
def test_a_race_in_a_kernel_is_refused(statement, message, target):
    program = parse_body(KERNEL.format(statement), PARAMETERS)
    with pytest.raises(stratir.Error, match=f"(?s)^race on .*{message}.*<script>:9"):
        stratir.build(program, target)
    with pytest.raises(stratir.CheckError, match="race"):
        stratir.check(program)


@pytest.mark.parametrize(
    "statement",
    [
        "Y[0] += X[i]",
        "Y[i + 1] = Y[i]",
        "Y[i // 2] = i",
        "Y[i] = 1; X[i] = Y[i + 1]",
        "Y[i % 40] *= 2",
        "Y[0] = T.max(Y[0], X[i])",
        "Y[i] = T.max(Y[i], Y[i + 1])",
        "Y[i] -= Y[0]",
    ],
)
def test_a_race_in_a_parallel_loop_is_refused(statement):
    with pytest.raises(stratir.Error, match=r"race on 'Y'.*iterations of a parallel loop"):
        stratir.build(parse_body(PARALLEL.format(statement), PARAMETERS))


@pytest.mark.parametrize(
    "update",
    ["D[i, j] = T.min(D[i, j], D[i, k] + D[k, j])", "pivot = D[k, j]; D[i, j] = T.min(D[i, k] + pivot, D[i, j])"],
)
def test_a_pivot_that_is_rewritten_with_its_own_value_is_built(update):
    body = f"for k in range(8):\n  for i in T.parallel(8):\n    for j in range(8):\n      {update}"
    wanted = np.abs(numbers(8, 8))
    got = wanted.copy()
    for k in range(8):
        wanted = np.minimum(wanted, wanted[:, k, None] + wanted[k])
    stratir.build(parse_body(body, 'D: T.Buffer((8, 8), "int32")'))(got)
    np.testing.assert_array_equal(got, wanted)


def test_a_scalar_that_iterations_share_is_refused():
    body = "total = T.int32(0)\nfor i in T.parallel(64):\n    total += X[i]\nY[0] = total"
    with pytest.raises(stratir.Error, match="race on 'total'"):
        stratir.build(parse_body(body, PARAMETERS))


@pytest.mark.parametrize(
    "body",
    [
        KERNEL.format("if t < 16: S[t] += S[t + 16]"),
        KERNEL.format("Y[0] = 7"),
        KERNEL.format("Y[t] = t * 2; S[t] = Y[t]"),
        KERNEL.format("Y[i] += T.if_then_else(i > 99, Y[0], 1)"),
        KERNEL.format("if X[i] == 77: Y[0] += 1"),
        KERNEL.format("if i == p: Y[0] += 1"),
        KERNEL.format("Y[i * p] += 1"),
        KERNEL.format("Y[i ^ 5] += 1"),
        PARALLEL.format("Y[i] += Y[63]"),
        PARALLEL.format("Y[i // 2] = i // 2"),
        "assert p <= 1\nfor i in T.parallel(p):\n    Y[0] += 1",
        "for i in T.parallel(64):\n    if i > 0:\n        continue\n    Y[0] += 1",
    ],
)
def test_what_need_not_race_is_built(body):
    x, y, wanted = numbers(64), np.zeros(64, "int32"), np.zeros(64, "int32")
    program = parse_body(body, PARAMETERS)
    stratir._sim.run(program, x, wanted, 1)
    stratir.build(program, device="sim")(x, y, 1)
    np.testing.assert_array_equal(y, wanted)


@pytest.mark.parametrize("index", ["5 - p", "(5 - p) // 16", "T.max(5 - p, -1)"])
def test_an_index_that_is_right_while_its_loop_has_no_trips_is_built(index):
    y = np.zeros(64, "int32")
    stratir.build(parse_body(f"for k in range(p - 5):\n    Y[0] = X[{index}]", PARAMETERS), device="sim")(y + 1, y, 5)
    assert not y.any()


@pytest.mark.parametrize("index", ["i + 1", "i + n", "-1 - i"])
def test_an_index_that_is_wrong_for_any_size_is_refused(index):
    with pytest.raises(stratir.Error, match="out of bounds"):
        stratir.lower(parse_body(f"n = T.int32()\nfor i in range(n):\n    A[{index}] = 0", 'A: T.Buffer(("n",))'))


TRIANGLE = """
for i, k in T.grid(8, 8):
    with T.sblock("sum"):
        row, column = T.axis.remap("SR", [i, k])
        T.where({})
        with T.init():
            Y[row] = 0
        Y[row] += X[row, column]
"""
ROWS = 'X: T.Buffer((8, 8), "int32"), Y: T.Buffer((8,), "int32")'


@pytest.mark.parametrize("condition", ["k >= i", "k > 0", "k % 2 == 1"])
def test_a_predicate_that_would_lose_the_init_is_refused(condition):
    program = parse_body(TRIANGLE.format(condition), ROWS)
    with pytest.raises(stratir.Error, match=r"(?s)init of block 'sum' does not run.*T\.where\(k"):
        stratir.build(program)
    sch = stratir.Schedule(program)
    with pytest.raises(stratir.ScheduleError, match="skips the first term"):
        sch.decompose_reduction("sum", sch.get_loops("sum")[1])


def test_a_predicate_that_keeps_the_first_step_keeps_the_init():
    x = numbers(8, 8)
    assert_computes(parse_body(TRIANGLE.format("k <= i"), ROWS), [x], [np.tril(x).sum(1).astype("int32")])


@pytest.mark.parametrize(
    "update",
    ["T.min(Y[0] + X[v], 1000)", "T.Select(X[v] > 50, Y[0] + 1, Y[0] + X[v])", "(Y[0] + X[v]) % 64 - Y[0] // 99"],
)
def test_a_reducer_that_is_associative_on_small_numbers_alone_is_refused(update):
    body = f"""
    for t in T.thread_binding(64, thread="threadIdx.x"):
        with T.sblock("sum"):
            v = T.axis.reduce(64, t)
            with T.init():
                Y[0] = 0
            Y[0] = {update}
    """
    with pytest.raises(stratir.Error, match="steps can be regrouped"):
        stratir.build(parse_body(body, PARAMETERS), "cuda")
