"""Schedules that Stratir writes itself."""

import os
from collections.abc import Mapping

from stratir import _core
from stratir._build import TargetLike
from stratir._core import IRModule, PrimFunc, Target
from stratir._schedule import Schedule, as_module

Knob = tuple[str, list[int], int]
"""A decision of the rules: its name, its options, and the one that was taken."""


def schedule_with(
    program: PrimFunc | IRModule | Schedule, target: TargetLike | None, choices: Mapping[str, int]
) -> tuple[Schedule, list[Knob]]:
    """Schedule with some decisions given. One that is unknown, or not among its options, changes nothing."""
    module = as_module(program)
    sch = Schedule(module)
    sch._native, knobs = _core.autoschedule(module, target, dict(choices))
    return sch, knobs


def autoschedule(
    program: PrimFunc | IRModule | Schedule,
    target: TargetLike | None = None,
    *,
    records: str | os.PathLike[str] | None = None,
) -> Schedule:
    """Schedule every function of `program` for `target`, from its structure alone and without running it.

    `stratir.build` takes the result. Its `trace` replays on `program`, and more primitives can be applied to it.
    Without a target it takes the one that the function names, or else the CPU.

    `records` is a file that `stratir.tune` wrote. If it has a best schedule for this program, that is the result.
    """
    if records is None:
        return schedule_with(program, target, {})[0]
    from stratir._tune.records import recorded_schedule

    module = as_module(program)
    chosen = _core._default_target(module) if target is None else Target(target)
    return recorded_schedule(records, module, chosen)
