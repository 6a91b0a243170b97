"""Times autoscheduled operators beside NumPy and PyTorch, in float32 and at equal thread counts."""

import argparse
import contextlib
import functools
import math
import os
import sys
import time

import harness
import machine
import numpy as np
from operator_cases import SIZES

OPERATORS = {operator.__name__: operator for operator in SIZES}


class Server:
    """One library's side of the comparison."""

    def __init__(self, _):
        self._side = os.environ["BENCH_SIDE"]

    def limits(self, threads):
        return machine.peak_flops(threads), machine.bandwidths()

    def bandwidth(self, size):
        (rates,) = machine.bandwidths([size])
        machine.wait_until_idle()
        return rates

    def prepare(self, name, sizes):
        """Checks the result against NumPy's, and gives the seconds that autoschedule took."""
        case, rng = OPERATORS[name](*sizes), np.random.default_rng(0)
        arrays = [harness.aligned(rng.random(shape, "float32") * 4 - 2) for shape in case.shapes]
        self._call, seconds = getattr(self, f"_with_{self._side}")(case, arrays)
        result = self._call()
        if self._side != "numpy":
            wanted = case.numpy(*arrays[:-1], np.empty_like(arrays[-1]))
            error = np.abs(np.asarray(arrays[-1] if result is None else result) - wanted).max()
            if not error <= 1e-4 * np.abs(wanted).max():
                raise AssertionError(f"{self._side} is off by {error} in {name}{sizes}")
        machine.wait_until_idle()
        return seconds

    def measure(self):
        return machine.seconds_alone(self._call)

    def _with_stratir(self, case, arrays):
        import stratir

        program, target = case.program(), f"cpu -num-cores={os.environ['STRATIR_NUM_THREADS']}"
        start = time.perf_counter()
        schedule = stratir.autoschedule(program, target)
        seconds = time.perf_counter() - start
        module = stratir.build(schedule, target)
        return lambda: module(*arrays), seconds

    def _with_numpy(self, case, arrays):
        return lambda: case.numpy(*arrays), None

    def _with_torch(self, case, arrays):
        import torch

        torch.set_grad_enabled(False)
        tensors = [torch.from_numpy(array) for array in arrays]
        return lambda: case.torch(torch, *tensors), None


def chosen_cases(words):
    for word in words or OPERATORS:
        name, _, sizes = word.partition(":")
        if name not in OPERATORS:
            sys.exit(f"there is no operator '{name}', but {', '.join(OPERATORS)}")
        for one in [tuple(map(int, sizes.split(",")))] if sizes else SIZES[OPERATORS[name]]:
            yield name, one


def print_limits(threads, peak, rates):
    print(f"{threads} threads, peak {peak / 1e9:.0f} GFLOP/s\n")
    harness.print_row("working set", "read, GB/s", "copy, GB/s", first_width=12)
    for size, row in zip(machine.WORKING_SETS, rates, strict=True):
        harness.print_row(f"{size / 2**20:g} MiB", *(f"{rate / 1e9:.1f}" for rate in row), first_width=12)
    print()


def time_case(workers, case, limits, rounds):
    """The seconds of each side, and Stratir's share of its limit."""
    *inputs, output = (4 * math.prod(shape) for shape in case.shapes)
    recent = []

    def measure(worker):
        if limits and worker is workers[0]:
            recent.append(worker.call("bandwidth", sum(inputs) + output))
        return worker.call("measure")

    times = harness.interleaved_minimum([functools.partial(measure, worker) for worker in workers], rounds)
    least = limits and machine.least_seconds(case.flops, sum(inputs), output, *limits, recent)
    return times, f"{least / times[0]:.0%}" if limits else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", metavar="NAME[:SIZES]", help="such as softmax, or softmax:64,1000")
    parser.add_argument("--torch", metavar="PYTHON", help="a Python that has PyTorch installed")
    parser.add_argument("--threads", type=int, default=machine.default_threads())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-limits", action="store_true", help="do not measure the peak rate and the bandwidth")
    options = parser.parse_args()
    cases = list(chosen_cases(options.operators))
    sides = {"stratir": None, "numpy": sys.executable} | ({"torch": options.torch} if options.torch else {})
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(machine.start_worker(__file__, side, options.threads, python))
            for side, python in sides.items()
        ]
        limits = None if options.no_limits else workers[0].call("limits", options.threads)
        if limits:
            print_limits(options.threads, *limits)
        harness.print_row("operator", "autoschedule", "Stratir", "of its limit", *list(sides)[1:], first_width=36)
        ratios = []
        for name, sizes in cases:
            waited, *_ = [worker.call("prepare", name, sizes) for worker in workers]
            (ours, *theirs), share = time_case(workers, OPERATORS[name](*sizes), limits, options.rounds)
            ratios.append([seconds / ours for seconds in theirs])
            cells = [f"{waited * 1e3:.1f} ms", f"{ours * 1e6:,.1f} µs", share, *(f"{it:.2f}x" for it in ratios[-1])]
            harness.print_row(f"{name} {' x '.join(map(str, sizes))}", *cells, first_width=36)
    for title, summary in (("geometric mean", harness.geometric_mean), ("minimum", min)):
        cells = (f"{summary(column):.2f}x" for column in zip(*ratios, strict=True))
        harness.print_row(title, "", "", "", *cells, first_width=36)


if __name__ == "__main__":
    harness.serve_if_asked(Server)
    main()
