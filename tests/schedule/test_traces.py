import json
import math
from pathlib import Path

import pytest

from stratir import Schedule, ScheduleError, Trace
from stratir.script import T

SAMPLE = Path(__file__).parent / "trace_version_1.json"


@T.prim_func
def two_steps(a: T.handle, c: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n, 24))
    C = T.match_buffer(c, (n, 24))
    B = T.sblock_alloc_buffer((n, 24))
    for i, j in T.grid(n, 24):
        with T.sblock("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * 2.0
    for i, j in T.grid(n, 24):
        with T.sblock("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = B[vi, vj] + 1.0


def every_kind_of_argument():
    sch = Schedule(two_steps)
    block = sch.get_block("C")
    i, j = sch.get_loops(block)
    factors = sch.sample_perfect_tile(j, 2, decision=[4, 6])
    outer, _ = sch.split(j, factors)
    width = sch.sample_categorical([2, 4], [0.5, 0.5], decision=1)
    sch.split(i, [None, width * 2], preserve_unit_iters=False)
    sch.transform_layout("B", ("write", 0), lambda i, j: (j // 5, i, j % 5), pad_value=-math.inf)
    sch.annotate(outer, "notes", ["text", width, {"key": 0.5}])
    sch.annotate(block, "flag", True)
    return sch


def test_a_trace_prints_as_python():
    sch = Schedule(two_steps)
    assert str(sch.trace) == "def apply_trace(sch):\n    pass"
    i, j = sch.get_loops(sch.get_block("C"))
    sch.compute_at("B", sch.split(sch.fuse(i, j), [None, 24])[0], preserve_unit_loops=True)
    assert sch.trace.as_python() == [
        'b0 = sch.get_block(name="C")',
        "l1, l2 = sch.get_loops(block=b0)",
        "l3 = sch.fuse(l1, l2)",
        "l4, l5 = sch.split(loop=l3, factors=[None, 24])",
        'sch.compute_at(block="B", loop=l4, preserve_unit_loops=True)',
    ]


def test_a_stored_trace_still_replays():
    sch, replayed = every_kind_of_argument(), Schedule(two_steps)
    Trace.apply_json_to_schedule(json.loads(SAMPLE.read_text()), replayed)
    assert replayed.mod.script() == sch.mod.script()
    assert json.loads(json.dumps(sch.trace.as_json(), allow_nan=False)) == json.loads(SAMPLE.read_text())


def test_a_printed_trace_runs():
    sch, replayed, names = every_kind_of_argument(), Schedule(two_steps), {"T": T}
    exec(str(sch.trace), names)
    names["apply_trace"](replayed)
    assert replayed.mod.script() == sch.mod.script()


def test_a_size_of_the_function_is_saved_by_its_name():
    sch, replayed = Schedule(two_steps), Schedule(two_steps)
    n = next(iter(two_steps.buffer_map.values())).shape[0]
    sch.split(sch.fuse(*sch.get_loops("C")), [24, n])
    Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), replayed)
    assert replayed.mod.script() == sch.mod.script()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda trace: trace.update(version=2), "version 2"),
        (lambda trace: trace.pop("instructions"), 'no "instructions"'),
        (lambda trace: trace["instructions"][3].update(name="splat"), 'no schedule primitive named "splat"'),
        (lambda trace: trace["instructions"][3]["arguments"].update(factor=2), 'no parameter "factor"'),
        (lambda trace: trace["instructions"][3]["arguments"].update(loop={"expr": ["+"]}), "too short"),
        (lambda trace: trace["instructions"][3]["arguments"].update(loop={"expr": "l99"}), "l99"),
        (lambda trace: trace["instructions"][3]["results"].pop(), "does not fit this program"),
        (lambda trace: trace["instructions"][6]["arguments"].update(block="Z"), "no block is named 'Z'"),
    ],
)
def test_a_damaged_trace_is_refused_whole(change, words):
    trace, sch = json.loads(SAMPLE.read_text()), Schedule(two_steps)
    change(trace)
    with pytest.raises(ScheduleError, match=words):
        Trace.apply_json_to_schedule(trace, sch)
    assert sch.trace.insts == []
    assert sch.mod["main"].body.same_as(two_steps.body)


def sample(seed):
    sch = Schedule(two_steps, seed=seed)
    i, j = sch.get_loops("C")
    tiles = [sch.get(one) for one in sch.sample_perfect_tile(j, 3, max_innermost_factor=4)]
    parted = [sch.get(one) for one in sch.sample_partitioned_tile(j, 3, partition_pos=1, innerpart_factor=4)]
    choice = sch.get(sch.sample_categorical([1, 2, 3], [0.5, 0, 0.5]))
    sch.split(i, sch.sample_perfect_tile(i, 2))
    sch.compute_at("B", sch.sample_compute_location("B"))
    return sch, tiles, parted, choice


def test_samples_obey_their_limits_and_their_seed():
    places, choices, all_tiles = set(), set(), set()
    for seed in range(40):
        sch, tiles, parted, choice = sample(seed)
        assert math.prod(tiles) == math.prod(parted) == 24
        assert tiles[2] <= 4
        assert parted[1] * parted[2] % 4 == 0
        assert str(sample(seed)[0].trace) == str(sch.trace)
        replayed = Schedule(two_steps, seed=seed + 1)
        sch.trace.apply_to_schedule(replayed)
        assert replayed.mod.script() == sch.mod.script()
        places.add(sch.trace.insts[-2].decision)
        choices.add(choice)
        all_tiles.add(tuple(tiles))
    assert places == {-2, -1, 0, 1, 2}
    assert choices == {1, 3}
    assert len(all_tiles) > 10


def test_a_decision_can_be_changed():
    trace, sch = every_kind_of_argument().trace, Schedule(two_steps)
    trace.with_decision(trace.insts[2], [8, 3]).apply_to_schedule(sch)
    assert sch.trace.insts[2].decision == [8, 3]
    assert sch.trace.decisions[sch.trace.insts[2]] == [8, 3]
    assert sch.trace.insts[0] not in sch.trace.decisions
    assert "j_0 * 3 + j_1" in sch.mod.script()
    with pytest.raises(ScheduleError, match="no sample_ call"):
        trace.with_decision(trace.insts[0], 1)
