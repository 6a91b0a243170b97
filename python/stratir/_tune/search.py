"""Which knobs to turn next.

A Gaussian process models the logarithm of the speedup. It starts from the belief that the default is good and that
neighbouring options behave alike, so the first trials turn one knob each, and later ones combine what has helped.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterable
from typing import Any

import numpy as np

from stratir._autoschedule import Knob

Choices = dict[str, int]
"""The knobs that are not at their default."""

_SPREAD = 0.15  # Of the scores of unrelated schedules.
_NOISE = 0.03
_COST_OF_A_TURN = 0.03
_LOWEST_SCORE = -0.4  # How slow a bad candidate is says little of its neighbours.
_MOST_TRIALS_MODELLED = 200
_LEADERS = 4


def _key(choices: Choices) -> frozenset[tuple[str, int]]:
    return frozenset(choices.items())


class Search:
    def __init__(self, knobs: Iterable[Knob]) -> None:
        self._options: dict[str, list[int]] = {}
        self._defaults: Choices = {}
        self._scores: dict[frozenset[tuple[str, int]], float] = {_key({}): 0.0}
        self._pending: set[frozenset[tuple[str, int]]] = set()
        self._proposed = {_key({})}
        self._random = random.Random(0)
        self.learn_knobs({}, knobs)

    def learn_knobs(self, choices: Choices, knobs: Iterable[Knob]) -> None:
        """One choice may bring other knobs and options into play."""
        for name, options, chosen in knobs:
            self._options[name] = sorted({*self._options.get(name, ()), *options})
            if name not in choices:
                self._defaults.setdefault(name, chosen)

    def observe(self, choices: Choices, speedup: float | None) -> None:
        """`speedup` is None for a candidate that failed."""
        self._proposed.add(_key(choices))
        self._pending.discard(_key(choices))
        is_valid = speedup is not None and 0 < speedup < math.inf
        self._scores[_key(choices)] = max(math.log(speedup or 1), _LOWEST_SCORE) if is_valid else _LOWEST_SCORE

    def withdraw(self, choices: Choices) -> None:
        """For a proposal that will have no result."""
        self._pending.discard(_key(choices))

    def propose(self) -> Choices | None:
        """None once nothing new can be found."""
        pool = [dict(key) for key in sorted({_key(choices) for choices in self._nearby()} - self._proposed, key=sorted)]
        pool = self._random.sample(pool, min(len(pool), 600)) or self._anywhere()
        if not pool:
            return None
        chosen = pool[int(np.argmax(self._promise(pool)))]
        self._proposed.add(_key(chosen))
        self._pending.add(_key(chosen))
        return chosen

    def _turned(self, choices: Choices, *turns: tuple[str, int]) -> Choices:
        return {name: value for name, value in (choices | dict(turns)).items() if value != self._defaults.get(name)}

    def _turns(self) -> list[tuple[str, int]]:
        return [(name, option) for name, options in self._options.items() for option in options]

    def _nearby(self) -> Iterable[Choices]:
        leaders = [dict(key) for key in sorted(self._scores, key=self._scores.__getitem__)[-_LEADERS:]]
        turns = self._turns()
        for leader in leaders:
            yield from (self._turned(leader, turn) for turn in turns)
            yield from (self._turned(leader, *other.items()) for other in leaders)
        for _ in range(40 if len(turns) > 1 else 0):
            yield self._turned(leaders[-1], *self._random.sample(turns, 2))

    def _anywhere(self) -> list[Choices]:
        draws = (
            self._turned({}, *((name, self._random.choice(options)) for name, options in self._options.items()))
            for _ in range(200)
        )
        return [choices for choices in draws if _key(choices) not in self._proposed]

    def _places(self, points: Iterable[Choices]) -> Any:
        """For each point and knob, where its option lies among the knob's, from 0 to 1."""

        def place(choices: Choices, name: str, options: list[int]) -> float:
            value = choices.get(name, self._defaults.get(name, options[0]))
            return sum(option < value for option in options) / max(len(options) - 1, 1)

        return np.array([[place(point, *knob) for knob in self._options.items()] for point in points])

    def _promise(self, pool: list[Choices]) -> Any:
        """An optimistic guess at each one's score."""
        known = sorted(self._scores, key=self._scores.__getitem__)[-_MOST_TRIALS_MODELLED:]
        seen = self._places(map(dict, [*known, *self._pending]))
        new, default = self._places(pool), self._places([{}])

        def distance(a: Any, b: Any) -> Any:
            gaps = (np.abs(a[:, None, knob] - b[None, :, knob]) for knob in range(a.shape[1]))
            return sum(0.5 * (gap > 0) + gap for gap in gaps)

        def covariance(a: Any, b: Any) -> Any:
            return _SPREAD**2 * np.exp(-distance(a, b) / 3)

        def prior(points: Any) -> Any:
            return -_COST_OF_A_TURN * distance(points, default)[:, 0]

        among, across, count = covariance(seen, seen) + _NOISE**2 * np.eye(len(seen)), covariance(seen, new), len(known)
        surprises = np.array([self._scores[key] for key in known]) - prior(seen[:count])
        mean = prior(new) + across[:count].T @ np.linalg.solve(among[:count, :count], surprises)
        # What is being tried now counts as known, so that workers do not all look in one place.
        variance = _SPREAD**2 - (across * np.linalg.solve(among, across)).sum(0)
        return mean + 0.7 * np.sqrt(np.maximum(variance, 0))
