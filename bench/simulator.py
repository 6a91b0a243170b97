"""Times the simulator, with all its checks on, beside `oclgrind --data-races --uninitialized`.

Both run the same lowered kernels: oclgrind as the OpenCL that Stratir emits. The times are of one call, in CPU seconds.
"""

import argparse
import subprocess
import sys
import time

import harness
import numpy as np

import stratir
from stratir.script import T

TILE = 16
ROWS = 16


def matmul(size):
    @T.prim_func
    def main(A: T.Buffer((size, size)), B: T.Buffer((size, size)), C: T.Buffer((size, size))):
        for by in T.thread_binding(size // TILE, thread="blockIdx.y"):
            for bx in T.thread_binding(size // TILE, thread="blockIdx.x"):
                for y in T.thread_binding(TILE, thread="threadIdx.y"):
                    for x in T.thread_binding(TILE, thread="threadIdx.x"):
                        left = T.alloc_buffer((TILE, TILE), "float32", scope="shared")
                        right = T.alloc_buffer((TILE, TILE), "float32", scope="shared")
                        total = T.float32(0)
                        for step in range(size // TILE):
                            left[y, x] = A[by * TILE + y, step * TILE + x]
                            right[y, x] = B[step * TILE + y, bx * TILE + x]
                            for k in range(TILE):
                                total += left[y, k] * right[k, x]
                        C[by * TILE + y, bx * TILE + x] = total

    a, b = np.random.default_rng(0).standard_normal((2, size, size), "float32")
    return main, [a, b], a @ b


def softmax(size):
    columns = size * 16

    @T.prim_func
    def main(X: T.Buffer((ROWS, columns)), Y: T.Buffer((ROWS, columns))):
        top = T.sblock_alloc_buffer((ROWS,), "float32", scope="local")
        total = T.sblock_alloc_buffer((ROWS,), "float32", scope="local")
        for i in T.thread_binding(ROWS, thread="blockIdx.x"):
            for t in T.thread_binding(128, thread="threadIdx.x"):
                for k in range(columns // 128):
                    with T.sblock("top"):
                        row, column = T.axis.spatial(ROWS, i), T.axis.reduce(columns, k * 128 + t)
                        with T.init():
                            top[row] = T.min_value("float32")
                        top[row] = T.max(top[row], X[row, column])
                for k in range(columns // 128):
                    with T.sblock("total"):
                        row, column = T.axis.spatial(ROWS, i), T.axis.reduce(columns, k * 128 + t)
                        with T.init():
                            total[row] = T.float32(0)
                        total[row] += T.exp(X[row, column] - top[row])
                for k in range(columns // 128):
                    Y[i, k * 128 + t] = T.exp(X[i, k * 128 + t] - top[i]) / total[i]

    x = np.random.default_rng(0).standard_normal((ROWS, columns), "float32")
    return main, [x], np.exp(x) / np.exp(x).sum(1, keepdims=True)


PROGRAMS = {"matmul": matmul, "softmax": softmax}


def seconds_of_a_call(name, size, device, calls):
    program, inputs, wanted = PROGRAMS[name](size)
    module = stratir.build(stratir.lower(program, "opencl") if device == "sim" else program, "opencl", device=device)
    module.compile()
    result, times = np.zeros_like(wanted), []
    for _ in range(calls):
        start = time.process_time()
        module(*inputs, result)
        times.append(time.process_time() - start)
    np.testing.assert_allclose(result, wanted, rtol=1e-3, atol=1e-4)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=128, help="a multiple of 16")
    parser.add_argument("--under-oclgrind", choices=PROGRAMS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.under_oclgrind:
        print(seconds_of_a_call(options.under_oclgrind, options.size, "opencl", 1))
        return
    harness.print_row("program", "simulator", "oclgrind", "ratio", first_width=8)
    for name in PROGRAMS:
        ours = seconds_of_a_call(name, options.size, "sim", 10)
        command = [sys.executable, __file__, "--size", str(options.size), "--under-oclgrind", name]
        checks = ["oclgrind", "--data-races", "--uninitialized", "--num-threads", "1"]
        theirs = float(subprocess.run([*checks, *command], check=True, stdout=subprocess.PIPE, text=True).stdout)
        harness.print_row(name, f"{ours * 1e3:.2f} ms", f"{theirs:.2f} s", f"{theirs / ours:.0f}x", first_width=8)


if __name__ == "__main__":
    main()
