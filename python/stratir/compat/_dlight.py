"""tvm.dlight, which 0.27 calls tvm.s_tir.dlight. Each of its own rules that fits a function leads to `autoschedule`."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from stratir import _core
from stratir._autoschedule import schedule_with
from stratir._core import IRModule, PrimFunc
from stratir._schedule import Schedule
from stratir.compat._pass_infra import ModulePass, Pass, PassInfo
from stratir.compat._targets import Target

__all__ = ["ApplyDefaultSchedule", "ScheduleRule"]

Scheduled = Schedule | list[Schedule] | None
_IS_SCHEDULED = "tirx.is_scheduled"


class ScheduleRule:
    """Gives schedules for a function, or None for one that it does not fit."""

    def apply(self, func: PrimFunc, target: Target, tunable: bool) -> Scheduled:
        raise NotImplementedError

    def is_target_available(self, target: Target) -> bool:
        return True

    @staticmethod
    def from_callable(name: str) -> Callable[[Callable[[PrimFunc, Target, bool], Scheduled]], "ScheduleRule"]:
        def decorate(function: Callable[[PrimFunc, Target, bool], Scheduled]) -> ScheduleRule:
            rule: ScheduleRule = type(name, (ScheduleRule,), {"apply": staticmethod(function)})()
            return rule

        return decorate


class GPUScheduleRule(ScheduleRule):
    def is_target_available(self, target: Target) -> bool:
        return "gpu" in target.keys


class CPUScheduleRule(ScheduleRule):
    def is_target_available(self, target: Target) -> bool:
        return "cpu" in target.keys


class _AutomaticRule(ScheduleRule):
    """It fits a function that has one of `_patterns`, or any function if there are none."""

    _patterns: ClassVar[tuple[str, ...]] = ()
    _choices: ClassVar[dict[str, int]] = {}

    def apply(self, func: PrimFunc, target: Target, tunable: bool = False) -> Schedule | None:
        target = Target(target)
        if not isinstance(func, PrimFunc) or not self.is_target_available(target):
            return None
        if self._patterns and set(self._patterns).isdisjoint(_core._patterns_of(func)):
            return None
        return schedule_with(func, target._native, self._choices)[0]


def _rule(name: str, device: type[ScheduleRule], *patterns: str) -> type[ScheduleRule]:
    return type(name, (_AutomaticRule, device), {"_patterns": patterns})


class LowBatchGEMV(_AutomaticRule, GPUScheduleRule):
    """For a product whose symbolic side is known to be short. A thread takes 4 rows, whatever the `bucket`."""

    _patterns = ("symbolic_matmul",)
    _choices: ClassVar[dict[str, int]] = {"low_batch": 1}

    def __init__(self, bucket: int = 4) -> None:
        self.bucket = bucket


def _schedule_by(rules: Sequence[ScheduleRule], function: PrimFunc) -> PrimFunc:
    if function.attrs.get(_IS_SCHEDULED):
        return function
    named = function.attrs.get("target")
    target = Target(named) if named else Target.current()
    if target is None:
        raise _core._error(
            "scheduling needs a target, and the function names none",
            "put the call inside `with tvm.target.Target(...):`, or apply BindTarget first",
        )
    for rule in rules:
        found = rule.apply(function, target, False)
        schedules = [found] if isinstance(found, Schedule) else found
        if schedules:
            return schedules[0].mod["main"].with_attr(_IS_SCHEDULED, True)
    return function


class ApplyDefaultSchedule(ModulePass):
    """Schedules each function that is not marked `tir.is_scheduled` by the first of `rules` that fits it."""

    def __init__(self, *rules: ScheduleRule) -> None:
        super().__init__(self.transform_module, PassInfo(0, "ApplyDefaultSchedule"))
        self.rules = list(rules)

    def transform_module(self, mod: IRModule, context: object = None) -> IRModule:
        return IRModule({key: _schedule_by(self.rules, mod[key]) for key in mod}, mod.attrs)


GPU: dict[str, Any] = {
    "GPUScheduleRule": GPUScheduleRule,
    "Fallback": _rule("Fallback", GPUScheduleRule),
    "GEMV": _rule("GEMV", GPUScheduleRule, "gemv"),
    "GeneralReduction": _rule("GeneralReduction", GPUScheduleRule, "reduction"),
    "LowBatchGEMV": LowBatchGEMV,
    **{
        name: _rule(name, GPUScheduleRule, "matmul", "symbolic_matmul")
        for name in ("Matmul", "MatmulTensorization", "MatmulInt8Tensorization")
    },
    "RMSNorm": _rule("RMSNorm", GPUScheduleRule, "reduction"),
    "Reduction": _rule("Reduction", GPUScheduleRule, "gemv", "reduction"),
    "Transpose": _rule("Transpose", GPUScheduleRule, "transpose"),
}
CPU: dict[str, Any] = {
    "CPUScheduleRule": CPUScheduleRule,
    "GEMV": _rule("GEMV", CPUScheduleRule, "gemv"),
    "Reduction": _rule("Reduction", CPUScheduleRule, "reduction"),
}


def DefaultGPUSchedule() -> Pass:
    """Leaves alone the functions for a CPU."""
    return ModulePass(ApplyDefaultSchedule(GPU["Fallback"]()).transform_module, PassInfo(0, "DefaultGPUSchedule"))


PASSES = {"DefaultGPUSchedule": DefaultGPUSchedule}
