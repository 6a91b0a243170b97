"""Autoscheduled contractions give NumPy's results, whatever the shape, the layout and the tuner's choices."""

import json
import os

import numpy as np
import pytest

import stratir
from stratir import te
from stratir._autoschedule import schedule_with
from stratir.script import T, from_source

SEEDS = range(*map(int, os.environ.get("STRATIR_CONTRACTION_SEEDS", "0:8").split(":")))
TARGETS = ["cpu", "cpu -num-cores=6", "cpu -mcpu=x86-64"] if os.uname().machine == "x86_64" else ["cpu"]


def small_integers(rng, shape, dtype="float32"):
    """Their sums are exact in any order."""
    return rng.integers(-3, 4, shape).astype(dtype)


def run(sch, inputs, expected, target="cpu"):
    """The result stands between two guards, which an edge that overshoots would overwrite."""
    room = np.full(expected.size + 256, 77, expected.dtype)
    stratir.build(sch, target)(*inputs, room[128:-128].reshape(expected.shape))
    np.testing.assert_array_equal(room[128:-128].reshape(expected.shape), expected, err_msg=str(sch.trace))
    assert (room[:128] == 77).all() and (room[-128:] == 77).all()


def scheduled(program, target="cpu", rng=None):
    """With `rng`, at random values of the knobs. The tile comes first, since the other options depend on it."""
    sch, knobs = schedule_with(program, target, {})
    choices = {}
    for _ in range(2 if rng else 0):
        choices = {name: int(rng.choice(options)) for name, options, _ in knobs} | choices
        sch, knobs = schedule_with(program, target, choices)
        choices = {name: value for name, value in choices.items() if name.endswith("tile")}
    assert "pack_write" in str(sch.trace)
    return sch


def einsum(formula, sizes, symbolic="", dtype="float32", sum_dtype=None, epilogue=False):
    operands, result = formula.split("->")
    extents = {
        name: te.var(name, "int64" if "m" in symbolic else "int32") if name in symbolic else size
        for name, size in sizes.items()
    }
    tensors = [te.placeholder([extents[it] for it in axes], dtype, name=axes.upper()) for axes in operands.split(",")]
    sums = {name: te.reduce_axis((0, extents[name]), name=name) for name in sizes if name not in result}

    def element(*point):
        at = dict(zip(result, point, strict=True)) | sums
        a, b = (tensor[tuple(at[it] for it in tensor.name.lower())].astype(sum_dtype or dtype) for tensor in tensors)
        return te.sum(a * b, axis=list(sums.values()))

    shape = [extents[name] for name in result]
    out = product = te.compute(shape, element, name="product")
    if epilogue:
        tensors.append(bias := te.placeholder(shape[-1:], product.dtype, name="bias"))
        out = te.compute(shape, lambda *point: te.max(product[point] + bias[point[-1]], 0), name="out")
    return te.create_prim_func([*tensors, out])


def check_einsum(sch, formula, sizes, dtype="float32", sum_dtype=None, epilogue=False, target="cpu"):
    rng = np.random.default_rng(1)
    operands, result = formula.split("->")
    inputs = [small_integers(rng, [sizes[it] for it in axes], dtype) for axes in operands.split(",")]
    expected = np.einsum(formula, *(it.astype("float64") for it in inputs), optimize=True)
    if epilogue:
        inputs.append(small_integers(rng, sizes[result[-1]], sum_dtype or dtype))
        expected = np.maximum(expected + inputs[-1], 0)
    run(sch, inputs, expected.astype(sum_dtype or dtype), target)


@pytest.mark.parametrize(
    ("formula", "sizes"),
    [
        ("mk,kn->mn", (61, 150, 1100)),
        ("km,nk->mn", (70, 100, 200)),
        ("mk,kn->mn", (5, 700, 300)),
        ("mk,kn->mn", (203, 3, 130)),
        ("mk,nk->mn", (1, 1003, 300)),
        ("mk,kn->mn", (1, 1003, 300)),
    ],
)
def test_matmuls_with_an_epilogue(formula, sizes):
    sizes = dict(zip("mnk", sizes, strict=True))
    sch = scheduled(einsum(formula, sizes, epilogue=True))
    assert "product =" not in sch.mod.script()
    check_einsum(sch, formula, sizes, epilogue=True)


def test_one_build_serves_all_sizes():
    sch = scheduled(einsum("mk,nk->mn", dict.fromkeys("mnk"), symbolic="mnk"))
    module = stratir.build(sch, "cpu")
    rng = np.random.default_rng(0)
    for m, n, k in [
        (1, 1, 1),
        (0, 5, 3),
        (7, 0, 3),
        (9, 65, 17),
        (400, 150, 33),
        (40, 1, 70),
        (33, 6, 21),
        (13, 49, 1700),
    ]:
        a, b, c = small_integers(rng, (m, k)), small_integers(rng, (n, k)), np.empty((m, n), "float32")
        module(a, b, c)
        np.testing.assert_array_equal(c, a @ b.T)


@pytest.mark.parametrize(("formula", "symbolic"), [("mk,kn->mn", "mn"), ("mk,nk->mn", "n")])
def test_edges_read_nothing_beyond_the_arrays(formula, symbolic):
    sizes = {"m": 3, "n": 21, "k": 37}
    module = stratir.build(scheduled(einsum(formula, sizes, symbolic)), "cpu", device="sim")
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, [sizes[it] for it in axes]) for axes in formula[:5].split(","))
    c = np.empty((3, 21), "float32")
    module(a, b, c)
    np.testing.assert_array_equal(c, np.einsum(formula, a, b))


def test_one_buffer_as_both_operands():
    x, k = te.placeholder((96, 64), name="X"), te.reduce_axis((0, 64))
    sch = scheduled(te.create_prim_func([x, te.compute((96, 96), lambda i, j: te.sum(x[i, k] * x[j, k], axis=k))]))
    assert "pack_read" in str(sch.trace)
    a = small_integers(np.random.default_rng(0), (96, 64))
    run(sch, [a], a @ a.T)


def test_a_sum_of_no_terms_writes_nothing():
    sch = scheduled(einsum("mk,kn->mn", {"m": 4, "n": 16, "k": None}, symbolic="k"))
    run(sch, [np.ones((4, 0), "float32"), np.ones((0, 16), "float32")], np.full((4, 16), 77, "float32"))


@pytest.mark.parametrize(("dtype", "sum_dtype"), [("float64", None), ("float16", "float32"), ("int8", "int32")])
def test_other_types(dtype, sum_dtype):
    formula, sizes = "mk,nk->mn", {"m": 24, "n": 64, "k": 48}
    sch = scheduled(einsum(formula, sizes, dtype=dtype, sum_dtype=sum_dtype))
    check_einsum(sch, formula, sizes, dtype, sum_dtype)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_contractions(seed):
    rng = np.random.default_rng(seed)
    formula = rng.choice(["mk,kn->mn", "bmk,bkn->bmn", "bmk,kn->bmn", "mk,k->m", "mjk,jkn->mn", "bmk,bk->bm"])
    operands, result = formula.split("->")
    shuffled = ["".join(rng.permutation(list(axes))) if rng.random() < 0.4 else axes for axes in operands.split(",")]
    formula = ",".join(shuffled) + "->" + result
    sizes = {
        name: int(rng.choice([1, 2, 3, 5] if name in "bj" else [2, 7, 16, 33, 64, 100, 257, 1030]))
        for name in sorted(set(operands) - {","})
    }
    symbolic, epilogue = [name for name in sizes if rng.random() < 0.2], rng.random() < 0.5
    target = str(rng.choice(TARGETS))
    program = einsum(formula, sizes, symbolic, epilogue=epilogue)
    sch = scheduled(program, target, rng if seed % 2 else None)
    check_einsum(sch, formula, sizes, epilogue=epilogue, target=target)
    again = stratir.Schedule(program)
    stratir.Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), again)
    assert again.mod.script() == sch.mod.script()


def convolution(batch, channels, side, filters, window, stride, dilation, groups, layout):
    """A program with a padding before it and a ReLU after, its inputs, and its result."""
    margin, taken = window // 2 * dilation, channels // groups
    result_side = (side - 1) // stride + 1

    def laid_out(*nchw):
        return tuple(nchw["nchw".index(axis)] for axis in layout)

    def by_name(function):
        return lambda *point: function(**dict(zip(layout, point, strict=True)))

    def padded(n, c, h, w):
        inside = te.all(h >= margin, h < side + margin, w >= margin, w < side + margin)
        return te.if_then_else(inside, x[laid_out(n, c, h - margin, w - margin)], 0.0)

    def element(n, c, h, w):
        channel = c if groups == filters == channels else c // (filters // groups) * taken + rc
        value = image[laid_out(n, channel, h * stride + rh * dilation, w * stride + rw * dilation)]
        return te.sum(value * weights[laid_out(c, rc, rh, rw)], axis=[rc, rh, rw])

    x = te.placeholder(laid_out(batch, channels, side, side), name="X")
    weights = te.placeholder(laid_out(filters, taken, window, window), name="W")
    image = te.compute(laid_out(batch, channels, *[side + 2 * margin] * 2), by_name(padded), name="image")
    rc, rh, rw = (te.reduce_axis((0, size)) for size in (taken, window, window))
    y = te.compute(laid_out(batch, filters, result_side, result_side), by_name(element), name="Y")
    out = te.compute(y.shape, lambda *point: te.max(y[point], 0), name="out")

    rng = np.random.default_rng(2)
    a, b = small_integers(rng, (batch, channels, side, side)), small_integers(rng, (filters, taken, window, window))
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(a, [(0, 0), (0, 0), (margin, margin), (margin, margin)]), [2 * margin + 1] * 2, (2, 3)
    )[:, :, ::stride, ::stride, ::dilation, ::dilation]
    grouped = windows.reshape(batch, groups, taken, *windows.shape[2:]), b.reshape(groups, -1, *b.shape[1:])
    c = np.einsum("ngchwrs,gfcrs->ngfhw", *grouped, optimize=True).reshape(batch, filters, result_side, result_side)
    a, b, c = (np.ascontiguousarray(it.transpose(laid_out(0, 1, 2, 3))) for it in (a, b, np.maximum(c, 0)))
    return te.create_prim_func([x, weights, out]), [a, b], c


@pytest.mark.parametrize(
    "shape",
    [
        (1, 80, 14, 64, 3, 1, 1, 1, "nchw"),
        (2, 3, 33, 12, 5, 2, 1, 1, "nchw"),
        (1, 16, 23, 16, 3, 1, 1, 16, "nhwc"),
        (1, 8, 12, 32, 3, 1, 2, 2, "nhwc"),
    ],
)
def test_convolutions(shape):
    program, inputs, expected = convolution(*shape)
    run(scheduled(program), inputs, expected)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_random_convolutions(seed):
    rng = np.random.default_rng(seed)
    groups = int(rng.choice([1, 1, 3, 20]))
    channels, filters = (groups * (1 if groups == 20 else int(rng.choice([1, 3, 16, 70]))) for _ in range(2))
    batch, side, window, stride, dilation = (
        int(rng.choice(options)) for options in ([1, 2], [5, 7, 14, 19, 40], [1, 3, 5], [1, 1, 2, 3], [1, 1, 2])
    )
    layout, target = str(rng.choice(["nchw", "nhwc"])), str(rng.choice(TARGETS))
    program, inputs, expected = convolution(batch, channels, side, filters, window, stride, dilation, groups, layout)
    run(scheduled(program, target, rng if seed % 4 else None), inputs, expected, target)


@pytest.mark.parametrize("rows", [1, 20])
def test_weights_in_panels_are_read_in_place(rows):
    x, w = te.placeholder((rows, 200), name="X"), te.placeholder((16, 200, 64), name="W")
    k = te.reduce_axis((0, 200))
    y = te.compute((rows, 1000), lambda i, j: te.sum(x[i, k] * w[j // 64, k, j % 64], axis=k), name="Y")
    sch = scheduled(te.create_prim_func([x, w, y]))
    assert "pack_read" not in str(sch.trace)
    rng = np.random.default_rng(3)
    a, b = small_integers(rng, (rows, 200)), small_integers(rng, (16, 200, 64))
    run(sch, [a, b], a @ b.transpose(1, 0, 2).reshape(200, -1)[:, :1000])


def test_weights_are_dequantised_as_they_are_packed():
    x, q = te.placeholder((48, 64), name="X"), te.placeholder((64, 96), "int8", name="Q")
    scale, k = te.placeholder((2, 96), name="scale"), te.reduce_axis((0, 64))
    w = te.compute((64, 96), lambda r, j: q[r, j].astype("float32") * scale[r // 32, j], name="weights")
    y = te.compute((48, 96), lambda i, j: te.sum(x[i, k] * w[k, j], axis=k), name="Y")
    sch = scheduled(te.create_prim_func([x, q, scale, y]))
    assert "weights" not in sch.mod.script()
    rng = np.random.default_rng(4)
    a, b, c = small_integers(rng, (48, 64)), small_integers(rng, (64, 96), "int8"), small_integers(rng, (2, 96))
    run(sch, [a, b, c], a @ (b * np.repeat(c, 32, axis=0)))


def test_a_block_without_an_init_adds_to_its_result():
    @T.prim_func
    def program(A: T.Buffer((30, 40), "float32"), B: T.Buffer((40, 64), "float32"), C: T.Buffer((30, 64), "float32")):
        for i, k, j in T.grid(30, 40, 64):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                C[vi, vj] += A[vi, vk] * B[vk, vj]

    sch = stratir.autoschedule(program)
    assert "vectorize" in str(sch.trace)
    rng = np.random.default_rng(5)
    a, b = small_integers(rng, (30, 40)), small_integers(rng, (40, 64))
    run(sch, [a, b], a @ b + 77)


HEAD = """
@T.prim_func
def main(A: T.Buffer((13, 20), "float32"), B: T.Buffer((20, 37), "float32"), C: T.Buffer((13, 37), "float32")):
"""
SUMS_AMONG_OTHER_STATEMENTS = {
    "a row at a time": """
    for i in range(13):
        for j in range(37):
            C[i, j] = 0.0
        for k, j in T.grid(20, 37):
            C[i, j] += A[i, k] * B[k, j]
        for j in range(37):
            C[i, j] = T.max(C[i, j], 0.0)
""",
    "a scalar": """
    total = T.alloc_buffer((1,), "float32", scope="local")
    for i in range(1, 14):
        for j in range(37):
            total[0] = 0.0
            for k in range(20):
                total[0] += A[i - 1, k] * B[k, j]
            C[i - 1, j] = T.max(total[0], 0.0)
""",
    "blocks": """
    for i, j in T.grid(13, 37):
        with T.sblock("start"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = 0.0
        for k in range(20):
            with T.sblock("sum"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                C[vi, vj] += A[vi, vk] * B[vk, vj]
        with T.sblock("relu"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = T.max(C[vi, vj], 0.0)
""",
}


@pytest.mark.parametrize("form", SUMS_AMONG_OTHER_STATEMENTS)
def test_a_sum_that_shares_its_loops_gets_a_tile(form):
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (13, 20)), small_integers(rng, (20, 37))
    sch = stratir.autoschedule(from_source(HEAD + SUMS_AMONG_OTHER_STATEMENTS[form]))
    assert "sch.unroll" in str(sch.trace) and "sch.vectorize" in str(sch.trace)
    run(sch, [a, b], np.maximum(a @ b, 0))


def test_a_sum_that_starts_from_the_last_one_keeps_its_loops():
    body = """
    for i in range(13):
        for j in range(37):
            C[i, j] = T.if_then_else(i > 0, C[i - 1, j], 0.0)
        for k, j in T.grid(20, 37):
            C[i, j] += A[i, k] * B[k, j]
"""
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (13, 20)), small_integers(rng, (20, 37))
    run(stratir.autoschedule(from_source(HEAD + body)), [a, b], np.cumsum(a @ b, axis=0))


@pytest.mark.parametrize("scaled", [lambda a, b: a * b * 0.25, lambda a, b: a * 0.25 * b, lambda a, b: a * b / 4])
def test_a_scale_is_applied_to_the_finished_sum(scaled):
    A, B, k = te.placeholder((13, 20), name="A"), te.placeholder((20, 37), name="B"), te.reduce_axis((0, 20))
    sch = scheduled(te.create_prim_func([A, B, te.compute((13, 37), lambda i, j: te.sum(scaled(A[i, k], B[k, j]), k))]))
    assert "isolate_sum" in str(sch.trace)
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (13, 20)), small_integers(rng, (20, 37))
    run(sch, [a, b], a @ b / 4)


@pytest.mark.parametrize(("symbolic", "target"), [("bm", "cpu"), ("b", TARGETS[-1]), ("m", "cpu -num-cores=6")])
def test_a_symbolic_batch_of_rows_shares_the_packed_weights(symbolic, target):
    sizes = {"b": 3, "m": 21, "k": 600, "n": 50}
    sch = scheduled(einsum("bmk,kn->bmn", sizes, symbolic), target)
    for values in ({}, {"b": 0, "m": 5}, {"b": 2, "m": 0}, {"b": 1, "m": 1}, {"b": 9, "m": 131}):
        given = {name: value for name, value in values.items() if name in symbolic}
        check_einsum(sch, "bmk,kn->bmn", sizes | given, target=target)


def test_a_window_is_not_unrolled_into_a_tile_that_fills_the_registers():
    X, W = te.placeholder((16, 98), name="X"), te.placeholder((48, 16, 3), name="W")
    c, r = te.reduce_axis((0, 16), name="c"), te.reduce_axis((0, 3), name="r")
    program = te.create_prim_func([X, W, te.compute((96, 48), lambda i, f: te.sum(X[c, i + r] * W[f, c, r], [c, r]))])
    sch, rng = scheduled(program), np.random.default_rng(0)
    if stratir.Target("cpu").vector_bytes == 32:
        assert "#pragma GCC unroll 1\n" in stratir.build(sch).source
    x, w = small_integers(rng, (16, 98)), small_integers(rng, (48, 16, 3))
    run(sch, [x, w], np.einsum("cir,fcr->if", np.lib.stride_tricks.sliding_window_view(x, 3, 1), w))


@pytest.mark.parametrize(
    ("formula", "symbolic", "target"),
    [("mk,kn->mn", "m", "cpu"), ("bmk,nk->bmn", "bm", "cpu -num-cores=6"), ("nk,km->nm", "m", TARGETS[-1])],
)
def test_one_row_and_a_few_rows_have_nests_of_their_own(formula, symbolic, target):
    sizes = {"b": 1, "m": None, "n": 300, "k": 290}
    sizes = {name: size for name, size in sizes.items() if name in formula}
    program = einsum(formula, sizes, symbolic, epilogue=True)
    sch, again = scheduled(program, target), stratir.Schedule(program)
    assert "product_up_to_1" in sch.mod.script() and "product_up_to_16" in sch.mod.script()
    stratir.Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), again)
    assert again.mod.script() == sch.mod.script() == from_source(sch.mod.script()).script()
    for given in [{"m": rows} for rows in (0, 1, 2, 7, 16, 17)] + [{"b": 3, "m": 1}, {"b": 0, "m": 40}]:
        if set(given) <= set(symbolic):
            check_einsum(sch, formula, sizes | given, epilogue=True, target=target)


WINDOWS = """
@T.prim_func
def main(X: T.Buffer((8, 30), "float32"), W: T.Buffer((24, 8, 3), "float32"), Y: T.Buffer((24, 30), "float32")):
    for f, i in T.grid(24, 30):
"""
SUMS_UNDER_A_CONDITION = {
    "one branch": """
        Y[f, i] = 0.0
        for c, r in T.grid(8, 3):
            if 1 <= i + r and i + r < 31:
                Y[f, i] += X[c, i + r - 1] * W[f, c, r]
""",
    "branches between the loops": """
        total = T.alloc_buffer((1,), "float32", scope="local")
        total[0] = 0.0
        for r in range(3):
            at = i + r - 1
            if at >= 0:
                for c in range(8):
                    if at < 30:
                        total[0] += W[f, c, r] * X[c, at]
        Y[f, i] = total[0]
""",
    "a block": """
        for c, r in T.grid(8, 3):
            with T.sblock("Y"):
                vf, vi, vc, vr = T.axis.remap("SSRR", [f, i, c, r])
                with T.init():
                    Y[vf, vi] = 0.0
                if 1 <= vi + vr and vi + vr < 31:
                    Y[vf, vi] += X[vc, vi + vr - 1] * W[vf, vc, vr]
""",
}


@pytest.mark.parametrize("form", SUMS_UNDER_A_CONDITION)
def test_a_convolution_that_skips_its_padding_gets_a_tile(form):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (8, 30)), small_integers(rng, (24, 8, 3))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (1, 1)]), 3, 1)
    run(scheduled(from_source(WINDOWS + SUMS_UNDER_A_CONDITION[form])), [x, w], np.einsum("cir,fcr->fi", windows, w))


def test_a_condition_that_guards_no_bounds_still_hides_nans():
    body = """
    for i, j in T.grid(13, 37):
        C[i, j] = 0.0
        for k in range(20):
            if k < 15:
                C[i, j] += A[i, k] * B[k, j]
"""
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (13, 20)), small_integers(rng, (20, 37))
    a[:, 15:] = b[15:] = np.nan
    run(stratir.autoschedule(from_source(HEAD + body)), [a, b], a[:, :15] @ b[:15])


@pytest.mark.parametrize("update", ["C[i, j]", "C[0, j]"])
def test_a_condition_that_guards_the_result_stays(update):
    body = f"""
    for i, j, k in T.grid(16, 37, 20):
        if {"i < 13" if "i" in update else "i == 0"}:
            {update} += A[i, k] * B[k, j]
"""
    rng = np.random.default_rng(0)
    a, b, c = small_integers(rng, (13, 20)), small_integers(rng, (20, 37)), np.zeros((13, 37), "float32")
    stratir.build(stratir.autoschedule(from_source(HEAD + body)), "cpu", device="sim")(a, b, c)
    np.testing.assert_array_equal(c, a @ b * (1 if "i" in update else np.arange(13)[:, None] == 0))
