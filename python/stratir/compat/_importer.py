"""Makes TVM's modules on demand. Each takes its names from modules of this package, which load on first use."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from stratir._errors import Error
from stratir.compat._namespaces import ABSENT, NAMESPACES, SCRIPT_MODULES


def _source(name: str) -> ModuleType:
    return import_module(f"stratir.compat.{name}")


def _exports(source: str) -> dict[str, Any]:
    """The names in a module's `__all__`, or, after a colon, the entries of one of its dicts."""
    module_name, _, table = source.partition(":")
    module = _source(module_name)
    return getattr(module, table) if table else {name: getattr(module, name) for name in module.__all__}


def _is_absent(name: str) -> bool:
    return name in ABSENT or ("." in name and _is_absent(name.rpartition(".")[0]))


def _can_import(name: str) -> bool:
    return name in NAMESPACES or name in SCRIPT_MODULES or _is_absent(name)


class AbsentModule(ModuleType):
    """A module that Stratir lacks. What `from` takes out of it is another of these, so a call is refused too."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise _source("_missing").MissingName(self.__name__, name)

    def __call__(self, *arguments: object, **options: object) -> Any:
        parent, _, name = self.__name__.rpartition(".")
        raise _source("_missing").MissingName(parent, name)


class Namespace(ModuleType):
    """One of TVM's modules."""

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [item for item in dir(self) if not item.startswith("_")]
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        if _can_import(f"{self.__name__}.{name}"):
            return import_module(f"{self.__name__}.{name}")
        for source in NAMESPACES[self.__name__]:
            exports = _exports(source)
            if name in exports:
                setattr(self, name, exports[name])
                return exports[name]
        raise _source("_missing").MissingName(self.__name__, name)

    def __dir__(self) -> list[str]:
        children = (name.rpartition(".") for name in (*NAMESPACES, *SCRIPT_MODULES))
        names = {child for parent, _, child in children if parent == self.__name__}
        return sorted(names.union(*map(_exports, NAMESPACES[self.__name__])))


class _Finder:
    def __init__(self, *roots: str) -> None:
        self._roots = roots

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        root = name.partition(".")[0]
        if root not in self._roots or not isinstance(sys.modules.get(root, _NOT_YET), Namespace):
            return None
        if not _can_import(name):
            parent, _, child = name.rpartition(".")
            raise _source("_missing").MissingModule(parent, child)
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> Any:
        if spec.name in SCRIPT_MODULES:
            return _source("_script").language(SCRIPT_MODULES[spec.name])
        return AbsentModule(spec.name) if _is_absent(spec.name) else Namespace(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in self._roots:
            _source("_members").add_members()
            # Nearly every program builds, and an import is a better time to wait than a first build.
            _source("_build")
        if module.__name__ == "tvm.testing.plugin":
            # pytest finds fixtures in a module's own dict.
            vars(module).update(_exports("_pytest_plugin"))


_NOT_YET = Namespace("")
_FINDER = _Finder("tvm", "topi")
# Other packages need the real tvm_ffi, so this one is found only where that is not installed.
_FALLBACK_FINDER = _Finder("tvm_ffi")


def install() -> None:
    """Make `import tvm` and `import topi` give Stratir in this process. A second call does nothing."""
    for name in ("tvm", "topi"):
        if not isinstance(sys.modules.get(name, _NOT_YET), Namespace):
            raise Error(
                f"another '{name}' is imported already\n  help: call stratir.compat.install() before `import {name}`"
            )
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
        sys.meta_path.append(_FALLBACK_FINDER)
