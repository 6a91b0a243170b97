"""TVM's modules, in all eras, and the modules of this package that give each its names, in the order of search."""

_TIR = ("_build:TIR", "_nodes:CLASSES", "_operators:NATIVE", "_operators", "_schedules")
_PASSES = ("_passes:PASSES", "_pass_infra", "_dlight:PASSES")
_TOPI = ("_topi:OPERATORS", "_topi_utils")


def _under(parents: str, children: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Each key of `children` holds names that are parted by spaces. "." is the parent itself."""
    return {
        parent if child == "." else f"{parent}.{child}": sources
        for parent in parents.split()
        for names, sources in children.items()
        for child in names.split()
    }


NAMESPACES = {
    "tvm": ("_build", "_runtime:DEVICES", "_errors", "_ir:TOP_LEVEL", "_registry"),
    **_under(
        "tvm",
        {
            "driver driver.build_module": ("_build", "_te:DRIVER"),
            "nd ndarray runtime.ndarray": ("_runtime:ND", "_runtime:DEVICES"),
            "runtime runtime.module": ("_runtime", "_runtime:DEVICES", "_ir:RUNTIME"),
            "target target.target": ("_targets",),
            "error base _ffi _ffi.base": ("_errors", "_registry"),
            "ir ir.base ir.expr ir.module ir.type ir.op ir.container container runtime.container": (
                "_ir",
                "_registry:INTRINSICS",
            ),
            "transform ir.transform": ("_pass_infra",),
            "instrument ir.instrument": ("_instruments",),
            "script script.parser": ("_script",),
            "te te.tensor te.operation te.tag te.schedule": ("_te:NATIVE", "_te"),
            "arith arith.analyzer sym": ("_arith",),
            "testing testing.utils": ("_testing", "_testing:REQUIREMENTS"),
            "testing.env": ("_testing:ENVIRONMENT",),
            "testing.plugin": ("_pytest_plugin",),
            "contrib": (),
            "support": ("_contrib:SUPPORT",),
            "contrib.cc support.cc": ("_contrib:CC",),
            "contrib.nvcc support.nvcc": ("_contrib:NVCC",),
            "contrib.utils contrib.util support.utils": ("_contrib:UTILS",),
        },
    ),
    **_under(
        "tvm.tir tvm.tirx tvm.s_tir",
        {
            ".": _TIR,
            "expr stmt buffer function op generic": ("_nodes:CLASSES", "_operators:NATIVE", "_operators", "_schedules"),
            "ir_builder": ("_ir_builder",),
            "stmt_functor": ("_functors",),
            "transform transform.transform": _PASSES,
            "analysis analysis.analysis": ("_analysis",),
            "schedule schedule.schedule schedule.trace": ("_schedules",),
            "tensor_intrin tensor_intrin.cuda": ("_tensor_intrin_cuda", "_tensor_intrin_cuda:CONSTANTS"),
            "tensor_intrin.dot_product_common": ("_tensor_intrin_dp4a", "_tensor_intrin_dp4a:CONSTANTS"),
            "schedule.testing": ("_schedules:TESTING",),
        },
    ),
    **_under(
        "topi tvm.topi",
        {
            ". math broadcast reduction transform tensor": _TOPI,
            "util utils nn.util nn.utils": ("_topi_utils",),
            "nn": ("_topi_nn",),
            "tag": ("_topi_utils:TAGS",),
            "cuda": ("_topi_schedules:GPU",),
            "generic x86": ("_topi_schedules:CPU",),
            "testing": ("_topi_schedules:TESTING", "_topi_references"),
        },
    ),
    **_under(
        "tvm.dlight tvm.s_tir.dlight",
        {
            ". base base.transform base.schedule_rule": ("_dlight", "_dlight_blocks"),
            "analysis analysis.common_analysis base.analysis base.common_schedules base.utils": ("_dlight_blocks",),
            """gpu gpu.base gpu.fallback gpu.gemv gpu.general_reduction gpu.low_batch_gemv gpu.matmul gpu.reduction
            gpu.rmsnorm gpu.transpose""": ("_dlight:GPU",),
            "cpu cpu.base cpu.gemv cpu.reduction": ("_dlight:CPU",),
        },
    ),
    "tvm_ffi": ("_ir", "_registry", "_ir:RUNTIME", "_runtime:FFI"),
}

# The modules of TVM that Stratir lacks. They, and all that is under them, can be imported and cannot be used, since
# many files import one for the sake of a single function.
_ABSENT = {
    "tvm": "auto_scheduler autotvm exec meta_schedule micro relax relay rpc",
    "tvm.dlight tvm.s_tir.dlight": "adreno benchmark",
    "tvm.te": "autodiff hybrid",
    "tvm.tir tvm.tirx tvm.s_tir": """
        meta_schedule schedule.analysis schedule.state schedule.transform usmp
        tensor_intrin.arm_cpu tensor_intrin.hexagon tensor_intrin.metal
        tensor_intrin.riscv_cpu tensor_intrin.rocm tensor_intrin.x86
    """,
    "tvm.script tvm.script.parser": "ir_builder printer relax",
    "tvm.target": "codegen datatype x86",
    "tvm.runtime": "disco profiling vm",
    "tvm.testing": "aot usmp",
    "topi tvm.topi": "arm_cpu image sparse vision",
    "tvm.contrib tvm.support": """
        cblas clang coreml_runtime cublas cudnn cutlass debugger dlpack dnnl download emcc graph_executor
        graph_runtime hexagon miopen mkl ndk nnpack pickle_memoize popen_pool random rocblas rocm sparse spirv tar tedd
        thrust tvmjs xcode
    """,
}
ABSENT = {name for parents, children in _ABSENT.items() for name in _under(parents, {children: ()})}

# The modules that are a script language, and the dialect of each.
SCRIPT_MODULES = {
    f"{parent}.{dialect}": dialect
    for parent in ("tvm.script", "tvm.script.parser")
    for dialect in ("tir", "tirx", "ir")
} | {"tvm.tirx.script": "tirx"}
