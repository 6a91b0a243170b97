import numpy as np
import pytest

import stratir
from lowering import EVERY_KIND, assert_computes, lowered_text, numbers
from scripts import parse_body
from stratir.script import T


def test_what_stands_outside_an_axis_happens_once():
    @T.prim_func
    def main(Y: T.Buffer((3, 4), "int32"), Z: T.Buffer((3,), "int32")):
        for b in T.thread_binding(3, thread="blockIdx.x"):
            count = T.alloc_buffer((1,), "int32", scope="shared")
            count[0] = 0
            ticket = T.atomic_add(T.address_of(Z[b]), 1)
            for y in T.thread_binding(4, thread="threadIdx.y"):
                Y[b, y] += ticket
                for x in T.thread_binding(8, thread="threadIdx.x"):
                    T.atomic_add(T.address_of(count[0]), x + ticket)
            for _ in range(2):
                Z[b] += count[0]

    assert_computes(main, [], [np.full((3, 4), 14, "int32"), np.full(3, 8 + 2 * 4 * 84, "int32")], EVERY_KIND, True)


def test_continue_ends_only_its_own_thread_loop():
    @T.prim_func
    def main(Y: T.Buffer((8,), "int32")):
        for _ in T.thread_binding(1, thread="blockIdx.x"):
            for t in T.thread_binding(8, thread="threadIdx.x"):
                if t % 2 == 0:
                    continue
                Y[t] = 0
            for t in T.thread_binding(2, 10, thread="threadIdx.x"):
                if t == 9:
                    return
                Y[t - 2] += t

    assert_computes(main, [], [np.int32([9, 3, 11, 5, 13, 7, 15, 0])], EVERY_KIND, True)


@pytest.mark.parametrize("tag", ["vthread", "vthread.x"])
def test_virtual_threads_share_fetches_and_barriers(tag):
    @T.prim_func
    def main(X: T.Buffer((5, 32), "int32"), Y: T.Buffer((3, 32), "int32")):
        for v in T.thread_binding(3, thread=tag):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                row = T.alloc_buffer((32,), "int32", scope="shared")
                total = 0
                for k in range(5):
                    row[t] = X[k, t]
                    term = row[31 - t] * v
                    if term > 0:
                        total += term
                Y[v, t] = total

    text = lowered_text(main, "cuda")
    assert (text.count("tvm_storage_sync"), text.count("[k * 32")) == (2, 1)
    x = numbers(5, 32)
    assert_computes(main, [x], [np.outer(np.int32([0, 1, 2]), np.maximum(x, 0).sum(0, "int32")[::-1])], EVERY_KIND)


@pytest.mark.parametrize("outer", ["vthread.x", "threadIdx.y"])
def test_threads_that_take_turns_exchange_values_under_a_condition(outer):
    @T.prim_func
    def main(X: T.Buffer((4, 8), "int32"), Y: T.Buffer((4, 8), "int32")):
        for v in T.thread_binding(4, thread=outer):
            for t in T.thread_binding(8, thread="threadIdx.x"):
                tile = T.alloc_buffer((4, 8), "int32", scope="shared")
                tile[v, t] = X[v, t]
                if tile[v, 0] > 0:
                    tile[v, t] = -t
                    Y[v, t] = tile[3 - v, 7 - t]
                else:
                    steps = 0
                    while steps < v + t:
                        steps += 2
                    Y[v, t] = steps

    x = numbers(4, 8)
    x[:, 0] = [1, -1, 1, 1]
    chosen, lanes = x[:, :1] > 0, np.arange(8)
    wanted = np.where(chosen, np.where(chosen, -lanes, x)[::-1, ::-1], (np.arange(4)[:, None] + lanes + 1) // 2 * 2)
    assert_computes(main, [x], [wanted.astype("int32")], EVERY_KIND, True)


def test_loops_of_one_virtual_axis_are_one_thread():
    @T.prim_func
    def main(X: T.Buffer((2, 8), "int32"), Y: T.Buffer((2, 8), "int32"), Z: T.Buffer((1,), "int32")):
        for t in T.thread_binding(8, thread="threadIdx.x"):
            own = T.alloc_buffer((1,), "int32", scope="local")
            own[0] = 5
            for v in T.thread_binding(2, thread="vthread.x"):
                own[0] += X[v, t]
                T.atomic_add(T.address_of(Z[0]), 1)
            for w in T.thread_binding(2, thread="vthread.x"):
                Y[w, t] = own[0]

    x = numbers(2, 8)
    assert_computes(main, [x], [x + 5, np.int32([23])], EVERY_KIND)


def test_parallel_loops_are_serial_on_a_gpu():
    @T.prim_func
    def main(Y: T.Buffer((2, 4, 3), "int32")):
        for i in T.parallel(2):
            for t in T.thread_binding(4, thread="threadIdx.x"):
                for j in T.parallel(3):
                    Y[i, t, j] = i * 12 + t * 3 + j

    assert "T.parallel" not in lowered_text(main, "cuda")
    assert_computes(main, [], [np.arange(24, dtype="int32").reshape(2, 4, 3)], ("cuda", "cpu"), True)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("A[0] = 1.0", "'A' is written outside all thread loops"),
        (
            """
            for b in T.thread_binding(4, thread="blockIdx.x"):
                for t in T.thread_binding(b + 1, thread="threadIdx.x"):
                    A[b * 4 + t] = 0.0
            """,
            "threadIdx.x must be known when the kernel is launched",
        ),
        (
            """
            for t in T.thread_binding(16, thread="threadIdx.x"):
                for u in T.thread_binding(n, thread="threadIdx.x"):
                    A[t] = 0.0
            """,
            "this one has n and an earlier one has 16",
        ),
        (
            """
            total = 0.0
            for t in T.thread_binding(16, thread="threadIdx.x"):
                total += A[t]
                A[t] = total
            """,
            "'total' is used outside this kernel too",
        ),
    ],
)
def test_what_a_gpu_cannot_run_is_refused(body, message):
    with pytest.raises(stratir.Error, match=message):
        stratir.lower(parse_body(body), "cuda")


def test_a_cpu_refuses_threads_that_would_have_to_wait_in_a_divergent_loop():
    @T.prim_func
    def main(Y: T.Buffer((8,), "int32")):
        for t in T.thread_binding(8, thread="threadIdx.x"):
            line = T.alloc_buffer((8,), "int32", scope="shared")
            for k in range(Y[t]):
                line[t] = k
                Y[t] = line[7]

    with pytest.raises(stratir.Error, match=r"threads of threadIdx.x take turns"):
        stratir.lower(main, "cpu")


def test_a_global_buffer_of_each_thread_may_have_views():
    body = """
    t = T.launch_thread("threadIdx.x", 8)
    square = T.alloc_buffer((4, 4), "int32")
    row = T.decl_buffer((16,), "int32", data=square.data)
    for i in range(16):
        row[i] = X[t, i]
    Y[t] = square[1, 2]
    """
    program = parse_body(body, 'X: T.Buffer((8, 16), "int32"), Y: T.Buffer((8,), "int32")')
    x, y = numbers(8, 16), np.zeros(8, "int32")
    assert_computes(program, [x], [x[:, 6]], EVERY_KIND)
    stratir.build(program, "webgpu")(x, y)
    np.testing.assert_array_equal(y, x[:, 6])
