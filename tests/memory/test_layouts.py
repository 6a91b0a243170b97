"""Swizzles, judged by the simulator's count of bank conflicts."""

import numpy as np
import pytest

import stratir
from emitted import call, every_gpu, parse
from lowering import assert_computes, numbers
from stratir import _counters

UNBANKED = {"kind": "cuda", "shared_memory_banks": 0}


def conflicts(program, *arguments, target="cuda"):
    (kernel,) = _counters.count(program, *(np.copy(argument) for argument in arguments), target=target)
    return kernel.bank_conflicts


def layouts(program, target="cuda"):
    return {buffer.name: buffer.layout for buffer in stratir.build(program, target).kernels[0].buffers}


def assert_mended(program, x, wanted):
    """The conflicts go, and nothing else changes."""
    assert conflicts(program, x, wanted, target=UNBANKED) > 0
    assert conflicts(program, x, wanted) == 0
    assert_computes(program, [x], [wanted], ["cuda"])
    swizzled, plain = (stratir.build(program, target).kernels[0] for target in ("cuda", UNBANKED))
    assert (swizzled.shared_bytes, len(swizzled.barriers)) == (plain.shared_bytes, len(plain.barriers))


def transpose(x, shape=None, write="i, j", read="j, i"):
    rows, columns = x.shape
    return parse(
        {"X": x, "Y": x.T},
        f"""
        t = T.launch_thread("threadIdx.x", 64)
        S = T.alloc_buffer({shape or x.shape}, "{x.dtype}", scope="shared")
        for step in range({x.size // 64}):
            i: T.let = (step * 64 + t) // {columns}
            j: T.let = (step * 64 + t) % {columns}
            S[{write}] = X[i, j]
        for step in range({x.size // 64}):
            i: T.let = (step * 64 + t) // {rows}
            j: T.let = (step * 64 + t) % {rows}
            Y[i, j] = S[{read}]
        """,
    )


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "float64"])
@pytest.mark.parametrize("shape", [(32, 32), (64, 16), (32, 48), (16, 128), (32, 24)])
def test_a_transpose_has_no_conflicts(shape, dtype):
    x = numbers(*shape, dtype=dtype)
    program = transpose(x)
    if conflicts(program, x, x.T.copy(), target=UNBANKED) == 0:
        assert layouts(program) == {"S": ""}
    else:
        assert_mended(program, x, x.T.copy())


def test_a_flat_buffer_is_swizzled_too():
    x = numbers(32, 32)
    program = transpose(x, (1024,), "i * 32 + j", "j * 32 + i")
    assert_mended(program, x, x.T.copy())
    assert layouts(program) == {"S": "swizzled in pieces of 4 bytes over 32 rows of 128 bytes"}
    assert "swizzled in pieces" in str(stratir.explain(stratir.build(program, "cuda")))


@every_gpu
def test_a_swizzle_runs_on_every_gpu(target):
    x, y = numbers(32, 32, dtype="float32"), np.zeros((32, 32), "float32")
    banked = target if target == "cuda" else {"kind": target, "shared_memory_banks": 32}
    assert layouts(transpose(x), banked)["S"]
    call(banked, transpose(x), x, y)
    np.testing.assert_array_equal(y, x.T)


@pytest.mark.parametrize("columns", [16, 32, 48, 64, 128])
@pytest.mark.parametrize("as_ramp", [False, True])
def test_vectors_and_asynchronous_copies_stay_whole(columns, as_ramp):
    """Each thread reads 16 bytes of a row of its own, as for ldmatrix."""
    x, pieces = numbers(32, columns, dtype="float16"), columns // 8
    read = "for v in T.vectorized(8): Y[t, c * 8 + v] = S[t, c * 8 + v]"
    program = parse(
        {"X": x, "Y": x},
        f"""
        t = T.launch_thread("threadIdx.x", 32)
        S = T.alloc_buffer({x.shape}, "float16", scope="shared")
        for c in range({pieces}):
            T.ptx_cp_async("float16", S.data, c * 256 + t * 8, X.data, c * 256 + t * 8, 16)
        T.ptx_commit_group()
        T.ptx_wait_group(0)
        for c in range({pieces}):
            {"Y[t, T.Ramp(c * 8, 1, 8)] = S[t, T.Ramp(c * 8, 1, 8)]" if as_ramp else read}
        """,
    )
    assert_mended(program, x, x)
    (kernel,) = _counters.count(program, x, x.copy())
    assert {counter.width for counter in kernel.counters if counter.buffer == "S"} == {16}
    assert "sr_copy_16(&S" in stratir.build(program, "cuda", verify=True).kernels[0].source


@pytest.mark.parametrize("columns", [64, 128, 256])
def test_a_vector_of_two_pieces_moves_as_two(columns):
    """The tile of a tensor core's result: written in pairs, and read in eights that become one store of float16."""
    x = numbers(8, columns, dtype="float32")
    program = parse(
        {"X": x, "Y": x.astype("float16")},
        f"""
        t = T.launch_thread("threadIdx.x", 32)
        S = T.alloc_buffer({x.shape}, "float32", scope="shared")
        for c in range({columns // 8}):
            for v in T.vectorized(2):
                S[t // 4, c * 8 + t % 4 * 2 + v] = X[t // 4, c * 8 + t % 4 * 2 + v]
        for step in range({columns // 32}):
            for v in T.vectorized(8):
                at: T.let = step * 256 + t * 8 + v
                Y[at // {columns}, at % {columns}] = T.Cast("float16", S[at // {columns}, at % {columns}])
        """,
    )
    assert_mended(program, x, x.astype("float16"))
    (kernel,) = _counters.count(program, x, x.astype("float16"))
    assert {counter.width for counter in kernel.counters if counter.kind in ("shared load", "global store")} == {16}
    y = np.zeros(x.shape, "float16")
    call("cuda", program, x, y)
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize("value", ["X[t, v]", "T.async_copy(X[t, v])"])
def test_a_store_of_two_pieces_moves_as_two(value):
    x = numbers(32, 8)
    program = parse(
        {"X": x, "Y": x},
        f"""
        t = T.launch_thread("threadIdx.x", 32)
        S = T.alloc_buffer((32, 8), "int32", scope="shared")
        for v in T.vectorized(8):
            S[t, v] = {value}
        T.ptx_commit_group()
        T.ptx_wait_group(0)
        for i in range(8):
            Y[i * 4 + t // 8, t % 8] = S[i * 4 + t // 8, t % 8]
        """,
    )
    assert_mended(program, x, x)
    (kernel,) = _counters.count(program, x, x.copy())
    assert {counter.width for counter in kernel.counters if counter.kind == "shared store"} == {16}
    stratir.build(program, "cuda", verify=True)


def staged(*lines, shape=(1024,)):
    x = numbers(1024)
    head = f't = T.launch_thread("threadIdx.x", 32)\nS = T.alloc_buffer({shape}, "int32", scope="shared")\n'
    return parse({"X": x, "Y": x}, head + "\n".join(lines)), x


FILL = "for i in range(32): S[i * 32 + t] = X[i * 32 + t]"
COLUMNS = "for i in range(32): Y[i * 32 + t] = S[t * 32 + i]"


def test_two_strides_get_two_exchanges():
    program, x = staged(
        "for i in range(32): S[t * 32 + i] = X[t * 32 + i]",
        "for i in range(32): Y[i * 32 + t] = S[t % 8 * 128 + i // 8 * 32 + i % 8 * 4 + t // 8]",
    )
    i, t = np.divmod(np.arange(1024), 32)
    assert_mended(program, x, x[t % 8 * 128 + i // 8 * 32 + i % 8 * 4 + t // 8])


def test_atomics_and_indices_from_data_go_through_the_layout():
    program, x = staged(FILL, "T.atomic_add(T.address_of(S[X[t] % 1024]), 1)", COLUMNS)
    counted = x.copy()
    np.add.at(counted, x[:32] % 1024, 1)
    assert layouts(program)["S"]
    assert_computes(program, [x], [counted.reshape(32, 32).T.ravel()], ["cuda"])


@pytest.mark.parametrize(
    "lines",
    [
        [FILL, "for i in range(32): Y[i * 32 + t] = S[i * 32 + 31 - t]"],
        [FILL, "for i in range(31): Y[i * 32 + t] = S[t * 31 + i]"],
        [FILL, "for i in range(32): Y[i * 32 + t] = S[i]"],
        [FILL, 'V = T.decl_buffer((32, 32), "int32", data=S.data, scope="shared")', "Y[0] = V[1, 2]", COLUMNS],
        [FILL, 'T.call_extern("int32", "look", S.data)', COLUMNS],
        [FILL, "Y[T.Ramp(t * 4, 1, 4)] = S[T.Ramp(t * 32 + 1, 1, 4)]"],
    ],
    ids=["rows", "an odd stride", "a broadcast", "a view", "a pointer", "a vector that is not aligned"],
)
def test_a_buffer_keeps_its_layout_without_conflicts_or_without_a_proof(lines):
    assert not any(layouts(staged(*lines)[0]).values())


def test_an_authors_padding_stays():
    x = numbers(32, 32)
    program = parse(
        {"X": x, "Y": x},
        """
        S = T.sblock_alloc_buffer((32, 32), "int32", scope="shared")
        for t in T.thread_binding(32, thread="threadIdx.x"):
            for i in range(32):
                with T.sblock():
                    T.sblock_attr({"buffer_dim_align": [[0, 0, 32, 4]]})
                    S[i, t] = X[i, t]
            for i in range(32):
                Y[i, t] = S[t, i]
        """,
    )
    assert layouts(program) == {"S": ""}
    assert stratir.build(program, "cuda").kernels[0].shared_bytes > 4096


@pytest.mark.parametrize(("second", "is_swizzled"), [("U[i * 32 + t]", True), ("U[t * 32 + i]", False)])
def test_a_swizzle_never_costs_a_barrier_where_buffers_take_turns(second, is_swizzled):
    """Where each thread takes over the very bytes that it read, no barrier stands between the two buffers."""
    program, x = staged(
        'U = T.alloc_buffer((1024,), "int32", scope="shared")',
        FILL,
        COLUMNS,
        f"for i in range(32): {second} = Y[i * 32 + t] + 1",
        f"for i in range(32): Y[i * 32 + t] = {second} * 2",
    )
    assert bool(layouts(program)["S"]) == is_swizzled
    swizzled, plain = (stratir.build(program, target).kernels[0] for target in ("cuda", UNBANKED))
    assert (swizzled.shared_bytes, len(swizzled.barriers)) == (4096, len(plain.barriers))
    assert_computes(program, [x], [(x.reshape(32, 32).T.ravel() + 1) * 2], ["cuda"])


def test_a_buffer_of_symbolic_size_is_swizzled_by_its_rows():
    x = numbers(64, 32)
    program = parse(
        {"X": x, "Y": x, "n": "int32"},
        """
        t = T.launch_thread("threadIdx.x", 32)
        S = T.alloc_buffer((n, 32), "int32", scope="shared.dyn")
        for i in range(n):
            S[i, t] = X[i, t]
        for i, j in T.grid(n // 32, 32):
            Y[i * 32 + t, j] = S[i * 32 + t, j]
        """,
    )
    y = np.zeros_like(x)
    (kernel,) = _counters.count(program, x, y, 64)
    assert kernel.bank_conflicts == 0
    call("cuda", program, x, y, 64)
    np.testing.assert_array_equal(y, x)
