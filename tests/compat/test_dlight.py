"""dlight's passes and rules, used as MLC-LLM uses them."""

import pytest
import tvm
import tvm.s_tir.dlight.gpu.base
from tvm import dlight as dl

import gpu_operators as ops
import stratir


def mlc_rules():
    return dl.gpu.Matmul(), dl.gpu.GEMV(), dl.gpu.Reduction(), dl.gpu.GeneralReduction(), dl.gpu.Fallback()


def module_of(case):
    return tvm.IRModule({"main": case.program})


def test_a_module_of_llm_operators_runs():
    cases = {
        "decode": ops.quantised(1, 16, 256),
        "prefill": ops.quantised("11", 16, 64),
        "norm": ops.rms_norm((1, "5", 256), "float16", True, "int64"),
        "scores": ops.softmax((1, 2, "5", "9"), None, "float16", "int64"),
        "rotate": ops.rotary("5", 2, 16),
        "embed": ops.take("5", 32),
    }
    mod = tvm.IRModule({key: case.program.with_attr("global_symbol", key) for key, case in cases.items()})
    with tvm.target.Target("cuda"):
        scheduled = tvm.transform.Sequential([dl.ApplyDefaultSchedule(*mlc_rules())])(mod)
    built = stratir.build(scheduled, "cuda")
    for key, case in cases.items():
        assert scheduled[key].attrs["tir.is_scheduled"] and "tir.is_scheduled" not in mod[key].attrs
        case.assert_right(built[key])


@pytest.mark.parametrize(
    ("case", "fitting"),
    [
        (ops.matmul(16, 16, 16), {"Matmul"}),
        (ops.matmul("3", 16, 64, "NT"), {"Matmul", "LowBatchGEMV"}),
        (ops.matmul(1, 16, 64, "NT"), {"GEMV", "Reduction"}),
        (ops.rms_norm((3, 64)), {"Reduction", "GeneralReduction", "RMSNorm"}),
        (ops.permute((9, 12), (1, 0)), {"Transpose"}),
        (ops.chain((3, 8)), set()),
    ],
)
def test_a_rule_takes_only_its_own_kind(case, fitting):
    for name in ("Matmul", "LowBatchGEMV", "GEMV", "Reduction", "GeneralReduction", "RMSNorm", "Transpose"):
        rule = getattr(tvm.s_tir.dlight.gpu, name)()
        sch = rule.apply(case.program, tvm.target.Target("cuda"), False)
        assert (sch is not None) == (name in fitting), name
        assert rule.apply(case.program, tvm.target.Target("llvm"), False) is None
        if sch:
            case.assert_right(stratir.build(sch.mod, "cuda"))


def test_the_rule_for_tensor_cores_has_its_own_name():
    case = ops.matmul(16, 16, 32, dtype="float16")
    with tvm.target.Target("cuda"):
        built = stratir.build(dl.ApplyDefaultSchedule(dl.gpu.matmul.MatmulTensorization())(module_of(case)), "cuda")
    assert "mma.sync" in built.source
    case.assert_right(built)


def test_a_low_batch_needs_no_tiles():
    case = ops.quantised("3", 16, 256)
    with tvm.target.Target("cuda"):
        mod = dl.ApplyDefaultSchedule(dl.gpu.LowBatchGEMV(4))(module_of(case))
    assert 'scope="shared' not in mod.script() and len(stratir.build(mod, "cuda").kernels) == 1
    case.assert_right(stratir.build(mod, "cuda"))


def test_the_cpu_has_a_rule():
    case = ops.matmul(1, 16, 64, "NT")
    with tvm.target.Target("llvm"):
        mod = dl.ApplyDefaultSchedule(dl.gpu.Fallback(), dl.cpu.GEMV())(module_of(case))
    assert mod["main"].attrs["tir.is_scheduled"]
    case.assert_right(stratir.build(mod, "cpu"))


def test_rules_of_the_user_take_their_turn():
    class OneBlockARow(tvm.s_tir.dlight.gpu.base.GPUScheduleRule):
        def apply(self, func, target, tunable):
            sch = tvm.tir.Schedule(func)
            [last] = dl.try_inline_contiguous_spatial(sch, dl.normalize_prim_func(sch))
            assert (last.dom_kind(), last.dom(), last.is_reduction()) == ("SS", [3, 8], False)
            sch.bind(last.iters[0].loop_rv, "blockIdx.y")
            assert dl.base.get_extent(sch, last.iters[1].loop_rv) == 8
            dl.base.auto_vectorize(sch, last.iters[1].loop_rv, 4)
            return [sch]

    @dl.ScheduleRule.from_callable("Declines")
    def declines(func, target, tunable):
        return None

    case = ops.chain((3, 1, 8))
    with tvm.target.Target("cuda"):
        mod = dl.ApplyDefaultSchedule(declines, dl.gpu.Matmul(), OneBlockARow(), dl.gpu.Fallback())(module_of(case))
    assert "blockIdx.y" in mod.script() and "T.vectorized(4)" in mod.script()
    case.assert_right(stratir.build(mod, "cuda"))


def test_what_is_marked_as_scheduled_stays():
    mod = tvm.IRModule({"main": ops.chain((3, 8)).program.with_attr("tir.is_scheduled", 1)})
    tvm.ir.assert_structural_equal(dl.ApplyDefaultSchedule(dl.gpu.Fallback())(mod), mod)


def test_the_target_is_the_functions_or_the_current_one():
    case = ops.softmax((3, 20))
    with pytest.raises(stratir.Error, match="needs a target"):
        tvm.tir.transform.DefaultGPUSchedule()(module_of(case))
    with tvm.target.Target("llvm"):
        tvm.ir.assert_structural_equal(tvm.s_tir.transform.DefaultGPUSchedule()(module_of(case)), module_of(case))
        bound = tvm.tir.transform.BindTarget(tvm.target.Target("cuda"))(module_of(case))
        case.assert_right(stratir.build(tvm.tir.transform.DefaultGPUSchedule()(bound)))
