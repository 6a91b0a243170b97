"""Builds, targets, devices and arrays, as each era spells them."""

import numpy as np
import pytest
import tvm
from tvm import te

import stratir

X = np.arange(16, dtype="float32")


def doubling(on_gpu=False, dtype="float32"):
    a = te.placeholder((16,), dtype, name="A")
    b = te.compute((16,), lambda i: a[i] + a[i], name="B")
    s = te.create_schedule(b.op)
    if on_gpu:
        s[b].bind(b.op.axis[0], te.thread_axis("threadIdx.x"))
    return s, [a, b]


def assert_doubles(function, device):
    y = tvm.nd.empty((16,), "float32", device)
    function(tvm.nd.array(X, device), y)
    np.testing.assert_array_equal(y.numpy(), X * 2)


@pytest.mark.parametrize(
    "build",
    [
        lambda s, args: tvm.build(s, args, "cuda", "llvm", "twice")["twice"],
        lambda s, args: tvm.build(s, args, target=tvm.target.Target("cuda", host="llvm"), name="twice"),
        lambda s, args: tvm.build(tvm.lower(s, args, name="twice"), target=tvm.target.cuda(arch="sm_75"))["twice"],
        lambda s, args: tvm.build({"cuda": tvm.lower(s, args)}).entry_func,
        lambda s, args: tvm.build(tvm.lower(s, args)["main"], "cuda -arch=sm_90"),
        lambda s, args: tvm.compile(tvm.lower(s, args), target={"kind": "cuda"}).mod.main,
        lambda s, args: tvm.tirx.build(tvm.lower(s, args), "nvidia/nvidia-a100"),
    ],
)
def test_each_form_of_build(build):
    assert_doubles(build(*doubling(on_gpu=True)), tvm.context("cuda", 0))


def test_a_target_is_current_inside_its_block():
    assert tvm.target.Target.current() is None
    with tvm.target.Target("cuda -arch=sm_90") as target:
        module = tvm.build(*doubling(on_gpu=True))
    assert (target.kind.name, target.arch, target.thread_warp_size) == ("cuda", "sm_90", 32)
    assert tvm.target.Target(str(target)) == target
    assert "__global__" in module.imports[0].inspect_source()
    assert tvm.build(*doubling()).imported_modules == []


def test_a_device_can_be_named_without_being_there():
    assert tvm.cpu().exist
    assert tvm.device("llvm -mcpu=native") == tvm.cpu(0)
    assert not tvm.device("rocm").exist
    assert not tvm.testing.device_enabled("nvptx")
    assert tvm.contrib.nvcc.have_fp16(tvm.cuda(0).compute_version)


def test_an_array_of_vectors():
    a = tvm.nd.empty((16,), "int8x4", tvm.cuda()).copyfrom(np.arange(64.0).reshape(16, 4))
    b = tvm.nd.empty(a.shape, a.dtype, a.device)
    tvm.build(*doubling(True, "int8x4"), "cuda")(a, b)
    np.testing.assert_array_equal(b.copyto(tvm.cpu()).asnumpy(), np.arange(64).reshape(16, 4) * 2)


def test_time_evaluator_runs_the_function():
    module = tvm.build(*doubling(), "llvm")
    y = tvm.nd.array(np.zeros(16, "float32"))
    result = module.time_evaluator(module.entry_name, tvm.cpu(), number=2, repeat=3)(tvm.nd.array(X), y)
    assert len(result.results) == 3
    assert result.min <= result.median <= result.max
    np.testing.assert_array_equal(y.numpy(), X * 2)


def test_binds_give_a_tensor_strides():
    s, (a, b) = doubling()
    strided = tvm.tir.decl_buffer(a.shape, a.dtype, strides=[te.var("step")])
    y = np.zeros(16, "float32")
    tvm.build(s, [a, b], binds={a: strided})(np.repeat(X, 2)[::2], y)
    np.testing.assert_array_equal(y, X * 2)


def test_a_pass_of_the_user_changes_the_build():
    @tvm.tir.transform.prim_func_pass(opt_level=0)
    def add_becomes_multiply(function, module, context):
        body = tvm.tir.stmt_functor.ir_transform(function.body, None, lambda add: add.a * add.b, ["tir.Add"])
        return function.with_body(body)

    with tvm.transform.PassContext(config={"tir.add_lower_pass": [(1, add_becomes_multiply)]}):
        module = tvm.build(*doubling(), "llvm")
    y = np.zeros(16, "float32")
    module(X, y)
    np.testing.assert_array_equal(y, X * X)


def test_a_pass_can_be_disabled_and_instruments_see_the_rest():
    @tvm.instrument.pass_instrument
    class Recorder:
        def __init__(self):
            self.events = []

        def run_after_pass(self, module, info):
            self.events.append(info.name)

        def exit_pass_ctx(self):
            self.events.append("end")

    s, (a, b) = doubling()
    thread, lanes = s[b].split(b.op.axis[0], factor=4)
    s[b].bind(thread, te.thread_axis("threadIdx.x"))
    s[b].vectorize(lanes)
    recorder = Recorder()
    with tvm.transform.PassContext(disabled_pass=["tir.VectorizeLoop"], instruments=[recorder]):
        scalar = tvm.build(s, [a, b], "cuda")
    assert "float4" in tvm.build(s, [a, b], "cuda").imported_modules[0].get_source()
    assert "float4" not in scalar.imported_modules[0].get_source()
    assert "plan_shared_memory" in recorder.events
    assert recorder.events[-1] == "end"
    assert_doubles(scalar, tvm.cuda())


def test_errors_are_tvm_errors():
    with pytest.raises(tvm.TVMError, match="list of arguments"):
        tvm.build(doubling()[0], target="llvm")
    assert tvm.tir.ScheduleError is stratir.ScheduleError


def test_a_schedules_state_follows_it():
    sch = tvm.tir.Schedule(te.create_prim_func(doubling()[1]))
    state = sch.state
    sch.split(sch.get_loops("B")[0], [None, 4])
    tvm.ir.assert_structural_equal(state.mod, sch.mod)
    with pytest.raises(stratir.Error, match="replace"):
        state.replace(None, None)


def test_a_list_of_modules_loses_no_function():
    first, second = (tvm.lower(*doubling(), name=name) for name in ("first", "second"))
    assert_doubles(tvm.build([first, second])["second"], tvm.cpu())
    with pytest.raises(stratir.Error, match="two functions are named 'first'"):
        tvm.build([first, first])


def test_a_missing_member_is_an_error_of_stratir():
    sch = tvm.tir.Schedule(te.create_prim_func(doubling()[1]))
    sch.enter_postproc()
    device = tvm.device('{"kind": "cuda"}')
    assert device == tvm.cuda()
    for owner in (sch, sch.state, device, tvm.target.Target("cuda"), tvm.arith.Analyzer()):
        assert not hasattr(owner, "rolling_buffer")
        with pytest.raises(stratir.Error, match="has no 'rolling_buffer' in Stratir"):
            owner.rolling_buffer()


def test_nvptx_with_options_is_cuda():
    assert tvm.target.Target("nvptx -mcpu=sm_90") == tvm.target.Target("cuda -arch=sm_90")


def test_a_function_with_another_attribute_is_another_function():
    function = te.create_prim_func(doubling()[1])
    assert function.same_as(function)
    assert not function.same_as(function.with_attr("mine", 1))


def test_map_shape_says_that_it_needs_constants():
    tiles = tvm.tir.IndexMap.from_func(lambda i: [i // 4, i % 4])
    assert [int(extent) for extent in tiles.map_shape([16])] == [4, 4]
    with pytest.raises(stratir.Error, match="constant extents"):
        tiles.map_shape([te.var("n")])
