"""What the command prints, and how it ends."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from typing import IO, Any

from stratir._errors import Error
from stratir._terminal import Painter

SUCCEEDED, FAILED, MISUSED = 0, 1, 2


class UsageError(Error):
    """The fault is in the command line or in a file that it names, and not in the program."""


class Output:
    """Either text for a person, or one JSON object."""

    def __init__(self, as_json: bool, color: str) -> None:
        self.as_json = as_json
        self._color = color
        self.is_colored = self._suits_color(sys.stdout)
        self.paint = Painter(self.is_colored)

    def _suits_color(self, stream: IO[str]) -> bool:
        is_wanted = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return self._color == "always" or (self._color == "auto" and is_wanted)

    def finish(self, data: dict[str, Any], text: str, ok: bool = True) -> int:
        shown = json.dumps({"ok": ok, **data}, indent=2, allow_nan=False) if self.as_json else text.rstrip("\n")
        encoding = sys.stdout.encoding or "utf-8"
        print(shown.encode(encoding, "backslashreplace").decode(encoding))
        return SUCCEEDED if ok else FAILED

    def fail(self, message: str) -> None:
        if self.as_json:
            self.finish({"error": message}, "", ok=False)
        else:
            print(as_error(message, Painter(self._suits_color(sys.stderr))), file=sys.stderr)


def as_error(message: str, paint: Painter) -> str:
    cause, newline, rest = message.partition("\n")
    return f"{paint('error:', 'red')} {paint(cause, 'bold')}{newline}{paint(rest)}"


def write_file(path: str, write: Callable[[IO[bytes]], object]) -> None:
    """A file that is there already is replaced only once the new one is whole."""
    real = os.path.realpath(path)
    is_special = os.path.exists(path) and not os.path.isfile(path)
    draft = path if is_special else f"{real}.{os.getpid()}.partial"
    try:
        with open(draft, "wb") as file:
            write(file)
        if not is_special:
            os.replace(draft, real)
    except OSError as error:
        raise UsageError(f"cannot write '{path}': {error.strerror or error}") from None
    finally:
        if not is_special and os.path.exists(draft):
            os.remove(draft)


def refuse_to_overwrite(path: str, source: str) -> None:
    if os.path.exists(path) and os.path.samefile(path, source):
        raise UsageError(f"'{path}' is the program itself\n  help: write to another file")
