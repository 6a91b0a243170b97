"""From a program to a module that can be called."""

from typing import Any, TypeVar

from stratir import _core
from stratir._core import Device, IRModule, Module, PrimFunc, Target

Program = TypeVar("Program", PrimFunc, IRModule)
TargetLike = Target | str | dict[str, Any]


def as_target(target: TargetLike) -> Target:
    """Take a target in any of its spellings."""
    return Target(target)


def build(
    program: PrimFunc | IRModule, target: TargetLike | None = None, *, device: Device | str | None = None
) -> Module:
    """Compile `program` for `target`: "cpu", "cuda", "vulkan", "webgpu" or "opencl", with options or as a dict.

    Without a target it takes the one that the function names, or else the CPU. A call runs where its tensors are, or
    on the target's first device. With `device`, such as "vulkan:1" or "sim", every call runs there.
    """
    return _core.build(program, target, device)


def lower(program: Program, target: TargetLike | None = None, *, after: str | None = None) -> Program:
    """Give the program as a build would leave it just before emitting code, or after the pass named `after`.

    Without a target it stops once blocks have become loops. `build` takes the result at any stage.
    """
    return _core.lower(program, target, after)
