"""Tensors, and the functions that `create_prim_func` makes of them."""

import numpy as np
import pytest

import stratir
from stratir import _core, te
from stratir.script import T

RNG = np.random.default_rng(0)


def run(tensors, *inputs, shapes=None):
    results = tensors[len(inputs) :]
    outputs = [np.zeros(shapes or [int(n) for n in x.shape], x.dtype) for x in results]
    stratir.build(te.create_prim_func(tensors), device="sim")(*inputs, *outputs)
    return outputs[0] if len(outputs) == 1 else outputs


def argmax():
    def combine(x, y):
        return T.Select(x[1] >= y[1], x[0], y[0]), T.Select(x[1] >= y[1], x[1], y[1])

    return te.comm_reducer(combine, lambda index, value: (te.const(-1, index), te.min_value(value)))


def test_a_function_has_the_blocks_and_names_that_tvm_prints():
    a, b = te.placeholder((8, 4), name="A"), te.placeholder((4, 6), name="B")
    k = te.reduce_axis((0, 4), "k")
    c = te.compute((8, 6), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), attrs={"note": 1})
    d = te.compute((8, 6), lambda *at: c(*at) + 1)

    @T.prim_func
    def main(A: T.Buffer((8, 4)), B: T.Buffer((4, 6)), D: T.Buffer((8, 6))):
        T.func_attr({"tirx.noalias": True})
        C = T.sblock_alloc_buffer((8, 6))
        for i, j, k in T.grid(8, 6, 4):
            with T.sblock("compute"):
                v_i, v_j, v_k = T.axis.remap("SSR", [i, j, k])
                T.sblock_attr({"note": 1})
                with T.init():
                    C[v_i, v_j] = T.float32(0)
                C[v_i, v_j] = C[v_i, v_j] + A[v_i, v_k] * B[v_k, v_j]
        for i0, i1 in T.grid(8, 6):
            with T.sblock("compute_1"):
                v_i0, v_i1 = T.axis.remap("SS", [i0, i1])
                D[v_i0, v_i1] = C[v_i0, v_i1] + T.float32(1)

    function = te.create_prim_func([a, b, d])
    assert _core._first_difference(function, main, False, False) is None
    assert 'T.sblock("compute_1")' in function.script()
    assert "v_i0, v_i1 = " in function.script()


def test_the_function_can_be_scheduled():
    a = te.placeholder((10,), name="A")
    b = te.compute((10,), lambda i: a[i] * 2, name="B")
    schedule = stratir.Schedule(te.create_prim_func([a, b]))
    schedule.vectorize(schedule.split(schedule.get_loops("B")[0], [None, 4])[1])
    x, y = RNG.random(10, "float32"), np.zeros(10, "float32")
    stratir.build(schedule.mod)(x, y)
    np.testing.assert_array_equal(y, x * 2)


def test_several_outputs_and_a_reducer_of_pairs():
    a = te.placeholder((5, 9))
    doubled, negated = te.compute((5, 9), lambda i, j: (a[i, j] * 2, -a[i][j]))
    k = te.reduce_axis((0, 9))
    place, peak = te.compute((5,), lambda i: argmax()((k, doubled[i, k] + negated[i, k] * 3), axis=k))
    x = RNG.random((5, 9), "float32")
    places, peaks = run([a, place, peak], x)
    np.testing.assert_array_equal(places, x.argmin(1))
    np.testing.assert_allclose(peaks, -x.min(1), rtol=1e-5)


def test_a_reduction_with_a_condition_an_initial_value_and_a_symbolic_size():
    n = te.var("n")
    a = te.placeholder((n,), "int32")
    k = te.reduce_axis((1, n))
    total = te.compute((), lambda: te.sum(a[k], axis=k, where=a[k] > 0, init=100))
    assert run([a, total], np.array([7, 1, -2, 3], "int32")) == 104


def test_bounds_of_a_reduction_may_be_read_from_a_tensor():
    starts, values = te.placeholder((4,), "int32"), te.placeholder((6,), "int32")

    def row_sum(i):
        k = te.reduce_axis((starts[i], starts[i + 1]))
        return te.sum(values[k], k)

    sums = te.compute((3,), row_sum)
    inputs = np.array([0, 2, 2, 6], "int32"), np.arange(6, dtype="int32")
    assert run([starts, values, sums], *inputs).tolist() == [1, 0, 14]
    schedule = te.create_schedule(sums.op)
    schedule[sums].split(sums.op.axis[0], factor=2)
    result = np.zeros(3, "int32")
    stratir.build(te.create_prim_func([starts, values, sums], schedule=schedule), device="sim")(*inputs, result)
    assert result.tolist() == [1, 0, 14]


def test_arithmetic_on_whole_tensors_broadcasts():
    a, b = te.placeholder((3, 1)), te.placeholder((4,))
    x, y = RNG.random((3, 1), "float32"), RNG.random(4, "float32")
    np.testing.assert_allclose(run([a, b, (2 - a) * b / 4], x, y), (2 - x) * y / 4, rtol=1e-6)


def test_an_expression_keeps_its_tensor_alive():
    a = te.placeholder((4,))
    b = te.compute((4,), lambda i: te.compute((4,), lambda j: te.exp(a[j]))[i] + te.max(a[i], 0.5))
    x = RNG.random(4, "float32")
    np.testing.assert_allclose(run([a, b], x), np.exp(x) + np.maximum(x, 0.5), rtol=1e-5)


def test_a_long_chain_of_operations():
    last = first = te.placeholder((2,), "int32")
    for _ in range(1500):
        last = last + 1
    assert te.create_prim_func([first, last]).script().count("T.sblock(") > 1500


def test_expressions_work_in_dicts_and_conditions():
    n, m = te.var("n"), te.var("n")
    assert {n: 1, m: 2}[n] == 1
    assert n + 1 == n + 1
    assert n != m
    assert te.placeholder((4, n)).shape == [4, n]
    assert n not in ["n", None, 3]


A = te.placeholder((4, 4), name="A")
K = te.reduce_axis((0, 4), "k")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: te.compute((4,), lambda i: A[i]), "'A' has 2 axes"),
        (lambda: te.compute((4,), lambda i, j: A[i, j]), "takes 2 indices"),
        (lambda: te.compute((4,), lambda i: te.sum(A[i, K], K) + 1), "whole body"),
        (lambda: te.compute((4,), lambda i: te.sum(A[i, K], [K, K])), "name it once"),
        (lambda: te.compute((4,), lambda i: A[i, 0] if i > 1 else 0), "te.if_then_else"),
        (lambda: te.compute((4,), lambda i: A[i / 2, 0]), "use '//'"),
        (lambda: te.compute((4,), lambda i: None), "expected an expression"),
        (lambda: te.placeholder((-1,)), "not negative"),
        (lambda: te.placeholder((2.5,)), "must be an integer"),
        (lambda: te.placeholder((2,), "float33"), "float33"),
        (lambda: A + te.placeholder((3,)), "do not broadcast"),
        (lambda: te.create_prim_func([A + 1]), "'A' is read, and is not an argument"),
        (lambda: te.create_prim_func([A, A]), "twice"),
    ],
)
def test_a_mistake_is_refused_with_its_line(mistake, words):
    with pytest.raises(stratir.Error, match=words) as refusal:
        mistake()
    assert "test_tensor_expressions.py:" in str(refusal.value)


def test_an_element_without_terms_gets_the_start():
    starts, x = te.placeholder((5,), "int32", "starts"), te.placeholder((4,), "int32", "X")

    def row(i):
        k = te.reduce_axis((starts[i], starts[i + 1]), "k")
        return te.sum(x[k], axis=k, init=7)

    def triangle(i):
        j = te.reduce_axis((0, i), "j")
        k = te.reduce_axis((0, j), "k")
        return te.sum(x[k], axis=[j, k], init=7)

    tensors = [starts, x, te.compute((4,), row), te.compute((4,), triangle)]
    rows, triangles = run(tensors, np.array([0, 2, 2, 4, 4], "int32"), np.array([1, 2, 3, 4], "int32"))
    assert rows.tolist() == [10, 7, 14, 7]
    assert triangles.tolist() == [7, 7, 8, 11]
