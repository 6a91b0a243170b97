"""The small objects that stand in the fields of TVM's nodes."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from stratir._core import Buffer
from stratir.compat._pass_infra import bare_name
from stratir.te._axes import Range


class ForKind(IntEnum):
    SERIAL = 0
    PARALLEL = 1
    VECTORIZED = 2
    UNROLLED = 3
    THREAD_BINDING = 4


class CallEffectKind(IntEnum):
    ExprAnnotation = 0
    Pure = 1
    ReadState = 2
    UpdateState = 3
    Opaque = 3


@dataclass(frozen=True)
class PrimType:
    dtype: str


@dataclass(frozen=True)
class PointerType:
    element_type: PrimType
    storage_scope: str = ""


@dataclass(frozen=True)
class TupleType:
    fields: Any = ()


@dataclass
class BufferRegion:
    buffer: Buffer
    region: list[Range]

    @property
    def source(self) -> Buffer:
        return self.buffer


@dataclass
class MatchBufferRegion:
    buffer: Buffer
    source: BufferRegion


class GlobalVar(str):
    """The key of a function in its module."""

    @property
    def name_hint(self) -> str:
        return str(self)


class Op(str):
    """The name of an intrinsic. It equals that name with the prefix of any era."""

    @staticmethod
    def get(op_name: str) -> "Op":
        return Op(op_name)

    @property
    def name(self) -> "Op":
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and bare_name(str(self)) == bare_name(str(other))

    same_as = __eq__

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(bare_name(str(self)))
