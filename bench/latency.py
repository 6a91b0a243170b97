"""Measure how long Stratir and TVM make a user wait: imports, builds, first calls, and the cost of one call.

    python bench/latency.py --peer PYTHON CASES...

A first build is timed in a new process, after the imports. A later one is the best of three more in that process.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
import numpy as np

CUDA = {"kind": "cuda", "arch": "sm_80"}

ADD = """
@T.prim_func
def add(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32"), C: T.Buffer((8,), "float32")):
    for i in range(8):
        C[i] = A[i] + B[i]
"""


def seconds_of(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


class Server:
    """What one side does. Loading a case parses its script, so that is inside each timing."""

    def __init__(self, is_peer):
        self.tvm = importlib.import_module("tvm")
        importlib.import_module("tvm.script.tirx")
        self.is_peer = is_peer

    def cuda_source(self, path):
        def build():
            module = self.tvm.tirx.build(harness.load_case(path).program(), target=CUDA)
            assert "__global__" in module.imports[0].inspect_source()

        return seconds_of(build)

    def first_call(self, path):
        start = time.perf_counter()
        case = harness.load_case(path)
        module = self.tvm.tirx.build(case.program(), target="llvm")
        building = time.perf_counter() - start
        values = case.arguments(np.random.default_rng(0))
        arguments = [harness.aligned(value) if isinstance(value, np.ndarray) else value for value in values]
        return building + seconds_of(lambda: module(*arguments))

    def call(self, is_looked_up):
        module = self.tvm.tirx.build(self.tvm.script.from_source(ADD), target="llvm")
        function = module["add"] if is_looked_up else module
        a, b, c = (harness.aligned(np.ones(8, "float32")) for _ in range(3))
        return harness.seconds_per_call(lambda: function(a, b, c), 0.3) - harness.seconds_per_call(lambda: None, 0.1)

    def installed_bytes(self):
        packages = ["tvm", "tvm_ffi"] if self.is_peer else ["stratir"]
        folders = [Path(importlib.import_module(package).__file__).parent for package in packages]
        return sum(file.stat().st_size for folder in folders for file in folder.rglob("*") if file.is_file())


def import_seconds(python, module, environment):
    code = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return float(subprocess.run([python, "-c", code], env=environment, capture_output=True, check=True).stdout)


def measure_imports(peer):
    without_ours = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    sides = [(sys.executable, "stratir.script", None), (peer, "tvm.script.tirx", without_ours)]
    return harness.interleaved_minimum([lambda side=side: import_seconds(*side) for side in sides], 3)


def on_both(peer, measure, environment=None):
    """Our result and the peer's, each from a new process."""
    results = []
    for python in (None, peer):
        with harness.Worker(__file__, python, environment) as worker:
            results.append(measure(worker))
    return results


def measure_cuda(peer, path):
    times = on_both(peer, lambda worker: [worker.call("cuda_source", str(path)) for _ in range(4)])
    return [side[0] for side in times], [min(side[1:]) for side in times]


def measure_cpu(peer, path):
    with tempfile.TemporaryDirectory() as cache:
        environment = {"STRATIR_CACHE_DIR": cache}
        cold, theirs = on_both(peer, lambda worker: worker.call("first_call", str(path)), environment)
        with harness.Worker(__file__, None, environment) as worker:
            return [cold, theirs], [worker.call("first_call", str(path)), theirs]


def report(name, pair, unit="ms", scale=1e3):
    ours, theirs = pair
    harness.print_row(
        name, f"{ours * scale:.1f} {unit}", f"{theirs * scale:.1f} {unit}", f"{theirs / ours:.1f}x", first_width=64
    )


def report_cases(cases, measure, titles, each):
    """Each title gets the geometric mean over the cases that both sides can build."""
    rows = {}
    for path in cases:
        try:
            rows[path.stem] = measure(path)
        except RuntimeError as error:
            print(f"{path.stem} is left out: {str(error).splitlines()[0]}", file=sys.stderr)
    for column, title in enumerate(titles if rows else []):
        pairs = {name: row[column] for name, row in rows.items()}
        report(f"{title} ({len(rows)} cases)", map(harness.geometric_mean, zip(*pairs.values(), strict=True)))
        for name, pair in pairs.items() if each else []:
            report(f"    {name}", pair)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    harness.add_peer_option(parser)
    parser.add_argument("cases", nargs="*", help="files of cases, or folders of them")
    parser.add_argument("--each", action="store_true", help="give a row to each case")
    options = parser.parse_args()
    peer = options.peer

    harness.print_row("", "Stratir", "TVM", "TVM / Stratir", first_width=64)
    harness.print_row("---", "---:", "---:", "---:", first_width=64)
    titles = ["script to CUDA source, first build", "script to CUDA source, later builds"]
    report_cases(harness.find_cases(options.cases, "cuda"), lambda path: measure_cuda(peer, path), titles, options.each)
    titles = ["script to first CPU call, cold cache", "script to first CPU call, warm cache"]
    report_cases(harness.find_cases(options.cases, "llvm"), lambda path: measure_cpu(peer, path), titles, options.each)
    report("import, with the script module", measure_imports(peer))
    ours, theirs = on_both(
        peer, lambda worker: [worker.call("installed_bytes"), worker.call("call", True), worker.call("call", False)]
    )
    report("installed size", (ours[0], theirs[0]), "MB", 1e-6)
    report('one call on NumPy arrays, module["f"] looked up beforehand', (ours[1], theirs[1]), "ns", 1e9)
    report("one call on NumPy arrays, module(...)", (ours[2], theirs[2]), "ns", 1e9)


if __name__ == "__main__":
    harness.serve_if_asked(Server)
    main()
