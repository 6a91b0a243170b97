"""Stratir compiles tensor programs for CPUs and GPUs."""

from stratir._core import IRModule, PrimFunc
from stratir._errors import CheckError, Error, ScheduleError
from stratir._sim import check

__version__ = "0.1.0"

__all__ = [
    "CheckError",
    "Error",
    "IRModule",
    "PrimFunc",
    "ScheduleError",
    "check",
]
