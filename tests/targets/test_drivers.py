"""The programs of `gpu_programs`, on compilers and drivers that are not ours."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stratir
from gpu_programs import CASES, holds
from stratir.script import T

BARE = {"supports_int8": False, "supports_int16": False, "supports_float16": False}
TARGETS = {
    "vulkan": "vulkan",
    "vulkan-bare": {"kind": "vulkan", "thread_warp_size": 1, **BARE},
    "webgpu": "webgpu",
    "webgpu-bare": {"kind": "webgpu", "supports_float16": False},
    "opencl": "opencl",
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CASES)
def test_the_numbers_are_right(name, target):
    holds(name, lambda function, *arguments: stratir.build(function, TARGETS[target])(*arguments))


@pytest.mark.parametrize("target", ["vulkan", "webgpu", "opencl"])
def test_a_grid_above_65535_groups_with_a_third_axis(target):
    @T.prim_func
    def number(Y: T.Buffer((2, 3, "n"), "int32")):
        n = T.int32()
        for z in T.thread_binding(2, thread="blockIdx.z"):
            for y in T.thread_binding(3, thread="blockIdx.y"):
                for x in T.thread_binding(n, thread="blockIdx.x"):
                    Y[z, y, x] += (z * 3 + y) * n + x

    module = stratir.build(number, target)
    for length in (5, 70001):
        y = np.zeros((2, 3, length), "int32")
        module(y)
        np.testing.assert_array_equal(y.ravel(), np.arange(y.size))


@pytest.mark.parametrize("target", ["vulkan", "webgpu", "opencl"])
def test_a_failed_assertion_in_a_kernel_shows_its_line(target):
    @T.prim_func
    def checked(X: T.Buffer((8,), "int32")):
        for t in T.thread_binding(8, thread="threadIdx.x"):
            assert X[t] >= 0, "no negative numbers"
            X[t] += 1

    with pytest.raises(stratir.Error, match=r"(?s)no negative numbers.*assert X\[t\] >= 0"):
        stratir.build(checked, target)(np.arange(-1, 7, dtype="int32"))


@pytest.mark.parametrize("target", ["vulkan", "webgpu"])
def test_a_pointer_is_refused_where_there_are_none(target):
    @T.prim_func
    def external(X: T.Buffer((8,), "int32")):
        for t in T.thread_binding(8, thread="threadIdx.x"):
            T.call_extern("int32", "touch", T.address_of(X[t]))

    with pytest.raises(stratir.Error, match=r"(?s)has no pointers.*address_of"):
        stratir.build(external, target)


def test_oclgrind_agrees_that_there_are_no_races():
    script = (
        "import stratir, gpu_programs as g\n"
        "for name in g.CASES: g.holds(name, lambda f, *a: stratir.build(f, 'opencl')(*a))\n"
        "print('ran on', stratir.device('opencl').name)"
    )
    # Its optimiser makes integers of odd widths, which it then cannot run.
    command = ["oclgrind", "--data-races", "--build-options", "-cl-opt-disable", sys.executable, "-c", script]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False)
    # oclgrind exits with 0 whatever it finds.
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search("ran on .*Oclgrind", result.stdout)
