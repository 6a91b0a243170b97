"""tvm.tir.tensor_intrin.cuda: TVM's names for the intrinsics of tensor cores, which are built in."""

from typing import Any

from stratir._core import PrimFunc, _error
from stratir._tensor_intrin import TensorIntrin

__all__ = [
    "get_ldmatrix_intrin",
    "get_mma_fill_intrin",
    "get_mma_intrin",
    "get_mma_intrin_group",
    "get_mma_store_intrin",
    "get_wmma_fill_intrin",
    "get_wmma_fragment_index",
    "get_wmma_intrin_group",
    "get_wmma_load_intrin",
    "get_wmma_store_intrin",
    "get_wmma_sync_intrin",
    "ldmatrix_32x8_to_shared_16x16_layout",
    "shared_16x16_to_ldmatrix_32x8_layout",
    "shared_16x32_to_ldmatrix_32x16_layout",
    "shared_32x16_to_ldmatrix_32x16_layout",
]

Pair = tuple[PrimFunc, PrimFunc]
_SHORT = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "int8": "s8", "uint8": "u8", "int32": "s32"}


def shared_16x16_to_ldmatrix_32x8_layout(i: Any, j: Any) -> tuple[Any, Any]:
    return i % 8 * 4 + j % 8 // 2, j // 8 * 4 + i // 8 * 2 + j % 2


def shared_16x32_to_ldmatrix_32x16_layout(i: Any, j: Any) -> tuple[Any, Any]:
    return i % 8 * 4 + j % 16 // 4, j // 16 * 8 + i // 8 * 4 + j % 4


def shared_32x16_to_ldmatrix_32x16_layout(i: Any, j: Any) -> tuple[Any, Any]:
    return j % 8 * 4 + i % 16 // 4, j // 8 * 8 + i // 16 * 4 + i % 4


def ldmatrix_32x8_to_shared_16x16_layout(thread_id: Any, local_id: Any) -> tuple[Any, Any]:
    return local_id % 4 // 2 * 8 + thread_id // 4, local_id // 4 * 8 + thread_id % 4 * 2 + local_id % 2


def get_wmma_fragment_index(buffer: Any, stride: Any, m_dim: int, n_dim: int) -> Any:
    row, column = buffer.elem_offset // stride, buffer.elem_offset % stride
    return row // m_dim * (stride // n_dim) + column // n_dim


def _wmma_type(dtype: str) -> str:
    if dtype not in _SHORT:
        raise _error(f"there are no intrinsics of tensor cores for {dtype}; use one of {', '.join(_SHORT)}")
    return _SHORT[dtype]


def _mma_type(dtype: str) -> str:
    return _wmma_type(dtype).replace("s", "i")


def _wmma_load(shape: str, dtype: str, side: str, transposed: bool, scope: str) -> str:
    return f"wmma_load_{shape}_{_wmma_type(dtype)}_{side}{'_trans' * transposed}_{scope.replace('.', '_')}"


def _wmma_sync(shape: str, in_dtype: str, out_dtype: str, transposed: bool) -> str:
    return f"wmma_sync_{shape}_{_wmma_type(in_dtype) * 2}{_wmma_type(out_dtype)}{'_trans' * transposed}"


def _wmma_fill(shape: str, dtype: str) -> str:
    return f"wmma_fill_{shape}_{_wmma_type(dtype)}"


def _wmma_store(shape: str, dtype: str, scope: str) -> str:
    return f"wmma_store_{shape}_{_wmma_type(dtype)}_{scope.replace('.', '_')}"


def _ldmatrix(dtype: str, side: str, transposed: bool, scope: str) -> str:
    return f"mma_ldmatrix_{_mma_type(dtype)}_{side}{'_trans' * transposed}{'_dyn' * (scope == 'shared.dyn')}"


def _mma(dtypes: tuple[str, str, str], a_transposed: bool, b_transposed: bool) -> str:
    return f"mma_{''.join(map(_mma_type, dtypes))}{'_trans_a' * a_transposed}{'_trans_b' * b_transposed}"


def _mma_fill(dtype: str) -> str:
    return f"mma_fill_16x16_{_mma_type(dtype)}"


def _mma_store(dtype: str, scope: str, simple: bool = False) -> str:
    return f"mma_store_16x16_{_mma_type(dtype)}_{scope.replace('.', '_')}_{'simple_' * simple}"


def _pair(name: str) -> Pair:
    found = TensorIntrin.get(name)
    assert found is not None
    return found.desc, found.impl


def get_wmma_load_intrin(
    m_dim: int, n_dim: int, k_dim: int, dtype: str, shared_scope: str, is_b: bool, is_col_major: bool
) -> Pair:
    return _pair(_wmma_load(f"{m_dim}x{n_dim}x{k_dim}", dtype, "ab"[is_b], is_col_major, shared_scope))


def get_wmma_sync_intrin(m_dim: int, n_dim: int, k_dim: int, in_dtype: str, out_dtype: str, b_transposed: bool) -> Pair:
    return _pair(_wmma_sync(f"{m_dim}x{n_dim}x{k_dim}", in_dtype, out_dtype, b_transposed))


def get_wmma_fill_intrin(m_dim: int, n_dim: int, k_dim: int, dtype: str) -> Pair:
    return _pair(_wmma_fill(f"{m_dim}x{n_dim}x{k_dim}", dtype))


def get_wmma_store_intrin(m_dim: int, n_dim: int, k_dim: int, dtype: str, scope: str) -> Pair:
    return _pair(_wmma_store(f"{m_dim}x{n_dim}x{k_dim}", dtype, scope))


def get_ldmatrix_intrin(
    k_dim: int, dtype: str, matrix_name: str, transposed: bool, shared_scope: str = "shared"
) -> Pair:
    return _pair(_ldmatrix(dtype, matrix_name.lower(), transposed, shared_scope))


def get_mma_intrin(
    k_dim: int,
    a_dtype: str = "float16",
    b_dtype: str = "float16",
    out_dtype: str = "float16",
    a_transposed: bool = False,
    b_transposed: bool = False,
) -> Pair:
    return _pair(_mma((a_dtype, b_dtype, out_dtype), a_transposed, b_transposed))


def get_mma_fill_intrin(dtype: str, local_size: int) -> Pair:
    return _pair(_mma_fill(dtype))


def get_mma_store_intrin(
    dtype: str, local_size: int, scope: str = "global", use_mma_store_intrinic: bool = True
) -> Pair:
    return _pair(_mma_store(dtype, scope))


def get_wmma_intrin_group(
    load_scope: str, store_scope: str, in_dtype: str, out_dtype: str, trans_b: bool
) -> dict[str, str]:
    shape = "16x16x16"
    return {
        "init": _wmma_fill(shape, out_dtype),
        "load_a": _wmma_load(shape, in_dtype, "a", False, load_scope),
        "load_b": _wmma_load(shape, in_dtype, "b", trans_b, load_scope),
        "compute": _wmma_sync(shape, in_dtype, out_dtype, trans_b),
        "store": _wmma_store(shape, out_dtype, store_scope),
    }


def get_mma_intrin_group(
    load_scope: str,
    store_scope: str,
    in_dtype: str,
    out_dtype: str,
    trans_a: bool,
    trans_b: bool,
    not_use_mma_store_intrinic: bool = True,
    store_to_smem_dtype: str | None = None,
) -> dict[str, str]:
    return {
        "init": _mma_fill(out_dtype),
        "load_a": _ldmatrix(in_dtype, "a", trans_a, load_scope),
        "load_b": _ldmatrix(in_dtype, "b", trans_b, load_scope),
        "compute": _mma((in_dtype, in_dtype, out_dtype), trans_a, trans_b),
        "store": _mma_store(store_to_smem_dtype or out_dtype, store_scope, not_use_mma_store_intrinic),
    }


def _constants() -> dict[str, str]:
    """Each of TVM's constants is the name of its intrinsic, mostly in capitals."""
    names, simple = {}, {}
    shape, flags, shared = "16x16x16", (False, True), ("shared", "shared.dyn")
    for narrow, wide in (("float16", "float32"), ("float16", "float16"), ("bfloat16", "float32"), ("int8", "int32")):
        wmma_in, wmma_out, mma_in, mma_out = _wmma_type(narrow), _wmma_type(wide), _mma_type(narrow), _mma_type(wide)
        names[f"WMMA_FILL_{shape}_{wmma_out.upper()}"] = _wmma_fill(shape, wide)
        names[f"MMA_fill_16x16_{mma_out}"] = _mma_fill(wide)
        simple[f"MMA_store_16x16_{mma_out}_shared_dyn_INTRIN_SIMPLE"] = _mma_store(wide, "shared.dyn", True)
        for scope in (*shared, "global"):
            word = scope.replace(".", "_")
            names[f"WMMA_STORE_{shape}_{wmma_out.upper()}_{word.upper()}"] = _wmma_store(shape, wide, scope)
            names[f"MMA_store_16x16_{mma_out}_{word}"] = _mma_store(wide, scope)
        for trans in flags:
            names[f"WMMA_SYNC_{shape}_{wmma_in * 2}{wmma_out}{'_TRANS' * trans}"] = _wmma_sync(
                shape, narrow, wide, trans
            )
            for trans_a in flags:
                tail = "_TRANS_A" * trans_a + "_TRANS_B" * trans
                names[f"MMA_{mma_in * 2}{mma_out}{tail}"] = _mma((narrow, narrow, wide), trans_a, trans)
            for side, scope in ((side, scope) for side in "ab" for scope in shared):
                tail = side.upper() + "_TRANS" * trans + "_DYN" * (scope == "shared.dyn")
                names[f"WMMA_LOAD_{shape}_{wmma_in.upper()}_{tail}"] = _wmma_load(shape, narrow, side, trans, scope)
                names[f"LDMATRIX_{mma_in}_{tail}"] = _ldmatrix(narrow, side, trans, scope)
    # Older releases spelled these by their shapes.
    for side in ("A", "B", "B_TRANS", "A_DYN", "B_DYN"):
        names[f"LDMATRIX_16x16_{side}"] = names[f"LDMATRIX_f16_{side}"]
    for size, side in (("16x32", "A"), ("32x16", "B"), ("16x32", "B_TRANS")):
        names[f"LDMATRIX_{size}_{side}"] = names[f"LDMATRIX_i8_{side}"]
    for types in ("f16f16f32", "f16f16f16", "i8i8i32"):
        names[f"MMA_{types}_TRANS"] = names[f"MMA_{types}_TRANS_B"]
    return {f"{constant}_INTRIN": name for constant, name in names.items()} | simple


CONSTANTS: dict[str, Any] = {**_constants(), "WARP_SIZE": 32, "HALF_WARP": 16, "M_DIM": 16, "N_DIM": 16}
