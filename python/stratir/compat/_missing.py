"""The errors for what TVM has and Stratir lacks."""

from importlib import import_module
from typing import NoReturn

from stratir._errors import Error
from stratir.compat._namespaces import NAMESPACES

_GRAPHS = "Stratir compiles single tensor programs, not graphs: use tvm.te or tvm.script"
_TUNERS = "use stratir.autoschedule and stratir.tune, or schedule by hand with tvm.tir.Schedule"
_ADVICE = {
    "relay": _GRAPHS,
    "relax": _GRAPHS,
    "autotvm": _TUNERS,
    "auto_scheduler": _TUNERS,
    "meta_schedule": _TUNERS,
    "rpc": "modules run in this process: use tvm.device",
}
_HOMES = ("tvm", "tvm.te", "tvm.tir", "tvm.tir.transform", "tvm.tir.analysis", "tvm.ir", "tvm.runtime", "tvm.topi")


def nearest(name: str, names: list[str]) -> str | None:
    import difflib  # Only a message needs it.

    public = {known.lower(): known for known in names if not known.startswith("_")}
    return next((public[match] for match in difflib.get_close_matches(name.lower(), public, 1, 0)), None)


def _advice(module: str, name: str) -> str:
    for part in (*module.split("."), name):
        if part in _ADVICE:
            return _ADVICE[part]
    for home in _HOMES:
        if home != module and name in dir(import_module(home)):
            return f"the nearest is {home}.{name}"
    match = nearest(name, dir(import_module(module))) if module in NAMESPACES else None
    return f"the nearest is {module}.{match}" if match else "docs/from-tvm.md lists what there is"


class _Missing(Error):
    """The search for advice waits until the message is read, since `hasattr` never reads it."""

    def __str__(self) -> str:
        module, name = self.args
        return f"Stratir does not have TVM's {module}.{name}\n  help: {_advice(module, name)}"


class MissingName(_Missing, AttributeError):
    pass


class MissingModule(_Missing, ImportError):
    """Not a ModuleNotFoundError, which `from tvm import x` would replace with a message of its own."""


class MissingMember(Error, AttributeError):
    def __str__(self) -> str:
        owner, name, names = self.args
        return f"{owner} has no '{name}' in Stratir\n  help: the nearest is '{nearest(name, names)}'"


def refuse_member(owner: object, name: str) -> NoReturn:
    """The `__getattr__` of a class that has only some of the members of TVM's."""
    raise MissingMember(f"TVM's {type(owner).__name__}", name, dir(owner))
