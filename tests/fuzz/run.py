"""Differential fuzzing: random programs run unlowered in the simulator, and then on each target.

    python tests/fuzz/run.py --programs 1000 --seed 5 --targets cpu,cuda

A target is a kind, or "sim:" and a kind for its lowered form in the simulator, which also looks for races. CUDA runs
on the stand-in driver. "cpu/8" gets one batch of programs in 8, which suits a target whose compiler is slow.
Program i of a run is the first program of the run whose seed is i more.
"""

import argparse
import collections
import contextlib
import os
import pickle
import re
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import standin
import stratir
from fuzz import graphs, programs, schedules
from fuzz.choices import Choices, shrink
from fuzz.expressions import FLOATS
from stratir._sim import run as simulate

FAMILIES = {
    "items": programs.independent_items,
    "threads": programs.cooperating_threads,
    "cpu-schedules": schedules.scheduled_for_the_cpu,
    "gpu-schedules": schedules.scheduled_for_a_gpu,
    "graphs": graphs.scheduled_automatically,
}
GPUS = ["cuda", "vulkan", "webgpu", "opencl"]
TARGETS = "sim:cpu,sim:cuda,sim:vulkan/4,sim:webgpu/4,sim:opencl/4,cpu/20,cuda/20,vulkan/20,webgpu/25,opencl/40"
BATCH = 20
SECONDS_FOR_A_BATCH = 600
# What a valid program may be refused for: a type or an amount of memory that the target lacks.
FAIR_REFUSAL = re.compile(r"webgpu.*(int64|float64)|bytes of (shared|local) memory|must be a constant on this target")


def copies(arguments):
    return [value.copy() if isinstance(value, np.ndarray) else value for value in arguments]


def difference(wanted, got):
    for number, (a, b) in enumerate(zip(wanted, got, strict=True)):
        if not isinstance(a, np.ndarray):
            continue
        if a.dtype.name in FLOATS:
            a, b = a.astype("float64"), b.astype("float64")
        for at in np.argwhere((a != b) & ((a == a) | (b == b)))[:1]:
            return f"wrong result: argument {number} at {at.tolist()} is {b[tuple(at)]}, not {a[tuple(at)]}"
    return None


def has_form(case, target):
    if case.needs_ieee and target in ("vulkan", "webgpu", "opencl"):
        return False
    return bool(case.schedule or form_for(case, target))


def form_for(case, target):
    kind = target.removeprefix("sim:")
    if case.schedule:
        return case.schedule(kind)
    return case.cpu if kind == "cpu" else case.gpu


def build_all(functions, target):
    """A callable for each function. One module holds them all, since starting a compiler is what takes the time."""
    if target.startswith("sim:"):
        kind = target.removeprefix("sim:")
        lowered = [stratir.lower(function, kind) for function in functions]
        return [lambda *given, f=f: simulate(f, *given, target=kind) for f in lowered]
    named = {f"f{i}": function.with_attr("global_symbol", f"f{i}") for i, function in enumerate(functions)}
    module = stratir.build(stratir.IRModule(named), target)
    return [module[name] for name in named]


def judge(cases, target):
    """For each (case, right answer): "ok", "refused", or what went wrong."""
    try:
        calls = build_all([form_for(case, target) for case, _ in cases], target)
        verdicts = []
        for call, (case, wanted) in zip(calls, cases, strict=True):
            got = copies(case.arguments)
            call(*got)
            verdicts.append(difference(wanted, got) or "ok")
        return verdicts
    except stratir.Error as error:
        return [error_verdict(error)] if len(cases) == 1 else None


def error_verdict(error):
    return "refused" if FAIR_REFUSAL.search(str(error).splitlines()[0]) else f"error: {error}"


def isolated(work):
    """What `work` gives in a child process, or how the child ended. A crash or a spoilt device stays there."""
    reader, writer = os.pipe()
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        signal.alarm(SECONDS_FOR_A_BATCH)
        try:
            result = work()
        except Exception:
            result = f"crash: {traceback.format_exc()}"
        with os.fdopen(writer, "wb") as pipe:
            pickle.dump(result, pipe)
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        answer = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return pickle.loads(answer) if status == 0 else f"crash: status {status}"


def judge_apart(cases, target):
    """Halves a batch that fails as a whole, until the culprit is alone."""
    verdicts = isolated(lambda: judge(cases, target)) if cases else []
    if isinstance(verdicts, list):
        return verdicts
    if len(cases) == 1:
        return [verdicts]
    return judge_apart(cases[: len(cases) // 2], target) + judge_apart(cases[len(cases) // 2 :], target)


def prepare(family, choices):
    """A case and its right answer."""
    case = FAMILIES[family](choices)
    wanted = copies(case.arguments)
    simulate(case.reference, *wanted)
    return case, wanted


def verdict_of(family, choices, target):
    try:
        case, wanted = prepare(family, choices)
    except stratir.Error as error:
        return f"bad program: {error}"
    return judge([(case, wanted)], target)[0] if target and has_form(case, target) else "ok"


def kind_of(verdict):
    """What must stay the same while a failure shrinks."""
    return re.sub(r"'[^']*'|[-\d]+", "", verdict.splitlines()[0])[:40].split(" argument")[0]


def explain(family, seed, target, verdict, budget):
    def attempt(source):
        choices = Choices(source)
        return verdict_of(family, choices, target), choices.made

    def still_fails(made):
        result = isolated(lambda: attempt(made))
        found, used = result if isinstance(result, tuple) else (result, made)
        return used if kind_of(found) == kind_of(verdict) else None

    def describe(made):
        case = FAMILIES[family](Choices(made))
        try:
            if target:
                stratir.build(form_for(case, target), target.removeprefix("sim:"), verify=True)
        except stratir.Error as error:
            return f"{case.text}\nverify=True says: {error}"
        return case.text

    def draw():
        choices = Choices(seed)
        with contextlib.suppress(stratir.Error):
            FAMILIES[family](choices)
        return choices.made

    made = shrink(isolated(draw), still_fails, budget)
    print(isolated(lambda: describe(made)))
    print(isolated(lambda: attempt(made)[0]), end="\n\n", flush=True)


def run_batch(seeds, families, targets, counts):
    """Gives (family, seed, target, verdict) for each failure."""
    cases, failures = {}, []
    for seed in seeds:
        family = families[seed % len(families)]
        try:
            cases[family, seed] = prepare(family, Choices(seed))
        except stratir.Error as error:
            failures.append((family, seed, None, f"bad program: {error}"))
    for target in targets:
        chosen = {key: pair for key, pair in cases.items() if has_form(pair[0], target)}
        for key, verdict in zip(chosen, judge_apart(list(chosen.values()), target), strict=True):
            counts[target][verdict if verdict in ("ok", "refused") else "failed"] += 1
            if verdict not in ("ok", "refused"):
                failures.append((*key, target, verdict))
    return failures


def shares_of(text):
    """For each target, one in how many batches it gets."""
    return {name: int(share or 1) for name, _, share in (item.partition("/") for item in text.split(","))}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no batch after this long")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--targets", default=TARGETS)
    parser.add_argument("--families", default=",".join(FAMILIES))
    parser.add_argument("--shrink", type=int, default=400, help="attempts at shrinking each kind of failure")
    options = parser.parse_args()
    families, shares = options.families.split(","), shares_of(options.targets)
    if "cuda" in shares:
        os.environ.update(standin.variables())

    counts, kinds = collections.defaultdict(collections.Counter), collections.Counter()
    end, deadline = options.seed + options.programs, time.monotonic() + options.seconds
    with tempfile.TemporaryDirectory() as cache:
        os.environ["STRATIR_CACHE_DIR"] = cache
        for first in range(options.seed, end, BATCH):
            if time.monotonic() > deadline:
                break
            seeds = range(first, min(first + BATCH, end))
            targets = [name for at, (name, share) in enumerate(shares.items()) if (first // BATCH + at) % share == 0]
            for family, seed, target, verdict in run_batch(seeds, families, targets, counts):
                print(f"FAIL {family}, seed {seed}, on {target}: {verdict.splitlines()[0]}", flush=True)
                kinds[kind_of(verdict)] += 1
                if options.shrink and kinds[kind_of(verdict)] == 1:
                    explain(family, seed, target, verdict, options.shrink)
    for target, count in counts.items():
        print(f"{target}: {count['ok']} right, {count['refused']} refused, {count['failed']} failed")
    return 1 if kinds else 0


if __name__ == "__main__":
    sys.exit(main())
