"""pack_read and pack_write keep what a program computes, or are refused."""

import numpy as np
import pytest

import stratir
from stratir.script import T


@T.prim_func
def matmul(A: T.Buffer((10, 7), "int8"), B: T.Buffer((7, 11), "int8"), C: T.Buffer((10, 11), "int32")):
    for i, j, k in T.grid(10, 11, 7):
        with T.sblock("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 5
            C[vi, vj] += T.Cast("int32", A[vi, vk]) * T.Cast("int32", B[vk, vj])


def tiled():
    sch = stratir.Schedule(matmul)
    i, j, k = sch.get_loops("C")
    (i0, i1), (j0, j1), (k0, k1) = (sch.split(loop, [None, 4]) for loop in (i, j, k))
    loops = [j0, k0, i0, k1, i1, j1]
    sch.reorder(*loops)
    return sch, loops


def assert_multiplies(sch):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-99, 99, (10, 7), "int8"), rng.integers(-99, 99, (7, 11), "int8")
    for device in (None, "sim"):
        c = np.zeros((10, 11), "int32")
        stratir.build(sch, "cpu", device=device)(a, b, c)
        np.testing.assert_array_equal(c, a.astype("int32") @ b + 5)


@pytest.mark.parametrize("depth", [0, 2, 5])
def test_ragged_tiles_are_packed_at_any_loop(depth):
    sch, loops = tiled()
    sch.pack_write("C", 0, loops[min(depth, 1)])
    sch.pack_read("C", "B", loops[depth])
    sch.pack_read("C", "A", loops[depth])
    assert_multiplies(sch)


def test_the_copy_follows_the_loops_and_takes_the_cast():
    sch, (_, k0, _, k1, i1, _) = tiled()
    sch.pack_write("C", 0, k0, innermost=i1)
    sch.pack_read("C", "A", k0, innermost=k1)
    assert 'A_packed = T.alloc_buffer((2, 3, 4, 4), "int32"' in sch.mod.script()
    assert_multiplies(sch)


def test_a_guarded_load_is_packed_with_its_guard():
    @T.prim_func
    def blur(X: T.Buffer((9,), "int32"), W: T.Buffer((3,), "int32"), Y: T.Buffer((9,), "int32")):
        for i, r in T.grid(9, 3):
            with T.sblock("Y"):
                vi, vr = T.axis.remap("SR", [i, r])
                with T.init():
                    Y[vi] = 0
                Y[vi] += T.if_then_else(vi + vr >= 1 and vi + vr < 10, X[vi + vr - 1], 0) * W[vr]

    sch = stratir.Schedule(blur)
    sch.pack_read("Y", "X", sch.get_loops("Y")[0])
    x, w, y = np.arange(9, dtype="int32"), np.array([1, 2, 3], "int32"), np.zeros(9, "int32")
    stratir.build(sch, "cpu", device="sim")(x, w, y)
    np.testing.assert_array_equal(y, np.correlate(x, w, "same"))


def test_refusals():
    sch, (_, _, i0, _, i1, _) = tiled()
    with pytest.raises(stratir.ScheduleError, match="which is outside loop 'i_0'"):
        sch.pack_write("C", 0, i0)
    with pytest.raises(stratir.ScheduleError, match="not one of the loops that are packed"):
        sch.pack_read("C", "B", i0, innermost=i1)
    sch.bind(i1, "threadIdx.x")
    with pytest.raises(stratir.ScheduleError, match="bound to threads"):
        sch.pack_read("C", "B", i0)


@pytest.mark.parametrize(
    "primitive",
    [
        lambda sch, copy, j: sch.reverse_compute_at(copy, j),
        lambda sch, copy, j: sch.cache_read(copy, 0, "global"),
        lambda sch, copy, j: sch.cache_write("C", 0, "global"),
        lambda sch, copy, j: sch.rfactor(sch.get_loops("C")[2], 0),
    ],
)
def test_a_packed_buffer_is_not_taken_to_outlast_its_trip(primitive):
    sch = stratir.Schedule(matmul)
    j = sch.get_loops("C")[1]
    copy = sch.pack_write("C", 0, j)
    with pytest.raises(stratir.ScheduleError, match="made anew in each trip of loop 'i'"):
        primitive(sch, copy, j)
