"""Autoscheduled programs equal unscheduled ones, and their traces replay."""

import json
import os

import numpy as np
import pytest

import operator_graphs as graphs
import stratir
from stratir._autoschedule import schedule_with
from stratir._inputs import made_up_arguments

SEEDS = range(*map(int, os.environ.get("STRATIR_GRAPH_SEEDS", "0:24").split(":")))


def assert_same_results(program, sch, sizes=None, rounded=False):
    plain, scheduled = stratir.build(program, "cpu"), stratir.build(sch, "cpu")
    wanted, got = (made_up_arguments(plain._signature(None), sizes or {}) for _ in range(2))
    if rounded:
        wanted[0][...] = got[0][...] = np.round(got[0] * 8)
    plain(*wanted)
    scheduled(*got)
    for ours, theirs in zip(got, wanted, strict=True):
        scale = np.abs(np.nan_to_num(theirs.astype("float64"))).max(initial=0)
        tolerance = 0 if rounded else 2e-3 if theirs.dtype == "float32" else 1e-9
        np.testing.assert_allclose(
            ours, theirs, rtol=0, atol=tolerance * scale + tolerance / 100, err_msg=str(sch.trace)
        )


def assert_replays(program, sch):
    again = stratir.Schedule(program)
    stratir.Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), again)
    assert again.mod.script() == sch.mod.script()
    again = stratir.Schedule(program)
    exec("\n".join(sch.trace.as_python()), {"sch": again})
    assert again.mod.script() == sch.mod.script()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graphs(seed):
    rng = np.random.default_rng(seed)
    program, sizes = graphs.random_graph(rng, rng.choice([300, 20_000, 300_000]))
    sch, knobs = schedule_with(program, "cpu", {})
    if seed % 2:
        sch, _ = schedule_with(program, "cpu", {name: int(rng.choice(options)) for name, options, _ in knobs})
    assert_replays(program, sch)
    assert_same_results(program, sch, sizes)
