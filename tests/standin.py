"""The stand-in for the CUDA driver and NVRTC, which runs the emitted CUDA text on the host.

A process opens each of the two libraries once, so the stand-in gets a process of its own:

    python tests/standin.py COMMAND...      runs any command on it
    standin.call(program, x, y)             builds for CUDA and calls, in a worker that the tests share
"""

import atexit
import concurrent.futures
import functools
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np


def library():
    """The newest build of the stand-in, or the file that STRATIR_STANDIN names."""
    if "STRATIR_STANDIN" in os.environ:
        return Path(os.environ["STRATIR_STANDIN"])
    root = Path(__file__).resolve().parent.parent
    found = [path for depth in ("build*", "build*/*") for path in root.glob(f"{depth}/tests/cuda_standin/lib*.so")]
    if not found:
        raise FileNotFoundError("the stand-in CUDA driver is not built: build the CMake target cuda_standin")
    return max(found, key=lambda path: path.stat().st_mtime)


def variables():
    """What to add to a process's environment."""
    return {"STRATIR_CUDA_DRIVER": str(library()), "STRATIR_NVRTC": str(library()), "STRATIR_SIMULATE": ""}


def _enter(added):
    os.environ.update(added)


@functools.cache
def _worker():
    context = multiprocessing.get_context("spawn")
    worker = concurrent.futures.ProcessPoolExecutor(1, context, _enter, (variables(),))
    atexit.register(worker.shutdown)
    return worker


def _build_and_call(script, target, arguments):
    import stratir
    from stratir.script import from_source

    stratir.build(from_source(script), target)(*arguments)
    return arguments


def call(program, *arguments, target="cuda"):
    """Build `program`, call it on the stand-in, and leave the results in the arrays among `arguments`."""
    try:
        results = _worker().submit(_build_and_call, program.script(), target, arguments).result()
    except Exception:
        # A kernel's fault spoils the context for good.
        _worker().shutdown()
        _worker.cache_clear()
        raise
    for argument, result in zip(arguments, results, strict=True):
        if isinstance(argument, np.ndarray) and argument.flags.writeable:
            argument[...] = result


if __name__ == "__main__":
    os.execvpe(sys.argv[1], sys.argv[1:], os.environ | variables())
