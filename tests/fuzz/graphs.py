"""Random graphs of operators as tensor expressions, which `autoschedule` schedules anew for each target.

Every value is a small whole number, so any order of summation gives the same result in floats too.
"""

import functools
import math
import random
from dataclasses import dataclass

import numpy as np

from fuzz.programs import Case
from stratir import te
from stratir._autoschedule import schedule_with

EXTENTS = [4, 1, 2, 3, 7, 8, 16, 19, 32, 33, 48, 64, 100, 128, 257, 1024, 2500]
MOST_ELEMENTS, MOST_STEPS = 20_000, 150_000
EXACT_UP_TO = {"float32": 2**24, "int32": 2**30, "float16": 2**11, "int8": 127, "float64": 2**30}


@dataclass(frozen=True)
class Node:
    tensor: te.Tensor
    sizes: tuple[int, ...]  # In this run.
    bound: int

    @property
    def shape(self):
        return tuple(self.tensor.shape)

    @property
    def dtype(self):
        return str(self.tensor.dtype)

    @property
    def axes(self):
        """Each as (extent, its size in this run)."""
        return list(zip(self.shape, self.sizes, strict=True))


def is_fixed(extent):
    return str(extent).removeprefix("T.int64(").rstrip(")").isdigit()


def points_of(axes):
    return math.prod(size for _, size in axes)


class Graph:
    def __init__(self, choices):
        self.c, self.inputs, self.nodes = choices, [], []
        self.dtype = choices.pick(["float32", "int32", "float32", "float16", "int8", "float64"])
        axes = []
        for _ in range(choices.between(1, 4)):
            axes.append(self.axis(MOST_ELEMENTS // points_of(axes), symbolic=True))
        self.placeholder(axes)
        node = self.inputs[0]
        operators = [self.map, self.combine, self.transpose, self.reshape, self.slice, self.pad, self.join, self.gather]
        operators += [self.reduce, self.reduce, self.normalise, self.argmax, self.window, self.convolve]
        operators += [self.contract] * 4
        for _ in range(choices.between(1, 5)):
            node = choices.pick(operators)(node if choices.chance(85) else choices.pick([node, *self.nodes])) or node
        node = node if self.nodes else self.map(node)
        self.outputs = [other for other in self.nodes if other is node or choices.chance(12)]

    def axis(self, most, symbolic=False):
        size = self.c.pick([extent for extent in EXTENTS if extent <= max(most, 1)])
        return (te.var(f"n{len(self.c.made)}") if symbolic and self.c.chance(20) else size), size

    def placeholder(self, axes, dtype=None):
        tensor = te.placeholder([extent for extent, _ in axes], dtype or self.dtype, name=f"X{len(self.inputs)}")
        self.inputs.append(Node(tensor, tuple(size for _, size in axes), 3))
        return self.inputs[-1]

    def compute(self, axes, bound, element):
        made = te.compute([extent for extent, _ in axes], element, name=f"B{len(self.nodes)}")
        tensor = made[0] if isinstance(made, tuple | list) else made
        self.nodes.append(Node(tensor, tuple(size for _, size in axes), bound))
        return self.nodes[-1]

    def small(self, node):
        """The node, or one made from it whose values are at most 30."""
        if node.bound <= 30:
            return node
        return self.compute(node.axes, 3, lambda *i: (node.tensor[i].astype("int32") % 7 - 3).astype(self.dtype))

    def accumulator(self, node, bound):
        """A type in which sums of the node's elements are exact up to `bound`."""
        if bound <= EXACT_UP_TO[node.dtype] and self.c.chance(50):
            return node.dtype
        return "float32" if node.dtype.startswith("float") and bound <= 2**24 else "int32"

    def reduce_axes(self, axes):
        return [te.reduce_axis((0, extent), name=f"k{at}") for at, (extent, _) in enumerate(axes)]

    def map(self, node):
        node, dtype = self.small(node), self.c.pick([self.dtype, "float32", "int32"])
        forms = [
            lambda x, i: x + x,
            lambda x, i: te.if_then_else(x > 0, x, x - x),
            lambda x, i: x + (i[-1] % 3).astype(dtype),
        ]
        form = self.c.pick(forms)
        return self.compute(node.axes, 2 * node.bound + 2, lambda *i: form(node.tensor[i].astype(dtype), i))

    def combine(self, node):
        """With a residual, or with an input that is broadcast."""
        node = self.small(node)
        alike = [other for other in self.inputs + self.nodes if str(other.axes) == str(node.axes)]
        kept = [at for at in range(len(node.axes)) if self.c.chance(50)] or [len(node.axes) - 1]
        if self.c.chance(50):
            other, kept = self.small(self.c.pick(alike)), range(len(node.axes))
        else:
            other = self.placeholder([node.axes[at] for at in kept])
        return self.compute(
            node.axes,
            node.bound + other.bound,
            lambda *i: node.tensor[i] - other.tensor[tuple(i[at] for at in kept)].astype(node.dtype),
        )

    def transpose(self, node):
        order = self.c.shuffled(range(len(node.axes)))
        axes = [node.axes[at] for at in order]
        return self.compute(axes, node.bound, lambda *i: node.tensor[tuple(i[order.index(at)] for at in range(len(i)))])

    def reshape(self, node):
        """Splits an axis, or joins it to the next."""
        at = self.c.below(len(node.axes))
        before, (extent, size), after = node.axes[:at], node.axes[at], node.axes[at + 1 :]
        factors = [factor for factor in (2, 3, 4, 8) if size % factor == 0 and is_fixed(extent)]
        if factors and len(node.axes) < 4 and self.c.chance(50):
            f = self.c.pick(factors)
            axes = [*before, (size // f, size // f), (f, f), *after]
            return self.compute(
                axes, node.bound, lambda *i: node.tensor[(*i[:at], i[at] * f + i[at + 1], *i[at + 2 :])]
            )
        if not after or not is_fixed(after[0][0]) or not is_fixed(extent):
            return None
        f = after[0][1]
        axes = [*before, (size * f, size * f), *after[1:]]
        return self.compute(axes, node.bound, lambda *i: node.tensor[(*i[:at], i[at] // f, i[at] % f, *i[at + 1 :])])

    def along_one_axis(self, node, resize, element):
        """`element` gets a reader along the axis, the index on it, and its old size. The axis has a fixed size."""
        fixed = [at for at, extent in enumerate(node.shape) if is_fixed(extent)]
        if not fixed:
            return None
        at = self.c.pick(fixed)
        size = resize(node.sizes[at])
        if size < 1 or points_of(node.axes) // node.sizes[at] * size > 2 * MOST_ELEMENTS:
            return None

        def body(*i):
            return element(lambda index: node.tensor[(*i[:at], index, *i[at + 1 :])], i[at], node.sizes[at])

        return self.compute([*node.axes[:at], (size, size), *node.axes[at + 1 :]], node.bound, body)

    def slice(self, node):
        start, step, backwards = self.c.below(3), self.c.between(1, 3), self.c.chance(20)
        return self.along_one_axis(
            node,
            lambda size: (size - start) // step,
            lambda read, i, size: read(size - 1 - i * step if backwards else start + i * step),
        )

    def pad(self, node):
        low, high, fill = self.c.below(3), self.c.below(3), te.const(self.c.below(2), node.dtype)
        return self.along_one_axis(
            node,
            lambda size: low + size + high,
            lambda read, i, size: te.if_then_else(te.all(i >= low, i < low + size), read(i - low), fill),
        )

    def join(self, node):
        return self.along_one_axis(
            node, lambda size: 2 * size, lambda read, i, size: te.if_then_else(i < size, read(i), -read(i - size))
        )

    def gather(self, node):
        count = self.axis(64)
        places = self.placeholder([count], "int32").tensor
        return self.along_one_axis(node, lambda _: count[1], lambda read, i, size: read((places[i] + i) % size))

    def window(self, node):
        width, step = self.c.between(2, 3), self.c.between(1, 2)
        k = te.reduce_axis((0, width), name="w")
        return self.along_one_axis(
            node, lambda size: (size - width) // step + 1, lambda read, i, size: te.max(read(i * step + k), axis=k)
        )

    def reduced_axes(self, node):
        return [at for at in range(len(node.axes)) if self.c.chance(25)] or [len(node.axes) - 1]

    def reduce(self, node, reduced=None):
        """Gives one axis of extent 1 where none is left."""
        node = self.small(node)
        reduced = reduced or self.reduced_axes(node)
        ks = self.reduce_axes([node.axes[at] for at in reduced])
        kept = [at for at in range(len(node.axes)) if at not in reduced]
        bound = node.bound * points_of([node.axes[at] for at in reduced])
        dtype, reducer = self.accumulator(node, bound), self.c.pick([te.sum, te.max, te.min, te.sum])
        is_masked = reducer is te.sum and self.c.chance(15)

        def element(*i):
            at = dict(zip(kept, i, strict=False)) | dict(zip(reduced, ks, strict=True))
            term = node.tensor[tuple(at[axis] for axis in sorted(at))].astype(dtype)
            return reducer(term, axis=ks, where=ks[0] >= i[0] if is_masked else None)

        return self.compute([node.axes[at] for at in kept] or [(1, 1)], bound, element)

    def normalise(self, node):
        """As a softmax or a norm does: a row's statistic goes back to each of its elements."""
        node = self.small(node)
        reduced = self.reduced_axes(node)
        total = self.reduce(node, reduced)
        total = self.small(total) if self.c.chance(50) or total.dtype in ("int8", "float16") else total
        kept = [at for at in range(len(node.axes)) if at not in reduced]
        return self.compute(
            node.axes,
            node.bound + total.bound,
            lambda *i: node.tensor[i].astype(total.dtype) - total.tensor[tuple(i[at] for at in kept) or 0],
        )

    def argmax(self, node):
        def better(x, y):
            keeps = te.any(x[1] > y[1], te.all(x[1] == y[1], x[0] < y[0]))
            return tuple(te.if_then_else(keeps, a, b) for a, b in zip(x, y, strict=True))

        reducer = te.comm_reducer(better, lambda index, value: (te.const(-1, index), te.min_value(value)))
        (k,), rank = self.reduce_axes(node.axes[-1:]), len(node.axes)
        return self.compute(
            node.axes[:-1] or [(1, 1)],
            node.sizes[-1],
            lambda *i: reducer((k, node.tensor[(*i[: rank - 1], k)]), axis=k),
        )

    def contract(self, node):
        """A matmul or a GEMV over one or two axes, perhaps batched, with the operands' axes in any order."""
        c, node = self.c, self.small(node)
        rank = len(node.axes)
        summed = sorted({rank - 1 if c.chance(60) else c.below(rank) for _ in range(2 if c.chance(15) else 1)})
        kept = [at for at in range(rank) if at not in summed]
        batch = kept[: c.below(2) if len(kept) > 1 else 0]
        most = min(MOST_STEPS // points_of(node.axes), MOST_ELEMENTS // points_of([node.axes[at] for at in kept]))
        columns = [self.axis(most, symbolic=True)] if not kept or c.chance(85) else []
        order = batch + c.shuffled([*summed, *[rank] * len(columns)])
        other = self.placeholder([[*node.axes, *columns][at] for at in order])
        ks = self.reduce_axes([node.axes[at] for at in summed])
        bound = 3 * node.bound * points_of([node.axes[at] for at in summed])
        dtype = self.accumulator(node, bound)

        def element(*i):
            at = dict(zip([*kept, rank], i, strict=False)) | dict(zip(summed, ks, strict=True))
            left = node.tensor[tuple(at[axis] for axis in range(rank))]
            return te.sum(left.astype(dtype) * other.tensor[tuple(at[axis] for axis in order)].astype(dtype), axis=ks)

        return self.compute([node.axes[at] for at in kept] + columns, bound, element)

    def convolve(self, node):
        """Over up to two axes that follow the channels' or come before it, and perhaps for each channel alone."""
        c, node = self.c, self.small(node)
        rank = len(node.axes)
        channel = c.pick([max(rank - 3, 0), rank - 1])
        sliding = [at for at in range(rank) if at != channel and is_fixed(node.shape[at])][-2:]
        width, step, dilation, padding = c.between(1, 3), c.between(1, 2), c.between(1, 2), c.below(2)
        axes = list(node.axes)
        for at in sliding:
            axes[at] = ((node.sizes[at] + 2 * padding - (width - 1) * dilation - 1) // step + 1,) * 2
        if not sliding or min(size for _, size in axes) < 1:
            return None
        window, is_depthwise = [(width, width)] * len(sliding), c.chance(30)
        if not is_depthwise:
            most = MOST_ELEMENTS * node.sizes[channel] // points_of(axes)
            axes[channel] = self.axis(min(most, MOST_STEPS // points_of(axes + window)))
        summed = window if is_depthwise else [*window, node.axes[channel]]
        weights, ks = self.placeholder([axes[channel], *summed]).tensor, self.reduce_axes(summed)
        bound = 3 * node.bound * points_of(summed)
        dtype = self.accumulator(node, bound)

        def padded_element(*i):
            inside = te.all(*(te.all(i[at] >= 1, i[at] <= node.sizes[at]) for at in sliding))
            moved = tuple(index - 1 if at in sliding else index for at, index in enumerate(i))
            return te.if_then_else(inside, node.tensor[moved], te.const(0, node.dtype))

        wider = [(size + 2,) * 2 if at in sliding else (extent, size) for at, (extent, size) in enumerate(node.axes)]
        source = self.compute(wider, node.bound, padded_element) if padding else node

        def element(*i):
            place = list(i)
            for at, k in zip(sliding, ks, strict=False):
                place[at] = i[at] * step + k * dilation
            place[channel] = i[channel] if is_depthwise else ks[-1]
            return te.sum(source.tensor[tuple(place)].astype(dtype) * weights[(i[channel], *ks)].astype(dtype), axis=ks)

        return self.compute(axes, bound, element)


def automatic_schedule(function, seed, kind):
    """With the default decisions for seed 0, and otherwise with some of them changed as a tuner would."""
    schedule, knobs = schedule_with(function, kind, {})
    if seed:
        rng = random.Random(seed)
        choices = {name: rng.choice(options) for name, options, _ in knobs if rng.random() < 0.5}
        schedule, _ = schedule_with(function, kind, choices)
    return schedule.mod["main"]


def scheduled_automatically(choices):
    graph = Graph(choices)
    function = te.create_prim_func([node.tensor for node in graph.inputs + graph.outputs])
    rng = np.random.default_rng(0)
    arguments = [rng.integers(-3, 4, node.sizes).astype(node.dtype) for node in graph.inputs]
    arguments += [np.full(node.sizes, 7, node.dtype) for node in graph.outputs]
    seed = choices.below(1000) if choices.chance(40) else 0
    text = f"{function.script()}\n# sizes {[node.sizes for node in graph.inputs]}, knobs from the seed {seed}\n"
    form = functools.cache(functools.partial(automatic_schedule, function, seed))
    return Case(text, function, None, None, arguments, schedule=form)
