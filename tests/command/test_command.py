"""The `stratir` command, run as a user runs it."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import stratir

BLUR = str(Path(__file__).parents[2] / "examples/blur.py")

OPERATORS = """
import stratir
from stratir import te
from stratir.script import T

print("said while loading")


@T.prim_func
def scale(x: T.handle, factor: T.float32, y: T.handle, file: T.Buffer((1,), "float32")):
    n = T.int32()
    X = T.match_buffer(x, (n, 3), "float32")
    Y = T.match_buffer(y, (n * 2, 3), "float32")
    for i, j in T.grid(n * 2, 3):
        Y[i, j] = X[i // 2, j] * factor
        file[0] += X[i // 2, j]


@T.prim_func
def widen(X: T.Buffer((4,), "bfloat16"), Y: T.Buffer((4,), "float32")):
    for i in range(4):
        Y[i] = T.Cast("float32", X[i])


def matmul():
    n = te.var("n")
    a, b = te.placeholder((n, 8), name="A"), te.placeholder((8, 5), name="B")
    k = te.reduce_axis((0, 8), name="k")
    return te.create_prim_func([a, b, te.compute((n, 5), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="C")])


def unnamed():
    shape = te.var(), te.var()
    a, b = te.placeholder(shape), te.placeholder(shape)
    c = te.compute(shape[::-1], lambda i, j: a[j, i] - b[j, i])
    return te.create_schedule(c.op), [a, b, c]


def awkward():
    @T.prim_func
    def f(arr_1: T.Buffer((), "float32"), x: T.handle, spare: T.handle, Y: T.Buffer((4,), "float32")):
        arr_x = T.match_buffer(x, (4, 3), "float32", strides=(8, 2))
        for i in range(4):
            Y[i] = arr_x[i, 1] - arr_1[()]

    return f


if __name__ == "__main__":
    raise SystemExit("run as a script")
"""

KERNELS = """
@T.prim_func
def good(X: T.Buffer((32,), "int32")):
    for t in T.thread_binding(32, thread="threadIdx.x"):
        X[t] += 1


@T.prim_func
def racy(X: T.Buffer((32,), "int32"), Y: T.Buffer((32,), "int32")):
    for t in T.thread_binding(32, thread="threadIdx.x"):
        Y[X[t] // 2] = t
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NO_COLOR", raising=False)
    Path("ops.py").write_text(OPERATORS)
    Path("kernels.py").write_text(KERNELS)
    np.save("x.npy", np.arange(12, dtype="float32").reshape(4, 3))


def command(*words, code=0):
    result = subprocess.run([sys.executable, "-m", "stratir", *words], capture_output=True, text=True, timeout=200)
    assert result.returncode == code, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    assert "\x1b" not in result.stdout + result.stderr or "always" in words
    return result


def data(*words, code=0):
    return json.loads(command(*words, "--json", code=code).stdout)


def test_each_command_has_help_with_examples():
    names = ["build", "run", "check", "explain", "bench", "tune", "devices"]
    overview = command().stdout
    assert all(name in overview for name in names)
    for name in names:
        assert f"examples:\n  stratir {name}" in command(name, "--help").stdout
    assert command("--version").stdout.split() == ["stratir", stratir.__version__]
    assert "invalid choice" in command("biuld", code=2).stderr


def test_run_reads_and_writes_numpy_files():
    x = np.load("x.npy")
    command("run", "ops.py:scale", "x.npy", "-o", "all.npz", "factor=2.5", "-o", "Y=y.npy")
    with np.load("all.npz") as results:
        assert list(results) == ["Y", "file"]
        np.testing.assert_array_equal(results["Y"], x.repeat(2, axis=0) * 2.5)
        assert results["file"] == [x.sum() * 2]
    np.testing.assert_array_equal(np.load("y.npy"), x.repeat(2, axis=0) * 2.5)

    # Column order and the other byte order hold the same numbers, and a given output is the starting value.
    np.savez("inputs.npz", X=np.asfortranarray(x).astype(">f4", order="F"), factor=np.nan)
    np.save("start.npy", np.float32([100]))
    arrays = data("run", "ops.py:scale", "inputs.npz", "file=start.npy")["arrays"]
    assert arrays["file"] == {"dtype": "float32", "shape": [1], "values": [232.0]}
    assert arrays["Y"]["values"] == [["nan"] * 3] * 8


def test_parameters_and_sizes_of_one_name_are_kept_apart():
    x = np.load("x.npy")
    np.save("ones.npy", np.ones_like(x))
    for words in (["x.npy", "ones.npy"], ["placeholder_1=ones.npy", "placeholder=x.npy", "tindex_1=3"]):
        assert data("run", "ops.py:unnamed", *words)["arrays"]["compute"]["values"] == (x - 1).T.tolist()


def test_an_array_gets_the_strides_of_its_parameter_and_keeps_its_name():
    np.savez("inputs.npz", arr_x=np.load("x.npy"), spare=np.zeros(1), arr_1=np.float32(1))
    assert data("run", "ops.py:awkward", "inputs.npz")["arrays"]["Y"]["values"] == [0, 3, 6, 9]


def test_run_takes_bfloat16_as_numpy_saves_it():
    np.save("halves.npy", np.array([1, 2.5, -3, 4], ml_dtypes.bfloat16))
    assert data("run", "ops.py:widen", "halves.npy")["arrays"]["Y"]["values"] == [1, 2.5, -3, 4]


@pytest.mark.parametrize("options", [["-a"], ["-a", "-t", "cuda"]])
def test_a_saved_module_runs(options):
    a, b = np.random.default_rng(0).random((7, 8), "float32"), np.ones((8, 5), "float32")
    np.savez("inputs.npz", a, b)
    command("build", "ops.py:matmul", *options, "-o", "matmul.stratir")
    device = ["--device", "sim"] if "cuda" in options else []
    command("run", "matmul.stratir", "inputs.npz", *device, "-o", "c.npy")
    np.testing.assert_allclose(np.load("c.npy"), a @ b, rtol=1e-5)


def test_build_gives_source_and_stages_that_build_again():
    built = data("build", BLUR, "-t", "cuda")
    assert [(kernel["shared_bytes"], kernel["barriers"]) for kernel in built["kernels"]] == [(8976, 3)]
    command("build", BLUR, "-t", "cuda", "-o", "blur.cu")
    assert Path("blur.cu").read_text().strip() == command("build", BLUR, "-t", "cuda").stdout.strip()
    command("build", "kernels.py:good", "-t", "vulkan", "-o", "good.spv")
    assert np.fromfile("good.spv", "uint32")[0] == 0x07230203
    assert data("build", "ops.py")["functions"] == ["scale", "widen"]

    command("build", "ops.py:scale", "--after", "flatten_buffers", "-o", "lowered.py")
    assert data("run", "lowered.py", "x.npy", "factor=1")["arrays"]["file"]["values"] == [132]


def test_a_script_for_tvm_is_read():
    Path("old.py").write_text("import tvm\nfrom tvm.script import tir as T\n" + KERNELS)
    assert command("check", "old.py:good", "-t", "cuda").stdout == "good: ok\n"


def test_check_reports_each_program():
    np.save("places.npy", np.arange(32, dtype="int32"))
    result = command("check", "kernels.py", "-t", "cuda", code=1)
    assert "good: ok" in result.stdout
    assert "Y[X[t] // 2] = t" in result.stdout
    (program,) = data("check", "kernels.py:racy", "places.npy", code=1)["programs"]
    assert [(finding["buffer"], finding["lines"]) for finding in program["findings"]] == [("Y", [11, 11])]
    np.save("places.npy", np.arange(32, dtype="int32") * 2)
    assert data("check", "kernels.py:racy", "places.npy")["ok"]


def test_check_fails_where_a_build_would():
    Path("doubles.py").write_text(KERNELS.replace("int32", "float64").split("\n\n\n")[0])
    assert data("check", "doubles.py", "-t", "cuda")["ok"]
    lacking = json.dumps({"kind": "opencl", "supports_float64": False})
    assert "float64" in data("check", "doubles.py", "-t", lacking, code=1)["programs"][0]["error"]


def test_explain():
    assert "8,976 bytes" in command("explain", BLUR, "-t", "cuda").stdout
    (kernel,) = data("explain", BLUR, "-t", "cuda", "--html", "page.html")["kernels"]
    assert [buffer["name"] for buffer in kernel["buffers"]] == ["tile", "rows", "done"]
    assert "<svg" in Path("page.html").read_text()
    assert data("explain", "ops.py:matmul", "-t", "cuda", "-a", "n=40")["kernels"][0]["sizes"] == {"n": 40}


def test_explain_draws_a_kernel_that_does_not_fit_and_fails():
    small = "cuda -max_shared_memory_per_block=6000"
    result = command("explain", BLUR, "-t", small, "--html", "page.html", code=1)
    assert "needs 8976 bytes of shared memory" in result.stderr
    assert "<svg" in Path("page.html").read_text()
    report = data("explain", BLUR, "-t", small, code=1)
    assert (report["ok"], report["kernels"][0]["shared_limit"]) == (False, 6000)
    assert "at most 6000" in report["error"]


def test_after_takes_the_target_that_the_program_names():
    Path("named.py").write_text(KERNELS.split("\n\n\n")[0] + '\ngood = good.with_attr("target", "cuda")')
    assert "threadIdx.x" in data("build", "named.py", "--after", "check_limits")["script"]


def test_bench_and_devices():
    timed = data("bench", "ops.py:matmul", "n=16", "--seconds", "0.01")
    assert 0 < timed["min_seconds"] <= timed["median_seconds"] <= timed["max_seconds"]
    assert "simulator" in command("bench", BLUR, "-t", "cuda", "--device", "sim", code=2).stderr
    assert data("devices")["devices"][0]["kind"] == "cpu"


def test_tune_stores_records_that_build_uses():
    outcome = data("tune", "ops.py:matmul", "n=16", "--seconds", "2", "--records", "tuned.jsonl", "-o", "best.stratir")
    assert outcome["failed"] == 0
    assert outcome["trace"]
    a, b = np.random.default_rng(0).random((3, 8), "float32"), np.ones((8, 5), "float32")
    np.savez("inputs.npz", A=a, B=b)
    for program in (["best.stratir"], ["ops.py:matmul", "--records", "tuned.jsonl"]):
        np.testing.assert_allclose(data("run", *program, "inputs.npz")["arrays"]["C"]["values"], a @ b, rtol=1e-5)


MISTAKES = [
    ("run absent.py", 2, "cannot read 'absent.py'"),
    ("run ops.py", 2, "several programs: scale, widen"),
    ("run ops.py:scael", 2, "it has scale, widen, matmul"),
    ("run x.npy", 2, "neither a Python file"),
    ("run ops.py:scale factor=1", 2, "X=x.npy"),
    ("run ops.py:scale factor=1 --random", 2, "n=128"),
    ("run ops.py:scale x.npy factor=two", 2, "takes a number"),
    ("run ops.py:scale x.npy factor=1 n=5", 2, "the arrays have 4"),
    ("run ops.py:scale Z=x.npy", 2, "no parameter or size 'Z'"),
    ("run ops.py:scale X=ops.py", 2, "not a whole .npy"),
    ("run ops.py:scale x.npy factor=1 -o y.npy", 2, "holds one array"),
    ("run ops.py:scale x.npy factor=1 -o absent/y.npz", 2, "cannot write"),
    ("run ops.py:widen x.npy", 1, "has dtype bfloat16"),
    ("build ops.py -t metal", 2, "unknown target"),
    ("build ops.py -t {kind", 2, "not valid JSON"),
    ("build ops.py --after simplfy", 2, "the passes are inline_calls"),
    ("build ops.py --after threads_to_loops -t cuda", 2, "no pass 'threads_to_loops' for cuda"),
    ("build ops.py -o ops.py", 2, "the program itself"),
    ("build ops.py:widen -t cuda", 1, "Y[i] = T.Cast"),
    ("build ops.py -t cuda", 1, "to build one, name it"),
    ("build ops.py -o absent/ops.stratir", 2, "cannot write"),
    ("build ops.py -o kernels.py", 2, "cannot be written as .py"),
    ("build kernels.py -t webgpu -o both.wgsl", 2, "holds one kernel"),
    ("build ops.py --records absent.jsonl", 2, "cannot read 'absent.jsonl'"),
    ("run ops.py:widen --random --device tpu", 2, "no kind of device"),
    ("tune ops.py:matmul n=8 -o best.cu", 2, "named as code for cuda"),
    ("check ops.py --step-budget 0", 2, "above zero"),
]


@pytest.mark.parametrize(("words", "code", "message"), MISTAKES, ids=[words for words, *_ in MISTAKES])
def test_a_mistake_gets_a_message(words, code, message):
    result = command(*words.split(), code=code)
    assert message in result.stderr
    assert result.stdout == ""
    assert Path("ops.py").read_text() == OPERATORS


@pytest.mark.parametrize(
    ("text", "cause", "line"),
    [
        ("x = 1\ndef f(:\n", "SyntaxError", "2 | def f(:"),
        ("import json\n\njson.loads('{')\n", "JSONDecodeError", "3 | json.loads('{')"),
        ("import stratir\nstratir.Target('metal')\n", "unknown target", "2 | stratir.Target('metal')"),
        ("@T.prim_func\ndef f(X: T.Buffer((1,))):\n    X[0] = T.exq(1.0)\n", "exq", "3 |     X[0] = T.exq(1.0)"),
    ],
)
def test_a_fault_in_the_file_shows_its_line(text, cause, line):
    Path("bad.py").write_text(text)
    message = data("build", "bad.py", code=1)["error"]
    assert cause in message
    assert line in message


def test_stdout_holds_only_the_json():
    assert "unrecognized arguments" in data("run", "ops.py", "--bogus", code=2)["error"]
    assert "required" in json.loads(command("--json", "run", code=2).stdout)["error"]
    Path("loud.py").write_text("import os\nos.write(1, b'noise')\n" + KERNELS)
    assert data("check", "loud.py:good")["ok"]


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("check kernels.py:good >/dev/full", 2, "error: cannot write the output: No space left on device\n"),
        ("check kernels.py:good >&- 2>&-", 0, ""),
        ("check <(cat kernels.py):good", 0, ""),
    ],
)
def test_unusual_streams(line, code, message):
    result = subprocess.run(["bash", "-c", f'"$0" -m stratir {line}', sys.executable], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (code, message)


@pytest.mark.parametrize("words", [["--help"], ["build", "kernels.py", "--json"]])
def test_a_closed_pipe_ends_it_quietly(words):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([sys.executable, "-m", "stratir", *words], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_colour_is_for_terminals():
    def on_terminal(**variables):
        reader, terminal = pty.openpty()
        words = [sys.executable, "-m", "stratir", "check", "kernels.py:good"]
        subprocess.run(words, stdout=terminal, env=os.environ | {"TERM": "xterm"} | variables, check=True)
        os.close(terminal)
        with open(reader, "rb", buffering=0) as file:
            return file.read(1000)

    assert b"\x1b[32mok" in on_terminal()
    assert b"\x1b" not in on_terminal(NO_COLOR="1")
    assert "\x1b[32mok" in command("check", "kernels.py:good", "--color", "always").stdout
