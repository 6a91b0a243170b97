"""Nodes under TVM's classes and field names, their constructors, and ir_builder."""

import numpy as np
import pytest
import tvm
from tvm import te, tir
from tvm.script import tir as T
from tvm.tir.schedule.testing import verify_trace_roundtrip

import stratir


@T.prim_func
def scale(a: T.handle, b: T.handle, factor: T.float32):
    T.func_attr({"tir.noalias": True})
    n = T.int32()
    A = T.match_buffer(a, (n,))
    B = T.match_buffer(b, (n,))
    for i in T.serial(n):
        with T.block("B"):
            vi = T.axis.spatial(n, i)
            B[vi] = T.exp(A[vi]) * factor


def nodes_of(root, kind):
    found = []
    tir.stmt_functor.post_order_visit(root, found.append)
    return [node for node in found if isinstance(node, kind)]


def test_the_fields_of_a_function():
    loop = scale.body.block.body
    block = loop.body.block
    assert isinstance(scale, tir.PrimFunc)
    assert scale.attrs["tir.noalias"]
    assert (loop.kind, loop.loop_var.name, loop.min.value) == (tir.ForKind.SERIAL, "i", 0)
    assert block.name_hint == "B"
    assert block.iter_vars[0].dom.extent.same_as(loop.extent)
    assert block.reads[0].buffer == scale.buffer_map[scale.params[0]]
    assert isinstance(block.body.value, tir.Mul)
    assert [call.op.name for call in nodes_of(scale.body, tir.Call)] == ["tir.exp"]
    with pytest.raises(stratir.Error, match="the nearest is 'extent'"):
        loop.extend


def test_a_definition_holds_the_rest_as_its_body():
    ib = tir.ir_builder.create()
    out = ib.pointer("int32")
    out[0] = 1
    held = ib.allocate("float16", (2, 3), scope="shared")
    first = ib.let("first", out[0])
    held[1, 2] = first
    out[1] = 2
    body = ib.get()
    assert isinstance(body, tir.SeqStmt)
    assert len(body) == 2
    allocate = body[1]
    assert (allocate.dtype, allocate.extents) == ("float16", [2, 3])
    assert allocate.buffer_var.type_annotation.storage_scope == "shared"
    assert isinstance(allocate.body, tir.LetStmt)
    assert len(allocate.body.body.seq) == 2
    assert len(nodes_of(body, tir.Allocate)) == len(nodes_of(body, tir.LetStmt)) == 1
    assert tir.analysis.undefined_vars(body) == [out.asobject().data]
    pruned = tir.stmt_functor.ir_transform(body, lambda let: tir.Evaluate(0), None, ["tir.LetStmt"])
    assert len(nodes_of(pruned, tir.BufferStore)) == 1


def test_a_function_from_constructors_runs():
    out = tir.decl_buffer((4,), "int32")
    data = tir.Var("data", tvm.ir.PointerType(tvm.ir.PrimType("int32"), "local"))
    held = tir.decl_buffer((4,), "int32", data=data)
    i = tir.Var("i", "int32")
    fill = tir.For(i, 0, 4, tir.ForKind.SERIAL, tir.BufferStore(held, tir.Mul(i, i), [i]))
    copy = tir.For(i, 0, 8 / 2, tir.ForKind.UNROLLED, out.vstore([i], tir.BufferLoad(held, [3 - i])))
    function = tir.PrimFunc([out], tir.Allocate(data, "int32", [4], True, tir.SeqStmt([fill, copy])))
    result = np.zeros(4, "int32")
    tvm.build(function)(result)
    assert result.tolist() == [9, 4, 1, 0]


def test_ir_builder_writes_a_kernel_with_a_barrier_and_a_while_loop():
    def reverse_and_halve(source, result):
        ib = tir.ir_builder.create()
        block, thread = te.thread_axis("blockIdx.x"), te.thread_axis("threadIdx.x")
        ib.scope_attr(block, "thread_extent", 16 / 8)
        ib.scope_attr(thread, "thread_extent", 8)
        source, result = ib.buffer_ptr(source), ib.buffer_ptr(result)
        tile, value = ib.allocate("int32", 8, scope="shared"), ib.allocate("int32", 1, scope="local")
        tile[thread] = source[block * 8 + thread]
        ib.emit(tir.Call(None, "tir.tvm_storage_sync", tvm.runtime.convert(["shared"])))
        value[0] = tile[7 - thread]
        with ib.while_loop(value[0] > 4):
            value[0] //= 2
        with ib.if_scope(block == 0):
            result[block, thread] = value[0]
        with ib.else_scope():
            result[block, thread] = -value[0]
        return ib.get()

    a = te.placeholder((2, 8), "int32")
    b = te.extern(a.shape, [a], lambda ins, outs: reverse_and_halve(ins[0], outs[0]))
    result = np.zeros((2, 8), "int32")
    tvm.build(te.create_schedule(b.op), [a, b], "cuda")(np.arange(16, dtype="int32").reshape(2, 8), result)
    assert result.tolist() == [[3, 3, 2, 4, 3, 2, 1, 0], [-3, -3, -3, -3, -2, -2, -4, -4]]
    assert nodes_of(b.op.body, tir.Call)[0].op.same_as(tvm.ir.Op.get("tir.tvm_storage_sync"))


def test_specialize_fixes_sizes_and_scalars():
    a, _, factor = scale.params
    fixed = scale.specialize({a: tir.decl_buffer((3,)), factor: 2.0})
    assert [buffer.shape for buffer in fixed.buffer_map.values()] == [[3], [3]]
    y = np.zeros(3, "float32")
    tvm.build(fixed)(np.zeros(3, "float32"), y)
    assert y.tolist() == [2, 2, 2]


def test_structural_equality_and_the_helpers_for_schedules():
    tvm.ir.assert_structural_equal(tvm.script.from_source(scale.script()), scale)
    schedule = tir.Schedule(scale, debug_mask="all")
    schedule.split(schedule.get_loops("B")[0], [None, 4])
    tvm.ir.assert_structural_equal(verify_trace_roundtrip(schedule, scale).mod, schedule.mod)
    with pytest.raises(ValueError, match="not structurally equal"):
        tvm.ir.assert_structural_equal(schedule.mod["main"], scale)


def test_the_analyzer():
    analyzer, i = tvm.arith.Analyzer(), te.var("i")
    analyzer.bind(i, tvm.ir.Range(0, 8))
    assert analyzer.simplify((i + 16) // 8) == 2
    assert analyzer.const_int_bound(i * 3).max_value == 21
    assert analyzer.modular_set(i * 4 + 1) == (4, 1)
    with analyzer.constraint_scope(i < 2):
        assert analyzer.can_prove(i * 2 < 3)
    assert not analyzer.can_prove(i * 2 < 3)


def test_ranges_compare_by_value_however_they_were_made():
    assert tvm.ir.structural_equal(tvm.ir.Range(3, 7), tvm.ir.Range.from_min_extent(3, 4))
    assert not tvm.ir.structural_equal(tvm.ir.Range(3, 7), tvm.ir.Range.from_min_extent(4, 3))


def test_get_finds_the_attributes_that_indexing_finds():
    attrs = scale.with_attr("target", tvm.target.Target("cuda")).attrs
    assert attrs.get("tir.noalias").value == 1
    assert attrs.get("target").kind.name == "cuda"
    assert attrs.get("tir.absent", 7) == 7
