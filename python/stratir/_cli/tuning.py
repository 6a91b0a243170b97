"""The command that tunes."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import stratir
from stratir._cli.arrays import read_arguments, read_values, sizes_among
from stratir._cli.building import function_of, target_of
from stratir._cli.compiling import check_suffix, save_module
from stratir._cli.output import Output, check_destination
from stratir._cli.programs import Program, Source, find_source, read_program
from stratir._core import _default_target
from stratir._terminal import duration
from stratir._tune import session

FIGURES = ("default_seconds", "best_seconds", "speedup", "tried", "failed", "checked_against")


def _inputs(program: Program, source: Source, options: Namespace) -> dict[str, Any]:
    """Numbers alone are sizes, for which the tuner makes up its own arrays."""
    if not options.values:
        return {}
    target = target_of(options)
    built = stratir.build(stratir.autoschedule(program.module, target), target, device="sim")
    name = function_of(built, program.key, source)
    signature = built._signature(name)
    given = read_values(signature, options.values)
    if all(isinstance(value, int | float) for value in given.values()):
        return {"sizes": sizes_among(signature, given)}
    return {"arguments": {name: read_arguments(signature, options.values, make_up=True)}}


def tune(options: Namespace, output: Output) -> int:
    source = find_source(options.program)
    for path in filter(None, (options.output, options.records)):
        check_destination(path, source.path)
    program, target = read_program(source), target_of(options)
    if options.output:
        check_suffix(options.output, target or _default_target(program.module))
    inputs = _inputs(program, source, options)
    outcome = session.run(program.module, target, options.seconds, records=options.records, **inputs)
    lines = [f"{outcome.tried} candidates tried, {outcome.failed} failed; checked against {outcome.checked_against}"]
    if outcome.default_seconds and outcome.best_seconds:
        times = duration(outcome.default_seconds), duration(outcome.best_seconds)
        lines.append(f"autoschedule {times[0]}, tuned {times[1]}: {outcome.speedup:.2f}x")
    if options.output:
        save_module(stratir.build(outcome.schedule, target), options.output)
        lines.append(f"wrote {options.output}")
    trace = outcome.schedule.trace
    if not options.output and not options.records:
        lines.append(f"\n{trace}")
    data = {name: getattr(outcome, name) for name in FIGURES}
    return output.finish({**data, "trace": trace.as_python(), "output": options.output}, output.paint("\n".join(lines)))
