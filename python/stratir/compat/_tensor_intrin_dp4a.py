"""tvm.tir.tensor_intrin.dot_product_common: the product of four bytes by four bytes."""

from stratir._core import PrimFunc
from stratir._tensor_intrin import TensorIntrin
from stratir.script import from_source

__all__ = ["get_dp4a_intrin"]

_HEAD = """
@T.prim_func
def dp4a(
    A: T.Buffer((4,), "{0}", offset_factor=1, scope="shared"),
    B: T.Buffer((4,), "{1}", offset_factor=1, scope="shared"),
    C: T.Buffer((1,), "{2}", offset_factor=1, scope="local"),
):
"""
_DESCRIPTION = '    for i in range(4): C[0] += T.Cast("{2}", A[i]) * T.Cast("{2}", B[i])'
_IMPLEMENTATION = '    C[0] += T.Cast("{2}", T.dp4a(A[0:4], B[0:4]))'


def get_dp4a_intrin(dtype_a: str, dtype_b: str, dtype_c: str) -> tuple[PrimFunc, PrimFunc]:
    desc, impl = (
        from_source((_HEAD + body).format(dtype_a, dtype_b, dtype_c)) for body in (_DESCRIPTION, _IMPLEMENTATION)
    )
    assert isinstance(desc, PrimFunc) and isinstance(impl, PrimFunc)
    return desc, impl


CONSTANTS = {}
for _short, _dtypes in {
    "s8s8s32": ("int8", "int8", "int32"),
    "u8s8s32": ("uint8", "int8", "int32"),
    "s8u8s32": ("int8", "uint8", "int32"),
    "u8u8u32": ("uint8", "uint8", "uint32"),
}.items():
    CONSTANTS[f"DP4A_{_short.upper()}_INTRIN"] = f"dp4a_{_short}"
    if TensorIntrin.get(f"dp4a_{_short}", allow_missing=True) is None:
        TensorIntrin.register(f"dp4a_{_short}", *get_dp4a_intrin(*_dtypes))
