"""The operators of gpu.py. Tensors are float16, sums are float32, and Stratir's schedules are its untuned defaults."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np

import stratir
from stratir import te

EPSILON = 1e-5


class Case(NamedTuple):
    """`shapes` ends with the result's. `reference` takes the inputs as float32. `flops` is 0 if memory is the bound."""

    shapes: list[tuple[int, ...]]
    program: Callable
    reference: Callable
    flops: int = 0

    def bytes(self):
        return 2 * sum(map(math.prod, self.shapes))


def _autoscheduled(shapes, define):
    def program():
        inputs = [te.placeholder(shape, "float16", f"input{place}") for place, shape in enumerate(shapes[:-1])]
        return stratir.autoschedule(te.create_prim_func([*inputs, define(*inputs)]), "cuda")

    return program


def _wide(value):
    return value.astype("float32")


def _narrow(shape, element):
    return te.compute(shape, lambda *at: element(*at).astype("float16"), "result")


def _reduced(reduce, shape, depth, term, name):
    k = te.reduce_axis((0, depth), "k")
    return te.compute(shape, lambda *at: reduce(term(*at, k), k), name)


def _numpy_softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def matmul(m, n, k):
    def define(a, b):
        return _narrow((m, n), _reduced(te.sum, (m, n), k, lambda i, j, r: _wide(a[i, r]) * _wide(b[r, j]), "product"))

    shapes = [(m, k), (k, n), (m, n)]
    return Case(shapes, _autoscheduled(shapes, define), np.matmul, 2 * m * n * k)


def gemv(m, k):
    def define(a, x):
        return _narrow((m,), _reduced(te.sum, (m,), k, lambda i, r: _wide(a[i, r]) * _wide(x[r]), "product"))

    shapes = [(m, k), (k,), (m,)]
    return Case(shapes, _autoscheduled(shapes, define), np.matmul)


def softmax(m, n):
    def define(x):
        peak = _reduced(te.max, (m,), n, lambda i, j: _wide(x[i, j]), "peak")
        powers = te.compute((m, n), lambda i, j: te.exp(_wide(x[i, j]) - peak[i]), "powers")
        total = _reduced(te.sum, (m,), n, powers, "total")
        return _narrow((m, n), lambda i, j: powers[i, j] / total[i])

    return Case([(m, n)] * 2, _autoscheduled([(m, n)] * 2, define), _numpy_softmax)


def rms_norm(m, n):
    def define(x, scale):
        squares = _reduced(te.sum, (m,), n, lambda i, j: _wide(x[i, j]) * _wide(x[i, j]), "squares")
        return _narrow((m, n), lambda i, j: _wide(x[i, j]) * te.rsqrt(squares[i] / n + EPSILON) * _wide(scale[j]))

    def reference(x, scale):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * scale

    shapes = [(m, n), (n,), (m, n)]
    return Case(shapes, _autoscheduled(shapes, define), reference)


def transpose(m, n):
    shapes = [(m, n), (n, m)]
    return Case(shapes, _autoscheduled(shapes, lambda x: te.compute((n, m), lambda i, j: x[j, i])), np.transpose)


def elementwise(m, n):
    """x + y / 2, which every peer does in one kernel."""

    def define(x, y):
        return _narrow((m, n), lambda i, j: _wide(x[i, j]) + _wide(y[i, j]) * 0.5)

    return Case([(m, n)] * 3, _autoscheduled([(m, n)] * 3, define), lambda x, y: x + y / 2)


def attention(heads, length, width):
    def program():
        return harness.load_case(Path(__file__).parent.parent / "examples" / "attention.py").attention(width)

    def reference(*inputs):
        return np.stack([_numpy_softmax(q @ k.T / width**0.5) @ v for q, k, v in zip(*inputs, strict=True)])

    return Case([(heads, length, width)] * 4, program, reference, 4 * heads * length * length * width)


# For each operator a small size for checks, and then those that are timed. Where memory is the bound, the tensors are
# several times as large as an L2 cache.
SIZES = {
    matmul: [(80, 72, 96), (4096, 4096, 4096), (8192, 8192, 8192), (1024, 1024, 1024), (4000, 3000, 2504)],
    gemv: [(24, 200), (16384, 16384), (32000, 4096)],
    softmax: [(6, 200), (16384, 4096), (65536, 1000)],
    rms_norm: [(6, 200), (16384, 4096), (8192, 8192)],
    transpose: [(72, 40), (8192, 8192), (10000, 7000)],
    elementwise: [(6, 200), (8192, 8192)],
    attention: [(1, 80, 64), (32, 2048, 64), (16, 4096, 128)],
}
