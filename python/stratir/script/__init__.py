"""TVMScript: `T` for functions, `I` for modules, and `from_source` for text."""

from __future__ import annotations

from stratir import _core
from stratir._errors import Error as _Error
from stratir.script import _define as _define
from stratir.script._language import Language as _Language
from stratir.script._scope import Scope as _Scope
from stratir.script._source import as_utf8 as _as_utf8

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from stratir.script._stubs import modules as I
    from stratir.script._stubs import tensor_ir as T
else:
    T = _Language("tirx")
    I = _Language("ir")  # noqa: E741
del TYPE_CHECKING

__all__ = ["I", "T", "from_source"]


def from_source(
    text: str | bytes,
    extra_vars: Mapping[str, object] | None = None,
    *,
    check_well_formed: bool = True,
    file_name: str = "<script>",
) -> _core.PrimFunc | _core.IRModule:
    """Read the function or the module that `text` defines. Several functions make a module.

    `T` and `I` need no import, and `extra_vars` gives further names. The text can run Python, as an imported file can.
    """
    if not isinstance(text, str | bytes):
        raise _Error(f"from_source takes the text of a script, and got a value of type '{type(text).__name__}'")
    file = _core.ScriptFile(file_name, _as_utf8(text) if isinstance(text, bytes) else text.encode("utf-8", "replace"))
    return _core.read_program(_Scope(file, [dict(extra_vars or {})]), check_well_formed)
