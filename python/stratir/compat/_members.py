"""Gives Stratir's IR classes the members that TVM's have. The code behind them loads on first use."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from stratir._core import Buffer, Expr, IRModule, PrimFunc, Stmt
from stratir._schedule import Schedule
from stratir.compat._missing import refuse_member
from stratir.compat._pass_infra import copy_of


def _member(node: object, name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return import_module("stratir.compat._views").member(node, name)


def _copy(node: Any, memo: object = None) -> Any:
    """Only a module can change."""
    return copy_of(node) if isinstance(node, IRModule) else node


def _from_expr(expr: PrimFunc, functions: dict[str, PrimFunc] | None = None) -> IRModule:
    return IRModule({**(functions or {}), expr.attrs.get("global_symbol", "main"): expr})


class Number(int):
    """TVM's attributes hold a number as a node."""

    value = property(int)


class Attributes(dict[str, Any]):
    """Keys can be read as members, and with the prefix "tir." of older eras."""

    def _key(self, key: Any) -> Any:
        return f"tirx.{key[4:]}" if str(key).startswith("tir.") else key

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(self._key(key))
        if key == "target":
            return import_module("stratir.compat._targets").Target(value)
        return Number(value) if type(value) in (int, bool) else value

    def __contains__(self, key: object) -> bool:
        return super().__contains__(self._key(key))

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(key)
        return self[key]


_NATIVE_ATTRS: Any = vars(PrimFunc)["attrs"]
_MEMBERS: dict[type, dict[str, Any]] = {
    Expr: {},
    Buffer: {"READ": 1, "WRITE": 2},
    Stmt: {
        "__getitem__": lambda self, index: self.seq[index],
        "__len__": lambda self: len(self.seq),
        "__bool__": lambda self: True,
    },
    PrimFunc: {"attrs": property(lambda self: Attributes(_NATIVE_ATTRS.__get__(self)))},
    IRModule: {"from_expr": staticmethod(_from_expr)},
}


def add_members(assign: Callable[[type, str, Any], None] = setattr) -> None:
    for owner, members in _MEMBERS.items():
        for name, member in {"__getattr__": _member, "__deepcopy__": _copy, "__copy__": _copy, **members}.items():
            assign(owner, name, member)
    # It parts the phases of MetaSchedule's traces, which people paste.
    assign(Schedule, "enter_postproc", lambda self: None)
    assign(Schedule, "__getattr__", refuse_member)
    assign(Schedule, "state", property(lambda self: import_module("stratir.compat._schedules").ScheduleState(self)))
