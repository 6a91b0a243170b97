"""The methods that TVM's buffers, functions and modules have beyond Stratir's own."""

import functools
import operator
from typing import Any

from stratir._core import (
    Buffer,
    Expr,
    IRModule,
    PrimFunc,
    Stmt,
    Var,
    _as_expr,
    _error,
    _fields,
    _first_difference,
    _make,
    _substitute,
)
from stratir.compat._pass_infra import copy_of
from stratir.compat._values import GlobalVar
from stratir.script import T


def _lanes(dtype: str) -> int:
    return int(dtype.partition("x")[2] or 1)


def _vector_indices(buffer: Buffer, begin: Any, dtype: str) -> list[Any]:
    indices = list(begin) if isinstance(begin, list | tuple) else [begin]
    count = _lanes(dtype) // _lanes(buffer.dtype)
    if count > 1 and indices and _lanes(_as_expr(indices[-1]).dtype) == 1:
        indices[-1] = T.Ramp(indices[-1], 1, count)
    return indices


def vload(buffer: Buffer, begin: Any, dtype: str | None = None) -> Expr:
    return buffer[_vector_indices(buffer, begin, dtype or buffer.dtype)]


def vstore(buffer: Buffer, begin: Any, value: Any) -> Any:
    return _make("Store", buffer=buffer, indices=_vector_indices(buffer, begin, _as_expr(value).dtype), value=value)


def access_ptr(
    buffer: Buffer,
    access_mask: Any,
    ptr_type: str = "handle",
    content_lanes: int = 1,
    offset: Any = 0,
    extent: Any = None,
) -> Any:
    if isinstance(access_mask, str):
        access_mask = ("r" in access_mask) + 2 * ("w" in access_mask)
    if extent is None:
        size = (
            buffer.strides[0] * buffer.shape[0] if buffer.strides else functools.reduce(operator.mul, buffer.shape, 1)
        )
        extent = size - offset
    start = buffer.elem_offset + offset
    dtype = buffer.dtype if content_lanes == 1 else f"{buffer.dtype}x{content_lanes}"
    return T.tvm_access_ptr(
        T.type_annotation(dtype), buffer.data, start // content_lanes, extent // content_lanes, access_mask
    )


def _specialized_buffer(buffer: Buffer, values: dict[Any, Any]) -> Any:
    fields = _fields(buffer)
    return _make(
        "Buffer",
        name=buffer.name,
        dtype=buffer.dtype,
        data=buffer.data,
        shape=[_substitute(extent, values) for extent in buffer.shape],
        strides=[_substitute(stride, values) for stride in buffer.strides],
        elem_offset=_substitute(buffer.elem_offset, values),
        alignment=fields["alignment"],
        offset_factor=fields["offset_factor"],
    )


def specialize(function: PrimFunc, param_map: dict[Var, Any]) -> Any:
    """Give values to scalar parameters, and layouts to tensor parameters."""
    buffers = function.buffer_map
    values: dict[Any, Any] = {}
    for param, given in param_map.items():
        if not isinstance(given, Buffer):
            values[param] = given
            continue
        if param not in buffers or len(buffers[param].shape) != len(given.shape):
            raise _error(f"'{param}' is not a tensor parameter of {len(given.shape)} axes")
        own = buffers[param]
        for declared, actual in zip(
            [own.elem_offset, *own.shape, *own.strides], [given.elem_offset, *given.shape, *given.strides], strict=False
        ):
            if (values.setdefault(declared, actual) if isinstance(declared, Var) else declared) != actual:
                raise _error(f"'{own.name}' has {declared} where the given buffer has {actual}")
    renewed = {buffer: _specialized_buffer(buffer, values) for buffer in buffers.values()}
    params = [
        renewed[buffers[param]] if param in buffers else param for param in function.params if param not in values
    ]
    return _make("Function", like=function, params=params, body=_substitute(function.body, values | renewed))


def with_body(function: PrimFunc, new_body: Stmt, span: object = None) -> Any:
    return _make("Function", like=function, body=new_body)


def _update(module: IRModule, other: Any) -> None:
    for key in other:
        module[key] = other[key]


def _is_same_function(function: PrimFunc, other: object) -> bool:
    return (
        isinstance(other, PrimFunc)
        and function.body.same_as(other.body)
        and _first_difference(function, other, False, False) is None
    )


def _global_var(module: IRModule, name: str) -> GlobalVar:
    module[name]
    return GlobalVar(name)


def _module_with_attrs(module: IRModule, attrs: dict[str, Any]) -> IRModule:
    merged = {key: value for key, value in (module.attrs | attrs).items() if value is not None}
    return IRModule({key: module[key] for key in module}, merged)


_PRINTING: dict[str, Any] = {
    "script": lambda node, **options: repr(node),
    "show": lambda node, *style, **options: print(node),
    "astext": lambda node, *flags, **options: repr(node),
}
METHODS: dict[type, dict[str, Any]] = {
    Expr: _PRINTING | {"asobject": lambda node: node},
    Stmt: _PRINTING,
    Buffer: {"vload": vload, "vstore": vstore, "access_ptr": access_ptr},
    PrimFunc: _PRINTING
    | {
        "with_attrs": PrimFunc.with_attr,
        "without_attr": PrimFunc.with_attr,
        "with_body": with_body,
        "specialize": specialize,
        "same_as": _is_same_function,
    },
    IRModule: _PRINTING
    | {
        "clone": copy_of,
        "functions_items": lambda module: sorted((GlobalVar(key), module[key]) for key in module),
        "get_attr": lambda module, key: module.attrs.get(key),
        "get_global_var": _global_var,
        "get_global_vars": lambda module: [GlobalVar(key) for key in module],
        "update": _update,
        "update_func": IRModule.__setitem__,
        "with_attr": lambda module, key, value: _module_with_attrs(module, {key: value}),
        "with_attrs": _module_with_attrs,
        "without_attr": lambda module, key: _module_with_attrs(module, {key: None}),
    },
}
