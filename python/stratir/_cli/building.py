"""From the options that the commands share to a built module."""

from __future__ import annotations

import json
import os
from argparse import Namespace

import stratir
from stratir._cli.output import UsageError, as_misuse
from stratir._cli.programs import Source, read_program
from stratir._core import Device, IRModule, Module, Target


def target_of(options: Namespace) -> Target | None:
    if options.target is None:
        return None
    try:
        description = json.loads(options.target) if options.target.lstrip().startswith("{") else options.target
    except ValueError as error:
        raise UsageError(f"the target is not valid JSON: {error}") from None
    with as_misuse():
        return Target(description)


def _device_of(options: Namespace) -> Device | None:
    with as_misuse():
        return Device(options.device) if getattr(options, "device", None) else None


def scheduled(module: IRModule, options: Namespace) -> IRModule:
    if not options.autoschedule and options.records is None:
        return module
    if options.records is not None and not os.path.exists(options.records):
        raise UsageError(f"cannot read '{options.records}': No such file or directory")
    return stratir.autoschedule(module, target_of(options), records=options.records).mod


def build_module(module: IRModule, options: Namespace) -> Module:
    device, verify = _device_of(options), getattr(options, "verify", False)
    return stratir.build(scheduled(module, options), target_of(options), device=device, verify=verify)


def function_of(built: Module, wanted: str | None, source: Source) -> str:
    """The function to call."""
    if wanted is None and (len(built.names) == 1 or "main" in built):
        return "main" if "main" in built else built.names[0]
    if wanted is None or wanted not in built:
        raise UsageError(
            f"the module has the functions {', '.join(built.names)}\n"
            f"  help: choose one, as in {source.path}:{built.names[0]}"
        )
    return wanted


def build_or_load(source: Source, options: Namespace) -> tuple[Module, str]:
    """A module, and the function of it to call."""
    if not source.is_saved_module:
        program = read_program(source)
        built = build_module(program.module, options)
        return built, function_of(built, program.key, source)
    with as_misuse():
        built = stratir.load(source.path, device=_device_of(options))
    target = target_of(options)
    if options.autoschedule or options.records or (target and target.kind != built.target.kind):
        raise UsageError(f"'{source.path}' is already built, for {built.target.name}")
    return built, function_of(built, source.function, source)
