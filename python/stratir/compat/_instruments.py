"""tvm.instrument: objects that a PassContext tells about each pass."""

import time
from typing import Any, ClassVar

from stratir._core import IRModule
from stratir.compat._pass_infra import PassInfo

__all__ = ["PassInstrument", "PassTimingInstrument", "PrintAfterAll", "PrintBeforeAll", "pass_instrument"]


class PassInstrument:
    """May have enter_pass_ctx, exit_pass_ctx, should_run, run_before_pass and run_after_pass."""


def pass_instrument(pi_cls: type | None = None) -> Any:
    if pi_cls is None:
        return pass_instrument
    return pi_cls if issubclass(pi_cls, PassInstrument) else type(pi_cls.__name__, (pi_cls, PassInstrument), {})


class PrintBeforeAll(PassInstrument):
    def run_before_pass(self, mod: IRModule, info: PassInfo) -> None:
        print(f"Before {info.name}:\n{mod}")


class PrintAfterAll(PassInstrument):
    def run_after_pass(self, mod: IRModule, info: PassInfo) -> None:
        print(f"After {info.name}:\n{mod}")


class PassTimingInstrument(PassInstrument):
    """A pass of the built-in pipeline is reported once it has run, so its time counts from the event before."""

    _lines: ClassVar[list[str]] = []

    def enter_pass_ctx(self) -> None:
        self._lines.clear()
        self._last = time.perf_counter()

    def run_after_pass(self, mod: IRModule, info: PassInfo) -> None:
        self._lines.append(f"{info.name}: {(time.perf_counter() - self._last) * 1e6:.0f}us")
        self._last = time.perf_counter()

    @classmethod
    def render(cls) -> str:
        return "\n".join(cls._lines)
