"""The launch plan's own arithmetic, against the simulator's on the same expression."""

import itertools
import math

import pytest

import stratir
from stratir import _sim
from stratir.script import from_source

INTEGERS = [
    "a + b", "a - b", "a * b", "a // b", "a % b", "T.truncdiv(a, b)", "T.truncmod(a, b)", "T.min(a, b)", "T.max(a, b)",
    "a & b", "a | b", "a ^ b", "~a", "a << (b & 3)", "a >> (b & 3)", "T.abs(a)", "T.popcount(a)", "T.clz(a)",
    "T.Select(a < b and not a == 1, a, b)", "T.Cast('int8', a)", "T.Cast('float32', a) > 2",
]  # fmt: skip
FLOATS = [
    "a + b", "a * b", "a / b", "T.min(a, b)", "T.max(a, b)", "T.fmod(a, b)", "T.round(a)", "T.copysign(a, b)",
    "T.Select(a >= b or T.isnan(b), a, b)", "T.Cast('float16', a)", "T.sqrt(T.abs(a))",
]  # fmt: skip
OPERANDS = {
    "int8": [-128, -7, 1, 3, 127],
    "int32": [-(2**31), -7, 1, 3, 2**31 - 1],
    "uint64": [1, 3, 2**63, 2**64 - 1],
    "float32": [-2.5, 0.1, 3.0, math.inf, math.nan],
}


@pytest.mark.parametrize("dtype", OPERANDS)
def test_the_host_computes_as_a_program_does(dtype):
    for text in FLOATS if dtype == "float32" else INTEGERS:
        header = f"@T.prim_func\ndef f(a: T.{dtype}, b: T.{dtype}) -> T.{dtype}:"
        function = from_source(f"{header}\n    return T.Cast('{dtype}', {text})")
        # With a real GPU and no kernel, the value can only come from the plan.
        module = stratir.build(function, "opencl")
        for a, b in itertools.product(OPERANDS[dtype], repeat=2):
            assert repr(module(a, b)) == repr(_sim.run(function, a, b)), (text, a, b)
