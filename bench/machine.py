"""The limits of this machine, and workers that time one library each without disturbing the others."""

import functools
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


def _built(text):
    import stratir
    from stratir.script import from_source

    return stratir.build(from_source(text), "cpu")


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
    chains, values = _built(text), np.ones((threads, 12, lanes), "float32")
    seconds = harness.seconds_per_call(lambda: chains(values, 0.5, 1.0), 0.3)
    return 2 * threads * 12 * lanes * steps / seconds


@functools.cache
def _streams():
    """Kernels that read, and kernels that copy, each with the shape of its source for `n` pieces of 32 KiB."""
    head = """
@T.prim_func
def stream(x: T.handle, y: T.handle):
    T.func_attr({{"tir.noalias": True}})
    n = T.int64()
    X = T.match_buffer(x, {}, "float32")
    Y = T.match_buffer(y, {}, "float32")
    for i in T.parallel(n):
"""

    # Several streams keep more requests in flight than one does. Processors differ in how far apart they are best.
    def read(shape, place):
        x = [f"X[{place.format(k)}, j]" for k in range(8)]
        total = "(({} + {}) + ({} + {})) + (({} + {}) + ({} + {}))".format(*x)
        return _built(head.format(shape, "(n,)") + f"        for j in range(1024):\n            Y[i] += {total}\n")

    # In a copy the streams may also evict each other.
    def copy(outer, inner):
        loops = f"        for {outer}:\n            for {inner}:\n                Y[i, k, j] = X[i, k, j] + 1.0\n"
        return _built(head.format(*["(n, 8, 1024)"] * 2) + loops)

    reads = [(read("(n, 8, 1024)", "i, {}"), (-1, 8, 1024)), (read("(8, n, 1024)", "{}, i"), (8, -1, 1024))]
    return reads, [copy("j in range(1024)", "k in T.unroll(8)"), copy("k in range(8)", "j in range(1024)")]


def bandwidths(sizes=WORKING_SETS):
    """For each size, the bytes a second of reading that much, and of copying one half to the other."""
    reads, copies = _streams()
    counts = [max(size >> 16, 1) for size in sizes]
    memory, rates = harness.aligned(np.ones((2 * max(counts), 8, 1024), "float32")), []
    for count in counts:
        whole, sums = memory[: 2 * count], np.zeros(2 * count, "float32")
        forms = [
            [functools.partial(read, whole.reshape(shape), sums) for read, shape in reads],
            [functools.partial(copy, whole[:count], whole[count:]) for copy in copies],
        ]
        rates.append([whole.nbytes / min(harness.seconds_per_call(call) for call in form) for form in forms])
    return rates


def least_seconds(flops, bytes_read, bytes_written, peak, rates, recent=()):
    """The time that the slower of arithmetic and memory would take, with the data in the nearest cache it fits.

    `rates` are those of `WORKING_SETS`. Other programs take a changing part of the last cache and of the memory's
    bandwidth, so `recent` has more, which were measured at this size and in turns with the operator.
    """
    place = max(np.searchsorted(WORKING_SETS, bytes_read + bytes_written, "right") - 1, 0)
    read, copy = (max(row[kind] for row in [*rates[place:], *recent]) for kind in range(2))
    copied = min(bytes_read, bytes_written)
    return max(flops / peak, (bytes_read - copied) / read + (bytes_written + copied) / copy)
