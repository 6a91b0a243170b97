"""tvm.testing.CompareBeforeAfter"""

import inspect
from importlib import import_module
from typing import Any

from stratir._core import IRModule, PrimFunc
from stratir.compat._ir import assert_structural_equal
from stratir.compat._pass_infra import Pass
from stratir.compat._script import language


def _is_fixture(member: object) -> bool:
    return hasattr(member, "_pytestfixturefunction") or hasattr(member, "_fixture_function_marker")


def _is_exception(member: object) -> bool:
    return isinstance(member, type) and issubclass(member, Exception)


def _read(member: Any, checked: bool) -> Any:
    """A plain `def` is a script, and a plain class is a module of them."""
    if inspect.isfunction(member):
        return member.__globals__.get("T", language("tir")).prim_func(check_well_formed=checked)(member)
    if not isinstance(member, type) or _is_exception(member):
        return member
    return IRModule({name: _read(item, False) for name, item in vars(member).items() if not name.startswith("_")})


def _on_any_program(transform: Any) -> Any:
    def apply(program: PrimFunc | IRModule) -> Any:
        return transform(program) if isinstance(program, IRModule) else transform(IRModule({"main": program}))["main"]

    return apply


class CompareBeforeAfter:
    """A test that `transform` turns `before` into `expected`, or raises it if it is an exception."""

    check_well_formed = True

    def __init_subclass__(cls) -> None:
        fixture = import_module("pytest").fixture

        def program(member: Any) -> Any:
            return fixture(lambda self: _read(member, self.check_well_formed))

        for name in ("before", "expected"):
            member = vars(cls).get(name, vars(cls).get(name.capitalize()))
            if member is not None and not _is_fixture(member):
                setattr(cls, name, program(member))
        transform: Any = vars(cls).get("transform")
        if transform is not None and not _is_fixture(transform):
            made = fixture(lambda self: transform if isinstance(transform, Pass) else transform(self))
            cls.transform = made  # type: ignore[attr-defined]

    def test_compare(self, before: Any, expected: Any, transform: Any) -> None:
        transform = _on_any_program(transform)
        if _is_exception(expected):
            with import_module("pytest").raises(expected):
                transform(before)
        else:
            assert_structural_equal(transform(before), expected, ignore_names=isinstance(expected, PrimFunc))
