"""The stand-in must refuse what a GPU would, or the tests that pass through it show nothing."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest

import standin
from stratir.script import T

SOURCE = b"""
extern "C" __global__ void __launch_bounds__(64) reverse(int* Y, int synchronize) {
  __shared__ int fixed[256];
  extern __shared__ __align__(16) int tile[];
  tile[threadIdx.x] = threadIdx.x;
  if (synchronize) __syncthreads();
  Y[threadIdx.x] = tile[63 - threadIdx.x];
}
extern "C" __global__ void rotate(int* Y, int lanes) {
  if (threadIdx.x % 32 < lanes) Y[threadIdx.x] = __shfl_sync(0xffffffff, (int)threadIdx.x, threadIdx.x + 1);
  __syncthreads();
}
extern "C" __global__ void copy4(int* Y, int offset) { *(int4*)&Y[offset] = make_int4(1, 2, 3, 4); }
extern "C" __global__ void meet(int* Y, int split) {
  if (threadIdx.x < split) {
    __syncthreads();
  } else {
    __syncthreads();
  }
}
extern "C" __global__ void add(int* Y, int term) { Y[threadIdx.x] = (int)threadIdx.x + term; }
"""


class DriverError(Exception):
    pass


class Driver:
    """A copy of the library of its own, since a fault spoils a context for good."""

    def __init__(self, folder, image):
        copy = folder / "libcuda.so"
        copy.write_bytes(standin.library().read_bytes())
        self.library = ctypes.CDLL(str(copy))
        self.context, self.module, self.memory = c_void_p(), c_void_p(), c_uint64()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(self.context), 0)
        self.call("cuCtxPushCurrent_v2", self.context)
        self.call("cuModuleLoadData", byref(self.module), image)
        self.call("cuMemAlloc_v2", byref(self.memory), c_size_t(256))

    def call(self, name, *arguments):
        if result := getattr(self.library, name)(*arguments):
            text = c_char_p()
            self.library.cuGetErrorName(result, byref(text))
            raise DriverError(text.value.decode())

    def function(self, name):
        handle = c_void_p()
        self.call("cuModuleGetFunction", byref(handle), self.module, name.encode())
        return handle

    def launch(self, name, number, grid=(1, 1, 1), block=(64, 1, 1), shared=256):
        scalar = ctypes.c_int(number)
        arguments = (c_void_p * 2)(ctypes.addressof(self.memory), ctypes.addressof(scalar))
        self.call("cuLaunchKernel", self.function(name), *grid, *block, shared, None, arguments, None)
        result = np.zeros(64, "int32")
        self.call("cuMemcpyDtoH_v2", c_void_p(result.ctypes.data), self.memory, c_size_t(256))
        return result.tolist()


@pytest.fixture(scope="module")
def image():
    nvrtc, program, size = ctypes.CDLL(str(standin.library())), c_void_p(), c_size_t()
    nvrtc.nvrtcCreateProgram(byref(program), SOURCE, b"test.cu", 0, None, None)
    assert nvrtc.nvrtcCompileProgram(program, 1, (c_char_p * 1)(b"--gpu-architecture=sm_80")) == 0
    nvrtc.nvrtcGetCUBINSize(program, byref(size))
    cubin = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetCUBIN(program, cubin)
    return cubin


@pytest.fixture
def driver(tmp_path, image):
    return Driver(tmp_path, image)


def test_a_missing_barrier_shows_in_the_result(driver):
    assert driver.launch("reverse", 1) == list(range(63, -1, -1))
    assert driver.launch("reverse", 0) != list(range(63, -1, -1))


def test_a_shuffle_waits_for_all_lanes_of_its_mask(driver):
    assert driver.launch("rotate", 32) == [t // 32 * 32 + (t + 1) % 32 for t in range(64)]
    with pytest.raises(DriverError, match=r"LAUNCH_FAILED.*lane of its mask"):
        driver.launch("rotate", 16)


@pytest.mark.parametrize(
    ("kernel", "good", "bad", "words"),
    [
        ("copy4", 4, 2, "MISALIGNED_ADDRESS"),
        ("copy4", 60, 64, "ILLEGAL_ADDRESS"),
        ("meet", 64, 32, "barriers of lines 16 and 18"),
        ("add", 5, 2**31 - 5, "signed overflow"),
    ],
)
def test_a_fault_of_a_kernel_spoils_the_context(driver, kernel, good, bad, words):
    driver.launch(kernel, good)
    for number in (bad, good):
        with pytest.raises(DriverError, match=words):
            driver.launch(kernel, number)


@pytest.mark.parametrize("sizes", [{"grid": (0, 1, 1)}, {"grid": (1, 65536, 1)}, {"block": (64, 2, 1)}])
def test_launch_sizes_have_limits(driver, sizes):
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        driver.launch("reverse", 1, **sizes)


def test_more_than_48_kib_of_static_and_dynamic_memory_needs_the_opt_in(driver):
    driver.launch("reverse", 1, shared=47 << 10)
    with pytest.raises(DriverError, match="opt-in"):
        driver.launch("reverse", 1, shared=(47 << 10) + 1)
    driver.call("cuFuncSetAttribute", driver.function("reverse"), 8, 162 << 10)
    driver.launch("reverse", 1, shared=162 << 10)
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        driver.call("cuFuncSetAttribute", driver.function("reverse"), 8, (162 << 10) + 1)


def test_a_context_is_current_in_one_thread_and_owns_its_kernels(driver):
    with ThreadPoolExecutor(1) as other, pytest.raises(DriverError, match="INVALID_CONTEXT"):
        other.submit(driver.launch, "reverse", 1).result()
    second = c_void_p()
    driver.call("cuDevicePrimaryCtxRetain", byref(second), 1)
    driver.call("cuCtxPushCurrent_v2", second)
    with pytest.raises(DriverError, match="INVALID_HANDLE"):
        driver.launch("reverse", 1)


def test_the_runtime_opts_in_to_shared_memory_that_is_sized_at_launch():
    @T.prim_func
    def main(X: T.Buffer(("n", 32), "float16"), Y: T.Buffer(("n", 32), "float16")):
        n = T.int32()
        for t in T.thread_binding(32, thread="threadIdx.x"):
            rows = T.alloc_buffer((n, 32), "float16", scope="shared.dyn")
            held = T.alloc_buffer((32,), "float16", scope="warp")
            for i in range(n):
                rows[i, t] = X[i, t]
            for i in range(n):
                held[t] = rows[n - 1 - i, 31 - t]
                Y[i, t] = held[t ^ 1]

    x = np.random.default_rng(0).standard_normal((1000, 32)).astype("float16")
    y = np.zeros_like(x)
    standin.call(main, x, y)
    np.testing.assert_array_equal(y, x[::-1, ::-1][:, np.arange(32) ^ 1])
