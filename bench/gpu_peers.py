"""The sides of gpu.py. Making one raises `Absent` where it cannot run.

`prepare(name, inputs, result, stack)` gives None for an operator that the side lacks. Otherwise it gives ways to run
it, of which the fastest counts. Each is a call that only launches, and a call that gives the last result as an array.
`result` is an array of NaN, and `stack` ends with the case.
"""

import ctypes
import importlib
import os
import sys
from ctypes import byref, c_float, c_void_p
from pathlib import Path

from gpu_cases import EPSILON

import stratir


class Absent(Exception):
    pass


def _imported(name):
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Absent(f"{error.name} is not installed") from None


def stratir_ways(case, inputs, result):
    module = stratir.build(case.program(), "cuda")
    tensors = [stratir.tensor(array, "cuda") for array in (*inputs, result)]
    return [(lambda: module(*tensors), tensors[-1].numpy)]


class Cublas:
    name = "cuBLAS"
    FLOAT16, FLOAT32_SUMS, ANY_ALGORITHM = 2, 68, -1

    def __init__(self, driver, _):
        self._driver, self._library, self._handle = driver, self._open(), c_void_p()
        if status := self._library.cublasCreate_v2(byref(self._handle)):
            raise Absent(f"cublasCreate gave the error {status}")

    @staticmethod
    def _open():
        """A wheel's comes first, since PyTorch loads that one."""
        in_wheels = [path for folder in sys.path for path in Path(folder).glob("nvidia/*/lib/libcublas.so.*")]
        in_toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")).glob("lib64/libcublas.so.*")
        for path in (*in_wheels, *in_toolkit, "libcublas.so.13", "libcublas.so.12"):
            try:
                return ctypes.CDLL(str(path))
            except OSError:
                continue
        raise Absent("libcublas is not installed")

    def prepare(self, name, inputs, result, stack):
        if name not in ("matmul", "gemv"):
            return None
        a, b, c = (stack.enter_context(self._driver.memory(array.nbytes)) for array in (*inputs, result))
        for address, array in zip((a, b, c), (*inputs, result), strict=True):
            self._driver.upload(address, array)
        (m, k), n = inputs[0].shape, result.size // len(result)
        # cuBLAS counts by columns, so it is asked for the transposed product.
        left = (0, 0, n, m, k, b, n, a, k, n) if name == "matmul" else (1, 0, m, 1, k, a, k, b, k, m)
        *flags_and_sizes, x, x_stride, y, y_stride, c_stride = left
        one, zero, half = c_float(1), c_float(0), self.FLOAT16
        operands = (byref(one), x, half, x_stride, y, half, y_stride, byref(zero), c, half, c_stride)

        def launch():
            arguments = (self._handle, *flags_and_sizes, *operands, self.FLOAT32_SUMS, self.ANY_ALGORITHM)
            if status := self._library.cublasGemmEx(*arguments):
                raise RuntimeError(f"cublasGemmEx gave the error {status}")

        return [(launch, lambda: self._driver.download(result.copy(), c))]


class Torch:
    name = "PyTorch"

    def __init__(self, _, may_use_cpu):
        self.torch = _imported("torch")
        self.device = "cuda" if self.torch.cuda.is_available() else "cpu"
        if self.device == "cpu" and not may_use_cpu:
            raise Absent("this build of PyTorch sees no GPU")

    def tensors(self, arrays):
        return [self.torch.from_numpy(array.copy()).to(self.device) for array in arrays]

    def prepare(self, name, inputs, result, _):
        torch, functional = self.torch, self.torch.nn.functional
        operator = {
            "matmul": lambda a, b, out: torch.mm(a, b, out=out),
            "gemv": lambda a, x, out: torch.mv(a, x, out=out),
            "softmax": lambda x, _: torch.softmax(x, -1),
            "rms_norm": lambda x, scale, _: functional.rms_norm(x, scale.shape, scale, EPSILON),
            "transpose": lambda x, out: out.copy_(x.T),
            "elementwise": lambda x, y, out: torch.add(x, y, alpha=0.5, out=out),
            "attention": lambda q, k, v, _: functional.scaled_dot_product_attention(q[None], k[None], v[None])[0],
        }[name]
        tensors, last = self.tensors((*inputs, result)), [None]

        def launch():
            last[0] = operator(*tensors)

        return [(launch, lambda: last[0].cpu().numpy())]


class Triton:
    name = "Triton"

    def __init__(self, driver, may_use_cpu):
        self._torch = Torch(driver, may_use_cpu)
        if self._torch.device == "cpu":
            os.environ["TRITON_INTERPRET"] = "1"
        self._kernels = _imported("gpu_triton")

    def prepare(self, name, inputs, result, _):
        given = self._torch.tensors(inputs)

        def way(launcher):
            (out,) = self._torch.tensors([result])
            return lambda: launcher(*given, out), lambda: out.cpu().numpy()

        return [way(launcher) for launcher in self._kernels.LAUNCHERS[name]]


PEERS = (Cublas, Torch, Triton)
