"""Vectors of any number of lanes, on targets whose own are narrower."""

import numpy as np
import pytest

from emitted import CPU_TARGETS, GPU_TARGETS, call, every_target, has_type, is_cpu, over, parse, run

ALL_WIDTHS = pytest.mark.parametrize("target", [*CPU_TARGETS, "cpu -mcpu=x86-64", "cpu -mcpu=x86-64-v3", *GPU_TARGETS])


@ALL_WIDTHS
def test_gathers_scatters_shuffles_and_odd_lanes(target):
    rng = np.random.default_rng(0)
    x, order = rng.random((2, 70), "float32"), rng.permutation(23).astype("int32")
    y = np.zeros((2, 6, 46), "float32")
    body = f"""
    {over(target, 2)}
        odd: T.let = X[i, T.Ramp(3, 1, 23)]
        Y[i, 0, 0:23] = odd * X[i, T.Ramp(0, 3, 23)]
        Y[i, 1, 0:23] = X[i, Order[0:23]] + X[i, T.Ramp(22, -1, 23)]
        Y[i, 2, Order[0:23]] = odd
        Y[i, 3, T.Ramp(1, 2, 23)] = odd + T.Cast("float32x23", T.Ramp(i, 2, 23))
        Y[i, 4, 0:5] = T.Shuffle([odd, X[i, 0]], [23, 22, 0, 7, 7])
        Y[i, 5, 0:8] = T.Shuffle([odd], [13, 14, 15, 16, 17, 18, 19, 20])
    """
    run(target, body, X=x, Order=order, Y=y)
    odd, expected = x[:, 3:26], np.zeros_like(y)
    expected[:, 0, :23] = odd * x[:, 0:69:3]
    expected[:, 1, :23] = x[:, order] + x[:, 22::-1]
    expected[:, 2, order] = odd
    expected[:, 3, 1::2] = odd + (np.arange(23) * 2 + np.arange(2)[:, None]).astype("float32")
    expected[:, 4, :5] = np.c_[odd, x[:, 0]][:, [23, 22, 0, 7, 7]]
    expected[:, 5, :8] = odd[:, 13:21]
    np.testing.assert_array_equal(y, expected)


@ALL_WIDTHS
def test_all_lanes_are_read_before_any_is_written(target):
    x = np.arange(41, dtype="int32")
    run(target, f"{over(target, 1)}\n    X[1:41] = X[0:40]", X=x)
    np.testing.assert_array_equal(x, np.r_[0, 0:40])


@ALL_WIDTHS
def test_predicates_keep_lanes_from_memory(target):
    lanes, size = (32, 19) if is_cpu(target) else (4, 3)
    dtypes = [dtype for dtype in ("int8", "float16", "float32", "float64") if has_type(target, dtype)]
    tensors = {f"X{at}": f'T.Buffer(("n",), "{dtype}")' for at, dtype in enumerate(dtypes)}
    ramp = f"T.Ramp(0, 1, {lanes})"
    lines = "".join(
        f"""
        {name}.vstore([{ramp}], {name}.vload([{ramp}], predicate=inside) * T.{dtype}(2), predicate=inside)
        Y[{row}, {ramp}] = T.if_then_else({ramp} < n, {name}[{ramp}], T.{dtype}(-1))"""
        for row, (name, dtype) in enumerate(zip(tensors, dtypes, strict=True))
    )
    body = f"""
    n = T.int32()
    {over(target, 1)}
        inside: T.let = {ramp} < n{lines}
    """
    y = np.zeros((len(dtypes), lanes), "float32")
    wholes = [np.arange(lanes).astype(dtype) for dtype in dtypes]
    call(target, parse(tensors | {"Y": y}, body), *(whole[:size] for whole in wholes), y)
    for whole, row in zip(wholes, y, strict=True):
        np.testing.assert_array_equal(whole, np.r_[0 : 2 * size : 2, size:lanes])
        np.testing.assert_array_equal(row, np.r_[0 : 2 * size : 2, [-1] * (lanes - size)])


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
def test_short_strides_are_shuffled_from_whole_vectors(dtype):
    strides = [-4, -3, -2, -1, 2, 3, 4]
    x, y = np.arange(250).astype(dtype), np.zeros((len(strides), 28), dtype)
    body = "\n".join(f"Y[{row}, 0:28] = X[T.Ramp(120, {stride}, 28)]" for row, stride in enumerate(strides))
    run("cpu", body, X=x, Y=y)
    np.testing.assert_array_equal(y, 120 + np.outer(strides, np.arange(28)))


@every_target
def test_reinterpret_regroups_lanes(target):
    words = np.random.default_rng(0).integers(0, 2**32, 6, "uint32")
    small, back = np.zeros(24, "uint8"), np.zeros(6, "uint32")
    body = f"""
    {over(target, 1)}
        Small[0:24] = T.reinterpret("uint8x24", Words[0:6])
        for k in range(6):
            Back[k] = T.reinterpret("uint32", Small[k * 4 : k * 4 + 4])
    """
    run(target, body, Words=words, Small=small, Back=back)
    np.testing.assert_array_equal(small, words.view("uint8"))
    np.testing.assert_array_equal(back, words)


@every_target
def test_a_guarded_side_that_needs_statements_stays_guarded(target):
    x, y = np.array([-7, 9, -30], "int32"), np.zeros((3, 2), "int32")
    body = f"""
    {over(target, 3)}
        Y[i, 0] = T.if_then_else(i > 0, X[i - 1] // X[i] + X[(i - 1) * 100000000 * (2 - i)] % 4, 5)
        k = i
        while k < 3 and X[k] % 7 == 0:
            k = k + 1
        Y[i, 1] = k
    """
    run(target, body, X=x, Y=y)
    np.testing.assert_array_equal(y, [[5, 1], [-7 // 9 + 1, 1], [9 // -30 + 1, 2]])
