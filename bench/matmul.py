"""Autoscheduled float32 matmuls beside NumPy's OpenBLAS, at equal thread counts.

A shape is M,N,K, with letters after it: `a` and `b` transpose an operand, and `m`, `n` and `k` make a size symbolic.
"""

import argparse
import contextlib
import os
import string
import time

import harness
import machine
import numpy as np

SHAPES = {
    "square": ["256,256,256", "512,512,512", "1024,1024,1024", "2048,2048,2048"],
    "ragged": ["250,250,250", "1000,999,777", "383,1537,641"],
    "thin": ["8,2048,2048", "32,3072,768", "2048,16,2048", "2048,4,1024", "1024,1024,16", "64,64,8192"],
    "transposed": ["512,512,512a", "512,512,512b", "24,3072,768b"],
    "symbolic": ["128,2304,768m", "500,499,777mnk"],
}


def parse(shape):
    sizes = shape.rstrip(string.ascii_lowercase)
    return [int(size) for size in sizes.split(",")], shape[len(sizes) :]


def program_of(sizes, letters):
    from stratir import te

    m, n, k = (te.var(name) if name in letters else size for name, size in zip("mnk", sizes, strict=True))
    a = te.placeholder((k, m) if "a" in letters else (m, k), name="A")
    b = te.placeholder((n, k) if "b" in letters else (k, n), name="B")
    r = te.reduce_axis((0, k), name="r")

    def element(i, j):
        return te.sum((a[r, i] if "a" in letters else a[i, r]) * (b[j, r] if "b" in letters else b[r, j]), axis=r)

    return te.create_prim_func([a, b, te.compute((m, n), element, name="C")])


class Server:
    def __init__(self, _):
        self.call = None

    def peak(self, threads):
        return machine.peak_flops(threads)

    def prepare(self, shape, threads):
        """Gives the seconds that scheduling and building took."""
        (m, n, k), letters = parse(shape)
        rng = np.random.default_rng(0)
        a = rng.standard_normal((k, m) if "a" in letters else (m, k), "float32")
        b = rng.standard_normal((n, k) if "b" in letters else (k, n), "float32")
        c = np.empty((m, n), "float32")
        left, right = a.T if "a" in letters else a, b.T if "b" in letters else b
        if os.environ["BENCH_SIDE"] == "numpy":
            self.call = lambda: np.matmul(left, right, out=c)
            return None
        import stratir

        program, target = program_of((m, n, k), letters), f"cpu -num-cores={threads}"
        start = time.perf_counter()
        sch = stratir.autoschedule(program, target)
        scheduled = time.perf_counter()
        module = stratir.build(sch, target)
        waited = [scheduled - start, time.perf_counter() - scheduled]
        self.call = lambda: module(a, b, c)
        self.call()
        np.testing.assert_allclose(c, left @ right, rtol=0, atol=1e-4 * k**0.5, err_msg=shape)
        machine.wait_until_idle()
        return waited

    def measure(self):
        return machine.seconds_alone(self.call)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help="such as 512,512,512 or 128,2304,768mb")
    parser.add_argument("--threads", type=int, default=machine.default_threads())
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()
    groups = {"": options.shapes} if options.shapes else SHAPES
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(machine.start_worker(__file__, side, options.threads)) for side in ("stratir", "numpy")
        ]
        peak = workers[0].call("peak", options.threads)
        print(f"{options.threads} threads, with a peak of {peak / 1e9:.0f} GFLOP/s")
        titles = ["autoschedule", "build", "GFLOP/s", "of the peak", "OpenBLAS", "ratio"]
        harness.print_row("M,N,K", *titles, first_width=28)
        ratios = []
        for group, shapes in groups.items():
            for shape in shapes:
                waited, _ = [worker.call("prepare", shape, options.threads) for worker in workers]
                measures = [lambda worker=worker: worker.call("measure") for worker in workers]
                flops = 2 * np.prod(parse(shape)[0])
                ours, theirs = (flops / seconds for seconds in harness.interleaved_minimum(measures, options.rounds))
                ratios.append(ours / theirs)
                cells = [f"{ours / 1e9:.0f}", f"{ours / peak:.0%}", f"{theirs / 1e9:.0f}", f"{ratios[-1]:.2f}x"]
                waits = (f"{seconds * 1e3:.0f} ms" for seconds in waited)
                harness.print_row(f"{group} {shape}".strip(), *waits, *cells, first_width=28)
    for title, summary in (("geometric mean", harness.geometric_mean), ("minimum", min)):
        harness.print_row(title, *[""] * 5, f"{summary(ratios):.2f}x", first_width=28)


if __name__ == "__main__":
    harness.serve_if_asked(Server)
    main()
