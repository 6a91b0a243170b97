"""Loops with TVM's pipeline annotations, against NumPy."""

import numpy as np
import pytest

import stratir
from emitted import call, every_target
from lowering import EVERY_KIND, allocated_shapes, assert_computes, lowered_text, numbers
from stratir import _counters, testing
from stratir.script import T, from_source


def mirrored_sums(stages, order=(0, 1, 2), copied=(0,)):
    """Three statements, each of which reads what other threads wrote in the one before."""
    notes = {"software_pipeline_stage": list(stages), "software_pipeline_order": list(order)}
    notes["software_pipeline_async_stages"] = list(copied)

    @T.prim_func
    def program(x: T.handle, y: T.handle):
        n = T.int32()
        X = T.match_buffer(x, (n, 32), "int32")
        Y = T.match_buffer(y, (n, 32), "int32")
        for t in T.thread_binding(32, thread="threadIdx.x"):
            for i in T.serial(n, annotations=notes):
                with T.sblock():
                    first = T.sblock_alloc_buffer((32,), "int32", scope="shared")
                    second = T.sblock_alloc_buffer((32,), "int32", scope="shared")
                    first[t] = X[i, t]
                    second[t] = first[31 - t] * 2
                    Y[i, t] = second[(t + 1) % 32] + first[t]

    return program


def mirrored(x):
    return np.roll(x[:, ::-1] * 2, -1, axis=1) + x


@pytest.mark.parametrize(
    ("stages", "order"),
    [
        ((0, 0, 0), (0, 1, 2)),
        ((0, 1, 2), (0, 1, 2)),
        ((0, 1, 2), (2, 1, 0)),
        ((0, 3, 3), (1, 0, 2)),
        ((1, 2, 5), (0, 2, 1)),
    ],
)
def test_any_number_of_trips_gives_the_plain_loops_result(stages, order):
    program = mirrored_sums(stages, order, copied=stages[:1])
    for trips in (0, 1, 2, 3, 7):
        x = numbers(trips, 32)
        assert_computes(program, [x], [mirrored(x)], EVERY_KIND)
    stratir.build(program, "cuda", verify=True)


@every_target
def test_a_pipeline_runs_on_every_target(target):
    x, y = numbers(6, 32), np.zeros((6, 32), "int32")
    call(target, mirrored_sums((0, 2, 3)), x, y)
    np.testing.assert_array_equal(y, mirrored(x))


def test_a_buffer_gets_a_copy_for_each_stage_that_it_passes():
    assert allocated_shapes(mirrored_sums((0, 2, 3))) == {"first": (4, 32), "second": (2, 32)}
    # The reader comes first in each round, so one copy does.
    assert allocated_shapes(mirrored_sums((0, 0, 1), (1, 2, 0))) == {"first": (32,), "second": (32,)}


def matmul(m, n, k, stages, order, copied=None, inner=None, staged=False, dtype="float32"):
    """Tiles of 16 by 16 by 16 through shared memory, and with `inner` through registers too."""

    @T.prim_func
    def program(A: T.Buffer((m, k), dtype), B: T.Buffer((k, n), dtype), C: T.Buffer((m, n), dtype)):
        for i, j, r in T.grid(m, n, k):
            with T.sblock("C"):
                vi, vj, vr = T.axis.remap("SSR", [i, j, r])
                with T.init():
                    C[vi, vj] = T.Cast(dtype, 0)
                C[vi, vj] = C[vi, vj] + A[vi, vr] * B[vr, vj]

    s = stratir.Schedule(program)
    block = s.get_sblock("C")
    i, j, r = s.get_loops(block)
    (bi, ti, vi), (bj, tj, vj) = s.split(i, [None, 4, 4]), s.split(j, [None, 8, 2])
    r0, r1, r2 = s.split(r, [None, 4, 4])
    s.reorder(bi, bj, ti, tj, r0, r1, r2, vi, vj)
    thread = s.fuse(ti, tj)
    s.bind(s.fuse(bi, bj), "blockIdx.x")
    s.bind(thread, "threadIdx.x")
    s.reverse_compute_at(s.cache_write(block, 0, "local"), thread)
    for name in "AB":
        shared = s.cache_read(block, name, "shared")
        if inner:
            s.compute_at(s.cache_read(block, f"{name}_shared", "local"), r1)
        s.compute_at(shared, r0)
        _, lane, vector = s.split(s.fuse(*s.get_loops(shared)[-2:]), [None, 32, 4])
        s.bind(lane, "threadIdx.x")
        s.vectorize(vector)
        if staged:
            s.annotate(shared, "tir.manifest_shared_memory_local_stage", 1)
        if staged or stages is None:
            s.annotate(shared, "double_buffer_scope", 0)
    for loop, numbered in ((r0, (stages, order, copied)), (r1, (inner, inner and [0, 1, 2], None))):
        for key, value in zip(("stage", "order", "async_stages"), numbered, strict=True):
            if value is not None:
                s.annotate(loop, f"software_pipeline_{key}", value)
    return s.mod["main"]


MATMULS = {
    "three stages": {"stages": [0, 0, 2], "order": [0, 1, 2], "copied": [0]},
    "two stages": {"stages": [0, 0, 1], "order": [0, 1, 2], "copied": [0]},
    "compute first": {"stages": [0, 0, 3], "order": [1, 2, 0], "copied": [0]},
    "plain copies": {"stages": [0, 0, 1], "order": [0, 1, 2]},
    "two groups": {"stages": [0, 1, 2], "order": [0, 1, 2], "copied": [0, 1]},
    "nested": {"stages": [0, 0, 1, 2, 2], "order": [0, 1, 3, 2, 4], "copied": [0], "inner": [0, 0, 1]},
    "inner alone": {"stages": [0, 0, 1], "order": [0, 1, 2], "copied": [0], "inner": [0, 0, 1]},
    "through registers": {
        "stages": [0, 0, 0, 0, 0, 1, 1],
        "order": [0, 3, 1, 4, 5, 2, 6],
        "inner": [0, 0, 1],
        "staged": True,
    },
    "double buffer": {"stages": None, "order": None},
}


@pytest.mark.parametrize("kind", MATMULS)
def test_a_pipelined_matmul_has_one_barrier_a_step(kind):
    def barriers(k):
        a, b = numbers(16, k, dtype="float32"), numbers(k, 16, dtype="float32", seed=1)
        c = np.zeros((16, 16), "float32")
        program = matmul(16, 16, k, **MATMULS[kind])
        (kernel,) = _counters.count(program, a, b, c)
        assert_computes(program, [a, b], [a @ b], ["cuda"])
        return sum(counter.executed for counter in kernel.counters if counter.kind == "barrier")

    assert barriers(112) - barriers(80) == 2


@pytest.mark.parametrize("kind", ["three stages", "nested", "through registers"])
@pytest.mark.parametrize("k", [16, 20, 70])
def test_short_and_ragged_matmuls(kind, k):
    a, b = numbers(19, k, dtype="float32"), numbers(k, 24, dtype="float32", seed=1)
    assert_computes(matmul(19, 24, k, **MATMULS[kind]), [a, b], [a @ b], ["cuda", "cpu"])


def test_the_copies_become_cp_async_where_the_device_has_it():
    program = matmul(32, 16, 96, **MATMULS["nested"])
    assert "cp.async.cg.shared.global" in stratir.build(program, "cuda", verify=True).kernels[0].source
    assert "cp.async" not in stratir.build(program, "cuda -arch=sm_75").kernels[0].source
    a, b = numbers(32, 96, dtype="float32"), numbers(96, 16, dtype="float32", seed=1)
    c = np.zeros((32, 16), "float32")
    call("cuda", program, a, b, c)
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize("after", ["mark_pipelines", "shrink_buffers", "write_pipelines", "plan_shared_memory", None])
def test_every_level_prints_parses_and_builds(after):
    lowered = stratir.lower(matmul(16, 16, 64, **MATMULS["nested"]), "cuda", after=after)
    parsed = from_source(lowered.script())
    testing.assert_same_program(parsed, lowered)
    if after != "plan_shared_memory":
        a, b = numbers(16, 64, dtype="float32"), numbers(64, 16, dtype="float32", seed=1)
        assert_computes(parsed, [a, b], [a @ b], ["cuda"])


def test_registers_that_take_turns_get_constant_indices():
    @T.prim_func
    def program(X: T.Buffer((41,), "int32"), Y: T.Buffer((41,), "int32")):
        held = T.alloc_buffer((1,), "int32", scope="local")
        for i in T.serial(3, 41, annotations={"software_pipeline_stage": [0, 2], "software_pipeline_order": [0, 1]}):
            back: T.let = 43 - i
            held[0] = X[back] * 3
            Y[i] = held[0] + back

    x = numbers(41)
    wanted = np.concatenate([[7, 7, 7], x[:2:-1] * 3 + np.arange(40, 2, -1)]).astype("int32")
    assert_computes(program, [x], [wanted], compiled=True)
    assert "%" not in lowered_text(program, "cpu")


def test_a_buffer_that_is_passed_by_pointer_gets_its_copies_too():
    @T.prim_func
    def program(X: T.Buffer((5, 8), "int32"), Y: T.Buffer((5, 8), "int32")):
        t = T.launch_thread("threadIdx.x", 8)
        for i in T.serial(5, annotations={"software_pipeline_stage": [0, 1], "software_pipeline_order": [0, 1]}):
            row = T.alloc_buffer((8,), "int32", scope="shared")
            pairs = T.decl_buffer((4, 2), "int32", data=row.data, scope="shared")
            row[t] = X[i, t]
            Y[i, t] = pairs[t % 4, t // 4]

    x = numbers(5, 8)
    assert_computes(program, [x], [x.reshape(5, 4, 2).transpose(0, 2, 1).reshape(5, 8)], EVERY_KIND)


def loop_of(annotations, *lines, kind="serial"):
    body = "".join(f"        {line}\n" for line in lines)
    named = {f"software_pipeline_{key}": value for key, value in annotations.items()}
    return from_source(
        '@T.prim_func\ndef main(X: T.Buffer((16,), "int32"), Y: T.Buffer((16,), "int32")):\n'
        f"    for i in T.{kind}(1, 14, annotations={named}):\n{body}"
    )


@pytest.mark.parametrize(
    ("annotations", "lines", "message", "shown"),
    [
        ({"stage": [1, 0]}, ["X[i] = i", "Y[i] = X[i]"], "before the same trip has written", "Y[i] = X[i]"),
        ({"stage": [0, 0], "order": [1, 0]}, ["X[i] = i", "Y[i] = X[i]"], "the same trip", "X[i] = i"),
        ({"stage": [0, 1]}, ["X[i] = Y[i - 1]", "Y[i] = X[i] + 1"], "before an earlier trip has written", "Y[i - 1]"),
        ({"stage": [0, 2]}, ["X[0] = i", "Y[i] = X[0]"], "before an earlier trip has read", "X[0] = i"),
        ({"stage": [0, 1]}, ["X[Y[i] % 16] = i", "Y[0] = X[i]"], "would change the result", "X[Y[i] % 16]"),
        ({"stage": [0, 1, 1]}, ["X[i] = i", "Y[i] = i"], "has 3 entries, and the body of loop 'i' has 2", "for i"),
        ({"stage": [0, 1], "order": [0, 0]}, ["X[i] = i", "Y[i] = i"], "a place of its own", "for i"),
        ({"stage": [0, -1]}, ["X[i] = i", "Y[i] = i"], "a list of integers from 0", "for i"),
        ({"stage": 2}, ["X[i] = i", "Y[i] = i"], "a list of integers from 0", "for i"),
        ({"order": [0, 1]}, ["X[i] = i", "Y[i] = i"], "software_pipeline_stage", "for i"),
        ({"stage": [0, 1]}, ["X[i] = i", "if Y[i] > 0: break"], "cannot be left early", "for i"),
        ({"stage": [0, 1]}, ["old: T.let = X[i]", "X[i] = 0", "Y[i] = old"], "'old' depends on what", "old"),
    ],
)
def test_annotations_that_would_change_the_result_are_refused(annotations, lines, message, shown):
    with pytest.raises(stratir.Error, match=message) as refusal:
        stratir.lower(loop_of(annotations, *lines))
    assert shown in str(refusal.value)


def test_a_dependence_that_reaches_past_the_pipeline_is_no_obstacle():
    program = loop_of({"stage": [0, 1]}, "X[i] = Y[i - 1] + i", "Y[i + 1] = X[i] * 2")
    x, y = numbers(16), numbers(16, seed=1)
    wanted_x, wanted_y = x.copy(), y.copy()
    for i in range(1, 14):
        wanted_x[i] = wanted_y[i - 1] + i
        wanted_y[i + 1] = wanted_x[i] * 2
    stratir.build(program, "cpu")(x, y)
    np.testing.assert_array_equal([x, y], [wanted_x, wanted_y])


@pytest.mark.parametrize("stages", [[0, 1], [0, 0, 1]])
def test_an_assignment_to_a_scalar_may_have_an_entry(stages):
    program = loop_of({"stage": stages}, "twice = i * 2", "X[i] = twice", "Y[i] = X[i] + twice")
    x, y = np.zeros(16, "int32"), np.zeros(16, "int32")
    stratir.build(program, "cpu")(x, y)
    np.testing.assert_array_equal(y[:14], np.arange(14) * 4)


def test_a_parallel_loop_is_no_pipeline():
    with pytest.raises(stratir.Error, match="have no order"):
        stratir.lower(loop_of({"stage": [0, 1]}, "X[i] = i", "Y[i] = i", kind="parallel"))


def test_a_double_buffer_that_would_read_too_early_stays_single():
    @T.prim_func
    def program(X: T.Buffer((6, 8), "int32")):
        t = T.launch_thread("threadIdx.x", 8)
        for i in range(5):
            row = T.alloc_buffer((8,), "int32", scope="shared")
            with T.attr(row.data, "double_buffer_scope", 1):
                row[t] = X[i, t]
            X[i + 1, t] = row[7 - t] + 1

    assert allocated_shapes(program) == {"row": (8,)}
    x = numbers(6, 8)
    wanted = x[0, ::-1] + 5
    stratir.build(program, "cuda", device="sim")(x)
    np.testing.assert_array_equal(x[5], wanted)
