"""What programs mean before they are lowered."""

import signal

import numpy as np
import pytest

import stratir
from stratir._sim import run
from stratir.script import I, T


def counting(*shape):
    return np.arange(np.prod(shape), dtype="int32").reshape(shape)


def test_threads_advance_together_and_sibling_loops_name_one_thread():
    @T.prim_func
    def main(X: T.Buffer((3, 40), "int32"), Y: T.Buffer((3, 40), "int32")):
        staged = T.sblock_alloc_buffer((3, 40), "int32", scope="shared")
        mine = T.sblock_alloc_buffer((1,), "int32", scope="local")
        for b in T.thread_binding(3, thread="blockIdx.x"):
            for t in T.thread_binding(40, thread="threadIdx.x"):
                staged[b, t] = X[b, t]
                mine[0] = staged[b, 39 - t]
            for t in T.thread_binding(40, thread="threadIdx.x"):
                Y[b, t] = mine[0]

    x, y = counting(3, 40), np.zeros((3, 40), "int32")
    run(main, x, y)
    np.testing.assert_array_equal(y, x[:, ::-1])


def test_a_store_outside_the_loop_of_an_axis_takes_effect_once():
    @T.prim_func
    def main(counts: T.Buffer((3,), "int32"), Y: T.Buffer((2, 4, 8), "int32")):
        for b in T.thread_binding(1, thread="blockIdx.x"):
            counts[0] += 1
            for c in T.thread_binding(2, thread="blockIdx.y"):
                for y in T.thread_binding(4, thread="threadIdx.y"):
                    T.atomic_add(T.address_of(counts[1]), 1)
                    for x in T.thread_binding(8, thread="threadIdx.x"):
                        Y[c, y, x] = T.atomic_add(T.address_of(counts[2]), 1)

    counts, y = np.zeros(3, "int32"), np.zeros((2, 4, 8), "int32")
    run(main, counts, y)
    assert counts.tolist() == [1, 8, 64]
    assert sorted(y.flat) == list(range(64))


def test_virtual_threads_share_a_tile_and_have_locals_of_their_own():
    @T.prim_func
    def main(X: T.Buffer((24,), "int32"), Y: T.Buffer((24,), "int32"), Z: T.Buffer((8,), "int32")):
        tile = T.sblock_alloc_buffer((24,), "int32", scope="shared")
        for t in T.thread_binding(8, thread="threadIdx.x"):
            total = 0
            for v in T.thread_binding(3, thread="vthread.x"):
                held = X[v * 8 + t]
                tile[v * 8 + t] = held
                Y[v * 8 + t] = tile[23 - v * 8 - t] * held
                total += held
            Z[t] = total

    x, y, z = counting(24), np.zeros(24, "int32"), np.zeros(8, "int32")
    run(main, x, y, z)
    np.testing.assert_array_equal(y, x * x[::-1])
    np.testing.assert_array_equal(z, x.reshape(3, 8).sum(0))


def test_each_row_has_its_own_warp_buffer_and_each_block_its_own_global_temporary():
    @T.prim_func
    def main(X: T.Buffer((2, 3, 48), "int32"), Y: T.Buffer((2, 3, 48), "int32")):
        for b in T.thread_binding(2, thread="blockIdx.x"):
            spilled = T.alloc_buffer((3, 48), "int32")
            for y in T.thread_binding(3, thread="threadIdx.y"):
                for x in T.thread_binding(48, thread="threadIdx.x"):
                    held = T.alloc_buffer((48,), "int32", scope="warp")
                    held[x] = X[b, y, x]
                    spilled[y, x] = held[47 - x]
                    Y[b, y, x] = spilled[2 - y, x]

    x, y = counting(2, 3, 48), np.zeros((2, 3, 48), "int32")
    run(main, x, y)
    np.testing.assert_array_equal(y, x[:, ::-1, ::-1])


def test_a_reduction_across_threads_counts_its_init_once_and_reaches_every_thread():
    @T.prim_func
    def main(X: T.Buffer((3, 29), "int32"), Y: T.Buffer((3, 13), "int32")):
        total = T.sblock_alloc_buffer((3,), "int32", scope="local")
        for y in T.thread_binding(3, thread="threadIdx.y"):
            for x in T.thread_binding(13, thread="threadIdx.x"):
                for k in range(3):
                    with T.sblock("sum"):
                        row = T.axis.spatial(3, y)
                        column = T.axis.reduce(29, k * 13 + x)
                        T.where(k * 13 + x < 29)
                        with T.init():
                            total[row] = 1000
                        total[row] += X[row, column]
                Y[y, x] = total[y]

    x, y = counting(3, 29), np.zeros((3, 13), "int32")
    run(main, x, y)
    np.testing.assert_array_equal(y, np.broadcast_to(1000 + x.sum(1, keepdims=True), y.shape))


def test_allreduce_keeps_its_groups_apart_and_honours_its_condition():
    @T.prim_func
    def main(X: T.Buffer((5, 6), "int32"), Y: T.Buffer((7, 6), "int32")):
        for y in T.thread_binding(7, thread="threadIdx.y"):
            for x in T.thread_binding(6, thread="threadIdx.x"):
                result = T.alloc_buffer((1,), "int32", scope="local")
                with T.attr(T.comm_reducer(lambda a, b: a + b, [0]), "reduce_scope", T.int32(0)):
                    T.tvm_thread_allreduce(T.uint32(1), X[y, x], y < 5, result[0], y)
                Y[y, x] = result[0]

    x, y = counting(5, 6), np.zeros((7, 6), "int32")
    run(main, x, y)
    np.testing.assert_array_equal(y, np.broadcast_to(x.sum(0), y.shape))


def test_shuffles_follow_the_rules_of_cuda():
    @T.prim_func
    def main(Y: T.Buffer((4, 64), "int32")):
        for t in T.thread_binding(64, thread="threadIdx.x"):
            mask: T.let = T.tvm_warp_activemask()
            Y[0, t] = T.tvm_warp_shuffle(mask, t, 11, 8, 32)
            Y[1, t] = T.tvm_warp_shuffle_up(mask, t, 3, 16, 32)
            Y[2, t] = T.tvm_warp_shuffle_down(mask, t, 3, 16, 32)
            Y[3, t] = T.tvm_warp_shuffle_xor(mask, t, 5, 32, 32)

    t, y = counting(64), np.zeros((4, 64), "int32")
    run(main, y)
    wanted = [t // 8 * 8 + 3, np.where(t % 16 < 3, t, t - 3), np.where(t % 16 > 12, t, t + 3), t ^ 5]
    np.testing.assert_array_equal(y, wanted)


def test_each_thread_follows_its_own_loops_and_jumps():
    @T.prim_func
    def main(Y: T.Buffer((50,), "int32")):
        for t in T.thread_binding(50, thread="threadIdx.x"):
            n = t + 1
            steps = 0
            while n != 1:
                steps += 1
                if steps == 20:
                    break
                if n % 2 == 0:
                    n = n // 2
                    continue
                n = 3 * n + 1
            if t % 7 == 3:
                return
            for k in range(t % 3, t % 5):
                steps += 100
            Y[t] = steps

    def wanted(t):
        n, steps = t + 1, 0
        while n != 1 and steps < 20:
            n, steps = (n // 2 if n % 2 == 0 else 3 * n + 1), steps + 1
        return -1 if t % 7 == 3 else steps + 100 * max(t % 5 - t % 3, 0)

    y = np.full(50, -1, "int32")
    run(main, y)
    assert y.tolist() == [wanted(t) for t in range(50)]


def test_functions_call_each_other_with_pointers_and_give_values():
    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def first_above(data: T.handle("int32"), count: T.int32, limit: T.int32) -> T.int32:
            row = T.decl_buffer((count,), "int32", data=data)
            for k in range(count):
                if row[k] > limit:
                    return k
            return -1

        @T.prim_func
        def main(X: T.Buffer((4, 5), "int32"), Y: T.Buffer((4,), "int32")) -> T.int32:
            for t in T.thread_binding(4, thread="threadIdx.x"):
                Y[t] = Module.first_above(T.address_of(X[t, 0]), 5, 7)
            return Module.first_above(X.data, 20, 11)

    y = np.zeros(4, "int32")
    assert run(Module, counting(4, 5), y) == 12
    assert y.tolist() == [-1, 3, 0, 0]


def test_a_matched_region_has_the_strides_and_offset_of_its_source():
    @T.prim_func
    def main(X: T.Buffer((2, 6, 8), "int32"), Y: T.Buffer((4,), "int32")):
        with T.sblock("corner"):
            pitch = T.int32()
            part = T.match_buffer(X[1, 2:5, 4:8], (3, 4), "int32", strides=[pitch, 1], offset_factor=1)
            flat = T.decl_buffer((96,), "int32", data=part.data)
            Y[0] = part[2, 1]
            Y[1] = pitch
            Y[2] = part.elem_offset
            Y[3] = flat[part.elem_offset + pitch]

    x, y = counting(2, 6, 8), np.zeros(4, "int32")
    run(main, x, y)
    assert y.tolist() == [x[1, 4, 5], 8, 68, x[1, 3, 4]]


def test_a_vector_is_read_whole_before_it_is_stored_and_a_predicate_guards_its_lanes():
    @T.prim_func
    def main(X: T.Buffer((6,), "int32"), Y: T.Buffer((3,), "int32")):
        X[1:5] = X[T.Ramp(0, 1, 4)]
        inside: T.let = T.Ramp(0, 1, 4) < T.Broadcast(3, 4)
        Y.vstore([T.Ramp(0, 1, 4)], X.vload([T.Ramp(3, 1, 4)], predicate=inside), predicate=inside)

    x, y = counting(6), np.zeros(3, "int32")
    run(main, x, y)
    assert (x.tolist(), y.tolist()) == ([0, 0, 1, 2, 3, 5], [2, 3, 5])


def test_extents_may_come_from_values_named_in_the_kernel_and_may_be_zero():
    @T.prim_func
    def main(Y: T.Buffer((9,), "int32"), n: T.int32):
        for b in T.thread_binding(1, thread="blockIdx.x"):
            half = n // 2
            Y[8] = 5
            for t in T.thread_binding(half, thread="threadIdx.x"):
                Y[t] = 1

    for n in (0, 7):
        y = np.zeros(9, "int32")
        run(main, y, n)
        assert y.tolist() == [1] * (n // 2) + [0] * (8 - n // 2) + [5]


def test_index_arithmetic_is_exact():
    @T.prim_func
    def main(X: T.Buffer((5,), "int32"), Y: T.Buffer((5,), "int32")):
        for i in range(5):
            Y[i] = X[i * 2000000000 // 2000000000]

    x, y = counting(5), np.zeros(5, "int32")
    run(main, x, y)
    np.testing.assert_array_equal(y, x)


def test_a_signal_ends_a_long_run():
    @T.prim_func
    def main(Y: T.Buffer((1,), "int32")):
        for i, j in T.grid(2000000000, 2000000000):
            Y[0] += 1

    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            run(main, np.zeros(1, "int32"))
    finally:
        signal.signal(signal.SIGALRM, before)


def test_what_cannot_run_is_refused_with_its_line():
    @T.prim_func
    def unknown(Y: T.Buffer((1,), "int32")):
        Y[0] = T.call_extern("int32", "mystery", 3)

    @T.prim_func
    def unequal(Y: T.Buffer((8,), "int32"), n: T.int32):
        for b in T.thread_binding(1, thread="blockIdx.x"):
            for t in T.thread_binding(8, thread="threadIdx.x"):
                Y[t] = 0
            for t in T.thread_binding(n, thread="threadIdx.x"):
                Y[t] = 1

    @T.prim_func
    def asserting(n: T.int32):
        assert n > 5, "too few"

    with pytest.raises(stratir.Error, match=r"(?s)external function 'mystery'.*Y\[0\] = T.call_extern"):
        stratir.check(unknown)
    with pytest.raises(stratir.Error, match=r"threadIdx.x differ in extent: 8 and 3"):
        run(unequal, np.zeros(8, "int32"), 3)
    with pytest.raises(stratir.Error, match="assertion failed: too few"):
        run(asserting, 2)
