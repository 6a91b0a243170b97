"""Properties of the plan, on seeded random kernels."""

import itertools
import random

import pytest

import stratir
from staged_kernels import SIZES, Structured, arguments, kernel_of, run_both, straight_line
from stratir import _sim, passes
from stratir.script import from_source


@pytest.mark.parametrize("wild", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_a_built_kernel_is_free_of_races_and_equals_the_unplanned_one(seed, wild):
    run_both(kernel_of(Structured(random.Random(seed), wild).lines), ["cuda", "vulkan", "cpu"][seed % 3])


@pytest.mark.parametrize("seed", range(40))
def test_with_affine_indices_every_barrier_is_needed(seed):
    function = kernel_of(Structured(random.Random(seed), wild=False).lines)
    lines = passes.insert_barriers(passes.pack_shared_memory(function, "cuda")).script().splitlines()
    for number, line in enumerate(lines):
        if "tvm_storage_sync" not in line:
            continue
        weakened = from_source("\n".join(lines[:number] + lines[number + 1 :]))
        with pytest.raises(stratir.Error, match="race"):
            for n in SIZES:
                _sim.run(weakened, *arguments(n))


def fewest_points(intervals):
    """Of the gaps between stages. An interval runs from after one stage up to before another."""
    count, last = 0, -1
    for after, before in sorted(intervals, key=lambda interval: interval[1]):
        if last <= after:
            count, last = count + 1, before
    return count


def best_plan(tiles, readers):
    """The least bytes and then the fewest barriers, over every way to lay the tiles out."""
    unit = 32
    sizes = [tile.bytes // unit for tile in tiles]
    published = [(tile.first, readers[tile.name][0]) for tile in tiles]

    def barrier_counts(capacity, offsets, hazards):
        new = len(offsets)
        if new == len(tiles):
            yield fewest_points(hazards)
            return
        for offset in range(capacity - sizes[new] + 1):
            under = [tiles[old] for old in range(new) if -sizes[new] < offset - offsets[old] < sizes[old]]
            if all(old.last < tiles[new].first for old in under):
                yield from barrier_counts(
                    capacity, [*offsets, offset], hazards + [(old.last, tiles[new].first) for old in under]
                )

    for capacity in itertools.count(max(sizes)):
        if counts := list(barrier_counts(capacity, [], published)):
            return capacity * unit, min(counts)


@pytest.mark.parametrize("seed", range(60))
def test_a_small_plan_matches_brute_force_in_bytes_and_then_in_barriers(seed):
    rng = random.Random(seed)
    function, tiles, readers = straight_line(rng, rng.randint(3, 6))
    kernel = run_both(function)
    assert (kernel.shared_bytes, len(kernel.barriers)) == best_plan(tiles, readers)
