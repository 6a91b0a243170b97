"""tvm.script"""

import functools
from typing import Any

from stratir import script
from stratir.script._language import Language

__all__ = ["from_source", "ir_module", "parse"]

ir_module = script.I.ir_module


@functools.cache
def language(dialect: str) -> Language:
    return {"tirx": script.T, "ir": script.I}.get(dialect) or Language(dialect)


def from_source(program: Any, extra_vars: dict[str, Any] | None = None, check_well_formed: bool = True, **_: Any) -> Any:
    """Text that imports no `T` has the older meanings if it uses a spelling that 0.27 dropped."""
    is_old = isinstance(program, str) and any(f"T.{name}(" in program for name in ("block", "allocate", "LetStmt"))
    names = {"T": language("tir" if is_old else "tirx"), "tir": language("tir"), "tirx": script.T}
    return script.from_source(program, names | (extra_vars or {}), check_well_formed=check_well_formed)


parse = from_source
