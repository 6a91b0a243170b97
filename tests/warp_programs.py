"""Runs programs for tensor cores, in the simulator and as CUDA text on the stand-in."""

import cbor2
import numpy as np

import standin
import stratir
from emitted import numpy_type, parse
from saved_modules import contents_of


def small_numbers(shape, dtype, seed=0):
    """Their products and sums are exact in every type."""
    low = 0 if dtype.startswith("uint") else -4
    return np.random.default_rng(seed).integers(low, 5, shape).astype(numpy_type(dtype))


def product(a, b):
    return a.astype("float64") @ b.astype("float64")


def in_warp(body, threads=32, **tensors):
    return parse(tensors, f'lane = T.launch_thread("threadIdx.x", {threads})\n' + "\n".join(body))


def assert_computes(program, inputs, wanted, target="cuda", on_standin=True):
    """The last parameter is the result, and starts as a copy of the last of `inputs`."""
    runners = [stratir.build(program, target, device="sim")]
    if on_standin:
        runners.append(lambda *arguments: standin.call(program, *arguments, target=target))
    for run in runners:
        result = inputs[-1].copy()
        run(*inputs[:-1], result)
        np.testing.assert_array_equal(result.astype("float64"), wanted)


def ptx_of(module, folder):
    """What NVRTC makes of a module, which it also assembles."""
    module.save(folder / "module")
    return cbor2.loads(contents_of(folder / "module"))["programs"][0]["images"][-1]["bytes"]
