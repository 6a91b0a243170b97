"""Stratir compiles tensor programs for CPUs and GPUs."""

import typing as _typing

from stratir._autoschedule import autoschedule
from stratir._build import build, load, lower
from stratir._core import Device, IRModule, Module, PrimFunc, Target, Tensor
from stratir._devices import device, devices, empty, from_dlpack, tensor
from stratir._errors import CheckError, Error, ScheduleError
from stratir._explain import Explanation, explain
from stratir._paths import get_include, get_library_dir
from stratir._schedule import Schedule
from stratir._sim import check
from stratir._tensor_intrin import TensorIntrin
from stratir._trace import Trace
from stratir._tune import tune

__version__ = "0.1.0"

__all__ = [
    "CheckError",
    "Device",
    "Error",
    "Explanation",
    "IRModule",
    "Module",
    "PrimFunc",
    "Schedule",
    "ScheduleError",
    "Target",
    "Tensor",
    "TensorIntrin",
    "Trace",
    "autoschedule",
    "build",
    "check",
    "device",
    "devices",
    "empty",
    "explain",
    "from_dlpack",
    "get_include",
    "get_library_dir",
    "load",
    "lower",
    "tensor",
    "tune",
]


if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name != "torch":
            raise AttributeError(f"module 'stratir' has no attribute '{name}'")
        import stratir.torch  # Only on demand, since it imports PyTorch.

        return stratir.torch
