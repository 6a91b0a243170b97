"""Timing on a noisy machine: rivals take turns, and only their ratios count."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Sequence

BATCH_SECONDS = 0.002
LEAST_GAIN = 1.02

Runner = Callable[[int], object]
"""Makes that many calls, and waits for them."""


def _seconds_per_call(run: Runner, calls: int) -> float:
    start = time.perf_counter()
    run(calls)
    return (time.perf_counter() - start) / calls


def take_turns(runners: Sequence[Runner], least_rounds: int, most_rounds: int, seconds: float) -> list[list[float]]:
    """For each runner, its time in each round. Rounds beyond the least are made only within `seconds`."""
    end = time.perf_counter() + seconds
    warm_ups = [_seconds_per_call(run, 1) for run in runners]
    is_brief = max(warm_ups) < 4 * BATCH_SECONDS
    if is_brief:
        warm_ups = [_seconds_per_call(run, 2) for run in runners]
    batches = [math.ceil(BATCH_SECONDS / max(warm_up, 1e-7)) for warm_up in warm_ups]
    times: list[list[float]] = [[] for _ in runners]
    for number in range(most_rounds):
        if number >= least_rounds and time.perf_counter() > end:
            break
        for step in range(len(runners)):
            index = (number + step) % len(runners)
            times[index].append(min(_seconds_per_call(runners[index], batches[index]) for _ in range(1 + is_brief)))
    return times


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """How many times as fast ours is. Least times resist interruptions, and paired ones resist drift."""
    paired = statistics.median(their / our for our, their in zip(ours, theirs, strict=True))
    return math.sqrt(paired * min(theirs) / min(ours))


def is_surely_faster(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Whether ours wins by a margin, and in so many rounds that tossing a coin would do so once in 100 times."""
    rounds, wins = len(ours), sum(our < their for our, their in zip(ours, theirs, strict=True))
    chance = sum(math.comb(rounds, count) for count in range(wins, rounds + 1)) / 2**rounds
    return bool(chance <= 0.01 and ratio(ours, theirs) >= LEAST_GAIN)
