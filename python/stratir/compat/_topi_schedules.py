"""Plain schedules for topi's operators: topi.cuda, topi.generic and topi.x86."""

from collections.abc import Callable
from typing import Any

from stratir import te
from stratir.compat._runtime import Device
from stratir.compat._te import AutoInlineInjective
from stratir.te._tensor import ComputeOp

_THREADS = 256


def _schedule(outs: Any, arrange: Callable[[te.Stage], None]) -> te.Schedule:
    """Inline what can be, and arrange the loops of the rest."""
    schedule = te.create_schedule(outs)
    AutoInlineInjective(schedule)
    for stage in schedule.stages:
        if isinstance(stage.op, ComputeOp) and (stage.op.reduce_axis or stage.op in schedule.outputs):
            arrange(stage)
    return schedule


def _on_gpu(stage: te.Stage) -> None:
    """A thread for each element, or a block for each element of a reduction."""
    elements = stage.fuse(*stage.op.axis)
    if stage.op.reduce_axis:
        _, thread = stage.split(stage.fuse(*stage.op.reduce_axis), factor=_THREADS // 4)
    else:
        elements, thread = stage.split(elements, factor=_THREADS)
    stage.bind(elements, te.thread_axis("blockIdx.x"))
    stage.bind(thread, te.thread_axis("threadIdx.x"))


def _on_cpu(stage: te.Stage) -> None:
    if len(stage.op.axis) > 1:
        stage.parallel(stage.fuse(*stage.op.axis[:-1]))


def schedule_on_gpu(outs: Any) -> te.Schedule:
    return _schedule(outs, _on_gpu)


def schedule_on_cpu(outs: Any) -> te.Schedule:
    return _schedule(outs, _on_cpu)


def schedule_for(target: Any) -> Callable[[Any], te.Schedule]:
    return schedule_on_cpu if Device(target).kind == "cpu" else schedule_on_gpu


_KINDS = ("injective", "elemwise", "broadcast", "reduce", "softmax")
GPU = {f"schedule_{kind}": schedule_on_gpu for kind in _KINDS}
CPU = {f"schedule_{kind}": schedule_on_cpu for kind in _KINDS}
TESTING = {f"get_{kind}_schedule": schedule_for for kind in _KINDS}
