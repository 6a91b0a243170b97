"""The Python names that a script sees, and what else the parser asks of Python."""

from __future__ import annotations

import builtins
import sys
from types import CodeType, FrameType, FunctionType

from stratir import _core
from stratir._errors import Error

_Names = dict[str, object]


class Scope:
    """The parser searches the dicts of `for_body` or `for_signature` in order, and then calls `look_further`."""

    def __init__(self, file: _core.ScriptFile, names: list[_Names]) -> None:
        self.file = file
        self.for_body = self.for_signature = [*names, vars(builtins)]
        self.class_name = ""
        self.class_line = 0
        self._function: FunctionType | None = None
        self._annotations: _Names = {}

    @classmethod
    def around(cls, function: FunctionType, file: _core.ScriptFile, frames: list[FrameType]) -> Scope:
        """`frames` are the running functions and classes that `function` stands in, from the inside out."""
        names = [_cells_of(function), *(dict(frame.f_locals) for frame in frames if not is_class_body(frame))]
        scope = cls(file, [*names, function.__globals__])
        scope._function = function
        if frames and is_class_body(frames[0]):
            members = frames[0].f_locals
            scope.for_signature = [members, *scope.for_body]
            scope.for_body = [*scope.for_body, members]
            scope.class_name = frames[0].f_code.co_name
            scope.class_line = frames[0].f_code.co_firstlineno
        parent = function.__code__.co_qualname.rpartition(".")[0].removesuffix(".<locals>")
        if parent and not (frames and frames[0].f_code.co_qualname == parent):
            # The names that only the annotations use have gone with their frame.
            scope._annotations = function.__annotations__
        return scope

    def look_further(self, name: str) -> tuple[object, ...]:
        """The value alone, or nothing. A macro may use what is defined after it, and Python normalises names."""
        if not name.isascii():
            import unicodedata

            name = unicodedata.normalize("NFKC", name)
        for names in [_cells_of(self._function) if self._function else {}, *self.for_signature]:
            if name in names:
                return (names[name],)
        return ()

    def annotation(self, parameter: str) -> tuple[object, ...]:
        value = self._annotations.get(parameter, "")
        return () if isinstance(value, str) else (value,)

    @staticmethod
    def compile(expression: str) -> CodeType:
        return compile(f"({expression}\n)", "<script>", "eval")

    @staticmethod
    def names_in(code: CodeType) -> set[str]:
        return set(code.co_names).union(*(Scope.names_in(inner) for inner in code.co_consts if type(inner) is CodeType))

    @staticmethod
    def imported(module: str, member: str) -> object:
        __import__(module, fromlist=[member] if member else [])
        return getattr(sys.modules[module], member) if member else sys.modules[module]


def is_class_body(frame: FrameType) -> bool:
    new_locals = 0x2
    return not frame.f_code.co_flags & new_locals and frame.f_code.co_name != "<module>"


def _cells_of(function: FunctionType) -> _Names:
    names = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            names[name] = cell.cell_contents
        except ValueError:
            continue
    return names


def explain(error: Exception) -> str:
    """The cause of an exception that Python code raised while a script was read."""
    place = ""
    trace = error.__traceback__
    while trace:
        frame = trace.tb_frame
        if frame.f_code.co_filename != "<script>" and not frame.f_globals.get("__name__", "").startswith("stratir."):
            place = f" (raised at {frame.f_code.co_filename}:{trace.tb_lineno})"
        trace = trace.tb_next
    if not isinstance(error, Error):
        return f"{type(error).__name__}: {error}{place}"
    # With no code of the user's between, the line that the error shows is only that of the decorator.
    cause, *rest = str(error).split("\n")
    return "\n".join([cause, *(line for line in rest if place or line.startswith("  help:"))])
