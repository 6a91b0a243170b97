"""Whether two schedules of a program gave the same results, allowing for sums in another order."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

# For each float type, coarsest first: the relative error that is always allowed, and what a term of a sum may add.
_ALLOWED = {"bfloat16": (0.1, 0.0), "float16": (0.03, 1e-5), "float32": (3e-4, 6e-8), "float64": (1e-10, 2e-16)}


def tolerance_for(script: str, terms: float) -> float:
    """For a program whose sums have about that many terms. It is 0 for one that has no floats."""
    for dtype, (least, per_term) in _ALLOWED.items():
        if re.search(rf"\b{dtype}", script):
            return min(max(least, per_term * terms), 0.1)
    return 0.0


def is_float(array: Any) -> bool:
    return "float" in array.dtype.name


def are_finite(results: Mapping[str, Any]) -> bool:
    return all(np.isfinite(array).all() for array in results.values() if is_float(array))


def _differing(got: Any, expected: Any, tolerance: float) -> Any:
    if not is_float(expected):
        differs = got != expected
        # Rounding a float, or choosing between two, may rarely tip the other way.
        return differs & bool(tolerance == 0 or differs.sum() > expected.size // 1000)
    wide = "float64" if expected.dtype.itemsize > 4 else "float32"
    got, expected = got.astype(wide, copy=False), expected.astype(wide, copy=False)
    # A sum that nearly cancels is as uncertain as its neighbours. Masks of huge values must not set that scale.
    sample = np.abs(expected.flat[:: expected.size // 4099 + 1])
    sample = sample[(sample > 0) & (sample < 1e30)]
    typical = float(np.quantile(sample, 0.75)) if sample.size else 0.0
    with np.errstate(all="ignore"):
        return ~np.isclose(got, expected, rtol=tolerance, atol=tolerance * typical, equal_nan=True)


def disagreement(got: Mapping[str, Any], expected: Mapping[str, Any], tolerance: float) -> str | None:
    """The first difference, in words."""
    for name, wanted in expected.items():
        if np.array_equal(got[name], wanted):
            continue
        differs = np.asarray(_differing(got[name], wanted, tolerance))
        if differs.any():
            index = np.unravel_index(differs.argmax(), differs.shape)
            place = f"{name}{[int(i) for i in index] or ''}"
            return f"{place} is {got[name][index]} and not {wanted[index]}, and {differs.sum()} elements differ in all"
    return None
