# mypy: disable-error-code="valid-type, no-untyped-def"
"""A user's script. `make lint` has mypy check it, and a test runs it. Mypy must catch the slips at its end."""

from typing import TYPE_CHECKING, assert_type

import numpy as np

import stratir
from stratir import te
from stratir.script import I, T


@T.macro
def clamp(buffer: T.Buffer, i):
    buffer[i] = T.max(buffer[i], T.float32(0))


@T.prim_func
def matmul(A: T.Buffer((8, 4), "float32"), B: T.Buffer((4, 8), "float32"), C: T.Buffer((8, 8), "float32")):
    T.func_attr({"tirx.noalias": True})
    for i, j, k in T.grid(8, 8, 4):
        with T.sblock("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            T.reads(A[vi, vk], B[vk, vj])
            with T.init():
                C[vi, vj] = 0
            C[vi, vj] += A[vi, vk] * B[vk, vj]


@T.prim_func(private=True)
def scaled_sums(x: T.handle, y: T.handle, gain: T.float32):
    n = T.int32()
    X = T.match_buffer(x, (n, 32), "float32")
    Y = T.match_buffer(y, (n,), dtype="float32")
    for row in T.thread_binding(n, thread="blockIdx.x"):
        tile = T.alloc_buffer((X.shape[1],), "float32", scope="shared")
        lane = T.launch_thread("threadIdx.x", 32)
        tile[lane] = T.if_then_else(row < n and lane % 2 == 0, T.exp(X[row, lane]), 0.0)
        total = T.float32(0)
        for k in range(T.min(n * 32, 32)):
            total = 1 * total + tile[k].astype("float32") * gain
        if lane == 0:
            Y[row] = total
            clamp(Y, row)


@I.ir_module
class Both:
    first = matmul


sch = stratir.Schedule(matmul)
rows, columns, _ = sch.get_loops(sch.get_block("C"))
outer, inner = sch.split(columns, factors=[None, 4])
sch.parallel(rows)
c = np.zeros((8, 8), "float32")
stratir.build(sch, "cpu")(np.ones((8, 4), "float32"), np.ones((4, 8), "float32"), c)
y = np.zeros(2, "float32")
stratir.build(scaled_sums, "cpu")(np.zeros((2, 32), "float32"), y, 2.0)

if TYPE_CHECKING:
    assert_type(matmul, stratir.PrimFunc)
    te.exp(te.var())
    T.aloc_buffer((4,))  # type: ignore[attr-defined]
    T.alloc_buffer((4,), scop="shared")  # type: ignore[call-arg]
    T.exp(1, 2)  # type: ignore[call-arg]
    sch.splt(rows, [2, 4])  # type: ignore[attr-defined]
