"""Runs small scripts through an emitter and its real compiler, on every target."""

import textwrap

import ml_dtypes
import numpy as np
import pytest

import standin
import stratir
from stratir.script import from_source

CPU_TARGETS = ["cpu"]
GPU_TARGETS = ["cuda", "vulkan", "webgpu", "opencl"]
every_target = pytest.mark.parametrize("target", CPU_TARGETS + GPU_TARGETS)
every_gpu = pytest.mark.parametrize("target", GPU_TARGETS)

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]


def numpy_type(dtype):
    return np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def is_cpu(target):
    return target.startswith("cpu")


def has_type(target, dtype):
    return not (target == "webgpu" and dtype.endswith("64"))


def keeps_nan(target):
    """Shader languages promise nothing on NaN, infinities and denormals."""
    return target not in ("vulkan", "webgpu")


def parse(parameters, body, noalias=True):
    """A function with these parameters, where a tensor is given as an array like it, and a scalar as its dtype."""

    def annotation(like):
        if isinstance(like, str):
            return like if like.startswith("T.") else f"T.{like}"
        return f'T.Buffer({like.shape}, "{like.dtype.name}")'

    head = ", ".join(f"{name}: {annotation(like)}" for name, like in parameters.items())
    attributes = 'T.func_attr({"tirx.noalias": True})\n' if noalias else ""
    return from_source(
        f"@T.prim_func\ndef main({head}):\n" + textwrap.indent(attributes + textwrap.dedent(body), "    ")
    )


def over(target, count, name="i"):
    """The head of a loop whose trips are independent, as the target runs it."""
    if is_cpu(target):
        return f"for {name} in range({count}):"
    return f'for {name} in T.thread_binding({count}, thread="blockIdx.x"):'


def call(target, program, *arguments):
    if target == "cuda":
        standin.call(program, *arguments)
    else:
        stratir.build(program, target)(*arguments)


def run(target, body, noalias=True, **tensors):
    """Builds `body` over these arrays, and calls it on them. Gives the program."""
    program = parse(tensors, body, noalias)
    call(target, program, *tensors.values())
    return program


def evaluate(target, expressions, dtype, **operands):
    """The value of each expression over the operands' elements, in one kernel: {text: array of `dtype`}.

    Each element passes through every lane of a vector and through scalar code, and all those must agree.
    """
    lanes = 17 if is_cpu(target) else 2
    inputs = {name.upper(): np.stack([np.roll(x, lane) for lane in range(lanes)], 1) for name, x in operands.items()}
    count = len(next(iter(operands.values())))
    out = np.zeros((len(expressions), count, lanes), numpy_type(dtype))
    lines = [f"{name}: T.let = {name.upper()}[i, v]" for name in operands]
    lines += [f"Out[{row}, i, v] = {text}" for row, text in enumerate(expressions)]
    body = f"{over(target, count)}\n    for v in T.vectorized({lanes}):\n" + textwrap.indent("\n".join(lines), " " * 8)
    run(target, body, **inputs, Out=out)
    return {
        text: np.stack([np.roll(out[row, :, lane], -lane) for lane in range(lanes)])
        for row, text in enumerate(expressions)
    }


def assert_same(got, expected, what="", where=True, tolerance=0.0):
    """`got` has a row for each lane. NaN equals NaN."""
    expected = np.broadcast_to(np.asarray(expected), got.shape)
    where = np.broadcast_to(where, got.shape)
    if got.dtype.kind in "iub":
        np.testing.assert_array_equal(got[where], expected[where].astype(got.dtype), err_msg=what)
        return
    rounded = expected[where].astype(got.dtype).astype("float64")
    np.testing.assert_allclose(got[where].astype("float64"), rounded, tolerance, tolerance * 1e-3, err_msg=what)
