"""The seeded slice of the fuzzer, and proof that it and `verify=True` catch faults of the compiler."""

import functools
import io
import re
import subprocess
import sys

import pytest

import stratir
from fuzz import run as fuzzer
from fuzz.choices import Choices, shrink
from stratir import _core
from stratir.script import T, from_source

SLICE = 120

# What a slip in each of five passes would do to its result.
FAULTS = {
    "remove_blocks": (r"(if .*) == 0:", r"\1 == 1:"),
    "shrink_buffers": (r"alloc_buffer\(\(([2-9]),", lambda match: f"alloc_buffer(({int(match[1]) - 1},"),
    "lower_warp_buffers": (r"tvm_warp_shuffle\(", "tvm_warp_shuffle_xor("),
    "plan_shared_memory": (r'T.tvm_storage_sync\("shared[.a-z]*"\)', "pass"),
    "vectorize_loops": (r", 1, ([248])\)", r", 0, \1)"),
}


def fuzz(*options):
    result = subprocess.run([sys.executable, fuzzer.__file__, *options], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return {target: int(right) for target, right in re.findall(r"(?m)^(\S+): (\d+) right", result.stdout)}


def test_lowered_programs_are_right_and_free_of_races():
    right = fuzz("--programs", str(SLICE), "--targets", "sim:cuda,sim:vulkan")
    assert min(right.values()) > SLICE // 2


@pytest.mark.parametrize("target", ["cpu", *fuzzer.GPUS])
def test_compiled_programs_are_right(target):
    count = {"opencl": 8, "webgpu": 20}.get(target, 40)
    assert fuzz("--programs", str(count), "--seed", str(SLICE), "--targets", target)[target] > count // 3


@pytest.fixture
def faulty(request, monkeypatch):
    """The name of a pass that has its fault in every lowering and build, as long as the test lasts."""

    def tamper(name, result):
        return from_source(re.sub(*FAULTS[name], result.script())) if name == request.param else result

    for entry in ("build", "lower"):
        monkeypatch.setattr(_core, entry, functools.partial(getattr(_core, entry), tamper=tamper))
    return request.param


@pytest.mark.parametrize("faulty", FAULTS, indirect=True)
def test_a_planted_fault_is_caught_by_the_slice_and_named_by_a_checked_build(faulty):
    families = list(fuzzer.FAMILIES)
    for seed in range(SLICE):
        case, wanted = fuzzer.prepare(families[seed % len(families)], Choices(seed))
        if not case.gpu or fuzzer.judge([(case, wanted)], "sim:cuda")[0] in ("ok", "refused"):
            continue
        try:
            stratir.build(case.gpu, "cuda")
        except stratir.Error:
            continue  # A later pass has noticed. The fault that matters is the one that none notices.
        with pytest.raises(stratir.Error, match=f"pass '{faulty}' (changes the result|breaks an invariant)"):
            stratir.build(case.gpu, "cuda", verify=True)
        return
    pytest.fail("no program of the slice shows the fault")


@T.prim_func
def halve(X: T.Buffer((2, "n"), "int32"), Y: T.Buffer((2, "n"), "int32")):
    n = T.int32()
    for i, j in T.grid(2, n):
        with T.sblock("halve"):
            row, column = T.axis.remap("SS", [i, j])
            Y[row, column] = X[row, column] // 2


def test_made_up_inputs_show_a_fault_that_only_negative_numbers_meet():
    wrong = from_source(halve.script().replace("X[row, column] // 2", "T.truncdiv(X[row, column], 2)"))
    with pytest.raises(stratir.Error, match=r"pass 'slip' changes the result of 'halve': 'Y' at \[0, \d+\] is -?\d+"):
        _core.verify_stages(stratir.IRModule({"main": halve}), "main", None, None, [("fine", halve), ("slip", wrong)])


def test_a_checked_build_blames_no_pass_for_a_fault_of_the_program():
    faulty = from_source(halve.script().replace("X[row, column] //", "X[row, X[0, column] + 99] //"))
    with pytest.raises(stratir.Error, match=r"^the program accesses 'X' at \[0, \d+\], which is out of bounds"):
        stratir.build(faulty, verify=True)


def test_a_dump_shows_each_stage():
    dump = io.StringIO()
    lowered = stratir.lower(halve, "cpu", dump=dump)
    assert "# after inline_calls\n" + halve.script() in dump.getvalue()
    assert "# after bind_scalars: no change" in dump.getvalue()
    assert lowered.script() in dump.getvalue()


def test_shrinking_keeps_only_what_the_failure_needs():
    def attempt(source):
        choices = Choices(source)
        numbers = [choices.below(100) for _ in range(choices.below(20))]
        return choices.made if 77 in numbers else None

    made = shrink([9, 3, 14, 15, 92, 77, 65, 35, 89, 79], attempt, 200)
    assert sorted(made[1:])[-2:] == [0, 77]
