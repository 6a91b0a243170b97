"""Runs jobs in child processes, so that a candidate which crashes or hangs takes nothing else with it.

The children are new interpreters that never import the user's main module. An executor's own workers only wait for
them, so it makes no difference whether those are threads, processes or other machines.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import Connection

from stratir._tune.jobs import Job, Result

IDLE_SECONDS = 20
"""A child that gets no job for this long ends, since nobody tells another machine that a run is over."""


class Sandbox:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        paths = os.pathsep.join(os.path.abspath(path) for path in sys.path)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "stratir._tune.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,
            )
        self._connection = Connection(ours.detach())
        self._last_used = time.monotonic()
        self._owner = os.getpid()
        self.workload = ""

    def is_usable(self) -> bool:
        return self._process.poll() is None and time.monotonic() - self._last_used < IDLE_SECONDS / 2

    def run(self, job: Job) -> Result:
        assert job.workload is not None
        has_workload, self.workload = self.workload == job.workload.token, job.workload.token
        try:
            self._connection.send(dataclasses.replace(job, workload=None) if has_workload else job)
            result: Result = self._connection.recv() if self._connection.poll(job.seconds_left) else Result("late")
        except (EOFError, OSError):
            return self._cause_of_death()
        self._last_used = time.monotonic()
        return result

    def _cause_of_death(self) -> Result:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = self._process.returncode or 0
        if status == -signal.SIGALRM:
            return Result("timeout", "it took far longer than the default schedule")
        self._output.seek(0)
        last_words = self._output.read().decode(errors="replace").strip().rpartition("\n")[2]
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return Result("crash", f"its process ended: {cause}. {last_words}".strip())

    def kill(self) -> None:
        """Also ends a compiler that the child has started. Any thread may call it."""
        if self._owner == os.getpid() and self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._connection.close()
        self._output.close()


class Sandboxes:
    """Keeps children between jobs, with the inputs and the results that they have worked out."""

    def __init__(self) -> None:
        self._idle: list[Sandbox] = []
        self._busy: set[Sandbox] = set()
        self._is_closed = False

    def _take(self) -> Sandbox:
        with contextlib.suppress(IndexError):
            while not (sandbox := self._idle.pop()).is_usable():
                sandbox.close()
            return sandbox
        return Sandbox()

    def run(self, job: Job) -> Result:
        sandbox, result = self._take(), Result("late")
        self._busy.add(sandbox)
        try:
            if not self._is_closed:
                result = sandbox.run(job)
        finally:
            self._busy.discard(sandbox)
            # A candidate that failed may have spoiled memory, or a GPU's context. An unscheduled program that was
            # not waited for is still running.
            is_clean = result.status == "ok" and (job.candidate is not None or result.matches_unscheduled)
            if is_clean and not self._is_closed:
                self._idle.append(sandbox)
            else:
                sandbox.close()
        return result

    def close(self) -> None:
        self._is_closed = True
        for sandbox in list(self._busy):
            sandbox.kill()
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()


_of_process: dict[int, Sandboxes] = {}


def run_job(job: Job) -> Result:
    """What is submitted to a user's executor."""
    return _of_process.setdefault(os.getpid(), Sandboxes()).run(job)
