"""The file of tuning records: one JSON object a line, only ever added to."""

from __future__ import annotations

import fcntl
import hashlib
import json
import keyword
import os
import re
import warnings
from typing import Any

from stratir import _core
from stratir._autoschedule import schedule_with
from stratir._core import Device, IRModule, Target
from stratir._errors import Error
from stratir._schedule import Schedule
from stratir._trace import Trace

VERSION = 1
_MARK = "stratir_tuning"
_START = f'{{"{_MARK}"'

Record = dict[str, Any]
FilePath = str | os.PathLike[str]

_FIELDS: dict[str, Any] = {
    "program": str,
    "target": dict,
    "machine": str,
    "sizes": dict,
    "default": str,
    "schedule": str,
    "choices": dict,
    "status": str,
    "speedup": int | float | None,
    "trace": dict | None,
}

_TOKEN = re.compile(r'"global_symbol": "(?:\\.|[^"\\])*"|"(?:\\.|[^"\\])*"|#.*|(?<![\w.])(?P<name>[^\W\d]\w*)')


def fingerprint(script: str) -> str:
    """The same for programs that differ only in the names of variables, buffers and functions."""
    numbers: dict[str, int] = {}

    def renamed(match: re.Match[str]) -> str:
        token, name = match[0], match["name"]
        if name is None:
            return "" if token.startswith(("#", '"global_symbol":')) else token
        is_fixed = keyword.iskeyword(name) or script.startswith("=", match.end())
        return name if is_fixed else f"${numbers.setdefault(name, len(numbers))}"

    lines = (line.rstrip() for line in _TOKEN.sub(renamed, script).splitlines())
    return hashlib.sha256("\n".join(filter(None, lines)).encode()).hexdigest()[:32]


def key_of(target: Target) -> dict[str, Any]:
    """The same for "cpu" and "llvm"."""
    return target.options | {"kind": target.kind}


def machine_of(device: Device) -> str:
    if device.simulated:
        return "the simulator"
    return f"{device.name}, {_core._thread_count()} threads" if device.kind == "cpu" else device.name


def _path_of(path: FilePath) -> str:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"records must be the path of a file, and is a value of type '{type(path).__name__}'")
    return os.fspath(path)


def _parse(line: str, place: str) -> Record | None:
    """None for a line that is empty, or that a killed run or a full disk left unfinished."""
    line = line.strip("\0 \t\n\ufeff")
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        if line.startswith(_START) or _START.startswith(line):
            return None
        record = None
    if not isinstance(record, dict) or _MARK not in record:
        raise Error(f"{place} is no tuning record\n  help: a file of records has one JSON object on each line")
    if record[_MARK] != VERSION:
        raise Error(
            f"{place} is a tuning record of version {record[_MARK]!r}, and this Stratir reads version {VERSION}"
        )
    for name, kind in _FIELDS.items():
        if not isinstance(record.get(name), kind):
            raise Error(f"{place} is damaged: its '{name}' is {record.get(name)!r}\n  help: delete that line")
    if not all(type(choice) is int and abs(choice) < 2**63 for choice in record["choices"].values()):
        raise Error(f"{place} is damaged: its choices must be integers\n  help: delete that line")
    return record


def read(path: FilePath, module: IRModule) -> list[Record]:
    """The records of one program, oldest first."""
    path, program = _path_of(path), fingerprint(module.script())
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            records = (_parse(line, f"line {number} of {path}") for number, line in enumerate(file, 1))
            return [record for record in records if record and record["program"] == program]
    except (OSError, ValueError) as error:
        raise Error(f"the tuning records cannot be read: {error}") from error


def append(path: FilePath, *records: Record) -> None:
    """Makes the file if there is none. Any number of processes may add to it at once."""
    text = "".join(json.dumps({_MARK: VERSION, **record}) + "\n" for record in records)
    try:
        with open(_path_of(path), "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = os.fstat(file.fileno()).st_size
            if text and size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                text = "\n" + text
            file.write(text.encode())
    except (OSError, ValueError) as error:
        raise Error(f"the tuning records cannot be written: {error}") from error


def latest_best(records: list[Record]) -> Record | None:
    return next((record for record in reversed(records) if record.get("best") is True), None)


def schedule_of(record: Record | None, module: IRModule, target: Target) -> Schedule:
    """A trace gives what was measured, whatever the rules have become. If it does not apply, the choices still do."""
    if record is not None and record.get("trace") is not None:
        try:
            sch = Schedule(module)
            Trace.apply_json_to_schedule(record["trace"], sch)
        except Error:
            pass
        else:
            return sch
    return schedule_with(module, target, {} if record is None else record["choices"])[0]


def best_for_this_machine(records: list[Record], target: Target) -> Record | None:
    """Where the target is not this machine's own, any machine's record is better than none."""
    records = [record for record in records if record["target"] == key_of(target)]
    try:
        device = _core.find_device(target.kind, 0)
    except Error:
        return latest_best(records)
    own = latest_best([record for record in records if record["machine"] == machine_of(device)])
    return own or (
        latest_best(records) if device.simulated or target.options.get("mcpu", "native") != "native" else None
    )


def recorded_schedule(path: FilePath, module: IRModule, target: Target) -> Schedule:
    records = read(path, module)
    record = best_for_this_machine(records, target)
    if record is None and (other := latest_best(records)):
        tuned_for = f"the target {other['target']} on {other['machine']}"
        warnings.warn(f"the program has the default schedule, since it was tuned for {tuned_for}", stacklevel=3)
    return schedule_of(record, module, target)
