"""The `stratir` command."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence

from stratir._cli.options import parse
from stratir._cli.output import FAILED, MISUSED, Output, UsageError
from stratir._errors import Error


def main(words: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit code."""
    options = parse(sys.argv[1:] if words is None else list(words))
    output = Output(options.json, options.color)
    try:
        try:
            return int(options.action(options, output))
        except Error as error:
            output.fail(str(error))
            return MISUSED if isinstance(error, UsageError) else FAILED
        except MemoryError as error:
            output.fail(f"out of memory: {error}")
            return FAILED
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python would complain once more when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
