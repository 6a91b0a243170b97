import gc
import weakref

import ml_dtypes
import numpy as np
import pytest

import stratir

DEVICES = ["cpu", "sim", "vulkan", "webgpu", "opencl"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float64", ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 7)])
def test_a_copy_comes_back_the_same(device, dtype, shape):
    values = np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape).T
    tensor = stratir.tensor(values, device)
    assert (tensor.shape, tensor.dtype, tensor.device) == (values.shape, values.dtype.name, stratir.device(device))
    assert tensor.numpy().tobytes() == values.tobytes()


@pytest.mark.parametrize("source", DEVICES)
@pytest.mark.parametrize("destination", ["cpu", "vulkan"])
def test_tensors_are_copied_between_devices(source, destination):
    tensor = stratir.empty(3, "int64", destination)
    tensor.copy_from(stratir.tensor([1, 2, 3], source))
    np.testing.assert_array_equal(tensor, [1, 2, 3])


def test_dlpack_shares_memory_both_ways_and_keeps_it_alive():
    values = np.zeros(4, "float32")
    alive = weakref.ref(values)
    shared = np.from_dlpack(stratir.from_dlpack(values))
    values[2] = 5
    del values
    gc.collect()
    assert shared.tolist() == [0, 0, 5, 0]
    del shared
    gc.collect()
    assert alive() is None


def test_a_device_tensor_reaches_the_host_only_as_a_copy():
    tensor = stratir.tensor([1, 2], "vulkan")
    with pytest.raises(stratir.Error, match=r"vulkan:0.*DLPack"):
        tensor.__dlpack__()
    assert stratir.from_dlpack(tensor.__dlpack__(dl_device=(1, 0))).numpy().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: stratir.empty((2, -1)), r"shape \(2, -1\)"),
        (lambda: stratir.empty((2**40, 2**40)), "shape"),
        (lambda: stratir.empty(2**60, "int8"), "out of memory"),
        (lambda: stratir.empty(2**40, "int8", "vulkan"), "limit"),
        (lambda: stratir.empty(2, "float33"), "float33"),
        (lambda: stratir.empty(2, device="abacus"), "abacus"),
        (lambda: stratir.empty(2, device="cpu:3"), "cpu:3"),
        (lambda: stratir.tensor(["a"]), "<U1"),
        (lambda: stratir.from_dlpack(np.zeros(4)[::2]), "contiguous"),
        (lambda: stratir.empty(2).copy_from(np.zeros(3, "float32")), r"\(3,\).*\(2,\)"),
        (lambda: stratir.from_dlpack(b"ab").copy_from(np.zeros(2, "uint8")), "read-only"),
    ],
)
def test_what_cannot_be_a_tensor_is_refused(action, words):
    with pytest.raises(stratir.Error, match=words):
        action()
