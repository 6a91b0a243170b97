"""The C runtime as the package holds it, and the C++ library as `cmake --install` gives it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import standin
import stratir
from saved_modules import sample_program

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def run(*words, **variables):
    environment = os.environ | {"STRATIR_SIMULATE": ""} | variables
    result = subprocess.run(words, capture_output=True, text=True, env=environment, timeout=200, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def compile_c(source, folder, *options):
    library = stratir.get_library_dir()
    linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-lstratir_runtime", "-pthread"]
    run("cc", "-std=c99", *WARNINGS, *options, f"-I{stratir.get_include()}", source, "-o", folder / "main", *linking)
    return folder / "main"


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return compile_c(HERE / "calls.c", tmp_path_factory.mktemp("calls"))


@pytest.mark.parametrize("kind", ["cpu", "cuda", "vulkan", "webgpu", "opencl"])
def test_c_calls_a_saved_module_from_many_threads(calls, kind, tmp_path):
    variables = {"PATH": ""}
    if kind == "cuda":
        save = "import sys, stratir, saved_modules as s; stratir.build(s.sample_program(), 'cuda').save(sys.argv[1])"
        run(
            sys.executable,
            "-c",
            f"import sys; sys.path.append({str(HERE.parent)!r}); {save}",
            tmp_path / "file",
            **standin.variables(),
        )
        variables |= standin.variables() | {"STRATIR_NVRTC": "/no/such/library"}
    else:
        stratir.build(sample_program(), kind).save(tmp_path / "file")
    if kind == "webgpu":
        folder = Path(pytest.importorskip("wgpu").__file__).parent
        variables["STRATIR_WGPU"] = str(folder / "resources" / "libwgpu_native-release.so")
    if kind == "opencl":
        del variables["PATH"]  # PoCL runs the system's linker.
    messages = run(calls, tmp_path / "file", **variables)
    for words in [
        "cannot copy an array of shape (8,)",
        "parameter 'A' of 'mirror' has shape (8,), and was given shape (7,)",
        'def mirror(A: T.Buffer((8,), "int32")):',
        "an impossible extent",
        "a type that no program has",
        "whose data is null",
        "of no known kind",
        "'arguments' is a null pointer",
        "'module' is a null pointer",
        f"there is no device {kind}:99",
        "'path' is a null pointer",
        "it is truncated",
    ]:
        assert words in messages


def test_the_c_example_needs_no_dlpack_header(tmp_path):
    (tmp_path / "dlpack").mkdir()
    (tmp_path / "dlpack" / "dlpack.h").touch()
    run(sys.executable, EXAMPLES / "c" / "save_module.py", tmp_path / "file")
    assert (
        run(compile_c(EXAMPLES / "c" / "main.c", tmp_path, f"-I{tmp_path}"), tmp_path / "file") == "10.5 21 31.5 42\n"
    )


def test_the_c_library_exports_only_its_header():
    table = run("nm", "-D", "--defined-only", Path(stratir.get_library_dir(), "libstratir_runtime.so"))
    header = Path(stratir.get_include(), "stratir", "runtime.h").read_text()
    assert [line for line in table.splitlines() if f" {line.split()[-1]}(" not in header] == []


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    build, folder = standin.library().parents[2], tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", build, "--prefix", folder)
    return folder


def test_a_project_outside_finds_the_installed_compiler(prefix, tmp_path):
    assert sorted(path.name for path in (prefix / "include").rglob("*.h")) == ["runtime.h", "stratir.h"]
    run("cmake", "-S", EXAMPLES / "cpp", "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    for target in ("cpu", "vulkan"):
        assert run(tmp_path / "matmul", target).endswith(f"by hand, on cpu: right\nautomatically, on {target}: right\n")


def test_cpp_schedules_saves_and_shows_errors(prefix, tmp_path):
    library = next(prefix.rglob("libstratir.so"))
    sources = [f"-I{prefix}/include", HERE / "facade.cpp", library, f"-Wl,-rpath,{library.parent}"]
    run("c++", "-std=c++17", *WARNINGS, *sources, "-o", tmp_path / "main")
    output = run(tmp_path / "main", tmp_path / "file")
    assert "sch.fuse(" in output and "lambda i, j: [j, i]" in output and "\n[]\n0 24 3 scale\n" in output
    assert "is a scalar of dtype int32, and was given the float 0.5" in output and "def scale(" in output
