"""Where global and local buffers are placed, and which of them share storage."""

import numpy as np
import pytest

import stratir
from stratir import _sim, passes
from stratir.script import T, from_source
from stratir.testing import assert_same_program, check_pass

N = 1024


def pipeline(*stages, second="int32", scope="global", target="cpu"):
    """Each stage is a statement over `i`. It is a loop, or on a GPU a kernel."""
    lines = [
        f'{name} = T.alloc_buffer(({N},), "{dtype}", scope="{scope}")'
        for name, dtype in zip("ABC", ["int32", second, "int32"], strict=True)
    ]
    for stage in stages:
        if target == "cpu":
            lines += [f"for i in range({N}):", "    " + stage]
        else:
            lines += [
                f'for b in T.thread_binding({N // 64}, thread="blockIdx.x"):',
                '    for t in T.thread_binding(64, thread="threadIdx.x"):',
            ]
            lines += ["        i: T.let = b * 64 + t", "        " + stage]
    head = f'@T.prim_func\ndef main(X: T.Buffer(({N},), "int32"), Y: T.Buffer(({N},), "int32")):'
    return from_source("\n    ".join([head, *lines]))


def allocations(function, target):
    """How many of the large ones a build keeps. It also checks the build's result."""
    x, got, wanted = np.arange(N, dtype="int32"), np.zeros(N, "int32"), np.zeros(N, "int32")
    stratir.build(function, target, device=None if target == "cpu" else "sim")(x, got)
    _sim.run(function, x, wanted)
    np.testing.assert_array_equal(got, wanted)
    return stratir.lower(function, target).script().count(f"T.alloc_buffer(({N},)")


MIRRORED = ("A[i] = X[i]", f"B[i] = A[{N - 1} - i] + i", f"C[i] = B[{N - 1} - i] * 2", f"Y[i] = C[{N - 1} - i]")


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("count", "stages"),
    [
        (2, MIRRORED),
        (1, ("A[i] = X[i]", "B[i] = A[i] * A[i]", "C[i] = B[i] + i", f"Y[i] = C[{N - 1} - i]")),
        (2, ("A[i] = X[i]", "B[i] = A[i] + A[0]", "C[i] = B[i] + i", "Y[i] = C[i]")),
        (2, ("A[i] = X[i]", "B[i] = A[i] + 1", "C[i] = B[i] * 2", "Y[i] = C[i] + A[i]")),
        (2, ("A[i] = X[i]", "for k in range(2): B[i] = A[i] + k + 1", "C[i] = B[i]", "Y[i] = C[i]")),
    ],
    ids=["in turn", "in place", "another element is read", "the source lives on", "written twice"],
)
def test_temporaries_share_where_it_is_safe(target, count, stages):
    assert allocations(pipeline(*stages, target=target), target) == count


def test_flat_buffers_of_symbolic_size_are_made_in_place():
    @T.prim_func
    def main(x: T.handle, m: T.int32, n: T.int32):
        X = T.match_buffer(x, (m * n,), "int32")
        A = T.alloc_buffer((m * n,), "int32")
        B = T.alloc_buffer((m * n,), "int32")
        for i, j in T.grid(m, n):
            A[i * n + j] = X[i * n + j] + i
        for i, j in T.grid(m, n):
            B[i * n + j] = A[i * n + j] * 2
        for i in range(m * n):
            X[i] = B[m * n - 1 - i]

    shared = passes.reuse_storage(main, "cpu")
    assert shared.script().count("T.alloc_buffer") == 1
    x = np.zeros(6, "int32")
    _sim.run(shared, x, 2, 3)
    np.testing.assert_array_equal(x, [2, 2, 2, 0, 0, 0])


def test_large_local_buffers_share():
    assert allocations(pipeline(*MIRRORED, scope="local"), "cpu") == 2


@pytest.mark.parametrize(("target", "count"), [("cuda", 1), ("vulkan", 2), ("webgpu", 2)])
def test_element_types_share_only_where_storage_is_untyped(target, count):
    stages = ("A[i] = X[i]", f"Y[i] = A[{N - 1} - i]", "B[i] = Y[i]", "Y[i] += B[0]", "C[i] = Y[i]", "Y[i] += C[1]")
    function = pipeline(*stages, second="float32", target=target)
    assert allocations(function, target) == count
    assert passes.reuse_storage(function, target).script().count("T.alloc_buffer") == count
    assert stratir.lower(function).script().count("T.alloc_buffer") == 3


@T.prim_func
def two_loops(X: T.Buffer((4, 8), "int32"), Y: T.Buffer((4,), "int32")):
    for i in range(4):
        A = T.alloc_buffer((8,), "int16", scope="local")
        for j in range(8):
            A[j] = X[i, j]
        Y[i] = A[i]
    for i in range(4):
        B = T.alloc_buffer((8,), "int32", scope="local")
        for j in range(8):
            B[j] = X[i, j]
        Y[i] += B[7 - i]


def test_buffers_of_two_loops_share_an_allocation_before_both():
    @T.prim_func
    def after(X: T.Buffer((4, 8), "int32"), Y: T.Buffer((4,), "int32")):
        storage = T.alloc_buffer((8,), "int32", scope="local")
        for i in range(4):
            A = T.decl_buffer((8,), "int16", data=storage.data)
            for j in range(8):
                A[j] = X[i, j]
            Y[i] = A[i]
        for i in range(4):
            B = T.decl_buffer((8,), "int32", data=storage.data)
            for j in range(8):
                B[j] = X[i, j]
            Y[i] += B[7 - i]

    check_pass(passes.reuse_storage, two_loops, after, target="cpu")


def test_a_build_leaves_small_buffers_to_the_registers():
    assert "T.decl_buffer" not in stratir.lower(two_loops, "cpu", after="reuse_storage").script()


def test_parallel_trips_keep_their_own_buffers():
    function = from_source(two_loops.script().replace("in range(4)", "in T.parallel(4)"))
    assert_same_program(passes.reuse_storage(function, "cpu"), function)


@T.prim_func
def staged(X: T.Buffer((2, 3, 32), "float32"), Y: T.Buffer((2, 3, 32), "float32")):
    G = T.sblock_alloc_buffer((2, 3, 32), "float32")
    S = T.sblock_alloc_buffer((2, 3, 32), "float32", scope="shared")
    L = T.sblock_alloc_buffer((2, 3, 32), "float32", scope="local")
    unused = T.sblock_alloc_buffer((4,), "float32")
    for y in T.thread_binding(2, thread="blockIdx.y"):
        for x in T.thread_binding(3, thread="blockIdx.x"):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                G[y, x, t] = X[y, x, t]
                S[y, x, t] = G[y, x, t]
                L[y, x, t] = S[y, x, 31 - t]
                Y[y, x, t] = L[y, x, t]


def test_a_global_temporary_is_placed_outside_the_outermost_block_loop():
    @T.prim_func
    def after(X: T.Buffer((2, 3, 32), "float32"), Y: T.Buffer((2, 3, 32), "float32")):
        G = T.alloc_buffer((2, 3, 32), "float32")
        for y in T.thread_binding(2, thread="blockIdx.y"):
            for x in T.thread_binding(3, thread="blockIdx.x"):
                S = T.alloc_buffer((1, 1, 32), "float32", scope="shared")
                for t in T.thread_binding(32, thread="threadIdx.x"):
                    L = T.alloc_buffer((1, 1, 1), "float32", scope="local")
                    G[y, x, t] = X[y, x, t]
                    S[0, 0, t] = G[y, x, t]
                    L[0, 0, 0] = S[0, 0, 31 - t]
                    Y[y, x, t] = L[0, 0, 0]

    check_pass(passes.place_buffers, staged, after)


def test_the_common_ancestor_of_a_global_buffer_is_the_outermost_block_loop():
    heads = {buffer.name: str(stmt).splitlines()[0] for buffer, stmt in passes.find_common_ancestors(staged).items()}
    assert "blockIdx.y" in heads["G"]
    assert "threadIdx.x" in heads["L"]
    assert "unused" not in heads


def test_a_failed_comparison_points_at_the_first_difference():
    other = from_source(two_loops.script().replace("B[7 - i]", "B[6 - i]"))
    with pytest.raises(AssertionError, match=r"(?s)7 against 6.*\n-.*B\[7 - i\]\n\+.*B\[6 - i\]"):
        check_pass(lambda function: function, two_loops, other)
    with pytest.raises(AssertionError, match="'Y'"):
        check_pass(lambda _: other, two_loops, other)
    with pytest.raises(AssertionError, match="Y"):
        check_pass(lambda function: function, two_loops, two_loops, outputs={"Y": np.ones(4)})
    with pytest.raises(stratir.Error, match="no parameter 'Z'"):
        check_pass(lambda function: function, two_loops, two_loops, inputs={"Z": 1})
