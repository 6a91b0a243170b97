"""The program of the stored samples, and the saved format as docs/deployment.md gives it."""

import hashlib
from pathlib import Path

import numpy as np

from stratir.script import from_source

SAMPLES = Path(__file__).parent / "deploy" / "samples"


def sample_program():
    return from_source((SAMPLES / "program.txt").read_text())


def check_sample(module):
    assert module.names == ["main", "mirror"]
    x, y = np.arange(5, dtype="float32"), np.ones(6, "float32")
    module(x, y, 4.0, 3)
    np.testing.assert_array_equal(y, [1, *(1 + 4 * x[::-1])])
    a = np.arange(8, dtype="int32")
    module["mirror"](a)
    np.testing.assert_array_equal(a, np.arange(8)[::-1])


def contents_of(path):
    return path.read_bytes()[20:-64]


def write_contents(path, contents, version=1):
    start = b"\x89STRATIR" + version.to_bytes(4, "big") + len(contents).to_bytes(8, "big") + contents
    path.write_bytes(start + hashlib.sha256(start).hexdigest().encode())
    return path
