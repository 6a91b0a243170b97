"""tvm.runtime and tvm.nd: devices, arrays and built modules."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import stratir
from stratir import _core
from stratir.compat._missing import MissingMember, refuse_member
from stratir.compat._targets import DEVICE_TYPES, Target

__all__ = [
    "Device",
    "Executable",
    "Module",
    "NDArray",
    "Tensor",
    "empty",
    "enabled",
    "from_dlpack",
    "load_module",
    "tensor",
]

_DEVICE_OF_TARGET = {"llvm": "cpu", "stackvm": "cpu", "c": "cpu", "gpu": "cuda", "nvptx": "cuda", "cl": "opencl"}


class Device:
    """As in TVM, it can be named whether or not it exists."""

    def __init__(self, dev_type: Any, dev_id: int | None = None) -> None:
        if isinstance(dev_type, Device | _core.Device):
            dev_type, dev_id = dev_type.kind, dev_type.index
        elif isinstance(dev_type, int):
            dev_type = next((kind for kind, code in DEVICE_TYPES.items() if code == dev_type), str(dev_type))
        elif not isinstance(dev_type, str) or "{" in dev_type or "/" in dev_type.split(" ")[0]:
            dev_type = Target(dev_type).kind.name
        kind, _, index = dev_type.split(" ")[0].partition(":")
        self.kind: str = _DEVICE_OF_TARGET.get(kind, kind)
        self.index = self.device_id = int(index) if index.isdigit() else int(dev_id or 0)

    def _native(self) -> _core.Device:
        return stratir.device(self.kind, self.index)

    @property
    def exist(self) -> bool:
        try:
            self._native()
        except stratir.Error:
            return False
        return True

    @property
    def device_type(self) -> int:
        return DEVICE_TYPES.get(self.kind, 0)

    def dlpack_device_type(self) -> int:
        return self.device_type

    @property
    def device_name(self) -> str:
        return self._native().name

    def _target(self) -> _core.Target:
        return _core.Target({"kind": self.kind} | self._native().properties)

    @property
    def compute_version(self) -> str:
        digits = "".join(filter(str.isdigit, self._target().arch))
        return f"{digits[:-1]}.{digits[-1:]}"

    @property
    def warp_size(self) -> int:
        return self._target().warp_size

    @property
    def max_threads_per_block(self) -> int:
        return self._target().max_threads_per_block

    @property
    def max_shared_memory_per_block(self) -> int:
        return self._target().max_shared_bytes

    @property
    def max_thread_dimensions(self) -> list[int]:
        return list(self._target().max_block_extent)

    def sync(self, stream: object = None) -> None:
        self._native().synchronize()

    __getattr__ = refuse_member

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and (self.kind, self.index) == (other.kind, other.index)

    def __hash__(self) -> int:
        return hash((self.kind, self.index))

    def __repr__(self) -> str:
        return f"{self.kind}({self.index})"


def enabled(target: Any) -> bool:
    """Whether code for the target can run here."""
    return not str(target).startswith("nvptx") and Device(target).exist


def _native_device(device: Any) -> _core.Device:
    return (device if isinstance(device, Device) else Device(device or "cpu"))._native()


class NDArray(_core.Tensor):
    """An array of vectors is held as one of scalars, with a last axis for the lanes."""

    _lanes = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return super().shape[:-1] if self._lanes > 1 else super().shape

    @property
    def dtype(self) -> str:
        return f"{super().dtype}x{self._lanes}" if self._lanes > 1 else super().dtype

    @property
    def device(self) -> Any:
        return Device(super().device)

    ctx = context = device

    def asnumpy(self) -> Any:
        return self.numpy()

    def copyfrom(self, source_array: Any) -> "NDArray":
        """Unlike `copy_from`, it casts a NumPy array to this one's dtype."""
        dtype = super().dtype
        if isinstance(source_array, NDArray) and not source_array.dtype.startswith(dtype):
            source_array = source_array.numpy()
        if hasattr(source_array, "astype") and str(source_array.dtype) != dtype:
            # Before NumPy had a bfloat16, its bits travelled as uint16.
            is_raw = {dtype, str(source_array.dtype)} == {"bfloat16", "uint16"}
            source_array = source_array.view(self.numpy().dtype) if is_raw else source_array.astype(dtype)
        self.copy_from(source_array)
        return self

    def __setitem__(self, key: object, value: Any) -> None:
        if key != slice(None):
            raise _core._error("an array can only be assigned whole, as in a[:] = values")
        self.copyfrom(value)

    def copyto(self, target: Any) -> Any:
        if not isinstance(target, NDArray):
            target = empty(self.shape, self.dtype, target)
        return target.copyfrom(self)


Tensor = NDArray


def tensor(arr: Any, device: Any = None, mem_scope: object = None, *, ctx: Any = None) -> NDArray:
    return NDArray(stratir.tensor(arr, _native_device(device or ctx)))


def empty(
    shape: Any, dtype: Any = "float32", device: Any = None, mem_scope: object = None, *, ctx: Any = None
) -> NDArray:
    scalar, _, lanes = _core._dtype_name(dtype).partition("x")
    extents = [*(shape if hasattr(shape, "__iter__") else [shape]), *([int(lanes)] if lanes else [])]
    array = NDArray(stratir.empty(extents, scalar, _native_device(device or ctx)))
    array._lanes = int(lanes or 1)
    return array


def from_dlpack(dltensor: Any) -> NDArray:
    return NDArray(dltensor)


class BenchmarkResult:
    """Seconds for one call, from each repeat."""

    def __init__(self, results: list[float]) -> None:
        import statistics

        self.results = tuple(results)
        self.mean, self.median = statistics.fmean(results), statistics.median(results)
        self.min, self.max, self.std = min(results), max(results), statistics.pstdev(results)

    def __repr__(self) -> str:
        figures = (f"{name}={getattr(self, name) * 1e3:.4f} ms" for name in ("mean", "median", "min", "max", "std"))
        return f"BenchmarkResult({', '.join(figures)})"


class DeviceSource:
    """What TVM calls an imported module."""

    def __init__(self, module: _core.Module) -> None:
        self.kind = self.type_key = module.target.kind
        self._module = module

    def save(self, file_name: Any, fmt: str = "") -> None:
        self._module.save(file_name)

    write_to_file = save

    def get_source(self, fmt: str = "") -> str:
        return self._module.source

    inspect_source = get_source


class Module(_core.Module):
    entry_name = "__tvm_main__"

    @property
    def imports(self) -> list[DeviceSource]:
        return [] if self.target.kind == "cpu" else [DeviceSource(self)]

    imported_modules = imports

    def get_source(self, fmt: str = "") -> str:
        return self.source

    inspect_source = get_source

    def get_function(self, name: str, query_imports: bool = False) -> Callable[..., Any]:
        return self if name == self.entry_name else self[name]

    def implements_function(self, name: str, query_imports: bool = False) -> bool:
        return name in self

    @property
    def mod(self) -> "Module":
        return self

    entry_func = mod

    def jit(self, **options: object) -> "Module":
        return self

    def save(self, path: Any, fmt: str = "") -> None:
        super().save(path)

    write_to_file = save

    def import_module(self, module: "Module | DeviceSource") -> None:
        """A saved module holds its device code, so that is all that there is to import."""
        if module.get_source() != self.source:
            raise _core._error("a module cannot import another", "build their functions together, in one IRModule")

    def export_library(self, file_name: Any, fcompile: object = None, addons: object = None, **options: object) -> None:
        """Whatever the name ends in, the file is a saved Stratir module."""
        self.save(file_name)

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise MissingMember("a built module", name, dir(self))

    def time_evaluator(
        self, func_name: str, dev: Any = None, number: int = 10, repeat: int = 1, min_repeat_ms: float = 0, **rest: Any
    ) -> Callable[..., BenchmarkResult]:
        function = self.get_function(func_name)
        device = _native_device(dev or rest.get("ctx"))

        def seconds_for(calls: int, arguments: tuple[object, ...]) -> float:
            start = time.perf_counter()
            for _ in range(calls):
                function(*arguments)
            device.synchronize()
            return time.perf_counter() - start

        def evaluate(*arguments: object) -> BenchmarkResult:
            seconds_for(1, arguments)
            calls, results = max(number, 1), list[float]()
            while len(results) < max(repeat, 1):
                seconds = seconds_for(calls, arguments)
                if seconds * 1e3 < min_repeat_ms:
                    calls *= 2
                else:
                    results.append(seconds / calls)
            return BenchmarkResult(results)

        return evaluate


Executable = Module


def load_module(path: Any, fmt: str = "") -> Module:
    return Module(stratir.load(path))


FFI = {"load_module": load_module, "from_dlpack": from_dlpack}
ND = {"array": tensor, "empty": empty, "from_dlpack": from_dlpack, "NDArray": NDArray}
DEVICES: dict[str, Any] = {kind: partial(Device, kind) for kind in (*DEVICE_TYPES, "gpu", "cl")}
DEVICES |= {"device": Device, "context": Device, "device_from_target": Device}
