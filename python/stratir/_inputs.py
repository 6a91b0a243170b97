"""Made-up arguments, for timing and checking a function whose real ones are not at hand."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from stratir import _core
from stratir._errors import Error
from stratir._signature import Parameter, Signature


def size_names(signature: Signature) -> dict[int, str]:
    """The name of each variable that `sizes` may give a value: the scalars and the symbolic sizes."""
    parameters = signature.parameters
    return {
        variable: parameters[position].name if axis is None else parameters[position].shape[axis].text
        for variable, position, axis in reversed(list(signature.sources()))
    }


def made_up_arguments(
    signature: Signature, sizes: Mapping[str, Any], *, positive: bool = False, given: Mapping[str, Any] | None = None
) -> list[Any]:
    """The same on every call. `sizes` must give each symbolic size and integer scalar, and may give other scalars.

    Floats lie between -1 and 1, or are `positive`. Integers are small, so that they can serve as indices.
    An array that is `given` by name is taken instead, and copied where its parameter declares strides.
    """
    variables = {
        variable: _value_of(signature, variable, name, sizes) for variable, name in size_names(signature).items()
    }
    shapes = [tuple(max(size.value(variables), 0) for size in parameter.shape) for parameter in signature.parameters]
    index_limit = min([64, *(extent for shape in shapes for extent in shape if extent > 1)])
    generator = np.random.default_rng(0)

    def make_array(parameter: Parameter, shape: tuple[int, ...]) -> Any:
        if given and parameter.name in given:
            return _laid_out(given[parameter.name], parameter, shape, variables)
        if parameter.kind == "pointer":
            raise Error(f"parameter '{parameter.name}' of '{signature.name}' has no shape to make an argument from")
        if "float" in parameter.dtype:
            values = generator.random(shape, "float32") * (0.75 if positive else 2) + (0.25 if positive else -1)
        else:
            values = generator.integers(0, 2 if parameter.dtype == "bool" else index_limit, shape, "int8")
        array = _with_strides(parameter, shape, variables)
        array[...] = values
        return array

    return [
        variables[position] if parameter.kind == "scalar" else make_array(parameter, shapes[position])
        for position, parameter in enumerate(signature.parameters)
    ]


def _value_of(signature: Signature, variable: int, name: str, sizes: Mapping[str, Any]) -> Any:
    is_scalar = variable < len(signature.parameters)
    dtype = signature.parameters[variable].dtype if is_scalar else "int64"
    if "int" not in dtype:
        return sizes.get(name, True if dtype == "bool" else 0.5)
    if name not in sizes:
        raise Error(f"'{signature.name}' needs an example value for '{name}'\n  help: give it among the sizes")
    if not isinstance(sizes[name], int | np.integer) or (sizes[name] < 0 and not is_scalar):
        raise Error(f"'{name}' cannot be {sizes[name]!r}")
    return int(sizes[name])


def _laid_out(array: Any, parameter: Parameter, shape: tuple[int, ...], variables: Mapping[int, Any]) -> Any:
    """An array that does not fit stays as it is, for the call to refuse."""
    if not parameter.strides or array.shape != shape or array.dtype.name != parameter.dtype:
        return array
    copy = _with_strides(parameter, shape, variables)
    copy[...] = array
    return copy


def _with_strides(parameter: Parameter, shape: tuple[int, ...], variables: Mapping[int, Any]) -> Any:
    """An aligned array of no set value. A stride that is free is that of dense rows."""
    dtype = _core.empty_tensor(0, parameter.dtype, "cpu").numpy().dtype
    strides, span = [0] * len(shape), 1
    for axis in reversed(range(len(shape))):
        declared = parameter.strides[axis] if parameter.strides else None
        is_free = declared is None or (declared.variable is not None and declared.variable not in variables)
        strides[axis] = span if is_free or declared is None else declared.value(variables)
        span += strides[axis] * max(shape[axis] - 1, 0)
    memory = np.empty(span * dtype.itemsize + 64, "uint8")
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64, [stride * dtype.itemsize for stride in strides])
