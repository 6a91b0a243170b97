"""JAX's arrays as arguments. `make test-frameworks` has what these need."""

import numpy as np
import pytest

import stratir
from stratir import te

jax = pytest.importorskip("jax")


def doubling(dtype):
    x = te.placeholder((te.var("n"),), dtype, name="X")
    return stratir.build(te.create_prim_func([x, te.compute(x.shape, lambda i: x[i] + x[i], name="Y")]))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
def test_an_array_is_read_and_a_result_goes_back(dtype):
    x, y = jax.numpy.arange(5).astype(dtype), stratir.empty(5, dtype)
    doubling(dtype)(x, y)
    assert (jax.numpy.from_dlpack(y) == x * 2).all()


def test_an_array_is_never_written():
    y = jax.numpy.zeros(5)
    for output in (y, stratir.from_dlpack(y)):
        with pytest.raises(stratir.Error, match=r"'Y'.*read-only"):
            doubling("float32")(np.ones(5, "float32"), output)
    assert (y == 0).all()


def test_a_module_is_called_under_jit_through_a_callback():
    module = doubling("float32")

    def double(x):
        y = np.empty(x.shape, x.dtype)
        module(x, y)
        return y

    x = jax.numpy.arange(5.0)
    assert (jax.jit(lambda x: jax.pure_callback(double, x, x) + 1)(x) == x * 2 + 1).all()
    with pytest.raises(stratir.Error, match="'X'"):
        jax.jit(double)(x)
