import textwrap

import numpy as np
import pytest

import stratir
from lowering import assert_computes, lowered_text, numbers
from scripts import parse_body
from stratir import _sim, te
from stratir.script import T

PARAMETERS = 'X: T.Buffer((40,), "int32"), n: T.int32, Y: T.Buffer((40,), "int32")'

WIDENED = {
    "binding": "x: T.let = X[i] * 2\nY[i] = x + x",
    "mutable scalar": "x = X[i]\nif x > 0:\n    x = x * 3\nY[i] = x",
    "allocation": 'p = T.alloc_buffer((2,), "int32", scope="local")\np[0] = X[i]\np[1] = v\nY[i] = p[0] * p[1]',
    "tail": "if i < n:\n    Y[i] = X[i] + X[n - 1]",
    "both branches": "if X[i] > 0:\n    Y[i] = 100 // X[i]\nelse:\n    Y[i] = -1",
    "guarded load": "Y[i] = T.if_then_else(1 <= i and i < n, X[i - 1], 0)",
    "guard by and": "Y[i] = T.Select(i > 2 and X[i - 3] > 0, 1, 0)",
    "guarded scalar": "Y[i] = T.if_then_else(X[i] > 99, X[n + 99], 1)",
    "gather": "Y[i] = X[X[i] % 40]",
    "reversed": "Y[39 - i] = X[i]",
    "inner loop": "for k in range(3):\n    Y[i] = Y[i] * 2 + X[k]",
    "reads ahead": "Y[i] = Y[i + 1] + X[i]",
}
IN_ORDER = {
    "reads behind": "Y[i + 1] = Y[i] + X[i]",
    "one cell": "Y[0] = Y[0] * 2 + X[i]",
    "scatter": "Y[X[i] % 4] += 1",
    "later statement": "Y[i] = X[i]\nX[i + 1] = v",
    "across an inner loop": "for k in range(2):\n    Y[i + k] = Y[i + k] * 2 + v",
    "uneven inner loop": "for k in range(v):\n    Y[i] += k",
    "while": "x = X[i]\nwhile x > 0:\n    x -= 7\nY[i] = x",
    "continue": "if X[i] > 0:\n    continue\nY[i] = 0",
    "atomic": "T.atomic_add(T.address_of(Y[v % 2]), X[i])",
}


def as_written(program, *inputs):
    y = np.full(40, 7, "int32")
    _sim.run(program, np.copy(inputs[0]), *inputs[1:], y)
    return y


@pytest.mark.parametrize("name", [*WIDENED, *IN_ORDER])
def test_a_vector_loop_does_what_a_serial_one_does(name):
    body = textwrap.indent({**WIDENED, **IN_ORDER}[name], " " * 12)
    text = """for _ in T.thread_binding(1, thread="blockIdx.x"):
    for o in range(4):
        for v in {}(8):
            i = T.meta_var(o * 8 + v)\n"""
    vector, serial = (parse_body(text.format(kind) + body, PARAMETERS) for kind in ("T.vectorized", "T.serial"))
    x = numbers(40)
    assert_computes(vector, [x, 27], [as_written(serial, x, 27)], ("cpu", "cuda"), compiled=name in WIDENED)
    assert ("T.Ramp" in lowered_text(vector, "cpu")) == (name in WIDENED)


def test_what_a_condition_has_read_needs_no_mask():
    @T.prim_func
    def main(X: T.Buffer((16,), "float32"), Y: T.Buffer((16,), "int32")):
        for i in T.vectorized(16):
            Y[i] = T.Select(X[i] < 1.0 or X[i] >= 1.0, 1, 0)

    x = numbers(16, dtype="float32")
    x[3] = np.nan
    assert "predicate" not in lowered_text(main, "cpu")
    assert_computes(main, [x], [(~np.isnan(x)).astype("int32")], compiled=True)


@pytest.mark.parametrize("extent", ["n", "T.min(n, 6)"])
@pytest.mark.parametrize("n", [0, 3, 37])
def test_symbolic_extents(extent, n):
    program = parse_body(f"for v in T.vectorized(2, {extent} + 2):\n    Y[v] = X[v] + v", PARAMETERS)
    x = numbers(40)
    assert "T.Ramp" in lowered_text(program, "cpu")
    assert_computes(program, [x, n], [as_written(program, x, n)])


def test_nested_vector_loops_and_buffers_of_vectors():
    @T.prim_func
    def main(X: T.Buffer((2, 3), "int32x4"), Y: T.Buffer((4, 6), "int32")):
        held = T.alloc_buffer((2, 3), "int32x4")
        for i in T.vectorized(2):
            held[i, 0:3] = X[i, T.Ramp(2, -1, 3)]
        flat = T.decl_buffer((4, 6), "int32", data=held.data)
        for i in T.vectorized(4):
            for j in T.vectorized(6):
                Y[i, j] = flat[i, j]

    x = numbers(2, 3, 4)
    assert_computes(main, [x], [x[:, ::-1].reshape(4, 6)], compiled=True)


def test_a_buffer_of_more_than_two_billion_elements_gets_wide_indices():
    @T.prim_func
    def main(X: T.Buffer((70000, 70000), "int8")):
        for i in range(70000):
            X[i, i] = 1

    assert 'T.Cast("int64", i) * T.int64(70001)' in lowered_text(main, "cpu")


@pytest.mark.parametrize(
    ("loop", "stores", "is_marked"),
    [
        ("T.unroll(4)", 4, False),
        ("T.unroll(1000)", 1, True),
        ("T.unroll(10**9)", 1, False),
        ("T.unroll(n)", 1, False),
        ('T.serial(4, annotations={"pragma_auto_unroll_max_step": 4})', 4, False),
        ('T.serial(5, annotations={"pragma_auto_unroll_max_step": 4})', 1, False),
        ('T.serial(4, annotations={"pragma_auto_unroll_max_step": 4, "pragma_unroll_explicit": 0})', 1, True),
    ],
)
def test_unrolling_follows_the_pragmas_within_limits(loop, stores, is_marked):
    text = lowered_text(parse_body(f"for i in {loop}:\n    Y[i % 40] = i", PARAMETERS), "cpu")
    assert (text.count("Y["), "T.unroll" in text) == (stores, is_marked)


def tiled_matmul(size, has_tile, lanes):
    a, b = te.placeholder((size, size), "int32", "A"), te.placeholder((size, size), "int32", "B")
    k = te.reduce_axis((0, size), "k")
    c = te.compute((size, size), lambda i, j: te.sum(a[i, k] * b[k, j], k), "C")
    schedule = stratir.Schedule(te.create_prim_func([a, b, c]))
    block = schedule.get_block("C")
    i, j, k = schedule.get_loops(block)
    (i0, i1, i2), (j0, j1) = schedule.split(i, [None, 2, 4]), schedule.split(j, [None, lanes])
    k0, k1 = schedule.split(k, [None, 2])
    schedule.reorder(i0, j0, i1, k0, k1, i2, j1)
    if has_tile:
        copy = schedule.cache_write(block, 0, "local")
        schedule.reverse_compute_at(copy, i1)
        schedule.vectorize(schedule.get_loops(copy)[-1])
    schedule.vectorize(j1)
    schedule.unroll(i2)
    schedule.unroll(k1)
    schedule.parallel(schedule.fuse(i0, j0))
    return schedule.mod


@pytest.mark.parametrize("has_tile", [False, True])
@pytest.mark.parametrize(("size", "lanes"), [(27, 16), (19, 8), (58, 32)])
def test_constant_ragged_edges_need_no_masks(size, lanes, has_tile):
    program = tiled_matmul(size, has_tile, lanes)
    assert "predicate" not in lowered_text(program, "cpu")
    a, b = numbers(2, size, size)
    assert_computes(program, [a, b], [a @ b], compiled=size == 27)


@pytest.mark.parametrize("has_tile", [False, True])
def test_symbolic_ragged_edges(has_tile):
    program = tiled_matmul(te.var("n"), has_tile, 8)
    for size in (1, 8, 13, 23):
        a, b = numbers(2, size, size)
        assert_computes(program, [a, b], [a @ b], compiled=size == 13)


def test_an_unrolled_loop_reads_its_start_once():
    body = "Y[0] = 1\nfor i in T.unroll(Y[0], Y[0] + 2):\n    Y[0] += 5\n    Y[i] = i"
    assert_computes(
        parse_body(body, 'Y: T.Buffer((4,), "int32")'), [], [np.array([11, 1, 2, 7], "int32")], compiled=True
    )
