"""Passes and analyses under TVM's names."""

import numpy as np
import pytest
import tvm
from tvm import te, tir
from tvm.driver.build_module import schedule_to_module
from tvm.script import tir as T
from tvm.tir import transform

X = np.arange(64, dtype="float32")


def allocations(function):
    found = []
    tir.stmt_functor.post_order_visit(function.body, found.append)
    return [
        (node.buffer_var.type_annotation.storage_scope, node.dtype, node.extents)
        for node in found
        if isinstance(node, tir.Allocate)
    ]


def assert_computes(module, target, x, expected):
    result = np.zeros_like(expected)
    tvm.build(module, target=target)(x, result)
    np.testing.assert_array_equal(result, expected)


def reversed_through(scope, threads):
    a = te.placeholder((64,), name="A")
    b = te.compute((64,), lambda i: a[i // threads * threads + threads - 1 - i % threads], name="B")
    s = te.create_schedule(b.op)
    cache = s.cache_read(a, scope, [b])
    block, thread = s[b].split(b.op.axis[0], threads)
    s[b].bind(block, te.thread_axis("blockIdx.x"))
    s[b].bind(thread, te.thread_axis("threadIdx.x"))
    s[cache].compute_at(s[b], block)
    s[cache].bind(cache.op.axis[0], te.thread_axis("threadIdx.x"))
    return tvm.lower(s, [a, b], name="flip")


@pytest.mark.parametrize("columns", [16, te.var("n")])
def test_storage_rewrite_leaves_one_allocation_for_a_chain(columns):
    last = first = te.placeholder((4, columns))
    for _ in range(4):
        last = last + 1
    module = schedule_to_module(te.create_schedule(last.op), [first, last])
    steps = [transform.StorageFlatten(64), transform.Simplify(), transform.VectorizeLoop(), transform.StorageRewrite()]
    module = tvm.transform.Sequential(steps)(module)
    assert len(allocations(module["main"])) == 1
    assert_computes(module, "llvm", X.reshape(4, 16), X.reshape(4, 16) + 4)


def test_storage_rewrite_lifts_allocations_out_of_serial_loops_only():
    @T.prim_func
    def main(A: T.Buffer((64,)), B: T.Buffer((64,))):
        for i in T.parallel(8):
            for j in range(8):
                held = T.decl_buffer((3,))
                held[1] = A[i * 8 + j]
                B[i * 8 + j] = held[1] * 2

    module = transform.StorageRewrite()(tvm.IRModule.from_expr(main))
    assert isinstance(module["main"].body.body, tir.Allocate)
    assert_computes(module, "llvm", X, X * 2)


def test_storage_rewrite_puts_a_later_buffer_into_the_first():
    @T.prim_func(private=True)
    def main(A: T.Buffer((64,)), B: T.Buffer((64,))):
        first = T.decl_buffer((8, 8), scope="local.tagged")
        second = T.decl_buffer((64,), scope="local_tagged")
        for i in range(64):
            first[i // 8, i % 8] = A[i]
        for i in range(64):
            B[i] = first[i // 8, i % 8]
        for i in range(64):
            second[i] = B[63 - i]
        for i in range(64):
            B[i] += second[i]

    module = transform.StorageRewrite()(tvm.IRModule.from_expr(main))
    assert allocations(module["main"]) == [("local", "float32", [8, 8])]
    assert_computes(module, "llvm", X, X + X[::-1])


def test_storage_rewrite_drops_only_allocations_that_nothing_names():
    @T.prim_func
    def main(A: T.Buffer((64,)), B: T.Buffer((64,))):
        idle = T.decl_buffer((5,), "int16")
        storage = T.decl_buffer((64,))
        rows = T.decl_buffer((8, 8), data=storage.data)
        for i in range(64):
            rows[i // 8, i % 8] = A[i]
        for i in range(64):
            B[i] = rows[i % 8, i // 8]

    module = transform.StorageRewrite()(tvm.IRModule.from_expr(main))
    assert allocations(module["main"]) == [("global", "float32", [64])]
    assert_computes(module, "llvm", X, X.reshape(8, 8).T.ravel())


def test_flatten_buffer_keeps_the_size_of_an_allocation_outside_blocks():
    @T.prim_func
    def main(A: T.Buffer((8, 8)), B: T.Buffer((8, 8))):
        for i in range(8):
            held = T.decl_buffer((8, 3))
            for j in range(8):
                held[j, 2] = A[i, j]
                B[i, j] = held[j, 2] + 3

    module = transform.FlattenBuffer()(tvm.IRModule.from_expr(main))
    assert allocations(module["main"]) == [("global", "float32", [24])]
    assert_computes(module, "llvm", X.reshape(8, 8), X.reshape(8, 8) + 3)


def test_a_structural_hash_ignores_names_and_sees_a_schedule():
    def doubled(name):
        a = te.placeholder((64,), name=name)
        return tvm.IRModule.from_expr(te.create_prim_func([a, te.compute((64,), lambda i: a[i] * 2, name="B")]))

    module = doubled("A")
    sch = tir.Schedule(module)
    sch.split(sch.get_loops("B")[0], [None, 4])
    assert tvm.ir.structural_hash(module) == tvm.ir.structural_hash(doubled("other"))
    assert tvm.ir.structural_hash(module) != tvm.ir.structural_hash(sch.mod)


def test_the_rule_of_the_highest_level_lowers_an_intrinsic_for_its_target():
    tvm.ir.register_op_attr("tir.scaled", "TCallEffectKind", tir.CallEffectKind.Pure)
    tvm.ir.register_intrin_lowering("tir.scaled", "default", f=lambda call: call.args[0] * 2)
    tvm.ir.register_intrin_lowering("tir.scaled", "cuda", f=lambda call: call.args[0] * 3, level=99)
    tvm.ir.register_intrin_lowering("tir.scaled", "cuda", f=lambda call: call.args[0] * 4)
    a = te.placeholder((64,))
    b = te.compute((64,), lambda i: tir.call_intrin("float32", "tir.scaled", a[i]))
    for target, factor in (("llvm", 2), ("cuda", 3)):
        result = np.zeros_like(X)
        tvm.build(tvm.topi.testing.get_injective_schedule(target)(b), [a, b], target)(X, result)
        assert (result == X * factor).all()


def test_dynamic_shared_buffers_become_one_arena_of_bytes():
    @T.prim_func
    def main(A: T.Buffer((64,)), B: T.Buffer((64,))):
        t = T.launch_thread("threadIdx.x", 64)
        halves = T.decl_buffer((64,), "float16", scope="shared.dyn")
        floats = T.decl_buffer((64,), "float32", scope="shared.dyn")
        halves[t] = A[t]
        floats[t] = A[t]
        B[t] = halves[63 - t] + floats[63 - t]

    module = transform.MergeDynamicSharedMemoryAllocations()(tvm.IRModule.from_expr(main))
    assert allocations(module["main"]) == [("shared.dyn", "uint8", [64 * 6])]
    assert_computes(module, "cuda", X, X[::-1] * 2)


def test_warp_memory_becomes_registers_in_the_split_kernel():
    steps = [transform.BindTarget("cuda"), transform.AnnotateDeviceRegions(), transform.SplitHostDevice()]
    kernel = tvm.transform.Sequential([*steps, transform.LowerWarpMemory()])(reversed_through("warp", 32))[
        "flip_kernel"
    ]
    assert kernel.attrs["target"].kind.name == "cuda"
    assert allocations(kernel) == [("local", "float32", [1])]
    assert "tvm_warp_shuffle" in str(kernel)


def test_thread_sync_inserts_a_barrier():
    module = reversed_through("shared", 16)
    synced = transform.ThreadSync("shared")(module)
    assert (str(module).count("tvm_storage_sync"), str(synced).count("tvm_storage_sync")) == (0, 1)
    assert_computes(synced, "cuda", X, X.reshape(4, 16)[:, ::-1].ravel())


@pytest.mark.parametrize(("name", "used"), [("max_shared_memory_per_block", 64), ("max_threads_per_block", 16)])
def test_verify_gpu_code_holds_a_kernel_to_a_limit(name, used):
    function = reversed_through("shared", 16)["flip"]
    assert tir.analysis.verify_gpu_code(function, {name: used})
    assert not tir.analysis.verify_gpu_code(function, {name: used - 1})


def test_detect_buffer_access_lca_gives_nodes_of_the_function():
    @T.prim_func
    def main(A: T.Buffer((8, 8))):
        row = T.alloc_buffer((8,))
        for i in range(8):
            for j in range(8):
                row[j] = 1.0
            for j in range(8):
                A[i, j] = row[j]

    ancestors = tir.analysis.detect_buffer_access_lca(main)
    root = main.body.block
    assert ancestors[root.alloc_buffers[0]] == root.body
    assert ancestors[main.buffer_map[main.params[0]]] == root.body.body[1]


@pytest.mark.parametrize(
    "name", [name for name in dir(transform) if name.startswith(("Lower", "Un", "Inject", "Plan"))]
)
def test_a_build_resumes_after_any_pass(name):
    a = te.placeholder((8, 8))
    schedule = tir.Schedule(te.create_prim_func([a, tvm.topi.sum(a * 2, axis=1)]))
    for block in schedule.get_child_blocks("root"):
        for loop, axis in zip(schedule.get_loops(block), ["blockIdx.x", "threadIdx.x"], strict=True):
            schedule.bind(loop, axis)
    assert_computes(getattr(transform, name)()(schedule.mod), "cuda", X.reshape(8, 8), X.reshape(8, 8).sum(1) * 2)
