"""The arguments of a call, from the command line and from .npy and .npz files, and its results back to such files."""

from __future__ import annotations

import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, Any

import numpy as np

import stratir
from stratir._cli.output import UsageError, write_file
from stratir._errors import Error
from stratir._inputs import made_up_arguments, size_names
from stratir._signature import Parameter, Signature


def _read(path: str) -> Any:
    """An array, or a dict of them. Pickles are refused, since they run code."""
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except Exception as error:
        # A damaged file raises whatever NumPy, zipfile or zlib meet first.
        cause = getattr(error, "strerror", None) or "it is not a whole .npy or .npz file of numbers"
        raise UsageError(f"cannot read '{path}': {cause}") from None


def _number(name: str, text: str, dtype: str) -> int | float | bool:
    try:
        if dtype == "bool":
            return {"true": True, "false": False, "1": True, "0": False}[text.lower()]
        return float(text) if "float" in dtype else int(text)
    except (KeyError, ValueError):
        raise UsageError(f"'{name}' takes a number of type {dtype}, and is given '{text}'") from None


def _fitted(name: str, array: Any, parameter: Parameter | None) -> Any:
    """Changes how the numbers are stored, and never their values."""
    if not isinstance(array, np.ndarray):
        raise UsageError(f"'{name}' takes one array, and is given an archive\n  help: give a .npz without a name")
    if parameter is None or parameter.kind == "scalar":
        if array.size != 1 or array.dtype.kind not in ("biuf" if parameter else "iu"):
            raise UsageError(f"'{name}' takes one number, and is given an array of {array.dtype} {array.shape}")
        return array.item()
    if parameter.dtype == "bfloat16" and array.dtype == np.dtype("V2"):
        array = array.view(stratir.empty(0, "bfloat16").numpy().dtype)  # That is how NumPy saves one.
    return np.asarray(array, array.dtype.newbyteorder("=") if not array.dtype.isnative else None, order="C")


def _require_known(signature: Signature, name: str) -> None:
    known = dict.fromkeys([*(parameter.name for parameter in signature.parameters), *size_names(signature).values()])
    if name not in known:
        raise UsageError(f"'{signature.name}' has no parameter or size '{name}'\n  help: it has {', '.join(known)}")


def _named_values(signature: Signature, words: Sequence[str]) -> Iterator[tuple[str | None, Any]]:
    """A name is None for an array that goes by its position."""
    dtypes = dict.fromkeys(size_names(signature).values(), "int64")
    dtypes |= {parameter.name: parameter.dtype for parameter in signature.parameters if parameter.kind == "scalar"}
    known = {parameter.name for parameter in signature.parameters}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals or os.path.exists(word):
            loaded = _read(word)
            for key, array in loaded.items() if isinstance(loaded, dict) else [(None, loaded)]:
                is_unnamed = key is None or (
                    key not in known and re.fullmatch(r"arr_\d+", key)
                )  # As numpy.savez has them.
                yield (None if is_unnamed else key), array
        elif name in dtypes and not text.endswith(".npy"):
            yield name, _number(name, text, dtypes[name])
        else:
            _require_known(signature, name)
            yield name, _read(text)


def read_values(signature: Signature, words: Sequence[str]) -> dict[str, Any]:
    """Takes NAME=FILE.npy, NAME=NUMBER, FILE.npz by the names inside, and FILE.npy for the next tensor."""
    parameters = {parameter.name: parameter for parameter in signature.parameters}
    values = list(_named_values(signature, words))
    taken = {name for name, _ in values}
    free = iter([name for name, parameter in parameters.items() if parameter.kind != "scalar" and name not in taken])
    given: dict[str, Any] = {}
    for wanted, value in values:
        name = next(free, None) if wanted is None else wanted
        if name is None:
            raise UsageError(f"more arrays are given than '{signature.name}' takes: {', '.join(parameters)}")
        if name in given:
            raise UsageError(f"'{name}' is given twice")
        _require_known(signature, name)
        given[name] = value if isinstance(value, int | float) else _fitted(name, value, parameters.get(name))
    return given


def sizes_among(signature: Signature, given: dict[str, Any]) -> dict[str, Any]:
    """The scalars and symbolic sizes that are given, or that the given arrays show."""
    names = size_names(signature)
    shown = signature.variables([given.get(parameter.name) for parameter in signature.parameters])
    sizes = {names[variable]: value for variable, value in shown.items()}
    for name in names.values():
        if name in given and sizes.setdefault(name, given[name]) is not given[name] and sizes[name] != given[name]:
            raise UsageError(f"the size '{name}' is given as {given[name]}, and the arrays have {sizes[name]}")
    return sizes


def _completed(signature: Signature, given: dict[str, Any], make_up: bool) -> list[Any]:
    sizes = sizes_among(signature, given)
    missing = [each for each in signature.parameters if each.name not in given and each.name not in sizes]
    for parameter in missing:
        if not make_up and not parameter.is_written:
            example = "1" if parameter.kind == "scalar" else f"{parameter.name.lower()}.npy"
            raise UsageError(
                f"parameter '{parameter.name}' of '{signature.name}' has no value\n"
                f"  help: give it one, as in {parameter.name}={example}, or pass --random"
            )
    for variable, name in size_names(signature).items():
        if name not in sizes and variable >= len(signature.parameters):
            raise UsageError(f"'{signature.name}' needs the size '{name}'\n  help: give it a value, as in {name}=128")
    if not missing and not any(parameter.strides for parameter in signature.parameters):
        return [(sizes | given)[parameter.name] for parameter in signature.parameters]
    arguments = made_up_arguments(signature, sizes, positive=True, given=given)
    for parameter, value in zip(signature.parameters, arguments, strict=True):
        if parameter.is_written and parameter.name not in given:
            value[...] = 0
    return arguments


def read_arguments(signature: Signature, words: Sequence[str], make_up: bool) -> list[Any]:
    """An array that is not given is zeros if the function writes it. Otherwise it is an error, or made up."""
    try:
        return _completed(signature, read_values(signature, words), make_up)
    except (Error, ValueError) as error:
        raise UsageError(str(error)) from None


def plan_outputs(signature: Signature, words: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each file with the parameters that go into it. It is settled before the call, which may take long."""
    written = [parameter.name for parameter in signature.parameters if parameter.is_written]
    files: list[tuple[str, list[str]]] = []
    for word in words:
        name, equals, path = word.partition("=")
        names, path = ([name], path) if equals and name.isidentifier() else (written, word)
        if not names or any(name not in written for name in names):
            raise UsageError(
                f"'{word}' has nothing to hold: '{signature.name}' writes {', '.join(written) or 'no array'}"
            )
        if not path.endswith((".npy", ".npz")):
            raise UsageError(f"'{path}' must end in .npy or .npz")
        if path.endswith(".npy") and len(names) > 1:
            raise UsageError(
                f"'{signature.name}' writes {', '.join(names)}, and '{path}' holds one array\n"
                f"  help: write to a .npz, or choose one, as in -o {names[0]}={path}"
            )
        if any(os.path.realpath(path) == os.path.realpath(other) for other, _ in files):
            raise UsageError(f"'{path}' would be written twice")
        files.append((path, names))
    return files


def _write_archive(file: IO[bytes], arrays: dict[str, Any]) -> None:
    # numpy.savez would take a parameter named "file" for its own.
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def write_arrays(path: str, arrays: dict[str, Any]) -> None:
    if path.endswith(".npz"):
        write_file(path, partial(_write_archive, arrays=arrays))
    else:
        write_file(path, partial(np.save, arr=next(iter(arrays.values()))))
