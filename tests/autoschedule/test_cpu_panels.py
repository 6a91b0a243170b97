"""Weights that are stored in panels are prefetched or read in streams, and that changes nothing else."""

import numpy as np
import pytest

import stratir
from stratir import te


def packed_matmul(panels, depth, rows=None):
    rows = rows or te.var("rows")
    x, w = te.placeholder((rows, depth), name="x"), te.placeholder((panels, depth, 64), name="w")
    k = te.reduce_axis((0, depth), name="k")
    y = te.compute((rows, panels * 64), lambda i, j: te.sum(x[i, k] * w[j // 64, k, j % 64], axis=k), name="y")
    return stratir.build(stratir.autoschedule(te.create_prim_func([x, w, y])))


@pytest.mark.parametrize(("panels", "is_prefetched"), [(96, True), (2, False)])
def test_only_weights_beyond_the_cache_are_prefetched(panels, is_prefetched):
    module, generator = packed_matmul(panels, 256), np.random.default_rng(0)
    if stratir.Target("cpu").vector_bytes == 64:  # Elsewhere a tile is narrower than these panels.
        assert ("__builtin_prefetch" in module.source) == is_prefetched
    w = generator.random((panels, 256, 64), "float32")
    w.flags.writeable = False
    for rows in (0, 1, 6, 31):
        x, y = generator.random((rows, 256), "float32"), np.zeros((rows, panels * 64), "float32")
        module(x, w, y)
        np.testing.assert_allclose(y, x @ np.concatenate(w, axis=1), rtol=1e-5)


@pytest.mark.parametrize("depth", [256, 264, 260])
def test_a_vector_times_panels_is_right_when_they_are_read_in_streams(depth):
    generator = np.random.default_rng(0)
    x, w, y = (generator.random(shape, "float32") for shape in [(1, depth), (3, depth, 64), (1, 192)])
    packed_matmul(3, depth, rows=1)(x, w, y)
    np.testing.assert_allclose(y, x @ np.concatenate(w, axis=1), rtol=1e-5)


def test_the_next_rows_of_a_large_left_operand_are_prefetched():
    x, w, k = te.placeholder((4001, 512), name="x"), te.placeholder((512, 384), name="w"), te.reduce_axis((0, 512))
    y = te.compute((4001, 384), lambda i, j: te.sum(x[i, k] * w[k, j], axis=k))
    module = stratir.build(stratir.autoschedule(te.create_prim_func([x, w, y]), "cpu -num-cores=1"))
    assert "__builtin_prefetch(&x[" in module.source
    generator = np.random.default_rng(0)
    a, b, c = (generator.random(shape, "float32") for shape in [(4001, 512), (512, 384), (4001, 384)])
    module(a, b, c)
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)
