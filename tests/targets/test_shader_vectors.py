"""Aligned vectors reach a shader's memory whole."""

import re

import numpy as np
import pytest

import stratir
from browser import compile_errors
from emitted import numpy_type, parse

PACKED = {"kind": "webgpu", "supports_float16": False}
CELLS = {"float32": "f32", "int32": "i32", "float16": "u32", "bfloat16": "u32", "int8": "u32", "uint16": "u32"}


def mirror(dtype):
    """X is read by vectors and by single elements, and S at two widths."""
    lanes = 16 // numpy_type(dtype).itemsize
    x = np.arange(-4 * lanes, 4 * lanes).reshape(8, lanes).astype(numpy_type(dtype))
    body = f"""
    for t in T.thread_binding(8, thread="threadIdx.x"):
        S = T.alloc_buffer((8, {lanes}), "{dtype}", scope="shared")
        S[t, 0:{lanes}] = X[t, 0:{lanes}]
        Y[t, 0:{lanes}] = T.max(S[7 - t, 0:{lanes}], X[t, t % {lanes}])
        Z[t, 0:2] = S[7 - t, 2:4]
    """
    y, z = np.maximum(x[::-1], x[np.arange(8), np.arange(8) % lanes][:, None]), x[::-1, 2:4].copy()
    return parse({"X": x, "Y": y, "Z": z}, body), x, y, z


def arrays_of(program, target=PACKED):
    return dict(re.findall(r"> (\w+): array<([\w<>]+?)(?:, \d+)?>;", stratir.build(program, target).source))


@pytest.mark.parametrize("target", ["vulkan", "webgpu", PACKED], ids=["vulkan", "webgpu", "packed"])
@pytest.mark.parametrize("dtype", CELLS)
def test_lanes_keep_their_places(dtype, target):
    program, x, *wanted = mirror(dtype)
    got = [np.zeros_like(array) for array in wanted]
    stratir.build(program, target)(x, *got)
    for array, expected in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(array, expected)


@pytest.mark.parametrize("dtype", CELLS)
def test_sixteen_bytes_are_one_element(dtype):
    arrays = arrays_of(mirror(dtype)[0])
    assert [arrays[name] for name in "XSY"] == [f"vec4<{CELLS[dtype]}>"] * 3


def test_a_store_to_a_part_or_a_ragged_end_leaves_scalars():
    x, y = np.arange(35, dtype="float32"), np.zeros((9, 4), "float32")
    body = """
    for t in T.thread_binding(8, thread="threadIdx.x"):
        Y[t, 0:4] = X[t * 4 : t * 4 + 4]
        if t < 3:
            Y[8, t] = X[32 + t]
    """
    program = parse({"X": x, "Y": y}, body)
    assert arrays_of(program) == {"X": "f32", "Y": "f32"}
    stratir.build(program, "webgpu")(x, y)
    np.testing.assert_array_equal(y.ravel()[:35], x)


def test_a_browser_takes_them():
    errors = compile_errors({dtype: stratir.build(mirror(dtype)[0], PACKED).kernels[0].source for dtype in CELLS})
    assert not any(errors.values()), errors
