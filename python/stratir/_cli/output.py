"""What the command prints, and how it ends."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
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
        print_result(shown + "\n")
        return SUCCEEDED if ok else FAILED

    def fail(self, message: str) -> None:
        if self.as_json:
            self.finish({"error": message}, "", ok=False)
        else:
            print(as_error(message, Painter(self._suits_color(sys.stderr))), file=sys.stderr)


def print_result(text: str) -> None:
    """Ends the command if stdout does not take it."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
    except OSError as error:
        # Python would complain once more when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(128 + signal.SIGPIPE)
        print(f"error: cannot write the output: {error.strerror}", file=sys.stderr)
        sys.exit(MISUSED)


@contextlib.contextmanager
def as_misuse() -> Iterator[None]:
    """An error in there is the fault of the command line, or of a file that it names."""
    try:
        yield
    except Error as error:
        raise UsageError(str(error)) from None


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
            if os.path.exists(real):
                os.chmod(draft, os.stat(real).st_mode)
            os.replace(draft, real)
    except OSError as error:
        raise UsageError(f"cannot write '{path}': {error.strerror or error}") from None
    finally:
        if not is_special and os.path.exists(draft):
            os.remove(draft)


def check_destination(path: str, source: str) -> None:
    """Before the work, which may take long."""
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise UsageError(f"cannot write '{path}': its folder does not exist")
    if os.path.exists(path) and os.path.samefile(path, source):
        raise UsageError(f"'{path}' is the program itself\n  help: write to another file")
