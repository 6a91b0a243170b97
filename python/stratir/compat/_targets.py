"""tvm.target"""

from typing import Any, NamedTuple

from stratir import _core
from stratir.compat._missing import refuse_member
from stratir.compat._scopes import Scoped

__all__ = ["Target", "TargetKind", "create", "cuda", "current_target"]

# DLPack's numbers for the kinds of device.
DEVICE_TYPES = {"cpu": 1, "cuda": 2, "opencl": 4, "vulkan": 7, "metal": 8, "rocm": 10, "webgpu": 15}
# TVM's other ways to generate code for a device.
_SAME_DEVICE = {"stackvm": "llvm", "c": "llvm", "nvptx": "cuda"}


class TargetKind(NamedTuple):
    name: str

    def __str__(self) -> str:
        return self.name


def native_description(target: Any) -> Any:
    """What `stratir.Target` takes. Host code is a plan, and needs no target."""
    if isinstance(target, Target):
        return target._native
    if isinstance(target, str) and target.lstrip().startswith("{"):
        import json

        try:
            target = json.loads(target)
        except ValueError as error:
            raise _core._error(f"the target is not valid JSON: {error}") from None
    if isinstance(target, dict):
        return {key: value for key, value in target.items() if key != "host"}
    if not isinstance(target, str):
        return target
    kind, space, options = target.partition(" ")
    if kind == "nvptx":
        options = options.replace("-mcpu=", "-arch=")
    return _SAME_DEVICE.get(kind, kind) + space + options


class Target(Scoped):
    def __init__(self, target: Any, host: Any = None) -> None:
        self._native = _core.Target(native_description(target))
        if host is None:
            host = target.get("host") if isinstance(target, dict) else getattr(target, "host", None)
        self.host = None if host is None else Target(host)

    @classmethod
    def current(cls, allow_none: bool = True) -> "Target | None":
        target = cls._innermost()
        if target is None and not allow_none:
            raise _core._error("there is no current target", "put the call inside `with tvm.target.Target(...):`")
        return target

    @staticmethod
    def from_device(device: Any) -> "Target":
        return Target(device if isinstance(device, str) else device.kind)

    @property
    def kind(self) -> TargetKind:
        return TargetKind("llvm" if self._native.kind == "cpu" else self._native.kind)

    @property
    def target_name(self) -> str:
        return self.kind.name

    @property
    def keys(self) -> list[str]:
        return ["cpu"] if self._native.kind == "cpu" else [self._native.kind, "gpu"]

    @property
    def attrs(self) -> dict[str, Any]:
        limits = ("max_num_threads", "max_threads_per_block", "max_shared_memory_per_block", "thread_warp_size", "arch")
        defaults = {} if self._native.kind == "cpu" else {name: getattr(self, name) for name in limits}
        return defaults | {key: value for key, value in self._native.options.items() if key != "kind"}

    @property
    def arch(self) -> str:
        return self._native.arch

    @property
    def mcpu(self) -> str:
        return str(self._native.options.get("mcpu", ""))

    @property
    def max_threads_per_block(self) -> int:
        return self._native.max_threads_per_block

    max_num_threads = max_threads_per_block

    @property
    def max_shared_memory_per_block(self) -> int:
        return self._native.max_shared_bytes

    @property
    def thread_warp_size(self) -> int:
        return self._native.warp_size

    def get_target_device_type(self) -> int:
        return DEVICE_TYPES[self._native.kind]

    def with_host(self, host: Any = None) -> "Target":
        return Target(self._native, host)

    def export(self) -> dict[str, Any]:
        return self._native.options | ({"host": self.host.export()} if self.host else {})

    _as_value = export
    __getattr__ = refuse_member

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self.export() == other.export()

    def __hash__(self) -> int:
        return hash(self._native)

    def __repr__(self) -> str:
        options = ((key, value) for key, value in self._native.options.items() if key != "kind")
        texts = (f"-{key}={','.join(map(str, value)) if isinstance(value, list) else value}" for key, value in options)
        return " ".join([self.kind.name, *texts])


create = Target
current_target = Target.current


def cuda(model: str = "unknown", arch: str | None = None, options: str | list[str] | None = None) -> Target:
    extra = [options] if isinstance(options, str) else options or []
    return Target(" ".join(["cuda", *([f"-arch={arch}"] if arch else []), *extra]))
