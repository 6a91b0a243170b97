"""Runs programs in the simulator: the sanitizer, and a plain run for tests."""

from __future__ import annotations

from typing import NamedTuple

from stratir import _core
from stratir._core import IRModule, PrimFunc, Target
from stratir._errors import CheckError, Error
from stratir._schedule import Schedule, as_program


class Finding(NamedTuple):
    """One fault. `lines`, `threads` and `blocks` give the access, and then the other side where there is one."""

    kind: str
    message: str
    buffer: str
    index: tuple[int, ...]  # type: ignore[assignment]
    lines: tuple[int, ...]
    threads: tuple[tuple[int, int, int], ...]
    blocks: tuple[tuple[int, int, int], ...]


def _entries(program: PrimFunc | IRModule | Schedule, function: str | None) -> tuple[IRModule, list[str]]:
    """The program as a module, and the keys of the functions that are meant."""
    program = as_program(program)
    if isinstance(program, PrimFunc):
        return IRModule({"main": program}), ["main"]
    if not isinstance(program, IRModule):
        raise Error(f"expected a PrimFunc or an IRModule, and got a value of type '{type(program).__name__}'")
    if function is not None:
        return program, [function]
    return program, [key for key in program if "global_symbol" in program[key].attrs] or list(program)


def _only(keys: list[str]) -> str:
    if "main" in keys:
        return "main"
    if len(keys) != 1:
        raise Error(f"the module has the functions {keys} and no 'main': choose one with function=")
    return keys[0]


def refuse_target_among(arguments: tuple[object, ...]) -> None:
    """`build` takes its target by position, so people try that here too."""
    if arguments and isinstance(arguments[0], str | dict | Target):
        raise Error(f"a target stands where the call's arguments go\n  help: write target={arguments[0]!r}")


def run(
    program: PrimFunc | IRModule | Schedule, *arguments: object, target: object = None, function: str | None = None
) -> object:
    """Run IR of any level as it stands, on the arguments themselves. The first finding is raised.

    `target` gives the size of a warp and what a barrier orders. It lowers nothing.
    """
    module, keys = _entries(program, function)
    return _core.simulate(module, _only(keys), target, arguments)


def check(
    program: PrimFunc | IRModule | Schedule,
    *arguments: object,
    target: object = None,
    function: str | None = None,
    step_budget: int | None = None,
) -> None:
    """Run a program in the simulator, and raise a `CheckError` with the faults that it meets.

    The program runs as it is written, and then, with a `target`, as it is lowered for that target. What a build for
    the target would refuse is an `Error`. It works on copies of `arguments`. Without any, inputs are made up and every
    public function of a module is checked.
    `function` picks one function of a module. `step_budget` is how often one `while` loop may go round.
    """
    refuse_target_among(arguments)
    if step_budget is not None and not (isinstance(step_budget, int) and 0 < step_budget < 2**63):
        raise Error(f"step_budget must be a positive integer, and is {step_budget!r}")
    module, keys = _entries(program, function)
    findings = [
        Finding(**fields)
        for key in ([_only(keys)] if arguments else keys)
        for fields in _core.check(module, key, target, arguments or None, step_budget or 0)
    ]
    if findings:
        error = CheckError("\n\n".join(finding.message for finding in findings))
        error.findings = tuple(findings)
        raise error
