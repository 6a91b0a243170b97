"""The tuner. Its parts are imported on first use, since they need NumPy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import os
    from collections.abc import Mapping, Sequence
    from concurrent.futures import Executor

    from stratir._build import TargetLike
    from stratir._core import IRModule, PrimFunc
    from stratir._schedule import Schedule


def tune(
    program: PrimFunc | IRModule | Schedule,
    target: TargetLike | None = None,
    seconds: float = 60,
    *,
    records: str | os.PathLike[str] | None = None,
    sizes: Mapping[str, float] | None = None,
    arguments: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    trials: int | None = None,
    tolerance: float | None = None,
    progress: bool | None = None,
) -> Schedule:
    """Search around `autoschedule`'s schedule for at most `seconds` and `trials` candidates, and give the fastest.

    Each candidate runs in a process of its own, and its results are checked. One replaces the best so far only if it
    is faster in round after round, so without a clear gain the result is `autoschedule`'s.

    `records` is a file that trials are added to. A later run goes on from it, and `autoschedule` can use it.
    `sizes` gives symbolic sizes and scalars by name, for made-up inputs. `arguments` gives real inputs instead, which
    are not changed; for several functions it maps their names to them. `tolerance` is the relative error allowed.
    Candidates go to `executor`, `workers` at a time, or else to local processes. `progress` forces the bar on or off.
    """
    from stratir._tune.session import run

    return run(
        program,
        target,
        seconds,
        records=records,
        sizes=sizes,
        arguments=arguments,
        executor=executor,
        workers=workers,
        trials=trials,
        tolerance=tolerance,
        progress=progress,
    ).schedule
