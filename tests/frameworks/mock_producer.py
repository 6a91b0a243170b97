"""Arrays on the stand-in CUDA driver that offer themselves as those of CuPy and of PyTorch do."""

import ctypes
import os
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_uint32, c_void_p, py_object

import stratir

driver = ctypes.CDLL(os.environ["STRATIR_CUDA_DRIVER"])
driver.standin_take_log.restype = c_char_p
api = ctypes.pythonapi
api.PyCapsule_New.restype, api.PyCapsule_New.argtypes = py_object, [c_void_p, c_char_p, c_void_p]
api.PyCapsule_GetPointer.restype, api.PyCapsule_GetPointer.argtypes = c_void_p, [py_object, c_char_p]
DLTENSOR_BYTES = 48
CAPSULE_NAME = b"dlpack_exchange_api"
Describe = CFUNCTYPE(c_int, py_object, c_void_p)
TellStream = CFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))


def driver_log(action):
    """What `action` has the driver do, and on which streams."""
    driver.standin_take_log()
    action()
    return driver.standin_take_log().decode().splitlines()


class PlainArray:
    """It has only `__dlpack__`."""

    def __init__(self, values):
        self.tensor = stratir.tensor(values, "cuda")
        self.capsules = [self.tensor.__dlpack__() for _ in range(8)]

    def __dlpack__(self, stream=None):
        return self.capsules.pop()


class Table(ctypes.Structure):
    _fields_ = (("version", c_uint32 * 2), ("unused", c_void_p * 4), ("describe", Describe), ("stream", TellStream))


def array_type_on(stream):
    """A type with the table for callers in C, of a library whose current stream is `stream`."""

    def describe(array, out):
        ctypes.memmove(out, api.PyCapsule_GetPointer(array.capsules[0], b"dltensor"), DLTENSOR_BYTES)
        return 0

    def tell_stream(kind, index, out):
        out[0] = stream
        return 0

    class StreamArray(PlainArray):
        table = Table((1, 2), describe=Describe(describe), stream=TellStream(tell_stream))
        __dlpack_c_exchange_api__ = api.PyCapsule_New(ctypes.addressof(table), CAPSULE_NAME, None)

    return StreamArray
