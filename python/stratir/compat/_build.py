"""tvm.lower, tvm.build and tvm.compile, in the forms of every era."""

from typing import Any

import stratir
from stratir import _core
from stratir._core import IRModule, PrimFunc
from stratir.compat._pass_infra import PassContext, PassInfo, Sequential, bare_name, function_pass
from stratir.compat._registry import intrinsic_rules
from stratir.compat._runtime import Module
from stratir.compat._targets import Target, native_description

__all__ = ["IRModule", "__version__", "build", "compile", "lower"]

__version__ = "0.27.0"

# For each pass that a program is right without: TVM's name, the option that also turns it off, and our name.
_OPTIONAL_PASSES = (
    ("VectorizeLoop", "disable_vectorize", "vectorize_loops"),
    ("StorageRewrite", "disable_storage_rewrite", "reuse_storage"),
    ("UnrollLoop", "", "unroll_loops"),
    ("Simplify", "", "simplify"),
)


def as_module(program: Any, args: Any = None, name: str | None = None, binds: Any = None) -> IRModule:
    """A function is renamed only if a name is given, or if it has none."""
    if isinstance(program, IRModule):
        return program
    if isinstance(program, list | tuple | dict):
        modules = [as_module(part) for part in (program.values() if isinstance(program, dict) else program)]
        keys = [key for module in modules for key in module]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise _core._error(
                f"two functions are named '{twice}'", "give each its own, as in tvm.lower(..., name=...)"
            )
        return IRModule({key: module[key] for module in modules for key in module})
    if hasattr(program, "_lower"):
        if args is None:
            raise _core._error("a schedule needs its list of arguments", "write tvm.build(s, [A, B], target)")
        program = program._lower(args, binds)
    if not isinstance(program, PrimFunc):
        raise _core._error(
            f"expected a PrimFunc, an IRModule or a classic schedule, and got a {type(program).__name__}",
            "of a tvm.tir.Schedule, pass its .mod",
        )
    symbol = name or program.attrs.get("global_symbol", "main")
    return IRModule({symbol: program.with_attr("global_symbol", symbol)})


def _run_pipeline(module: IRModule, target: Any, context: PassContext) -> IRModule:
    disabled = [ours for name, option, ours in _OPTIONAL_PASSES if context._disables(name) or context._option(option)]
    current = module

    def observe(name: str, function: PrimFunc) -> None:
        nonlocal current
        key = next((key for key in module if _core._fields(module[key])["name"] == _core._fields(function)["name"]), "")
        info = PassInfo(0, name)
        context._tell("run_before_pass", current, info)
        current = IRModule({other: function if other == key else current[other] for other in current}, module.attrs)
        context._tell("run_after_pass", current, info)

    return _core._run_pipeline(module, target, disabled, observe if context.instruments else None)


def _lower_to_loops(module: IRModule, context: PassContext) -> IRModule:
    """The user's passes of phase 0 see the program as it was written, and the others see loops."""
    added = sorted(context._option("add_lower_pass", ()), key=lambda entry: min(int(entry[0]), 3))
    early, late = ([step for phase, step in added if (phase > 0) == is_late] for is_late in (False, True))
    module = _run_pipeline(Sequential(early)(module) if early else module, None, context)
    return Sequential(late)(module) if late else module


def _apply_rules(module: IRModule, rules: dict[str, Any]) -> IRModule:
    from stratir.compat._functors import ir_transform

    def lowered(call: Any) -> Any:
        rule = rules.get(bare_name(str(call.op)))
        return rule(call) if rule else None

    def apply(function: Any) -> Any:
        return function.with_body(ir_transform(function.body, None, lowered, ["Call"]))

    return function_pass("LowerIntrin", apply)(module)


def lower(inp: Any, args: Any = None, name: str = "main", binds: Any = None, simple_mode: bool = False) -> IRModule:
    return _lower_to_loops(as_module(inp, args, str(name), binds), PassContext.current())


def build(
    inputs: Any = None,
    args: Any = None,
    target: Any = None,
    target_host: Any = None,
    runtime: Any = None,
    name: str | None = None,
    binds: Any = None,
    *,
    mod: Any = None,
    pipeline: object = None,
) -> Module:
    """Takes 0.27's (mod, target), and the older (schedule, args, target, target_host, name)."""
    inputs = mod if inputs is None else inputs
    if target is None and args is not None and not isinstance(args, list | tuple):
        args, target = None, args
    if isinstance(runtime, str):
        name = runtime
    if isinstance(inputs, dict):
        if len(inputs) != 1:
            raise _core._error("a module is built for one target", "call tvm.build once for each")
        target = next(iter(inputs))
    module = as_module(inputs, args, name or ("default_function" if hasattr(inputs, "_lower") else None), binds)
    description = native_description(target or Target.current())
    if rules := intrinsic_rules(Target(description or _core._default_target(module)).kind.name):
        module = _apply_rules(module, rules)
    context = PassContext._innermost()
    if context is not None:
        if context._option("add_lower_pass"):
            module = _lower_to_loops(module, context)
        module = _run_pipeline(module, description or _core._default_target(module), context)
    return Module(stratir.build(module, description))


def compile(mod: Any, target: Any = None, **pipelines: object) -> Module:
    return build(mod, target=target)


TIR = {"build": build}
