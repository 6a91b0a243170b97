"""topi: operators on whole tensors. The tensors and their axes have the names that TVM gives them."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from stratir import te
from stratir._core import _analyze, _as_expr, _error
from stratir.compat._topi_utils import prod as product
from stratir.compat._topi_utils import ravel_index, unravel_index
from stratir.script import T
from stratir.te import Tensor
from stratir.te._axes import as_shape
from stratir.te._operations import broadcast_element, broadcast_shape, elementwise, is_constant

OPERATORS: dict[str, Any] = {}


def _export(function: Callable[..., Any]) -> Callable[..., Any]:
    OPERATORS[function.__name__] = function
    return function


def named_compute(shape: Sequence[Any], element: Callable[..., Any], name: str, tag: str = "injective") -> Any:
    return te.compute(shape, lambda *at: element(at), name, tag, varargs_names=[f"ax{i}" for i in range(len(shape))])


def axis_of(axis: Any, rank: int) -> int:
    if not -rank <= int(axis) < rank:
        raise _error(f"axis {axis} is outside a tensor of {rank} axes")
    return int(axis) % rank


def _axes_of(axis: Any, rank: int) -> list[int]:
    return sorted({axis_of(item, rank) for item in (axis if isinstance(axis, list | tuple) else [axis])})


def _broadcasting(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    return lambda *operands: elementwise(lambda *values: function(*map(_as_expr, values)), name, *operands)


def _is_float(value: Any) -> bool:
    return "float" in value.dtype


_UNARY = """
    abs acos acosh asin asinh atan atanh ceil cos cosh erf exp floor isfinite isinf isnan log log2 log10 round rsqrt
    sigmoid sin sinh sqrt tan tanh trunc bitwise_not
""".split()  # noqa: SIM905
_OTHER_UNARY: dict[str, Callable[..., Any]] = {
    "identity": operator.pos,
    "negative": operator.neg,
    "logical_not": T.Not,
    "sign": lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
}
_BINARY: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": T.div,
    "floor_divide": lambda a, b: T.floor(a / b) if _is_float(a) or _is_float(b) else a // b,
    "mod": lambda a, b: T.fmod(a, b) if _is_float(a) or _is_float(b) else T.truncmod(a, b),
    "floor_mod": lambda a, b: a - T.floor(a / b) * b if _is_float(a) or _is_float(b) else a % b,
    "maximum": T.max,
    "minimum": T.min,
    "power": T.pow,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "greater": operator.gt,
    "less": operator.lt,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "greater_equal": operator.ge,
    "less_equal": operator.le,
    "logical_and": T.And,
    "logical_or": T.Or,
    "logical_xor": operator.ne,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "where": lambda test, a, b: T.Select(test.astype("bool"), a, b),
}
OPERATORS |= {name: _broadcasting(getattr(T, name), "compute") for name in _UNARY}
OPERATORS |= {name: _broadcasting(function, "compute") for name, function in _OTHER_UNARY.items()}
OPERATORS |= {name: _broadcasting(function, f"T_{name}") for name, function in _BINARY.items()}


@_export
def cast(x: Any, dtype: object, span: object = None) -> Any:
    return elementwise(lambda value: _as_expr(value).astype(dtype), "compute", x)


@_export
def reinterpret(x: Any, dtype: object) -> Any:
    return elementwise(lambda value: T.reinterpret(dtype, value), "tensor", x)


@_export
def clip(x: Tensor, a_min: Any, a_max: Any) -> Any:
    low, high = cast(a_min, x.dtype), cast(a_max, x.dtype)
    return elementwise(lambda value: T.max(T.min(value, high), low), "compute", x)


@_export
def elemwise_sum(xs: Sequence[Tensor]) -> Any:
    return elementwise(lambda first, *rest: sum(rest, first), "T_elemwise_sum", *xs)


@_export
def full(shape: Any, dtype: object, fill_value: Any) -> Any:
    return named_compute(as_shape(shape), lambda at: cast(fill_value, dtype), "T_full", "elemwise")


@_export
def full_like(x: Tensor, fill_value: Any) -> Any:
    return full(x.shape, x.dtype, fill_value)


@_export
def broadcast_to(data: Tensor, shape: Any) -> Any:
    extents = as_shape(shape)
    if broadcast_shape([data.shape, extents]) != extents and all(map(is_constant, [*data.shape, *extents])):
        raise _error(f"the shape {tuple(data.shape)} does not broadcast to {tuple(extents)}")
    return named_compute(extents, lambda at: broadcast_element(data, at, extents), "T_broadcast_to", "broadcast")


@_export
def transpose(a: Tensor, axes: Sequence[int] | None = None) -> Any:
    order = [axis_of(axis, a.ndim) for axis in axes or reversed(range(a.ndim))]
    if sorted(order) != list(range(a.ndim)):
        raise _error(f"{axes} is not an order of {a.ndim} axes")
    shape = [a.shape[axis] for axis in order]
    return named_compute(shape, lambda at: a(*(at[order.index(axis)] for axis in range(a.ndim))), "T_transpose")


@_export
def reshape(a: Tensor, newshape: Any) -> Any:
    shape, size = as_shape(newshape), _as_expr(product(a.shape))
    if -1 in shape:
        shape[shape.index(-1)] = size // product([extent for extent in shape if extent != -1])  # type: ignore[arg-type]
    if is_constant(size) and is_constant(product(shape)) and int(size) != int(product(shape)):
        raise _error(f"{size} elements do not fill the shape {tuple(shape)}")

    def element(at: Sequence[Any]) -> Any:
        if size == 0:
            return cast(0, a.dtype)
        ranges = [(index, 0, extent) for index, extent in zip(at, shape, strict=True)]
        return a(*(_analyze("simplify", index, ranges) for index in unravel_index(ravel_index(at, shape), a.shape)))

    return named_compute(shape, element, "T_reshape")


@_export
def expand_dims(a: Tensor, axis: int, num_newaxis: int = 1) -> Any:
    place = axis_of(axis, a.ndim + 1)
    shape = [*a.shape[:place], *[1] * num_newaxis, *a.shape[place:]]
    return named_compute(shape, lambda at: a(*at[:place], *at[place + num_newaxis :]), "T_expand_dims", "broadcast")


@_export
def squeeze(a: Tensor, axis: Any = None) -> Any:
    units = [place for place, extent in enumerate(a.shape) if extent == 1]
    dropped = units if axis is None else _axes_of(axis, a.ndim)
    if not set(dropped) <= set(units):
        raise _error(f"axis {axis} of the shape {tuple(a.shape)} has more than one element")
    kept = [place for place in range(a.ndim) if place not in dropped]
    shape = [a.shape[place] for place in kept]
    return named_compute(
        shape, lambda at: a(*(at[kept.index(i)] if i in kept else 0 for i in range(a.ndim))), "T_squeeze"
    )


@_export
def concatenate(a_tuple: Sequence[Tensor], axis: int = 0) -> Any:
    if len({(part.ndim, part.dtype) for part in a_tuple}) != 1:
        raise _error("concatenate takes one or more tensors, all of one dtype and one number of axes")
    place = axis_of(axis, a_tuple[0].ndim)
    shape = list(a_tuple[0].shape)
    for other in set(range(len(shape))) - {place}:
        common_extent(*(part.shape[other] for part in a_tuple), what="the axes that are not joined")
    shape[place] = sum((part.shape[place] for part in a_tuple[1:]), shape[place])

    def element(at: Sequence[Any]) -> Any:
        value, index = a_tuple[0](*at), at[place]
        for previous, part in zip(a_tuple, a_tuple[1:], strict=False):  # noqa: RUF007
            index = index - previous.shape[place]
            value = T.if_then_else(index >= 0, part(*at[:place], index, *at[place + 1 :]), value)
        return value

    return named_compute(shape, element, "T_concat")


@_export
def matmul(a: Tensor, b: Tensor, transp_a: bool = False, transp_b: bool = False) -> Any:
    if a.ndim != 2 or b.ndim != 2:
        raise _error("matmul takes two tensors of two axes")
    (rows, depth), (other_depth, columns) = (
        x.shape[:: -1 if flip else 1] for x, flip in ((a, transp_a), (b, transp_b))
    )
    k = te.reduce_axis((0, common_extent(depth, other_depth)), "k")

    def element(at: Sequence[Any]) -> Any:
        return te.sum((a(k, at[0]) if transp_a else a(at[0], k)) * (b(at[1], k) if transp_b else b(k, at[1])), k)

    return named_compute([rows, columns], element, "T_matmul", "matmul")


def common_extent(*extents: Any, what: str = "the axes to sum over") -> Any:
    """The first. An extent that is not constant is taken to equal the others."""
    known = dict.fromkeys(str(int(extent)) for extent in extents if is_constant(extent))
    if len(known) > 1:
        raise _error(f"{what} differ: {' against '.join(known)}")
    return extents[0]


def _reduce(data: Tensor, axis: Any, keepdims: bool, reduction: Callable[..., Any], suffix: str = "red") -> Any:
    reduced = _axes_of([] if axis is None else axis, data.ndim) or list(range(data.ndim))
    axes = {place: te.reduce_axis((0, data.shape[place]), f"k{place}") for place in reduced}
    kept = [place for place in range(data.ndim) if keepdims or place not in axes]

    def element(at: Sequence[Any]) -> Any:
        indices = (axes[place] if place in axes else at[kept.index(place)] for place in range(data.ndim))
        return reduction(data(*indices), list(axes.values()))

    shape = [1 if place in axes else data.shape[place] for place in kept]
    return named_compute(shape, element, f"{data.op.name}_{suffix}", "comm_reduce")


def _reduction(reducer: Callable[..., Any]) -> Callable[..., Any]:
    return lambda data, axis=None, keepdims=False: _reduce(data, axis, keepdims, reducer)


def _index_reduction(beats: Callable[..., Any], worst: Callable[..., Any], sign: int) -> Callable[..., Any]:
    def reduce(data: Tensor, axis: Any = None, keepdims: bool = False, select_last_index: bool = False) -> Any:
        def combine(x: Any, y: Any) -> Any:
            wins_tie = x[0] > y[0] if select_last_index else x[0] < y[0]
            keeps = T.Or(beats(x[1], y[1]), T.And(x[1] == y[1], wins_tie))
            return T.Select(keeps, x[0], y[0]), T.Select(keeps, x[1], y[1])

        def loser(index_dtype: str, dtype: str) -> Any:
            """Any element beats it, or wins the tie."""
            value = T.const(sign * math.inf, dtype) if "float" in dtype else worst(dtype)
            return -1 if select_last_index else T.max_value(index_dtype), value

        def with_index(value: Any, axes: list[Any]) -> Any:
            index = ravel_index([item.var for item in axes], [item.dom.extent for item in axes])
            return te.comm_reducer(combine, loser)((cast(index, "int32"), value), axes)

        indices = _reduce(data, axis, keepdims, with_index, "red_temp")[0]
        return named_compute(indices.shape, lambda at: indices(*at), f"{data.op.name}_red", "comm_reduce_idx")

    return reduce


OPERATORS |= {
    "sum": _reduction(te.sum),
    "max": _reduction(te.max),
    "min": _reduction(te.min),
    "prod": _reduction(te.comm_reducer(operator.mul, lambda dtype: 1)),
    "all": _reduction(te.comm_reducer(T.And, lambda dtype: True)),
    "any": _reduction(te.comm_reducer(T.Or, lambda dtype: False)),
    "argmax": _index_reduction(operator.gt, T.min_value, -1),
    "argmin": _index_reduction(operator.lt, T.max_value, 1),
}
