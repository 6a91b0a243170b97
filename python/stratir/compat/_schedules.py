"""tvm.tir.schedule, which 0.27 calls tvm.s_tir.schedule, and its helpers for tests."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from stratir._core import Expr, IRModule, PrimFunc, _analyze, _as_expr, _error, _substitute
from stratir._errors import ScheduleError
from stratir._schedule import BlockRV, LoopRV, Schedule, SRef, _as_index_map
from stratir._tensor_intrin import TensorIntrin
from stratir._trace import Instruction, Trace
from stratir.compat._missing import refuse_member

__all__ = [
    "BlockRV",
    "ExprRV",
    "IndexMap",
    "Instruction",
    "LoopRV",
    "SBlockRV",
    "Schedule",
    "ScheduleError",
    "ScheduleState",
    "StmtSRef",
    "TensorIntrin",
    "Trace",
]

ExprRV, SBlockRV, StmtSRef = Expr, BlockRV, SRef


class ScheduleState:
    """What `Schedule.state` gives: the program as it now is. Only the primitives change it."""

    def __init__(
        self, mod: PrimFunc | IRModule | Schedule, *, debug_mask: object = "none", enable_check: bool = True
    ) -> None:
        self._schedule = mod if isinstance(mod, Schedule) else Schedule(mod)

    @property
    def mod(self) -> IRModule:
        return self._schedule.mod

    def get_sref(self, stmt: BlockRV | LoopRV) -> SRef:
        return self._schedule.get_sref(stmt)

    __getattr__ = refuse_member


class IndexMap:
    """From indices to the indices of another layout."""

    def __init__(
        self, initial_indices: Sequence[Any], final_indices: Sequence[Any], inverse_index_map: Any = None
    ) -> None:
        self.initial_indices = list(initial_indices)
        self.final_indices = [_as_expr(index) for index in final_indices]

    @classmethod
    def from_func(
        cls, mapping_function: Callable[..., Any], ndim: int | None = None, *_: Any, **options: Any
    ) -> "IndexMap":
        def rank() -> int:
            if ndim is None:
                raise _error("a function that takes *indices needs ndim")
            return ndim

        traced: Any = _as_index_map(mapping_function, rank)
        return cls(traced.initial_indices, traced.final_indices)

    def map_indices(self, indices: Sequence[Any]) -> list[Expr]:
        values = dict(zip(self.initial_indices, indices, strict=True))
        return [_analyze("simplify", _substitute(index, values), []) for index in self.final_indices]

    def map_shape(self, shape: Sequence[int]) -> list[Expr]:
        try:
            ranges = [(index, 0, int(extent)) for index, extent in zip(self.initial_indices, shape, strict=True)]
        except (TypeError, ValueError):
            raise _error(f"map_shape takes {len(self.initial_indices)} constant extents, not {list(shape)}") from None
        return [_as_expr(_analyze("bounds", index, ranges)[1] + 1) for index in self.final_indices]

    __getattr__ = refuse_member


def assert_structural_equal_ignore_global_symbol(func1: PrimFunc, func2: PrimFunc, *args: Any, **options: Any) -> None:
    from stratir.compat._ir import assert_structural_equal

    left, right = (function.with_attr("global_symbol", "") for function in (func1, func2))
    assert_structural_equal(left, right, *args, **options)


def verify_trace_roundtrip(
    sch: Schedule, mod: PrimFunc | IRModule, *, debug_mask: str | int = "all", text_format: Any = ("python", "json")
) -> Schedule:
    """Replay the trace of `sch` on `mod` from each of its saved forms, and check that the result is the same."""
    from stratir.compat._ir import assert_structural_equal

    replayed = sch
    for form in [text_format] if isinstance(text_format, str) else text_format:
        replayed = Schedule(mod, debug_mask=debug_mask)
        if form == "json":
            Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), replayed)
        else:
            from stratir.script import T

            exec("\n".join(sch.trace.as_python()), {"sch": replayed, "T": T})
        assert_structural_equal(replayed.mod, sch.mod)
        assert_structural_equal(replayed.trace.as_python(), sch.trace.as_python())
    return replayed


TESTING = {
    "assert_structural_equal_ignore_global_symbol": assert_structural_equal_ignore_global_symbol,
    "verify_trace_roundtrip": verify_trace_roundtrip,
}
