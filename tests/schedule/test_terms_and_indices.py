"""The primitives that TVM lacks, other than those that pack, and a tile with gaps in it."""

import numpy as np
import pytest

import stratir
from stratir import _sim, te
from stratir.script import T

A, B = (te.placeholder((6, 8), "int32", name) for name in "AB")
a, b = np.random.default_rng(0).integers(-9, 9, (2, 6, 8), "int32")


def result_of(sch, shape):
    out = np.zeros(shape, "int32")
    _sim.run(sch.mod["main"], a, b, out)
    return out


def product_of(term):
    k = te.reduce_axis((0, 8), "k")
    C = te.compute((6, 6), lambda i, j: te.sum(term(i, j, k), axis=k), name="C")
    return stratir.Schedule(te.create_prim_func([A, B, C]))


def test_a_term_is_the_largest_part_with_those_axes():
    sch = product_of(lambda i, j, k: (A[i, k] * 2 + B[i, k]) * A[j, k])
    sch.cache_term("C", [2, 0])
    assert "A_term[v0, v1] = A[v1, v0] * 2 + B[v1, v0]" in sch.mod.script()
    np.testing.assert_array_equal(result_of(sch, (6, 6)), (a * 2 + b) @ a.T)


@pytest.mark.parametrize(
    ("axes", "reason"), [([0, 2], "no part"), ([0, 0], "not a choice"), ([3], "not a choice"), ([], "no part")]
)
def test_a_term_under_a_guard_is_not_computed_ahead(axes, reason):
    sch = product_of(lambda i, j, k: te.if_then_else(k + j < 7, A[i, k + 1], 0))
    with pytest.raises(stratir.ScheduleError, match=reason):
        sch.cache_term("C", axes)


def test_common_factors_leave_an_isolated_sum():
    sch = product_of(lambda i, j, k: A[i, k] * B[j, 0] * A[j, k] * 3)
    sch.isolate_sum("C")
    assert "C_sum[v_i, v_j] + A[v_i, v_k] * A[v_j, v_k]\n" in sch.mod.script()
    np.testing.assert_array_equal(result_of(sch, (6, 6)), a @ a.T * b[:, 0] * 3)


def test_an_isolated_sum_without_an_init_adds_to_what_is_there():
    @T.prim_func
    def sums(x: T.handle, Y: T.Buffer((6,), "int32")):
        n = T.int32()
        X = T.match_buffer(x, (6, n), "int32")
        for i, k in T.grid(6, n):
            with T.sblock("Y"):
                vi, vk = T.axis.remap("SR", [i, k])
                Y[5 - vi] = Y[5 - vi] + X[vi, vk] // 2

    sch = stratir.Schedule(sums)
    with pytest.raises(stratir.ScheduleError, match="not a sum"):
        sch.isolate_sum(sch.isolate_sum("Y"))
    for x in (a, np.zeros((6, 0), "int32")):
        y = np.full(6, 7, "int32")
        _sim.run(sch.mod["main"], x, y)
        np.testing.assert_array_equal(y, 7 + (x // 2).sum(1)[::-1])


def test_a_block_folds_into_the_later_of_its_producers():
    first = te.compute(A.shape, lambda i, j: A[i, j] + 1, name="first")
    second = te.compute(A.shape, lambda i, j: B[i, j] * 3, name="second")
    C = te.compute(A.shape, lambda i, j: first[5 - i, j] - second[i, j], name="C")
    sch = stratir.Schedule(te.create_prim_func([A, B, C]))
    with pytest.raises(stratir.ScheduleError, match="too late"):
        sch.inline_into_producer("C", "first")
    sch.inline_into_producer("C", "second")
    assert len(sch.get_child_blocks("root")) == 2
    np.testing.assert_array_equal(result_of(sch, (6, 8)), a[::-1] + 1 - b * 3)


def test_a_reshape_to_the_same_shape_leaves_the_axes():
    C = te.compute(A.shape, lambda i, j: A[(i * 8 + j) // 8 % 6, (i * 8 + j) % 8] + B[(i + 1) % 6, j], name="C")
    sch = stratir.Schedule(te.create_prim_func([A, B, C]))
    sch.simplify_indices("C")
    assert "T.reads(A[v_i, v_j], B[(v_i + 1) % 6, v_j])" in sch.mod.script()
    np.testing.assert_array_equal(result_of(sch, (6, 8)), a + np.roll(b, -1, 0))


def test_a_sum_that_may_have_no_terms_keeps_its_start():
    @T.prim_func
    def sums(x: T.handle, Y: T.Buffer((4,), "int32")):
        n = T.int32()
        X = T.match_buffer(x, (4, n), "int32")
        for i in range(4):
            Y[i] = 7
            for k in range(n):
                Y[i] = Y[i] + X[i, k]

    sch, y = stratir.Schedule(sums), np.zeros(4, "int32")
    sch.infer_blocks()
    sch.parallel(sch.get_loops("Y")[0])
    _sim.run(sch.mod["main"], np.zeros((4, 0), "int32"), y)
    assert (y == 7).all()


def test_a_thread_keeps_no_registers_for_the_gaps_between_its_vectors():
    X = te.placeholder((96,), "int32", "X")
    sch = stratir.Schedule(te.create_prim_func([X, te.compute((96,), lambda i: X[i] + 1, name="Y")]))
    copy = sch.cache_read("Y", 0, "local")
    sch.bind(sch.merge(*(sch.add_unit_loop(sch.get_loops(block)[0]) for block in (copy, "Y"))), "blockIdx.x")
    for block in (copy, "Y"):
        sch.bind(sch.split(sch.get_loops(block)[1], [3, 8, 4])[1], "threadIdx.x")
    assert '(12,), "int32", scope="local"' in stratir.lower(sch.mod).script()
    x, y = np.arange(96, dtype="int32"), np.zeros(96, "int32")
    stratir.build(sch.mod, "cuda", device="sim")(x, y)
    np.testing.assert_array_equal(y, x + 1)


def test_each_case_of_a_size_is_scheduled_by_itself():
    X = te.placeholder((te.var("n"),), "int32", "X")
    twice = te.compute(X.shape, lambda i: X[i] * 2, name="twice")
    sch = stratir.Schedule(te.create_prim_func([X, te.compute(X.shape, lambda i: twice[i] + 1, name="Y")]))
    for blocks, axes, limits, reason in [
        (["Y", "twice"], [0], [1], "follow one another"),
        (["Y"], [1], [1], "no axis 1"),
        (["Y"], [0], [4, 4], "rising order"),
    ]:
        with pytest.raises(stratir.ScheduleError, match=reason):
            sch.branch_on_size(blocks, axes, limits)
    first, _, _, last = sch.branch_on_size(["twice", "Y"], [0], [1, 4])
    sch.compute_inline(first)
    sch.split(sch.get_loops(last)[0], [None, 3])
    for n in (0, 1, 4, 5):
        out = np.zeros(n, "int32")
        _sim.run(sch.mod["main"], a[0, :n], out)
        np.testing.assert_array_equal(out, a[0, :n] * 2 + 1)
