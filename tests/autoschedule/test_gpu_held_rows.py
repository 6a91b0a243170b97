"""Rows that are updated in place, or whose length is symbolic, wait on chip between the blocks of their kernel."""

import numpy as np
import pytest

import stratir
from emitted import parse
from stratir import _counters, _sim


def each(statement):
    return f"for i, j in T.grid(3, n):\n    {statement}\n"


def per_row(name, start, update):
    head = f'{name} = T.sblock_alloc_buffer((3,), "float32")\n'
    lines = [
        'i, j = T.axis.remap("SR", [row, column])',
        "with T.init():",
        f"    {name}[i] = {start}",
        f"{name}[i] = {update}",
    ]
    block = "".join(f"        {line}\n" for line in lines)
    return f'{head}for row, column in T.grid(3, n):\n    with T.sblock("{name}"):\n{block}'


def total(term):
    return per_row("S", 0, f"S[i] + {term}")


PEAK = per_row("M", "T.float32(-1e30)", "T.max(M[i], X[i, j])")
# Each with how often X and Y must move.
PROGRAMS = {
    "norm": (total("X[i, j] * X[i, j]") + each("X[i, j] = X[i, j] * T.rsqrt(S[i])"), 2, 0),
    "softmax": (PEAK + each("X[i, j] = T.exp(X[i, j] - M[i])") + total("X[i, j]") + each("X[i, j] /= S[i]"), 2, 0),
    "softmax in its result": (
        PEAK + each("Y[i, j] = T.exp(X[i, j] - M[i])") + total("Y[i, j]") + each("Y[i, j] /= S[i]"),
        1,
        1,
    ),
    "residual": (each("Y[i, j] += X[i, j]") + total("Y[i, j] * Y[i, j]") + each("X[i, j] = Y[i, j] / S[i]"), 2, 2),
}


def checked(name, length, is_symbolic, target, device):
    """The schedule and its arguments, once its results are those of the plain loops."""
    arrays = list(np.random.default_rng(0).normal(size=(2, 3, length)).astype("float32"))
    body = PROGRAMS[name][0]
    if is_symbolic:
        head = "n = T.int32()\nX = T.match_buffer(x, (3, n))\nY = T.match_buffer(y, (3, n))\n"
        program = parse({"x": "handle", "y": "handle"}, head + body)
    else:
        program = parse(dict(zip("XY", arrays, strict=True)), body.replace(", n)", f", {length})"))
    wanted = [array.copy() for array in arrays]
    _sim.run(program, *wanted)
    sch = stratir.autoschedule(program, target)
    stratir.build(sch, target, device=device)(*arrays)
    np.testing.assert_allclose(arrays, wanted, 2e-4, 1e-7)
    return sch, arrays


@pytest.mark.parametrize(
    ("length", "is_symbolic"), [(1024, False), (333, False), (36000, False), (1001, True), (1000, True)]
)
@pytest.mark.parametrize("name", PROGRAMS)
def test_an_update_in_place_moves_each_byte_once(name, length, is_symbolic):
    if length == 36000 and name == "softmax in its result":
        length //= 2  # It holds two rows.
    sch, arrays = checked(name, length, is_symbolic, "cuda", "sim")
    (kernel,) = _counters.count(sch.mod, *arrays)
    for buffer, times in zip("XY", PROGRAMS[name][1:], strict=True):
        counters = [counter for counter in kernel.counters if counter.buffer == buffer]
        assert sum(counter.bytes_used for counter in counters) == times * arrays[0].nbytes
        assert length % 4 or all(counter.width == 16 for counter in counters)


@pytest.mark.parametrize(
    ("target", "device", "length"),
    [
        ("cuda", "sim", 17001),
        ("cuda", "sim", 17000),
        ("opencl", None, 9000),
        ("webgpu", None, 3500),
        ("vulkan", None, 9000),
    ],
)
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_row_that_is_longer_than_what_is_held(name, target, device, length):
    checked(name, length, True, target, device)


@pytest.mark.parametrize("length", ["n", "512"])
@pytest.mark.parametrize("rank", [2, 3])
def test_an_update_in_place_under_several_symbolic_axes(rank, length):
    sizes, axes, loops = (", ".join(names[:rank]) for names in ("abc", "ijk", "pqr"))
    body = f"""
    a, b, c, n = T.int32(), T.int32(), T.int32(), T.int32()
    X = T.match_buffer(x, ({sizes}, {length}))
    S = T.sblock_alloc_buffer(({sizes}))
    for {loops}, s in T.grid({sizes}, {length}):
        with T.sblock("S"):
            {axes}, m = T.axis.remap("{"S" * rank}R", [{loops}, s])
            with T.init():
                S[{axes}] = 0
            S[{axes}] += X[{axes}, m]
    for {axes}, m in T.grid({sizes}, {length}):
        X[{axes}, m] /= S[{axes}]
    """
    sch = stratir.autoschedule(parse({"x": "handle"}, body), "cuda")
    x = np.random.default_rng(0).uniform(1, 2, (*(2, 3, 2)[:rank], 512)).astype("float32")
    wanted = x / x.sum(-1, keepdims=True)
    stratir.build(sch, "cuda", device="sim")(x)
    np.testing.assert_allclose(x, wanted, 1e-5)
    (kernel,) = _counters.count(sch.mod, x)
    assert kernel.bytes_moved == 2 * x.nbytes
