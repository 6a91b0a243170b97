"""Python processes of their own, for what a process settles once: drivers, the thread pool, the environment."""

import os
import subprocess
import sys
import textwrap

PREAMBLE = """
import os
import numpy as np
import pytest
import stratir
from stratir.script import T

@T.prim_func
def double(x: T.handle, y: T.handle):
    n = T.int32()
    X = T.match_buffer(x, (n,), "float32")
    Y = T.match_buffer(y, (n,), "float32")
    for i in T.parallel(n):
        Y[i] = X[i] * 2

@T.prim_func
def double_on_threads(x: T.handle, y: T.handle):
    n = T.int32()
    X = T.match_buffer(x, (n,), "float32")
    Y = T.match_buffer(y, (n,), "float32")
    half = T.alloc_buffer((n,), "float32")
    for i in T.thread_binding(n, thread="blockIdx.x"):
        half[i] = X[i] / 2
    for i in T.thread_binding(n, thread="blockIdx.x"):
        Y[i] = half[i] * 4

def check(module, n=100):
    x, y = np.arange(n, dtype="float32"), np.zeros(n, "float32")
    module(x, y)
    assert (y == x * 2).all()
"""


def start_python(folder, code, **variables):
    """Start `code` after the preamble. It goes in a file, since a script is parsed from its source."""
    path = folder / f"child_{len(list(folder.glob('child_*')))}.py"
    path.write_text(PREAMBLE + textwrap.dedent(code))
    environment = os.environ | {"STRATIR_SIMULATE": ""} | {name: str(value) for name, value in variables.items()}
    return subprocess.Popen(
        [sys.executable, path], env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(process):
    """Give what the process printed. It must succeed."""
    try:
        output, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0, f"status {process.returncode}\n{output}\n{errors}"
    return output


def run_python(folder, code, **variables):
    return finish(start_python(folder, code, **variables))
