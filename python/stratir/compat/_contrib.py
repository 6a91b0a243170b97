"""tvm.contrib.cc, tvm.contrib.nvcc, tvm.contrib.utils and tvm.support."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from typing import Any

from stratir._core import _error
from stratir.compat._runtime import Device, load_module
from stratir.compat._targets import Target


def parse_compute_version(compute_version: str) -> tuple[int, int]:
    major, _, minor = str(compute_version).partition(".")
    if not (major.isdigit() and minor.rstrip("af").isdigit()):
        raise _error(f"'{compute_version}' is not a compute version", 'write it like "8.0"')
    return int(major), int(minor.rstrip("af"))


def get_target_compute_version(target: Any = None) -> str:
    target = target or Target.current()
    if target is None and Device("cuda").exist:
        return Device("cuda").compute_version
    digits = "".join(filter(str.isdigit, Target(target or "cuda").arch))
    return f"{digits[:-1]}.{digits[-1:]}"


def _since(major: int, minor: int) -> Callable[..., bool]:
    def has_feature(compute_version: str | None = None, target: Any = None) -> bool:
        return parse_compute_version(compute_version or get_target_compute_version(target)) >= (major, minor)

    return has_feature


class TempDirectory:
    def __init__(self) -> None:
        self.temp_dir = tempfile.mkdtemp()
        self.remove = weakref.finalize(self, shutil.rmtree, self.temp_dir, ignore_errors=True)

    def relpath(self, name: str) -> str:
        return os.path.join(self.temp_dir, name)

    def listdir(self) -> list[str]:
        return os.listdir(self.temp_dir)


def create_shared(output: Any, objects: Any, options: object = None, cc: object = None, **rest: object) -> None:
    """What `Module.save` wrote needs no linking."""
    paths = [objects] if isinstance(objects, str | os.PathLike) else list(objects)
    if len(paths) != 1:
        raise _error("saved modules cannot be linked together", "build their functions together, in one IRModule")
    load_module(paths[0]).save(output)


CC = {"create_shared": create_shared}
NVCC = {
    "get_target_compute_version": get_target_compute_version,
    "parse_compute_version": parse_compute_version,
    "have_fp16": _since(5, 3),
    "have_int8": _since(6, 1),
    "have_bf16": _since(8, 0),
    "have_fp8": lambda compute_version=None: False,  # Stratir has no such types.
    "have_tensorcore": _since(7, 5),
}
UTILS = {"tempdir": TempDirectory, "TempDirectory": TempDirectory}
SUPPORT = {"libinfo": lambda: {"USE_CUDA": "ON", "USE_LLVM": "OFF"}}
