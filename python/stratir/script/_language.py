"""`T` and `I`: the parser's builtins, as modules."""

from __future__ import annotations

from types import ModuleType

from stratir import _core
from stratir._errors import Error


class UnknownName(Error, AttributeError):
    """The script language has no such name."""


class Language(ModuleType):
    """`T` with the meanings of "tirx" (TVM 0.27) or of "tir" (up to 0.19), or `I` for "ir"."""

    def __init__(self, dialect: str) -> None:
        super().__init__(f"stratir.script.{dialect}")
        self._package = _core.script_package("I" if dialect == "ir" else "T", dialect == "tir")

    def __getattr__(self, name: str) -> object:
        if name == "__all__":
            return dir(self)
        member = getattr(self._package, name)
        setattr(self, name, member)
        return member

    def __dir__(self) -> list[str]:
        return _core.script_members(self._package)
