"""The state of one run: the best so far, what to try next, and the records of both."""

from __future__ import annotations

import collections
import contextlib
import time
import uuid
import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

from stratir._autoschedule import schedule_with
from stratir._core import IRModule, Target
from stratir._errors import Error
from stratir._schedule import Schedule
from stratir._tune import records as store
from stratir._tune.jobs import Job, Result, Workload
from stratir._tune.search import Choices, Search

_GAIN_WORTH_A_REMATCH = 1.05  # A burst of noise may have spoiled the rounds of a candidate that is that much faster.


class Outcome(NamedTuple):
    schedule: Schedule
    default_seconds: float | None  # Of one call. None on the simulator, or if there was no time to measure it.
    best_seconds: float | None
    speedup: float
    tried: int
    failed: int
    checked_against: str  # "the unscheduled program", "the default schedule" or "nothing"


@dataclass(frozen=True)
class Candidate:
    choices: Choices
    schedule: Schedule
    script: str
    speedup: float = 1.0
    is_from_records: bool = False  # It was the best under other rules.
    has_been_lost: bool = False
    is_rematch: bool = False


def _candidate(choices: Choices, schedule: Schedule) -> Candidate:
    return Candidate(choices, schedule, schedule.mod.script())


class Standings:
    def __init__(self, module: IRModule, target: Target, path: store.FilePath | None, end: float) -> None:
        self.module, self.target, self.path, self.end = module, target, path, end
        if path is not None:
            store.append(path)
        self.earlier = [] if path is None else store.read(path, module)
        schedule, knobs = schedule_with(module, target, {})
        self.default = self.best = _candidate({}, schedule)
        self.default_print = store.fingerprint(self.default.script)
        self.search = Search(knobs)
        self.seen = {self.default_print}
        self.again: collections.deque[Candidate] = collections.deque()
        self.first = Result("late")
        self.tried = self.failed = self.losses = 0

    def seconds_left(self) -> float:
        return min(max(self.end - time.monotonic(), 0), 1e6)

    def job(self, workload: Workload, candidate: Candidate | None = None) -> Job:
        if candidate is None:
            return Job(uuid.uuid4().hex, workload, self.seconds_left())
        best = None if self.best is self.default else self.best.script
        return Job(uuid.uuid4().hex, workload, self.seconds_left(), candidate.script, best, self.first.positive_inputs)

    def start(self, first: Result) -> None:
        """Takes the result of the default schedule, which tells the machine and the sizes, and so the records."""
        self.first = first
        if first.status == "wrong":
            raise Error(
                f"the default schedule and the unscheduled program disagree: {first.message}\n"
                "  help: if rounding explains that, raise the tolerance, or give arguments that suit the program"
            )
        if first.status == "error":
            raise Error(first.message)
        if first.status == "crash":
            raise Error(
                f"the default schedule failed: {first.message}\n"
                "  help: if made-up inputs do not suit the program, give arguments; stratir.check finds faults in it"
            )
        if first.status != "ok":
            warnings.warn("the time ran out before the default schedule had been measured", stacklevel=5)
            record = store.best_for_this_machine(self.earlier, self.target)
            self.best = _candidate({}, store.schedule_of(record, self.module, self.target))
            return
        key = store.key_of(self.target), first.machine, first.sizes
        alike = [record for record in self.earlier if (record["target"], record["machine"], record["sizes"]) == key]
        for record in alike:
            if record["default"] == self.default_print and record["choices"]:
                self.seen.add(record["schedule"])
                self.search.observe(record["choices"], record.get("speedup"))
        if latest := store.latest_best(alike):
            recorded = _candidate(latest["choices"], store.schedule_of(latest, self.module, self.target))
            if latest["default"] == self.default_print and store.fingerprint(recorded.script) == latest["schedule"]:
                self.best = replace(recorded, speedup=latest.get("speedup") or 1.0)
            else:
                self.again.append(replace(recorded, is_from_records=True))

    def next_candidate(self) -> Candidate | None:
        if self.again:
            return self.again.popleft()
        while self.seconds_left() and (choices := self.search.propose()) is not None:
            with contextlib.suppress(Error):
                schedule, knobs = schedule_with(self.module, self.target, choices)
                self.search.learn_knobs(choices, knobs)
                candidate = _candidate(choices, schedule)
                if (mark := store.fingerprint(candidate.script)) not in self.seen:
                    self.seen.add(mark)
                    return candidate
            self.search.withdraw(choices)
        return None

    def take(self, candidate: Candidate, rival: Candidate, result: Result) -> None:
        """`rival` was the best when the candidate was handed out."""
        self.losses = 0
        if result.status == "late" or (result.status != "ok" and not self.seconds_left()):
            return
        speedup = result.speedup or (None if result.gain is None else result.gain * rival.speedup)
        if result.speedup and rival is not self.best and result.speedup > self.best.speedup:
            self.again.append(candidate)
            return
        is_best = bool(result.speedup) and rival is self.best
        if is_best:
            self.best = replace(candidate, speedup=result.speedup or 1.0)
        elif not candidate.is_rematch and not result.speedup and (result.gain or 0) >= _GAIN_WORTH_A_REMATCH:
            self.again.append(replace(candidate, is_rematch=True))
        self.tried += not candidate.is_rematch
        self.failed += result.status != "ok"
        self.search.observe(candidate.choices, 1.0 if result.status == "ok" and speedup is None else speedup)
        self._record(candidate, result, speedup, is_best)
        if candidate.is_from_records and self.best is self.default:
            self._record(self.default, self.first, 1.0, is_best=True)

    def lose(self, candidate: Candidate) -> None:
        """The executor failed, which need not be the candidate's fault."""
        self.losses += 1
        if candidate.has_been_lost:
            self.search.withdraw(candidate.choices)
        else:
            self.again.append(replace(candidate, has_been_lost=True))

    def _record(self, candidate: Candidate, result: Result, speedup: float | None, is_best: bool) -> None:
        if self.path is None:
            return
        record = {
            "program": store.fingerprint(self.module.script()),
            "target": store.key_of(self.target),
            "machine": result.machine or self.first.machine,
            "sizes": self.first.sizes,
            "default": self.default_print,
            "schedule": store.fingerprint(candidate.script),
            "choices": candidate.choices,
            "status": result.status,
            "message": result.message.partition("\n")[0] or None,
            "seconds": result.seconds and float(f"{result.seconds:.4g}"),
            "speedup": speedup and round(speedup, 4),
            "best": is_best or None,
            "trace": candidate.schedule.trace.as_json() if is_best and candidate is not self.default else None,
        }
        store.append(self.path, {name: value for name, value in record.items() if value is not None})

    def outcome(self) -> Outcome:
        first, speedup = self.first, self.best.speedup
        reference = "the unscheduled program" if first.matches_unscheduled else "the default schedule"
        checked = reference if first.status == "ok" else "nothing"
        best_seconds = first.seconds and first.seconds / speedup
        return Outcome(self.best.schedule, first.seconds, best_seconds, speedup, self.tried, self.failed, checked)

    def summary(self) -> str:
        counts = f"{self.tried} tried, {self.failed} failed"
        if self.first.status != "ok":
            return "measuring the default"
        if self.first.seconds is None:
            return f"{counts}, checked on the simulator and not timed"
        speedup = self.best.speedup
        return f"{counts}, best {self.first.seconds / speedup * 1e3:.3g} ms, {speedup:.2f}x the default"
