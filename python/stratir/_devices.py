"""Devices, and tensors that stay on them."""

from stratir import _core
from stratir._core import Device, Tensor


def device(kind: str = "cpu", index: int = 0) -> Device:
    """Find a device by its kind of target, or "sim" for the simulator. A missing one raises an `Error`."""
    return _core.find_device(kind, index)


def devices() -> list[Device]:
    """List the devices of every kind that this machine has."""
    return _core.list_devices()


def tensor(array: object, device: Device | str = "cpu") -> Tensor:
    """Copy an array, or anything that NumPy can make one of, to `device`."""
    return _core.copy_tensor(array, device)


def empty(shape: int | tuple[int, ...] | list[int], dtype: object = "float32", device: Device | str = "cpu") -> Tensor:
    """Make a tensor on `device` whose elements have no set value."""
    return _core.empty_tensor(shape, dtype, device)


def from_dlpack(array: object) -> Tensor:
    """Make a tensor that shares the memory of a contiguous array."""
    return Tensor(array)
