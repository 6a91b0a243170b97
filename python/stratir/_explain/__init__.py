"""Where a module's memory went, why its barriers are there, and what its kernels ask of the device."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from stratir import _core
from stratir._build import TargetLike, build
from stratir._core import IRModule, Module, PrimFunc
from stratir._errors import Error
from stratir._explain.facts import Kernel, Stage, as_plain_data, read_kernel
from stratir._schedule import Schedule, as_program
from stratir._sim import refuse_target_among

# The accesses of threads after which a kernel's further blocks are left out. It takes about a second.
COUNT_BUDGET = 4_000_000


class Explanation:
    """What `explain` found, and only it makes one. Print it, or let a notebook show it."""

    __module__ = "stratir"

    def __init__(
        self, module: Module, functions: list[str], arguments: tuple[object, ...] | None, refusal: str | None = None
    ) -> None:
        self._module = module
        self._functions = functions
        found = [module._explain(name, arguments, COUNT_BUDGET, True) for name in functions]
        self.target: str = module.target.name
        self.refusal = refusal  # The error of a build whose shared memory does not fit.
        self.kernels: tuple[Kernel, ...] = tuple(read_kernel(kernel) for each in found for kernel in each["kernels"])
        self.notes: tuple[str, ...] = tuple(dict.fromkeys(note for each in found for note in each["notes"]))

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """Each function's script as it was written, and after each pass."""
        return tuple(Stage(name, *stage) for name in self._functions for stage in self._module._stages(name))

    def text(self, color: bool = False) -> str:
        """The report for a terminal, without the stages and the code."""
        from stratir._explain.text import render

        return render(self, color)

    def html(self) -> str:
        """A whole page that needs no other file."""
        from stratir._explain.page import render_page

        return render_page(self)

    def as_json(self) -> dict[str, Any]:
        """Plain data for `json.dump`, without the stages."""
        data = {"target": self.target, "kernels": as_plain_data(self.kernels), "notes": list(self.notes)}
        return {**data, "error": self.refusal} if self.refusal else data

    def _repr_html_(self) -> str:
        from stratir._explain.page import render_fragment

        return render_fragment(self)

    def __repr__(self) -> str:
        return self.text()


def build_to_explain(program: PrimFunc | IRModule | Schedule, target: TargetLike | None) -> tuple[Module, str | None]:
    """A build even of kernels that need too much shared memory, and then also the error that refuses them."""
    try:
        return build(program, target), None
    except Error as refusal:
        try:
            return _core.build(as_program(program), target, None, False, may_exceed_shared_limit=True), str(refusal)
        except Error:
            raise refusal from None


def explain_built(
    module: Module, arguments: tuple[object, ...], function: str | None, refusal: str | None
) -> Explanation:
    functions = module.names if function is None else [function]
    if arguments and len(functions) > 1:
        if "main" not in module:
            raise Error(f"the module has the functions {functions} and no 'main': choose one with function=")
        functions = ["main"]
    return Explanation(module, functions, arguments or None, refusal)


def explain(
    module: Module | PrimFunc | IRModule | Schedule,
    *arguments: object,
    target: TargetLike | None = None,
    function: str | None = None,
) -> Explanation:
    """Report on the shared memory, the barriers, the occupancy and the accesses of a built module's kernels.

    A program is first built for `target`. If that fails only for want of shared memory, the report is still made, and
    its `refusal` is the message.

    The simulator counts a call on copies of `arguments`, or on made-up ones,
    and of a large call only the first blocks. `function` picks one function of a module. No device is needed.
    """
    refuse_target_among(arguments)
    refusal = None
    if not isinstance(module, Module):
        module, refusal = build_to_explain(module, target)
    elif target is not None:
        raise Error(f"the module is already built for {module.target.name}\n  help: leave `target` out")
    return explain_built(module, arguments, function, refusal)
