"""Checks Stratir's CUDA kernels against NumPy, and times them beside cuBLAS, PyTorch and Triton."""

import argparse
import contextlib
import functools
import sys
import time

import cuda_driver
import gpu_peers
import harness
import numpy as np
from gpu_cases import SIZES

import stratir

OPERATORS = {operator.__name__: operator for operator in SIZES}
# Of the largest element. It allows for float16 results and for float16 weights in attention.
TOLERANCE = 5e-3


def find_gpu(only_checks):
    try:
        device = stratir.device("cuda")
    except stratir.Error as error:
        sys.exit(f"No GPU was found, so nothing is measured: {str(error).splitlines()[0]}")
    if device.simulated:
        sys.exit("STRATIR_SIMULATE puts the simulator in the GPU's place, so nothing is measured.")
    if device.name.startswith("Stand-in") and not only_checks:
        sys.exit("The stand-in driver is no GPU, so nothing is measured. It can run --check.")
    return device


def find_peers(driver, only_checks):
    peers = []
    for peer in gpu_peers.PEERS:
        try:
            peers.append(peer(driver, only_checks))
        except gpu_peers.Absent as reason:
            print(f"{peer.name} is skipped: {reason}.")
    return peers


def chosen_cases(words, only_checks):
    """The first size of each operator comes before the second of any, in case the time runs out."""
    cases = []
    for word in words or OPERATORS:
        name, _, given = word.partition(":")
        if name not in OPERATORS:
            sys.exit(f"there is no operator '{name}', but {', '.join(OPERATORS)}")
        small, *large = SIZES[OPERATORS[name]]
        parts = given.split(",")
        if given and (len(parts) != len(small) or not all(part.isdecimal() and int(part) for part in parts)):
            sys.exit(f"'{word}' needs {len(small)} sizes from 1 up, as in {name}:{','.join(map(str, small))}")
        listed = [tuple(map(int, parts))] if given else [small] if only_checks else large
        cases += [(rank, name, sizes) for rank, sizes in enumerate(listed)]
    return [case[1:] for case in sorted(cases, key=lambda case: case[0])]


def right_calls(side, prepare, wanted, notes):
    """The side's ways to run the case that give the right result. `notes` gets what was wrong with the others."""
    calls = []

    @contextlib.contextmanager
    def noting():
        try:
            yield
        except Exception as error:
            notes.append(f"{side} failed: {type(error).__name__}: {error}")

    ways = []
    with noting():
        ways = prepare() or []
    for launch, fetch in ways:
        with noting():
            launch()
            error = np.abs(fetch().astype("float32") - wanted).max()
            if not error <= TOLERANCE * np.abs(wanted).max():
                raise ArithmeticError(f"the result is off by {error:.3g}, of at most {np.abs(wanted).max():.3g}")
            calls.append(launch)
    return calls


def run_case(name, case, peers, timer, rounds, notes):
    """The seconds of Stratir and of each peer, with None for one that has no right result."""
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(shape, "float32").astype("float16") for shape in case.shapes[:-1]]
    wanted = case.reference(*(array.astype("float32") for array in inputs))
    result = np.full(case.shapes[-1], np.nan, "float16")
    with contextlib.ExitStack() as stack:
        sides = [right_calls("Stratir", lambda: gpu_peers.stratir_ways(case, inputs, result), wanted, notes)]
        for peer in peers:
            prepare = functools.partial(peer.prepare, name, inputs, result, stack)
            sides.append(right_calls(peer.name, prepare, wanted, notes))
        seconds = iter(timer.medians([call for calls in sides for call in calls], rounds))
        return [min([next(seconds) for _ in calls], default=None) for calls in sides]


def timed_cells(case, seconds, peak_bandwidth):
    ours, *theirs = seconds
    if ours is None:
        return ["failed", "", *("" for _ in theirs)]
    bandwidth = case.bytes() / ours
    rate = f"{case.flops / ours / 1e12:,.0f} TFLOP/s" if case.flops else f"{bandwidth / peak_bandwidth:.0%} of peak"
    return [f"{ours * 1e6:,.1f} µs", rate, *("" if other is None else f"{other / ours:.2f}x" for other in theirs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", metavar="NAME[:SIZES]", help="such as softmax, or softmax:64,1000")
    parser.add_argument("--check", action="store_true", help="check small sizes, and show no times")
    parser.add_argument("--rounds", type=int, default=30, help="how often each call is timed")
    parser.add_argument("--seconds", type=float, default=360, help="after this long no more cases are started")
    parser.add_argument("--packages", default="", metavar="FOLDERS", help="where else peers may be, one on each line")
    options = parser.parse_args()
    sys.path += options.packages.splitlines()
    deadline = time.monotonic() + options.seconds
    cases = chosen_cases(options.operators, options.check)
    device = find_gpu(options.check)
    driver = cuda_driver.Driver()
    peak = driver.peak_bandwidth()
    print(f"{device.name}, {device.properties['arch']}" + ("" if options.check else f", peak {peak / 1e9:,.0f} GB/s"))
    peers = find_peers(driver, options.check)
    if not options.check:
        print("Medians with the L2 cache flushed. A peer's column is its time over Stratir's, so above 1 is good.")
    print()
    header = ["Stratir", *([] if options.check else ["rate"]), *(peer.name for peer in peers)]
    harness.print_row("operator", *header, first_width=32)
    harness.print_row("---", *("---:" for _ in header), first_width=32)
    remarks, has_failed = [], False
    with contextlib.ExitStack() as stack:
        timer = cuda_driver.Timer(driver, stack)
        for name, sizes in cases:
            title, case, notes = f"{name} {' x '.join(map(str, sizes))}", OPERATORS[name](*sizes), []
            if time.monotonic() > deadline:
                remarks.append(f"{title}: skipped, since the time was up")
                continue
            seconds = run_case(name, case, peers, timer, 1 if options.check else max(options.rounds, 1), notes)
            has_failed |= seconds[0] is None
            checked = ["" if side is None else "right" for side in seconds]
            harness.print_row(title, *(checked if options.check else timed_cells(case, seconds, peak)), first_width=32)
            remarks += [f"{title}: {note}" for note in dict.fromkeys(notes)]
    print("", *remarks, sep="\n")
    sys.exit("Stratir failed on some of the operators." if has_failed else 0)


if __name__ == "__main__":
    main()
