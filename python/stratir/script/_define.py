"""What `@T.prim_func`, `@T.macro` and `@I.ir_module` do with a Python function or class."""

from __future__ import annotations

import sys
from types import FrameType, FunctionType

from stratir import _core
from stratir._errors import Error
from stratir.script._scope import Scope, is_class_body
from stratir.script._source import file_of

# Notes that the body of a class leaves for its decorator.
_ATTRS = "__stratir_attrs__"
_UNCHECKED = "__stratir_unchecked__"


def function(target: object, decorator: _core.ScriptObject, checked: bool) -> object:
    target = getattr(target, "__func__", target)
    while hasattr(target, "__wrapped__"):
        target = target.__wrapped__
    if not isinstance(target, FunctionType) or target.__code__.co_name == "<lambda>":
        raise Error(f"this decorator stands above a `def`, and got a value of type '{type(target).__name__}'")
    frames = _frames_around(target)
    scope = Scope.around(target, file_of(target), frames)
    if scope.class_name and not checked:
        frames[0].f_locals[_UNCHECKED] = True
    # A module verifies its functions together, unless its own decorator says not to.
    in_module = bool(scope.class_name) and "ir_module" in scope.file.line(scope.class_line)
    code = target.__code__
    return _core.read_definition(decorator, scope, code.co_firstlineno, code.co_name, checked and not in_module)


def module(target: object, decorator: _core.ScriptObject, checked: bool) -> _core.IRModule:
    if not isinstance(target, type):
        raise Error(f"@I.ir_module stands above a class, and got a value of type '{type(target).__name__}'")
    members = {name: getattr(value, "__func__", value) for name, value in vars(target).items()}
    functions = {name: value for name, value in members.items() if isinstance(value, _core.PrimFunc)}
    result = _core.IRModule(functions, members.get(_ATTRS))
    if checked and _UNCHECKED not in members:
        _core.verify_module(result)
    return result


def module_attrs(attrs: dict[str, object], allow_overwrite: bool = False) -> None:
    frame = sys._getframe(1)
    if not is_class_body(frame):
        raise Error("I.module_attrs must stand directly in a class under @I.ir_module")
    frame.f_locals.setdefault(_ATTRS, {}).update(attrs)


def _frames_around(target: FunctionType) -> list[FrameType]:
    """The running functions and classes in whose text `target` stands, from the inside out."""
    frames: list[FrameType] = []
    inner = target.__code__.co_qualname
    frame = sys._getframe(1).f_back
    while frame is not None:
        code = frame.f_code
        if frame.f_globals is target.__globals__:
            if code.co_name == "<module>":
                # `exec` may give a module locals of its own.
                return frames if frame.f_locals is frame.f_globals else [*frames, frame]
            if inner.startswith(code.co_qualname + "."):
                frames.append(frame)
                inner = code.co_qualname
        frame = frame.f_back
    return frames
