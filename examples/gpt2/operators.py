"""GPT-2's operators as tensor expressions. None has a schedule: `stratir.autoschedule` writes them.

`rows` is the number of new tokens: a variable for the prompt, and 1 for decoding. `total` counts the cached ones too.
"""

import math

import numpy as np

from stratir import te
from stratir.script import T


def panel_for(target):
    """The columns in a panel of weights: on a CPU those of a register tile, so that a tile reads its panel densely."""
    return 3 * target.vector_bytes // 4 if target.kind == "cpu" and target.vector_bytes < 64 else 64


def panel_width(columns, panel):
    """A matrix has whole panels. Two registers in place of three make nearly as good a tile."""
    return max(math.gcd(columns, panel), math.gcd(columns, 2 ** int(math.log2(panel))))


def in_panels(matrix, panel):
    """Lay [depth, columns] out as [panels, depth, panel], so that a matmul reads its weights in the order they lie."""
    depth, columns = matrix.shape
    return np.ascontiguousarray(matrix.reshape(depth, -1, panel_width(columns, panel)).transpose(1, 0, 2))


def _weights(depth, columns, panel, name="weight"):
    width = panel_width(columns, panel)
    return te.placeholder((columns // width, depth, width), name=name)


def _product(x, weight, name="product"):
    panels, depth, panel = weight.shape
    k = te.reduce_axis((0, depth), name="k")
    shape = (x.shape[0], panels * panel)
    return te.compute(shape, lambda i, j: te.sum(x[i, k] * weight[j // panel, k, j % panel], axis=k), name=name)


def _gelu(x):
    # 0.5 * (1 + tanh(u)) is sigmoid(2 * u), which costs less.
    return x * te.sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))


def embed(config, rows, piece_sizes, panel):
    """The table of tokens comes in pieces, laid out for `project`."""
    tokens, total = te.placeholder((rows,), "int32", name="tokens"), te.var("total")
    pieces = [_weights(config.width, size, panel, f"piece_{index}") for index, size in enumerate(piece_sizes)]
    places = te.placeholder((config.positions, config.width), name="places")

    def look_up(token, j, index=0):
        found = pieces[index][token // panel, j, token % panel]
        if index == len(pieces) - 1:
            return found
        return te.if_then_else(token < piece_sizes[index], found, look_up(token - piece_sizes[index], j, index + 1))

    x = te.compute((rows, config.width), lambda i, j: look_up(tokens[i], j) + places[total - rows + i, j], name="x")
    return te.create_prim_func([tokens, total, places, *pieces, x])


def normalize(config, rows, only_last=False):
    width = config.width
    x = te.placeholder((rows, width), name="x")
    gain, bias = te.placeholder((width,), name="gain"), te.placeholder((width,), name="bias")
    count, first = (1, rows - 1) if only_last else (rows, 0)
    j, k = te.reduce_axis((0, width), name="j"), te.reduce_axis((0, width), name="k")
    total = te.compute((count,), lambda i: te.sum(x[first + i, j], axis=j), name="total")

    def centred(i, column):
        return x[first + i, column] - total[i] * (1 / width)

    squares = te.compute((count,), lambda i: te.sum(centred(i, k) * centred(i, k), axis=k), name="squares")
    scale = te.compute((count,), lambda i: te.rsqrt(squares[i] * (1 / width) + config.epsilon), name="scale")
    y = te.compute((count, width), lambda i, j: centred(i, j) * scale[i] * gain[j] + bias[j], name="y")
    return te.create_prim_func([x, gain, bias, y])


def linear(rows, depth, columns, panel, gelu=False, residual=False):
    x, weight = te.placeholder((rows, depth), name="x"), _weights(depth, columns, panel)
    bias = te.placeholder((columns,), name="bias")
    skipped = [te.placeholder((rows, columns), name="skipped")] if residual else []
    product = _product(x, weight)

    def finish(i, j):
        value = _gelu(product[i, j] + bias[j]) if gelu else product[i, j] + bias[j]
        return value + skipped[0][i, j] if residual else value

    return te.create_prim_func([x, weight, bias, *skipped, te.compute((rows, columns), finish, name="y")])


def project(config, size, panel):
    """The logits of one piece of the vocabulary."""
    x, piece = te.placeholder((1, config.width), name="x"), _weights(config.width, size, panel)
    return te.create_prim_func([x, piece, _product(x, piece, "logits")])


def cache_shapes(config, panel):
    """Keys lie in panels of positions, as weights do in panels of columns."""
    size = config.width // config.heads
    return (config.heads, -(-config.positions // panel), size, panel), (config.heads, config.positions, size)


def remember(config, rows, panel):
    """Adds the new keys and values to the cache. A tensor expression defines a whole tensor, so this is a script."""
    heads, width, size = config.heads, config.width, config.width // config.heads
    keys_shape, values_shape = cache_shapes(config, panel)

    @T.prim_func
    def remember(
        mixed: T.Buffer((rows, 3 * width), "float32"),
        total: T.int32,
        keys: T.Buffer(keys_shape, "float32"),
        values: T.Buffer(values_shape, "float32"),
    ):
        T.func_attr({"tirx.noalias": True})
        for axes in T.grid(heads, rows, size):
            with T.sblock("remember"):
                h, i, d = T.axis.remap("SSS", axes)
                keys[h, (total - rows + i) // panel, d, (total - rows + i) % panel] = mixed[i, width + h * size + d]
                values[h, total - rows + i, d] = mixed[i, 2 * width + h * size + d]

    return remember


def attend(config, rows, panel):
    heads, size = config.heads, config.width // config.heads
    mixed, total = te.placeholder((rows, 3 * config.width), name="mixed"), te.var("total")
    keys_shape, values_shape = cache_shapes(config, panel)
    keys, values = te.placeholder(keys_shape, name="keys"), te.placeholder(values_shape, name="values")
    # Scores are made for whole panels of keys. The mask that hides later tokens also hides the rest of the last panel.
    span = (total + panel - 1) // panel * panel
    square, d = (heads, rows, span), te.reduce_axis((0, size), name="d")

    def dot(h, i, j):
        return te.sum(mixed[i, h * size + d] * keys[h, j // panel, d, j % panel], axis=d)

    def if_seen(i, j, value, otherwise):
        return te.if_then_else(j <= total - rows + i, value, otherwise)

    def power(h, i, j):
        # Shares below the floor count for nothing, and arithmetic on denormal ones is very slow on a CPU.
        return if_seen(i, j, te.exp(te.max((dots[h, i, j] - peak[h, i]) * size**-0.5, -60.0)), 0.0)

    a, b, c = (te.reduce_axis((0, end), name="j") for end in (span, span, total))
    dots, lowest = te.compute(square, dot, name="dots"), te.min_value("float32")
    peak = te.compute((heads, rows), lambda h, i: te.max(if_seen(i, a, dots[h, i, a], lowest), axis=a), name="peak")
    powers = te.compute(square, power, name="powers")
    mass = te.compute((heads, rows), lambda h, i: te.sum(powers[h, i, b], axis=b), name="mass")
    shares = te.compute(square, lambda h, i, j: powers[h, i, j] / mass[h, i], name="shares")
    sums = te.compute(
        (heads, rows, size), lambda h, i, e: te.sum(shares[h, i, c] * values[h, c, e], axis=c), name="sums"
    )
    y = te.compute((rows, config.width), lambda i, j: sums[j // size, i, j % size], name="y")
    return te.create_prim_func([mixed, total, keys, values, y])


def all_operators(config, rows, piece_sizes, panel):
    width, inner = config.width, config.inner_width
    return {
        "embed": embed(config, rows, piece_sizes, panel),
        "normalize": normalize(config, rows),
        "mix": linear(rows, width, 3 * width, panel),
        "remember": remember(config, rows, panel),
        "attend": attend(config, rows, panel),
        "merge": linear(rows, width, width, panel, residual=True),
        "expand": linear(rows, width, inner, panel, gelu=True),
        "contract": linear(rows, inner, width, panel, residual=True),
        "normalize_last": normalize(config, rows, only_last=True),
    }
