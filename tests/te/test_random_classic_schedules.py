"""Random classic schedules of random computations: each is refused, or gives NumPy's answer."""

import contextlib
import os
import random

import numpy as np
import pytest

import stratir
from stratir import te

SEEDS = int(os.environ.get("STRATIR_TEST_SEEDS", "60"))


class Computation:
    """A graph of tensors of two axes. Each is kept beside its value."""

    def __init__(self, rng, symbolic):
        self.rng = rng
        rows, columns = rng.randint(1, 13), rng.randint(3, 13)
        self.input = np.random.default_rng(rng.getrandbits(32)).integers(-9, 9, (rows, columns), "int32")
        self.source = te.placeholder((te.var("n") if symbolic else rows, columns), "int32", name="A")
        self.tensors = [(self.source, self.input)]
        for step in range(rng.randint(1, 4)):
            make = rng.choice([self.stencil, self.flipped, self.gram, self.window_maximum, self.joined, self.prefix])
            self.tensors.append(make(*self.tensors[-1], f"t{step}"))
        self.result, self.expected = self.tensors[-1]

    def stencil(self, x, value, name):
        def element(i, j):
            return te.if_then_else(i >= 1, x[i - 1, j], 3) + te.if_then_else(j + 1 < x.shape[1], x[i, j + 1], 0)

        above = np.pad(value, ((1, 0), (0, 0)), constant_values=3)[:-1]
        return te.compute(x.shape, element, name), above + np.pad(value, ((0, 0), (0, 1)))[:, 1:]

    def flipped(self, x, value, name):
        return te.compute(x.shape[::-1], lambda i, j: x[j, x.shape[1] - 1 - i] * 2, name), value.T[::-1] * 2

    def gram(self, x, value, name):
        k = te.reduce_axis((0, x.shape[0]), "k")
        shape = (x.shape[1], x.shape[1])
        return te.compute(shape, lambda i, j: te.sum(x[k, i] * x[k, j], k, init=5), name), value.T @ value + 5

    def window_maximum(self, x, value, name):
        k = te.reduce_axis((1, 4), "w")
        tensor = te.compute(x.shape, lambda i, j: te.max(x[i, (j + k) % x.shape[1]], k), name)
        return tensor, np.max([np.roll(value, -shift, 1) for shift in (1, 2, 3)], 0)

    def joined(self, x, value, name):
        y, other = self.rng.choice(self.tensors)
        return te.compute(x.shape, lambda i, j: x[i, j] - y[0, j % y.shape[1]], name), (
            value - other[0, np.arange(value.shape[1]) % other.shape[1]]
        )

    def prefix(self, x, value, name):
        def element(i, j):
            k = te.reduce_axis((0, j + 1), "p")
            return te.sum(x[i, k], k)

        return te.compute(x.shape, element, name), value.cumsum(1, "int32")


def computed_stages(schedule):
    return [stage for stage in schedule.stages if hasattr(stage.op, "axis")]


def readers_of(schedule, stage):
    return [other for other in computed_stages(schedule) if any(schedule[x] == stage for x in other.op.input_tensors)]


def add_stage(rng, schedule):
    stage = rng.choice(computed_stages(schedule))
    tensor = stage.op.output(0)
    choice = rng.randrange(3)
    if choice == 0:
        schedule.cache_read(rng.choice(stage.op.input_tensors), "global", [tensor])
    elif choice == 1:
        schedule.cache_write(tensor, "global")
    else:
        axis = stage.split(stage.leaf_iter_vars[-1], factor=rng.randint(1, 4))[rng.randrange(2)]
        schedule.rfactor(tensor, axis, rng.randrange(2))


def change_loops(rng, stage):
    loops = stage.leaf_iter_vars
    at = rng.randrange(len(loops))
    choice = rng.randrange(5)
    if choice < 2:
        stage.split(loops[at], **{rng.choice(["factor", "nparts"]): rng.randint(1, 5)})
    elif choice == 2:
        stage.fuse(*loops[at : at + 2])
    elif choice == 3:
        stage.reorder(*rng.sample(loops, min(len(loops), 3)))
    elif rng.random() < 0.5:
        stage.vectorize(stage.split(loops[-1], factor=rng.choice([2, 4]))[1])
    else:
        stage.unroll(stage.split(loops[at], factor=2)[1])


def bind_threads(rng, stage, is_root):
    """A stage at the root is a kernel. One inside another may work together with the threads around it."""
    spatial = [loop for loop in stage.leaf_iter_vars if loop.iter_type == loop.DataPar]
    if is_root:
        block, rest = stage.split(spatial[0], factor=rng.randint(1, 6))
        stage.bind(block, te.thread_axis("blockIdx.x"))
        stage.bind(stage.split(rest, nparts=2)[0], te.thread_axis(rng.choice(["threadIdx.y", "vthread"])))
    if rng.random() < 0.8:
        stage.bind(stage.split(rng.choice(stage.leaf_iter_vars[-2:]), factor=4)[1], te.thread_axis("threadIdx.x"))


def place(rng, schedule, stage, on_gpu):
    """Gives whether the stage stays at the root."""
    readers = readers_of(schedule, stage)
    choice = rng.random()
    if not readers or choice < 0.2 or (len(readers) > 1 and choice < 0.7):
        return True
    if choice < 0.4 and not stage.op.reduce_axis:
        stage.compute_inline()
        return False
    stage.compute_at(readers[-1], rng.choice(readers[-1].leaf_iter_vars))
    if on_gpu:
        stage.set_scope(rng.choice(["shared", "shared", "local", "warp"]))
    if rng.random() < 0.2:
        stage.double_buffer()
    if rng.random() < 0.2:
        stage.storage_align(stage.op.axis[0], 4, 1)
    return False


def random_function(seed, on_gpu):
    rng = random.Random(seed)
    computation = Computation(rng, symbolic=rng.random() < 0.3)
    schedule = te.create_schedule(computation.result.op)
    refusal = contextlib.suppress(stratir.ScheduleError)
    for _ in range(rng.randrange(3)):
        with refusal:
            change_loops(rng, rng.choice(computed_stages(schedule)))
        with refusal:
            add_stage(rng, schedule)
    for stage in reversed(computed_stages(schedule)):
        is_root = place(rng, schedule, stage, on_gpu)
        for _ in range(rng.randrange(3)):
            with refusal:
                change_loops(rng, stage)
        if on_gpu:
            with refusal:
                bind_threads(rng, stage, is_root)
    return te.create_prim_func([computation.source, computation.result], schedule=schedule), computation


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_random_schedule_is_refused_or_right(target):
    built = 0
    for seed in range(SEEDS):
        try:
            function, computation = random_function(seed, target == "cuda")
            module = stratir.build(function, target, device="sim")
        except stratir.Error as error:
            assert "internal" not in str(error), f"seed {seed}"
            continue
        result = np.full(computation.expected.shape, -77, "int32")
        module(computation.input, result)
        np.testing.assert_array_equal(result, computation.expected, f"seed {seed}\n{function}")
        built += 1
    assert built > SEEDS // 3


def test_an_unscheduled_computation_is_right():
    for seed in range(SEEDS // 4):
        computation = Computation(random.Random(seed), symbolic=seed % 2)
        result = np.full(computation.expected.shape, -77, "int32")
        stratir.build(te.create_prim_func([computation.source, computation.result]), device="sim")(
            computation.input, result
        )
        np.testing.assert_array_equal(result, computation.expected, f"seed {seed}")
