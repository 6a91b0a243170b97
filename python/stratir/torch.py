"""Built modules as PyTorch operators. This is the only part of Stratir that imports PyTorch."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from stratir._core import Module
from stratir._errors import Error
from stratir._signature import OPERATORS, Parameter, Signature

__all__ = ["register"]

_SYMBOLIC_OPERATORS = {**OPERATORS, "min": torch.sym_min, "max": torch.sym_max}
_CPU = torch.device("cpu")


def register(name: str, *modules: Module, outputs: str | Sequence[str] = (), function: str | None = None) -> Any:
    """Make a built function the operator `name`, such as "mylib::scale", which `torch.compile` can trace.

    The written parameters that `outputs` names are allocated and returned, so the function must set all of each.
    The operator takes the other parameters in order, and changes the written ones in place. Of several modules,
    built from one program for different targets, a call takes the one for its tensors' device.

    The result is what `torch.library.custom_op` gives: call it, or give it a gradient with `register_autograd`.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise Error(f'an operator\'s name is like "mylib::scale", and {name!r} is not')
    if not modules or not all(isinstance(module, Module) for module in modules):
        raise Error("register takes the operator's name and then modules, as stratir.build gives them")
    operator = _Operator(modules, function, [outputs] if isinstance(outputs, str) else list(outputs))
    # Temporaries come from Stratir's own pool, which a CUDA graph cannot hold on to.
    tags = (torch.Tag.cudagraph_unsafe,)
    defined = torch.library.custom_op(
        name, operator.run, mutates_args=operator.mutated_names(), schema=operator.schema(), tags=tags
    )
    defined.register_fake(operator.run_on_shapes)
    return defined


def _schema_names(parameters: Sequence[Parameter]) -> list[str]:
    """The parameters' names where a schema allows them all, and otherwise numbered ones."""
    names = [parameter.name for parameter in parameters]
    are_plain = all(re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and not keyword.iskeyword(name) for name in names)
    return names if are_plain and len({*names, "self"}) > len(names) else [f"arg{i}" for i in range(len(names))]


class _Operator:
    def __init__(self, modules: Sequence[Module], function: str | None, outputs: list[str]) -> None:
        self.signature: Signature = modules[0]._signature(function)
        self.parameters = self.signature.parameters
        if any(module._signature(function).parameters != self.parameters for module in modules[1:]):
            raise Error("the modules of one operator must have the same parameters")
        calls = [(module.target.kind, module if function is None else module[function]) for module in modules]
        # Any module takes the host's tensors, by copying them if it must.
        self.fallback: Callable[..., Any] = calls[0][1]
        self.calls: dict[str, Callable[..., Any]] = dict(reversed(calls))
        self.outputs = [self._output_position(output) for output in outputs]
        if len(set(self.outputs)) != len(self.outputs):
            raise Error(f"outputs names a parameter twice: {outputs}")
        self.inputs = [position for position in range(len(self.parameters)) if position not in self.outputs]
        self.tensors = [position for position in self.inputs if self.parameters[position].kind != "scalar"]
        self.dtypes = [getattr(torch, self.parameters[position].dtype) for position in self.outputs]
        # The shapes of the last call's arguments and of its outputs, since the next call's are mostly the same.
        self.last_shapes: tuple[list[Any] | None, list[list[Any]]] = None, []
        self.names = _schema_names(self.parameters)
        known = {variable: 1 for variable, position, _ in self.signature.sources() if position in self.inputs}
        for position in self.outputs:
            self._require_known_shape(self.parameters[position], known)

    def _output_position(self, name: str) -> int:
        written = {p.name: i for i, p in enumerate(self.parameters) if p.is_written and p.kind == "tensor"}
        if name not in written:
            raise Error(f"'{self.signature.name}' writes no tensor named {name!r}; it writes {list(written)}")
        return written[name]

    def _require_known_shape(self, output: Parameter, known: dict[int, int]) -> None:
        for size in output.shape:
            try:
                size.value(known, dict.fromkeys(OPERATORS, max))
            except Error:
                raise Error(
                    f"the size '{size.text}' of the output '{output.name}' does not follow from the other parameters"
                    "\n  help: leave it out of outputs, and pass a tensor for it"
                ) from None

    def mutated_names(self) -> list[str]:
        return [self.names[position] for position in self.inputs if self.parameters[position].is_written]

    def schema(self) -> str:
        def type_of(position: int) -> str:
            parameter = self.parameters[position]
            if parameter.kind != "scalar":
                return f"Tensor(a{position}!)" if parameter.is_written else "Tensor"
            return "bool" if parameter.dtype == "bool" else "float" if "float" in parameter.dtype else "SymInt"

        taken = ", ".join(f"{type_of(position)} {self.names[position]}" for position in self.inputs)
        results = ["Tensor"] * (len(self.outputs) + bool(self.signature.return_dtype))
        return f"({taken}) -> " + ("Tensor" if len(results) == 1 else f"({', '.join(results)})")

    def _spread(self, given: Sequence[Any], named: dict[str, Any]) -> list[Any]:
        """All of the function's arguments, with None for the outputs."""
        arguments = [*given, *(named[self.names[position]] for position in self.inputs[len(given) :])]
        for position in sorted(self.outputs):
            arguments.insert(position, None)
        return arguments

    def _output_shapes(self, arguments: list[Any]) -> list[list[Any]]:
        variables = self.signature.variables(arguments) if self.outputs else {}
        outputs = (self.parameters[position] for position in self.outputs)
        return [[size.value(variables, _SYMBOLIC_OPERATORS) for size in output.shape] for output in outputs]

    def _allocate(self, arguments: list[Any], shapes: list[list[Any]]) -> torch.device:
        """Puts the outputs in their places, and gives the device of the call."""
        device = next((arguments[position].device for position in self.tensors if not arguments[position].is_cpu), _CPU)
        for position, shape, dtype in zip(self.outputs, shapes, self.dtypes, strict=True):
            arguments[position] = torch.empty(shape, dtype=dtype, device=device)
        return device

    def _results(self, arguments: list[Any], value: object, device: torch.device) -> Any:
        results = [arguments[position] for position in self.outputs]
        if self.signature.return_dtype:
            results.append(torch.full((), value, dtype=getattr(torch, self.signature.return_dtype), device=device))
        return results[0] if len(results) == 1 else tuple(results) or None

    def run_on_shapes(self, *given: Any, **named: Any) -> Any:
        arguments = self._spread(given, named)
        return self._results(arguments, 0, self._allocate(arguments, self._output_shapes(arguments)))

    def run(self, *given: Any, **named: Any) -> Any:
        arguments = self._spread(given, named)
        key, last = [getattr(argument, "shape", argument) for argument in arguments], self.last_shapes
        if last[0] != key:
            last = self.last_shapes = key, self._output_shapes(arguments)
        device, copied = self._allocate(arguments, last[1]), {}
        for position in self.tensors:
            if not arguments[position].is_contiguous() and not self.parameters[position].strides:
                copied[position], arguments[position] = arguments[position], arguments[position].contiguous()
        value = self.calls.get(device.type, self.fallback)(*arguments)
        for position, original in copied.items():
            if self.parameters[position].is_written:
                original.copy_(arguments[position])
        return self._results(arguments, value, device)
