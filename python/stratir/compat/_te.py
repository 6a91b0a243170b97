"""tvm.te: Stratir's own, and the steps of lowering that TVM showed."""

import functools
from collections.abc import Callable
from typing import Any

from stratir import te
from stratir._core import IRModule, PrimFunc, _error, _make, check_intrinsic
from stratir.compat._build import as_module
from stratir.compat._operators import decl_buffer, stmt_seq
from stratir.script import T
from stratir.te import _operations, _reductions, _tensor
from stratir.te._axes import Range
from stratir.te._intrinsics import StageIntrinsic

NATIVE = {
    **{name: getattr(te, name) for name in te.__all__ if name != "create_prim_func"},
    **{name: getattr(T, name) for name in ("add", "subtract", "multiply")},
    **{name: getattr(_tensor, name) for name in ("ComputeOp", "ExternOp", "PlaceholderOp", "ScanOp", "TensorSlice")},
    **{name: getattr(_reductions, name) for name in ("CommReducer", "Reduce")},
}
__all__ = [
    "AutoInlineElemWise",
    "AutoInlineInjective",
    "InferBound",
    "ScheduleOps",
    "SchedulePostProcToPrimFunc",
    "create_prim_func",
    "decl_tensor_intrin",
    "tag_scope",
]


class tag_scope:
    """Gives its tag to the operations that are defined under it, as a `with` block or as a decorator."""

    def __init__(self, tag: str) -> None:
        self.tag = tag

    def __enter__(self) -> None:
        self._token = _operations.default_tag.set(self.tag)

    def __exit__(self, *exception: object) -> None:
        _operations.default_tag.reset(self._token)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def tagged(*arguments: Any, **options: Any) -> Any:
            with tag_scope(self.tag):
                return function(*arguments, **options)

        return tagged


def create_prim_func(ops: list[Any], index_dtype_override: str | None = None) -> PrimFunc:
    """The width of indices needs no override: their arithmetic is exact."""
    return te.create_prim_func(ops)


def decl_tensor_intrin(
    op: Any,
    fcompute: Callable[..., Any],
    name: str = "tensor_intrin",
    binds: dict[Any, Any] | None = None,
    scalar_params: list[Any] | None = None,
    default_buffer_params: dict[str, Any] | None = None,
) -> StageIntrinsic:
    """`fcompute(inputs, outputs)` gives a statement over buffers that does what `op` does, or (body, reset, update)."""
    if not isinstance(op, _tensor.ComputeOp):
        raise _error(f"the intrinsic '{name}' needs the operation of a te.compute, and got a {type(op).__name__}")
    inputs, scalars = list(op.input_tensors), list(scalar_params or ())
    tensors = [*inputs, *map(op.output, range(op.num_outputs))]
    bound, options = binds or {}, default_buffer_params or {}
    buffers = [bound[t] if t in bound else decl_buffer(t.shape, t.dtype, t.op.name, **options) for t in tensors]
    made = fcompute(buffers[: len(inputs)], buffers[len(inputs) :], *([scalars] if scalars else []))
    parts: list[Any] = [*(made if isinstance(made, list | tuple) else [made]), None, None]
    body, reset, update = parts[:3]

    def function(part: Any, params: list[Any]) -> Any:
        return None if part is None else _make("Function", params=params, body=stmt_seq(part))

    description = te.create_schedule(op)._lower([*tensors, *scalars])
    whole = function(body if body is not None else stmt_seq(reset, update), [*buffers, *scalars])
    check_intrinsic(description, whole)
    return StageIntrinsic(
        description, whole, function(reset, [*buffers, *scalars]), function(update, [*buffers, *scalars])
    )


def AutoInlineInjective(schedule: te.Schedule) -> None:
    """Inline each compute that reduces nothing, is no output, and feeds no extern or scan."""
    ops = [stage.op for stage in schedule.stages]
    kept = [
        *schedule.outputs,
        *(t.op for op in ops if isinstance(op, _tensor.ExternOp | _tensor.ScanOp) for t in op.input_tensors),
    ]
    for op in ops:
        if isinstance(op, _tensor.ComputeOp) and not op.reduce_axis and all(schedule[k] != schedule[op] for k in kept):
            schedule[op].compute_inline()


AutoInlineElemWise = AutoInlineInjective


def InferBound(schedule: te.Schedule) -> dict[te.IterVar, Range]:
    """The range of each loop, and of each axis that loops were made from."""
    axes = map(te.IterVar._from_parts, schedule._graph.bounds())
    return {axis: axis.dom for axis in axes if axis.dom}


def ScheduleOps(schedule: te.Schedule, bounds: object = None, debug_keep_trivial_loop: bool = False) -> Any:
    """The body of the schedule. It takes its placeholders and its outputs from the function that it is put in."""
    return _UnboundBody(schedule)


class _UnboundBody:
    def __init__(self, schedule: te.Schedule) -> None:
        self.schedule = schedule

    def __repr__(self) -> str:
        ops = [stage.op for stage in self.schedule.stages if isinstance(stage.op, _tensor.PlaceholderOp)]
        tensors = [op.output(index) for op in (*ops, *self.schedule.outputs) for index in range(op.num_outputs)]
        return repr(self.schedule._lower(tensors).body)


def SchedulePostProcToPrimFunc(args: list[Any], body: Any, binds: Any = None) -> Any:
    if not isinstance(body, _UnboundBody):
        return _make("Function", params=args, body=body)
    return body.schedule._lower(args, binds).with_attr("global_symbol", None)


def schedule_to_module(sch: te.Schedule, args: Any = None, name: str = "main", binds: Any = None) -> IRModule:
    return as_module(sch, args, name, binds)


DRIVER = {"schedule_to_module": schedule_to_module, "form_irmodule": schedule_to_module}
