"""TVM's tables: functions by name, which the compiler never calls, and users' rules for lowering intrinsics."""

from collections.abc import Callable
from typing import Any

from stratir._core import _error
from stratir.compat._pass_infra import bare_name

__all__ = ["get_global_func", "register_func", "register_global_func"]

_FUNCTIONS: dict[str, Callable[..., Any]] = {}


def register_func(func_name: Any, f: Callable[..., Any] | None = None, override: bool = False) -> Any:
    if callable(func_name):
        func_name, f = func_name.__name__, func_name

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        if func_name in _FUNCTIONS and not override:
            raise _error(f"a function named '{func_name}' is registered already", "pass override=True")
        _FUNCTIONS[func_name] = function
        return function

    return register(f) if f else register


register_global_func = register_func


def get_global_func(name: str, allow_missing: bool = False) -> Callable[..., Any] | None:
    if name not in _FUNCTIONS and not allow_missing:
        raise _error(f"no function named '{name}' is registered", "Stratir has none of TVM's internal functions")
    return _FUNCTIONS.get(name)


# For each kind of target and each intrinsic, the highest level so far and its rule.
_RULES: dict[str, dict[str, tuple[int, Callable[..., Any]]]] = {}


def register_intrin_lowering(op_name: str, target: str, *, f: Callable[..., Any] | None = None, level: int = 10) -> Any:
    def register(rule: Callable[..., Any]) -> Callable[..., Any]:
        rules, name = _RULES.setdefault(target, {}), bare_name(op_name)
        if name not in rules or rules[name][0] <= level:
            rules[name] = (level, rule)
        return rule

    return register(f) if f else register


def register_op_attr(op_name: str, attr_key: str, value: Any = None, level: int = 10) -> Any:
    """Any name can be called without it, and a rule's result says whether the call has effects."""
    return value if value is not None else lambda given: given


def intrinsic_rules(kind: str) -> dict[str, Callable[..., Any]]:
    return {name: rule for target in ("default", kind) for name, (_, rule) in _RULES.get(target, {}).items()}


INTRINSICS = {"register_intrin_lowering": register_intrin_lowering, "register_op_attr": register_op_attr}
