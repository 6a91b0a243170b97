"""Measures the errors of the CPU's float32 functions, against the C library's float64 ones."""

import argparse

import harness
import numpy as np

import stratir
from stratir.script import from_source

BATCH = 2**16
TEXT = """
@T.prim_func
def main(Worst: T.Buffer((1,), "float64"), first: T.uint32, step: T.uint32):
    for i in range({batch}):
        x = T.reinterpret("float32", first + T.uint32(i) * step)
        exact = T.{name}(T.float64(x))
        nearest = T.float32(exact)
        got = T.{name}(x)
        binade = T.reinterpret("float32", T.reinterpret("int32", nearest) & 0x7F800000)
        ulps = T.abs(T.float64(got) - exact) / T.max(T.float64(binade) * T.float64(2**-23), T.float64(2**-149))
        agrees = got == nearest or (T.isnan(got) and T.isnan(nearest))
        Worst[0] = T.max(Worst[0], T.Select(agrees, T.float64(0), ulps))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--step", type=int, default=1, help="try one float32 in this many; all take a few minutes")
    options = parser.parse_args()
    harness.print_row("function", "largest error, ULP", first_width=8)
    harness.print_row("---", "---", first_width=8)
    for name in ["exp", "exp2", "log", "tanh", "erf", "rsqrt"]:
        measure = stratir.build(from_source(TEXT.format(name=name, batch=BATCH)), options.target)
        worst = np.zeros(1)
        for first in range(0, 2**32, BATCH * options.step):
            measure(worst, first, options.step)
        harness.print_row(name, f"{worst[0]:.2f}", first_width=8)


if __name__ == "__main__":
    main()
