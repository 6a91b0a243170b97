"""tvm.tir.transform: Stratir's passes under TVM's names. They do the same jobs, and may print other IR."""

from collections.abc import Callable
from typing import Any

from stratir import _core, passes
from stratir._core import IRModule, PrimFunc
from stratir.compat._functors import post_order_visit, renew_defs
from stratir.compat._pass_infra import ModulePass, Pass, PassInfo, PrimFuncPass, function_pass
from stratir.compat._storage_rewrite import rewrite_storage
from stratir.compat._targets import Target, native_description
from stratir.compat._values import ForKind
from stratir.te._operations import is_constant

# Where TVM takes several passes to remove blocks, each runs the steps that end with its job.
_TO_INIT = ("bind_scalars", "lower_reductions")
_TO_OPAQUE = (*_TO_INIT, "remove_blocks", "resolve_views")
_TO_PLACED = (*_TO_OPAQUE, "place_buffers")
_TO_SHRUNK = (*_TO_PLACED, "shrink_buffers")
_TO_FLAT = (*_TO_SHRUNK, "flatten_buffers")
_STEPS = {
    "InlinePrivateFunctions": ("inline_calls",),
    "LowerCrossThreadReduction": _TO_INIT,
    "LowerInitBlock": _TO_INIT,
    "ConvertBlocksToOpaque": _TO_OPAQUE,
    "LowerMatchBuffer": _TO_OPAQUE,
    "PlanAndUpdateBufferAllocationLocation": _TO_PLACED,
    "CompactBufferAllocation": _TO_SHRUNK,
    "LowerOpaqueBlock": _TO_SHRUNK,
    "InjectSoftwarePipeline": ("mark_pipelines", *_TO_SHRUNK, "write_pipelines"),
    "InjectDoubleBuffer": ("mark_pipelines", *_TO_SHRUNK, "write_pipelines"),
    "InjectPTXAsyncCopy": ("expand_async_copies",),
    "UnifyThreadBinding": (*_TO_SHRUNK, "unify_threads"),
    "InjectVirtualThread": (*_TO_SHRUNK, "unify_threads", "interleave_virtual_threads"),
    "LowerThreadAllreduce": (*_TO_SHRUNK, "unify_threads", "interleave_virtual_threads", "lower_allreduce"),
    "UnrollLoop": (*_TO_SHRUNK, "apply_hints", "unroll_loops"),
    "Simplify": ("simplify",),
    "StmtSimplify": ("simplify",),
    "RemoveNoOp": ("simplify",),
    # A kernel is known by its thread loops, so nothing needs to mark it.
    "AnnotateDeviceRegions": (),
}

PASSES: dict[str, Callable[..., Pass]] = {}


def _export(make: Callable[..., Pass]) -> Callable[..., Pass]:
    PASSES[make.__name__] = make
    return make


def _target_of(function: PrimFunc) -> Any:
    """TVM's passes work without a target, as for a GPU that allows everything."""
    return native_description(function.attrs.get("target") or Target.current() or "cuda")


def _run(steps: tuple[str, ...], function: PrimFunc, module: IRModule) -> PrimFunc:
    for step in steps:
        function = _core._run_pass(step, function, module, _target_of(function))
    return function


def _has_node(function: PrimFunc, field: str, value: object) -> bool:
    values = set()
    post_order_visit(function.body, lambda node: values.add(_core._fields(node).get(field)))
    return value in values


def _of_steps(name: str) -> Callable[..., Pass]:
    def make(*settings: object, **options: object) -> Pass:
        return PrimFuncPass(
            lambda function, module, _: _run(_STEPS[name], function, module), PassInfo(0, f"tir.{name}")
        )

    return make


def _of_planner(name: str, planner: Callable[[PrimFunc, Any], PrimFunc]) -> Callable[..., Pass]:
    return lambda *scope: function_pass(name, lambda function: planner(function, _target_of(function)))


PASSES |= {name: _of_steps(name) for name in _STEPS}
PASSES |= {
    name: _of_planner(name, planner)
    for name, planner in {
        "StorageRewrite": rewrite_storage,
        "MergeDynamicSharedMemoryAllocations": passes.pack_shared_memory,
        "MergeSharedMemoryAllocations": passes.pack_shared_memory,
        "LowerWarpMemory": passes.lower_warp_buffers,
        "ThreadSync": passes.insert_barriers,
    }.items()
}


@_export
def FlattenBuffer() -> Pass:
    """Where there are no blocks, the allocations have been planned already, and keep their places and sizes."""

    def flatten(function: PrimFunc, module: IRModule, context: object) -> PrimFunc:
        has_blocks = _has_node(function, "kind", "Block")
        return _run(_TO_FLAT if has_blocks else (*_TO_OPAQUE, "flatten_buffers"), function, module)

    return PrimFuncPass(flatten, PassInfo(0, "tir.FlattenBuffer"))


@_export
def StorageFlatten(cache_line_size: int = 64, create_bound_attribute: bool = False) -> Pass:
    """A function with symbolic rows keeps its shapes, since the passes after this can prove little of `i * n + j`."""

    def flatten(function: PrimFunc, module: IRModule, context: object) -> PrimFunc:
        extents = (extent for buffer in function.buffer_map.values() for extent in buffer.shape[1:])
        return _run(_TO_FLAT if all(map(is_constant, extents)) else _TO_SHRUNK, function, module)

    return PrimFuncPass(flatten, PassInfo(0, "tir.StorageFlatten"))


@_export
def VectorizeLoop(enable_vectorize: bool = True) -> Pass:
    def vectorize(function: PrimFunc, module: IRModule, context: object) -> PrimFunc:
        if not enable_vectorize or not _has_node(function, "loop_kind", ForKind.VECTORIZED):
            return function
        return _run((*_TO_FLAT, "vectorize_loops"), function, module)

    return PrimFuncPass(vectorize, PassInfo(0, "tir.VectorizeLoop"))


@_export
def Apply(ftransform: Callable[[PrimFunc], PrimFunc]) -> Pass:
    return function_pass("Apply", ftransform)


@_export
def Filter(fcond: Callable[[PrimFunc], bool]) -> Pass:
    return function_pass("Filter", lambda function: function if fcond(function) else None)


@_export
def ConvertSSA() -> Pass:
    return function_pass("ConvertSSA", renew_defs)


@_export
def BindTarget(target: Any) -> Pass:
    """A function that names a target keeps it."""
    return function_pass("BindTarget", lambda f: f if "target" in f.attrs else f.with_attr("target", Target(target)))


@_export
def SplitHostDevice() -> Pass:
    def split(module: IRModule, context: object) -> IRModule:
        for key in list(module):
            function = _run(_TO_SHRUNK, module[key], module)
            target = Target(function.attrs.get("target") or "cuda")
            host, *kernels = _core._split_kernels(function, target._native if "gpu" in target.keys else "cuda")
            if kernels:
                module[key] = host
            for kernel in kernels:
                attrs = {"target": target.with_host(), "tirx.is_global_func": True}
                module[_core._fields(kernel)["name"]] = kernel.with_attr(attrs)
        return module

    return ModulePass(split, PassInfo(0, "tir.SplitHostDevice"))
