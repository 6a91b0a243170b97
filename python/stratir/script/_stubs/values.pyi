"""Types, literals, casts and vectors."""

import builtins
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from stratir.script._stubs.kinds import DType, Operand, Shape, Value

class _Type(Protocol):
    def __call__(self, expr: Operand | str = ..., is_size_var: builtins.bool = ...) -> Value:
        """A value of this type, or without one a new symbolic size."""

bool: _Type
int8: _Type
int16: _Type
int32: _Type
int64: _Type
uint8: _Type
uint16: _Type
uint32: _Type
uint64: _Type
float16: _Type
bfloat16: _Type
float32: _Type
float64: _Type
boolean = bf16 = f16 = f32 = f64 = i8 = i16 = i32 = i64 = u8 = u16 = u32 = u64 = int32
# Any other number of lanes parses too.
boolx2 = boolx4 = boolx8 = boolx16 = boolx32 = boolx64 = bool
int8x2 = int8x4 = int8x8 = int8x16 = int8x32 = int8x64 = int8
int16x2 = int16x4 = int16x8 = int16x16 = int16x32 = int16x64 = int16
int32x2 = int32x4 = int32x8 = int32x16 = int32x32 = int32x64 = int32
int64x2 = int64x4 = int64x8 = int64x16 = int64x32 = int64x64 = int64
uint8x2 = uint8x4 = uint8x8 = uint8x16 = uint8x32 = uint8x64 = uint8
uint16x2 = uint16x4 = uint16x8 = uint16x16 = uint16x32 = uint16x64 = uint16
uint32x2 = uint32x4 = uint32x8 = uint32x16 = uint32x32 = uint32x64 = uint32
uint64x2 = uint64x4 = uint64x8 = uint64x16 = uint64x32 = uint64x64 = uint64
float16x2 = float16x4 = float16x8 = float16x16 = float16x32 = float16x64 = float16
bfloat16x2 = bfloat16x4 = bfloat16x8 = bfloat16x16 = bfloat16x32 = bfloat16x64 = bfloat16
float32x2 = float32x4 = float32x8 = float32x16 = float32x32 = float32x64 = float32
float64x2 = float64x4 = float64x8 = float64x16 = float64x32 = float64x64 = float64

let: Any
"""The annotation of an immutable binding: `x: T.let = e`, or `x: T.let[T.int64] = e`."""

class _Handle(Protocol):
    def __call__(self, dtype: DType = ..., storage_scope: str = ..., is_size_var: builtins.bool = ...) -> Value: ...

handle: _Handle
"""A pointer. `T.match_buffer` makes a parameter of this type a tensor."""

def Ptr(dtype: DType, storage_scope: str = ...) -> Value:
    """A pointer to elements of a type."""

ptr = buffer_var = Ptr

def var(dtype: DType, name: str = ...) -> Value:
    """A new symbolic size."""

def Var(name: str, dtype: DType = ...) -> Value:
    """A new variable with a name."""

SizeVar = Var

def const(value: Operand, dtype: DType = ...) -> Value:
    """A literal."""

def IntImm(dtype: DType, value: Operand) -> Value:
    """A literal of a type."""

FloatImm = IntImm

def StringImm(value: str) -> Value:
    """A text, as an operand of a call."""

def min_value(dtype: DType) -> Value:
    """The least finite value of a type."""

def max_value(dtype: DType) -> Value:
    """The greatest finite value of a type."""

def infinity(dtype: DType) -> Value:
    """Infinity, of a floating type."""

def undef(dtype: DType = ...) -> Value:
    """A value that does not matter."""

def type_annotation(dtype: DType) -> Value:
    """A type, as an operand of an intrinsic."""

def cast(value: Operand, dtype: DType) -> Value:
    """Convert a value."""

def Cast(dtype: DType, value: Operand) -> Value:
    """Convert a value."""

def reinterpret(*dtype_and_value: DType | Operand, dtype: DType = ...) -> Value:
    """`T.reinterpret(dtype, x)`: the same bits as another type."""

def Let(expr: Operand, where: Mapping[Any, Operand]) -> Value:
    """An expression with names bound in it."""

def Ramp(base: Operand, stride: Operand, lanes: int) -> Value:
    """The vector base, base + stride, and so on."""

ramp = Ramp

def Broadcast(value: Operand, lanes: int) -> Value:
    """A vector with one value in every lane."""

broadcast = Broadcast

def Shuffle(vectors: Sequence[Operand], indices: Shape) -> Value:
    """A vector of the lanes at `indices` of the joined vectors."""

def vectorlow(*dtype_and_vectors: DType | Operand, dtype: DType = ...) -> Value:
    """The first half of a vector."""

def vectorhigh(*dtype_and_vectors: DType | Operand, dtype: DType = ...) -> Value:
    """The second half of a vector."""

def vectorcombine(*dtype_and_vectors: DType | Operand, dtype: DType = ...) -> Value:
    """Two vectors joined."""

def get_active_lane_mask(dtype: DType, base: Operand, limit: Operand) -> Value:
    """For each lane, whether base + lane < limit."""
