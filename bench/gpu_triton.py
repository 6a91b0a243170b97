"""The operators of gpu.py as a Triton user would write them, each with a few choices of tiles."""

from functools import partial

import triton
import triton.language as tl
from gpu_cases import EPSILON


@triton.jit
def _matmul(a, b, c, m, n, k: tl.constexpr, rows: tl.constexpr, columns: tl.constexpr, depth: tl.constexpr):
    # Eight rows of tiles at a time, so that neighbours find each other's operands in the L2 cache.
    tile, across = tl.program_id(0), tl.cdiv(n, columns)
    first_row = tile // (8 * across) * 8
    height = tl.minimum(tl.cdiv(m, rows) - first_row, 8)
    i = (first_row + tile % (8 * across) % height) * rows + tl.arange(0, rows)[:, None]
    j = tile % (8 * across) // height * columns + tl.arange(0, columns)[None, :]
    total = tl.zeros((rows, columns), tl.float32)
    for start in range(0, k, depth):
        r = start + tl.arange(0, depth)
        left = tl.load(a + i * k + r[None, :], (i < m) & (r[None, :] < k), 0.0)
        right = tl.load(b + r[:, None] * n + j, (r[:, None] < k) & (j < n), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + i * n + j, total.to(tl.float16), (i < m) & (j < n))


@triton.jit
def _gemv(a, x, y, m, k: tl.constexpr, rows: tl.constexpr, depth: tl.constexpr):
    i = tl.program_id(0) * rows + tl.arange(0, rows)
    totals = tl.zeros((rows, depth), tl.float32)
    for start in range(0, k, depth):
        r = start + tl.arange(0, depth)[None, :]
        weights = tl.load(a + i[:, None] * k + r, (i[:, None] < m) & (r < k), 0.0)
        totals += weights.to(tl.float32) * tl.load(x + r, r < k, 0.0).to(tl.float32)
    tl.store(y + i, tl.sum(totals, 1).to(tl.float16), i < m)


@triton.jit
def _softmax(x, y, n, width: tl.constexpr):
    j = tl.arange(0, width)
    at = tl.program_id(0) * n + j
    row = tl.load(x + at, j < n, -float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, (powers / tl.sum(powers, 0)).to(tl.float16), j < n)


@triton.jit
def _rms_norm(x, scale, y, n, epsilon, width: tl.constexpr):
    j = tl.arange(0, width)
    at = tl.program_id(0) * n + j
    row = tl.load(x + at, j < n, 0.0).to(tl.float32)
    normal = row * tl.rsqrt(tl.sum(row * row, 0) / n + epsilon)
    tl.store(y + at, (normal * tl.load(scale + j, j < n, 0.0).to(tl.float32)).to(tl.float16), j < n)


@triton.jit
def _transpose(x, y, m, n, side: tl.constexpr):
    i = tl.program_id(0) * side + tl.arange(0, side)[:, None]
    j = tl.program_id(1) * side + tl.arange(0, side)[None, :]
    tl.store(y + j * m + i, tl.load(x + i * n + j, (i < m) & (j < n)), (i < m) & (j < n))


@triton.jit
def _elementwise(x, y, out, count, width: tl.constexpr):
    at = tl.program_id(0) * width + tl.arange(0, width)
    total = tl.load(x + at, at < count).to(tl.float32) + tl.load(y + at, at < count).to(tl.float32) * 0.5
    tl.store(out + at, total.to(tl.float16), at < count)


@triton.jit
def _attention(q, k, v, out, length: tl.constexpr, scale, width: tl.constexpr, rows: tl.constexpr, keys: tl.constexpr):
    head = tl.program_id(1) * length * width + tl.arange(0, width)[None, :]
    i = tl.program_id(0) * rows + tl.arange(0, rows)[:, None]
    queries = tl.load(q + head + i * width, i < length, 0.0)
    peak = tl.full((rows,), -float("inf"), tl.float32)
    mass = tl.zeros((rows,), tl.float32)
    total = tl.zeros((rows, width), tl.float32)
    for start in range(0, length, keys):
        j = start + tl.arange(0, keys)
        at, is_key = head + j[:, None] * width, j[:, None] < length
        scores = tl.dot(queries, tl.trans(tl.load(k + at, is_key, 0.0))) * scale
        scores = tl.where(j[None, :] < length, scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        powers, fade = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        mass = mass * fade + tl.sum(powers, 1)
        total = tl.dot(powers.to(tl.float16), tl.load(v + at, is_key, 0.0), total * fade[:, None])
        peak = higher
    tl.store(out + head + i * width, (total / mass[:, None]).to(tl.float16), i < length)


def matmul(rows, columns, depth, warps, stages, a, b, c):
    (m, k), n = a.shape, b.shape[1]
    grid = (triton.cdiv(m, rows) * triton.cdiv(n, columns),)
    _matmul[grid](a, b, c, m, n, k, rows, columns, depth, num_warps=warps, num_stages=stages)


def gemv(rows, depth, a, x, y):
    _gemv[(triton.cdiv(len(a), rows),)](a, x, y, *a.shape, rows, depth)


def softmax(warps, x, y):
    _softmax[(len(x),)](x, y, x.shape[1], triton.next_power_of_2(x.shape[1]), num_warps=warps)


def rms_norm(warps, x, scale, y):
    _rms_norm[(len(x),)](x, scale, y, len(scale), EPSILON, triton.next_power_of_2(len(scale)), num_warps=warps)


def transpose(side, x, y):
    _transpose[tuple(triton.cdiv(extent, side) for extent in x.shape)](x, y, *x.shape, side)


def elementwise(width, x, y, out):
    _elementwise[(triton.cdiv(x.numel(), width),)](x, y, out, x.numel(), width)


def attention(rows, keys, warps, q, k, v, out):
    heads, length, width = q.shape
    scale = 1.4426950408889634 / width**0.5
    _attention[(triton.cdiv(length, rows), heads)](q, k, v, out, length, scale, width, rows, keys, num_warps=warps)


CHOICES = {
    matmul: [(128, 256, 64, 8, 3), (128, 128, 64, 4, 4), (128, 128, 32, 4, 4), (64, 128, 64, 4, 4)],
    gemv: [(1, 2048), (4, 1024), (8, 512)],
    softmax: [(2,), (4,), (8,)],
    rms_norm: [(4,), (8,), (16,)],
    transpose: [(64,), (128,)],
    elementwise: [(1024,), (4096,)],
    attention: [(128, 64, 4), (128, 64, 8), (64, 64, 4)],
}
LAUNCHERS = {launch.__name__: [partial(launch, *choice) for choice in choices] for launch, choices in CHOICES.items()}
