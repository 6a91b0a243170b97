"""The counters, against what NVIDIA's programming guide says of each pattern."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from stratir import _core
from stratir._counters import count
from stratir.script import T


def only(kernel, kind, buffer=""):
    (counter,) = [each for each in kernel.counters if each.kind == kind and each.buffer == buffer]
    return counter


@pytest.mark.parametrize(
    ("stride", "shift", "sectors", "used"),
    [(1, 0, 4, 128), (1, 1, 5, 128), (2, 0, 8, 128), (8, 0, 32, 128), (0, 3, 1, 4)],
)
def test_sectors_of_a_warp(stride, shift, sectors, used):
    @T.prim_func
    def gather(X: T.Buffer((512,), "float32"), Y: T.Buffer((3, 32), "float32")):
        for b in T.thread_binding(3, thread="blockIdx.x"):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                Y[b, t] = X[t * stride + shift]

    (kernel,) = count(gather)
    load = only(kernel, "global load", "X")
    assert (load.executed, load.sectors, load.bytes_used, load.width) == (3, 3 * sectors, 3 * used, 4)
    assert "Y[b, t] = X[" in load.line.text
    assert only(kernel, "global store", "Y").sectors == 12
    assert kernel.launch == ((3, 1, 1), (32, 1, 1), 3, 3, True)


def test_a_vector_is_one_request():
    @T.prim_func
    def copy(X: T.Buffer((64, 4), "float32"), Y: T.Buffer((64, 4), "float32")):
        for t in T.thread_binding(64, thread="threadIdx.x"):
            for v in T.vectorized(4):
                Y[t, v] = X[t, v]

    (kernel,) = count(copy)
    assert [(each.width, each.executed, each.sectors) for each in kernel.counters] == [(16, 2, 32)] * 2
    assert kernel.bytes_used == kernel.bytes_moved == 2048


@pytest.mark.parametrize(
    ("dtype", "lanes", "stride", "conflicts"),
    [
        ("float32", 1, 1, 0),
        ("float32", 1, 0, 0),
        ("float32", 1, 2, 1),
        ("float32", 1, 32, 31),
        ("float32", 1, 33, 0),
        ("float16", 1, 1, 0),
        ("float16", 1, 64, 31),
        ("float64", 1, 1, 0),
        ("float64", 1, 2, 2),
        ("float32", 4, 1, 0),
        ("float32", 4, 8, 28),
    ],
)
def test_bank_conflicts_of_a_warp(dtype, lanes, stride, conflicts):
    # The stride comes as data, so that no layout can remove the conflicts.
    @T.prim_func
    def spread(X: T.Buffer((2048, lanes), dtype), I: T.Buffer((32,), "int32"), Y: T.Buffer((32, lanes), dtype)):
        for t in T.thread_binding(32, thread="threadIdx.x"):
            S = T.alloc_buffer((2048, lanes), dtype, scope="shared")
            for i in range(64):
                for v in T.vectorized(lanes):
                    S[i * 32 + t, v] = X[i * 32 + t, v]
            for v in T.vectorized(lanes):
                Y[t, v] = S[I[t], v]

    places = np.arange(32, dtype="int32") * stride
    (kernel,) = count(spread, np.ones((2048, lanes), dtype), places, np.zeros((32, lanes), dtype))
    load = only(kernel, "shared load", "S")
    assert (load.executed, load.bank_conflicts) == (1, conflicts)
    assert kernel.bank_conflicts == conflicts


def test_barriers_and_divergence():
    @T.prim_func
    def steps(X: T.Buffer((2, 128), "int32")):
        for b in T.thread_binding(2, thread="blockIdx.x"):
            for t in T.thread_binding(128, thread="threadIdx.x"):
                for _ in range(5):
                    T.tvm_storage_sync("shared")
                    if t < 64:
                        X[b, t] += 1
                if t % 2 == 0:
                    X[b, t] += 2
                while X[b, t] < t // 48:
                    X[b, t] += 1

    (kernel,) = count(steps, np.full((2, 128), -100, "int32"))
    assert only(kernel, "barrier").executed == 10
    branches = {each.line.text.split()[1]: each for each in kernel.counters if each.kind == "branch"}
    assert branches["X[b,"].divergent > 0
    found = [(each.executed, each.divergent) for each in kernel.counters if each.line.text.strip().startswith("if")]
    assert found == [(40, 0), (8, 8)]


def test_a_budget_counts_the_first_blocks_of_each_kernel():
    @T.prim_func
    def twice(X: T.Buffer((4096, 64), "float32"), Y: T.Buffer((1,), "float32")):
        for b in T.thread_binding(4096, thread="blockIdx.x"):
            for t in T.thread_binding(64, thread="threadIdx.x"):
                X[b, t] = X[b, t] + 1.0
        for _ in T.thread_binding(1, thread="threadIdx.x"):
            for i, j in T.grid(4096, 64):
                Y[0] += X[i, j]

    wide, long = count(twice, budget=2000)
    assert 0 < wide.launch.counted_blocks < 40
    assert only(wide, "global load", "X").executed == 2 * wide.launch.counted_blocks
    assert not wide.launch.complete
    assert not long.launch.complete
    assert 0 < only(long, "global load", "X").executed < 4096 * 64


def test_registers_and_spills_come_from_nvrtc():
    def kernel_with(held):
        @T.prim_func
        def hold(X: T.Buffer((held, 1024), "float32"), Y: T.Buffer((held, 1024), "float32")):
            for t in T.thread_binding(1024, thread="threadIdx.x"):
                R = T.alloc_buffer((held,), "float32", scope="local")
                for i in T.unroll(held):
                    R[i] = X[i, t]
                T.tvm_storage_sync("global")
                for i in T.unroll(held):
                    X[i, t] = 0.0
                for i in T.unroll(held):
                    Y[i, t] = R[i] * R[held - 1 - i]

        return count(hold, registers=True, budget=1)[0]

    small, large = kernel_with(4), kernel_with(160)
    assert 4 < small.resources.registers <= 32
    assert small.resources.spill_bytes == 0
    assert small.occupancy == (2, 64, 64, "threads")
    # 1024 threads leave 64 registers for each.
    assert large.resources.registers <= 64
    assert large.resources.spill_bytes > 0


CALCULATOR = r"""
#include <cuda_occupancy.h>
#include <cstdio>
int main() {
  cudaOccDeviceProp device;
  cudaOccFuncAttributes kernel;
  cudaOccDeviceState state;
  int threads;
  size_t shared;
  while (scanf("%d %d %d %zu %d %d %zu", &device.computeMajor, &device.computeMinor,
               &device.maxThreadsPerMultiprocessor, &device.sharedMemPerMultiprocessor, &threads, &kernel.numRegs,
               &shared) == 7) {
    device.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
    device.regsPerBlock = device.regsPerMultiprocessor = 65536;
    device.warpSize = 32;
    device.numSms = 1;
    device.sharedMemPerBlock = 48 * 1024;
    device.reservedSharedMemPerBlock = device.computeMajor >= 8 ? 1024 : 0;
    device.sharedMemPerBlockOptin = device.sharedMemPerMultiprocessor - device.reservedSharedMemPerBlock;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = shared;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, shared)) return 1;
    printf("%d\n", result.activeBlocksPerMultiprocessor);
  }
}
"""

# Threads and KiB of shared memory of one multiprocessor, from the programming guide's table of compute capabilities.
MULTIPROCESSORS = {
    70: (2048, 96),
    75: (1024, 64),
    80: (2048, 164),
    86: (1536, 100),
    87: (1536, 164),
    89: (1536, 100),
    90: (2048, 228),
    100: (2048, 228),
    103: (2048, 228),
    120: (1536, 100),
    121: (1536, 100),
}


def test_occupancy_agrees_with_the_toolkit(tmp_path):
    folders = [Path(np.__file__).parents[1] / "nvidia/cu13/include", Path("/usr/local/cuda/include")]
    folders = [folder for folder in folders if (folder / "cuda_occupancy.h").exists()]
    if not folders or not shutil.which("c++"):
        pytest.skip("needs cuda_occupancy.h")
    (tmp_path / "main.cpp").write_text(CALCULATOR)
    subprocess.run(["c++", f"-I{folders[0]}", "main.cpp", "-o", "calculator"], cwd=tmp_path, check=True)

    random = np.random.default_rng(0)
    cases, lines = [], []
    for version, (most_threads, kib) in MULTIPROCESSORS.items():
        for _ in range(500):
            threads = int(random.integers(1, random.choice([65, 1025])))
            registers = int(random.integers(1, random.choice([33, 256])))
            shared = int(random.integers(0, random.choice([1, 8000, (kib - 1) * 1024])))
            cases.append((f"sm_{version}", threads, registers, shared))
            lines.append(f"{version // 10} {version % 10} {most_threads} {kib * 1024} {threads} {registers} {shared}")
    output = subprocess.run(
        [tmp_path / "calculator"], input="\n".join(lines), text=True, capture_output=True, check=True
    )
    assert [_core.occupancy(*case) for case in cases] == [int(word) for word in output.stdout.split()]
    assert _core.occupancy("sm_90a", 256, 64, 0) == 4
    assert _core.occupancy("sm_52", 256, 64, 0) is None
