"""tvm.script"""

import functools
from typing import Any

from stratir import script
from stratir.script._language import Language

__all__ = ["from_source", "ir_module", "parse"]

ir_module = script.I.ir_module


@functools.cache
def language(dialect: str) -> Any:
    return {"tirx": script.T, "ir": script.I}.get(dialect) or Language(dialect)


def from_source(
    program: str, extra_vars: dict[str, Any] | None = None, check_well_formed: bool = True, s_tir: bool = False
) -> Any:
    return script.from_source(program, extra_vars, check_well_formed=check_well_formed)


parse = from_source
