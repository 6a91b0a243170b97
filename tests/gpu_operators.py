"""Operators without schedules, each with inputs and with what NumPy makes of them."""

from dataclasses import dataclass

import numpy as np

import stratir
from emitted import numpy_type
from stratir import te
from stratir.script import T


@dataclass
class Case:
    program: object
    inputs: list
    wanted: list

    def arguments(self):
        return [*(array.copy() for array in self.inputs), *(np.zeros_like(array) for array in self.wanted)]

    def assert_right(self, module):
        arguments = self.arguments()
        module(*arguments)
        for got, wanted in zip(arguments[len(self.inputs) :], self.wanted, strict=True):
            if wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(got, wanted)
                continue
            tolerance = {"float16": 4e-3, "bfloat16": 4e-2}.get(wanted.dtype.name, 1e-4)
            got, wanted = got.astype("float64"), wanted.astype("float64")
            np.testing.assert_allclose(got, wanted, tolerance, tolerance * np.abs(wanted).max(initial=0))

    def check(self, target, device=None, choices=None):
        sch, _ = stratir._autoschedule.schedule_with(self.program, target, choices or {})
        module = stratir.build(sch, target, device=device)
        self.assert_right(module)
        return module


class Builder:
    """In a shape, a string such as "37" is a symbolic size that has that value in the call."""

    def __init__(self, index_type="int32"):
        self.tensors, self.arrays, self.sizes = [], [], {}
        self.index_type = index_type
        self.random = np.random.default_rng(0)

    def size(self, given):
        if not isinstance(given, str):
            return given if self.index_type == "int32" else T.int64(given)
        return self.sizes.setdefault(given, te.var(f"n{len(self.sizes)}", self.index_type))

    def input(self, shape, dtype="float32", low=-3, high=4):
        """The tensor, and its values in a type wide enough for a reference."""
        values = self.random.uniform(low, high, [int(size) for size in shape])
        array = np.asarray(values).astype(numpy_type(dtype))
        self.tensors.append(te.placeholder([self.size(size) for size in shape], dtype, f"X{len(self.tensors)}"))
        self.arrays.append(array)
        return self.tensors[-1], array.astype("int64" if "int" in dtype else "float64")

    def case(self, *results):
        program = te.create_prim_func([*self.tensors, *(tensor for tensor, _ in results)])
        wanted = [np.array(values, order="C").astype(numpy_type(tensor.dtype)) for tensor, values in results]
        return Case(program, self.arrays, wanted)


def over(tensor, axes):
    """The shape that is left, the reduce axes, and a function from the axes that are left to the tensor's element."""
    reduced = {axis: te.reduce_axis((0, tensor.shape[axis]), f"k{axis}") for axis in axes}
    shape = [size for axis, size in enumerate(tensor.shape) if axis not in axes]

    def element(kept):
        rest = iter(kept)
        return tensor[tuple(reduced[axis] if axis in axes else next(rest) for axis in range(len(tensor.shape)))]

    return shape, list(reduced.values()), element


def reduced(tensor, axes, name, reducer=te.sum, term=lambda value, kept: value):
    shape, ks, element = over(tensor, axes)
    return te.compute(shape, lambda *i: reducer(term(element(i), i), axis=ks), name=name)


def without(index, axes):
    return tuple(one for axis, one in enumerate(index) if axis not in axes)


def chain(shape, dtype="float32"):
    b = Builder()
    (X, x), (Y, y), (B, bias) = b.input(shape, dtype), b.input(shape, dtype), b.input(shape[-1:], dtype)
    product = te.compute(X.shape, lambda *i: X[i] * Y[i], name="product")
    biased = te.compute(X.shape, lambda *i: product[i] + B[i[-1]], name="biased")
    out = te.compute(X.shape, lambda *i: te.max(biased[i], X[i]), name="out")
    return b.case((out, np.maximum(x * y + bias, x)))


def cast(shape, source, result):
    b = Builder()
    X, x = b.input(shape, source)
    return b.case((te.compute(X.shape, lambda *i: X[i].astype(result), name="out"), x))


def two_results(shape):
    b = Builder()
    X, x = b.input(shape)
    first = te.compute(X.shape, lambda *i: te.exp(X[i]), name="first")
    second = te.compute(X.shape, lambda *i: first[i] * X[i], name="second")
    return b.case((first, np.exp(x)), (second, np.exp(x) * x))


def many_inputs(count):
    b = Builder()
    total, wanted = b.input((9, 20))
    for number in range(1, count):
        X, x = b.input((9, 20))
        total = te.compute(X.shape, lambda i, j, a=total, c=X: a[i, j] + c[i, j], name=f"sum{number}")
        wanted = wanted + x
    return b.case((total, wanted))


def stencil(shape):
    b = Builder()
    X, x = b.input(shape)

    def mean(i, j):
        return X[i + 1, j] + X[i, j + 1] + X[i + 1, j + 1] + X[i + 2, j + 1] + X[i + 1, j + 2]

    out = te.compute((X.shape[0] - 2, X.shape[1] - 2), mean, name="out")
    return b.case((out, x[1:-1, :-2] + x[:-2, 1:-1] + x[1:-1, 1:-1] + x[2:, 1:-1] + x[1:-1, 2:]))


def permute(shape, order, dtype="float32"):
    b = Builder()
    X, x = b.input(shape, dtype, -100, 100)
    source = [order.index(axis) for axis in range(len(order))]
    out = te.compute([X.shape[axis] for axis in order], lambda *i: X[tuple(i[at] for at in source)], name="out")
    return b.case((out, x.transpose(order)))


def reduction(shape, axes, dtype="float32", kind="sum"):
    b = Builder()
    X, x = b.input(shape, dtype)
    total = reduced(X, axes, "total", getattr(te, kind))
    out = te.compute(total.shape, lambda *i: total[i] + total[i], name="out")
    return b.case((out, 2 * getattr(x, kind)(tuple(axes))))


def argmax(shape, axis, compares_indices):
    """Many elements are equal, and the first must win."""
    b = Builder()
    X, x = b.input(shape, "int32", 0, 50)

    def combine(left, right):
        keeps = left[1] >= right[1]
        if compares_indices:
            keeps = te.any(left[1] > right[1], te.all(left[1] == right[1], left[0] < right[0]))
        return T.Select(keeps, left[0], right[0]), T.Select(keeps, left[1], right[1])

    reducer = te.comm_reducer(combine, lambda a, c: (te.const(-1, a), te.min_value(c)))
    kept, ks, element = over(X, [axis])
    where, most = te.compute(kept, lambda *i: reducer((ks[0].var, element(i)), axis=ks), name="best")
    return b.case((where, x.argmax(axis)), (most, x.max(axis)))


def softmax(shape, axis=None, dtype="float32", index_type="int32"):
    b = Builder(index_type)
    X, x = b.input(shape, dtype)
    axes = [len(shape) - 1 if axis is None else axis]
    most = reduced(X, axes, "most", te.max, lambda value, _: value.astype("float32"))
    power = te.compute(X.shape, lambda *i: te.exp(X[i].astype("float32") - most[without(i, axes)]), name="power")
    total = reduced(power, axes, "total")
    out = te.compute(X.shape, lambda *i: (power[i] / total[without(i, axes)]).astype(dtype), name="out")
    return b.case((out, np.exp(x) / np.exp(x).sum(axes[0], keepdims=True)))


def rms_norm(shape, dtype="float32", adds=False, index_type="int32"):
    b = Builder(index_type)
    (X, x), (G, g) = b.input(shape, dtype), b.input(shape[-1:], dtype)
    results = []
    if adds:
        first, (R, r) = X, b.input(shape, dtype)
        X, x = te.compute(X.shape, lambda *i: first[i] + R[i], name="added"), x + r
        results.append((X, x))
    wide = te.compute(X.shape, lambda *i: X[i].astype("float32"), name="wide")
    squares = reduced(wide, [len(shape) - 1], "squares", term=lambda value, _: value * value)
    scale = te.compute(squares.shape, lambda *i: te.rsqrt(squares[i] / int(shape[-1]) + 1e-5), name="scale")
    out = te.compute(X.shape, lambda *i: (wide[i] * scale[i[:-1]]).astype(dtype) * G[i[-1]], name="out")
    return b.case(*results, (out, x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * g))


def layer_norm(shape, axes):
    b = Builder()
    X, x = b.input(shape)
    count = int(np.prod([int(shape[axis]) for axis in axes]))
    total = reduced(X, axes, "total")
    mean = te.compute(total.shape, lambda *i: total[i] / count, name="mean")
    spread = reduced(X, axes, "spread", term=lambda value, i: (value - mean[i]) * (value - mean[i]))

    def normal(*i):
        return (X[i] - mean[without(i, axes)]) * te.rsqrt(spread[without(i, axes)] / count + 1e-5)

    wanted = (x - x.mean(tuple(axes), keepdims=True)) / np.sqrt(x.var(tuple(axes), keepdims=True) + 1e-5)
    return b.case((te.compute(X.shape, normal, name="out"), wanted))


def group_norm(shape, groups):
    """Between two reshapes, with a scale of another type."""
    b = Builder("int64")
    (X, x), (G, g) = b.input(shape), b.input(shape[1:2], "float16")
    n, channels, length = X.shape
    size = shape[1] // groups

    def at(position):
        return X[position // (channels * length) % n, position // length % channels, position % length]

    parts = te.compute((n, groups, size, length), lambda i, j, c, s: at(((i * groups + j) * size + c) * length + s))
    squares = reduced(parts, [2, 3], "squares", term=lambda value, _: value * value)
    scaled = te.compute(parts.shape, lambda *i: parts[i] * te.rsqrt(squares[i[:2]]), name="scaled")
    wide = te.compute(G.shape, lambda c: G[c].astype("float32"), name="wide")
    out = te.compute(X.shape, lambda i, c, s: scaled[i, c // size, c % size, s] * wide[c], name="out")
    rows = x.reshape(len(x), groups, -1)
    return b.case((out, (rows / np.linalg.norm(rows, axis=2, keepdims=True)).reshape(x.shape) * g[:, None]))


def matmul(m, n, k, form="NN", batch=(), dtype="float32", total="float32", index_type="int32"):
    """With a bias and a ReLU. A `T` in `form` transposes that operand."""
    b = Builder(index_type)
    A, a = b.input((*batch, *((k, m) if form[0] == "T" else (m, k))), dtype)
    B, c = b.input((*batch, *((n, k) if form[1] == "T" else (k, n))), dtype)
    D, bias = b.input((n,), total)
    r = te.reduce_axis((0, b.size(k)), "k")

    def product(*i):
        left = A[(*i[:-2], *((r, i[-2]) if form[0] == "T" else (i[-2], r)))]
        right = B[(*i[:-2], *((i[-1], r) if form[1] == "T" else (r, i[-1])))]
        return te.sum(left.astype(total) * right.astype(total), axis=r)

    C = te.compute([b.size(size) for size in (*batch, m, n)], product, name="C")
    out = te.compute(C.shape, lambda *i: te.max(C[i] + D[i[-1]], te.const(0, total)), name="out")
    wanted = (a.swapaxes(-1, -2) if form[0] == "T" else a) @ (c.swapaxes(-1, -2) if form[1] == "T" else c)
    return b.case((out, np.maximum(wanted + bias, 0)))


def quantised(m, n, k, form="NK"):
    """Weights of 4 bits, eight to a word and with a scale for every 32, in the shapes that MLC-LLM gives them."""
    b = Builder("int64")
    X, x = b.input((1, m, k), "float16", -1, 1)
    flip = (lambda pair: pair) if form == "NK" else (lambda pair: pair[::-1])
    (W, w), (S, s) = b.input(flip((n, k // 8)), "uint32", 0, 2**32), b.input(flip((n, k // 32)), "float16", 0, 1)

    def decode(*index):
        j, r = flip(index)
        bits = (W[flip((j, r // 8))] >> (r % 8 * 4).astype("uint32")) & T.uint32(15)
        return (bits.astype("float16") - T.float16(7)) * S[flip((j, r // 32))]

    full = te.compute(flip((b.size(n), b.size(k))), decode, name="decode")
    r = te.reduce_axis((0, b.size(k)), "k")
    C = te.compute(
        (b.size(1), b.size(m), b.size(n)),
        lambda z, i, j: te.sum(X[z, i, r].astype("float32") * full[flip((j, r))].astype("float32"), axis=r),
        name="C",
    )
    out = te.compute(C.shape, lambda *i: C[i].astype("float16"), name="out")
    w, s = (w, s) if form == "NK" else (w.T, s.T)
    weights = ((np.repeat(w, 8, 1) >> np.arange(k) % 8 * 4 & 15) - 7) * np.repeat(s, 32, 1)
    return b.case((out, x @ weights.T))


def perceptron(rows, width):
    """Two products, with a residual that an earlier kernel computes."""
    b = Builder()
    (X, x), (U, u), (V, v) = b.input((rows, width)), b.input((width, 40)), b.input((40, width))
    k, r = te.reduce_axis((0, width), "k"), te.reduce_axis((0, 40), "r")
    doubled = te.compute(X.shape, lambda i, j: X[i, j] * 2, name="doubled")
    up = te.compute((X.shape[0], 40), lambda i, j: te.sum(doubled[i, k] * U[k, j], axis=k), name="up")
    active = te.compute(up.shape, lambda i, j: te.max(up[i, j], 0.0), name="active")
    down = te.compute(X.shape, lambda i, j: te.sum(active[i, r] * V[r, j], axis=r), name="down")
    out = te.compute(X.shape, lambda i, j: down[i, j] + doubled[i, j], name="out")
    return b.case((out, np.maximum(2 * x @ u, 0) @ v + 2 * x))


def padded(X, layout, fill):
    ys, xs = layout.index("H"), layout.index("W")

    def element(*i):
        inside = te.all(i[ys] >= 1, i[ys] <= X.shape[ys], i[xs] >= 1, i[xs] <= X.shape[xs])
        return te.if_then_else(inside, X[tuple(one - (axis in (ys, xs)) for axis, one in enumerate(i))], fill)

    return te.compute([size + 2 * (axis in (ys, xs)) for axis, size in enumerate(X.shape)], element, name="padded")


def window(layout, n, channels, side, filters=None, groups=1, stride=1):
    """A padded 3 by 3 convolution, or without `filters` a max pool."""
    b = Builder()

    def arranged(*nchw):
        return tuple(nchw["NCHW".index(letter)] for letter in layout)

    X, x = b.input(arranged(n, channels, side, side))
    fill = 0.0 if filters else -100.0
    P = padded(X, layout, fill)
    x = np.pad(
        x.transpose([layout.index(letter) for letter in "NCHW"]), [(0, 0)] * 2 + [(1, 1)] * 2, constant_values=fill
    )
    patches = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))[:, :, ::stride, ::stride]
    depth, size = channels // groups, patches.shape[2]
    rc, ry, rx = te.reduce_axis((0, depth), "rc"), te.reduce_axis((0, 3), "ry"), te.reduce_axis((0, 3), "rx")
    if filters:
        W, w = b.input((filters, depth, 3, 3) if layout == "NCHW" else (3, 3, depth, filters))
        w = (w if layout == "NCHW" else w.transpose(3, 2, 0, 1)).reshape(groups, -1, depth, 3, 3)
        wanted = np.einsum("ngcyxij,gfcij->ngfyx", patches.reshape(-1, groups, depth, size, size, 3, 3), w)
    else:
        wanted = patches.max((4, 5))

    def element(*index):
        i, f, y, z = (index[layout.index(letter)] for letter in "NCHW")
        if not filters:
            return te.max(P[arranged(i, f, y * stride + ry, z * stride + rx)], axis=[ry, rx])
        value = P[
            arranged(i, f // (filters // groups) * depth + rc if groups > 1 else rc, y * stride + ry, z * stride + rx)
        ]
        return te.sum(value * (W[f, rc, ry, rx] if layout == "NCHW" else W[ry, rx, rc, f]), axis=[rc, ry, rx])

    C = te.compute(arranged(b.size(n), filters or channels, size, size), element, name="C")
    out = te.compute(C.shape, lambda *i: te.max(C[i], 0.0), name="out")
    wanted = np.maximum(wanted, 0).reshape(int(n), -1, size, size)
    return b.case((out, wanted.transpose(arranged(0, 1, 2, 3))))


def take(count, width):
    b = Builder("int64")
    (W, w), (I, at) = b.input((50, width), "float16"), b.input((count,), "int32", 0, 50)
    return b.case((te.compute((I.shape[0], W.shape[1]), lambda i, j: W[I[i], j], name="out"), w[at]))


def rotary(length, heads, width):
    b = Builder("int64")
    X, x = b.input((1, length, heads, width), "float16")
    half = width // 2

    def element(z, s, h, d):
        angle = s.astype("float32") / te.power(10000.0, (d % half * 2).astype("float32") / width)
        other = te.if_then_else(d < half, -X[z, s, h, d + half], X[z, s, h, d - half])
        return (te.cos(angle) * X[z, s, h, d].astype("float32") + te.sin(angle) * other.astype("float32")).astype(
            "float16"
        )

    angle = np.arange(int(length))[:, None, None] / 10000.0 ** (np.arange(width) % half * 2 / width)
    wanted = np.cos(angle) * x + np.sin(angle) * np.concatenate([-x[..., half:], x[..., :half]], -1)
    return b.case((te.compute(X.shape, element, name="out"), wanted))
