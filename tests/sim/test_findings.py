"""Each kind of finding, and beside it what must not be taken for one."""

import textwrap

import numpy as np
import pytest

import stratir
from stratir._sim import run
from stratir.script import T, from_source

FIRST_LINE = 8


def kernel(body, blocks=2, explicit=False):
    """64 threads `t` in blocks `b` around `body`, whose first line is FIRST_LINE."""
    return from_source(
        "@T.prim_func\n"
        'def main(X: T.Buffer((2, 64), "int32"), Y: T.Buffer((2, 64), "int32")):\n'
        f'    T.func_attr({{"stratir.explicit_barriers": {explicit}}})\n'
        f'    for b in T.thread_binding({blocks}, thread="blockIdx.x"):\n'
        '        for t in T.thread_binding(64, thread="threadIdx.x"):\n'
        '            S = T.alloc_buffer((64,), "int32", scope="shared")\n'
        '            L = T.alloc_buffer((2,), "int32", scope="local")\n'
        + textwrap.indent(textwrap.dedent(body).strip(), " " * 12)
    )


def arguments():
    return np.arange(128, dtype="int32").reshape(2, 64), np.zeros((2, 64), "int32")


def findings(program, *given, **options):
    try:
        stratir.check(program, *(given or arguments()), **options)
    except stratir.CheckError as error:
        return error.findings
    return ()


def only(program, *given, **options):
    (finding,) = findings(program, *given, **options)
    return finding


SYNC = 'T.tvm_storage_sync("shared")'
WARP_SYNC = 'T.tvm_storage_sync("warp")'


def test_a_race_gives_the_buffer_the_index_both_threads_and_both_lines():
    race = only(kernel("S[t] = X[b, t]\nY[b, t] = S[63 - t]", explicit=True))
    assert (race.kind, race.buffer, race.index) == ("race", "S", (63,))
    assert race.threads == ((0, 0, 0), (63, 0, 0))
    assert race.lines == (FIRST_LINE + 1, FIRST_LINE)
    assert "S[t] = X[b, t]" in race.message
    assert "Y[b, t] = S[63 - t]" in race.message


@pytest.mark.parametrize(
    "body",
    [
        "S[t] = t\nS[63 - t] = t",
        f"S[t] = t\n{SYNC}\nY[b, t] = S[63 - t]\nS[t] = 0",
        f"S[t] = t\n{SYNC}\nY[b, t] = S[0]\nif t == 63:\n    S[0] = 1",
        f"S[t] = t\n{SYNC}\nY[b, t] = S[0]\nif t == 0:\n    S[0] = 1",
        f"for k in range(2):\n    S[t] = k\n    {SYNC}\n    Y[b, t] = S[63 - t]",
        f"S[t] = t\n{WARP_SYNC}\nY[b, t] = S[63 - t]",
        f"S[t] = t\n{SYNC}\nY[b, t] = S[0]\n{WARP_SYNC}\nif t == 63:\n    S[0] = 1",
        "if t < 2:\n    S[0] = 5\nY[b, t] = S[0]",
        "S[0] = 5\nif t == 63:\n    S[0] = 6",
        f"S[t] = 0\n{SYNC}\nT.atomic_add(T.address_of(S[0]), 1)\nif t == 63:\n    Y[b, 0] = S[0]",
        "S[t] = 0\nT.atomic_add(T.address_of(S[63 - t]), 1)",
    ],
)
def test_accesses_that_no_barrier_orders_race_only_once_barriers_are_explicit(body):
    assert only(kernel(body, explicit=True)).kind == "race"
    if "S[0] = 6" not in body:
        assert not findings(kernel(body))


@pytest.mark.parametrize(
    "body",
    [
        f"S[t] = t\n{SYNC}\nY[b, t] = S[63 - t]",
        "S[t] = t\nS[t] += 1\nY[b, t] = S[t]",
        f"S[t] = t\n{WARP_SYNC}\nY[b, t] = S[t ^ 31]",
        "S[t // 8] = t // 8\nY[b, t] = S[t // 8]",
        "Y[0, 0] = 7\nY[1, b] = Y[0, 0]",
        "T.atomic_add(T.address_of(Y[0, t % 3]), t)",
        "T.call_extern('int32', 'atomicMax', T.address_of(Y[0, 0]), t)",
    ],
)
def test_ordered_private_equal_and_atomic_accesses_are_no_race(body):
    assert not findings(kernel(body, explicit=True))


def test_a_conflict_inside_one_statement_is_a_race_whatever_the_values():
    assert only(kernel("S[t] = 0\nS[t] = S[(t + 1) % 64]")).kind == "race"
    assert only(kernel("Y[b, 0] = t")).kind == "race"


@pytest.mark.parametrize("body", ["Y[0, t] = b", "Y[b, t] = Y[0, t] + 1", "Y[b, t] = Y[1, t] + 1"])
def test_blocks_have_no_order(body):
    race = only(kernel(body))
    assert (race.kind, race.buffer) == ("race", "Y")
    assert sorted(race.blocks) == [(0, 0, 0), (1, 0, 0)]


@pytest.mark.parametrize("update", ["T.atomic_add(T.address_of(Y[0, 0]), X[b, t])", "Y[0, 0] = 1"])
def test_the_store_that_starts_a_sum_or_a_flag_races_with_whoever_does_not_wait_for_it(update):
    body = f"if b == 0 and t == 0:\n    Y[0, 0] = 0\nif t == 0:\n    {update}\nif t == 1:\n    {update}"
    race = findings(kernel(body))[0]
    assert (race.kind, race.blocks, race.lines[1]) == ("race", ((1, 0, 0), (0, 0, 0)), FIRST_LINE + 1)
    assert only(kernel(body, blocks=1, explicit=True)).threads == ((1, 0, 0), (0, 0, 0))
    assert not findings(kernel(body, blocks=1))


@pytest.mark.parametrize(("depth", "calls", "limit"), [(200, 1, "128 deep"), (40, 2, "262144 calls")])
def test_calls_are_written_out_up_to_a_limit(depth, calls, limit):
    text = "@I.ir_module\nclass M:\n"
    for i in range(depth):
        body = "; ".join([f"M.f{i + 1}(a)"] * calls) if i + 1 < depth else "T.evaluate(a)"
        text += f"    @T.prim_func\n    def f{i}(a: T.int32):\n        {body}\n"
    with pytest.raises(stratir.Error, match=limit):
        stratir.check(from_source(text), function="f0")


def test_arguments_that_overlap_race_by_address():
    memory = np.arange(129, dtype="int32")
    x, y = memory[1:].reshape(2, 64), memory[:-1].reshape(2, 64)
    assert "the same bytes as 'X'" in findings(kernel("Y[b, t] = X[b, t]"), x, y)[0].message
    assert not findings(kernel("Y[b, t] = X[b, t] + 1"), x, x)
    np.testing.assert_array_equal(memory, np.arange(129))


def test_a_shared_barrier_orders_global_memory_on_cuda_alone():
    program = kernel(f"X[b, t] = t\n{SYNC}\nY[b, t] = X[b, 63 - t]", explicit=True)
    run(program, *arguments(), target="cuda")
    with pytest.raises(stratir.Error, match="race on 'X'"):
        run(program, *arguments(), target="opencl")


def test_iterations_of_a_parallel_loop_race_except_in_a_temporary_of_their_own():
    text = """
@T.prim_func
def main(X: T.Buffer((2, 64), "int32"), Y: T.Buffer((2, 64), "int32")):
    row = T.sblock_alloc_buffer((1,), "int32")
    for i in T.parallel(3, 9):
        row[0] = X[0, i]
        Y[0, {}] += row[0]
"""
    assert not findings(from_source(text.format("i")))
    assert "iteration i = 4 reads and iteration i = 3 writes" in findings(from_source(text.format("0")))[0].message
    # Only a block's buffer is moved into the loop. An allocation stays where it stands.
    assert findings(from_source(text.format("i").replace("sblock_alloc", "alloc")))[0].buffer == "row"


def test_bounds_are_checked_on_each_axis():
    finding = only(kernel("Y[b, t] = X[0, t + 1]"))
    assert (finding.kind, finding.buffer, finding.index) == ("out_of_bounds", "X", (0, 64))
    assert finding.threads == ((63, 0, 0),)
    assert "axis 1 has the extent 64" in finding.message
    assert only(kernel("Y[b, t] = T.Select(t > 0, X[b, t - 1], 0)")).index == (0, -1)
    assert not findings(kernel("Y[b, t] = T.if_then_else(t > 0, X[b, t - 1], 0)"))
    assert not findings(kernel("if t < 63 and X[b, t + 1] > 0:\n    Y[b, t] = 1"))


def test_a_view_may_not_reach_past_its_memory():
    finding = only(kernel('wide = T.decl_buffer((64,), "int64", data=S.data, scope="shared")\nwide[t] = 0'))
    assert finding.index == (32,)
    assert "byte 256 of 'S', which has 256 bytes" in finding.message


@pytest.mark.parametrize(
    ("kind", "value", "words"),
    [
        ("unwritten_read", "S[t]", "reads 'S' at [0], which was never written"),
        ("unwritten_read", "L[1]", "reads 'L' at [1]"),
        ("division_by_zero", "100 // (X[b, t] - 70)", "thread 6 of block 1: (X[b, t] - 70) is 0"),
        ("division_by_zero", "T.truncmod(100, t)", "t is 0"),
        ("oversized_shift", "1 << t", "shifts int32 by 32 bits"),
        ("cast_out_of_range", "T.Cast('int8', T.Cast('float32', t * 4))", "casts 128 to int8"),
        ("absent_lane", "T.if_then_else(t < 8, T.tvm_warp_shuffle(255, t, 9, 32, 32), 0)", "shuffles from lane 9"),
    ],
)
def test_an_unspecified_value_is_a_finding_only_where_it_counts(kind, value, words):
    for use in ("Y[b, t] = L[0] * 2", "if L[0] > 0:\n    Y[b, t] = 1", "Y[b, t] = X[0, L[0] & 63]"):
        finding = only(kernel(f"L[0] = {value}\n{use}"))
        assert (finding.kind, finding.lines) == (kind, (FIRST_LINE, FIRST_LINE + 1))
        assert words in finding.message
    for use in ("L[0] += 1", "Y[b, t] = T.Select(t < 0, L[0], 1)", "Y[b, t] = L[0]\nY[b, t] = 0"):
        assert not findings(kernel(f"L[0] = {value}\n{use}"))


def test_an_unwritten_register_may_be_shuffled_to_lanes_that_ignore_it():
    body = """
        if t % 32 < 4:
            L[0] = t
        L[1] = T.tvm_warp_shuffle(-1, L[0], t + 1, 32, 32)
        if t < {}:
            Y[b, t] = L[1]
    """
    assert not findings(kernel(body.format(3)))
    assert only(kernel(body.format(4))).threads == ((4, 0, 0),)


def test_memory_is_new_in_each_block_and_on_each_trip():
    assert only(kernel("if b == 0:\n    S[t] = 1\nY[b, t] = S[t]")).blocks == ((1, 0, 0),)
    body = """
        for k in range(2):
            fresh = T.alloc_buffer((1,), "int32", scope="local")
            if k == 0:
                fresh[0] = 1
            Y[b, t] = fresh[0]
    """
    assert only(kernel(body)).buffer == "fresh"


def test_the_bytes_of_another_buffer_in_an_arena_do_not_count_as_written():
    body = """
        arena = T.alloc_buffer((256,), "uint8", scope="shared", annotations={{"stratir.arena": {}}})
        early = T.decl_buffer((128,), "int16", data=arena.data, scope="shared")
        late = T.decl_buffer((64,), "int32", data=arena.data, scope="shared")
        early[t * 2] = 1
        early[t * 2 + 1] = 1
        Y[b, t] = late[t]
    """
    assert "its bytes still hold 'early'" in only(kernel(body.format(True))).message
    assert not findings(kernel(body.format(False)))


def test_a_vector_must_start_at_a_multiple_of_its_size():
    body = "if t < 8:\n    Y[b, t * 4 : t * 4 + 4] = X[b, T.Ramp(t * 4 + {}, 1, 4)]"
    assert not findings(kernel(body.format(4)))
    finding = only(kernel(body.format(2)))
    assert (finding.kind, finding.buffer, finding.index) == ("misaligned_access", "X", (0, 2))


@pytest.mark.parametrize(
    "body",
    [f"if t < 40:\n    {SYNC}", f"if t >= 40:\n    return\n{SYNC}", f"for k in range(2 - t // 40):\n    {SYNC}"],
)
def test_all_threads_must_reach_a_barrier(body):
    finding = only(kernel(body))
    assert (finding.kind, finding.threads) == ("divergent_barrier", ((39, 0, 0), (40, 0, 0)))


def test_a_barrier_may_stand_under_a_condition_that_all_its_threads_share():
    assert not findings(kernel(f"if X[b, t] >= 64:\n    {SYNC}\nif t < 32:\n    {WARP_SYNC}"))


def test_all_lanes_of_a_mask_must_reach_its_shuffle():
    body = "if t < 16:\n    Y[b, t] = T.tvm_warp_shuffle({}, t, 0, 32, 32)"
    assert only(kernel(body.format(-1))).threads == ((0, 0, 0), (16, 0, 0))
    assert not findings(kernel(body.format(0xFFFF)))


def test_a_while_loop_has_a_budget():
    program = kernel("L[0] = t\nwhile L[0] != 0:\n    L[0] -= 1")
    assert not findings(program, step_budget=63)
    finding = only(program, step_budget=62)
    assert (finding.kind, finding.threads) == ("endless_loop", ((63, 0, 0),))
    with pytest.raises(stratir.Error, match="step_budget must be a positive integer"):
        stratir.check(program, step_budget=0)


def test_one_check_reports_several_faults():
    found = findings(kernel("Y[b, t] = X[b + 1, t]\nS[0] = t"))
    assert [finding.kind for finding in found] == ["race", "out_of_bounds"]


def test_made_up_inputs_suit_sizes_indices_divisors_and_assertions():
    text = """
@T.prim_func
def main(X: T.Buffer(("n", "m"), "int32"), order: T.Buffer(("n",), "int64"), Y: T.Buffer(("n",), "int32")):
    n, m = T.int32(), T.int32()
    assert n % 4 == 0, "whole tiles"
    for t in T.thread_binding(n, thread="threadIdx.x"):
        Y[order[t]] = t // X[t, m - {}]
"""
    stratir.check(from_source(text.format(1)))
    with pytest.raises(stratir.CheckError, match="out of bounds"):
        stratir.check(from_source(text.format(0)))


def test_arguments_are_checked_as_in_a_call():
    x, y = arguments()
    with pytest.raises(stratir.Error, match=r"parameter 'X'.*float32"):
        stratir.check(kernel("Y[b, t] = 0"), x.astype("float32"), y)
    with pytest.raises(stratir.Error, match="PrimFunc"):
        stratir.check("main")


@pytest.mark.parametrize("kind", ["vulkan", "opencl"])
def test_check_refuses_what_a_build_for_the_target_refuses(kind):
    @T.prim_func
    def doubles(X: T.Buffer((32,), "float64")):
        for t in T.thread_binding(32, thread="threadIdx.x"):
            X[t] += T.float64(1)

    stratir.check(doubles, target={"kind": kind, "supports_float64": True})
    for step in (stratir.build, stratir.check):
        with pytest.raises(stratir.Error, match="float64"):
            step(doubles, target={"kind": kind, "supports_float64": False})
