"""The child process that builds, checks and times candidates."""

from __future__ import annotations

import contextlib
import dataclasses
import resource
import signal
import sys
import threading
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

import stratir
from stratir._inputs import made_up_arguments, size_names
from stratir._tune import agreement, timing
from stratir._tune.jobs import Job, Result, Workload
from stratir._tune.records import machine_of
from stratir._tune.sandbox import IDLE_SECONDS
from stratir._tune.turns import turn
from stratir.script import from_source

UNSCHEDULED_SHARE = 0.15
"""Of the run's time, for the unscheduled program."""


@contextlib.contextmanager
def ended_after(seconds: float) -> Iterator[None]:
    """The signal ends the process wherever it is, and also if the parent is gone."""
    signal.setitimer(signal.ITIMER_REAL, min(max(seconds, 1e-3), 1e8))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Testbed:
    """The inputs of one workload, and the default schedule with its results."""

    def __init__(self, workload: Workload, positive_inputs: bool | None) -> None:
        self.workload = workload
        self.device = stratir.device(workload.target["kind"])
        start = time.perf_counter()
        self.default = self.build(workload.default)
        self.build_limit = 20 + 5 * (time.perf_counter() - start)
        self.signatures = {name: self.default._signature(name) for name in self.default.names}
        self.given = {self.default._signature(name).name: given for name, given in workload.arguments.items()}
        self._make_inputs(bool(positive_inputs))
        start = time.perf_counter()
        self.expected = self.results_of(self.default)
        self.call_limit = 2 + 20 * (time.perf_counter() - start)
        if positive_inputs is None and not agreement.are_finite(self.expected):
            # Results such as the logarithm of a negative number would hide faults.
            self._make_inputs(True)
            self.expected = self.results_of(self.default)
        counts = [[array.size for array in given if isinstance(array, np.ndarray)] for given in self.inputs.values()]
        terms = max(max(count, default=1) for count in counts) / min(
            [*(a.size or 1 for a in self.expected.values()), 1e18]
        )
        self.tolerance = (
            agreement.tolerance_for(workload.program, terms) if workload.tolerance is None else workload.tolerance
        )
        self.modules: dict[str, stratir.Module] = {}

    def _make_inputs(self, positive: bool) -> None:
        self.positive_inputs = positive
        self.inputs = {
            name: self.given[name]
            if name in self.given
            else made_up_arguments(signature, self.workload.sizes, positive=positive)
            for name, signature in self.signatures.items()
        }
        # Calls that are timed work on these, so that no copy to the device is timed.
        self.resident: dict[str, list[Any]] = {}

    def build(self, script: str) -> stratir.Module:
        module = stratir.build(from_source(script), self.workload.target)
        if not self.device.simulated:
            module.compile()
        return module

    def sizes(self) -> dict[str, Any]:
        """The values that the inputs give to the program's sizes and scalars."""
        found: dict[str, Any] = {}
        for name, signature in self.signatures.items():
            values = signature.variables(self.inputs[name])
            found |= {size: np.asarray(values[variable]).item() for variable, size in size_names(signature).items()}
        unknown = sorted(set(self.workload.sizes) - set(found))
        if unknown:
            raise stratir.Error(f"the program has no size or scalar named '{unknown[0]}'; it has {sorted(found)}")
        return found

    def _fresh_arguments(self, name: str) -> list[Any]:
        written = [parameter.is_written for parameter in self.signatures[name].parameters]
        return [
            copy_of(given) if i < len(written) and written[i] else given for i, given in enumerate(self.inputs[name])
        ]

    def results_of(self, module: stratir.Module) -> dict[str, Any]:
        results = {}
        for name, signature in self.signatures.items():
            arguments = self._fresh_arguments(name)
            value = module[name](*arguments)
            prefix = f"{name}: " if len(self.signatures) > 1 else ""
            pairs = zip(signature.parameters, arguments, strict=True)
            for position, (parameter, array) in enumerate(pairs):
                key = prefix + parameter.name
                if parameter.is_written:
                    results[f"{key} (parameter {position})" if key in results else key] = array
            if value is not None:
                results[f"{prefix}the returned value"] = np.asarray(value, signature.return_dtype)
        return results

    def runner(self, module: stratir.Module) -> timing.Runner:
        def place(argument: Any) -> Any:
            is_dense = isinstance(argument, np.ndarray) and argument.flags.c_contiguous
            return stratir.tensor(argument, self.device) if is_dense else argument

        if not self.resident:
            self.resident = {name: list(map(place, self._fresh_arguments(name))) for name in self.signatures}
        calls = [(module[name], arguments) for name, arguments in self.resident.items()]

        def run(count: int) -> None:
            for _ in range(count):
                for function, arguments in calls:
                    function(*arguments)
            self.device.synchronize()

        return run

    def unscheduled_results(self, seconds: float) -> dict[str, Any] | None:
        """None if it cannot be built for the CPU. A kernel cannot be stopped, so if it is late its thread runs on."""
        results: list[dict[str, Any]] = []

        def work() -> None:
            with contextlib.suppress(stratir.Error):
                results.append(self.results_of(stratir.build(from_source(self.workload.program), "cpu")))

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join(seconds)
        return results[0] if results else None


def copy_of(array: Any) -> Any:
    """With the same strides."""
    if not isinstance(array, np.ndarray) or array.flags.c_contiguous or min(array.strides) < 0:
        return array.copy() if isinstance(array, np.ndarray) else array
    span = sum((extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True))
    copy = np.ndarray(array.shape, array.dtype, np.empty(span + array.itemsize, "uint8"), strides=array.strides)
    copy[...] = array
    return copy


def try_default(bed: Testbed, seconds_left: float) -> Result:
    result = Result("ok", sizes=bed.sizes(), positive_inputs=bed.positive_inputs)
    if not bed.device.simulated:
        with turn(alone=True), ended_after(seconds_left):
            (times,) = timing.take_turns([bed.runner(bed.default)], 1, 5, 0.1)
        result = dataclasses.replace(result, seconds=min(times))
    with turn(alone=False):
        unscheduled = bed.unscheduled_results(min(max(seconds_left * UNSCHEDULED_SHARE, 1.5), seconds_left / 2, 60))
    if unscheduled is not None and (fault := agreement.disagreement(bed.expected, unscheduled, bed.tolerance)):
        return Result("wrong", f"{fault}, with a tolerance of {bed.tolerance:.2g}")
    return dataclasses.replace(result, matches_unscheduled=unscheduled is not None)


def try_candidate(bed: Testbed, script: str, best_script: str | None) -> Result:
    with turn(alone=False):
        with ended_after(2 * bed.build_limit):
            candidate = bed.build(script)
            best = bed.default if best_script is None else bed.modules.get(best_script) or bed.build(best_script)
        bed.modules = {script: candidate, best_script or "": best}
        with ended_after(bed.call_limit):
            results = bed.results_of(candidate)
        if fault := agreement.disagreement(results, bed.expected, bed.tolerance):
            return Result("wrong", fault)
    if bed.device.simulated:
        return Result("ok")

    with turn(alone=True):
        runners = [bed.runner(module) for module in (candidate, best, *([] if best_script is None else [bed.default]))]
        with ended_after(4 * bed.call_limit):
            ours, theirs = timing.take_turns(runners[:2], 1, 5, 0.1)
        if timing.ratio(ours, theirs) < timing.LEAST_GAIN:
            return Result("ok", seconds=min(ours), gain=timing.ratio(ours, theirs))
        # Among many candidates some look fast by luck, so the verdict rests on new times alone.
        with ended_after(20 * bed.call_limit):
            ours, *rivals = timing.take_turns(runners, 7, 21, 0.5)
    has_won = all(timing.is_surely_faster(ours, theirs) for theirs in rivals)
    speedup = timing.ratio(ours, rivals[-1]) if has_won else None
    return Result("ok", seconds=min(ours), gain=timing.ratio(ours, rivals[0]), speedup=speedup)


def serve(connection: Connection) -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    bed = None
    while connection.poll(IDLE_SECONDS):
        job: Job = connection.recv()
        end, machine = time.monotonic() + job.seconds_left, ""
        try:
            if job.workload is not None:
                with turn(alone=False), ended_after(job.seconds_left + 1):
                    bed = Testbed(job.workload, job.positive_inputs)
            assert bed is not None
            machine = machine_of(bed.device)
            if job.candidate is None:
                result = try_default(bed, end - time.monotonic())
            else:
                result = try_candidate(bed, job.candidate, job.best)
        except (stratir.Error, MemoryError) as error:
            result = Result("error", str(error) or "the host is out of memory")
        connection.send(dataclasses.replace(result, machine=machine))


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
