"""`I`: modules of several functions."""

from collections.abc import Callable
from typing import overload

from stratir._core import IRModule
from stratir.script._stubs import structure
from stratir.script._stubs.kinds import Attributes

@overload
def ir_module(functions: type, /) -> IRModule:
    """Make a module of the `@T.prim_func` functions of the class below."""

@overload
def ir_module(*, check_well_formed: bool = True, s_tir: bool = ...) -> Callable[[type], IRModule]: ...
def module_attrs(attrs: Attributes, allow_overwrite: bool = ...) -> None:
    """Set attributes of the module."""

Range = structure.Range
meta_var = structure.meta_var
