"""Automatic GPU schedules give NumPy's results: in the simulator, which reports races too, and on real drivers."""

import pytest

import gpu_operators as ops
import standin
import stratir
from browser import compile_errors

# The name of a function of `ops`, its arguments, and how many kernels it may take.
CASES = [
    ("chain", [(33, 64)], 1),
    ("chain", [(3, 7, 11), "float16"], 1),
    ("chain", [("19", "37")], 1),
    ("chain", [("19", 48), "int8"], 1),
    ("chain", [(1, 1)], 1),
    ("two_results", [(20, 36)], 1),
    ("many_inputs", [12], 2),
    ("stencil", [(34, 66)], 1),
    ("stencil", [("21", "45")], 1),
    ("permute", [(64, 96), (1, 0)], 1),
    ("permute", [(70, 45), (1, 0), "float16"], 1),
    ("permute", [("70", "45"), (1, 0)], 1),
    ("permute", [(2, 40, 7, 7), (0, 2, 3, 1)], 1),
    ("permute", [(2, 20, 20, 3), (0, 3, 1, 2), "int8"], 1),
    ("permute", [("5", 6, 3, 16), (0, 2, 1, 3)], 1),
    ("reduction", [(37, 512), [1]], 1),
    ("reduction", [(37, 3), [1], "int32"], 1),
    ("reduction", [("37", "301"), [1], "float32", "max"], 1),
    ("reduction", [(100, 72), [0]], 1),
    ("reduction", [(3000, 24), [0], "int32"], 2),
    ("reduction", [("100", "70"), [0]], 2),
    ("reduction", [(5, 60, 7), [1]], 1),
    ("reduction", [(6, 5, 7, 7), [0, 2, 3]], 1),
    ("reduction", [(250, 300), [0, 1], "int32"], 2),
    ("reduction", [(70001,), [0], "float32", "min"], 2),
    ("reduction", [("5000",), [0], "int32"], 2),
    ("argmax", [(9, 700), 1, True], 1),
    ("argmax", [(9, 700), 1, False], 2),
    ("argmax", [(300, 12), 0, False], 1),
    ("softmax", [(9, 1024)], 1),
    ("softmax", [(3, 5, 77)], 1),
    ("softmax", [(50, 10)], 1),
    ("softmax", [(1, 2, "9", "41"), None, "float16", "int64"], 1),
    ("softmax", [(2, 21, 36), 1], 1),
    ("softmax", [(200,)], 1),
    ("softmax", [(2, 40000)], 1),
    ("softmax", [(1, 70000)], 6),
    ("rms_norm", [(7, 768)], 1),
    ("rms_norm", [(1, "7", 1024), "float16", True, "int64"], 1),
    ("rms_norm", [(5, 100), "bfloat16"], 1),
    ("layer_norm", [(6, 320), [1]], 1),
    ("layer_norm", [(2, 3, 10, 12), [2, 3]], 1),
    ("group_norm", [("2", 12, 40), 3], 1),
    ("matmul", [40, 24, 160, "NT"], 1),
    ("matmul", [64, 64, 32], 1),
    ("matmul", [37, 50, 29, "NT"], 1),
    ("matmul", [20, 70, 33, "TN", (3,)], 1),
    ("matmul", ["37", "50", "29", "TT"], 1),
    ("matmul", ["21", 48, 64, "NT", (1,), "float16", "float32", "int64"], 1),
    ("matmul", ["13", "18", 16, "NT", ("2", 2)], 1),
    ("matmul", [33, 32, 48, "NN", (), "int8", "int32"], 1),
    ("matmul", [12, 16, 2048], 2),
    ("matmul", [1, 50, 512, "NT"], 1),
    ("matmul", [1, 96, 200, "NN"], 1),
    ("matmul", [1, "50", "99", "NT"], 1),
    ("matmul", [4, 40, 256, "NT", (), "float16"], 1),
    ("matmul", [3, 64, 100, "NN"], 1),
    ("matmul", [50, 2, 64, "NN"], 1),
    ("quantised", [1, 24, 1024], 1),
    ("quantised", [1, 64, 256, "KN"], 1),
    ("quantised", ["19", 32, 64], 1),
    ("perceptron", ["18", 24], 3),
    ("window", ["NCHW", 2, 5, 9, 20], 1),
    ("window", ["NHWC", "2", 8, 8, 16, 1, 2], 1),
    ("window", ["NCHW", 1, 8, 6, 24, 2], 1),
    ("window", ["NCHW", 2, 6, 12, 6, 6], 1),
    ("window", ["NHWC", 1, 8, 9, 8, 8], 1),
    ("window", ["NCHW", 2, 3, 16, None, 1, 2], 1),
    ("take", ["11", 64], 1),
    ("rotary", ["5", 3, 32], 1),
    ("reduction", [(9000, 3), [0], "int32"], 2),
    ("reduction", [(3, 130, 5), [1]], 1),
    ("softmax", [(3, 100, 3), 1], 1),
    ("cast", [(50, 104), "float16", "float32"], 1),
    ("cast", [("33", "71"), "float32", "float16"], 1),
    ("softmax", [("2", "17001")], 1),
    ("softmax", [("2", "3300"), None, "float16"], 1),
    ("rms_norm", [("2", "3300"), "float16", True], 1),
    ("layer_norm", [("2", "130", "131"), [1, 2]], 1),
    ("layer_norm", [("2", "270", 64), [1, 2]], 1),
]


def label(value):
    return value.replace(" ", "") if isinstance(value, str) else str(value).replace(" ", "")


@pytest.mark.parametrize(("name", "arguments", "kernels"), CASES, ids=label)
def test_in_the_simulator(name, arguments, kernels):
    module = getattr(ops, name)(*arguments).check("cuda", "sim")
    assert len(module.kernels) <= kernels


# A driver takes up to a second for a kernel, so each runs its own share of the cases.
SHARES = {"vulkan": CASES[0::3], "webgpu": CASES[1::3], "opencl": CASES[2::9]}


@pytest.mark.parametrize(
    ("target", "name", "arguments"), [(target, *case[:2]) for target in SHARES for case in SHARES[target]], ids=label
)
def test_on_a_driver(target, name, arguments):
    getattr(ops, name)(*arguments).check(target)


@pytest.mark.parametrize(("name", "arguments"), [case[:2] for case in CASES[5::12]], ids=label)
def test_as_cuda_source(name, arguments):
    case = getattr(ops, name)(*arguments)
    case.assert_right(lambda *arrays: standin.call(stratir.autoschedule(case.program, "cuda").mod["main"], *arrays))


def test_a_browser_takes_the_shaders():
    target, sources = {"kind": "webgpu", "supports_float16": False}, {}
    for name, arguments, _ in CASES[::4]:
        module = stratir.build(stratir.autoschedule(getattr(ops, name)(*arguments).program, target), target)
        sources |= {f"{name}{arguments}{kernel.name}": kernel.source for kernel in module.kernels}
    assert {name: found for name, found in compile_errors(sources).items() if found} == {}
