"""One run of the tuner: it hands candidates to an executor until the time is up."""

from __future__ import annotations

import concurrent.futures
import contextlib
import math
import os
import sys
import time
import uuid
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np
import tqdm

from stratir import _core
from stratir._build import TargetLike
from stratir._core import IRModule, PrimFunc, Target
from stratir._errors import Error
from stratir._schedule import Schedule, as_module
from stratir._tune import records as store
from stratir._tune.jobs import Result, Workload
from stratir._tune.sandbox import Sandboxes, run_job
from stratir._tune.standings import Candidate, Outcome, Standings

_MOST_LOSSES_IN_A_ROW = 5


def _explore(
    standings: Standings,
    submit: Callable[[Candidate | None], Future[Result]],
    workers: int,
    trials: float,
    show: Callable[[], None],
) -> None:
    running: dict[Future[Result], tuple[Candidate | None, Candidate]] = {}
    failure: BaseException | None = None

    def hand_out(candidate: Candidate | None) -> None:
        try:
            future = submit(candidate)
        except Exception as error:
            future = Future()
            future.set_exception(error)
        running[future] = candidate, standings.best

    try:
        hand_out(None)
        while running and standings.seconds_left() and standings.losses < _MOST_LOSSES_IN_A_ROW:
            show()
            concurrent.futures.wait(running, min(standings.seconds_left(), 0.2), concurrent.futures.FIRST_COMPLETED)
            for future in [future for future in running if future.done()]:
                candidate, rival = running.pop(future)
                error = concurrent.futures.CancelledError() if future.cancelled() else future.exception()
                failure = error or failure
                if candidate is None and error:
                    standings.losses += 1
                    hand_out(None)
                elif candidate is None:
                    standings.start(future.result())
                elif error:
                    standings.lose(candidate)
                else:
                    standings.take(candidate, rival, future.result())
            while standings.first.status == "ok" and len(running) < min(workers, trials - standings.tried):
                if (candidate := standings.next_candidate()) is None:
                    break
                hand_out(candidate)
    finally:
        for future in running:
            future.cancel()
    if standings.losses and standings.first.status != "ok":
        raise Error(f"the executor cannot run the tuner's jobs: {failure!r}") from failure
    if standings.losses >= _MOST_LOSSES_IN_A_ROW:
        warnings.warn(f"tuning stopped early, since the executor keeps failing: {failure!r}", stacklevel=4)
    if any(candidate is None for candidate, _ in running.values()):
        standings.start(Result("late"))


def _host_arguments(arguments: Sequence[Any] | Mapping[str, Sequence[Any]] | None) -> dict[str | None, list[Any]]:
    by_function: dict[Any, Any] = (
        {} if arguments is None else dict(arguments) if isinstance(arguments, Mapping) else {None: arguments}
    )
    if not all(isinstance(given, list | tuple) for given in by_function.values()):
        raise Error(
            "arguments must be a list with one entry for each parameter, or map names of functions to such lists"
        )

    def on_host(value: Any) -> Any:
        is_plain = value is None or isinstance(value, int | float | np.generic | np.ndarray)
        return value if is_plain else _core.copy_tensor(value, "cpu").numpy()

    return {name: list(map(on_host, given)) for name, given in by_function.items()}


def _require(name: str, value: object, is_allowed: Callable[[Any], object], allowed: str) -> None:
    if value is not None and not is_allowed(value):
        raise Error(f"{name} must be {allowed}, and is {value!r}")


def _capacity_of(executor: Executor | None) -> int:
    """How many jobs it runs at once. The interface has no way to ask, so this knows Python's executors and Dask's."""
    if (client := getattr(executor, "_client", None)) and hasattr(client, "nthreads"):
        return max(1, sum(client.nthreads().values()))
    return getattr(executor, "_max_workers", None) or min(len(os.sched_getaffinity(0)), 16)


def run(
    program: PrimFunc | IRModule | Schedule,
    target: TargetLike | None = None,
    seconds: float = 60,
    *,
    records: store.FilePath | None = None,
    sizes: Mapping[str, float] | None = None,
    arguments: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    trials: int | None = None,
    tolerance: float | None = None,
    progress: bool | None = None,
) -> Outcome:
    """`stratir.tune`, with its figures."""
    start, number = time.monotonic(), int | float | np.integer | np.floating
    _require("seconds", seconds or 0, lambda value: isinstance(value, number) and value > 0, "a positive number")
    _require("tolerance", tolerance, lambda value: isinstance(value, number) and value >= 0, "a number from 0 up")
    _require("workers", workers, lambda value: isinstance(value, int) and value > 0, "a positive integer")
    _require("trials", trials, lambda value: isinstance(value, int) and value >= 0, "an integer from 0 up")
    _require("sizes", sizes, lambda value: isinstance(value, Mapping), "a dict from names to numbers")
    _require("executor", executor, lambda value: hasattr(value, "submit"), "a concurrent.futures.Executor")
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor()  # type: ignore[union-attr]  # A Dask client's own futures are of another kind.
    module = as_module(program)
    chosen = _core._default_target(module) if target is None else Target(target)
    standings = Standings(module, chosen, records, start + seconds)
    inputs = dict(sizes or {}), _host_arguments(arguments)
    workload = Workload(uuid.uuid4().hex, module.script(), standings.default.script, chosen.options, *inputs, tolerance)
    workers = workers or _capacity_of(executor)

    with contextlib.ExitStack() as stack:
        task = run_job
        if executor is None:
            executor = stack.enter_context(concurrent.futures.ThreadPoolExecutor(workers))
            task = stack.enter_context(contextlib.closing(Sandboxes())).run
        if progress is None:
            progress = bool(sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
        layout = (
            "tuning |{bar:20}| {n:.0f} of {total:g} s{postfix}" if seconds < math.inf else "tuning {n:.0f} s{postfix}"
        )
        bar = stack.enter_context(tqdm.tqdm(total=seconds, disable=not progress, bar_format=layout))

        def show() -> None:
            bar.n = min(time.monotonic() - start, seconds)
            bar.set_postfix_str(standings.summary())

        def submit(candidate: Candidate | None) -> Future[Result]:
            return executor.submit(task, standings.job(workload, candidate))

        _explore(standings, submit, workers, math.inf if trials is None else trials, show)
        show()
    return standings.outcome()
