"""Whole runs of the tuner."""

import concurrent.futures
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import stratir
import toy_rules
from stratir import te
from stratir._tune.session import run
from stratir.script import T, from_source
from toy_rules import AS_SLOW, CRASHING, FAST, HANGING, SLOW, UNBUILDABLE, WRONG, doubling, option_of

PLENTY = 120  # These runs end when their candidates do.


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def matmul(rows=48):
    a, b = te.placeholder((rows, 40), name="A"), te.placeholder((40, 72), name="B")
    k = te.reduce_axis((0, 40), name="k")
    return te.create_prim_func([a, b, te.compute((rows, 72), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="C")])


def test_the_fast_candidate_is_found_among_faulty_ones(monkeypatch, tmp_path, capfd):
    toy_rules.use(monkeypatch, [FAST, WRONG, CRASHING, HANGING, UNBUILDABLE])
    path = tmp_path / "records.jsonl"
    outcome = run(doubling(), "cpu", PLENTY, records=path)
    assert (option_of(outcome.schedule), outcome.tried, outcome.failed) == (FAST, 5, 4)
    assert outcome.checked_against == "the unscheduled program"
    by_option = {line["choices"]["order"]: line for line in lines_of(path)}
    statuses = {FAST: "ok", WRONG: "wrong", CRASHING: "crash", HANGING: "timeout", UNBUILDABLE: "error"}
    assert {option: line["status"] for option, line in by_option.items()} == statuses
    assert "Y[3, 5] is 9.0" in by_option[WRONG]["message"]
    assert capfd.readouterr() == ("", "")

    again = run(doubling(), "cpu", PLENTY, records=path)
    assert (option_of(again.schedule), again.tried) == (FAST, 0)
    assert option_of(stratir.autoschedule(doubling(("renamed", "Y")), records=path)) == FAST
    assert option_of(stratir.autoschedule(doubling(rows=128), records=path)) == SLOW


def test_a_record_outlives_the_rules_until_they_are_as_good(monkeypatch, tmp_path):
    path = tmp_path / "records.jsonl"
    toy_rules.use(monkeypatch, [FAST])
    stratir.tune(doubling(), "cpu", PLENTY, records=path)
    toy_rules.use(monkeypatch, [], default=AS_SLOW)
    assert option_of(stratir.autoschedule(doubling(), records=path)) == FAST
    assert option_of(stratir.tune(doubling(), "cpu", PLENTY, records=path)) == FAST


def test_a_slower_candidate_never_wins(monkeypatch):
    toy_rules.use(monkeypatch, [SLOW, AS_SLOW], default=FAST)
    assert option_of(stratir.tune(doubling(), "cpu", PLENTY)) == FAST


def test_a_run_ends_on_time_and_leaves_no_process(monkeypatch):
    toy_rules.use(monkeypatch, [FAST])
    start = time.monotonic()
    with pytest.warns(UserWarning, match="time ran out"):
        assert option_of(stratir.tune(doubling(), "cpu", 0.01)) == SLOW
    assert time.monotonic() - start < 10
    children = subprocess.run(["pgrep", "-P", str(os.getpid()), "-f", "_tune.worker"], capture_output=True)
    assert children.stdout == b""


@pytest.mark.parametrize("target", ["cpu", "vulkan", "cuda"])
def test_the_real_rules_are_tuned_at_an_example_size(target, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("STRATIR_SIMULATE", "cuda")
    program, path = matmul(te.var("m")), tmp_path / "records.jsonl"
    sch = stratir.tune(program, target, PLENTY, sizes={"m": 24}, trials=2, records=path, progress=True)
    assert "2 tried, 0 failed" in capsys.readouterr().err
    assert {("seconds" in line, line["sizes"]["m"]) for line in lines_of(path)} == {(target != "cuda", 24)}
    assert stratir.autoschedule(program, target, records=path).mod.script() == sch.mod.script()
    a, b = (np.random.default_rng(0).random(shape, "float32") for shape in [(7, 40), (40, 72)])
    c = np.zeros((7, 72), "float32")
    stratir.build(sch, target)(a, b, c)
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)


def test_given_arguments_are_used_and_left_alone():
    @T.prim_func
    def gather(Places: T.Buffer((8,), "int32"), X: T.Buffer((8,), "float32"), Y: T.Buffer((8,), "float32")):
        for i in range(8):
            assert Places[i] >= 100, "places start at 100"
            Y[i] = X[Places[i] - 100]

    with pytest.raises(stratir.Error, match="places start at 100"):
        stratir.tune(gather, "cpu", PLENTY)
    y = np.zeros(8, "float32")
    outcome = run(gather, "cpu", PLENTY, arguments=[np.arange(100, 108, dtype="int32"), stratir.tensor(y + 1), y])
    assert outcome.checked_against == "the unscheduled program"
    assert not y.any()


def test_a_program_too_slow_to_run_unscheduled_is_checked_against_the_default(monkeypatch):
    endless = from_source(toy_rules.FAULTY.format(toy_rules.FAULTS[HANGING]))
    toy_rules.use(monkeypatch, [WRONG], instead=doubling())
    outcome = run(endless, "cpu", 15)
    assert (outcome.checked_against, outcome.failed) == ("the default schedule", 1)


def test_the_functions_of_a_module_are_tuned_together_with_strides_and_scalars():
    @T.prim_func
    def logarithm(x: T.handle, shift: T.float32, Y: T.Buffer((8, 8), "bfloat16")):
        X = T.match_buffer(x, (8, 8), "float32", strides=(16, 1))
        for i, j in T.grid(8, 8):
            Y[i, j] = T.Cast("bfloat16", T.log(X[i, j]) + shift)
            X[i, j] += 1

    module = stratir.IRModule({"logarithm": logarithm, "matmul": matmul(te.var("m"))})
    outcome = run(module, "cpu", PLENTY, sizes={"m": 5, "shift": 2.0}, trials=1)
    assert (outcome.checked_against, outcome.tried, outcome.failed) == ("the unscheduled program", 1, 0)


def test_a_default_schedule_that_is_wrong_is_reported(monkeypatch):
    toy_rules.use(monkeypatch, [], default=WRONG)
    with pytest.raises(stratir.Error, match=r"unscheduled program disagree: Y\[3, 5\]"):
        stratir.tune(doubling(), "cpu", PLENTY)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "example value for 'm'"),
        ({"sizes": {"m": 4, "q": 1}}, "no size or scalar named 'q'"),
        ({"seconds": float("nan")}, "seconds must be a positive number"),
        ({"workers": 0}, "workers must be"),
        ({"executor": 4}, "executor must be"),
        ({"arguments": np.zeros(3)}, "arguments must be a list"),
        ({"records": "no/such/folder/file"}, "cannot be written"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(stratir.Error, match=message):
        stratir.tune(matmul(te.var("m")), "cpu", **options)


def test_it_runs_from_standard_input_with_no_guard():
    code = """
from stratir import te, tune
x = te.placeholder((64,))
print("once", type(tune(te.create_prim_func([x, x + 1]), "cpu", 120, trials=1)).__name__)
"""
    done = subprocess.run([sys.executable, "-"], input=code, capture_output=True, text=True, timeout=PLENTY)
    assert (done.stdout, done.stderr) == ("once Schedule\n", "")


def test_a_process_pool_survives_a_crash(monkeypatch):
    toy_rules.use(monkeypatch, [FAST, CRASHING])
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert option_of(stratir.tune(doubling(), "cpu", PLENTY, executor=pool)) == FAST
    with pytest.raises(stratir.Error, match=r"executor cannot run.*shutdown"):
        stratir.tune(doubling(), "cpu", PLENTY, executor=pool)


def test_a_dask_cluster_goes_on_when_a_worker_is_killed(monkeypatch):
    distributed = pytest.importorskip("distributed")
    toy_rules.use(monkeypatch, [FAST, AS_SLOW, WRONG])
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        executor, killed = client.get_executor(), []
        submit, processes = executor.submit, client.run(os.getpid)

        def submit_and_kill(task, job):
            future = submit(task, job)
            while job.candidate and not killed and not future.done():
                killed.extend([processes[worker] for worker, tasks in client.processing().items() if tasks][:1])
                for process in killed:
                    os.kill(process, signal.SIGKILL)
            return future

        executor.submit = submit_and_kill
        outcome = run(doubling(), "cpu", PLENTY, executor=executor)
    assert (len(killed), option_of(outcome.schedule), outcome.tried, outcome.failed) == (1, FAST, 3, 1)
