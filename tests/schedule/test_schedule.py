"""Handles, queries, refusals, and programs that a careless primitive would get wrong."""

import numpy as np
import pytest

import stratir
from stratir import Schedule, ScheduleError
from stratir.script import I, T


@T.prim_func
def dense(A: T.Buffer((6, 7), "int32"), W: T.Buffer((7, 4), "int32"), D: T.Buffer((6, 4), "int32")):
    C = T.sblock_alloc_buffer((6, 4), "int32")
    for i, j, k in T.grid(6, 4, 7):
        with T.sblock("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0
            C[vi, vj] = C[vi, vj] + A[vi, vk] * W[vk, vj]
    for i, j in T.grid(6, 4):
        with T.sblock("D"):
            vi, vj = T.axis.remap("SS", [i, j])
            D[vi, vj] = T.max(C[vi, vj], 0)


@T.prim_func
def diagonal_recurrence(X: T.Buffer((9, 9), "int32")):
    for i, j in T.grid(8, 8):
        with T.sblock("step"):
            X[i + 1, j] = X[i, j + 1] * 2


def run(sch, *arrays):
    stratir.build(sch.mod, "cpu", device="sim")(*arrays)
    return arrays[-1]


def check_dense(sch):
    a, w = np.arange(42, dtype="int32").reshape(6, 7) - 9, np.arange(28, dtype="int32").reshape(7, 4) - 5
    np.testing.assert_array_equal(run(sch, a, w, np.zeros((6, 4), "int32")), np.maximum(a @ w, 0))


def script(sch, handle):
    return str(sch.get(handle))


def test_handles_follow_their_blocks_and_loops():
    sch = Schedule(dense)
    block = sch.get_block("C")
    i, j, k = sch.get_loops(block)
    sch.split(j, [2, 2])
    sch.reorder(k, i)
    sch.decompose_reduction(block, k)
    assert "C_update" in script(sch, block)
    assert sch.get(sch.get_loops(block)[0]).same_as(sch.get(k))
    assert "stratir.block" not in sch.mod.script() + script(sch, block)
    assert sch.get_sref(j).stmt is None
    with pytest.raises(ScheduleError, match="loop 'j' no longer exists"):
        sch.unroll(j)
    check_dense(sch)


def test_blocks_of_one_name_stay_apart():
    sch = Schedule(dense)
    outer, inner = sch.cache_write("C", 0, "global"), sch.cache_read("D", 0, "global")
    with pytest.raises(ScheduleError, match="several blocks are named 'C_global'"):
        sch.get_block("C_global")
    sch.compute_inline(inner)
    assert sch.get(sch.get_block("C_global")).same_as(sch.get(outer))
    check_dense(sch)


def test_queries():
    sch = Schedule(dense)
    c, d = sch.get_child_blocks("root")
    assert [script(sch, one) for one in sch.get_producers(d)] == [script(sch, c)]
    assert [script(sch, one) for one in sch.get_consumers(c)] == [script(sch, d)]
    assert [script(sch, one) for one in sch.get_output_blocks("root")] == [script(sch, d)]
    i, j = sch.get_loops(d)
    assert sch.get_sref(d).parent.same_as(sch.get_sref(j))
    assert sch.get_sref(i).parent.stmt.same_as(sch.mod["main"].body)
    assert sch.get_sref(i).parent.parent is None


def test_a_copy_goes_its_own_way_with_the_same_handles():
    sch = Schedule(dense)
    i, _, _ = sch.get_loops("C")
    twin = sch.copy()
    parts = twin.split(i, [2, 3])
    sch.parallel(i)
    assert "T.parallel" not in twin.mod.script()
    with pytest.raises(ScheduleError, match="expected a block or a loop of this schedule"):
        sch.unroll(parts[0])


def test_a_module_of_several_functions():
    @I.ir_module
    class Two:
        first = dense
        second = dense

    sch = Schedule(Two)
    with pytest.raises(ScheduleError, match="work_on"):
        sch.get_block("C")
    in_first = sch.get_block("C", "first")
    sch.work_on("second")
    sch.unroll(sch.get_loops("C")[0])
    assert ["T.unroll" in sch.mod[name].script() for name in ("first", "second")] == [False, True]
    with pytest.raises(ScheduleError, match="different functions"):
        sch.compute_at(in_first, sch.get_loops("D")[0])


def test_a_refusal_names_the_block_the_loop_the_reason_and_the_line():
    sch = Schedule(dense)
    k = sch.get_loops("C")[2]
    with pytest.raises(ScheduleError) as caught:
        sch.parallel(k)
    for part in ("parallel of loop 'k' of block 'C'", "reduce axis 'vk'", 'with T.sblock("C"):', "help: rfactor"):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda sch, i: sch.get_block("c"), "no block is named 'c'"),
        (lambda sch, i: sch.get_loops(i), "expected a block, and got a loop"),
        (lambda sch, i: sch.split("C", [2, 3]), "expected a loop, and got a block"),
        (lambda sch, i: sch.split(i, 2), "expected a list"),
        (lambda sch, i: sch.split(i, []), "there are no factors"),
        (lambda sch, i: sch.split(i, [2.5, None]), "is not an integer"),
        (lambda sch, i: sch.split(i, [i, None]), "expected a number"),
        (lambda sch, i: sch.split(i, [2**20, 2**20]), "would not fit int32"),
        (lambda sch, i: sch.split(i, [None, 4], disable_predication=True), "8 trips in place of 6"),
        (lambda sch, i: sch.fuse(), "there are no loops"),
        (lambda sch, i: sch.bind(i, "threadIdx.w"), "threadIdx.x"),
        (lambda sch, i: sch.compute_inline("root"), "outermost block"),
        (lambda sch, i: sch.reindex("C", ("load", 0)), "position"),
        (lambda sch, i: sch.transform_layout("C", "A", lambda x: (x,)), "takes 1 indices, and there are 2"),
        (lambda sch, i: sch.transform_layout("C", "A", lambda x, y: (x, y - 1)), "may be negative"),
        (lambda sch, i: sch.pad_einsum("C", [2, 2]), "each of the 3 axes"),
        (lambda sch, i: sch.unannotate(i, "absent"), "no annotation"),
    ],
)
def test_bad_arguments(call, words):
    sch = Schedule(dense)
    with pytest.raises(ScheduleError, match=words):
        call(sch, sch.get_loops("C")[0])
    assert sch.mod["main"].body.same_as(dense.body)


@pytest.mark.parametrize("factors", [[4, 3], [3, 3], [9, 1], [1, 8]])
@pytest.mark.parametrize("factored", [0, 1])
def test_a_part_of_a_factored_reduction_may_be_short_or_empty(factors, factored):
    sch = Schedule(dense)
    sch.rfactor(sch.split(sch.get_loops("C")[2], factors)[factored], 0)
    sch.compute_at("C_rf", sch.get_loops("C")[1])
    check_dense(sch)


def test_loops_that_carry_values_keep_their_order():
    sch = Schedule(diagonal_recurrence)
    i, j = sch.get_loops("step")
    for call in (lambda: sch.reorder(j, i), lambda: sch.parallel(i)):
        with pytest.raises(ScheduleError, match="may touch the same element of 'X'"):
            call()
    sch.vectorize(j)
    expected = np.arange(81, dtype="int32").reshape(9, 9)
    result = run(sch, expected.copy())
    for row in range(8):
        expected[row + 1, :8] = expected[row, 1:] * 2
    np.testing.assert_array_equal(result, expected)


def test_no_term_comes_before_the_init_after_a_fused_loop_is_reordered():
    sch = Schedule(dense)
    outer, inner = sch.split(sch.fuse(*sch.get_loops("C")), [None, 2])
    with pytest.raises(ScheduleError, match="before its init has run"):
        sch.reorder(inner, outer)


def test_a_block_does_not_leave_a_producer_behind_that_parallel_trips_repeat():
    sch = Schedule(dense)
    staged = sch.cache_read("C", 1, "global")
    i = sch.get_loops("C")[0]
    sch.compute_at(staged, i)
    sch.parallel(i)
    with pytest.raises(ScheduleError, match="block 'W_global' would stay in loop 'i'"):
        sch.compute_at("C", sch.get_loops("D")[0])
    check_dense(sch)


def test_loops_are_not_merged_past_what_they_need():
    sch = Schedule(dense)
    with pytest.raises(ScheduleError, match="would change their order"):
        sch.merge(sch.get_loops("D")[0], sch.get_loops("C")[0])
    sch.merge(sch.get_loops("C")[0], sch.get_loops("D")[0])
    check_dense(sch)


def test_a_loop_can_be_parallel_after_its_reduction_is_decomposed():
    sch = Schedule(dense)
    i, j, _ = sch.get_loops("C")
    sch.decompose_reduction("C", j)
    sch.parallel(i)
    check_dense(sch)


def test_a_ragged_split_guards_a_plain_statement():
    @T.prim_func
    def before(A: T.Buffer((5,), "int32"), B: T.Buffer((5,), "int32")):
        for i in range(5):
            A[i] = i
            with T.sblock("B"):
                vi = T.axis.spatial(5, i)
                B[vi] = A[vi] * 2

    sch = Schedule(before)
    sch.split(sch.get_loops("B")[0], [None, 4])
    np.testing.assert_array_equal(run(sch, np.zeros(5, "int32"), np.zeros(5, "int32")), np.arange(5) * 2)


def test_an_init_may_scale_an_earlier_result():
    @T.prim_func
    def before(A: T.Buffer((4, 3), "int32"), S: T.Buffer((4,), "int32")):
        for i, k in T.grid(4, 3):
            with T.sblock("S"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    S[vi] = S[vi] * 2
                S[vi] = S[vi] + A[vi, vk]

    sch = Schedule(before)
    with pytest.raises(ScheduleError, match="held before"):
        sch.cache_write("S", 0, "local")
    sch.decompose_reduction("S", sch.fuse(*sch.get_loops("S")))
    np.testing.assert_array_equal(run(sch, np.ones((4, 3), "int32"), np.full(4, 5, "int32")), [13] * 4)


def test_parameters_in_a_new_layout():
    sch = Schedule(dense)
    sch.transform_layout("C", "W", lambda *index: index[::-1])
    sch.transform_layout("D", ("write", 0), lambda i, j: (i // 4, j, i % 4), pad_value=lambda *index: -index[1])
    a, w = np.arange(42, dtype="int32").reshape(6, 7), np.arange(28, dtype="int32").reshape(7, 4)
    result = run(sch, a, w.T.copy(), np.zeros((2, 4, 4), "int32")).transpose(0, 2, 1).reshape(8, 4)
    np.testing.assert_array_equal(result, np.vstack([a @ w, [[0, -1, -2, -3]] * 2]))
