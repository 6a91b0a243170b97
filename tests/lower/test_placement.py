import numpy as np
import pytest

import stratir
from lowering import EVERY_KIND, allocated_shapes, assert_computes, lowered_text, numbers
from scripts import parse_body
from stratir.script import T

PARAMETERS = 'X: T.Buffer((34,), "int32"), Y: T.Buffer((32,), "int32")'
X = numbers(34)


def with_temporary(body):
    return parse_body('        tmp = T.sblock_alloc_buffer((34,), "int32")' + body, PARAMETERS)


@pytest.mark.parametrize(
    "producer",
    [
        """
            for j in range(10):
                tmp[i * 8 + j] = X[i * 8 + j]""",
        """
            for a, b in T.grid(3, 4):
                if a * 4 + b < 10:
                    tmp[i * 8 + a * 4 + b] = X[i * 8 + a * 4 + b]""",
        """
            for f in range(10):
                tmp[i * 8 + f % 2 * 5 + f // 2] = X[i * 8 + f % 2 * 5 + f // 2]""",
    ],
)
def test_a_halo_that_each_trip_computes_again_shrinks_to_one_trip(producer):
    program = with_temporary(f"""
        for i in range(4):{producer}
            for j in range(8):
                Y[i * 8 + j] = tmp[i * 8 + j] + tmp[i * 8 + j + 2]""")
    assert allocated_shapes(program) == {"tmp": (10,)}
    assert_computes(program, [X], [X[:-2] + X[2:]])


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (
            """
            if i == 0:
                tmp[0] = X[0]
                tmp[1] = X[1]
            tmp[i + 2] = X[i + 2]
            Y[i] = tmp[i] + tmp[i + 2]""",
            X[:-2] + X[2:],
        ),
        (
            """
            tmp[i] = X[i] + T.if_then_else(i > 0, tmp[i - 1], 0)
            Y[i] = tmp[i]""",
            np.cumsum(X[:32], dtype="int32"),
        ),
        (
            """
            if i % 4 == 0:
                tmp[i // 4] = X[i]
            Y[i] = tmp[i // 4]""",
            np.repeat(X[:32:4], 4),
        ),
        (
            """
            for j in range(2):
                tmp[i + j * 2] = X[i + j * 2]
            Y[i] = T.if_then_else(i > 0, tmp[i + 1], 0)""",
            np.int32([0, *X[2:33]]),
        ),
        (
            """
            for j in range(2):
                if i > 0:
                    break
                tmp[j] = X[j]
            Y[i] = tmp[1]""",
            np.full(32, X[1]),
        ),
    ],
)
def test_a_buffer_stays_outside_a_loop_that_carries_its_values(body, wanted):
    program = with_temporary("\n        for i in range(32):" + body)
    text = lowered_text(program)
    assert text.index("alloc_buffer") < text.index("for i")
    assert_computes(program, [X], [wanted])


def test_a_parallel_loop_that_cannot_have_its_own_copies_runs_in_order():
    program = with_temporary("""
        for k in range(2):
            for i in T.parallel(32):
                if k == 0 or X[i] < 100:
                    tmp[0] = X[i]
                Y[i] = tmp[0]""")
    assert "T.parallel" not in lowered_text(program)
    assert_computes(program, [X], [X[:32]])


def test_each_scope_shrinks_to_what_its_owner_touches():
    @T.prim_func
    def main(X: T.Buffer(("n", 4, 64), "int32"), Y: T.Buffer(("n", 4, 64), "int32")):
        n = T.int32()
        own = T.sblock_alloc_buffer((n, 4, 64), "int32", scope="local")
        row = T.sblock_alloc_buffer((n, 4, 64), "int32", scope="warp")
        tile = T.sblock_alloc_buffer((n, 4, 64), "int32", scope="shared")
        unused = T.sblock_alloc_buffer((n,), "int32")
        for b in T.thread_binding(n, thread="blockIdx.x"):
            for y in T.thread_binding(4, thread="threadIdx.y"):
                for x in T.thread_binding(16, thread="threadIdx.x"):
                    for j in range(4):
                        own[b, y, j * 16 + x] = X[b, y, j * 16 + x]
                for x in T.thread_binding(3, 19, thread="threadIdx.x"):
                    for j in range(4):
                        row[b, y, j * 16 + x - 3] = own[b, y, j * 16 + x - 3]
                    for j in range(4):
                        with T.sblock("tile"):
                            T.writes(tile[b, y, j * 16 + x - 3])
                            T.sblock_attr({"buffer_dim_align": [[0, 1, 32, 1]]})
                            tile[b, y, j * 16 + x - 3] = row[b, y, 66 - j * 16 - x]
            for y in T.thread_binding(4, thread="threadIdx.y"):
                for x in T.thread_binding(16, thread="threadIdx.x"):
                    for j in range(4):
                        Y[b, y, x * 4 + j] = tile[b, 3 - y, x * 4 + j]

    assert allocated_shapes(main) == {"own": (1, 1, 4), "row": (1, 1, 64), "tile": (1, 4, 64)}
    assert "strides=(260, 65, 1)" in lowered_text(main)
    x = numbers(3, 4, 64)
    assert_computes(main, [x], [x[:, ::-1, ::-1]], EVERY_KIND)


def test_an_allocation_keeps_the_padding_that_its_author_gave_it():
    @T.prim_func
    def main(X: T.Buffer((2, 8, 8), "int32"), Y: T.Buffer((2, 8, 8), "int32")):
        tile = T.alloc_buffer((2, 8, 9), "int32", scope="shared")
        b = T.launch_thread("blockIdx.x", 2)
        t = T.launch_thread("threadIdx.x", 64)
        tile[b, t // 8, t % 8] = X[b, t // 8, t % 8]
        Y[b, t // 8, t % 8] = tile[b, t % 8, t // 8]

    assert allocated_shapes(main) == {"tile": (1, 8, 9)}
    x = numbers(2, 8, 8)
    assert_computes(main, [x], [x.transpose(0, 2, 1)], EVERY_KIND)


def test_global_buffers_leave_the_kernel_with_the_copies_that_they_need():
    @T.prim_func
    def main(X: T.Buffer((34,), "int32"), Y: T.Buffer((32,), "int32")):
        apart = T.sblock_alloc_buffer((32,), "int32")
        halo = T.sblock_alloc_buffer((34,), "int32")
        for b in T.thread_binding(4, thread="blockIdx.x"):
            for t in T.thread_binding(10, thread="threadIdx.x"):
                pair = T.alloc_buffer((2,), "int32")
                pair[0] = X[b * 8 + t]
                pair[1] = pair[0] * 2
                halo[b * 8 + t] = pair[1]
                if t < 8:
                    apart[b * 8 + t] = halo[b * 8 + t + 2]
                    Y[b * 8 + t] = apart[b * 8 + t]

    assert allocated_shapes(main) == {"apart": (32,), "halo": (4, 10), "pair": (4, 10, 2)}
    assert "alloc_buffer" not in lowered_text(main).split("blockIdx.x")[1]
    assert_computes(main, [X], [X[2:] * 2], EVERY_KIND)


def two_kernels(second, scope="shared"):
    return parse_body(
        f"""
        held = T.alloc_buffer((32,), "int32", scope="{scope}")
        for t in T.thread_binding(32, thread="threadIdx.x"):
            held[t] = X[t]
            Y[t] = held[t]
        for t in T.thread_binding(32, thread="threadIdx.x"):
            {second}
            Y[t] = Y[t] + held[31 - t]
        """,
        PARAMETERS,
    )


def test_two_kernels_may_each_use_one_shared_buffer():
    assert_computes(two_kernels("held[t] = t"), [X], [X[:32] + np.arange(31, -1, -1, dtype="int32")], EVERY_KIND)


@pytest.mark.parametrize("scope", ["shared", "local", "warp"])
@pytest.mark.parametrize("second", ["pass", "if t < 16: held[t] = 0"])
def test_a_value_cannot_pass_to_the_next_kernel(second, scope):
    with pytest.raises(stratir.Error, match=f"earlier kernel launch left in 'held', but {scope}"):
        stratir.lower(two_kernels(second, scope), "cuda")


def test_a_value_cannot_pass_to_the_next_launch_of_one_kernel():
    @T.prim_func
    def main(X: T.Buffer((3, 32), "int32"), Y: T.Buffer((32,), "int32")):
        total = T.sblock_alloc_buffer((32,), "int32", scope="local")
        for k in range(3):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                if k == 0:
                    total[t] = 0
                total[t] += X[k, t]
                Y[t] = total[t]

    with pytest.raises(stratir.Error, match="earlier kernel launch left in 'total'"):
        stratir.lower(main, "cuda")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("Y[i] = X[34]", "read of 'X' is out of bounds: the index is 34"),
        ("if X[i] > 0: Y[-1] = 0", "write to 'Y' is out of bounds: the index is -1"),
        ("Y[i] = X[i + 3]", "'X' is out of bounds: the index reaches 34"),
        ("Y[i - 1] = 0", "'Y' is out of bounds: the index reaches -1"),
    ],
)
def test_an_index_that_is_proven_out_of_bounds_is_refused(statement, message):
    with pytest.raises(stratir.Error, match=message):
        stratir.lower(parse_body(f"for i in range(32):\n    {statement}", PARAMETERS))


@pytest.mark.parametrize(
    ("value", "message"),
    [("X[i] % 0", "division by zero"), ("X[i] // (4 // 8)", "division by zero"), ("X[i] << 32", "int32 by 32 bits")],
)
def test_a_constant_operand_without_a_result_is_refused(value, message):
    with pytest.raises(stratir.Error, match=message):
        stratir.lower(parse_body(f"for i in range(32):\n    Y[i] = {value}", PARAMETERS))


def test_an_index_that_is_never_reached_is_not_refused():
    body = "for i in range(32):\n    Y[i] = T.if_then_else(i > 40, X[99], T.if_then_else(i > 0, X[i - 1], 0))"
    assert_computes(parse_body(body, PARAMETERS), [X], [np.int32([0, *X[:31]])])
