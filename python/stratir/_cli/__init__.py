"""The `stratir` command."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence

from stratir._cli.options import parse
from stratir._cli.output import FAILED, MISUSED, Output, UsageError
from stratir._errors import Error


def _prepare_process() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # The shell has closed it.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    # With no desktop, Mesa's layer that orders the GPUs prints errors that look like the command's own.
    if not any(name in os.environ for name in ("XDG_RUNTIME_DIR", "DISPLAY", "MESA_VK_DEVICE_SELECT", "DRI_PRIME")):
        os.environ.setdefault("NODEVICE_SELECT", "1")


def _run(words: list[str]) -> int:
    output = Output("--json" in words, "auto")
    try:
        options = parse(words)
        output = Output(options.json, options.color)
        return int(options.action(options, output))
    except Error as error:
        output.fail(str(error))
        return MISUSED if isinstance(error, UsageError) else FAILED
    except MemoryError as error:
        output.fail(f"out of memory: {error}")
        return FAILED


def main(words: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit code."""
    _prepare_process()
    try:
        return _run(sys.argv[1:] if words is None else list(words))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
