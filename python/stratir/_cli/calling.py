"""The commands that use a device: run, bench and devices."""

from __future__ import annotations

import math
import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

import stratir
from stratir._cli.arrays import plan_outputs, read_arguments, write_arrays
from stratir._cli.building import build_or_load
from stratir._cli.output import Output, UsageError
from stratir._cli.programs import find_source
from stratir._core import Device
from stratir._terminal import duration, table

# Shorter calls are timed in batches, so that the clock's own cost does not count.
SHORTEST_SAMPLE_SECONDS = 1e-3
FEWEST_SAMPLES = 3


def _for_json(value: Any) -> Any:
    """JSON has no NaN and no infinity, so they become "nan", "inf" and "-inf"."""
    if isinstance(value, list):
        return [_for_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def run(options: Namespace, output: Output) -> int:
    built, name = build_or_load(find_source(options.program), options)
    signature = built._signature(name)
    files = plan_outputs(signature, options.output)
    arguments = read_arguments(signature, options.values, options.random)
    returned = built[name](*arguments)
    written = {each.name: value for each, value in zip(signature.parameters, arguments, strict=True) if each.is_written}
    for path, names in files:
        write_arrays(path, {name: written[name] for name in names})

    arrays = {name: {"dtype": array.dtype.name, "shape": array.shape} for name, array in written.items()}
    lines = [f"wrote {path}: {', '.join(names)}" for path, names in files]
    for key, array in () if files else written.items():
        lines.append(f"{key}: {array.dtype.name} {array.shape}\n{array}")
        if output.as_json:
            arrays[key]["values"] = _for_json(array.tolist())
    if returned is not None:
        lines.append(f"returned {returned}")
    data = {"function": name, "arrays": arrays, "returned": _for_json(returned), "files": [path for path, _ in files]}
    return output.finish(data, output.paint("\n".join(lines) or f"'{name}' wrote no array"))


def _sample_times(call: Callable[[], object], device: Device, seconds: float) -> tuple[list[float], int]:
    """The seconds of a call in each sample, and the calls in a sample."""

    def sample(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        device.synchronize()
        return (time.perf_counter() - start) / calls

    sample(1)  # It may compile.
    calls = 1
    while sample(calls) * calls < SHORTEST_SAMPLE_SECONDS:
        calls *= 2
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < FEWEST_SAMPLES or time.perf_counter() < end:
        times.append(sample(calls))
    return times, calls


def bench(options: Namespace, output: Output) -> int:
    built, name = build_or_load(find_source(options.program), options)
    device = Device(options.device or built.target.kind)
    if device.simulated:
        raise UsageError("the simulator's times say nothing of a device\n  help: `stratir explain` gives its counts")
    given = read_arguments(built._signature(name), options.values, make_up=True)
    # A tensor is dense, so an array with other strides stays on the host.
    arguments = [
        stratir.tensor(value, device) if isinstance(value, np.ndarray) and value.flags.c_contiguous else value
        for value in given
    ]
    function = built[name]
    times, calls = _sample_times(lambda: function(*arguments), device, options.seconds)
    median = statistics.median(times)
    data = {"function": name, "target": built.target.name, "device": device.name, "calls": len(times) * calls}
    data |= {"median_seconds": median, "min_seconds": min(times), "max_seconds": max(times)}
    text = (
        f"{name}: {duration(median)} a call (median; {duration(min(times))} to {duration(max(times))})\n"
        f"  {data['calls']:,} calls on {device.name}, with the arrays already there"
    )
    return output.finish(data, output.paint(text))


def devices(options: Namespace, output: Output) -> int:
    found = [
        {"kind": device.kind, "index": device.index, "name": device.name, "simulated": device.simulated}
        for device in stratir.devices()
    ]
    rows = table([[f"{each['kind']}:{each['index']}", str(each["name"])] for each in found])
    missing = {}
    for kind in ("cuda", "vulkan", "webgpu", "opencl"):
        try:
            stratir.device(kind)
        except stratir.Error as error:
            missing[kind] = str(error)
    notes = [output.paint(message.partition("\n")[0], "dim") for message in missing.values()]
    return output.finish({"devices": found, "missing": missing}, "\n".join([*map(output.paint, rows), *notes]))
