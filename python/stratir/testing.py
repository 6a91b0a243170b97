"""Tests of passes, written as a program before and a program after."""

import difflib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stratir import _core, _sim
from stratir._build import TargetLike
from stratir._core import IRModule, PrimFunc
from stratir._errors import Error

__all__ = ["assert_same_program", "check_pass"]

_TOLERANCE = 1e-4


def assert_same_program(got: PrimFunc, wanted: PrimFunc) -> None:
    """Fail with the first difference and a diff, unless both are well formed and equal up to names and levels."""
    difference, comparable = _core.compare_functions(got, wanted)
    if difference is not None:
        diff = difflib.unified_diff(
            got.script().splitlines(), comparable.script().splitlines(), "left (got)", "right (wanted)", lineterm=""
        )
        raise AssertionError("\n".join([f"the programs differ in {difference}", *diff]))


def check_pass(
    transform: Callable[..., PrimFunc],
    before: PrimFunc,
    after: PrimFunc,
    *,
    target: TargetLike | None = None,
    inputs: Mapping[str, Any] | None = None,
    outputs: Mapping[str, Any] | None = None,
) -> None:
    """Check that `transform(before)`, or `transform(before, target)`, is `after`, and that it computes the same.

    Both sides run in the simulator, which must find no fault. `inputs` gives arguments by name, and the other tensors
    start as zeros. Without `inputs` all are made up. `outputs` gives what some tensors must hold afterwards.
    """
    if outputs is not None and inputs is None:
        inputs = {}
    result = transform(before) if target is None else transform(before, target)
    assert_same_program(result, after)
    arguments = None if inputs is None else _arguments(before, inputs, outputs or {})
    name = getattr(transform, "__name__", "the pass")
    try:
        given = None if arguments is None else tuple(arguments.values())
        _core.verify_stages(IRModule({"main": before}), "main", target, given, [(name, result)])
    except Error as error:
        raise AssertionError(str(error)) from None
    if arguments is None or not outputs:
        return
    _sim.run(result, *arguments.values(), target=target)
    for key, wanted in outputs.items():
        if arguments[key].dtype.kind in "biu":
            np.testing.assert_array_equal(arguments[key], wanted, err_msg=key)
        else:
            np.testing.assert_allclose(arguments[key].astype("float64"), wanted, _TOLERANCE, _TOLERANCE, err_msg=key)


def _arguments(function: PrimFunc, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> dict[str, Any]:
    """Copies of the inputs, and zeros for the rest, in the order of the parameters."""
    arguments: dict[str, Any] = {}
    buffers = function.buffer_map
    for param in function.params:
        buffer = buffers.get(param)
        name = param.name if buffer is None else buffer.name
        if name in inputs:
            arguments[name] = inputs[name] if buffer is None else np.array(inputs[name], order="C")
        elif buffer is not None and name in outputs:
            arguments[name] = np.zeros(np.shape(outputs[name]), buffer.dtype)
        elif buffer is not None and all(str(extent).isdigit() for extent in buffer.shape):
            arguments[name] = np.zeros([int(extent) for extent in buffer.shape], buffer.dtype)
        else:
            raise Error(f"the parameter '{name}' needs a value in inputs")
    for name in [*inputs, *outputs]:
        if name not in arguments:
            raise Error(f"the function has no parameter '{name}', but {', '.join(arguments)}")
    return arguments
