"""topi.nn"""

from collections.abc import Sequence
from typing import Any

from stratir import te
from stratir._core import _error
from stratir.compat._topi import axis_of, cast, common_extent, reshape
from stratir.compat._topi_utils import prod, simplify
from stratir.script import T
from stratir.te import Tensor
from stratir.te._operations import broadcast_shape, elementwise

__all__ = ["batch_matmul", "dense", "flatten", "leaky_relu", "log_softmax", "pad", "relu", "softmax"]


def relu(x: Tensor) -> Any:
    return elementwise(lambda value: T.max(value, cast(0, x.dtype)), "compute", x)


def leaky_relu(x: Tensor, alpha: float) -> Any:
    return elementwise(lambda value: T.Select(value > 0, value, value * cast(alpha, x.dtype)), "compute", x)


def flatten(data: Tensor) -> Any:
    return reshape(data, [data.shape[0], prod(data.shape[1:])])


def pad(
    data: Tensor,
    pad_before: Sequence[Any],
    pad_after: Sequence[Any] | None = None,
    pad_value: Any = 0.0,
    name: str = "PadInput",
    attrs: dict[str, Any] | None = None,
) -> Any:
    pad_after = pad_after or pad_before
    if not len(pad_before) == len(pad_after) == data.ndim:
        raise _error(f"'{data.name}' has {data.ndim} axes, and needs a width before and after each")
    axes = list(zip(data.shape, pad_before, pad_after, strict=True))

    def element(*at: Any) -> Any:
        inside = []
        for index, (extent, before, after) in zip(at, axes, strict=True):
            if before != 0 or after != 0:
                inside += [index >= before, index < extent + before]
        value = data(*(index - before for index, before in zip(at, pad_before, strict=True)))
        return T.if_then_else(T.all(*inside), value, cast(pad_value, data.dtype)) if inside else value

    shape = [simplify(extent + before + after) for extent, before, after in axes]
    return te.compute(shape, element, name, "injective,pad", attrs)


def _softmax_parts(x: Tensor, axis: int) -> tuple[Any, Any, Any, Any]:
    """The maximum along the axis, the exponentials, their sum, and what drops that axis from indices."""

    def others(at: Sequence[Any]) -> list[Any]:
        return [*at[:axis], *at[axis + 1 :]]

    def along(reducer: Any, source: Tensor, name: str) -> Any:
        k = te.reduce_axis((0, x.shape[axis]), "k")
        return te.compute(others(x.shape), lambda *at: reducer(source(*at[:axis], k, *at[axis:]), k), name)

    peak = along(te.max, x, "T_softmax_maxelem")
    exponentials = te.compute(x.shape, lambda *at: T.exp(x(*at) - peak(*others(at))), "T_softmax_exp")
    return peak, exponentials, along(te.sum, exponentials, "T_softmax_expsum"), others


def softmax(x: Tensor, axis: int = -1) -> Any:
    place = axis_of(axis, x.ndim)
    _, exponentials, total, others = _softmax_parts(x, place)
    return te.compute(
        x.shape, lambda *at: exponentials(*at) / total(*others(at)), "T_softmax_norm", "softmax_output", {"axis": place}
    )


def log_softmax(x: Tensor, axis: int = -1) -> Any:
    place = axis_of(axis, x.ndim)
    peak, _, total, others = _softmax_parts(x, place)
    return te.compute(
        x.shape,
        lambda *at: x(*at) - peak(*others(at)) - T.log(total(*others(at))),
        tag="log_softmax_output",
        attrs={"axis": place},
    )


def dense(data: Tensor, weight: Tensor, bias: Tensor | None = None, out_dtype: str | None = None) -> Any:
    """`data` times the transpose of `weight`, plus `bias`."""
    if data.ndim < 1 or weight.ndim != 2:
        raise _error("dense takes data of (..., inputs), and weights of (outputs, inputs)")
    dtype = out_dtype or data.dtype
    k = te.reduce_axis((0, common_extent(data.shape[-1], weight.shape[1])), "k")
    shape = [*data.shape[:-1], weight.shape[0]]
    product = te.compute(
        shape,
        lambda *at: te.sum(data(*at[:-1], k).astype(dtype) * weight(at[-1], k).astype(dtype), k),
        "T_matmul_NT",
        "dense",
    )
    if bias is None:
        return product
    common_extent(weight.shape[0], *bias.shape, what="the outputs of the weights and the bias")
    return te.compute(shape, lambda *at: product(*at) + bias(at[-1]).astype(dtype), tag="broadcast")


def batch_matmul(
    tensor_a: Tensor,
    tensor_b: Tensor,
    oshape: object = None,
    out_dtype: str | None = None,
    transpose_a: bool = False,
    transpose_b: bool = True,
) -> Any:
    """For each item of the batch, `tensor_a` times the transpose of `tensor_b`, unless the flags say otherwise."""
    if tensor_a.ndim != 3 or tensor_b.ndim != 3:
        raise _error("batch_matmul takes two tensors of three axes")
    dtype = out_dtype or tensor_a.dtype
    rows, depth = tensor_a.shape[:0:-1] if transpose_a else tensor_a.shape[1:]
    other_depth, columns = tensor_b.shape[:0:-1] if transpose_b else tensor_b.shape[1:]
    k = te.reduce_axis((0, common_extent(depth, other_depth)), "k")
    batch = broadcast_shape([tensor_a.shape[:1], tensor_b.shape[:1]])

    def element(b: Any, i: Any, j: Any) -> Any:
        places = (tensor_a, (k, i) if transpose_a else (i, k)), (tensor_b, (j, k) if transpose_b else (k, j))
        left, right = (x(0 if x.shape[0] == 1 else b, *at).astype(dtype) for x, at in places)
        return te.sum(left * right, k)

    name = f"T_batch_matmul_{'NT'[bool(transpose_a)]}{'NT'[bool(transpose_b)]}"
    return te.compute([*batch, rows, columns], element, name, "batch_matmul")
