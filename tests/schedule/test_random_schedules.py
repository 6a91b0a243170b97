"""Random primitives on random programs: each is refused cleanly, or the program still gives its result."""

import collections
import json
import os
import random

import numpy as np
import pytest

import stratir
from random_chains import Chain
from stratir import _sim

SEEDS = range(*map(int, os.environ.get("STRATIR_SCHEDULE_SEEDS", "0:150").split(":")))


def all_blocks(sch, parent="root"):
    return [found for block in sch.get_child_blocks(parent) for found in [block, *all_blocks(sch, block)]]


def random_call(sch, rng, chain):
    """The name and the arguments of a primitive that has a fair chance to be allowed."""
    blocks = all_blocks(sch)
    block = rng.choice(blocks)
    loops = sch.get_loops(block) or [sch.add_unit_loop(block)]
    at = rng.randrange(len(loops))
    loop = loops[at]

    def loop_of(others):
        return rng.choice(sch.get_loops(rng.choice(others or blocks)) or loops)

    scope = rng.choice(["global", "local"])
    factor = rng.choice([1, 2, 2, 3, 4, 5])
    factors = rng.choice([[None, factor], [factor, None], [None, 2, factor]])
    temporary = rng.choice(list(chain.shapes)[1:-1] or ["none"])
    layout = rng.choice([lambda i, j: (j, i), lambda i, j: (i // 2, j, i % 2), lambda i, j: (i, j // 3, j % 3)])
    calls = [
        (5, "split", lambda: (loop, factors, rng.random() < 0.8)),
        (3, "fuse", lambda: loops[at : at + rng.choice([2, 2, 3])]),
        (4, "reorder", lambda: rng.sample(loops, min(len(loops), rng.choice([2, 3])))),
        (1, "merge", lambda: (loop, loop_of(blocks))),
        (0.3, "loop_partition", lambda: (loop, [factor])),
        (2, rng.choice(["parallel", "vectorize", "unroll"]), lambda: (loop,)),
        (2, "cache_read", lambda: (block, rng.choice([0, 0, 1]), scope, rng.choice([None, [block]]))),
        (2, "cache_write", lambda: (block, 0, scope, rng.choice([None, sch.get_consumers(block)[:1]]))),
        (0.3, "cache_inplace", lambda: (block, 0, scope)),
        (0.7, "cache_rows", lambda: (block, (rng.choice(["read", "write"]), 0), scope, rng.choice([[1], [1, 0]]),
                                     sch.get_consumers(block)[:rng.choice([0, 2])], rng.choice([0, 3]))),
        (0.7, "reindex", lambda: (block, (rng.choice(["read", "write"]), 0))),
        (0.5, "reindex_cache_" + rng.choice(["read", "write"]), lambda: (block, 0, scope, lambda i, j, *_: (j, i))),
        (5, "compute_at", lambda: (block, loop_of(sch.get_consumers(block)), rng.random() < 0.3)),
        (5, "reverse_compute_at", lambda: (block, loop_of(sch.get_producers(block)), rng.random() < 0.3)),
        (1, rng.choice(["compute_inline", "reverse_compute_inline"]), lambda: (block,)),
        (2, "decompose_reduction", lambda: (block, loop)),
        (3, "rfactor", lambda: (rng.choice(loops[-2:]), rng.choice([0, 1, -1]))),
        (0.3, "set_scope", lambda: (block, 0, scope)),
        (0.3, "storage_align", lambda: (block, 0, 0, 4, 1)),
        (1, "transform_layout", lambda: (block, temporary, layout, rng.choice([None, 0]))),
        (0.7, "transform_block_layout", lambda: (block, lambda i, j, *rest: (*rest, *layout(i, j)))),
        (0.7, "pad_einsum", lambda: (block, [rng.choice([1, 2, 4]) for _ in loops])),
        (1, "blockize", lambda: (rng.choice([loop, loop, [block, *sch.get_consumers(block)[:1]]]), rng.random() < 0.7)),
        (2, "pack_read", lambda: (block, rng.choice([0, 0, 1]), loop, rng.choice([None, None, rng.choice(loops)]))),
        (2, "pack_write", lambda: (block, 0, loop, rng.choice([None, None, rng.choice(loops)]))),
        (1, "cache_term", lambda: (block, rng.choice([[0], [1], [0, 1], [1, 0], [0, 2], [2, 1]]))),
        (1, "inline_into_producer", lambda: (block, rng.choice(sch.get_producers(block) or blocks))),
        (0.3, "branch_on_size", lambda: ([block], [0], [1, 12])),
        (0.5, rng.choice(["simplify_indices", "isolate_sum"]), lambda: (block,)),
    ]  # fmt: skip
    ((_, name, arguments),) = rng.choices(calls, [weight for weight, _, _ in calls])
    return name, arguments()


def random_schedule(seed):
    rng = random.Random(seed)
    chain = Chain(rng)
    sch = stratir.Schedule(chain.function())
    applied = []
    for _ in range(rng.choice([6, 12, 24])):
        name, arguments = random_call(sch, rng, chain)
        before, length = sch.mod["main"], len(sch.trace.insts)
        try:
            getattr(sch, name)(*arguments)
        except stratir.ScheduleError as error:
            assert "internal" not in str(error)
            assert sch.mod["main"].body.same_as(before.body)
            assert len(sch.trace.insts) == length
            continue
        applied.append(name)
        check(lambda *args: _sim.run(sch.mod, *args), chain, sch, before)
    return chain, sch, applied


def check(run, chain, sch, before=None):
    result = np.full_like(chain.expected, -12345, order="C")
    try:
        run(chain.input, result)
        np.testing.assert_array_equal(result, chain.expected)
    except (AssertionError, stratir.Error) as error:
        error.add_note(f"{(before or chain.function()).script()}\n{sch.trace.as_python()[-1]}\n{sch.mod.script()}")
        raise


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_schedule_keeps_the_result(seed):
    chain, sch, _ = random_schedule(seed)
    check(stratir.build(sch.mod, "cpu", device="cpu" if seed % 15 == 0 else "sim"), chain, sch)
    replayed = stratir.Schedule(chain.function())
    stratir.Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), replayed)
    assert replayed.mod.script() == sch.mod.script()


def test_the_random_schedules_are_not_all_refused():
    counts = collections.Counter(name for seed in range(60) for name in random_schedule(seed)[2])
    common = ["split", "fuse", "reorder", "cache_read", "cache_write", "compute_at", "reverse_compute_at", "rfactor"]
    assert all(counts[name] >= 1 for name in common), counts


def tile_for_threads(sch, rng, block):
    """One kernel for a block: tiles of threads, which fetch an input together, and may share a reduction."""
    i, j, *reduced = sch.get_loops(block)
    rows, columns = rng.randint(1, 3), rng.choice([1, 2, 3, 4])
    (i_block, i_virtual, i_thread), (j_block, j_thread) = sch.split(i, [None, 2, rows]), sch.split(j, [None, columns])
    sch.reorder(i_block, j_block, i_virtual, i_thread, j_thread)
    grid = sch.fuse(i_block, j_block)
    threads = sch.fuse(i_thread, j_thread)
    sch.bind(grid, "blockIdx.x")
    if reduced and rng.random() < 0.3:
        sch.bind(threads, "threadIdx.y")
        sch.bind(sch.split(reduced[0], [None, rng.choice([2, 3, 4])])[1], "threadIdx.x")
        return
    if rng.random() < 0.5:
        sch.bind(i_virtual, "vthread.x")
    sch.bind(threads, "threadIdx.x")
    stage = sch.split(reduced[0], [None, rng.choice([2, 3])])[0] if reduced else grid
    fetch = sch.cache_read(block, 0, "shared", [block])
    sch.compute_at(fetch, stage, preserve_unit_loops=True)
    sch.bind(sch.split(sch.fuse(*sch.get_loops(fetch)[-2:]), [None, rows * columns])[1], "threadIdx.x")
    if reduced and rng.random() < 0.5:
        sch.decompose_reduction(block, stage)


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_a_random_tiling_for_threads_keeps_the_result(seed):
    rng = random.Random(seed)
    chain = Chain(rng, symbolic=False)
    sch = stratir.Schedule(chain.function())
    for block in sch.get_child_blocks("root"):
        tile_for_threads(sch, rng, block)
    check(lambda *args: stratir.build(sch.mod, "cuda", device="sim")(*args), chain, sch)
