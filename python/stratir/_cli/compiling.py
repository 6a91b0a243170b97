"""The commands that need no device: build, check and explain."""

from __future__ import annotations

import contextlib
import os
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import stratir
from stratir._cli.building import build_module, function_of, scheduled, target_of
from stratir._cli.output import Output, UsageError, as_error, as_misuse, check_destination, write_file
from stratir._cli.programs import Program, Source, find_source, read_programs
from stratir._core import IRModule, Module, Target, _default_target, pass_names
from stratir._errors import CheckError, Error
from stratir._explain import build_to_explain, explain_built
from stratir._explain.facts import as_plain_data

KIND_OF_SUFFIX = {".c": "cpu", ".cu": "cuda", ".cl": "opencl", ".spv": "vulkan"}
# A saved module under one of these names would be taken for something else.
MISLEADING_SUFFIXES = (".py", ".ptx", ".cubin", ".cpp", ".cc", ".h", ".json", ".npy", ".npz")


def _joined(programs: dict[str, Program]) -> IRModule:
    """One module of all. A lone function goes by its name in the file, since schedules all call theirs "main"."""
    if len(programs) == 1:
        return next(iter(programs.values())).module
    functions = {}
    for name, (module, _) in programs.items():
        keys = list(module)
        for key in keys:
            new_key, function = (
                (name, module[key].with_attr("global_symbol", name)) if len(keys) == 1 else (key, module[key])
            )
            if new_key in functions:
                raise UsageError(
                    f"two programs have a function '{new_key}'\n  help: choose one of {', '.join(programs)}"
                )
            functions[new_key] = function
    return IRModule(functions)


def _write_text(path: str, text: str) -> None:
    write_file(path, lambda file: file.write(text.encode("utf-8", "replace")))


def _size(value: object) -> int | str:
    return value if isinstance(value, int) else str(value)


def _summary(built: Module) -> dict[str, Any]:
    kernels = [
        {
            "name": each.name,
            "shared_bytes": _size(each.shared_bytes),
            "barriers": len(each.barriers),
            "source": each.source,
        }
        for each in built.kernels
    ]
    return {"target": built.target.name, "functions": built.names, "kernels": kernels}


def check_suffix(path: str, target: Target) -> None:
    suffix = os.path.splitext(path)[1]
    if (kind := KIND_OF_SUFFIX.get(suffix, target.kind)) != target.kind:
        raise UsageError(f"'{path}' is named as code for {kind}, and the target is {target.name}")
    if suffix in MISLEADING_SUFFIXES:
        raise UsageError(
            f"a built module cannot be written as {suffix}\n"
            f"  help: use .stratir for the module, or {', '.join(KIND_OF_SUFFIX)} or .wgsl for its code"
        )


def save_module(built: Module, path: str) -> None:
    """The suffix chooses between the code alone and what `Module.save` writes."""
    check_suffix(path, built.target)
    suffix = os.path.splitext(path)[1]
    if suffix not in KIND_OF_SUFFIX:
        with as_misuse():
            built.save(path)
    elif suffix != ".spv":
        _write_text(path, built.source)
    elif len(kernels := built.kernels) == 1:
        write_file(path, lambda file: file.write(kernels[0].spirv))
    else:
        raise UsageError(f"a .spv file holds one kernel, and the module has {len(kernels)}")


@contextlib.contextmanager
def _building_all(programs: dict[str, Program], source: Source) -> Iterator[None]:
    """A file often holds a program beside its schedule, and then only one of them suits the target."""
    try:
        yield
    except Error as error:
        if len(programs) == 1 or isinstance(error, UsageError):
            raise
        raise Error(
            f"{error}\n  note: this builds all of {', '.join(programs)}; "
            f"to build one, name it, as in {source.path}:{list(programs)[-1]}"
        ) from None


def _lowered(module: IRModule, options: Namespace) -> IRModule:
    target = target_of(options) or _default_target(module)
    if options.after not in (names := pass_names(target)):
        raise UsageError(
            f"there is no pass '{options.after}' for {target.name}\n  help: the passes are {', '.join(names)}"
        )
    return stratir.lower(scheduled(module, options), target, after=options.after)


def build(options: Namespace, output: Output) -> int:
    source = find_source(options.program)
    if options.output:
        check_destination(options.output, source.path)
    programs = read_programs(source)
    if options.after is not None:
        script = _lowered(_joined(programs), options).script()
        if options.output:
            _write_text(options.output, script)
        text = f"wrote {options.output}" if options.output else script
        return output.finish({"script": script, "output": options.output}, output.paint(text))
    with _building_all(programs, source):
        built = build_module(_joined(programs), options)
    text = built.source
    if options.output:
        save_module(built, options.output)
        text = f"wrote {options.output}: {', '.join(built.names)} for {built.target.name}"
    return output.finish({**_summary(built), "output": options.output}, output.paint(text))


def _arguments(built: Module, program: Program, source: Source, words: list[str]) -> tuple[str, list[Any]]:
    from stratir._cli.arrays import read_arguments

    name = function_of(built, program.key, source)
    return name, read_arguments(built._signature(name), words, make_up=True)


def _emitted(module: IRModule, target: Target | None) -> Module:
    """A build that needs no C compiler. One for a GPU needs none anyway, and must take its device's limits."""
    return stratir.build(module, target, device="sim" if target is None or target.kind == "cpu" else None)


def _check_one(program: Program, source: Source, options: Namespace) -> dict[str, Any]:
    """A refusal is one more result, so that the other programs of the file are still checked."""
    arguments: list[Any] = []
    try:
        module, target = scheduled(program.module, options), target_of(options)
        if options.values:
            arguments = _arguments(_emitted(module, target), program, source, options.values)[1]
        stratir.check(module, *arguments, target=target, function=program.key, step_budget=options.step_budget)
    except CheckError as error:
        return {"findings": as_plain_data(error.findings), "error": None}
    except UsageError:
        raise
    except Error as error:
        return {"findings": [], "error": str(error)}
    return {"findings": [], "error": None}


def check(options: Namespace, output: Output) -> int:
    source = find_source(options.program)
    programs = read_programs(source, only_one=bool(options.values))
    results = [{"name": name, **_check_one(program, source, options)} for name, program in programs.items()]
    lines, ok = [], True
    for result in results:
        messages = [finding["message"] for finding in result["findings"]] + [result["error"]] * bool(result["error"])
        lines += [as_error(message, output.paint) + "\n" for message in messages]
        verdict = output.paint("FAILED", "red") if messages else output.paint("ok", "green")
        lines.append(f"{output.paint(result['name'])}: {verdict}")
        ok &= not messages
    return output.finish({"programs": results}, "\n".join(lines), ok)


def explain(options: Namespace, output: Output) -> int:
    source = find_source(options.program)
    if options.html:
        check_destination(options.html, source.path)
    programs = read_programs(source, only_one=bool(options.values))
    with _building_all(programs, source):
        built, refusal = build_to_explain(scheduled(_joined(programs), options), target_of(options))
    # Several programs come with no values, and each with no key.
    program = next(iter(programs.values()))
    name, arguments = _arguments(built, program, source, options.values) if options.values else (program.key, [])
    explanation = explain_built(built, tuple(arguments), name, refusal)
    if options.html:
        _write_text(options.html, explanation.html())
    text = output.paint(f"wrote {options.html}") if options.html else explanation.text(output.is_colored)
    if refusal and not output.as_json:
        output.fail(refusal)
    return output.finish({**explanation.as_json(), "output": options.html}, text, ok=not refusal)
