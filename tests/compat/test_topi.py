"""topi's operators against NumPy."""

import numpy as np
import pytest
import tvm
from tvm import te, topi

import stratir

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 3, 4), "float32")
TIES = np.array([[1, 3, 3, 0], [2, 2, 2, 2], [-np.inf] * 4], "float32")


CASES = {
    "broadcast": (lambda a, b: topi.maximum(a, topi.sum(b, 0)) / 2, np.maximum(X, Y.sum(0)) / 2),
    "math": (lambda a, b: topi.sigmoid(topi.negative(a)) * topi.sign(b), np.sign(Y) / (1 + np.exp(X))),
    "cast": (lambda a, b: topi.cast(topi.greater(a, b), "int8"), (X > Y).astype("int8")),
    "floor_mod": (lambda a, b: topi.floor_mod(a, 0.75), X % 0.75),
    "where": (lambda a, b: topi.where(topi.less(a, 0), b, topi.clip(a, 0, 1)), np.where(X < 0, Y, X.clip(0, 1))),
    "sum_all": (lambda a, b: topi.sum(topi.elemwise_sum([a, b])), (X + Y).sum()),
    "min": (lambda a, b: topi.min(a, axis=-1, keepdims=True), X.min(-1, keepdims=True)),
    "prod": (lambda a, b: topi.prod(a, axis=(0,)), X.prod(0)),
    "any": (lambda a, b: topi.any(topi.greater(a, 1), 1), (X > 1).any(1)),
    "argmin": (lambda a, b: topi.argmin(a), X.argmin().astype("int32")),
    "reshape": (
        lambda a, b: topi.transpose(topi.reshape(a, (2, -1, 3)), (2, 0, 1)),
        X.reshape(2, 2, 3).transpose(2, 0, 1),
    ),
    "dims": (lambda a, b: topi.squeeze(topi.expand_dims(a, 1, 2), 2), X[:, None]),
    "broadcast_to": (lambda a, b: topi.broadcast_to(a, (2, 3, 4)), np.stack([X, X])),
    "concatenate": (lambda a, b: topi.concatenate([a, b, topi.full_like(a, 1)], 1), np.hstack([X, Y, X * 0 + 1])),
    "matmul": (lambda a, b: topi.matmul(a, b, transp_a=True), X.T @ Y),
    "dense": (lambda a, b: topi.nn.relu(topi.nn.dense(a, b, topi.max(a, 1))), np.maximum(X @ Y.T + X.max(1), 0)),
    "batch_matmul": (
        lambda a, b: topi.nn.batch_matmul(topi.expand_dims(a, 0), topi.expand_dims(b, 0)),
        topi.testing.batch_matmul(X[None], Y[None]),
    ),
    "batch_matmul_transposed": (
        lambda a, b: topi.nn.batch_matmul(
            topi.expand_dims(a, 0), topi.broadcast_to(b, (2, 3, 4)), None, None, True, False
        ),
        np.stack([X.T @ Y] * 2),
    ),
    "where_nonzero": (lambda a, b: topi.where(topi.cast(a, "int32"), a, b), np.where(X.astype("int32"), X, Y)),
    "numpy_axis": (lambda a, b: topi.sum(a, np.int64(1)), X.sum(1)),
    "pad": (lambda a, b: topi.nn.pad(a, (1, 0), (0, 2), 5), np.pad(X, ((1, 0), (0, 2)), constant_values=5)),
    "softmax": (lambda a, b: topi.nn.softmax(a, axis=0), topi.testing.softmax_python(X, 0)),
    "log_softmax": (lambda a, b: topi.nn.log_softmax(a), topi.testing.log_softmax_python(X)),
}


@pytest.mark.parametrize("target", ["llvm", "cuda"])
@pytest.mark.parametrize("name", CASES)
def test_an_operator_under_its_default_schedule(name, target):
    operator, expected = CASES[name]
    a, b = te.placeholder((3, 4), name="a"), te.placeholder((3, 4), name="b")
    c = operator(a, b)
    result = np.zeros(topi.utils.get_const_tuple(c.shape), c.dtype)
    lowered = tvm.lower(topi.testing.get_injective_schedule(target)(c), [a, b, c])
    stratir.build(lowered, target, device="sim")(X, Y, result)
    assert result.dtype == expected.dtype
    tvm.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("last", "expected"), [(False, [1, 0, 0]), (True, [2, 3, 3])])
def test_argmax_breaks_ties_as_asked(last, expected):
    a = te.placeholder((3, 4))
    b = topi.argmax(a, 1, select_last_index=last)
    result = np.zeros(3, "int32")
    tvm.build(topi.cuda.schedule_reduce(b), [a, b], "cuda")(TIES, result)
    assert result.tolist() == expected


def test_argmax_can_be_factored():
    a = te.placeholder((3, 4), name="a")
    sch = tvm.tir.Schedule(te.create_prim_func([a, topi.argmax(a, 1)]))
    _, inner = sch.split(sch.get_loops("a_red_temp")[1], [None, 3])
    sch.rfactor(inner, 1)
    result = np.zeros(3, "int32")
    tvm.build(sch.mod, "llvm")(TIES, result)
    assert result.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda a: topi.reshape(a, (5,)), "12 elements"),
        (lambda a: topi.sum(a, 2), "axis 2"),
        (lambda a: topi.matmul(a, a), "4 against 3"),
        (lambda a: topi.transpose(a, (0, 0)), "not an order"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(mistake, words):
    with pytest.raises(stratir.Error, match=words):
        mistake(te.placeholder((3, 4)))


@pytest.mark.parametrize(
    ("operator", "shapes", "message"),
    [
        (lambda *parts: topi.concatenate(parts), [(2, 3), (2, 4)], "not joined differ: 3 against 4"),
        (lambda *parts: topi.concatenate(parts), [(2, 3), (2,)], "one number of axes"),
        (topi.nn.batch_matmul, [(2, 3, 4), (3, 3, 4)], "do not broadcast"),
        (topi.nn.batch_matmul, [(3, 4), (3, 4)], "three axes"),
        (topi.nn.dense, [(2, 3), (4, 3), (9,)], "bias differ: 4 against 9"),
    ],
)
def test_shapes_that_disagree_are_refused(operator, shapes, message):
    with pytest.raises(stratir.Error, match=message):
        operator(*map(te.placeholder, shapes))
