"""The smallest form of each fault that the fuzzer has found."""

import numpy as np
import pytest

import stratir
from scripts import assert_round_trips
from stratir.script import T, from_source


def test_a_vector_load_under_two_guards_that_read_memory():
    @T.prim_func
    def main(A: T.Buffer((8,), "int32"), B: T.Buffer((8,), "int32"), Y: T.Buffer((8,), "int32")):
        for i in T.vectorized(8):
            Y[i] = T.if_then_else(A[i] > 1, T.if_then_else(B[i] > 2, T.if_then_else(A[i] < 7, B[i], 1), 2), 3)

    a, y = np.arange(8, dtype="int32"), np.zeros(8, "int32")
    stratir.build(main)(a, a.copy(), y)
    assert y.tolist() == [3, 3, 2, 3, 4, 5, 6, 1]


def test_a_reduction_to_one_element_may_be_tiled_and_bound():
    @T.prim_func
    def main(X: T.Buffer((1, 6), "int32"), Y: T.Buffer((1,), "int32")):
        for i, k in T.grid(1, 6):
            with T.sblock("sum"):
                row, column = T.axis.remap("SR", [i, k])
                with T.init():
                    Y[row] = 0
                Y[row] += X[row, column]

    sch = stratir.Schedule(main)
    i, k = sch.get_loops("sum")
    outer, inner = sch.split(i, [2, 4])
    sch.reorder(k, inner)
    sch.bind(outer, "threadIdx.x")
    y = np.zeros(1, "int32")
    stratir.build(sch.mod, "cuda", device="sim")(np.arange(6, dtype="int32").reshape(1, 6), y)
    assert y.tolist() == [15]


def test_a_consumer_that_pads_keeps_the_elements_that_read_nothing():
    @T.prim_func
    def main(X: T.Buffer((3, 4), "int32"), Y: T.Buffer((3, 6), "int32")):
        doubled = T.sblock_alloc_buffer((3, 4), "int32")
        for i, j in T.grid(3, 4):
            with T.sblock("double"):
                row, column = T.axis.remap("SS", [i, j])
                doubled[row, column] = X[row, column] * 2
        for i, j in T.grid(3, 6):
            with T.sblock("pad"):
                row, column = T.axis.remap("SS", [i, j])
                Y[row, column] = T.if_then_else(column >= 1 and column < 5, doubled[row, column - 1], -1)

    sch = stratir.Schedule(main)
    rows, columns = sch.get_loops("double")
    with pytest.raises(stratir.ScheduleError, match="another trip"):
        sch.reverse_compute_at("pad", columns)
    sch.reverse_compute_at("pad", rows)

    x, y = np.arange(12, dtype="int32").reshape(3, 4), np.zeros((3, 6), "int32")
    stratir.build(sch.mod)(x, y)
    np.testing.assert_array_equal(y, np.pad(x * 2, ((0, 0), (1, 1)), constant_values=-1))


def test_opposite_comparisons_both_fail_on_nan():
    @T.prim_func
    def main(X: T.Buffer((4,), "float32"), Y: T.Buffer((4, 3), "bool"), wanted: T.bool):
        for i in range(4):
            Y[i, 0] = X[i] < 1.0 or (wanted and X[i] >= 1.0)
            Y[i, 1] = (wanted and X[i] >= 1.0) or X[i] < 1.0
            Y[i, 2] = T.if_then_else(X[i] > 1.0, True, wanted and X[i] <= 1.0)

    x, y = np.float32([0, 1, np.nan, 2]), np.zeros((4, 3), "bool")
    stratir.build(main)(x, y, True)
    assert y.T.tolist() == [[True, True, False, True]] * 3


def test_a_region_may_name_what_the_body_defines():
    @T.prim_func
    def main(X: T.Buffer((8,), "int32"), Y: T.Buffer((4,), "int32")):
        for i in range(4):
            with T.sblock("pick"):
                v = T.axis.spatial(4, i)
                changing = v * 2
                fixed: T.let = 3 - v
                T.reads(X[changing])
                T.writes(Y[fixed])
                Y[fixed] = X[changing]

    assert_round_trips(main)
    y = np.zeros(4, "int32")
    stratir.build(main, device="sim")(np.arange(8, dtype="int32"), y)
    assert y.tolist() == [6, 4, 2, 0]


@pytest.mark.parametrize("gathers", [True, False])
def test_a_gather_from_an_output_and_a_scatter_to_one_get_a_barrier(gathers):
    @T.prim_func
    def main(K: T.Buffer((64,), "int32"), Y: T.Buffer((64,), "int32"), Z: T.Buffer((64,), "int32")):
        for t in T.thread_binding(64, thread="threadIdx.x"):
            Y[t if gathers else K[t]] = t
            Z[t] = Y[K[t] if gathers else t]

    k, y, z = np.arange(64, dtype="int32")[::-1].copy(), np.zeros(64, "int32"), np.zeros(64, "int32")
    stratir.build(main, "cuda", device="sim")(k, y, z)
    np.testing.assert_array_equal(z, k)


@pytest.mark.parametrize(
    ("read", "barriers"),
    [
        ("t * n + j", 0),
        ("(m - 1 - t) * n + j", 1),
        ("(63 - t) * n + j", 1),
        ("(t + 1) % 64 * n + j", 1),
        ("K[t] * n + j", 1),
        ("j * 64 + t", 1),
    ],
)
def test_an_exchange_through_a_parameter_with_a_symbolic_stride_gets_a_barrier(read, barriers):
    main = from_source(f"""
@T.prim_func
def main(K: T.Buffer((64,), "int32"), y: T.handle, Z: T.Buffer((64,), "int32"), n: T.int32, m: T.int32):
    Y = T.match_buffer(y, (64 * n,), "int32")
    for t in T.thread_binding(64, thread="threadIdx.x"):
        for j in range(n):
            Y[t * n + j] = t * n + j
        for j in range(n):
            Z[t] += Y[{read}]
""")
    k, y, z = np.arange(64, dtype="int32")[::-1].copy(), np.zeros(64 * 5, "int32"), np.zeros(64, "int32")
    module = stratir.build(main, "cuda", device="sim")
    module(k, y, z, 5, 64)
    names = {"t": np.arange(64), "n": 5, "m": 64, "K": k}
    np.testing.assert_array_equal(z, sum(eval(read, names | {"j": j}) for j in range(5)))
    assert len(module.kernels[0].barriers) == barriers


def test_opencl_does_not_write_out_a_thousand_branches():
    @T.prim_func
    def main(X: T.Buffer((32, 32), "int32"), Y: T.Buffer((8,), "int32")):
        for t in T.thread_binding(8, thread="threadIdx.x"):
            for i, j in T.grid(32, 32):
                Y[t] += T.if_then_else(X[i, j] > t, X[j, i], 0)

    x, y = np.arange(1024, dtype="int32").reshape(32, 32) % 11, np.zeros(8, "int32")
    module = stratir.build(main, "opencl")
    assert len(module.source) < 20000
    module(x, y)
    assert y.tolist() == [x.T[x > t].sum() for t in range(8)]
