"""Runs lowered programs against NumPy."""

import re

import numpy as np

import stratir
from stratir import _sim

NARROW_WARPS = {"kind": "vulkan", "thread_warp_size": 4, "max_num_threads": 1024, "max_threads_per_block": 1024}
NO_WARPS = {"kind": "opencl", "max_num_threads": 1024, "max_threads_per_block": 1024}
EVERY_KIND = ("cuda", NARROW_WARPS, NO_WARPS, "cpu")


def numbers(*shape, dtype="int32", seed=0):
    return np.random.default_rng(seed).integers(-50, 50, shape).astype(dtype)


def assert_computes(program, inputs, outputs, targets=("cpu",), compiled=False):
    """The program's last parameters are `outputs`, which start full of sevens.

    Each lowered form runs in the simulator, which must find no fault. With `compiled` the CPU's code runs too.
    """
    runs = [lambda *args, t=t: _sim.run(stratir.lower(program, t), *args, target=t) for t in targets]
    for run in [*runs, stratir.build(program, "cpu")] if compiled else runs:
        results = [np.full(output.shape, 7, output.dtype) for output in outputs]
        run(*(np.copy(value) if isinstance(value, np.ndarray) else value for value in inputs), *results)
        for got, wanted in zip(results, outputs, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-4 if got.dtype.kind == "f" else 0, atol=1e-4)


def lowered_text(program, target=None, after=None):
    return stratir.lower(program, target, after=after).script()


def allocated_shapes(program):
    """The shape of each buffer at the level loops, by name."""
    found = re.findall(r"(\w+) = T\.alloc_buffer\(\((.*?),?\), ", lowered_text(program))
    return {name: tuple(int(e) if e.isdigit() else e for e in shape.split(", ")) for name, shape in found}
