"""The smallest form of each fault that the fuzzer has found."""

import numpy as np

import stratir
from stratir.script import T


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
