"""tvm.transform: passes as objects, and the context that they run in."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from stratir._core import IRModule, PrimFunc, _error
from stratir.compat._scopes import Scoped

__all__ = [
    "ModulePass",
    "Pass",
    "PassContext",
    "PassInfo",
    "PrimFuncPass",
    "PrintIR",
    "Sequential",
    "module_pass",
    "prim_func_pass",
]


def bare_name(name: str) -> str:
    """A pass or an option without the prefix, which changed between eras."""
    prefix, _, rest = name.partition(".")
    return rest if prefix in ("tir", "tirx", "s_tir") else name


class PassInfo(NamedTuple):
    opt_level: int
    name: str
    required: Sequence[str] = ()


class PassContext(Scoped):
    def __init__(
        self,
        opt_level: int = 2,
        required_pass: Sequence[str] | None = None,
        disabled_pass: Sequence[str] | None = None,
        instruments: Sequence[Any] | None = None,
        config: dict[str, Any] | None = None,
    ) -> None:
        self.opt_level = opt_level
        self.required_pass = list(required_pass or ())
        self.disabled_pass = list(disabled_pass or ())
        self.instruments = list(instruments or ())
        self.config = dict(config or {})

    @classmethod
    def current(cls) -> "PassContext":
        return cls._innermost() or cls()

    def __enter__(self) -> Self:
        self._tell("enter_pass_ctx")
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__()
        self._tell("exit_pass_ctx")

    def override_instruments(self, instruments: Sequence[Any]) -> None:
        self._tell("exit_pass_ctx")
        self.instruments = list(instruments or ())
        self._tell("enter_pass_ctx")

    def _tell(self, event: str, *arguments: object) -> list[Any]:
        return [getattr(instrument, event)(*arguments) for instrument in self.instruments if hasattr(instrument, event)]

    def _option(self, name: str, default: Any = None) -> Any:
        return next((value for key, value in self.config.items() if bare_name(key) == name), default)

    def _disables(self, name: str) -> bool:
        return bare_name(name) in map(bare_name, self.disabled_pass)

    def _requires(self, name: str) -> bool:
        return bare_name(name) in map(bare_name, self.required_pass)


class Pass:
    """Takes an IRModule, and gives a new one."""

    def __init__(self, transform: Callable[..., Any], info: PassInfo) -> None:
        self._transform = transform
        self.info = info

    def _run(self, module: IRModule, context: PassContext) -> Any:
        return self._transform(copy_of(module), context)

    def __call__(self, mod: IRModule) -> IRModule:
        if not isinstance(mod, IRModule):
            raise _error(f"a pass takes an IRModule, not a {type(mod).__name__}", "wrap it: tvm.IRModule.from_expr(f)")
        context = PassContext.current()
        if not context._requires(self.info.name) and not all(context._tell("should_run", mod, self.info)):
            return mod
        context._tell("run_before_pass", mod, self.info)
        result = self._run(mod, context)
        if not isinstance(result, IRModule):
            raise _error(f"the pass '{self.info.name}' gave a {type(result).__name__}, and must give an IRModule")
        context._tell("run_after_pass", result, self.info)
        return result

    def __repr__(self) -> str:
        return f"<Pass {self.info.name}>"


class ModulePass(Pass):
    pass


class PrimFuncPass(Pass):
    def _run(self, module: IRModule, context: PassContext) -> IRModule:
        results = {key: self._transform(module[key], module, context) for key in module}
        return IRModule({key: result for key, result in results.items() if result is not None}, module.attrs)


class Sequential(Pass):
    def __init__(
        self, passes: Sequence[Pass] | None = None, opt_level: int = 0, name: str = "sequential", required: Any = None
    ) -> None:
        super().__init__(self._run_all, PassInfo(opt_level, name, required or ()))
        self.passes = list(passes or ())

    def _run_all(self, module: IRModule, context: PassContext) -> IRModule:
        for step in self.passes:
            name = step.info.name
            if not context._disables(name) and (context._requires(name) or step.info.opt_level <= context.opt_level):
                module = step(module)
        return module


def copy_of(module: IRModule) -> IRModule:
    return IRModule({key: module[key] for key in module}, module.attrs)


def _decorator(kind: type[Pass], method: str) -> Callable[..., Any]:
    """TVM's decorators take a function, or a class that has `method`."""

    def decorate(
        pass_func: Any = None, opt_level: int = 0, name: str | None = None, required: Any = None, **_: Any
    ) -> Any:
        if pass_func is None:
            return lambda given: decorate(given, opt_level, name, required)
        info = PassInfo(opt_level, name or pass_func.__name__, required or ())
        if not isinstance(pass_func, type):
            return kind(pass_func, info)

        def initialise(self: Any, *arguments: object, **options: object) -> None:
            self._instance = pass_func(*arguments, **options)
            kind.__init__(self, getattr(self._instance, method), info)

        members = {"__init__": initialise, "__getattr__": lambda self, member: getattr(self._instance, member)}
        return type(pass_func.__name__, (kind,), members)

    return decorate


module_pass = _decorator(ModulePass, "transform_module")
prim_func_pass = _decorator(PrimFuncPass, "transform_function")


def function_pass(name: str, transform: Callable[[PrimFunc], PrimFunc | None]) -> Pass:
    return PrimFuncPass(lambda function, *_: transform(function), PassInfo(0, f"tir.{name}"))


def PrintIR(header: str = "", show_meta_data: bool = False) -> Pass:
    def show(module: IRModule, context: PassContext) -> IRModule:
        print(f"{header}\n{module}" if header else module)
        return module

    return ModulePass(show, PassInfo(0, "PrintIR"))
