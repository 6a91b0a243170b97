"""The intrinsics that `Schedule.tensorize` knows by name."""

from __future__ import annotations

from stratir import _core
from stratir._core import PrimFunc
from stratir._errors import Error

_registered: dict[str, tuple[PrimFunc, PrimFunc]] = {}


class TensorIntrin:
    """Two functions that compute the same: `desc`, the plain loops to look for, and `impl`, which replaces them."""

    __module__ = "stratir"

    def __init__(self, desc: PrimFunc, impl: PrimFunc) -> None:
        for function in (desc, impl):
            if not isinstance(function, PrimFunc):
                raise Error(f"an intrinsic is made of two PrimFuncs, and got a {type(function).__name__}")
        _core.check_intrinsic(desc, impl)
        self.desc = desc
        self.impl = impl

    @staticmethod
    def register(name: str, desc: PrimFunc, impl: PrimFunc, override: bool = False) -> None:
        """Make an intrinsic known to all schedules of this process. It hides a built-in one of that name."""
        if not isinstance(name, str):
            raise Error(f"the name of an intrinsic is a string, and got a {type(name).__name__}")
        checked = TensorIntrin(desc, impl)
        if name in _registered and not override:
            raise Error(f"the intrinsic '{name}' is registered already; pass override=True to replace it")
        _registered[name] = (checked.desc, checked.impl)

    @staticmethod
    def get(name: str, allow_missing: bool = False) -> TensorIntrin | None:
        """A registered or built-in intrinsic. An unknown name is an error, or gives None with `allow_missing`."""
        found = _registered.get(name) or _core.built_in_intrinsic(name)
        if found is None and not allow_missing:
            raise Error(f"no intrinsic is registered as '{name}'")
        return None if found is None else TensorIntrin(*found)
