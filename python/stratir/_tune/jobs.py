"""What the search asks of workers, and what they answer. All of it is plain data, and programs travel as scripts."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["ok", "wrong", "error", "crash", "timeout", "late"]
"""A candidate that is "late" met the end of the whole run, which says nothing of it."""


@dataclass(frozen=True)
class Workload:
    """What all jobs of one run share."""

    token: str
    program: str
    default: str
    target: dict[str, Any]
    sizes: dict[str, Any]
    arguments: dict[str | None, list[Any]]  # By function. None stands for the one that a module's call runs.
    tolerance: float | None


@dataclass(frozen=True)
class Job:
    """Without a candidate it times the default schedule, and holds its results against the unscheduled program's."""

    token: str  # Executors that cache by argument must not take two jobs for one.
    workload: Workload | None  # Left out for a worker that has it.
    seconds_left: float
    candidate: str | None = None
    best: str | None = None  # None while that is the default.
    positive_inputs: bool | None = None  # None until the first job has found out.


@dataclass(frozen=True)
class Result:
    status: Status
    message: str = ""
    machine: str = ""
    seconds: float | None = None  # Of one call. The simulator gives none.
    gain: float | None = None  # How many times as fast as the best so far.
    speedup: float | None = None  # The same against the default. Only a candidate that beat both for sure has it.
    # Of the first job.
    sizes: dict[str, Any] = field(default_factory=dict)
    positive_inputs: bool = False
    matches_unscheduled: bool = False
