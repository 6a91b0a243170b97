"""Every operator, intrinsic and cast in every dtype, scalar and vector, against NumPy."""

import math

import ml_dtypes
import numpy as np
import pytest

import stratir
from emitted import CPU_TARGETS, FLOATS, GPU_TARGETS, INTEGERS, assert_same, evaluate, has_type, keeps_nan, numpy_type

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def cases(dtypes, narrower_cpus=()):
    """The host's CPU and each GPU with all of `dtypes`, and the CPUs with narrower vectors with some."""
    pairs = [(target, dtype) for target in CPU_TARGETS + GPU_TARGETS for dtype in dtypes if has_type(target, dtype)]
    pairs += [(target, dtype) for target in ("cpu -mcpu=x86-64", "cpu -mcpu=x86-64-v3") for dtype in narrower_cpus]
    return pytest.mark.parametrize(("target", "dtype"), pairs)


def integer_samples(dtype):
    limits = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 11, 100, limits.max, limits.max - 1, limits.max // 2 + 1, limits.max // 3]
    if limits.min < 0:
        values += [-1, -2, -7, -11, -100, limits.min, limits.min + 1]
    return np.array(values, dtype)


def float_samples(target, dtype):
    values = [0.0, 1.0, -1.0, 0.5, -0.3, 1.5, 2.5, -2.5, 0.01, 3.14, -7.25, 9.0]
    if keeps_nan(target):
        limits = ml_dtypes.finfo(numpy_type(dtype))
        values += [-0.0, np.nan, np.inf, -np.inf, limits.max, limits.smallest_subnormal]
    return np.array(values, "float64").astype(numpy_type(dtype))


def all_pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def check(target, dtype, table, tolerance=0.0, **operands):
    """`table` gives each expression's value, or its value and where that is specified."""
    for text, got in evaluate(target, list(table), dtype, **operands).items():
        expected, where = table[text] if isinstance(table[text], tuple) else (table[text], True)
        assert_same(got, expected, text, where, tolerance)


def comparisons(a, b):
    return {"a < b": a < b, "a <= b": a <= b, "a > b": a > b, "a >= b": a >= b, "a == b": a == b, "a != b": a != b}


@cases(INTEGERS, narrower_cpus=["int8", "int64"])
def test_integer_operators(target, dtype):
    a, b = all_pairs(integer_samples(dtype))
    bits, number = np.iinfo(dtype).bits, np.dtype(dtype).type
    divisor = np.where(b == 0, number(1), b)
    shift = b & number(bits - 1)
    unsigned = [int(x) % 2**bits for x in a]
    rest = np.fmod(a, divisor)
    table = {
        "a + b": a + b,
        "a - b": a - b,
        "a * b": a * b,
        "a + b > a": a + b > a,
        f"(a * b) >> T.{dtype}(1)": (a * b) >> 1,
        "a // b": (a // divisor, b != 0),
        "a % b": (a % divisor, b != 0),
        "T.truncdiv(a, b)": ((a - rest) // divisor, b != 0),
        "T.truncmod(a, b)": (rest, b != 0),
        f"a // T.{dtype}(11)": a // 11,
        f"a % T.{dtype}(11)": a % 11,
        f"a // T.{dtype}(8)": a // 8,
        f"a % T.{dtype}(8)": a % 8,
        "T.min(a, b)": np.minimum(a, b),
        "T.max(a, b)": np.maximum(a, b),
        "(a & b) | (a ^ ~b)": (a & b) | (a ^ ~b),
        "a << b": (a << shift, b == shift),
        "a >> b": (a >> shift, b == shift),
        "T.abs(a)": np.abs(a),
        "T.popcount(a)": [x.bit_count() for x in unsigned],
        "T.clz(a)": [bits - x.bit_length() for x in unsigned],
        "T.Select(a < b and not a == 0 or b == 7, a, b)": np.where((a < b) & (a != 0) | (b == 7), a, b),
    }
    check(target, dtype, table | comparisons(a, b), a=a, b=b)


@cases(["bool"], narrower_cpus=["bool"])
def test_bool_operators(target, dtype):
    a, b = all_pairs(np.array([False, True]))
    table = {"a and b": a & b, "a or b": a | b, "not a": ~a, "a ^ b": a ^ b, "a & b": a & b, "T.max(a, b)": a | b}
    table |= {"T.Select(a, b, not b)": a == b, 'T.Cast("float32", a) > T.Cast("int16", b)': a > b}
    check(target, dtype, table | comparisons(a, b), a=a, b=b)


@cases(FLOATS, narrower_cpus=["float16", "float32"])
def test_exact_float_operators(target, dtype):
    a, b = all_pairs(float_samples(target, dtype))
    x, y = a.astype("float64"), b.astype("float64")
    table = {
        "a + b": a + b,
        "a - b": a - b,
        "a * b": a * b,
        "(a + b) - b": ((a + b) - b, keeps_nan(target)),
        "-a": -a,
        "T.min(a, b)": np.minimum(x, y),
        "T.max(a, b)": np.maximum(x, y),
        f"T.max(a, T.{dtype}(0))": np.maximum(x, 0),
        f"T.min(T.{dtype}(1), a)": np.minimum(x, 1),
        "T.abs(a)": np.abs(x),
        "T.floor(a)": np.floor(x),
        "T.ceil(a)": np.ceil(x),
        "T.trunc(a)": np.trunc(x),
        "T.round(a)": np.rint(x),
        "T.nearbyint(a)": np.rint(x),
        "T.copysign(a, b)": np.copysign(x, y),
        "T.nextafter(a, b)": (np.nextafter(a, b), keeps_nan(target) | (x != 0)),
        "T.isnan(a)": np.isnan(x),
        "T.isinf(a)": np.isinf(x),
        "T.isfinite(a)": np.isfinite(x),
        "not a < b": ~(x < y),
        "T.if_then_else(a < b, a, b)": np.where(x < y, x, y),
    }
    check(target, dtype, table | comparisons(x, y), a=a, b=b)


@pytest.mark.parametrize("target", ["vulkan", "webgpu"])
def test_hyperbolic_functions_of_shaders_keep_their_digits(target):
    sizes = np.concatenate([np.geomspace(1e-30, 3e38, 200), np.geomspace(0.01, 89, 200), 1 + np.geomspace(2e-7, 1, 50)])
    a = np.concatenate([sizes, -sizes, 1 - np.geomspace(1e-7, 1, 50)]).astype("float32")
    for text, got in evaluate(target, ["T.sinh(a)", "T.asinh(a)", "T.acosh(a)", "T.atanh(a)"], "float32", a=a).items():
        wanted = getattr(np, text.replace("T.a", "T.arc")[2:-3])(a.astype("float64")).astype("float32")
        where = np.isfinite(wanted)
        np.testing.assert_allclose(got[0][where], wanted[where], 1e-5, err_msg=text)


@cases(FLOATS, narrower_cpus=["float32"])
def test_math_functions(target, dtype):
    a, b = all_pairs(float_samples(target, dtype))
    x, y = a.astype("float64"), b.astype("float64")
    names = "exp exp2 log log2 log10 log1p sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
    table = {f"T.{name}(a)": getattr(np, name.replace("a", "arc", name[0] == "a"))(x) for name in names.split()}
    table |= {
        "a / b": x / y,
        "T.exp10(a)": 10**x,
        "T.rsqrt(a)": 1 / np.sqrt(x),
        "T.erf(a)": np.vectorize(math.erf)(x),
        "T.sigmoid(a)": 1 / (1 + np.exp(-x)),
        "T.pow(a, b)": np.power(x, y),
        "T.atan2(a, b)": np.arctan2(x, y),
        "T.hypot(a, b)": np.hypot(x, y),
        "T.fmod(a, b)": np.fmod(x, y),
        "T.fma(a, b, b)": (x * y + y, ~(np.abs(x) + np.abs(y) > 100)),
        "T.ldexp(a, 3)": x * 8,
    }
    tolerance = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 1e-6, "float64": 1e-14}[dtype]
    if not keeps_nan(target):
        table = {
            text: entry if isinstance(entry, tuple) else (entry, np.isfinite(entry)) for text, entry in table.items()
        }
        tolerance = max(tolerance, 1e-3)
    if (target, dtype) == ("vulkan", "float64"):
        with pytest.raises(stratir.Error, match="vulkan has no exp of float64"):
            check(target, dtype, table, tolerance, a=a, b=b)
    else:
        check(target, dtype, table, tolerance, a=a, b=b)


@cases(["float32", "float64"])
def test_remainders_and_scalings_are_exact(target, dtype):
    a, b = all_pairs(np.array([0.0, 1e-20, 0.1, -0.3, 1.0, 3.0, -7.5, 1e4, -1e20, 3e38], dtype))
    n = np.resize(np.array([0, -1, 127, 128, 150, -127, -150], "int32"), len(a))
    table = {"T.fmod(a, b)": np.fmod(a, b), "T.ldexp(a, n)": np.ldexp(a, n)}
    if not keeps_nan(target):
        limits = np.finfo(dtype)
        table = {text: (x, (x == 0) | (np.abs(x) >= limits.tiny) & np.isfinite(x)) for text, x in table.items()}
    check(target, dtype, table, a=a, b=b, n=n)


@cases(["float32"])
def test_tanh_and_erf_alone_in_a_kernel(target, dtype):
    a = np.linspace(-5, 5, 101, dtype=dtype)
    check(target, dtype, {"T.tanh(a)": np.tanh(a), "T.erf(a)": np.vectorize(math.erf)(a)}, 1e-5, a=a)


@cases(["bool", *INTEGERS, *FLOATS], narrower_cpus=["float16"])
def test_casts_from_every_type(target, dtype):
    def samples(source):
        if source == "bool":
            return np.array([False, True])
        if source in INTEGERS:
            return integer_samples(source)
        # The last but one is just above a tie of float16, where rounding twice goes wrong.
        extra = np.array([127.9, -128.9, 255.5, 6e-8, 1 + 2**-11 + 2**-40, 65000]).astype(numpy_type(source))
        return np.concatenate([float_samples(target, source), extra])

    sources = [source for source in ["bool", *INTEGERS, *FLOATS] if has_type(target, source)]
    # A shader may bind few buffers.
    for group in (sources[:6], sources[6:12], sources[12:]) if not keeps_nan(target) else (sources,):
        operands = {f"x_{source}": np.resize(samples(source), 24) for source in group}
        table = {}
        for name, values in operands.items():
            wide = values.astype("float64") if name[2:] in FLOATS else values
            is_specified = True
            if name[2:] in FLOATS and dtype in INTEGERS:
                is_specified = (np.trunc(wide) >= np.iinfo(dtype).min) & (wide < float(np.iinfo(dtype).max) + 1)
            if name[2:] in FLOATS and dtype in FLOATS and not keeps_nan(target):
                is_specified = np.abs(wide) > 1e-4
            table[f'T.Cast("{dtype}", {name})'] = (wide.astype(numpy_type(dtype)), is_specified)
        if operands:
            check(target, dtype, table, **operands)


@cases(FLOATS)
def test_reinterpret_keeps_the_bits(target, dtype):
    a = float_samples(target, dtype)
    signed = f"int{a.itemsize * 8}"
    there_and_back = f'T.reinterpret("{signed}", T.reinterpret("{dtype}", T.reinterpret("u{signed}", a)))'
    check(target, signed, {f'T.reinterpret("{signed}", a)': a.view(signed), there_and_back: a.view(signed)}, a=a)
