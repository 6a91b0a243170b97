"""As much of the CUDA driver as timing needs, so that the benchmark works with none of its peers installed."""

import contextlib
import ctypes
import os
import statistics
from ctypes import byref, c_float, c_int, c_size_t, c_ubyte, c_uint64, c_void_p

MEMORY_CLOCK_KHZ, MEMORY_BUS_BITS, L2_BYTES = 36, 37, 38
DEFAULT_STREAM = c_void_p(None)


class Driver:
    """The first device's primary context, which Stratir and all the peers use too, and its default stream."""

    def __init__(self):
        self._library = ctypes.CDLL(os.environ.get("STRATIR_CUDA_DRIVER") or "libcuda.so.1")
        self._device, context = c_int(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(self._device), 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), self._device)
        self.call("cuCtxPushCurrent_v2", context)

    def call(self, name, *arguments):
        function = getattr(self._library, name, None) or getattr(self._library, name.removesuffix("_v2"))
        if status := function(*arguments):
            raise RuntimeError(f"{name} gave the error {status}")

    def attribute(self, number):
        value = c_int()
        self.call("cuDeviceGetAttribute", byref(value), number, self._device)
        return value.value

    def peak_bandwidth(self):
        """In bytes a second. The memory moves data on both edges of its clock."""
        return self.attribute(MEMORY_CLOCK_KHZ) * 1e3 * 2 * self.attribute(MEMORY_BUS_BITS) / 8

    @contextlib.contextmanager
    def memory(self, size):
        address = c_uint64()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(size))
        try:
            yield address
        finally:
            self.call("cuMemFree_v2", address)

    def upload(self, address, array):
        self.call("cuMemcpyHtoD_v2", address, c_void_p(array.ctypes.data), c_size_t(array.nbytes))

    def download(self, array, address):
        self.call("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), address, c_size_t(array.nbytes))
        return array


class Timer:
    """Times calls between two events. Before each it overwrites the L2 cache, which also keeps the device busy for as
    long as the host takes to launch the call."""

    def __init__(self, driver, stack):
        self._driver = driver
        self._flushed_bytes = 8 * driver.attribute(L2_BYTES)
        self._flushed = stack.enter_context(driver.memory(self._flushed_bytes))
        self._start, self._stop = c_void_p(), c_void_p()
        for event in (self._start, self._stop):
            driver.call("cuEventCreate", byref(event), 0)

    def seconds(self, call):
        driver, milliseconds = self._driver, c_float()
        driver.call("cuMemsetD8Async", self._flushed, c_ubyte(0), c_size_t(self._flushed_bytes), DEFAULT_STREAM)
        driver.call("cuEventRecord", self._start, DEFAULT_STREAM)
        call()
        driver.call("cuEventRecord", self._stop, DEFAULT_STREAM)
        driver.call("cuEventSynchronize", self._stop)
        driver.call("cuEventElapsedTime_v2", byref(milliseconds), self._start, self._stop)
        return milliseconds.value / 1e3

    def medians(self, calls, rounds):
        """The calls take turns, so that all meet the same clocks and the same heat."""
        times = [[self.seconds(call) for call in calls] for _ in range(rounds)]
        return [statistics.median(column) for column in zip(*times, strict=True)]
