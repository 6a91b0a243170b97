"""`Module.save` and `stratir.load`."""

import copy
import os
import pickle
import platform
import random
import resource
from pathlib import Path

import cbor2
import numpy as np
import pytest

import standin
import stratir
from gpu_programs import CASES, holds
from processes import run_python
from saved_modules import SAMPLES, check_sample, contents_of, sample_program, write_contents
from stratir.script import T, from_source

TESTS = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r}); from saved_modules import *\n"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the sample is for x86-64")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "sample.stratir"
    stratir.build(sample_program(), "cpu").save(path)
    return path


def edited(saved, folder, change, version=1):
    description = cbor2.loads(contents_of(saved))
    change(description)
    return write_contents(folder / "edited.stratir", cbor2.dumps(description), version)


@pytest.mark.parametrize("kind", ["cpu", "vulkan", "webgpu", "opencl"])
def test_a_loaded_module_is_called_like_a_built_one(kind, tmp_path):
    built = stratir.build(sample_program(), kind)
    built.save(tmp_path / "first")
    stratir.load(tmp_path / "first").save(tmp_path / "second")
    loaded = stratir.load(tmp_path / "second")
    check_sample(loaded)
    assert (loaded.source, loaded.target) == (built.source, built.target)
    assert [kernel[:5] for kernel in loaded.kernels] == [kernel[:5] for kernel in built.kernels]
    x = np.zeros(5, "float32")
    for arguments in [(x, x.copy(), 1.0, 1), (x,), (x, np.zeros(6, "float32"), 1.0, -1)]:
        messages = []
        for module in (built, loaded):
            with pytest.raises(stratir.Error, match=r"\d+ \| ") as caught:
                module(*arguments)
            messages.append(str(caught.value))
        assert messages[0] == messages[1]


@pytest.mark.parametrize("kind", [pytest.param("cpu", marks=on_x86), "cuda", "vulkan", "webgpu", "opencl"])
def test_files_of_format_1_still_open(kind):
    path = SAMPLES / f"format_1_{kind}.stratir"
    check_sample(stratir.load(path, device="sim"))
    if kind != "cuda":
        check_sample(stratir.load(path))


def test_no_c_compiler_is_needed(saved, tmp_path):
    code = f"""module = stratir.load({str(saved)!r}); check_sample(module); module.save({str(tmp_path / "again")!r})"""
    run_python(tmp_path, TESTS + code, PATH="", STRATIR_CC="none", STRATIR_CACHE_DIR=tmp_path / "empty")


def test_cuda_needs_nvrtc_only_where_no_saved_code_fits(tmp_path):
    save = f"""
os.chdir({str(tmp_path)!r})
for arch in ("sm_80", "sm_90"):
    stratir.build(sample_program(), "cuda -arch=" + arch).save(arch)
check_sample(stratir.load("sm_90"))
"""
    run_python(tmp_path, TESTS + save, **standin.variables())
    load = f"""
os.chdir({str(tmp_path)!r})
check_sample(stratir.load("sm_80"))
with pytest.raises(stratir.Error, match="an sm_80, refuses the saved code for sm_90.*needs NVRTC"):
    check_sample(stratir.load("sm_90"))
"""
    run_python(tmp_path, TESTS + load, **standin.variables() | {"STRATIR_NVRTC": "/no/such/library"})


def test_cuda_is_saved_as_a_cubin_and_as_ptx(tmp_path):
    stratir.build(sample_program(), "cuda -arch=sm_86").save(tmp_path / "file")
    cubin, ptx = cbor2.loads(contents_of(tmp_path / "file"))["programs"][0]["images"]
    assert (cubin["machine"], cubin["bytes"][:4]) == ("sm_86", b"\x7fELF")
    assert ptx["machine"] == "compute_86" and ".target sm_86" in ptx["bytes"]


@pytest.mark.parametrize("name", list(CASES)[::3])
def test_the_simulator_runs_what_was_saved(name):
    def call(function, *arguments):
        pickle.loads(pickle.dumps(stratir.build(function, "opencl", device="sim")))(*arguments)

    holds(name, call)


def test_a_module_never_changes_so_it_is_its_own_copy(saved):
    module = stratir.load(saved)
    assert copy.copy(module) is copy.deepcopy([module])[0] is module


def test_constants_keep_every_bit(tmp_path):
    @T.prim_func
    def spread(Y: T.Buffer((2,), "float64"), Z: T.Buffer((2,), "uint64"), x: T.float64, z: T.uint64):
        scaled = T.exp(x) * T.float64(0.1)
        least = T.min(x, T.float64("inf"))
        masked = z ^ T.uint64(0xFEDCBA9876543210)
        for i in T.thread_binding(2, thread="threadIdx.x"):
            Y[i] = T.Select(i == 0, scaled, least)
            Z[i] = masked

    stratir.build(spread, "opencl").save(tmp_path / "file")
    y, z = np.zeros(2), np.zeros(2, "uint64")
    stratir.load(tmp_path / "file")(y, z, 0.0, 1)
    assert (y.tolist(), z[0]) == ([0.1, 0.0], 0xFEDCBA9876543211)


def test_only_the_lines_that_messages_show_are_kept(tmp_path):
    text = "# a secret\n" + (SAMPLES / "program.txt").read_text()
    stratir.build(from_source(text), "vulkan").save(tmp_path / "file")
    assert b"secret" not in (tmp_path / "file").read_bytes()


def test_damage_anywhere_is_refused(saved, tmp_path):
    whole, rng, path = saved.read_bytes(), random.Random(0), tmp_path / "damaged"
    for at in [*range(24), *rng.sample(range(len(whole)), 40), len(whole) - 1]:
        flipped = whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :]
        for damaged in (whole[:at], flipped, whole + whole[: at + 1]):
            path.write_bytes(damaged)
            with pytest.raises(stratir.Error, match=r"cannot load '.*damaged': .*damaged"):
                stratir.load(path)


@pytest.mark.parametrize(
    ("change", "version", "message"),
    [
        (lambda m: None, 2, "version 2, and this release reads up to 1"),
        (lambda m: m["plans"][0]["steps"][0].update(kind="teleport"), 1, '"teleport", which this release'),
        (lambda m: m["plans"][0]["launches"][0].update(kernel=99), 1, "do not fit together"),
        (lambda m: m["plans"][0]["terms"].clear(), 1, "do not fit together"),
        (lambda m: m["plans"].clear(), 1, "do not fit together"),
        (lambda m: m.update(plans=3), 1, "expected a list"),
        (lambda m: m["programs"][0]["images"][0].update(machine="riscv64"), 1, "for the architecture riscv64"),
        (lambda m: m["programs"][0]["images"][0].update(machine=f"{platform.machine()} XOP2"), 1, "CPU lacks: XOP2"),
    ],
)
def test_what_cannot_run_here_is_refused(saved, tmp_path, change, version, message):
    with pytest.raises(stratir.Error, match=message):
        stratir.load(edited(saved, tmp_path, change, version))


@on_x86
def test_the_file_names_the_instructions_of_its_target(tmp_path):
    def instructions(cpu):
        stratir.build(sample_program(), f"cpu -mcpu={cpu}").save(tmp_path / cpu)
        return set(cbor2.loads(contents_of(tmp_path / cpu))["programs"][0]["images"][0]["machine"].split())

    assert instructions("x86-64") == {"x86_64"}
    assert {"AVX2", "FMA", "BMI2", "F16C"} < instructions("haswell") < instructions("x86-64-v4") - {"AVX512VL"}


def test_code_is_not_saved_under_the_name_of_another_architecture(tmp_path):
    stratir.build(sample_program(), f"llvm -mtriple={platform.machine()}-linux-gnu").save(tmp_path / "file")
    with pytest.raises(stratir.Error, match="does not cross-compile"):
        stratir.build(sample_program(), "llvm -mtriple=riscv64-linux-gnu").save(tmp_path / "file")


def test_fields_of_later_releases_are_passed_over(saved, tmp_path):
    def add(module):
        module["signed_by"] = module["plans"][0]["cost"] = module["programs"][0]["kernels"][0]["hints"] = [1.5, {}]
        module["origin"]["functions"][0] = "T.what_is_new()"

    path = edited(saved, tmp_path, add)
    check_sample(stratir.load(path))
    with pytest.raises(stratir.Error, match="holds no IR"):
        check_sample(stratir.load(path, device="sim"))


def test_paths_that_are_no_module(saved, tmp_path):
    module = stratir.load(saved)
    for path, message in [(tmp_path / "none" / "x", "No such file"), (tmp_path, "Is a directory"), (3, "a path is")]:
        for action in (stratir.load, module.save):
            with pytest.raises(stratir.Error, match=message):
                action(path)
    with pytest.raises(stratir.Error, match="not a saved Stratir module"):
        stratir.load(__file__)
    with pytest.raises(stratir.Error, match="cannot run on the device vulkan:0"):
        stratir.load(saved, device="vulkan")


def test_a_save_that_fails_leaves_the_old_file(saved, tmp_path):
    module, path, link = stratir.load(saved), tmp_path / "módulo", tmp_path / "link"
    path.write_text("old")
    path.chmod(0o640)
    link.symlink_to(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(stratir.Error, match="cannot write"):
            module.save(link)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (path.read_text(), len(os.listdir(tmp_path))) == ("old", 2)
    module.save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    check_sample(stratir.load(path))
