"""The functions of tvm.tir that make expressions. Most are the script language's own."""

from typing import Any

from stratir import te
from stratir._core import Buffer, Expr, Stmt, _as_expr, _make
from stratir.compat._pass_infra import bare_name
from stratir.script import T

_FROM_SCRIPT = """
    add address_of assume bitwise_and bitwise_not bitwise_or bitwise_xor call_extern call_llvm_intrin
    call_llvm_pure_intrin call_packed clz copysign dp4a hypot infinity isnullptr ldexp likely multiply
    nextafter q_multiply_shift reinterpret shift_left shift_right subtract tvm_access_ptr tvm_fill_fragment
    tvm_load_matrix_sync tvm_mma_sync tvm_store_matrix_sync tvm_warp_activemask tvm_warp_shuffle tvm_warp_shuffle_down
    tvm_warp_shuffle_up tvm_warp_shuffle_xor type_annotation undef vectorcombine vectorhigh vectorlow
""".split()  # noqa: SIM905
_FROM_TE = [*te._FUNCTIONS, "comm_reducer", "max", "min", "sum"]
NATIVE = {name: getattr(T, name) for name in _FROM_SCRIPT} | {name: getattr(te, name) for name in _FROM_TE}

__all__ = [
    "call_intrin",
    "call_pure_extern",
    "call_pure_intrin",
    "cast",
    "convert",
    "decl_buffer",
    "ret",
    "stmt_list",
    "stmt_seq",
    "tvm_storage_sync",
]


def convert(value: Any, span: object = None) -> Any:
    if isinstance(value, list | tuple):
        return [convert(item) for item in value]
    if isinstance(value, dict):
        return {key: convert(item) for key, item in value.items()}
    return _as_expr(value) if isinstance(value, int | float) or hasattr(value, "item") else value


def cast(src: Any, dtype: object, span: object = None) -> Any:
    return (src if isinstance(src, te.Tensor) else _as_expr(src)).astype(dtype)


def tvm_storage_sync(storage_scope: Any) -> Any:
    """A barrier is a statement here. Whatever takes an Evaluate of one takes it as it is."""
    return _make("Barrier", scope=storage_scope)


def ret(val: Any, span: object = None) -> Any:
    return _make("Return", value=val)


def call_intrin(dtype: Any, func_name: str, *args: Any, span: object = None) -> Any:
    name = bare_name(str(func_name))
    if name in ("tvm_storage_sync", "ret") and args:
        return ret(args[0]) if name == "ret" else tvm_storage_sync(args[0])
    return T.call_intrin(dtype or "void", name, *args)


call_pure_intrin = call_intrin


def call_pure_extern(dtype: Any, func_name: str, *args: Any, span: object = None) -> Any:
    """CUDA's __dp4a takes vectors, which no other call can, so it is written out."""
    takes_bytes = func_name == "__dp4a" and len(args) == 3 and _as_expr(args[0]).dtype.endswith("int8x4")
    return cast(T.dp4a(*args), dtype) if takes_bytes else T.call_pure_extern(dtype, func_name, *args)


def decl_buffer(
    shape: Any,
    dtype: object = None,
    name: str = "buffer",
    data: Any = None,
    strides: Any = None,
    elem_offset: Any = None,
    scope: str = "",
    data_alignment: int = -1,
    offset_factor: int = 0,
    span: object = None,
) -> Buffer:
    if offset_factor and elem_offset is None:
        elem_offset = te.var(f"{name}_elem_offset")
    buffer: Buffer = _make(
        "Buffer",
        name=name,
        dtype=dtype or "float32",
        shape=te._axes.as_shape(shape),
        data=data,
        strides=strides,
        elem_offset=elem_offset,
        scope=scope or None,
        alignment=data_alignment if data_alignment > 0 else None,
        offset_factor=offset_factor,
    )
    return buffer


def stmt_seq(*args: Stmt | Expr) -> Any:
    return _make("Sequence", items=args)


def stmt_list(stmt: Any) -> list[Stmt]:
    return list(getattr(stmt, "seq", [stmt]))
