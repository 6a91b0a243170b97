"""Finds the program that FILE[:FUNCTION] names."""

from __future__ import annotations

import contextlib
import inspect
import linecache
import os
import sys
import traceback
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from stratir import compat, te
from stratir._cli.output import UsageError
from stratir._core import IRModule, PrimFunc
from stratir._errors import Error
from stratir._schedule import Schedule
from stratir.script import I, T

SAVED_MODULE_START = b"\x89STRATIR"
PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep


class Source(NamedTuple):
    path: str
    function: str | None
    content: bytes  # Of a saved module, only the start.

    @property
    def is_saved_module(self) -> bool:
        return self.content == SAVED_MODULE_START


class Program(NamedTuple):
    """`key` is the function that was asked for, where `module` holds others too that it may call."""

    module: IRModule
    key: str | None


def find_source(word: str) -> Source:
    path, colon, function = word.rpartition(":")
    if not colon or os.path.exists(word):
        path, function = word, ""
    try:
        with open(path, "rb") as file:
            start = file.read(len(SAVED_MODULE_START))
            return Source(path, function or None, start if start == SAVED_MODULE_START else start + file.read())
    except OSError as error:
        raise UsageError(f"cannot read '{path}': {error.strerror}") from None


def _described(error: BaseException) -> str:
    """The message, and the innermost line of the user's own that led to it."""
    if isinstance(error, SyntaxError) and error.lineno:
        cause, file, number, text = f"SyntaxError: {error.msg}", error.filename, error.lineno, error.text or ""
    else:
        cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        frames = traceback.extract_tb(error.__traceback__)
        frames[:] = [frame for frame in frames if not frame.filename.startswith((PACKAGE, "<"))]
        own = [frame for frame in frames if not frame.filename.startswith((sys.prefix, sys.base_prefix))] or frames
        if not own or " | " in cause:
            return cause
        file, number, text = own[-1].filename, own[-1].lineno or 0, own[-1].line or ""
    first, newline, rest = cause.partition("\n")
    return f"{first}\n  {file}:{number}\n    {number} | {text.strip()}{newline}{rest}"


@contextlib.contextmanager
def _running_users_code() -> Iterator[None]:
    """What it or its child processes print goes to stderr, since stdout is for results."""
    stdout, stderr = sys.stdout.fileno(), sys.stderr.fileno()
    kept = os.dup(stdout)
    os.dup2(stderr, stdout)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        raise Error(_described(error)) from None
    finally:
        os.dup2(kept, stdout)
        os.close(kept)


def _names_of(source: Source) -> dict[str, Any]:
    """Runs the file as an import would. `T`, `I` and `tvm` work there, so printed scripts and TVM's do too."""
    if b"\0" in source.content:
        raise UsageError(f"'{source.path}' is neither a Python file in UTF-8 nor a saved module")
    compat.install()
    module = sys.modules["stratir_program"] = ModuleType("stratir_program")
    vars(module).update(__file__=source.path, T=T, I=I)
    sys.path.insert(0, os.path.dirname(os.path.abspath(source.path)))
    sys.argv = [source.path]
    if not os.path.isfile(source.path):  # A pipe can be read only once.
        lines = source.content.decode("utf-8", "replace").splitlines(keepends=True)
        linecache.cache[source.path] = (len(source.content), None, lines, source.path)
    with _running_users_code():
        exec(compile(source.content, source.path, "exec", dont_inherit=True), vars(module))
    return vars(module)


def _programs_among(names: dict[str, Any]) -> dict[str, IRModule]:
    found = {}
    for name, value in names.items():
        if isinstance(value, PrimFunc):
            found[name] = IRModule({name: value})
        elif isinstance(value, IRModule | Schedule):
            found[name] = value.mod if isinstance(value, Schedule) else value
    return found


def _choices(programs: dict[str, IRModule]) -> dict[str, Program]:
    """Each way to name a program: `function`, `Module`, and `Module.function`."""
    choices = {name: Program(module, None) for name, module in programs.items()}
    for name, module in programs.items():
        if len(list(module)) > 1:
            choices |= {f"{name}.{key}": Program(module, key) for key in module}
    return choices


def _needs_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return True
    return False


def _what_there_is(names: dict[str, Any], path: str) -> str:
    """The help for a name that is wrong or missing."""
    makers = [
        name
        for name, value in names.items()
        if inspect.isfunction(value) and value.__globals__ is names and not _needs_arguments(value)
    ]
    if choices := _choices(_programs_among(names)):
        return f"it has {', '.join([*choices, *makers])}"
    if makers:
        return f"name the function that returns one, as in {' or '.join(f'{path}:{name}' for name in makers)}"
    return "define one with @T.prim_func, or a function without arguments that returns one"


def _made_by(name: str, maker: Any) -> Program:
    if _needs_arguments(maker):
        raise UsageError(f"'{name}' is a Python function that needs arguments\n  help: call it in one that needs none")
    with _running_users_code():
        match made := maker():
            case (te.Schedule() as schedule, [*tensors]):
                made = te.create_prim_func(tensors, schedule=schedule)
            case [*tensors] if any(isinstance(tensor, te.Tensor) for tensor in tensors):
                made = te.create_prim_func(tensors)
    for module in _programs_among({name: made}).values():
        return Program(module, None)
    raise UsageError(f"'{name}' gives a value of type '{type(made).__name__}', and not a program")


def _named(wanted: str, names: dict[str, Any], path: str) -> Program:
    programs = _programs_among(names)
    choices = _choices(programs)
    if wanted in choices:
        return choices[wanted]
    holders = [module for module in programs.values() if wanted in module]
    if len(holders) == 1:
        return Program(holders[0], wanted)
    if callable(names.get(wanted)):
        return _made_by(wanted, names[wanted])
    problem = f"several functions '{wanted}'" if holders else f"no program '{wanted}'"
    raise UsageError(f"'{path}' has {problem}\n  help: {_what_there_is(names, path)}")


def read_programs(source: Source, only_one: bool = False) -> dict[str, Program]:
    """The one that is named, or else all that the file defines, by name. Of several, `only_one` takes "main"."""
    if source.is_saved_module:
        raise UsageError(f"'{source.path}' is a saved module, and this needs the program that it was built from")
    names = _names_of(source)
    if source.function:
        return {source.function: _named(source.function, names, source.path)}
    programs = {name: Program(module, None) for name, module in _programs_among(names).items()}
    if not programs:
        raise UsageError(f"'{source.path}' defines no program\n  help: {_what_there_is(names, source.path)}")
    if not only_one or len(programs) == 1:
        return programs
    if "main" in programs:
        return {"main": programs["main"]}
    raise UsageError(
        f"'{source.path}' defines several programs: {', '.join(programs)}\n"
        f"  help: choose one, as in {source.path}:{list(programs)[-1]}"
    )


def read_program(source: Source) -> Program:
    (program,) = read_programs(source, only_one=True).values()
    return program
