"""The record of what a schedule did."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from stratir import _core

if TYPE_CHECKING:
    from stratir._schedule import Schedule


class Instruction(NamedTuple):
    """One call in a trace."""

    position: int
    name: str
    python: str
    decision: int | list[int] | None

    def __hash__(self) -> int:
        return hash((self.position, self.python))


class Trace:
    """The primitives that were applied to a schedule, in order. It does not change."""

    __module__ = "stratir"

    def __init__(self, native: _core.Trace) -> None:
        self._native = native

    @property
    def insts(self) -> list[Instruction]:
        """The calls, each with what it sampled."""
        return [Instruction(position, *row) for position, row in enumerate(self._native.describe())]

    @property
    def decisions(self) -> dict[Instruction, int | list[int]]:
        """What each `sample_` call chose."""
        return {inst: inst.decision for inst in self.insts if inst.decision is not None}

    def with_decision(
        self, inst: Instruction, decision: int | Sequence[int] | None, remove_postproc: bool = False
    ) -> Trace:
        """A trace in which one `sample_` call has another decision. With None it samples anew at each replay."""
        return type(self)(self._native.with_decision(inst.position, decision))

    def apply_to_schedule(self, sch: Schedule, remove_postproc: bool = False) -> None:
        """Replay the trace. If any call is refused, `sch` stays as it was."""
        sch._native.replay(self._native)

    def as_python(self, remove_postproc: bool = False) -> list[str]:
        """One line for each call, on a schedule named `sch`."""
        return [inst.python for inst in self.insts]

    def as_json(self, remove_postproc: bool = False) -> dict[str, Any]:
        """Plain data for `json.dump`, with the version of its format."""
        return self._native.to_json()

    @staticmethod
    def apply_json_to_schedule(json_obj: object, sch: Schedule) -> None:
        """Replay what `as_json` gave. If any call is refused, `sch` stays as it was."""
        sch._native.replay(_core.Trace.from_json(json_obj))

    def show(self, *style: object, **options: object) -> None:
        """Print the trace as a Python function."""
        print(self)

    def __repr__(self) -> str:
        return "\n    ".join(["def apply_trace(sch):", *(self.as_python() or ["pass"])])
