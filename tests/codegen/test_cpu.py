"""Parallel loops, temporaries, large tensors, and plain loops that become vector code."""

import mmap
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stratir
from emitted import parse, run
from stratir import _sim


def test_nested_parallel_loops_share_what_is_around_them_and_own_their_temporaries():
    x, y = np.random.default_rng(0).random((6, 20000), "float32"), np.zeros((6, 4), "float32")
    body = """
    scale = T.float32(1)
    for k in range(2):
        scale = scale + X[0, k]
    for i in T.parallel(2, 8):
        large = T.alloc_buffer((20000,), "float32")
        for j in T.parallel(20000):
            large[j] = X[i - 2, 19999 - j] * scale
        for j in range(4):
            Y[i - 2, j] = large[j * 5000]
    """
    run("cpu", body, X=x, Y=y)
    np.testing.assert_allclose(y, x[:, ::-5000] * (1 + x[0, 0] + x[0, 1]), 1e-6)


def test_workspace_is_freed_when_a_loop_is_left_early():
    body = """
    for i in range(1000000):
        large = T.alloc_buffer((n,), "int32")
        large[0] = i
        if large[0] % 2 == 0:
            continue
        Y[0] += large[0] % 3
    """
    y = np.zeros(1, "int32")
    module = stratir.build(parse({"Y": y, "n": "int64"}, body), "cpu")
    module(y, 2**26)
    assert y[0] == (np.arange(1, 1000000, 2) % 3).sum()


@pytest.mark.parametrize("shape", [(70000, 32768), ("rows", "columns")])
def test_tensors_above_two_to_the_31_elements(shape):
    # The pages that nothing touches take no memory.
    x = np.frombuffer(mmap.mmap(-1, 70000 * 32768), "uint8").reshape(70000, 32768)
    body = """
    for i in range(X.shape[0] - 2, X.shape[0]):
        for j in range(40):
            X[i, j] = X[Rows[0], j] + T.Cast("uint8", j)
    """
    x[66000, :40] = 5
    rows = np.array([66000], "int32")
    stratir.build(parse({"X": f'T.Buffer({shape}, "uint8")', "Rows": rows}, body), "cpu")(x, rows)
    np.testing.assert_array_equal(x[-2:, :40], [np.arange(5, 45)] * 2)


def test_overlapping_arguments_run_trip_by_trip():
    x = np.arange(101, dtype="int32")
    module = stratir.build(
        parse({"A": x[1:], "B": x[1:]}, "for i in range(100):\n    B[i] = A[i] + 2", noalias=False), "cpu"
    )
    module(x[:-1], x[1:])
    np.testing.assert_array_equal(x, np.arange(101) * 2)


def test_a_function_returns_its_value():
    text = '@T.prim_func\ndef main(X: T.Buffer((3,), "float32")) -> T.float32:\n    return X[0] + X[2]'
    assert stratir.build(stratir.script.from_source(text), "cpu")(np.array([1, 2, 4], "float32")) == 5


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(50):\n    Y[i] = X[i] + X[i + 1]",
        "for i in range(50):\n    Y[0] += X[i]",
        "for i in range(50):\n    if X[i] > 2:\n        Y[i] = 1",
        "for i, k in T.grid(50, 3):\n    Y[i] += X[k * 50 + i] * X[k]",
    ],
)
def test_plain_loops_become_vector_code(body):
    tensors = {"X": np.zeros(200, "int32"), "Y": np.zeros(200, "int32")}
    assert "i32x" in stratir.build(parse(tensors, body), "cpu").source


def random_loop(rng, row):
    """A loop that writes row `row` of Y, with or without a dependence between its trips."""

    def index():
        return rng.choice(["i", "i", "i", "i + 1", "i + 70", "i * 2", "3", "99 - i", "i // 2", "X[0, i] & 63"])

    def value(depth=0):
        if depth == 2 or rng.random() < 0.3:
            return rng.choice([f"X[1, {index()}]", f"X[2, {index()}]", "X[2, i]", f"Y[{row}, {index()}]", "i", "5"])
        a, b = value(depth + 1), value(depth + 1)
        return rng.choice(
            [f"({a} + {b})", f"T.max({a}, {b})", f"({a} * {b})", f"T.if_then_else(i > 4, X[1, i - 5], {b})"]
        )

    place, cell = f"Y[{row}, {rng.choice(['i', 'i', index()])}]", f"Y[{row}, 199]"
    body = rng.choice(
        [
            f"{place} = {value()}",
            f"{place} = {value()}\n    Y[{row}, i + {rng.choice([1, 70])}] = {value()}",
            f"{cell} = {rng.choice(['T.min', 'T.Add', 'T.bitwise_xor'])}({cell}, {value()})",
            f"if X[2, i] > 0:\n        {place} = {value()}\n    else:\n        Y[{row}, i] += 1",
            f"for k in range(3):\n        {place} += X[k, i + k] * {value(1)}",
            f"total = X[1, i]\n    for k in range(3):\n        if X[k, i] < 0:\n            total += {value(1)}\n"
            f"    {place} = total",
        ]
    )
    return f"for i in range({rng.choice([0, 0, 2])}, {rng.choice([7, 16, 37, 83, 'n', 'n'])}):\n    {body}\n"


@pytest.mark.parametrize(("seed", "target"), list(enumerate(["cpu", "cpu", "cpu -mcpu=x86-64", "cpu -mcpu=x86-64-v3"])))
def test_random_plain_loops_equal_the_simulator(seed, target):
    rng = random.Random(seed)
    loops = [random_loop(rng, row) for row in range(30)]
    x, start = (np.random.default_rng(seed).integers(-99, 99, (rows, 200), "int32") for rows in (3, 30))
    program = parse({"X": x, "Y": start, "n": "int32"}, "".join(loops))
    module = stratir.build(program, target)
    for n in (0, 5, 64, 91):
        got, expected = start.copy(), start.copy()
        module(x, got, n)
        _sim.run(program, x, expected, n)
        for loop, got_row, expected_row in zip(loops, got, expected, strict=True):
            np.testing.assert_array_equal(got_row, expected_row, loop)


def test_minimum_and_maximum_pass_nan_at_every_width():
    a, b = np.resize([1, np.nan, -2, 4], 31), np.resize([0, 3, np.nan, 5, -7], 31)
    singles, doubles = np.stack([a, b, a, a]).astype("float32"), np.stack([a, b, a, a])
    body = "".join(
        f"{name}[{row}, 0:31] = T.{kind}({name}[0, 0:31], {name}[1, 0:31])\n"
        for name in "SD"
        for row, kind in [(2, "min"), (3, "max")]
    )
    run("cpu", body, S=singles, D=doubles)
    for got in (singles, doubles):
        np.testing.assert_array_equal(got[2:], [np.minimum(a, b), np.maximum(a, b)])


def test_clang_compiles_what_gcc_does():
    chosen = "every_width or predicates or short_strides or atomics or nested or float16_converts or (casts and int64)"
    command = [sys.executable, "-m", "pytest", "-q", str(Path(__file__).parent), "-k"]
    command.append(f"({chosen}) and not (cuda or vulkan or webgpu or opencl)")
    result = subprocess.run(command, env=os.environ | {"STRATIR_CC": "clang"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
