"""Stratir compiles tensor programs for CPUs and GPUs."""

from stratir._core import IRModule, PrimFunc
from stratir._errors import Error, ScheduleError

__version__ = "0.1.0"

__all__ = [
    "Error",
    "IRModule",
    "PrimFunc",
    "ScheduleError",
]
