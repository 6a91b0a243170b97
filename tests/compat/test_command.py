"""`python -m stratir.compat`, and what `import tvm` gives."""

import importlib
import subprocess
import sys
import textwrap

import pytest
import tvm

import stratir

SCRIPT_OF_2020 = """
    import numpy as np
    import topi
    import tvm
    from tvm import te

    with tvm.target.cuda():
        a = te.placeholder((32,), name="a")
        b = te.compute((32,), lambda i: a[(i + 7) % 32], name="b")
        s = te.create_schedule(b.op)
        block, lane = s[b].split(b.op.axis[0], nparts=1)
        lanes = te.thread_axis("threadIdx.x")
        s[b].bind(block, te.thread_axis("blockIdx.x"))
        s[b].bind(lane, lanes)
        held = s.cache_read(a, "warp", b)
        s[held].compute_at(s[b], block)
        s[held].bind(held.op.axis[0], lanes)
        print(tvm.lower(s, [a, b], "cuda", simple_mode=True))
        run = tvm.build(s, [a, b], "cuda", name="run")
    print(run.imported_modules[0].get_source())

    ctx = tvm.gpu(0)
    x = np.arange(32, dtype=a.dtype)
    y = tvm.nd.array(np.zeros(topi.util.get_const_tuple(b.shape), b.dtype), ctx)
    run(tvm.nd.array(x, ctx), y)
    np.testing.assert_array_equal(y.asnumpy(), np.roll(x, -7))
"""

TESTS_IN_TVM_STYLE = """
    import pytest
    import tvm.testing
    from tvm.script import tir as T

    size = tvm.testing.parameter(by_dict={"small": 1, "large": 2})
    number, double = tvm.testing.parameters((1, 2), (4, 8))

    def test_rows_stay_together(size, number, double):
        assert double == 2 * number

    def test_every_enabled_target(target, dev):
        assert dev.exist

    @tvm.testing.parametrize_targets("cuda", "rocm")
    def test_listed_targets(target, dev):
        assert dev == tvm.cuda(0)

    @tvm.testing.requires_metal
    def test_is_skipped():
        assert False

    class TestSimplify(tvm.testing.CompareBeforeAfter):
        transform = tvm.tir.transform.Simplify()

        def before(A: T.Buffer(4, "int32")):
            for i in range(4):
                if i < 9:
                    A[i] = i

        def expected(A: T.Buffer(4, "int32")):
            for i in range(4):
                A[i] = i

    class TestDiffers(TestSimplify):
        def expected(A: T.Buffer(4, "int32")):
            A[0] = 0
"""


def run_command(folder, *arguments, text=None):
    if text:
        (folder / arguments[-1]).write_text(textwrap.dedent(text))
    command = [sys.executable, "-m", "stratir.compat", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_a_script_of_2020_prints_a_shuffle_and_gives_the_right_numbers(tmp_path):
    done = run_command(tmp_path, "old.py", text=SCRIPT_OF_2020)
    assert done.returncode == 0, done.stderr
    assert "__shfl_sync(" in done.stdout
    assert "run_kernel" in done.stdout
    assert 'scope="warp"' in done.stdout


def test_pytest_gets_the_fixtures_of_tvm(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_TEST_TARGETS", "llvm;cuda")
    done = run_command(tmp_path, "-m", "pytest", "-q", "test_old.py", text=TESTS_IN_TVM_STYLE)
    assert "1 failed, 8 passed, 2 skipped" in done.stdout, done.stdout
    assert "FAILED test_old.py::TestDiffers" in done.stdout


def test_a_build_loads_only_what_it_needs(tmp_path):
    code = "import sys, tvm; tvm.tirx.build; tvm.runtime.tensor; print('stratir.te' in sys.modules, sys.argv)"
    assert run_command(tmp_path, "-c", code, "x").stdout == "False ['-c', 'x']\n"


@pytest.mark.parametrize("arguments", [(), ("-m",), ("absent.py",)])
def test_a_wrong_command_line_is_refused(tmp_path, arguments):
    done = run_command(tmp_path, *arguments)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr


def test_every_namespace_loads():
    from stratir.compat._namespaces import NAMESPACES

    for name in NAMESPACES:
        module = importlib.import_module(name)
        assert all(getattr(module, member) is not None for member in dir(module))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("tvm.te.create_shedule", "the nearest is tvm.te.create_schedule"),
        ("tvm.placeholder", "the nearest is tvm.te.placeholder"),
        ("from tvm.tir.transform import StorageRewriter", "the nearest is tvm.tir.transform.StorageRewrite"),
        ("from tvm import relay; relay.var('x')", "not graphs"),
        ("from tvm.autotvm.tuner import XGBTuner; XGBTuner()", "tvm.tir.Schedule"),
        ("from tvm.contrib import cblas; cblas.matmul", "the nearest is tvm.topi.matmul"),
    ],
)
def test_a_missing_name_says_so_and_names_the_nearest(code, words):
    with pytest.raises(stratir.Error, match=f"(?s)Stratir does not have .*{words}"):
        exec(code)


def test_a_missing_name_can_be_probed():
    assert not hasattr(tvm.relay, "var")
    with pytest.raises(ImportError):
        __import__("tvm.rely")


@pytest.mark.parametrize(
    "code",
    [
        "import tvm.relay.testing",
        "from tvm import auto_scheduler, meta_schedule as ms, rpc",
        "from tvm.contrib import cc, nvcc",
        "from tvm.s_tir.tensor_intrin.x86 import *",
        "from tvm.script import relax as R",
        "from tvm.script.ir_builder import IRBuilder",
    ],
)
def test_a_module_that_is_missing_can_be_imported(code):
    names = {}
    exec(code, names)
    assert all(module.__name__.startswith("tvm") for name, module in names.items() if name != "__builtins__")
