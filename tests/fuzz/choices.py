"""The source of a generator's decisions. A program is a list of small numbers, so shrinking the list shrinks it."""

import random


class Choices:
    """Draws from a seed, or replays a list, which goes on with zeros. Zero is always the simplest choice."""

    def __init__(self, source):
        self._random = random.Random(source) if isinstance(source, int) else None
        self._replay = iter(() if self._random else source)
        self.made = []

    def below(self, limit):
        number = self._random.randrange(limit) if self._random else min(next(self._replay, 0), limit - 1)
        self.made.append(number)
        return number

    def between(self, low, high):
        return low + self.below(high - low + 1)

    def pick(self, options):
        return options[self.below(len(options))]

    def chance(self, percent):
        return self.below(100) >= 100 - percent

    def shuffled(self, items):
        left = list(items)
        return [left.pop(self.below(len(left))) for _ in items]


def shrink(made, attempt, budget):
    """A shorter or smaller list that still fails. `attempt` gives the choices that a failing list used, or None."""
    size = max(len(made) // 2, 1)
    while size > 0 and budget > 0:
        start = 0
        while start < len(made) and budget > 0:
            before, after = made[:start], made[start + size :]
            zeroed = before + [0] * (len(made) - len(before) - len(after)) + after
            for candidate in (before + after, zeroed)[: 1 if zeroed == made else 2]:
                budget -= 1
                used = attempt(candidate)
                if used is not None and (len(used), used) < (len(made), made):
                    made = used
                    break
            else:
                start += size
        size //= 2
    return made
