"""TVM's table of functions by name. The compiler itself calls none of them."""

from collections.abc import Callable
from typing import Any

from stratir._core import _error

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
