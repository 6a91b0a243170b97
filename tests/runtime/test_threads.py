"""The thread pool, and calls in processes as people run them."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stratir
from processes import finish, run_python, start_python
from stratir.script import T

COUNT_WORKERS = """
module = stratir.build(double)
before = len(os.listdir("/proc/self/task"))
check(module)
check(module, 2)
print(len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.parametrize(("ours", "tvms", "workers"), [("5", "3", 4), ("", "3", 2), ("1", "", 0)])
def test_the_environment_sets_the_threads(tmp_path, ours, tvms, workers):
    assert int(run_python(tmp_path, COUNT_WORKERS, STRATIR_NUM_THREADS=ours, TVM_NUM_THREADS=tvms)) == workers


def test_the_pool_keeps_to_the_cores_that_the_process_may_use(tmp_path):
    code = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])" + COUNT_WORKERS
    assert int(run_python(tmp_path, code, STRATIR_NUM_THREADS="", TVM_NUM_THREADS="")) == 0


def test_a_fork_in_the_middle_of_calls_gets_a_pool_of_its_own(tmp_path):
    code = """
    import threading

    module = stratir.build(double)
    done = threading.Event()

    def keep_calling():
        while not done.is_set():
            check(module, 100_000)

    caller = threading.Thread(target=keep_calling)
    caller.start()
    statuses = []
    for _ in range(10):
        if os.fork() == 0:
            check(module)
            check(stratir.build(double))
            os._exit(0 if len(os.listdir("/proc/self/task")) == 3 else 1)
        statuses.append(os.wait()[1])
    done.set()
    caller.join()
    assert not any(statuses)
    """
    run_python(tmp_path, code, STRATIR_NUM_THREADS=3)


@T.prim_func
def row_sums(a: T.handle, b: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n, n), "int32")
    B = T.match_buffer(b, (n,), "int32")
    for i in T.parallel(n):
        squares = T.alloc_buffer((n,), "int32")
        for j in T.parallel(n):
            assert A[i, j] >= 0, "a negative entry"
            squares[j] = A[i, j] * A[i, j]
        B[i] = 0
        for j in range(n):
            B[i] = B[i] + squares[j]


def test_many_threads_build_and_call_nested_loops_with_workspace():
    shared = stratir.build(row_sums)

    def work(n):
        table, sums = np.arange(n * n, dtype="int32").reshape(n, n), np.zeros(n, "int32")
        (stratir.build(row_sums) if n % 8 == 0 else shared)(table, sums)
        np.testing.assert_array_equal(sums, (table * table).sum(1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, list(range(40)) * 5))


def test_an_assertion_on_any_thread_reaches_the_caller():
    module = stratir.build(row_sums)
    for row in (0, 63):
        table = np.ones((64, 64), "int32")
        table[row, 5] = -1
        with pytest.raises(stratir.Error, match="a negative entry"):
            module(table, np.zeros(64, "int32"))


def test_a_temporary_too_large_for_the_host_is_an_error():
    @T.prim_func
    def hoard(A: T.Buffer((1,), "int32"), n: T.int64):
        heap = T.alloc_buffer((n,), "int32")
        for i in range(n):
            heap[i] = A[0]
        A[0] = heap[A[0]]

    with pytest.raises(stratir.Error, match="out of memory"):
        stratir.build(hoard)(np.zeros(1, "int32"), 2**62)


def test_a_call_releases_the_gil():
    @T.prim_func
    def handshake(flags: T.Buffer((2,), "int32")):
        flags[0] = 1
        for attempt in range(10_000):
            if T.call_extern("int32", "usleep", 1000) + T.atomic_add(T.address_of(flags[1]), 0) == 1:
                flags[0] = 2
                break

    flags = np.zeros(2, "int32")
    caller = threading.Thread(target=stratir.build(handshake), args=(flags,))
    caller.start()
    while flags[0] == 0:
        caller.join(0.001)
    flags[1] = 1
    caller.join()
    assert flags[0] == 2


def test_ctrl_c_ends_a_long_simulation(tmp_path):
    code = """
    @T.prim_func
    def slow(A: T.Buffer((32,), "int32")):
        for t in T.thread_binding(32, thread="threadIdx.x"):
            for i, j in T.grid(2**30, 2**30):
                A[t] = A[t] * 3 + j

    module = stratir.build(slow, "cuda", device="sim")
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        print("started", flush=True)
        module(np.zeros(32, "int32"))
    """
    process = start_python(tmp_path, code)
    process.stdout.readline()
    threading.Timer(0.2, process.send_signal, [signal.SIGINT]).start()
    finish(process)


def test_importing_loads_no_heavy_module():
    code = "import sys, stratir, stratir.script; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "torch", "wgpu", "ml_dtypes"} & set(loaded)


def test_a_loop_of_negative_extent_does_not_make_large_work_look_small(tmp_path):
    code = """
    @T.prim_func
    def mostly_empty(x: T.handle, edge: T.int32):
        n = T.int32()
        X = T.match_buffer(x, (n, 64), "float32")
        for i in T.parallel(n, annotations={"parallel_if_large": 1}):
            for j in range(64):
                X[i, j] += 1
            for j in range(T.min(edge, 64)):
                X[i, j] += 1

    module, x = stratir.build(mostly_empty), np.zeros((20000, 64), "float32")
    before = len(os.listdir("/proc/self/task"))
    module(x[:2], -100000)
    assert len(os.listdir("/proc/self/task")) == before
    module(x, -100000)
    assert len(os.listdir("/proc/self/task")) == before + 1
    assert (x[2:] == 1).all()
    """
    run_python(tmp_path, code, STRATIR_NUM_THREADS=2)
