"""What a built function takes, for code that makes its arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from stratir._errors import Error

Operators = Mapping[str, Callable[[Any, Any], Any]]

OPERATORS: Operators = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "min": min,
    "max": max,
}


class Size(NamedTuple):
    """An extent or a stride. A formula is an int, ("variable", number), (operator, formula, formula) or ("?",).

    The variables are numbered with the parameters first, and then the symbolic sizes.
    """

    text: str
    formula: Any

    @property
    def variable(self) -> int | None:
        """The variable that it is, if it is just one."""
        return self.formula[1] if isinstance(self.formula, tuple) and self.formula[0] == "variable" else None

    def value(self, variables: Mapping[int, Any], operators: Operators = OPERATORS) -> Any:
        def evaluate(formula: Any) -> Any:
            if isinstance(formula, int):
                return formula
            if formula[0] in operators:
                return operators[formula[0]](evaluate(formula[1]), evaluate(formula[2]))
            if formula[0] == "variable" and formula[1] in variables:
                return variables[formula[1]]
            raise Error(f"the size '{self.text}' cannot be worked out from what is given")

        return evaluate(self.formula)


class Parameter(NamedTuple):
    name: str
    kind: Literal["scalar", "pointer", "tensor"]
    dtype: str  # Empty for an untyped pointer.
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]  # Empty for dense rows.
    is_written: bool


class Signature(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]
    return_dtype: str  # Empty if it gives nothing.

    def sources(self) -> Iterator[tuple[int, int, int | None]]:
        """Where variables can be read: (variable, position of a parameter, its axis or None for a scalar)."""
        for position, parameter in enumerate(self.parameters):
            if parameter.kind == "scalar":
                yield position, position, None
        for position, parameter in enumerate(self.parameters):
            for axis, size in enumerate(parameter.shape):
                if size.variable is not None:
                    yield size.variable, position, axis

    def variables(self, arguments: Sequence[Any]) -> dict[int, Any]:
        """The values that the arguments give to the variables. An argument that is None gives none."""
        found: dict[int, Any] = {}
        for variable, position, axis in self.sources():
            argument = arguments[position]
            if argument is None or variable in found:
                continue
            parameter = self.parameters[position]
            if axis is not None and len(argument.shape) != len(parameter.shape):
                raise Error(
                    f"parameter '{parameter.name}' of '{self.name}' has {len(parameter.shape)} dimensions, "
                    f"and was given shape {tuple(argument.shape)}"
                )
            found[variable] = argument if axis is None else argument.shape[axis]
        return found
