"""Schedules three operators, runs each on the CPU and as a CUDA kernel, checks them against NumPy, and times them."""

import time

import numpy as np

import stratir
from stratir import te


def matmul(size):
    a, b = te.placeholder((size, size), name="A"), te.placeholder((size, size), name="B")
    k = te.reduce_axis((0, size), name="k")
    c = te.compute((size, size), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="C")
    return stratir.Schedule(te.create_prim_func([a, b, c]))


def matmul_for_cpu(sch):
    """Threads take panels of 64 columns, pack them, and sum tiles of four rows in vector registers."""
    i, j, k = sch.get_loops("C")
    rows, row = sch.split(i, [None, 4])
    panel, column = sch.split(j, [None, 64])
    sch.reorder(panel, rows, k, row, column)
    packed = sch.cache_read("C", "B", "global")
    sch.compute_at(packed, panel)
    tile = sch.cache_write("C", 0, "local")
    sch.reverse_compute_at(tile, rows)
    sch.parallel(panel)
    sch.unroll(row)
    for loop in (column, sch.get_loops(packed)[-1], sch.get_loops(tile)[-1]):
        sch.vectorize(loop)
    sch.decompose_reduction("C", k)


def matmul_for_gpu(sch):
    """A block stages 32 by 16 tiles in shared memory, and each thread sums 4 by 4 results in registers."""
    i, j, k = sch.get_loops("C")
    block_y, thread_y, row = sch.split(i, [None, 8, 4])
    block_x, thread_x, column = sch.split(j, [None, 8, 4])
    step, inner = sch.split(k, [None, 16])
    sch.reorder(block_y, block_x, thread_y, thread_x, step, inner, row, column)
    sch.reverse_compute_at(sch.cache_write("C", 0, "local"), thread_x)
    for loop, axis in [
        (block_y, "blockIdx.y"),
        (block_x, "blockIdx.x"),
        (thread_y, "threadIdx.y"),
        (thread_x, "threadIdx.x"),
    ]:
        sch.bind(loop, axis)
    for operand in "AB":
        staged = sch.cache_read("C", operand, "shared")
        sch.compute_at(staged, step)
        _, y, x, lanes = sch.split(sch.fuse(*sch.get_loops(staged)[-2:]), [None, 8, 8, 4])
        sch.bind(y, "threadIdx.y")
        sch.bind(x, "threadIdx.x")
        sch.vectorize(lanes)
    sch.decompose_reduction("C", step)


def softmax(size):
    x = te.placeholder((size, size), name="X")
    k, m = te.reduce_axis((0, size), name="k"), te.reduce_axis((0, size), name="k")
    top = te.compute((size,), lambda i: te.max(x[i, k], axis=k), name="top")
    total = te.compute((size,), lambda i: te.sum(te.exp(x[i, m] - top[i]), axis=m), name="total")
    y = te.compute((size, size), lambda i, j: te.exp(x[i, j] - top[i]) / total[i], name="Y")
    return stratir.Schedule(te.create_prim_func([x, y]))


def softmax_for_cpu(sch):
    """Threads take rows, and each sum is kept as sixteen partial sums in a vector."""
    row, j = sch.get_loops("Y")
    for name in ("total", "top"):
        _, lanes = sch.split(sch.get_loops(name)[1], [None, 16])
        partial = sch.rfactor(lanes, 1)
        sch.compute_at(name, row)
        sch.compute_at(partial, row)
        lanes, step = sch.get_loops(partial)[1:]
        sch.reorder(step, lanes)
        sch.vectorize(lanes)
    sch.vectorize(sch.split(j, [None, 16])[1])
    sch.parallel(row)


def softmax_for_gpu(sch):
    """A block takes a row. Stratir turns the reductions across its threads into shuffles, and places the barriers."""
    row, _ = sch.get_loops("Y")
    for name in ("total", "top"):
        sch.compute_at(name, row)
        sch.set_scope(name, 0, "shared")
    for name in ("top", "total", "Y"):
        sch.bind(sch.split(sch.get_loops(name)[-1], [None, 64])[1], "threadIdx.x")
    sch.bind(row, "blockIdx.x")


def gelu(size):
    x = te.placeholder((size, size), name="X")

    def value(i, j):
        return 0.5 * x[i, j] * (1 + te.tanh(0.7978845608 * (x[i, j] + 0.044715 * x[i, j] * x[i, j] * x[i, j])))

    return stratir.Schedule(te.create_prim_func([x, te.compute((size, size), value, name="Y")]))


def gelu_for_cpu(sch):
    i, j = sch.get_loops("Y")
    sch.parallel(i)
    sch.vectorize(sch.split(j, [None, 16])[1])


def gelu_for_gpu(sch):
    block, thread, lanes = sch.split(sch.fuse(*sch.get_loops("Y")), [None, 128, 4])
    sch.bind(block, "blockIdx.x")
    sch.bind(thread, "threadIdx.x")
    sch.vectorize(lanes)


def numpy_softmax(x):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def numpy_gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


OPERATORS = [
    (matmul, matmul_for_cpu, matmul_for_gpu, np.matmul, 2),
    (softmax, softmax_for_cpu, softmax_for_gpu, numpy_softmax, 1),
    (gelu, gelu_for_cpu, gelu_for_gpu, numpy_gelu, 1),
]


def milliseconds(call):
    """The least of the calls that fit in a fifth of a second."""
    times, end = [], time.perf_counter() + 0.2
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times) * 1e3


def run(describe, schedule, reference, input_count, size, target, device):
    """Builds and checks one operator, prints its row, and gives the module."""
    sch = describe(size)
    schedule(sch)
    start = time.perf_counter()
    module = stratir.build(sch.mod, target, device=device)
    built = (time.perf_counter() - start) * 1e3

    inputs = list(np.random.default_rng(0).standard_normal((input_count, size, size), "float32"))
    tensors = [stratir.tensor(array, device) for array in [*inputs, np.zeros((size, size), "float32")]]
    ours = milliseconds(lambda: (module(*tensors), device.synchronize()))
    np.testing.assert_allclose(tensors[-1].numpy(), reference(*inputs), rtol=1e-3, atol=1e-3)
    theirs = milliseconds(lambda: reference(*inputs))
    times = f"built in {built:6.1f} ms  ran in {ours:7.2f} ms  NumPy {theirs:6.2f} ms"
    print(f"  {describe.__name__:<8} {size:>4} x {size:<4}  {times}  results agree")
    return module


def cuda_device():
    try:
        return stratir.device("cuda")
    except stratir.Error:
        return stratir.device("sim")


def main():
    print("On the CPU's vector units and threads:")
    for describe, for_cpu, _, reference, input_count in OPERATORS:
        run(describe, for_cpu, reference, input_count, 512, "cpu", stratir.device("cpu"))

    gpu = cuda_device()
    if gpu.simulated:
        print("\nAs CUDA kernels. There is no GPU here, so the simulator runs them and checks each access for races.")
        print("The times are the simulator's, and say nothing of a GPU's.")
    else:
        print(f"\nAs CUDA kernels, on {gpu.name}:")
    kernels = {}
    for describe, _, for_gpu, reference, input_count in OPERATORS:
        module = run(describe, for_gpu, reference, input_count, 128 if gpu.simulated else 2048, "cuda", gpu)
        kernels[describe] = module.kernels[0]

    kernel = kernels[softmax]
    print(f"\nThe softmax, with {kernel.shared_bytes} bytes of shared memory and {len(kernel.barriers)} barriers:\n")
    print(kernel.source)


if __name__ == "__main__":
    main()
