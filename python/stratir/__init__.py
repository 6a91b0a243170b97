"""Stratir compiles tensor programs for CPUs and GPUs."""

from stratir._errors import Error, ScheduleError

__version__ = "0.1.0"

__all__ = [
    "Error",
    "ScheduleError",
]
