"""The limits of this machine, and workers that time one library each without disturbing the others."""

import os
import time

import harness
import numpy as np

WORKING_SETS = [2**power for power in range(18, 28)]


def default_threads():
    return len(os.sched_getaffinity(0))


def start_worker(script, side, threads, python=None):
    """A `harness.Worker` in which every library has `threads` threads, and `os.environ["BENCH_SIDE"]` is `side`."""
    # With these set, OpenBLAS may not pick its best kernels.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    counts = {f"{library}_NUM_THREADS": str(threads) for library in ("STRATIR", "OPENBLAS", "OMP", "MKL")}
    return harness.Worker(script, python, counts | {"BENCH_SIDE": side})


def wait_until_idle():
    """Thread pools spin for a while after their work, and would take the cores of whoever is timed next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.004)
        if time.process_time() - before < 0.001:
            return


def seconds_alone(call, duration=0.02):
    """As `harness.seconds_per_call`, and leaves the cores free."""
    seconds = harness.seconds_per_call(call, duration)
    wait_until_idle()
    return seconds


def _best_seconds(text, *arguments, duration):
    import stratir
    from stratir.script import from_source

    module = stratir.build(from_source(text), "cpu")
    return [harness.seconds_per_call(lambda given=given: module(*given), duration) for given in arguments]


def peak_flops(threads):
    """Float32 operations a second, from 12 independent chains of fused multiply-adds in each thread."""
    import stratir

    lanes, steps = stratir.Target("cpu").vector_bytes // 4, 20000
    text = f"""
@T.prim_func
def chains(X: T.Buffer(({threads}, 12, {lanes}), "float32"), a: T.float32, b: T.float32):
    for t in T.parallel({threads}):
        for step in range({steps}):
            for chain in T.unroll(12):
                for lane in T.vectorized({lanes}):
                    X[t, chain, lane] = X[t, chain, lane] * a + b
"""
    (seconds,) = _best_seconds(text, (np.ones((threads, 12, lanes), "float32"), 0.5, 1.0), duration=0.3)
    return 2 * threads * 12 * lanes * steps / seconds


def bandwidths(sizes=WORKING_SETS):
    """For each size, the bytes a second of reading that much, and of copying one half to the other."""
    head = """
@T.prim_func
def stream(x: T.handle, y: T.handle):
    T.func_attr({"tir.noalias": True})
    n = T.int64()
    X = T.match_buffer(x, (n, 8, 1024), "float32")
"""
    # Several streams at once keep more requests in flight than one does.
    read = """    Y = T.match_buffer(y, (n,), "float32")
    for i in T.parallel(n):
        for j in range(1024):
            Y[i] += ((X[i, 0, j] + X[i, 1, j]) + (X[i, 2, j] + X[i, 3, j])) + (
                (X[i, 4, j] + X[i, 5, j]) + (X[i, 6, j] + X[i, 7, j]))
"""
    # For a copy that holds on some processors, while on others the streams evict each other. So both forms are timed.
    copy = """    Y = T.match_buffer(y, (n, 8, 1024), "float32")
    for i in T.parallel(n):
        for {}:
            for {}:
                Y[i, k, j] = X[i, k, j] + 1.0
"""
    orders = [("j in range(1024)", "k in T.unroll(8)"), ("k in range(8)", "j in range(1024)")]
    memory = harness.aligned(np.ones((max(sizes) >> 15, 8, 1024), "float32"))
    counts = [size >> 15 for size in sizes]
    reads = _best_seconds(head + read, *[(memory[:n], np.zeros(n, "float32")) for n in counts], duration=0.04)
    halves = [(memory[: n // 2], memory[n // 2 : n // 2 * 2]) for n in counts]
    copies = map(min, *(_best_seconds(head + copy.format(*order), *halves, duration=0.02) for order in orders))
    return [[size / a, size / b] for size, a, b in zip(sizes, reads, copies, strict=True)]


def least_seconds(flops, bytes_read, bytes_written, peak, rates):
    """The time that the slower of arithmetic and memory would take, with the data in the nearest cache it fits."""
    place = max(np.searchsorted(WORKING_SETS, bytes_read + bytes_written, "right") - 1, 0)
    read, copy = (max(row[kind] for row in rates[place:]) for kind in range(2))
    copied = min(bytes_read, bytes_written)
    return max(flops / peak, (bytes_read - copied) / read + (bytes_written + copied) / copy)
