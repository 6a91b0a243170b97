"""Operators in `te`, each from tensors to a tensor or a list of them, and seeded graphs of those."""

import math

import numpy as np

from stratir import te
from stratir.script import T


def elementwise(function, x, name="map"):
    return te.compute(x.shape, lambda *at: function(x(*at)), name)


def without(at, axes):
    return [index for place, index in enumerate(at) if place not in axes]


def reduce(reducer, x, axes, term=None, name="reduced"):
    """`term` takes the element, its indices and those of the result."""
    runs = {axis: te.reduce_axis((0, x.shape[axis]), f"k{axis}") for axis in axes}

    def result(*row):
        rest = iter(row)
        at = [runs[axis] if axis in runs else next(rest) for axis in range(x.ndim)]
        return reducer(term(x(*at), at, row) if term else x(*at), list(runs.values()))

    return te.compute(without(x.shape, axes), result, name)


def by_row(function, x, axes, *values, name="rowwise"):
    return te.compute(x.shape, lambda *at: function(x(*at), *(value(*without(at, axes)) for value in values)), name)


def count_of(x, axes):
    return math.prod((x.shape[axis] for axis in axes), start=T.int32(1)).astype(x.dtype)


def softmax(x, axes):
    powers = by_row(lambda value, peak: te.exp(value - peak), x, axes, reduce(te.max, x, axes))
    return by_row(lambda value, total: value / total, powers, axes, reduce(te.sum, powers, axes))


def log_softmax(x, axes):
    peak = reduce(te.max, x, axes)
    total = reduce(te.sum, x, axes, lambda value, _, row: te.exp(value - peak(*row)))
    return by_row(lambda value, peak, total: value - peak - te.log(total), x, axes, peak, total)


def normalized(x, axes, mean, variance):
    return by_row(lambda value, mean, variance: (value - mean) / te.sqrt(variance + 0.1), x, axes, mean, variance)


def layer_norm(x, axes):
    mean = elementwise(lambda total: total / count_of(x, axes), reduce(te.sum, x, axes))
    centred = by_row(lambda value, mean: value - mean, x, axes, mean)
    squares = reduce(te.sum, elementwise(lambda value: value * value, centred), axes)
    return normalized(x, axes, mean, elementwise(lambda total: total / count_of(x, axes), squares))


def _from_moments(x, axes, total, squares):
    mean = elementwise(lambda value: value / count_of(x, axes), total)
    variance = te.compute(mean.shape, lambda *at: squares(*at) / count_of(x, axes) - mean(*at) * mean(*at))
    return normalized(x, axes, mean, variance)


def layer_norm_of_siblings(x, axes):
    return _from_moments(x, axes, reduce(te.sum, x, axes), reduce(te.sum, x, axes, lambda value, *_: value * value))


def layer_norm_of_a_pair(x, axes):
    both = te.comm_reducer(lambda a, b: (a[0] + b[0], a[1] + b[1]), lambda *_: (0, 0))
    return _from_moments(x, axes, *reduce(both, x, axes, lambda value, *_: (value, value * value)))


def added_rms_norm(x, axes):
    """Its first result stands in the middle of the row's work."""
    added = elementwise(lambda value: value + 0.5, x, "added")
    squares = reduce(te.sum, added, axes, lambda value, *_: value * value)
    return [added, by_row(lambda value, total: value * te.rsqrt(total + 0.1), added, axes, squares)]


def argmax(x, axes, compares_indices=True):
    def combine(a, b):
        keeps = te.any(a[1] > b[1], te.all(a[1] == b[1], a[0] < b[0])) if compares_indices else a[1] >= b[1]
        return T.Select(keeps, a[0], b[0]), T.Select(keeps, a[1], b[1])

    best = te.comm_reducer(combine, lambda _, dtype: (-1, T.min_value(dtype)))

    def term(value, at, _):
        return sum(at[axis] * 1000**power for power, axis in enumerate(reversed(axes[-2:]))).astype("int32"), value

    return elementwise(lambda index: index + 0, reduce(best, x, axes[-2:], term)[0])


def first_argmax(x, axes):
    return argmax(x, axes, compares_indices=False)


def total(x, axes):
    return reduce(te.sum, x, axes)


def energy(x, axes):
    """Unlike a plain sum it cannot cancel, so its order hardly matters."""
    return reduce(te.sum, x, axes, lambda value, *_: value * value)


def peak(x, axes):
    return reduce(te.max, x, axes)


def gelu(x, _=None):
    return elementwise(lambda value: 0.5 * value * (1 + te.erf(value / math.sqrt(2))), x)


def permute(x, order):
    return te.compute([x.shape[axis] for axis in order], lambda *at: x(*(at[order.index(i)] for i in range(x.ndim))))


def to_the_end(x, axes):
    return permute(x, [*without(range(x.ndim), axes), *reversed(axes)])


def merge_last_axes(x, _=None):
    if x.ndim < 2:
        return gelu(x)
    width = x.shape[-1]
    return te.compute([*x.shape[:-2], x.shape[-2] * width], lambda *at: x(*at[:-1], at[-1] // width, at[-1] % width))


def pad(x, axes):
    def element(*at):
        inside = te.all(*(te.all(at[axis] >= 1, at[axis] <= x.shape[axis]) for axis in axes))
        value = x(*(index - (axis in axes) for axis, index in enumerate(at)))
        return te.if_then_else(inside, value, T.Cast(x.dtype, 0))

    return te.compute([size + 2 * (axis in axes) for axis, size in enumerate(x.shape)], element, "padded")


def blur(x, axes):
    x = pad(x, axes)
    for along in axes:
        shape = [size - 2 * (axis == along) for axis, size in enumerate(x.shape)]

        def element(*at, x=x, along=along):
            return sum(x(*at[:along], at[along] + step, *at[along + 1 :]) for step in range(3)) * 0.25

        x = te.compute(shape, lambda *at, element=element: element(*at), "blurred")
    return x


def max_pool(x, axes, stride=2):
    x, window = pad(x, axes), {axis: te.reduce_axis((0, 3), f"r{axis}") for axis in axes}
    shape = [(size - 3) // stride + 1 if axis in axes else size for axis, size in enumerate(x.shape)]

    def element(*at):
        place = (index * stride + window[axis] if axis in axes else index for axis, index in enumerate(at))
        return te.max(x(*place), list(window.values()))

    return te.compute(shape, element, "pooled")


def self_product(x, _=None):
    """Each row against each other."""
    if x.ndim < 2:
        return gelu(x)
    k = te.reduce_axis((0, x.shape[-1]), "k")
    return te.compute([*x.shape[:-1], x.shape[-2]], lambda *at: te.sum(x(*at[:-1], k) * x(*at[:-2], at[-1], k), k))


def attention(x, _=None, causal=False, group=1):
    """Of the rows of `x` on themselves. `group` heads share their keys and values."""
    *heads, length, width = x.shape
    d, j = te.reduce_axis((0, width), "d"), te.reduce_axis((0, length), "j")

    def shared(at, *place):
        return x(*at[:-3], at[-3] // group, *place) if group > 1 else x(*at[:-2], *place)

    scores = te.compute(
        [*heads, length, length], lambda *at: te.sum(x(*at[:-1], d) * shared(at, at[-1], d), d), "scores"
    )
    masked = te.compute(scores.shape, lambda *at: te.if_then_else(at[-1] <= at[-2], scores(*at), -math.inf), "masked")
    weights = softmax(masked if causal else scores, [x.ndim - 1])
    return te.compute(x.shape, lambda *at: te.sum(weights(*at[:-1], j) * shared(at, j, at[-1]), j), "attended")


NORMS = [softmax, log_softmax, layer_norm, layer_norm_of_siblings, layer_norm_of_a_pair, added_rms_norm]
MOVES = [to_the_end, merge_last_axes, pad, blur, max_pool]
OPERATORS = [*NORMS, *MOVES, energy, peak, gelu]


def program_of(build, shape, dtype="float32", symbolic=()):
    """The function of one input, with a variable for the size of each axis in `symbolic`."""
    x = te.placeholder(
        [te.var(f"n{axis}") if axis in symbolic else size for axis, size in enumerate(shape)], dtype, "x"
    )
    results = build(x)
    return te.create_prim_func([x, *(results if isinstance(results, list) else [results])])


def random_graph(rng, elements):
    """A function of up to three operators on about that many elements, and the values of its symbolic sizes."""
    rank = int(rng.integers(1, 5))
    shape = [max(1, round(elements**share)) for share in rng.dirichlet(np.full(rank, 0.7))]
    shape = [size // 16 * 16 if size > 16 and rng.random() < 0.4 else size for size in shape]
    symbolic = [axis for axis in range(rank) if rng.random() < 0.4] if rng.random() < 0.4 else []

    def build(x):
        results = []
        for _ in range(rng.integers(1, 4)):
            if x.ndim == 0:
                break
            axes = sorted({int(axis) for axis in rng.integers(0, x.ndim, rng.integers(1, 3))})
            is_small = x.ndim > 1 and not symbolic and int(x.shape[-2]) < 200
            operator = rng.choice(OPERATORS + [self_product] * is_small)
            made = operator(x, [x.ndim - 1] if rng.random() < 0.3 else axes)
            *middle, x = made if isinstance(made, list) else [made]
            results += middle + [x] * (rng.random() < 0.15)
        return results if results and results[-1] is x else [*results, x]

    dtype = "float64" if rng.random() < 0.15 else "float32"
    return program_of(build, shape, dtype, symbolic), {f"n{axis}": shape[axis] for axis in symbolic}
