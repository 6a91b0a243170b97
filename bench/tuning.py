"""What a short run of the tuner gains over autoschedule, timed anew once the run is over."""

import argparse

import harness
import numpy as np
from operators import OPERATORS, chosen_cases

import stratir
from stratir._tune.session import run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", metavar="NAME[:SIZES]", help="as for operators.py")
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    harness.print_row("operator", "tried", "failed", "claimed", "timed anew", first_width=36)
    for name, sizes in chosen_cases(options.operators):
        case, rng = OPERATORS[name](*sizes), np.random.default_rng(0)
        program = case.program()
        outcome = run(program, "cpu", options.seconds)
        arrays = [stratir.tensor(rng.random(shape, "float32")) for shape in case.shapes]
        modules = map(stratir.build, (stratir.autoschedule(program), outcome.schedule))
        measures = [lambda module=module: harness.seconds_per_call(lambda: module(*arrays)) for module in modules]  # noqa: B023
        default, tuned = harness.interleaved_minimum(measures, 9)
        cells = outcome.tried, outcome.failed, f"{outcome.speedup:.2f}x", f"{default / tuned:.2f}x"
        harness.print_row(f"{name} {' x '.join(map(str, sizes))}", *cells, first_width=36)


if __name__ == "__main__":
    main()
