"""From a program to a module that can be called."""

import os
from typing import Any, TextIO, TypeVar, overload

from stratir import _core
from stratir._core import Device, IRModule, Module, PrimFunc, Target
from stratir._schedule import Schedule, as_program

Program = TypeVar("Program", PrimFunc, IRModule)
TargetLike = Target | str | dict[str, Any]


def build(
    program: PrimFunc | IRModule | Schedule,
    target: TargetLike | None = None,
    *,
    device: Device | str | None = None,
    verify: bool = False,
) -> Module:
    """Compile `program` for `target`: "cpu", "cuda", "vulkan", "webgpu" or "opencl", with options or as a dict.

    Without a target it takes the one that the function names, or else the CPU. A call runs where its tensors are, or
    on the target's first device. With `device`, such as "vulkan:1" or "sim", every call runs there.

    With `verify`, the simulator runs the program on made-up inputs after every pass, and the error names the first
    pass that changes a result or breaks an invariant.
    """
    return _core.build(as_program(program), target, device, bool(verify))


def load(path: str | os.PathLike[str], *, device: Device | str | None = None) -> Module:
    """Open a module that `Module.save` wrote. It needs no compiler. `device` is as for `build`.

    The file holds machine code, so trust it as you would a shared library.
    """
    return _core.load(path, device)


@overload
def lower(
    program: Program, target: TargetLike | None = None, *, after: str | None = None, dump: TextIO | None = None
) -> Program: ...
@overload
def lower(
    program: Schedule, target: TargetLike | None = None, *, after: str | None = None, dump: TextIO | None = None
) -> IRModule: ...
def lower(
    program: PrimFunc | IRModule | Schedule,
    target: TargetLike | None = None,
    *,
    after: str | None = None,
    dump: TextIO | None = None,
) -> PrimFunc | IRModule:
    """Give the program as a build would leave it just before emitting code, or after the pass named `after`.

    Without a target it stops once blocks have become loops. `build` takes the result at any stage.
    `dump` is a text file, such as `sys.stdout`, that gets the script of each stage as it is made.
    """
    shown = ""

    def show(name: str, function: PrimFunc) -> None:
        nonlocal shown
        script = function.script()
        print(f"# after {name}: no change" if script == shown else f"# after {name}\n{script}", file=dump)
        shown = script

    given: Any = as_program(program)
    lowered: PrimFunc | IRModule = _core.lower(given, target, after, None if dump is None else show)
    return lowered
