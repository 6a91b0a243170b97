"""The simulator's arithmetic, held against NumPy."""

import ml_dtypes
import numpy as np
import pytest

from stratir._sim import run
from stratir.script import from_source

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
COUNT = 96


def numpy_type(dtype):
    return np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def numbers(dtype, seed):
    rng = np.random.default_rng(seed)
    if dtype in FLOATS:
        edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, 0.5, 2.5, -1.5, 6e-8]
        return rng.permutation(np.r_[edges, rng.standard_normal(COUNT - len(edges)) * 9]).astype(numpy_type(dtype))
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, COUNT, dtype, endpoint=True)
    values[::2] >>= limits.bits - 5
    values[:4] = [limits.min, limits.max, np.array(-1).astype(dtype), 1]
    return values


def lanewise(expression, result, *inputs, loop="T.thread_binding({}, thread='threadIdx.x')"):
    """`expression` over a, b and c, for each element of the inputs."""
    names = "abc"[: len(inputs)]
    tensors = ", ".join(f"{n.upper()}: T.Buffer(({COUNT},), '{x.dtype}')" for n, x in zip(names, inputs, strict=True))
    lets = "".join(f"        {n}: T.let = {n.upper()}[i]\n" for n in names)
    function = from_source(
        f"@T.prim_func\ndef main({tensors}, Y: T.Buffer(({COUNT},), '{result}')):\n"
        f"    for i in {loop.format(COUNT)}:\n{lets}        Y[i] = {expression}\n"
    )
    output = np.zeros(COUNT, numpy_type(result))
    run(function, *inputs, output)
    return output


def assert_same(got, wanted):
    wide = "float64" if got.dtype.name in FLOATS else got.dtype
    np.testing.assert_array_equal(got.astype(wide), wanted.astype(wide))


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("loop", ["range({})", "T.thread_binding({}, thread='threadIdx.x')"])
def test_integers_wrap_at_each_step_and_divide_downwards(dtype, loop):
    a, b = numbers(dtype, 0), numbers(dtype, 1)
    b[b == 0] = 3
    c = np.arange(COUNT).astype(dtype) % np.iinfo(dtype).bits
    one, eight = f"T.{dtype}(1)", f"T.{dtype}(8)"
    for text, wanted in {
        f"(a + b) >> {one}": (a + b) >> 1,
        "(a - b) // b": (a - b) // b,
        "(a * b) % b": (a * b) % b,
        f"a // {eight} + a % {eight}": a // 8 + a % 8,
        "T.truncmod(a, b)": np.fmod(a, b),
        "(a << c) >> c": (a << c) >> c,
        "T.min(a, b) ^ T.max(a, ~b) | a & b": np.minimum(a, b) ^ np.maximum(a, ~b) | a & b,
        "T.Select(a < b, T.abs(a), b)": np.where(a < b, np.abs(a), b),
    }.items():
        assert_same(lanewise(text, dtype, a, b, c, loop=loop), wanted)


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_round_after_each_step_and_pass_nan_on(dtype):
    a, b = numbers(dtype, 0), numbers(dtype, 1)
    for text, wanted in {
        "(a + b) * a - b / a": (a + b) * a - b / a,
        "T.min(a, b)": np.minimum(a, b),
        "T.max(a, b)": np.maximum(a, b),
        "T.Select(a != a or a <= b, a, b)": np.where((a != a) | (a <= b), a, b),
        "T.round(a) + T.floor(b)": np.rint(a) + np.floor(b),
        "T.nextafter(a, b)": np.nextafter(a, b),
    }.items():
        assert_same(lanewise(text, dtype, a, b), wanted)


@pytest.mark.parametrize("source", INTEGERS + FLOATS)
def test_casts_agree_with_numpy(source):
    a = numbers(source, 2)
    for result in [*INTEGERS, "bool", "float16", "float32", "float64"]:
        given = a
        if source in FLOATS and result in INTEGERS:
            given = np.nan_to_num(a.astype("float64"), posinf=9, neginf=9)
            given = (np.abs(given) if result.startswith("u") else given).astype(a.dtype)
        wanted = (given.astype("float32") if source == "bfloat16" else given).astype(result)
        assert_same(lanewise(f"T.Cast('{result}', a)", result, given), wanted)


def test_bits_survive_a_trip_through_a_float():
    a = numbers("uint32", 3)
    a[4] = 0x7F800001  # A signalling NaN.
    assert_same(lanewise("T.reinterpret('uint32', T.reinterpret('float32', a))", "uint32", a), a)
    swapped = "T.reinterpret('uint32', T.Shuffle([T.reinterpret('uint8x4', a)], [3, 2, 1, 0]))"
    assert_same(lanewise(swapped, "uint32", a), a.byteswap())


def test_bits_are_counted_within_the_type():
    a = numbers("int32", 4)
    bits = [int(x) % 2**32 for x in a]
    assert lanewise("T.popcount(a)", "int32", a).tolist() == [x.bit_count() for x in bits]
    assert lanewise("T.clz(a)", "int32", a).tolist() == [32 - x.bit_length() for x in bits]


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("T.exp(a)", np.exp),
        ("T.rsqrt(a)", lambda a: 1 / np.sqrt(a)),
        ("T.sigmoid(a)", lambda a: 1 / (1 + np.exp(-a))),
        ("T.atan2(a, T.log(a))", lambda a: np.arctan2(a, np.log(a))),
        ("T.call_extern('float32', 'cbrtf', a)", np.cbrt),
        ("T.call_pure_extern('float32', '__expf', a)", np.exp),
        ("T.call_extern('float32', 'fmaxf', a, T.float32(1))", lambda a: np.fmax(a, 1)),
    ],
)
def test_math_functions(text, function):
    a = numbers("float32", 5)
    np.testing.assert_allclose(lanewise(text, "float32", a), function(a.astype("float64")), rtol=1e-6)
