"""The stage graph: what each primitive makes of the loops, and that the numbers stay right."""

import numpy as np
import pytest

import stratir
from stratir import te

RNG = np.random.default_rng(0)


def check(schedule, tensors, inputs, expected, target="cpu"):
    """Gives the function's text."""
    function = te.create_prim_func(tensors, schedule=schedule)
    result = np.zeros_like(expected)
    stratir.build(function, target, device="sim")(*inputs, result)
    np.testing.assert_allclose(result, expected, rtol=1e-4)
    return function.script()


def smoothing(n):
    a = te.placeholder((n + 2,), name="A") if isinstance(n, int) else te.placeholder((n,), name="A")
    squares = te.compute(a.shape, lambda i: a[i] * a[i], name="squares")
    b = te.compute((a.shape[0] - 2,), lambda i: squares[i] + squares[i + 2], name="B")
    return a, squares, b, te.create_schedule(b.op)


def row_sums(rows, columns, **options):
    a = te.placeholder((rows, columns), name="A")
    k = te.reduce_axis((0, columns), "k")
    b = te.compute((rows,), lambda i: te.sum(a[i, k], k, **options), name="B")
    return a, b, te.create_schedule(b.op)


@pytest.mark.parametrize("size", [21, te.var("n")])
def test_a_stage_at_a_loop_computes_what_one_trip_needs(size):
    a, squares, b, s = smoothing(size)
    s[squares].compute_at(s[b], s[b].split(b.op.axis[0], factor=8)[0])
    x = RNG.random(23, "float32")
    assert "squares = T.alloc_buffer((10,)" in check(s, [a, b], [x], x[:-2] ** 2 + x[2:] ** 2)


def test_a_ragged_inner_split_does_not_widen_the_region():
    a, squares, b, s = smoothing(30)
    outer, inner = s[b].split(b.op.axis[0], factor=10)
    s[b].split(inner, factor=4)
    s[squares].compute_at(s[b], outer)
    x = RNG.random(32, "float32")
    assert "squares = T.alloc_buffer((12,)" in check(s, [a, b], [x], x[:-2] ** 2 + x[2:] ** 2)


def test_an_even_split_needs_no_guard_and_an_inlined_stage_no_buffer():
    a, squares, b, s = smoothing(16)
    outer, inner = s[b].split(b.op.axis[0], nparts=4)
    s[b].parallel(outer)
    s[b].unroll(inner)
    s[b].pragma(outer, "auto_unroll_max_step", 8)
    s[squares].compute_inline()
    x = RNG.random(18, "float32")
    text = check(s, [a, b], [x], x[:-2] ** 2 + x[2:] ** 2)
    assert "if " not in text
    assert "alloc_buffer" not in text
    assert all(words in text for words in ("T.parallel(4", "T.unroll(4)", "pragma_auto_unroll_max_step"))


@pytest.mark.parametrize(("loop", "scope", "size"), [(0, "shared", 10), (1, "local", 3)])
def test_the_scope_follows_from_the_threads_around_a_stage(loop, scope, size):
    a, squares, b, s = smoothing(20)
    loops = s[b].split(b.op.axis[0], factor=8)
    s[b].bind(loops[0], te.thread_axis("blockIdx.x"))
    s[b].bind(loops[1], te.thread_axis("threadIdx.x"))
    s[squares].compute_at(s[b], loops[loop])
    x = RNG.random(22, "float32")
    text = check(s, [a, b], [x], x[:-2] ** 2 + x[2:] ** 2, "cuda")
    assert f'squares = T.alloc_buffer(({size},), "float32", scope="{scope}")' in text


def test_a_double_buffered_and_aligned_tile():
    a, b, s = row_sums(6, 20)
    tile = s.cache_read(a, "shared", [b])
    step, _ = s[b].split(b.op.reduce_axis[0], factor=8)
    s[b].bind(b.op.axis[0], te.thread_axis("threadIdx.x"))
    s[tile].compute_at(s[b], step)
    s[tile].bind(tile.op.axis[0], te.thread_axis("threadIdx.x"))
    s[tile].double_buffer()
    s[tile].storage_align(tile.op.axis[0], 8, 1)
    x = RNG.random((6, 20), "float32")
    text = check(s, [a, b], [x], x.sum(1), "cuda")
    assert "T.alloc_buffer((2, 6, 8)" in text
    assert "strides=(54, 9, 1)" in text


def test_cache_write_takes_the_layout_of_the_loops():
    a, b, s = row_sums(7, 5)
    outer, inner = s[b].split(b.op.axis[0], factor=3)
    s[b].reorder(inner, outer)
    cache = s.cache_write(b, "local")
    assert [axis.var.name for axis in cache.op.axis] == ["i.inner.c", "i.outer.c"]
    assert not s[b].op.reduce_axis
    x = RNG.random((7, 5), "float32")
    check(s, [a, b], [x], x.sum(1))


@pytest.mark.parametrize("factored", [False, True])
def test_a_sum_across_threads_counts_its_initial_value_once(factored):
    a, b, s = row_sums(5, te.var("n"), init=10.0)
    lane = s[b].split(b.op.reduce_axis[0], factor=16)[1]
    if factored:
        parts = s.rfactor(b, lane)
        lane = s[b].op.reduce_axis[0]
        s[parts].compute_at(s[b], lane)
    thread = te.thread_axis("threadIdx.x")
    s[b].bind(lane, thread)
    s[b].bind(s[b].op.axis[0], te.thread_axis("blockIdx.x"))
    s[b].set_store_predicate(thread.var.equal(0))
    x = RNG.random((5, 37), "float32")
    check(s, [a, b], [x], x.sum(1) + 10, "cuda")


def test_a_fused_loop_may_have_more_trips_than_int32_holds():
    ones = te.compute((2**20, 2**20), lambda i, j: 1)
    s = te.create_schedule(ones.op)
    s[ones].split(s[ones].fuse(*ones.op.axis), factor=4)
    assert f"T.int64({2**38})" in te.create_prim_func([ones], schedule=s).script()


def test_a_shared_sum_is_not_added_by_every_thread():
    a, sums, _ = row_sums(4, 6)
    c = te.compute((4, 6), lambda i, j: a[i, j] / sums[i], name="C")
    s = te.create_schedule(c.op)
    s[c].bind(c.op.axis[0], te.thread_axis("blockIdx.x"))
    s[c].bind(c.op.axis[1], te.thread_axis("threadIdx.x"))
    s[sums].compute_at(s[c], c.op.axis[1])
    s[sums].set_scope("shared")
    x = RNG.random((4, 6), "float32")
    check(s, [a, c], [x], x / x.sum(1, keepdims=True), "cuda")


@pytest.mark.parametrize(
    ("primitive", "words"),
    [
        (lambda s, b, i, k: s[b].split(i, factor=0), "positive"),
        (lambda s, b, i, k: s[b].split(k, factor=i), "cannot be split by i"),
        (lambda s, b, i, k: s[b].tile(i, k, 2, -1), "positive"),
        (lambda s, b, i, k: s[b].fuse(i, k), "one is reduced over"),
        (lambda s, b, i, k: s[b].reorder(i, i), "twice"),
        (lambda s, b, i, k: s[b].vectorize(k), "rfactor"),
        (lambda s, b, i, k: s[b].bind(k, te.thread_axis("blockIdx.x")), "threadIdx"),
        (lambda s, b, i, k: s[b].unroll(te.reduce_axis((0, 1), "other")), "the loops are i, k"),
        (lambda s, b, i, k: s[b].compute_inline(), "cannot be inlined"),
        (lambda s, b, i, k: s.rfactor(b, i), "does not reduce"),
        (lambda s, b, i, k: s.cache_read(b, "local", [b]), "does not read"),
        (lambda s, b, i, k: s[b + 1], "not in this schedule"),
    ],
)
def test_a_refused_primitive_changes_nothing(primitive, words):
    a, b, s = row_sums(4, 4)
    before = te.create_prim_func([a, b], schedule=s).script()
    with pytest.raises(stratir.ScheduleError, match=words) as refusal:
        primitive(s, b, b.op.axis[0], b.op.reduce_axis[0])
    assert "test_classic_schedules.py:" in str(refusal.value)
    assert te.create_prim_func([a, b], schedule=s).script() == before


def test_a_stage_cannot_be_computed_where_a_reader_does_not_see_it():
    a, squares, b, _ = smoothing(8)
    c = te.compute((8,), lambda i: b[i] + squares[i], name="C")
    s = te.create_schedule(c.op)
    s[squares].compute_at(s[c], c.op.axis[0])
    with pytest.raises(stratir.ScheduleError, match=r"(?s)'B' reads it outside that loop.*s\[squares\]\.compute_at"):
        te.create_prim_func([a, c], schedule=s)


def test_a_fetch_cannot_ask_for_more_threads_than_the_kernel_has():
    a, squares, b, s = smoothing(16)
    block, thread = s[b].split(b.op.axis[0], factor=8)
    s[b].bind(block, te.thread_axis("blockIdx.x"))
    s[b].bind(thread, te.thread_axis("threadIdx.x"))
    s[squares].compute_at(s[b], block)
    s[squares].bind(squares.op.axis[0], te.thread_axis("threadIdx.x"))
    with pytest.raises(stratir.ScheduleError, match="needs 10, and the kernel has 8"):
        te.create_prim_func([a, b], schedule=s)


def test_a_store_predicate_reads_only_what_is_whole():
    a, squares, b, s = smoothing(4)
    x = np.array([1, -1, 2, -2, 3, 4], "float32")
    s[b].set_store_predicate(a[b.op.axis[0]] > 0)
    check(s, [a, b], [x], np.array([5, 0, 13, 0], "float32"))
    s[b].set_store_predicate(squares[b.op.axis[0]] > 0)
    s[squares].compute_inline()
    with pytest.raises(stratir.ScheduleError, match="store predicate of 'B' reads 'squares'"):
        te.create_prim_func([a, b], schedule=s)
