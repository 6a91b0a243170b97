"""What the benchmarks share: cases, workers for Stratir and for TVM, fair timing, and tables.

A case is a Python file written for TVM, with `program()` and `arguments(rng)`, and optionally `TARGETS`.
Each side runs in a process of its own, since both answer to `import tvm`.
"""

import ast
import importlib.util
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def add_peer_option(parser):
    parser.add_argument("--peer", required=True, metavar="PYTHON", help="a Python that has apache-tvm installed")


def targets_of(path):
    """The kinds in a case's `TARGETS`, read without importing it."""
    for node in ast.parse(Path(path).read_text()).body:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) == "TARGETS":
            targets = ast.literal_eval(node.value)
            return [target["kind"] if isinstance(target, dict) else target.split()[0] for target in targets]
    return []


def find_cases(paths, kind):
    files = [file for path in map(Path, paths) for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]
    return [file for file in files if kind in targets_of(file)]


def load_case(path):
    spec = importlib.util.spec_from_file_location(Path(path).stem, path)
    case = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(case)
    return case


def aligned(array):
    """A copy that starts on a multiple of 64 bytes, as TVM demands."""
    raw = np.empty(array.nbytes + 64, "uint8")
    start = -raw.ctypes.data % 64
    copy = raw[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def seconds_per_call(call, duration=0.02):
    """The least time over batches of about a millisecond, which a busy machine is unlikely to interrupt all of."""
    start = time.perf_counter()
    call()
    batch = range(max(1, int(1e-3 / (time.perf_counter() - start))))
    best, end = math.inf, time.perf_counter() + duration
    while best == math.inf or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in batch:
            call()
        best = min(best, (time.perf_counter() - start) / len(batch))
    return best


class Worker:
    """Runs `script --serve`, and calls the methods of the object that it gives to `serve`."""

    def __init__(self, script, peer=None, environment=None):
        variables = os.environ | (environment or {})
        if peer:
            variables.pop("PYTHONPATH", None)
        command = [peer or sys.executable, script, "--serve", "tvm" if peer else "stratir"]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def call(self, method, *arguments):
        """Raises RuntimeError with what the worker raised."""
        print(json.dumps([method, *arguments]), file=self._process.stdin, flush=True)
        error, result = json.loads(self._process.stdout.readline() or '["the worker died", null]')
        if error:
            raise RuntimeError(error)
        return result


def serve_if_asked(make_server):
    """In a worker, answers calls and exits. `make_server` takes whether this is the peer, once `import tvm` works."""
    if sys.argv[1:2] != ["--serve"]:
        return
    is_peer = sys.argv[2] == "tvm"
    if not is_peer:
        importlib.import_module("stratir.compat").install()
    server = make_server(is_peer)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            reply = [None, getattr(server, method)(*arguments)]
        except Exception as error:
            reply = [f"{type(error).__name__}: {error}", None]
        print(json.dumps(reply), flush=True)
    sys.exit()


def assert_same_results(ours_path, theirs_path, name):
    """Compares the arrays that two workers saved with `numpy.savez`."""
    with np.load(ours_path) as ours, np.load(theirs_path) as theirs:
        for key in ours:
            np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-2, atol=1e-2, err_msg=name)


def interleaved_minimum(measures, rounds):
    """The least result of each measure, taken in turns so that all meet the same noise."""
    return [min(results) for results in zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True)]


def geometric_mean(values):
    return math.exp(sum(map(math.log, values)) / len(values))


def print_row(*cells, first_width=44):
    """One row of a Markdown table."""
    print(f"| {cells[0]:<{first_width}} | " + " | ".join(f"{cell:>12}" for cell in cells[1:]) + " |", flush=True)
