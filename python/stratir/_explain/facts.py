"""What an explanation is made of. A size that has no value before the launch is given as text."""

from __future__ import annotations

from typing import Any, NamedTuple

SECTOR_BYTES = 32


class Line(NamedTuple):
    """A line of the user's source."""

    file: str
    number: int
    text: str


class Placement(NamedTuple):
    """A buffer's place in shared memory, and the first and last step of the kernel at which it holds a value."""

    name: str
    dtype: str
    offset: int | str
    bytes: int | str
    first_step: int
    last_step: int
    line: Line | None
    layout: str


class Barrier(NamedTuple):
    """A barrier, and the two accesses that need it. The author's own has no reason."""

    reason: str
    step: int
    line: Line | None
    earlier: Line | None
    later: Line | None


class Counter(NamedTuple):
    """A line's totals of one kind, buffer and width. `executed` counts warps, or blocks at a barrier."""

    kind: str
    line: Line | None
    buffer: str
    width: int
    executed: int
    bytes_used: int
    sectors: int
    bank_conflicts: int
    divergent: int

    @property
    def bytes_moved(self) -> int:
        """The bytes of the global sectors that were touched."""
        return self.sectors * SECTOR_BYTES


class Launch(NamedTuple):
    """The shape of the first launch. The counters cover `counted_blocks` of the `blocks` of all launches."""

    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    blocks: int
    counted_blocks: int
    complete: bool


class Resources(NamedTuple):
    """What NVRTC gave each thread."""

    registers: int
    spill_bytes: int
    stack_bytes: int


class Occupancy(NamedTuple):
    """What one multiprocessor holds at once."""

    blocks: int
    warps: int
    max_warps: int
    limited_by: str


class Kernel(NamedTuple):
    """All that is known of one kernel."""

    name: str
    source: str
    sizes: dict[str, int]  # The symbolic sizes of the call that the figures are of.
    lines: tuple[Line, ...]
    shared_bytes: int | str
    shared_lower_bound: int | str
    shared_limit: int
    buffers: tuple[Placement, ...]
    barriers: tuple[Barrier, ...]
    counters: tuple[Counter, ...]
    launch: Launch | None
    resources: Resources | None
    occupancy: Occupancy | None

    @property
    def bank_conflicts(self) -> int:
        """The passes through shared memory beyond those that the widths of the accesses need."""
        return sum(counter.bank_conflicts for counter in self.counters)

    @property
    def bytes_moved(self) -> int:
        """The bytes of all global sectors that warps asked for."""
        return sum(counter.bytes_moved for counter in self.counters)

    @property
    def bytes_used(self) -> int:
        """How many of `bytes_moved` a thread wanted."""
        return sum(counter.bytes_used for counter in self.counters if counter.sectors)


class Stage(NamedTuple):
    """A function's script after a pass. The first stage, whose `after` is empty, is the function as it was written."""

    function: str
    after: str
    script: str


def as_plain_data(value: Any) -> Any:
    """The same with dicts and lists in place of tuples."""
    if hasattr(value, "_fields"):
        return {name: as_plain_data(item) for name, item in value._asdict().items()}
    return [as_plain_data(item) for item in value] if isinstance(value, tuple) else value


def _line(place: tuple[str, int, str] | None) -> Line | None:
    return Line(*place) if place else None


def read_kernel(fields: dict[str, Any]) -> Kernel:
    """Give names to the tuples that the core hands over."""
    return Kernel(
        fields["name"],
        fields["source"],
        fields["sizes"],
        tuple(sorted(Line(*place) for place in fields["lines"])),
        fields["shared_bytes"],
        fields["shared_lower_bound"],
        fields["shared_limit"],
        tuple(Placement._make([*row, _line(at), layout]) for *row, at, layout in fields["buffers"]),
        tuple(Barrier._make([reason, step, *map(_line, places)]) for reason, step, *places in fields["barriers"]),
        tuple(Counter._make([kind, _line(place), *row]) for kind, place, *row in fields.get("counters", ())),
        Launch(*fields["launch"]) if "launch" in fields else None,
        Resources(*fields["resources"]) if "resources" in fields else None,
        Occupancy(*fields["occupancy"]) if "occupancy" in fields else None,
    )
