import re

import stratir
from browser import compile_errors
from gpu_programs import CASES

# Chromium's software adapter has no float16.
PORTABLE = {"kind": "webgpu", "supports_float16": False}
DIVERGENT = """@compute @workgroup_size(8)
fn main(@builtin(local_invocation_index) t: u32) { if (t == 0u) { workgroupBarrier(); } }"""


def source_of(name, target=PORTABLE):
    return stratir.build(CASES[name]()[0], target).kernels[0].source


def test_a_browser_takes_every_shader():
    errors = compile_errors({name: source_of(name) for name in CASES} | {"divergent": DIVERGENT})
    assert "uniform" in errors.pop("divergent")[0]
    assert {name: found for name, found in errors.items() if found} == {}


def test_a_workgroup_variable_has_one_type_and_is_shared_within_it():
    source = source_of("stages_of_two_types")
    assert sorted(re.findall(r"var<workgroup> \w+: array<(\w+), (\d+)>", source)) == [("f32", "64"), ("i32", "128")]
    assert "bitcast" not in source


def test_float16_is_native_only_where_the_adapter_has_it():
    name = "neighbours_in_a_word-float16"
    assert "array<f16>" in source_of(name, {"kind": "webgpu", "supports_float16": True})
    assert "f16" not in source_of(name)
