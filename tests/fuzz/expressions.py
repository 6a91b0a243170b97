"""Random expressions whose value is the same on every target.

Integers wrap, and no divisor is zero. Every product of floats is exact, so a fused multiply-add changes nothing.
"""

from dataclasses import dataclass, field, replace

import ml_dtypes
import numpy as np

FLOATS = ["float32", "float16", "bfloat16", "float64"]
PORTABLE = ["int32", "float32", "uint32", "int8", "uint8", "int16", "uint16", "bool", "float16", "bfloat16"]
WIDE = ["int64", "uint64", "float64"]


@dataclass(frozen=True)
class Index:
    """An int32 expression, and the least and the most that it is in this run."""

    text: str
    low: int
    high: int
    uniform: bool = True

    def __str__(self):
        return self.text


def size(text, value):
    return Index(str(text), value, value)


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: tuple[Index, ...]
    scope: str = "global"

    def declaration(self):
        """As a parameter. Symbolic sizes are quoted."""
        extents = "".join(f"{e}, " if e.text.isdigit() else f'"{e}", ' for e in self.shape)
        return f'{self.name}: T.Buffer(({extents}), "{self.dtype}")'

    def allocation(self, function="alloc_buffer"):
        extents = "".join(f"{e}, " for e in self.shape)
        return f'{self.name} = T.{function}(({extents}), "{self.dtype}", scope="{self.scope}")'

    def array(self, rng, special=False):
        shape = tuple(extent.high for extent in self.shape)
        if self.dtype in FLOATS:
            values = rng.integers(-40, 41, shape) / 8
            if special:
                values = np.where(rng.random(shape) < 0.1, rng.choice([np.nan, np.inf, -np.inf], shape), values)
            return values.astype(ml_dtypes.bfloat16 if self.dtype == "bfloat16" else self.dtype)
        if self.dtype == "bool":
            return rng.random(shape) < 0.5
        limits = np.iinfo(self.dtype)
        anything = rng.integers(limits.min, limits.max, shape, self.dtype, endpoint=True)
        edges = rng.choice(np.array([limits.min, limits.max, 0, 1], self.dtype), shape)
        return np.choose(rng.integers(0, 4, shape), [anything, edges, anything >> (limits.bits - 4), anything >> 4])


@dataclass(frozen=True)
class Scope:
    """What an expression may use."""

    indices: tuple[Index, ...] = ()
    tensors: tuple[Tensor, ...] = ()
    values: tuple[tuple[str, str], ...] = field(default=())  # (text, dtype)

    def plus(self, *, index=None, tensor=None, value=None):
        return replace(
            self,
            indices=self.indices + ((index,) if index else ()),
            tensors=self.tensors + ((tensor,) if tensor else ()),
            values=self.values + ((value,) if value else ()),
        )

    def without(self, tensor):
        return replace(self, tensors=tuple(other for other in self.tensors if other != tensor))

    def uniform(self):
        return Scope(tuple(index for index in self.indices if index.uniform))


def bits_of(dtype):
    return np.iinfo(dtype).bits


class Expressions:
    def __init__(self, choices):
        self.c = choices
        kinds = PORTABLE + WIDE if choices.chance(35) else PORTABLE
        self.dtypes = [choices.pick(kinds) for _ in range(choices.between(1, 3))]

    def dtype(self):
        return self.c.pick(self.dtypes)

    def recent(self, items):
        """Later items are likelier, so that values flow through the whole program."""
        return items[-1 - min(self.c.below(len(items)), self.c.below(len(items)))]

    def index(self, scope, depth=2):
        c = self.c
        kind = c.below(9) if depth > 0 else 0
        if not scope.indices or kind == 8:
            number = c.below(4)
            return size(number, number)
        if kind <= 1:
            return self.recent(scope.indices)
        a, k = self.index(scope, depth - 1), c.pick([2, 1, 3, 4, 5, 8, 16])
        if kind == 2:
            b = self.index(scope, depth - 1)
            return Index(f"({a} * {k} + {b})", a.low * k + b.low, a.high * k + b.high, a.uniform and b.uniform)
        text, low, high = [
            (f"({a} // {k})", a.low // k, a.high // k),
            (f"({a} % {k})", 0, k - 1),
            (f"({a.high} - {a})", 0, a.high - a.low),
            (f"({a} - {k})", a.low - k, a.high - k),
            (f"({a} ^ {k})", min(2 * a.low - 32, 0) if a.low < 0 else 0, 2 * max(a.high, k)),
        ][kind - 3]
        return Index(text, low, high, a.uniform)

    def within(self, index, extent):
        if index.low >= 0 and index.high < extent.low:
            return index.text
        return f"T.max(T.min({index}, {extent} - 1), 0)" if self.c.chance(20) else f"{index} % {extent}"

    def load(self, scope, tensor):
        indices = [self.index(scope) for _ in tensor.shape]
        places = [self.within(index, extent) for index, extent in zip(indices, tensor.shape, strict=True)]
        last, extent = indices[-1], tensor.shape[-1]
        if places[-1] != last.text and last.low < last.high and self.c.chance(25):
            element = f"{tensor.name}[{', '.join([*places[:-1], last.text])}]"
            return f"T.if_then_else(0 <= {last} and {last} < {extent}, {element}, {self.literal(tensor.dtype)})"
        if self.c.chance(8):
            places[-1] = f"{self.value(scope.without(tensor), 'int32', 0)} % {extent}"
        return f"{tensor.name}[{', '.join(places)}]"

    def literal(self, dtype):
        if dtype == "bool":
            return f"T.bool({self.c.chance(50)})"
        if dtype in FLOATS:
            return f"T.{dtype}({self.c.pick([1, 0, -1, 0.5, 2.5, -3, 7])})"
        limits = np.iinfo(dtype)
        numbers = [1, 0, 2, 3, 7, 100, limits.max, limits.max // 2 + 1] + ([-1, -4, limits.min] if limits.min else [])
        return f"T.{dtype}({self.c.pick(numbers)})"

    def convert(self, text, source, dtype):
        if source == dtype:
            return text
        if source in FLOATS and dtype not in FLOATS and dtype != "bool":
            low = f"T.{source}({0 if dtype.startswith('u') else -100})"
            text = f"T.if_then_else({low} < {text} and {text} < T.{source}(100), {text}, {low})"
        if dtype in FLOATS and source not in FLOATS and source != "bool":
            text = f"{text} % T.{source}(29)"
        return f'T.Cast("{dtype}", {text})'

    def leaf(self, scope, dtype):
        kind = self.c.below(8)
        if kind == 0 or not scope.tensors:
            return self.literal(dtype)
        if kind == 1:
            return self.convert(self.index(scope).text, "int32", dtype)
        if kind == 2 and scope.values:
            return self.convert(*self.recent(scope.values), dtype)
        tensor = self.recent(scope.tensors)
        return self.convert(self.load(scope, tensor), tensor.dtype, dtype)

    def condition(self, scope, depth=1):
        """On indices alone."""
        index = self.index(scope)
        bound = self.c.between(index.low, index.high + 1)
        text = f"{index} {self.c.pick(['<', '>=', '==', '!='])} {bound}"
        if not index.text.strip("()0123456789+-*/%^ "):
            return "T.bool(True)"
        if depth > 0 and self.c.chance(25):
            return f"({text} {self.c.pick(['and', 'or'])} {self.condition(scope, depth - 1)})"
        return f"({text})"

    def value(self, scope, dtype, depth=2):
        kind = self.c.below(8) if depth > 0 else 0
        if kind <= 1:
            return self.leaf(scope, dtype)

        def operand(of=dtype):
            return self.value(scope, of, depth - 1)

        if kind == 2:
            return f"T.{self.c.pick(['Select', 'if_then_else'])}({operand('bool')}, {operand()}, {operand()})"
        if kind == 3:
            source = self.dtype()
            return self.convert(operand(source), source, dtype)
        if dtype == "bool":
            return self._truth(scope, operand)
        return self._real(dtype, operand) if dtype in FLOATS else self._integer(dtype, operand)

    def _truth(self, scope, operand):
        kind = self.c.below(5)
        if kind == 0:
            return self.condition(scope)
        if kind == 1:
            return f"({operand()} {self.c.pick(['and', 'or', 'and not'])} {operand()})"
        of = self.dtype()
        signs = ["==", "!="] + ([] if of == "bool" else ["<", "<=", ">", ">="])
        return f"({operand(of)} {self.c.pick(signs)} {operand(of)})"

    def _real(self, dtype, operand):
        c, kind = self.c, self.c.below(7)
        if kind <= 2:
            return f"({operand()} {c.pick('+-')} {operand()})"
        if kind == 3:
            return f"T.{c.pick(['min', 'max'])}({operand()}, {operand()})"
        if kind == 4:
            return f"({operand()} {c.pick('*/')} T.{dtype}({c.pick([2, -1, 0.5, 1])}))"
        if kind == 5:
            small = [f'T.Cast("{dtype}", {operand("int32")} % 9 - 4)' for _ in range(2)]
            return f"({small[0]} * {small[1]})"
        return f"T.{c.pick(['abs', 'floor', 'ceil', 'round', 'trunc'])}({operand()})"

    def _integer(self, dtype, operand):
        c, kind = self.c, self.c.below(10)
        if kind <= 3:
            return f"({operand()} {c.pick('+-*+-*&|^')} {operand()})"
        if kind == 4:
            return f"T.{c.pick(['min', 'max'])}({operand()}, {operand()})"
        if kind <= 6:
            constants = [2, 3, 8, 11] + ([] if dtype.startswith("u") else [-1, -3, -8])
            divisor = f"({operand()} | T.{dtype}(1))" if c.chance(40) else f"T.{dtype}({c.pick(constants)})"
            return f"T.{c.pick(['floordiv', 'floormod', 'truncdiv', 'truncmod'])}({operand()}, {divisor})"
        if kind <= 8:
            top = bits_of(dtype) - 1
            count = f"({operand()} & T.{dtype}({top}))" if c.chance(40) else f"T.{dtype}({c.between(0, top)})"
            return f"({operand()} {c.pick(['>>', '<<'])} {count})"
        return c.pick(["(~{})", "T.abs({})", f'T.Cast("{dtype}", T.popcount({{}}))']).format(operand())

    def term(self, scope, dtype):
        """A value that may be summed in any order."""
        if dtype not in FLOATS:
            return self.value(scope, dtype, 1)
        return f'T.Cast("{dtype}", {self.value(scope, "int32", 1)} % 3 - 1)'

    def combiner(self, dtype):
        """(a format for two operands, its identity)"""
        if dtype == "bool":
            return self.c.pick([("({} or {})", "T.bool(False)"), ("({} and {})", "T.bool(True)")])
        return self.c.pick(
            [
                ("{} + {}", f"T.{dtype}(0)"),
                ("T.max({}, {})", f'T.min_value("{dtype}")'),
                ("T.min({}, {})", f'T.max_value("{dtype}")'),
            ]
        )
