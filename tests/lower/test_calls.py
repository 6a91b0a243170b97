import numpy as np
import pytest

import stratir
from lowering import assert_computes, lowered_text, numbers
from stratir.script import I, T


def test_early_returns_from_branches_and_loops():
    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def first_factor(x: T.int32) -> T.int32:
            if x < 2:
                return -1
            for a in range(2, 8):
                for b in range(2, 30):
                    if a * b == x:
                        return a
            return x

        @T.prim_func
        def main(X: T.Buffer((32,), "int32"), Y: T.Buffer((32,), "int32")):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                Y[t] = Module.first_factor(X[t]) * 100 + Module.first_factor(t)

    def first_factor(x):
        return -1 if x < 2 else next((a for a in range(2, 8) if x % a == 0 and x > a), x)

    x = numbers(32)
    wanted = np.array([first_factor(x[t]) * 100 + first_factor(t) for t in range(32)], "int32")
    assert_computes(Module, [x], [wanted], ("cuda", "cpu"), compiled=True)


def test_a_call_runs_only_where_it_is_reached():
    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def count(cell: T.handle("int32")) -> T.int32:
            C = T.decl_buffer((1,), "int32", data=cell)
            C[0] = C[0] + 1
            return C[0]

        @T.prim_func
        def main(C: T.Buffer((3,), "int32"), Y: T.Buffer((6,), "int32")):
            for i in range(3):
                C[i] = 0
            for i in range(6):
                Y[i] = T.if_then_else(i % 2 == 1, Module.count(C.data), 0)
                if i < 2 and Module.count(T.address_of(C[1])) > 1:
                    Y[i] = -5
            while Module.count(T.address_of(C[2])) < 4:
                Y[0] = Y[0] + 10

    assert_computes(Module, [], [np.int32([3, 2, 4]), np.int32([30, -5, 0, 2, 0, 3])], compiled=True)


def test_buffers_are_passed_with_their_symbolic_sizes():
    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def reverse(a: T.handle, b: T.handle):
            m = T.int32()
            A = T.match_buffer(a, (m,), "int32")
            B = T.match_buffer(b, (m,), "int32")
            for block in T.thread_binding(m, thread="blockIdx.x"):
                B[block] = A[m - 1 - block] + 1

        @T.prim_func
        def main(X: T.Buffer(("n",), "int32"), Y: T.Buffer(("n",), "int32")):
            n = T.int32()
            between = T.alloc_buffer((n,), "int32")
            Module.reverse(X.data, between.data)
            Module.reverse(between.data, Y.data)

    x = numbers(9)
    assert_computes(Module, [x], [x + 2], ("cuda", "cpu"), compiled=True)


def test_pointers_into_a_shared_tile_keep_their_barriers():
    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def put(row: T.handle("int32"), at: T.int32, value: T.int32):
            Row = T.decl_buffer((16,), "int32", data=row)
            Row[at] = value

        @T.prim_func
        def main(X: T.Buffer((2, 16), "int32"), Y: T.Buffer((2, 16), "int32")):
            for v in T.thread_binding(2, thread="vthread.x"):
                for t in T.thread_binding(16, thread="threadIdx.x"):
                    tile = T.alloc_buffer((2, 16), "int32", scope="shared")
                    Module.put(T.address_of(tile[v, 0]), t, X[v, t])
                    Y[v, t] = tile[1 - v, 15 - t]

    x = numbers(2, 16)
    assert_computes(Module, [x], [x[::-1, ::-1]], ("cuda", "cpu"), compiled=True)


def test_recursion_is_refused_at_its_line():
    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def down(x: T.int32) -> T.int32:
            return Module.down(x - 1)

        @T.prim_func
        def main(Y: T.Buffer((1,), "int32")):
            Y[0] = Module.down(3)

    with pytest.raises(stratir.Error, match=r"(?s)recursion.*return Module.down\(x - 1\)"):
        stratir.lower(Module)


def test_matched_regions_and_views_reach_their_source():
    @T.prim_func
    def main(X: T.Buffer((3, 4, 8), "int32"), Y: T.Buffer((3, 4, 8), "int32")):
        for i, j in T.grid(3, 2):
            with T.sblock("tile"):
                vi, vj = T.axis.remap("SS", [i, j])
                s0, s1 = T.int32(), T.int32()
                A = T.match_buffer(X[vi, 0:4, vj * 4 : vj * 4 + 4], (4, 4), "int32", strides=(s0, s1), offset_factor=1)
                B = T.match_buffer(Y[vi, 0:4, vj * 4 : vj * 4 + 4], (4, 4), "int32", offset_factor=1)
                flat = T.decl_buffer((28,), "int32", data=A.data, elem_offset=A.elem_offset)
                for r in range(4):
                    with T.sblock("row"):
                        vr = T.axis.spatial(4, r)
                        Row = T.match_buffer(B[vr, 0:4], (4,), "int32", offset_factor=1)
                        for c in range(4):
                            Row[c] = A[vr, c] + flat[vr * s0 + c * s1]

    x = numbers(3, 4, 8)
    assert_computes(main, [x], [x * 2], compiled=True)


def test_scalars_of_the_host_reach_its_kernels():
    @T.prim_func
    def main(n: T.int32, Y: T.Buffer((8,), "int32")):
        threads = n * 2
        step = 1
        for _ in range(3):
            for t in T.thread_binding(threads, thread="threadIdx.x"):
                Y[t] = Y[t] + step
            step = step * 10

    assert "alloc_buffer" in lowered_text(main).split("step")[1]
    wanted = np.int32([118] * 6 + [7] * 2)
    assert_computes(main, [3], [wanted], ("cuda", "cpu"), compiled=True)
    got = np.full(8, 7, "int32")
    stratir.build(main, "cuda", device="sim")(3, got)
    np.testing.assert_array_equal(got, wanted)
