"""tvm.arith, which 0.27 calls tvm.sym."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NamedTuple

from stratir._core import Var, _analyze, _as_expr
from stratir.compat._missing import refuse_member
from stratir.te._axes import Range

__all__ = ["Analyzer", "ConstIntBound", "ModularSet", "ProofStrength"]


class ConstIntBound:
    POS_INF = 2**63 - 1
    NEG_INF = -POS_INF

    def __init__(self, min_value: int, max_value: int) -> None:
        self.min_value = min_value
        self.max_value = max_value


class ModularSet(NamedTuple):
    coeff: int
    base: int


class ProofStrength(IntEnum):
    DEFAULT = 0
    SYMBOLIC_BOUND = 1


class Analyzer:
    def __init__(self) -> None:
        self._facts: list[Any] = []

    def bind(self, var: Var, expr: Any, allow_override: bool = False) -> None:
        self._forget(var)
        self._facts.append((var, expr.min, expr.extent) if isinstance(expr, Range) else (var, expr))

    def update(self, var: Var, info: ConstIntBound | ModularSet, override: bool = False) -> None:
        if override:
            self._forget(var)
        if isinstance(info, ModularSet):
            self._facts.append((var % info.coeff).equal(info.base % info.coeff) if info.coeff else var.equal(info.base))
            return
        if info.min_value != ConstIntBound.NEG_INF:
            self._facts.append(var >= info.min_value)
        if info.max_value != ConstIntBound.POS_INF:
            self._facts.append(var <= info.max_value)

    def _forget(self, var: Var) -> None:
        def is_about(fact: Any) -> bool:
            return var.same_as(fact[0] if isinstance(fact, tuple) else getattr(fact, "a", None))

        self._facts = [fact for fact in self._facts if not is_about(fact)]

    @contextmanager
    def constraint_scope(self, constraint: Any) -> Iterator[None]:
        outside = self._facts
        self._facts = [*outside, _as_expr(constraint)]
        try:
            yield
        finally:
            self._facts = outside

    def simplify(self, expr: Any, steps: int = 2) -> Any:
        return _analyze("simplify", expr, self._facts)

    rewrite_simplify = canonical_simplify = simplify

    def can_prove(self, expr: Any, strength: ProofStrength = ProofStrength.DEFAULT) -> bool:
        return bool(_analyze("prove", expr, self._facts))

    def can_prove_equal(self, lhs: Any, rhs: Any) -> bool:
        return self.can_prove(_as_expr(lhs).equal(rhs))

    def const_int_bound(self, expr: Any) -> ConstIntBound:
        return ConstIntBound(*_analyze("bounds", expr, self._facts))

    def modular_set(self, expr: Any) -> ModularSet:
        return ModularSet(*_analyze("stride", expr, self._facts))

    __getattr__ = refuse_member
