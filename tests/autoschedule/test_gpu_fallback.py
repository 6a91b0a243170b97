"""Programs that no rule knows still run on a GPU, with the results that they have as they stand."""

import numpy as np
import pytest

import stratir
from emitted import parse
from stratir import _sim
from stratir.script import I, T

# A body over A and B, which are 40 by 40, and the least number of threads that some kernel must have.
BODIES = {
    "plain_map": ("for i, j in T.grid(40, 40):\n    B[i, j] = A[j, i] + i", 128),
    "plain_matmul": (
        """
        for i, j in T.grid(40, 40):
            B[i, j] = 0
            for k in range(40):
                B[i, j] = B[i, j] + A[i, k] * A[j, k]
        """,
        64,
    ),
    "start_under_a_condition": (
        """
        for k, i in T.grid(40, 40):
            if k == 0:
                B[0, i] = 7
            B[0, i] = B[0, i] + A[k, i]
        """,
        8,
    ),
    "cleared_first": (
        """
        for i, j in T.grid(40, 40):
            B[j, i] = 1
        for i, k, j in T.grid(40, 40, 40):
            B[i, j] = B[i, j] + A[i, k] * A[k, j]
        """,
        64,
    ),
    "adds_to_what_is_there": ("for i, k, j in T.grid(40, 40, 40):\n    B[i, j] = B[i, j] + A[i, k] * A[k, j]", 32),
    "shifted_loops": ("for i in range(1, 39):\n    for j in range(2, 40):\n        B[i, j] = A[i - 1, j - 2]", 128),
    "triangle": ("for i in range(40):\n    for j in range(i):\n        B[i, j] = A[j, i]", 32),
    "prefix_sums": ("for i in range(40):\n    for j in range(1, 40):\n        B[i, j] = B[i, j - 1] + A[i, j]", 32),
    "time_steps": (
        "for t in range(1, 40):\n    for i in range(1, 39):\n        B[t, i] = B[t - 1, i - 1] - B[t - 1, i + 1]",
        32,
    ),
    "elimination": (
        """
        for k in range(39):
            for i in range(k + 1, 40):
                for j in range(k + 1, 40):
                    B[i, j] = (B[i, j] - B[i, k] * B[k, j]) % 11
        """,
        32,
    ),
    "histogram": ("for i, j in T.grid(40, 40):\n    B[0, A[i, j]] = B[0, A[i, j]] + 1", 1),
    "scalars": ("B[0, 0] = A[1, 1]\nB[0, 1] = B[0, 0] * 2", 1),
    "scalar_from_memory": ("s = A[3, 3] + 1\nfor i, j in T.grid(40, 40):\n    B[i, j] = A[i, j] * s", 128),
    "scalar_from_sizes": ("n = T.int32(20) * 2\nfor i, j in T.grid(n, 40):\n    B[i, j] = A[i, j]", 128),
    "extent_from_memory": ("for i in range(A[0, 0] + 3):\n    B[i, 0] = i", 1),
    "scratch_scalar": (
        """
        total = T.alloc_buffer((1,), "int32", scope="local")
        for i in range(40):
            total[0] = 0
            for j in range(40):
                total[0] = total[0] + A[i, j]
            for j in range(40):
                B[i, j] = A[i, j] - total[0]
        """,
        32,
    ),
    "reassigned_scalar": (
        """
        for i in range(40):
            total = B[i, 0]
            for j in range(40):
                total = total + A[i, j]
            total = total // 3
            B[i, 1] = total
        """,
        32,
    ),
    "two_scalars": (
        """
        for i in range(2, 40):
            most = B[i, 0]
            for j in range(40):
                most = T.max(most, A[i, j] - 3)
            half: T.let = most // 2
            total = 0
            for j in range(40):
                total = total + A[i, j] * half
            for j in range(40):
                B[i, j] = A[i, j] * most - total
        """,
        32,
    ),
    "running_total": (
        """
        for i in range(40):
            total = 0
            for j in range(40):
                total = total + A[i, j]
                B[i, j] = total
        """,
        32,
    ),
    "scaled_in_place": (
        """
        for i in range(40):
            total = 1
            for j in range(40):
                old = B[i, j]
                B[i, j] = A[i, j] * 2
                total = total + B[i, j] + old
            for j in range(40):
                B[i, j] = B[i, j] - total
        """,
        32,
    ),
    "carried_scalar": (
        """
        total = T.alloc_buffer((1,), "int32", scope="local")
        total[0] = 0
        for i, j in T.grid(40, 40):
            total[0] = total[0] + A[i, j]
        for i, j in T.grid(40, 40):
            B[i, j] = total[0]
        """,
        128,
    ),
    "temporary": (
        """
        C = T.alloc_buffer((40, 40), "int32")
        for i, j in T.grid(40, 40):
            C[i, j] = A[i, j] * 2
        for i, j in T.grid(40, 40):
            B[i, j] = C[39 - i, j] + C[i, 39 - j]
        """,
        128,
    ),
    "while": ("while B[0, 0] < 50:\n    for j in range(40):\n        B[0, j] = B[0, j] + A[0, j] + 1", 1),
    "search": (
        """
        for i in range(40):
            for j in range(40):
                if A[i, j] == 3:
                    break
                B[i, 0] = j
        """,
        32,
    ),
    "early_return": ("for i in range(40):\n    if A[i, 0] == 3:\n        return\n    B[i, 0] = i\nB[1, 1] = 5", 1),
    "condition_from_memory": (
        """
        if A[0, 0] >= 0:
            for i in range(40):
                with T.sblock("B"):
                    vi = T.axis.spatial(40, i)
                    B[vi, 0] = A[vi, 1]
        """,
        1,
    ),
    "scan_block": (
        """
        for i, j in T.grid(40, 39):
            with T.sblock("B"):
                vi = T.axis.spatial(40, i)
                vj = T.axis.scan(39, j)
                B[vi, vj + 1] = B[vi, vj] + A[vi, vj]
        """,
        32,
    ),
    "opaque_block": (
        """
        for i in range(40):
            with T.sblock("row"):
                vi = T.axis.spatial(40, i)
                row = T.sblock_alloc_buffer((40,), "int32", scope="local")
                for j in range(40):
                    row[j] = A[vi, j] * j
                for j in range(40):
                    B[vi, j] = row[39 - j]
        """,
        32,
    ),
    "external": (
        """
        with T.sblock("external"):
            for i in range(1600):
                B[i // 40, i % 40] = A[i // 40, i % 40]
            for i in range(40):
                B[A[i, 0], 0] = i
        """,
        128,
    ),
    "blocks_under_one_loop": (
        """
        C = T.sblock_alloc_buffer((40,), "int32")
        for i in range(40):
            for k in range(40):
                with T.sblock("C"):
                    vi, vk = T.axis.remap("SR", [i, k])
                    with T.init():
                        C[vi] = 0
                    C[vi] = C[vi] + A[vi, vk]
            for j in range(40):
                with T.sblock("B"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    B[vi, vj] = A[vi, vj] - C[vi]
        """,
        32,
    ),
    "shared_between_nests": (
        """
        C = T.sblock_alloc_buffer((40,), "int32", scope="shared")
        for i in range(40):
            with T.sblock("C"):
                vi = T.axis.spatial(40, i)
                C[vi] = A[vi, 0]
                B[vi, 1] = 0
        for i in range(40):
            with T.sblock("B"):
                vi = T.axis.spatial(40, i)
                B[vi, 0] = C[39 - vi]
        """,
        8,
    ),
    "scheduled_for_a_cpu": (
        """
        for i in T.parallel(10, annotations={"pragma_auto_unroll_max_step": 16}):
            for r in T.unroll(4):
                for j in T.vectorized(40):
                    with T.sblock("B"):
                        vi = T.axis.spatial(40, i * 4 + r)
                        vj = T.axis.spatial(40, j)
                        B[vi, vj] = A[vi, vj] + 1
        """,
        128,
    ),
    "half_scheduled": (
        """
        for i in T.thread_binding(40, thread="threadIdx.x"):
            B[i, 0] = A[i, 0]
        for i, j in T.grid(40, 39):
            B[i, j + 1] = A[i, j]
        """,
        128,
    ),
}


def threads_of(sch):
    lines = sch.mod.script().splitlines()
    return max(int(line.split("binding(")[1].split(",")[0]) for line in lines if "threadIdx.x" in line)


@pytest.mark.parametrize("name", BODIES)
def test_it_runs_as_it_stands(name):
    body, threads = BODIES[name]
    a, b = np.random.default_rng(0).integers(0, 9, (2, 40, 40), "int32")
    program = parse({"A": a, "B": b}, body)
    wanted = b.copy()
    _sim.run(program, a, wanted)
    for target, device in (("cuda", "sim"), ("vulkan", None)):
        sch, got = stratir.autoschedule(program, target), b.copy()
        stratir.build(sch, target, device=device)(a, got)
        np.testing.assert_array_equal(got, wanted)
    assert np.prod([threads_of(sch), 8 if "threadIdx.y" in sch.mod.script() else 1]) >= threads
    again = stratir.Schedule(program)
    sch.trace.apply_to_schedule(again)
    assert again.mod.script() == sch.mod.script()


def test_a_function_gets_kernels_only_where_the_host_calls_it():
    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def copy(A: T.Buffer((40, 40), "int32"), B: T.Buffer((40, 40), "int32")):
            for i, j in T.grid(40, 40):
                B[i, j] = A[i, j]

        @T.prim_func(private=True)
        def double_row(B: T.Buffer((40, 40), "int32"), i: T.int32):
            for j in range(40):
                B[i, j] = B[i, j] * 2

        @T.prim_func
        def main(A: T.Buffer((40, 40), "int32"), B: T.Buffer((40, 40), "int32")):
            Module.copy(A.data, B.data)
            for i in range(40):
                Module.double_row(B.data, i)
                B[i, 0] = 0

    a, b = np.random.default_rng(0).integers(0, 9, (2, 40, 40), "int32")
    stratir.build(stratir.autoschedule(Module, "cuda"), "cuda", device="sim")(a, b)
    np.testing.assert_array_equal(b, 2 * a * (np.arange(40) > 0))
