"""topi.testing: what the operators should give, in NumPy."""

from typing import Any

import numpy as np

__all__ = ["batch_matmul", "log_softmax_python", "softmax_python"]


def log_softmax_python(a_np: Any, axis: int = 1) -> Any:
    shifted = a_np - a_np.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax_python(a_np: Any, axis: int = 1) -> Any:
    return np.exp(log_softmax_python(a_np, axis))


def batch_matmul(x: Any, y: Any, out_dtype: Any = None, trans_x: bool = False, trans_y: bool = True) -> Any:
    x, y = (operand.astype(out_dtype or x.dtype) for operand in (x, y))
    return (x.swapaxes(1, 2) if trans_x else x) @ (y.swapaxes(1, 2) if trans_y else y)
