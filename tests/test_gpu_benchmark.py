"""bench/gpu.py, as far as it can run without a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import standin
from processes import run_python

BENCH = Path(__file__).resolve().parent.parent / "bench"


def benchmark(*arguments, **variables):
    command = [sys.executable, BENCH / "gpu.py", *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300)


def test_the_small_sizes_are_checked_and_no_time_is_shown():
    done = benchmark("--check", **standin.variables(), CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [line.split("|")[1:3] for line in done.stdout.splitlines() if " x " in line and line.startswith("|")]
    assert [verdict.strip() for _, verdict in rows] == ["right"] * 7
    assert "cuBLAS is skipped" in done.stdout
    assert "µs" not in done.stdout and "GB/s" not in done.stdout


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (lambda: {"STRATIR_CUDA_DRIVER": "/no/such/driver.so", "STRATIR_SIMULATE": ""}, "No GPU was found"),
        (lambda: {"STRATIR_SIMULATE": "cuda"}, "the simulator"),
        (standin.variables, "The stand-in driver is no GPU"),
    ],
)
def test_nothing_but_a_gpu_is_timed(variables, message):
    done = benchmark(**variables())
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr and "nothing is measured" in done.stderr


def test_each_timed_call_follows_a_flush_and_a_wrong_result_gets_no_time(tmp_path):
    code = f"""
    import contextlib, ctypes, sys
    sys.path.insert(0, {str(BENCH)!r})
    import cuda_driver, gpu, gpu_cases

    take_log = ctypes.CDLL(os.environ["STRATIR_CUDA_DRIVER"]).standin_take_log
    take_log.restype = ctypes.c_char_p
    with contextlib.ExitStack() as stack:
        timer, case, notes = cuda_driver.Timer(cuda_driver.Driver(), stack), gpu_cases.elementwise(4, 64), []
        take_log()
        assert gpu.run_case("elementwise", case, [], timer, 2, notes) != [None] and not notes
        assert take_log().decode().splitlines()[-6:] == ["fill on 0", "launch on 0", "wait for an event on 0"] * 2
        assert gpu.run_case("elementwise", case._replace(reference=np.add), [], timer, 2, notes) == [None]
        assert "Stratir failed" in notes[0] and "is off by" in notes[0]
    assert gpu.timed_cells(case, [2e-6, 3e-6, None], 1536e6) == ["2.0 µs", "50% of peak", "1.50x", ""]
    assert gpu.timed_cells(gpu_cases.matmul(1000, 1000, 1000), [1e-5], 1)[1] == "200 TFLOP/s"
    """
    run_python(tmp_path, code, **standin.variables())
