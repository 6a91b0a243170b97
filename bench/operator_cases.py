"""The operators of operators.py, each for Stratir, NumPy and PyTorch. The peers write into `out` wherever they can."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    """`shapes` ends with the result's. `numpy(*inputs, out)` and `torch(torch, *inputs, out)` give the result."""

    shapes: list[tuple[int, ...]]
    flops: int
    stratir: Callable
    numpy: Callable
    torch: Callable

    def program(self):
        from stratir import te

        inputs = [te.placeholder(shape, name=f"input{place}") for place, shape in enumerate(self.shapes[:-1])]
        return te.create_prim_func([*inputs, self.stratir(te, *inputs)])


def _product(te, shape, depth, term, name):
    k = te.reduce_axis((0, depth), "k")
    return te.compute(shape, lambda *at: te.sum(term(*at, k), k), name)


def _along_rows(te, reduce, x, term, name):
    k = te.reduce_axis((0, x.shape[-1]), "k")
    return te.compute(x.shape[:-1], lambda *at: reduce(term(*at, k), k), name)


def _te_softmax(te, x):
    peak = _along_rows(te, te.max, x, x, "peak")
    powers = te.compute(x.shape, lambda *at: te.exp(x(*at) - peak(*at[:-1])), "powers")
    total = _along_rows(te, te.sum, x, powers, "total")
    return te.compute(x.shape, lambda *at: powers(*at) / total(*at[:-1]), "softmax")


def _numpy_softmax(x, out):
    np.exp(np.subtract(x, x.max(-1, keepdims=True), out=out), out=out)
    return np.multiply(out, 1 / out.sum(-1, keepdims=True), out=out)


def matmul(m, n, k):
    return Case(
        [(m, k), (k, n), (m, n)],
        2 * m * n * k,
        lambda te, a, b: _product(te, (m, n), k, lambda i, j, r: a[i, r] * b[r, j], "product"),
        np.matmul,
        lambda torch, a, b, out: torch.mm(a, b, out=out),
    )


def gemv(m, k):
    return Case(
        [(m, k), (k,), (m,)],
        2 * m * k,
        lambda te, a, x: _product(te, (m,), k, lambda i, r: a[i, r] * x[r], "product"),
        np.matmul,
        lambda torch, a, x, out: torch.mv(a, x, out=out),
    )


def softmax(m, n):
    return Case([(m, n)] * 2, 0, _te_softmax, _numpy_softmax, lambda torch, x, out: torch.softmax(x, -1, out=out))


def layer_norm(m, n):
    def ours(te, x, scale, bias):
        total = _along_rows(te, te.sum, x, x, "total")
        mean = te.compute((m,), lambda i: total[i] / n, "mean")
        squares = _along_rows(te, te.sum, x, lambda i, k: (x[i, k] - mean[i]) * (x[i, k] - mean[i]), "squares")
        return te.compute(
            (m, n), lambda i, j: (x[i, j] - mean[i]) * te.rsqrt(squares[i] / n + 1e-5) * scale[j] + bias[j]
        )

    def numpy(x, scale, bias, out):
        np.subtract(x, x.mean(-1, keepdims=True), out=out)
        out *= (1 / np.sqrt(np.einsum("ij,ij->i", out, out) / n + 1e-5))[:, None]
        out *= scale
        return np.add(out, bias, out=out)

    def theirs(torch, x, scale, bias, out):
        return torch.nn.functional.layer_norm(x, (n,), scale, bias)

    return Case([(m, n), (n,), (n,), (m, n)], 0, ours, numpy, theirs)


def gelu(m, n):
    """The form with tanh, since NumPy has no erf."""
    a = math.sqrt(2 / math.pi)

    def ours(te, x):
        inner = te.compute((m, n), lambda i, j: a * (x[i, j] + 0.044715 * x[i, j] * x[i, j] * x[i, j]), "inner")
        return te.compute((m, n), lambda i, j: 0.5 * x[i, j] * (1 + te.tanh(inner[i, j])), "gelu")

    def numpy(x, out):
        np.multiply(x, x, out=out)
        out *= a * 0.044715
        out += a
        out *= x
        np.tanh(out, out=out)
        out += 1
        out *= x
        return np.multiply(out, 0.5, out=out)

    return Case([(m, n)] * 2, 0, ours, numpy, lambda torch, x, out: torch._C._nn.gelu(x, approximate="tanh", out=out))


def stencil(m, n):
    """The mean of five points."""

    def ours(te, x):
        return te.compute(
            (m - 2, n - 2),
            lambda i, j: (x[i, j + 1] + x[i + 1, j] + x[i + 1, j + 1] + x[i + 1, j + 2] + x[i + 2, j + 1]) * 0.2,
        )

    def by_slices(library, x, out):
        library.add(x[:-2, 1:-1], x[1:-1, :-2], out=out)
        out += x[1:-1, 1:-1]
        out += x[1:-1, 2:]
        out += x[2:, 1:-1]
        out *= 0.2
        return out

    return Case([(m, n), (m - 2, n - 2)], 0, ours, lambda x, out: by_slices(np, x, out), by_slices)


def transpose(m, n):
    def numpy(x, out):
        np.copyto(out, x.T)
        return out

    return Case(
        [(m, n), (n, m)],
        0,
        lambda te, x: te.compute((n, m), lambda i, j: x[j, i]),
        numpy,
        lambda torch, x, out: out.copy_(x.T),
    )


def convolution(batch, channels, side, filters, window):
    """NCHW, padded to keep its size."""
    pad, depth = window // 2, channels * window * window
    padded_shape, result_shape = (batch, channels, side + 2 * pad, side + 2 * pad), (batch, filters, side, side)

    def ours(te, x, w):
        def inside(n, c, i, j):
            is_inside = te.all(i >= pad, i < side + pad, j >= pad, j < side + pad)
            return te.if_then_else(is_inside, x[n, c, i - pad, j - pad], 0.0)

        padded = te.compute(padded_shape, inside, "padded") if pad else x
        c, r, s = te.reduce_axis((0, channels), "c"), te.reduce_axis((0, window), "r"), te.reduce_axis((0, window), "s")
        return te.compute(
            result_shape, lambda n, f, i, j: te.sum(padded[n, c, i + r, j + s] * w[f, c, r, s], [c, r, s])
        )

    padded = np.zeros(padded_shape, "float32")
    columns = np.empty((batch, channels, window, window, side, side), "float32")

    def numpy(x, w, out):
        if pad:
            padded[:, :, pad:-pad, pad:-pad] = x
            np.copyto(columns, np.lib.stride_tricks.sliding_window_view(padded, (side, side), (2, 3)))
        matrices = (columns if pad else x).reshape(batch, depth, -1)
        np.matmul(w.reshape(filters, depth), matrices, out=out.reshape(batch, filters, -1))
        return out

    shapes = [(batch, channels, side, side), (filters, channels, window, window), result_shape]
    flops = 2 * math.prod(result_shape) * depth
    return Case(shapes, flops, ours, numpy, lambda torch, x, w, out: torch.conv2d(x, w, padding=pad))


def attention(heads, length, width):
    scale, square = width**-0.5, (heads, length, length)

    def ours(te, q, k, v):
        scores = _product(te, square, width, lambda h, i, j, r: q[h, i, r] * k[h, j, r], "scores")
        weights = _te_softmax(te, te.compute(square, lambda *at: scores(*at) * scale, "scaled"))
        return _product(te, q.shape, length, lambda h, i, j, r: weights[h, i, r] * v[h, r, j], "attention")

    scores = np.empty(square[1:], "float32")

    def numpy(q, k, v, out):
        for head in range(heads):
            np.matmul(q[head] * scale, k[head].T, out=scores)
            np.matmul(_numpy_softmax(scores, scores), v[head], out=out[head])
        return out

    def theirs(torch, q, k, v, out):
        return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]

    return Case([(heads, length, width)] * 4, 4 * math.prod(square) * width, ours, numpy, theirs)


SIZES = {
    matmul: [(512, 512, 512), (1000, 777, 555), (128, 3072, 768)],
    gemv: [(768, 768), (4096, 4096), (10001, 333)],
    softmax: [(1024, 1024), (8192, 77), (4, 50257)],
    layer_norm: [(1024, 768), (8192, 96), (16, 4099)],
    gelu: [(1024, 3072), (128, 768), (333, 1001)],
    stencil: [(2048, 2048), (258, 258), (1001, 777)],
    transpose: [(2048, 2048), (256, 256), (1001, 777)],
    convolution: [(1, 64, 56, 64, 3), (4, 128, 14, 256, 3), (1, 256, 28, 128, 1)],
    attention: [(12, 512, 64), (8, 128, 64), (6, 197, 80)],
}
