"""The error bounds that docs/cpu.md states. bench/math_errors.py measures them over every float32."""

import math

import numpy as np
import pytest

from emitted import run

FUNCTIONS = {
    "exp": (np.exp, 1.5),
    "exp2": (np.exp2, 1.5),
    "log": (np.log, 1.0),
    "tanh": (np.tanh, 1.5),
    "erf": (np.vectorize(math.erf), 1.5),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 1.5),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("target", ["cpu", "cpu -mcpu=x86-64"])
def test_functions_stay_within_their_bounds_in_ulps(target):
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 2**32, 100_000, "uint32").view("float32")
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1, 88.72283, 88.72284, -103.97, -104, 128, -150, 0.625, 4]
    x = np.concatenate([any_bits, rng.uniform(-5, 5, 100_000), rng.uniform(-160, 130, 50_000), edges]).astype("float32")
    y = np.zeros((len(FUNCTIONS), len(x)), "float32")
    lines = "".join(f"\n    Y[{row}, i] = T.{name}(X[i])" for row, name in enumerate(FUNCTIONS))
    run(target, f"for i in range({len(x)}):{lines}", X=x, Y=y)

    for got, (name, (reference, bound)) in zip(y, FUNCTIONS.items(), strict=True):
        exact = reference(x.astype("float64"))
        nearest = exact.astype("float32")
        is_ordinary = np.isfinite(nearest)
        np.testing.assert_array_equal(got[~is_ordinary], nearest[~is_ordinary], name)
        np.testing.assert_array_equal(np.signbit(got[is_ordinary]), np.signbit(nearest[is_ordinary]), name)
        assert (np.abs(got - exact) / np.spacing(np.abs(nearest)))[is_ordinary].max() <= bound, name


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("target", ["cpu", "cpu -mcpu=x86-64"])
def test_exp_of_float64_stays_within_its_bound(target):
    rng = np.random.default_rng(0)
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 709.78, 709.79, -745.1, -745.2, -1e300, 5e-324]
    x = np.concatenate([rng.uniform(-5, 5, 50_000), rng.uniform(-760, 720, 50_000), edges])
    y = np.zeros_like(x)
    run(target, f"for i in range({len(x)}):\n    Y[i] = T.exp(X[i])", X=x, Y=y)
    exact, nearest = np.exp(x.astype(np.longdouble)), np.exp(x)
    is_ordinary = np.isfinite(nearest)
    np.testing.assert_array_equal(y[~is_ordinary], nearest[~is_ordinary])
    assert (np.abs(y - exact) / np.spacing(nearest))[is_ordinary].max() <= 1.5


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_small_whole_powers_are_products():
    x = np.array([*np.linspace(-3, 3, 30), 0.0, -0.0, np.inf, -np.inf, np.nan, 1e20], "float32")
    y = np.zeros((4, len(x)), "float32")
    lines = "".join(f"\n    Y[{power - 1}, i] = T.pow(X[i], {power}.0)" for power in range(1, 5))
    run("cpu", f"for i in range({len(x)}):{lines}", X=x, Y=y)
    np.testing.assert_allclose(y, x ** np.arange(1, 5, dtype="float32")[:, None], rtol=3e-7)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("target", ["cpu", "cpu -mcpu=x86-64"])
def test_every_float16_converts_both_ways_with_and_without_f16c(target):
    halves = np.arange(2**16, dtype="uint16").view("float16")
    ties = (halves.astype("float32") + np.roll(halves, 1)) / 2
    singles = np.stack([ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, np.float32(np.inf))])
    widened, rounded = np.zeros(2**16, "float32"), np.zeros(singles.shape, "float16")
    body = """
    for i in range(65536):
        W[i] = H[i]
    for r, i in T.grid(3, 65536):
        R[r, i] = S[r, i]
    """
    run(target, body, H=halves, W=widened, S=singles, R=rounded)
    np.testing.assert_array_equal(widened, halves.astype("float32"))
    np.testing.assert_array_equal(rounded, singles.astype("float16"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_division_by_a_scalar_rounds_as_any_other():
    rng = np.random.default_rng(0)
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1e-38, 3e38, 1, 3, 2 - 2**-23, 2**-30, 2**30]
    any_bits = rng.integers(0, 2**32, 2000, "uint32").view("float32")
    x = np.concatenate([rng.uniform(-4, 4, 4000), rng.uniform(0, 1, 500).round(), any_bits, edges]).astype("float32")
    x[:4000:160] = np.resize(edges, 25)
    by = np.concatenate([rng.uniform(-9, 9, 200), any_bits[:100], edges]).astype("float32")
    y = np.zeros((len(by), len(x)), "float32")
    run("cpu", f"for i, j in T.grid({len(by)}, {len(x)}):\n    Y[i, j] = X[j] / S[i]", X=x, S=by, Y=y)
    wanted = x / by[:, None]
    np.testing.assert_array_equal(y, wanted)
    assert (np.signbit(y) == np.signbit(wanted))[~np.isnan(wanted)].all()
