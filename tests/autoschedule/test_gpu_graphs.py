"""Random operators under random knobs, on devices with tight limits, against the program as it was written."""

import os

import numpy as np
import pytest

import gpu_operators as ops
import stratir
from operator_graphs import random_graph
from stratir import _sim
from stratir._autoschedule import schedule_with

SEEDS = range(*map(int, os.environ.get("STRATIR_SEEDS", "0:30").split(":")))
TARGETS = [
    "cuda",
    "opencl",
    {"kind": "cuda", "thread_warp_size": 8, "shared_memory_banks": 0},
    {"kind": "opencl", "max_threads_per_block": 64, "max_shared_memory_per_block": 4096},
    {"kind": "cuda", "max_threads_per_block": 96, "max_block_size_y": 8, "max_per_stage_descriptor_storage_buffer": 4},
]


def random_choices(rng, program, target):
    """Some knobs appear only once others are turned."""
    choices = {}
    for _ in range(rng.integers(0, 3)):
        _, knobs = schedule_with(program, target, choices)
        choices |= {name: int(rng.choice(options)) for name, options, _ in knobs if rng.random() < 0.5}
    return choices


@pytest.mark.parametrize("seed", SEEDS)
def test_a_graph_keeps_its_results(seed):
    rng = np.random.default_rng(seed)
    program, sizes = random_graph(rng, int(rng.choice([40, 1000, 9000])))
    target = TARGETS[seed % len(TARGETS)]
    buffers = [program.buffer_map[param] for param in program.params]
    shapes = [[eval(str(extent), {"T": stratir.script.T}, sizes) for extent in one.shape] for one in buffers]
    wanted = [
        rng.standard_normal([int(n) for n in shape]).astype(one.dtype)
        for shape, one in zip(shapes, buffers, strict=True)
    ]
    got = [array.copy() for array in wanted]
    _sim.run(program, *wanted)
    sch, _ = schedule_with(program, target, random_choices(rng, program, target))
    stratir.build(sch, target, device="sim")(*got)
    for array, expected in zip(got, wanted, strict=True):
        np.testing.assert_allclose(array, expected, 2e-3, 2e-3 * max(1, np.abs(expected).max()))
    again = stratir.Schedule(program)
    sch.trace.apply_to_schedule(again)
    assert again.mod.script() == sch.mod.script()


def random_product(rng):
    def size(*options):
        value = int(rng.choice(options))
        return str(value) if rng.random() < 0.2 else value

    kind = rng.integers(4)
    if kind == 0:
        channels, groups = int(rng.choice([4, 12])), int(rng.choice([1, 2, 4]))
        filters, stride = int(rng.choice([4, 12, 40])), int(rng.integers(1, 3))
        return ops.window(
            rng.choice(["NCHW", "NHWC"]), size(1, 2), channels, int(rng.integers(2, 12)), filters, groups, stride
        )
    if kind == 1:
        return ops.quantised(
            size(1, 3, 8, 20), int(rng.choice([8, 18])), int(rng.choice([32, 96, 512])), rng.choice(["NK", "KN"])
        )
    dtype, total = [("float32", "float32"), ("float16", "float32"), ("int8", "int32"), ("float64", "float64")][
        rng.integers(4)
    ]
    form, batch = rng.choice(["NN", "NT", "TN", "TT"]), (size(1, 3),) * int(rng.integers(2))
    return ops.matmul(size(1, 2, 7, 16, 70), size(1, 5, 32, 67), size(1, 3, 24, 130, 512), form, batch, dtype, total)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_product_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    case, target = random_product(rng), TARGETS[seed % len(TARGETS)]
    case.check(target, "sim", random_choices(rng, case.program, target))
