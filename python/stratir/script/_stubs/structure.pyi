"""Functions, loops, blocks and other statements."""

from collections.abc import Callable, Sequence
from typing import Any, overload

from stratir._core import PrimFunc
from stratir.script._stubs.kinds import Attributes, DType, Frame, Loop, Operand, Shape, Value

@overload
def prim_func(function: Callable[..., object], /) -> PrimFunc:
    """Parse the function below as a program. Python never runs it."""

@overload
def prim_func(
    *, private: bool = False, check_well_formed: bool = True, s_tir: bool = ...
) -> Callable[[Callable[..., object]], PrimFunc]: ...
@overload
def macro(function: Callable[..., object], /) -> Callable[..., Any]:
    """Paste the statements of the function below wherever a program calls it."""

@overload
def macro(*, hygienic: bool = True) -> Callable[[Callable[..., object]], Callable[..., Any]]: ...

inline = macro

def func_attr(attrs: Attributes) -> None:
    """Set attributes of the function, such as "global_symbol" and "tirx.noalias"."""

def target(target_config: object, host: object = ...) -> Any:
    """A target, for the attribute "target"."""

def serial(
    start: Operand,
    stop: Operand = ...,
    annotations: Attributes = ...,
    step: Operand = ...,
    dtype: DType = ...,
    unroll: bool = ...,
) -> Loop:
    """A loop from `start` up to `stop`, or over `start` values from 0."""

def parallel(
    start: Operand, stop: Operand = ..., annotations: Attributes = ..., step: Operand = ..., dtype: DType = ...
) -> Loop:
    """A loop whose iterations run on the CPU's threads."""

def vectorized(
    start: Operand, stop: Operand = ..., annotations: Attributes = ..., step: Operand = ..., dtype: DType = ...
) -> Loop:
    """A loop whose iterations are the lanes of a vector."""

def unroll(
    start: Operand, stop: Operand = ..., annotations: Attributes = ..., step: Operand = ..., dtype: DType = ...
) -> Loop:
    """A loop that is written out."""

def thread_binding(start: Operand, stop: Operand | str = ..., thread: str = ..., annotations: Attributes = ...) -> Loop:
    """A loop that is a thread axis, such as "blockIdx.x", "threadIdx.y" or "vthread.x"."""

def grid(*extents: Operand | Shape, dtype: DType = ...) -> Loop:
    """A nest of serial loops, one for each extent."""

def launch_thread(thread: str | Value, extent: Operand) -> Frame:
    """A thread axis over the rest of the scope, or over a `with`."""

def env_thread(thread_tag: str, dtype: DType = ...) -> Value:
    """A variable for `launch_thread` to bind."""

def Range(begin: Operand, end: Operand) -> Any:
    """The values from `begin` up to `end`."""

def iter_var(v: object, dom: Shape = ..., iter_type: str = ..., thread_tag: str = ...) -> Any:
    """An axis with a range, as TVM prints in attributes."""

def sblock(name: str = ..., no_realize: bool = ...) -> Frame:
    """Name a computation, so that a schedule can move it."""

block = sblock

def sblock_attr(attrs: Attributes) -> None:
    """Annotate the block."""

block_attr = sblock_attr

def init() -> Frame:
    """The statements that run when every reduce axis of the block is at its start."""

def where(predicate: Operand) -> None:
    """Guard the block with a condition on loop variables."""

def reads(*regions: object) -> None:
    """State the regions that the block reads. They are inferred if this is missing."""

def writes(*regions: object) -> None:
    """State the regions that the block writes. They are inferred if this is missing."""

def attr(node: object, attr_key: str = ..., value: object = ...) -> Frame:
    """An attribute over the rest of the scope, or over a `with`."""

def bind(value: Operand, type_annotation: DType = ..., var: object = ...) -> Frame:
    """An immutable name for a value."""

Bind = LetStmt = bind

def evaluate(value: Operand) -> None:
    """An expression as a statement."""

def Assert(condition: Operand, message: str | Sequence[str], error_kind: str = ...) -> Frame:
    """Fail with `message` unless the condition holds."""

def static_assert(condition: Operand, message: str = ...) -> None:
    """Fail while parsing unless the condition holds."""

def ret(value: Operand = ..., dtype: DType = ...) -> Value:
    """Return from the function."""

Return = thread_return = ret

def break_loop() -> Value:
    """Leave the innermost loop."""

def continue_loop() -> Value:
    """Go on with the innermost loop's next iteration."""

def meta_var(value: object) -> Any:
    """Name a Python value or an expression. It emits nothing."""

def meta_class(value: object) -> Any:
    """Give a Python class back, for use while parsing."""

def index_map(
    mapping: Callable[..., object], inverse_index_map: Callable[..., object] = ..., index_dtype: DType = ...
) -> Any:
    """A function from indices to indices, for an attribute."""
