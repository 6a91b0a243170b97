"""Keeps the workers of one machine from disturbing each other's timing, whichever executor has started them."""

from __future__ import annotations

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator


@contextlib.contextmanager
def _locked(name: str, mode: int) -> Iterator[None]:
    path = os.path.join(tempfile.gettempdir(), f"stratir-tune-{os.getuid()}.{name}")
    with contextlib.ExitStack() as stack:
        # Without the lock, times are only noisier.
        with contextlib.suppress(OSError):
            file = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
            stack.callback(os.close, file)
            if os.fstat(file).st_uid == os.getuid():
                fcntl.flock(file, mode)
        yield


@contextlib.contextmanager
def turn(*, alone: bool) -> Iterator[None]:
    """Any number of workers may build and check at once, and one that times is alone. A dead worker holds nothing."""
    with contextlib.ExitStack() as stack:
        # Whoever waits holds the gate, so that a stream of builders cannot starve a timer.
        with _locked("gate", fcntl.LOCK_EX):
            stack.enter_context(_locked("lock", fcntl.LOCK_EX if alone else fcntl.LOCK_SH))
        yield
