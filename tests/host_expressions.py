"""Expressions for the host's arithmetic in a launch plan, and operands at the edges of each dtype."""

import math

INTEGERS = [
    "a + b", "a - b", "a * b", "a // b", "a % b", "T.truncdiv(a, b)", "T.truncmod(a, b)", "T.min(a, b)", "T.max(a, b)",
    "a & b", "a | b", "a ^ b", "~a", "a << (b & 3)", "a >> (b & 3)", "T.abs(a)", "T.popcount(a)", "T.clz(a)",
    "T.Select(a < b and not a == 1, a, b)", "T.Cast('int8', a)", "T.Cast('float32', a) > 2",
]  # fmt: skip
FLOATS = [
    "a + b", "a * b", "a / b", "T.min(a, b)", "T.max(a, b)", "T.fmod(a, b)", "T.round(a)", "T.copysign(a, b)",
    "T.Select(a >= b or T.isnan(b), a, b)", "T.Cast('float16', a)", "T.sqrt(T.abs(a))",
    "T.Cast('bfloat16', a / 3)", "T.Cast('float16', a * 1e-6)", "T.erf(a)", "T.pow(T.abs(a), b)",
]  # fmt: skip
OPERANDS = {
    "int8": [-128, -7, 1, 3, 127],
    "int32": [-(2**31), -7, 1, 3, 2**31 - 1],
    "uint64": [1, 3, 2**63, 2**64 - 1],
    "float32": [-2.5, 0.1, 3.0, math.inf, math.nan],
}


def scripts_for(dtype):
    """A function of `a` and `b` for each expression."""
    header = f"(a: T.{dtype}, b: T.{dtype}) -> T.{dtype}:"
    for index, text in enumerate(FLOATS if "float" in dtype else INTEGERS):
        yield f"@T.prim_func\ndef f{index}{header}\n    return T.Cast('{dtype}', {text})\n"
