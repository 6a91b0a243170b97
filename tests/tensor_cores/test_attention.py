"""The fused attention of examples/attention.py."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import standin
import stratir
from emitted import numpy_type
from stratir._counters import count

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/attention.py"))
attention, reference = EXAMPLE["attention"], EXAMPLE["reference"]


def inputs(heads, length, width, dtype="float16"):
    q, k, v = np.random.default_rng(0).normal(size=(3, heads, length, width)).astype(numpy_type(dtype))
    return q * q.dtype.type(3), k, v, np.zeros_like(q)


@pytest.mark.parametrize(
    ("shape", "causal", "dtype"),
    [
        ((2, 70, 32), False, "float16"),
        ((1, 150, 16), True, "float16"),
        ((1, 128, 48), False, "bfloat16"),
        ((1, 1, 16), True, "float16"),
    ],
)
def test_it_matches_numpy_with_no_report(shape, causal, dtype):
    q, k, v, out = inputs(*shape, dtype)
    stratir.build(attention(shape[2], causal, dtype), "cuda", device="sim")(q, k, v, out)
    tolerance = 3e-3 if dtype == "float16" else 3e-2
    np.testing.assert_allclose(out.astype("float64"), reference(q, k, v, causal), atol=tolerance)


def test_the_cuda_text_matches_numpy():
    q, k, v, out = inputs(1, 70, 16)
    standin.call(attention(16, True), q, k, v, out)
    np.testing.assert_allclose(out, reference(q, k, v, True), atol=3e-3)


@pytest.mark.parametrize(("width", "arch"), [(64, "sm_80"), (128, "sm_90")])
def test_it_has_no_spills_and_no_bank_conflicts(width, arch):
    (kernel,) = count(attention(width), *inputs(1, 64, width), target=f"cuda -arch={arch}", registers=True)
    assert kernel.resources.spill_bytes == kernel.resources.stack_bytes == 0
    assert kernel.bank_conflicts == 0 and kernel.bytes_used == kernel.bytes_moved
