import re
import subprocess
from pathlib import Path

import pytest

import stratir
from gpu_programs import CASES, holds

FULL = {"supports_int8": True, "supports_int16": True, "supports_float16": True, "thread_warp_size": 32}


def run_tool(command, module):
    result = subprocess.run([*command, "-"], input=module.kernels[0].spirv, capture_output=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.decode()


@pytest.mark.parametrize("features", [FULL, {}], ids=["full", "default"])
@pytest.mark.parametrize("name", CASES)
def test_it_is_valid(name, features):
    module = stratir.build(CASES[name]()[0], {"kind": "vulkan", **features}, device="sim")
    assert run_tool(["spirv-val", "--target-env", "vulkan1.1"], module) == ""


@pytest.mark.parametrize("name", ["rotation_in_rows-8-float32", "rotation_in_rows-4-float32", "sum_across_a_row-4"])
def test_narrow_rows_run_as_subgroup_shuffles(name):
    def call(function, *arguments):
        module = stratir.build(function, "vulkan")
        listing = run_tool(["spirv-dis"], module)
        assert "OpGroupNonUniformShuffle" in listing
        assert module.kernels[0].shared_bytes == 0
        module(*arguments)

    holds(name, call)


def test_a_workgroup_variable_has_one_type_and_is_shared_within_it():
    module = stratir.build(CASES["stages_of_two_types"]()[0], "vulkan")
    listing = run_tool(["spirv-dis"], module)
    variables = re.findall(r"(%\w+) = OpVariable \S+ Workgroup", listing)
    read_as = [set(re.findall(rf"OpAccessChain %_ptr_Workgroup_(\w+) {variable} ", listing)) for variable in variables]
    assert sorted(map(sorted, read_as)) == [["float"], ["int"]]
    # The two float stages take turns in one place, and the two integer stages are live together.
    assert module.kernels[0].shared_bytes == 3 * 256


def test_our_constants_are_those_of_khronos():
    ours = (Path(__file__).parents[2] / "src/codegen/spirv/constants.h").read_text()
    headers = "".join(Path("/usr/include/spirv/unified1", name).read_text() for name in ("spirv.h", "GLSL.std.450.h"))
    theirs = {name: int(value, 0) for name, value in re.findall(r"^\s+(?:Spv)?(\w+) = (\w+),", headers, re.M)}
    constants = {name: int(value) for name, value in re.findall(r"(\w+) = (\d+),", ours)}
    assert len(constants) > 100
    assert constants == {name: theirs[name] for name in constants}
