"""Where barriers go, and what becomes of the control flow around them."""

import numpy as np
import pytest

import stratir
from staged_kernels import arguments, indented, kernel_of, run_both
from stratir import passes
from stratir.script import T
from stratir.testing import check_pass

TILE = 'S = T.alloc_buffer((8,), "int32", scope="shared")'
PAIR = 'S = T.alloc_buffer((2, 8), "int32", scope="shared")'

COUNTED = {
    "private places": (0, [TILE, "S[t] = X[t]", "S[t] = S[t] * 2", "Y[t] = S[t]"]),
    "private through two spellings": (0, [TILE, "S[(t + 3) % 8] = X[t]", "Y[t] = S[(t + 11) % 8]"]),
    "disjoint rows": (1, [PAIR, "S[0, t] = X[t]", "S[1, 7 - t] = X[t]", "Y[t] = S[0, 7 - t] + S[1, t]"]),
    "one thread does all": (
        0,
        [TILE, "if t == 0:", "    for k in range(8):", "        S[k] = X[k]", "    Y[0] = S[5]"],
    ),
    "write after read": (2, [TILE, "S[t] = X[t]", "Y[t] = S[7 - t]", "S[t] = Y[t] + 1", "Y[t] = S[t]"]),
    "write after write": (1, [TILE, "S[t] = X[t]", "S[7 - t] = P[t]", "Y[t] = S[7 - t]"]),
    "equal values from both rows": (1, [TILE, "for k in range(3):", "    S[x] = X[x]", "Y[t] = S[x]"]),
    "a back edge": (2, [TILE, "for k in range(n):", "    S[t] = X[t] + k", "    Y[t] += S[7 - t]"]),
    "a loop of one trip": (1, [TILE, "for k in range(1):", "    S[t] = X[t] + k", "    Y[t] += S[7 - t]"]),
    "double buffering": (1, [PAIR, "for k in range(n):", "    S[k % 2, t] = X[t] + k", "    Y[t] += S[k % 2, 7 - t]"]),
    "ping-pong": (
        2,
        [
            PAIR,
            "S[0, t] = X[t]",
            "for k in range(n):",
            "    S[(k + 1) % 2, t] = S[k % 2, (t + 1) % 8] + k",
            "Y[t] = S[n % 2, 7 - t]",
        ],
    ),
    "only the last trip is open": (
        1,
        [
            PAIR,
            "for k in range(4):",
            "    S[k % 2, t] = X[t] + k",
            "    Y[t] += S[k % 2, 7 - t]",
            "S[0, t] = Y[t]",
            "Y[t] = S[0, t] + 1",
        ],
    ),
    "the author's barrier does it": (1, [TILE, "S[t] = X[t]", 'T.tvm_storage_sync("shared")', "Y[t] = S[7 - t]"]),
    "the author's needless barrier stays": (1, [TILE, "S[t] = X[t]", 'T.tvm_storage_sync("shared")', "Y[t] = S[t]"]),
    "a barrier in a loop that runs": (
        1,
        [TILE, "S[t] = X[t]", "for k in range(2):", '    T.tvm_storage_sync("shared")', "Y[t] = S[7 - t]"],
    ),
    "a barrier in a loop that may not run": (
        2,
        [TILE, "S[t] = X[t]", "for k in range(n):", '    T.tvm_storage_sync("shared")', "Y[t] = S[7 - t]"],
    ),
    "a barrier that a break skips": (
        2,
        [
            TILE,
            "S[t] = X[t]",
            "for k in range(2):",
            "    if k == n:",
            "        break",
            '    T.tvm_storage_sync("shared")',
            "Y[t] = S[7 - t]",
        ],
    ),
    "atomics do not race": (
        2,
        [
            TILE,
            "S[t] = 0",
            "for k in range(3):",
            "    T.atomic_add(S[X[t] % 8], k)",
            "    T.atomic_add(S[P[t]], 1)",
            "Y[t] = S[t]",
        ],
    ),
    "a proven conflict on a parameter": (1, ["Y[t] = X[t]", "P[t] = Y[7 - t]"]),
    "no proof on a parameter": (0, ["for k in range(2):", "    Y[P[t]] += X[t]"]),
    "a stepped counter": (
        1,
        [
            'S = T.alloc_buffer((20,), "int32", scope="shared")',
            "i = t",
            "while i < 20:",
            "    S[i] = X[t] + i",
            "    i += 8",
            "Y[t] = S[19 - t]",
        ],
    ),
    "a condition that the branch changes": (
        2,
        [
            TILE,
            "S[t] = X[t]",
            "if S[t] % 2 == 0:",
            "    S[t] = 1",
            "    a = S[7 - t]",
            "    S[t] = a + 2",
            "else:",
            "    Y[t] = 5",
            "Y[t] += S[t]",
        ],
    ),
    "an early return": (1, [TILE, "S[t] = X[t]", "if t > 5:", "    return", "S[t] += 1", "Y[t] = S[7 - t]"]),
    "bounds that differ by thread": (
        2,
        [TILE, "S[t] = 0", "for k in range(t // 2, 5):", "    S[t] += k", "    Y[t] += S[7 - t]"],
    ),
    "a while on a shared flag": (
        3,
        [TILE, "S[t] = t", "while S[0] < n:", "    S[t] += 1", "Y[t] = S[t]"],
    ),
    "a vector loop that needs one": (
        2,
        [TILE, "for v in T.vectorized(4):", "    S[t] = X[t] + v", "    Y[t] += S[7 - t]"],
    ),
}


@pytest.mark.parametrize("name", COUNTED)
def test_the_fewest_barriers_keep_the_result(name):
    count, lines = COUNTED[name]
    assert len(run_both(kernel_of(lines)).barriers) == count


def test_a_thread_dependent_branch_is_split_with_its_condition_evaluated_once():
    @T.prim_func
    def before(X: T.Buffer((8,), "int32"), Y: T.Buffer((8,), "int32")):
        t = T.launch_thread("threadIdx.x", 8)
        S = T.alloc_buffer((8,), "int32", scope="shared")
        if Y[t] == 0:
            own: T.let[T.int32] = X[t]
            Y[t] = 1
            S[t] = own
            Y[t] = S[7 - t] - own

    @T.prim_func
    def after(X: T.Buffer((8,), "int32"), Y: T.Buffer((8,), "int32")):
        t = T.launch_thread("threadIdx.x", 8)
        S = T.alloc_buffer((8,), "int32", scope="shared")
        taken: T.let[T.bool] = Y[t] == 0
        own: T.let[T.int32] = T.if_then_else(taken, X[t], 0)
        if taken:
            Y[t] = 1
            S[t] = own
        T.tvm_storage_sync("shared")
        if taken:
            Y[t] = S[7 - t] - own

    x = np.arange(8, dtype="int32") ** 2
    check_pass(passes.insert_barriers, before, after, inputs={"X": x}, outputs={"Y": x[::-1] - x})


def test_a_kernel_without_hazards_is_left_alone():
    function = kernel_of(COUNTED["private places"][1])
    check_pass(passes.insert_barriers, function, function)


def test_a_global_temporary_gets_a_barrier_that_orders_global_memory():
    @T.prim_func
    def main(X: T.Buffer((8,), "int32"), Y: T.Buffer((8,), "int32")):
        G = T.alloc_buffer((8,), "int32")
        for t in T.thread_binding(8, thread="threadIdx.x"):
            G[X[t]] = t
            Y[t] = G[t]

    assert 'T.tvm_storage_sync("global")' in passes.insert_barriers(main).script()
    x, y = np.array([3, 1, 0, 2, 7, 6, 5, 4], "int32"), np.zeros(8, "int32")
    stratir.build(main, "vulkan", device="sim")(x, y)
    np.testing.assert_array_equal(y, np.argsort(x))


def test_rows_of_symbolic_width_in_a_parameter_need_no_barrier():
    @T.prim_func
    def main(c: T.handle, n: T.int32):
        C = T.match_buffer(c, (4 * n,), "int32")
        row = T.launch_thread("threadIdx.y", 4)
        column = T.launch_thread("threadIdx.x", 8)
        for k in range(3):
            C[row * n + column] += k

    assert not stratir.build(main, "cuda").kernels[0].barriers


def test_a_pointer_that_is_passed_on_may_touch_all_of_its_buffer():
    lines = [TILE, "S[t] = X[t]", 'T.call_extern("void", "mix", T.address_of(S[t]))', "Y[t] = S[t]"]
    assert passes.insert_barriers(kernel_of(lines)).script().count("tvm_storage_sync") == 2
    lines[2] = 'T.call_extern("void", "look", S.access_ptr("r"))'
    assert passes.insert_barriers(kernel_of(lines)).script().count("tvm_storage_sync") == 1


def test_a_barrier_names_its_two_accesses():
    (barrier,) = stratir.build(kernel_of([TILE, "S[t] = X[t]", "Y[t] = S[7 - t]"]), "cuda").kernels[0].barriers
    assert barrier.reason == "S: written at line 7, read by other threads at line 8"
    assert (barrier.earlier_line, barrier.later_line) == (7, 8)


@pytest.mark.parametrize("loop", ["for k in range(X[t]):", "while Y[t] < X[t]:"])
@pytest.mark.parametrize("inside", ["    Y[t] += S[7 - t]", '    T.tvm_storage_sync("shared")'])
def test_a_barrier_in_a_loop_without_a_common_bound_is_refused(loop, inside):
    function = kernel_of([TILE, "S[t] = 1", loop, "    S[t] += 1", inside])
    with pytest.raises(stratir.Error, match=r"(?s)not all threads.*this loop is divergent.*tvm_thread_invariant"):
        stratir.build(function, "cuda")


EXCHANGE = ["    S[t] += s", "    Y[t] += S[7 - t]"]
HALVING = ["s = n * 4", "while s > 0:", *EXCHANGE, "    s //= 2"]
VOTED = {
    "a while under a branch": ["if t < 5:", *indented(HALVING)],
    "a while behind a return": ["if t > 5:", "    return", *HALVING],
    "a while that no thread gets to": [
        "if t < n - 1:",
        *indented(["s = n", "while s != 1:", *EXCHANGE, "    s //= 2"]),
    ],
    "a while that all leave, before a return": [
        *HALVING,
        "    if s == 1:",
        "        return",
        "if t > 5:",
        "    return",
        "S[t] += 1",
        "Y[t] += S[7 - t]",
    ],
    "a while that needs none, and a return": [
        *HALVING[:2],
        "    S[t] += s",
        "    Y[t] += S[(t + 8) % 8]",
        "    s //= 2",
        "    if t == s:",
        "        return",
    ],
    "a while that some threads leave": [*HALVING, "    if t == s:", "        break"],
    "a bound that is loaded under a branch": ["if t < 5:", *indented(["for s in range(2, P[n] + 2):", *EXCHANGE])],
    "one in another": [
        "for k in range(2):",
        "    if t + k < 5:",
        *indented(
            indented(
                [*HALVING[:2], "    u = s", "    while u > 2:", "        u -= 3", *indented(EXCHANGE), "    s //= 2"]
            )
        ),
    ],
}


@pytest.mark.parametrize("target", ["cuda", "cpu"])
@pytest.mark.parametrize("name", VOTED)
def test_threads_vote_on_a_loop_that_only_some_of_them_run(name, target):
    run_both(kernel_of([TILE, "S[t] = X[t]", *VOTED[name]]), target)


@pytest.mark.parametrize("target", ["cuda", "cpu"])
@pytest.mark.parametrize("loop", [["s = 0", "while s < n:", "    s += 1"], ["for s in range(t % 4):"]])
def test_a_divergent_loop_may_exchange_through_a_parameter(loop, target):
    exchange = ["    other = Y[(t + s + 1) % 8]", "    Y[t] += other"]
    run_both(kernel_of(["Y[t] = X[t]", "if t < 7:", *indented(loop + exchange)]), target)


@pytest.mark.parametrize("target", ["vulkan", "webgpu", "opencl"])
def test_a_vote_runs_on_a_device(target):
    function = kernel_of([TILE, "S[t] = X[t]", *VOTED["one in another"]])
    got, wanted = arguments(3), arguments(3)
    stratir.build(function, target)(*got)
    stratir._sim.run(function, *wanted)
    np.testing.assert_array_equal(got[2], wanted[2])


def test_such_a_loop_is_fine_if_the_barrier_can_stand_outside_it():
    function = kernel_of([TILE, "S[t] = P[t]", "for k in range(X[t]):", "    Y[t] += S[(t + k) % 8]"])
    values = arguments(0)
    stratir.build(function, "cuda", device="sim")(*values)
    x, p = values[:2]
    np.testing.assert_array_equal(values[2], [1 + p[(t + np.arange(x[t])) % 8].sum() for t in range(8)])
