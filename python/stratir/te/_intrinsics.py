"""The intrinsics of classic schedules."""

from typing import NamedTuple

from stratir._core import PrimFunc

MARK = "stratir.tensorize"


class StageIntrinsic(NamedTuple):
    """`body` computes what `description` does. For a longer sum, `reset` starts it and `update` adds to it."""

    description: PrimFunc
    body: PrimFunc
    reset: PrimFunc | None
    update: PrimFunc | None


# A loop is marked with a position in this list.
used: list[StageIntrinsic] = []


def position_of(intrinsic: StageIntrinsic) -> int:
    for position, known in enumerate(used):
        if known is intrinsic:
            return position
    used.append(intrinsic)
    return len(used) - 1
