"""The ways to define a tensor."""

import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from stratir._core import Buffer, Expr, _error, _make, _Operation
from stratir.te._axes import IterVar, as_shape
from stratir.te._reductions import Reduce
from stratir.te._tensor import Operation, PlaceholderOp, Tensor

default_tag: ContextVar[str] = ContextVar("default_tag", default="")


def _define(name: str, tag: str, attrs: dict[str, Any] | None, **fields: Any) -> Any:
    # This hint for TVM's tuner names tensors, which an annotation cannot hold.
    attrs = {key: value for key, value in (attrs or {}).items() if key != "layout_free_placeholders"}
    return Operation._of(_Operation.make(name=name, tag=tag or default_tag.get(), attrs=attrs, **fields))._outputs()


def placeholder(shape: Any, dtype: object = None, name: str = "placeholder") -> Tensor:
    """An input. The dtype is float32 unless it is given."""
    tensor: Tensor = _define(name, "", None, outputs=[(dtype or "float32", as_shape(shape))])
    return tensor


def _axis_names(fcompute: Callable[..., Any], count: int, name: str, extra: Sequence[str] | None) -> list[str]:
    if not callable(fcompute):
        raise _error(f"'{name}' needs a function from indices to an element")
    parameters = inspect.signature(fcompute).parameters.values()
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = sum(p.default is p.empty for p in positional)
    takes_more = any(p.kind == p.VAR_POSITIONAL for p in parameters)
    if required > count or (len(positional) < count and not takes_more):
        raise _error(f"'{name}' has {count} axes, and its function takes {required} indices")
    names = [p.name for p in positional[:count]]
    rest = list(extra or (f"i{index}" for index in range(count - len(names))))
    if len(names) + len(rest) != count:
        raise _error(f"'{name}' has {count} axes, and {len(names) + len(rest)} names for them")
    return names + rest


def compute(
    shape: Any,
    fcompute: Callable[..., Any],
    name: str = "compute",
    tag: str = "",
    attrs: dict[str, Any] | None = None,
    varargs_names: Sequence[str] | None = None,
) -> Any:
    """The tensor whose element at `indices` is `fcompute(*indices)`. If that is a tuple, a tuple of tensors."""
    extents = as_shape(shape)
    names = _axis_names(fcompute, len(extents), name, varargs_names)
    axes = [IterVar((0, extent), axis, IterVar.DataPar) for extent, axis in zip(extents, names, strict=True)]
    body = fcompute(*(axis.var for axis in axes))
    values = list(body) if isinstance(body, list | tuple) else [body]
    fields: dict[str, Any] = {"values": values}
    if values and isinstance(values[0], Reduce):
        fields = values[0].fields
        given = [value.value_index for value in values if isinstance(value, Reduce) and value.fields is fields]
        if len(given) != len(values) or given != list(range(len(fields["values"]))):
            raise _error(
                f"'{name}' must give all the results of one reduction, in order, and nothing else",
                "te.comm_reducer reduces several values together",
            )
    return _define(name, tag, attrs, axes=[axis._parts() for axis in axes], **fields)


def _stand_ins(given: Any, layouts: list[tuple[str, Any, Any]]) -> list[Buffer]:
    if given is None:
        return [_make("Buffer", name=name, dtype=dtype, shape=shape) for name, dtype, shape in layouts]
    return list(given) if isinstance(given, list | tuple) else [given]


def extern(
    shape: Any,
    inputs: Sequence[Tensor],
    fcompute: Callable[[list[Buffer], list[Buffer]], Any],
    name: str = "extern",
    dtype: Any = None,
    in_buffers: Any = None,
    out_buffers: Any = None,
    tag: str = "",
    attrs: dict[str, Any] | None = None,
) -> Any:
    """Tensors that a statement writes: `fcompute(input_buffers, output_buffers)`. A list of shapes gives several."""
    is_several = isinstance(shape, list | tuple) and len(shape) > 0 and isinstance(shape[0], list | tuple)
    shapes = [as_shape(item) for item in (shape if is_several else [shape])]
    if not all(isinstance(tensor, Tensor) for tensor in inputs):
        raise _error(f"the inputs of '{name}' must be tensors")
    if dtype is None and out_buffers is None:
        if len({tensor.dtype for tensor in inputs}) != 1:
            raise _error(f"the dtype of '{name}' does not follow from its inputs", "pass dtype=")
        dtype = inputs[0].dtype
    dtypes = list(dtype) if isinstance(dtype, list | tuple) else [dtype] * len(shapes)
    ins = _stand_ins(in_buffers, [(tensor.name, tensor.dtype, tensor.shape) for tensor in inputs])
    outs = _stand_ins(out_buffers, [(name, *layout) for layout in zip(dtypes, shapes, strict=False)])
    if len(outs) != len(shapes):
        raise _error(f"'{name}' has {len(shapes)} shapes, and needs a dtype or a buffer for each")
    outputs = [(buffer.dtype, extents) for buffer, extents in zip(outs, shapes, strict=True)]
    return _define(name, tag, attrs, outputs=outputs, inputs=inputs, stand_ins=ins + outs, body=fcompute(ins, outs))


def scan(
    init: Tensor | Sequence[Tensor],
    update: Tensor | Sequence[Tensor],
    state_placeholder: Tensor | Sequence[Tensor],
    inputs: object = None,
    name: str = "scan",
    tag: str = "",
    attrs: dict[str, Any] | None = None,
) -> Any:
    """A recurrence along the first axis: the rows of `init`, and then each row of `update` in turn.

    `update` reads earlier rows through `state_placeholder`. Lists give several states. `inputs` is not needed.
    """
    parts: list[list[Any]] = [
        list(part) if isinstance(part, list | tuple) else [part] for part in (init, update, state_placeholder)
    ]
    if len({len(part) for part in parts}) != 1 or not all(isinstance(one, Tensor) for part in parts for one in part):
        raise _error(f"'{name}' needs one init, one update and one placeholder for each state, all of them tensors")
    # An init is computed straight into its state's result, so each state needs one of its own.
    parts[0] = [
        compute(first.shape, first, f"{name}_init")
        if isinstance(first.op, PlaceholderOp) or first in parts[0][:i]
        else first
        for i, first in enumerate(parts[0])
    ]
    return _define(name, tag, attrs, inputs=[tensor for state in zip(*parts, strict=True) for tensor in state])


def broadcast_shape(shapes: Sequence[Sequence[Expr]]) -> list[Expr]:
    """As NumPy's. An extent that is not constant is taken to equal the others."""
    result: list[Expr] = []
    for place in range(-max(map(len, shapes)), 0):
        extents = [shape[place] for shape in shapes if len(shape) >= -place]
        wide = [extent for extent in extents if extent != 1] or extents
        if len({int(extent) for extent in wide if is_constant(extent)}) > 1:
            raise _error(f"the shapes {' and '.join(str(tuple(shape)) for shape in shapes)} do not broadcast")
        result.append(next(filter(is_constant, wide), wide[0]))
    return result


def is_constant(value: Any) -> bool:
    try:
        int(value)
    except TypeError:
        return False
    return True


def broadcast_element(operand: Any, indices: Sequence[Expr], shape: Sequence[Expr]) -> Any:
    """What `operand` gives to the element at `indices` of a tensor of `shape`."""
    if not isinstance(operand, Tensor):
        return operand
    skipped = len(shape) - operand.ndim
    places = zip(operand.shape, indices[skipped:], shape[skipped:], strict=True)
    return operand(*(0 if own == 1 and wanted != 1 else index for own, index, wanted in places))


def elementwise(function: Callable[..., Any], name: str, *operands: Any) -> Any:
    """Apply `function` to tensors and scalars, with broadcasting."""
    shapes = [operand.shape for operand in operands if isinstance(operand, Tensor)]
    if not shapes:
        return function(*operands)
    shape = broadcast_shape(shapes)
    return compute(
        shape,
        lambda *indices: function(*(broadcast_element(operand, indices, shape) for operand in operands)),
        name,
        tag="broadcast" if len(operands) > 1 else "elemwise",
        varargs_names=[f"{'i' if name == 'compute' else 'ax'}{index}" for index in range(len(shape))],
    )
