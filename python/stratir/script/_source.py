"""Finds the text of a function without `inspect`, whose import alone would take longer than a build."""

from __future__ import annotations

import os
import sys
from types import FunctionType

from stratir import _core
from stratir._errors import Error

# The file that was read last, and what tells whether it is still the same.
_latest: tuple[object, _core.ScriptFile] | None = None


def file_of(function: FunctionType) -> _core.ScriptFile:
    global _latest
    name = function.__code__.co_filename
    latest = _latest
    status = None if _is_registered(name) else _status_of(name)
    lines = None if status else _lines_of(function)
    stamp = (name, status, lines)
    if latest is None or latest[0] != stamp:
        text = _read_utf8(name) if status else None
        if text is None:
            text = "".join(lines or _lines_of(function)).encode("utf-8", "replace")
        latest = _latest = (stamp, _core.ScriptFile(name, text))
    return latest[1]


def _is_registered(name: str) -> bool:
    """Notebooks and tools that run text put it into `linecache`, with no time of change."""
    entry = getattr(sys.modules.get("linecache"), "cache", {}).get(name, ())
    return len(entry) > 1 and entry[1] is None


def _status_of(name: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(name)
    except (OSError, ValueError):
        return None
    regular_file = 0o100000
    return (status.st_ino, status.st_size, status.st_mtime_ns) if status.st_mode & regular_file else None


def _read_utf8(name: str) -> bytes | None:
    try:
        with open(name, "rb") as file:
            return as_utf8(file.read())
    except OSError:
        return None


def as_utf8(text: bytes) -> bytes:
    """Follows a declared encoding. Stray bytes are kept, since Python allows them in comments."""
    try:
        text.decode("utf-8")
    except UnicodeDecodeError:
        import contextlib
        from importlib.util import decode_source

        with contextlib.suppress(SyntaxError, UnicodeError):
            return decode_source(text).encode()
    return text


def _lines_of(function: FunctionType) -> list[str]:
    import linecache

    name = function.__code__.co_filename
    if lines := linecache.getlines(name, function.__globals__):
        return lines
    before_arguments = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]
    if name == "<string>" and sys.argv[:1] == ["-c"] and f"def {function.__name__}" in before_arguments[-1]:
        return [before_arguments[-1]]
    import inspect

    try:
        return inspect.findsource(function)[0]
    except (OSError, TypeError):
        raise Error(
            f"the source text of '{function.__name__}' cannot be found: Python keeps none for {name}\n"
            "  help: put the function in a file or a notebook, or pass its text to stratir.script.from_source"
        ) from None
