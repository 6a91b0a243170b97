"""TVM's ways to tensorize: classic schedules, and the modules of intrinsics."""

import numpy as np
import pytest
import tvm
from tvm import te

import stratir
from warp_programs import product, small_numbers


def emitted(*statements):
    builder = tvm.tir.ir_builder.create()
    for statement in statements:
        builder.emit(statement)
    return builder.get()


def matmul(m, n, k):
    A, B, r = te.placeholder((m, k), name="A"), te.placeholder((n, k), name="B"), te.reduce_axis((0, k), "k")
    return A, B, te.compute((m, n), lambda i, j: te.sum(A[i, r] * B[j, r], axis=r), name="C")


def gemv_intrinsic(has_update):
    a, b, r = te.placeholder((3,), name="a"), te.placeholder((4, 3), name="b"), te.reduce_axis((0, 3))
    c = te.compute((4,), lambda i: te.sum(a[r] * b[i, r], axis=r), name="c")

    def implement(ins, outs):
        (x, w), (y,) = ins, outs
        rows = [sum(x.vload([k]) * w.vload([i, k]) for k in range(3)) for i in range(4)]
        body = emitted(*(y.vstore([i], rows[i]) for i in range(4)))
        reset = tvm.tir.call_extern("handle", "memset", y.access_ptr("w"), 0, tvm.tir.const(16, "uint64"))
        update = emitted(*(y.vstore([i], y.vload([i]) + rows[i]) for i in range(4)))
        return (body, reset, update) if has_update else body

    strided = tvm.tir.decl_buffer(b.shape, name="W", offset_factor=1, strides=[te.var("s"), 1])
    return te.decl_tensor_intrin(c.op, implement, binds={b: strided}, default_buffer_params={"offset_factor": 1})


def gemv_schedule(n, k, has_update):
    A, B, C = matmul(2, n, k)
    s = te.create_schedule(C.op)
    outer, inner = s[C].split(C.op.axis[1], 4)
    if k > 3:
        step, within = s[C].split(C.op.reduce_axis[0], 3)
        s[C].reorder(outer, step, inner, within)
    s[C].tensorize(inner, gemv_intrinsic(has_update))
    return s, [A, B, C]


def assert_multiplies(function, m, n, k, dtype="float32", sum_type="float32", device=None):
    a, b = small_numbers((m, k), dtype, 1), small_numbers((n, k), dtype, 2)
    arrays = [tvm.nd.array(array, device or tvm.cpu()) for array in (a, b, np.ones((m, n), sum_type))]
    function(*arrays)
    np.testing.assert_array_equal(arrays[2].numpy(), product(a, b.T))


@pytest.mark.parametrize("k", [3, 9])
def test_a_body_or_a_reset_and_updates(k):
    s, tensors = gemv_schedule(8, k, has_update=k > 3)
    assert ("memset" in str(tvm.lower(s, tensors))) == (k > 3)
    assert_multiplies(tvm.build(s, tensors, "llvm"), 2, 8, k)


def test_a_dot_product_replaces_the_start_of_its_sum_too():
    x, y, r = te.placeholder((4,)), te.placeholder((4,)), te.reduce_axis((0, 4))
    dot = te.decl_tensor_intrin(
        te.compute((1,), lambda _: te.sum(x[r] * y[r], axis=r)).op,
        lambda ins, outs: outs[0].vstore([0], sum(ins[0].vload([k]) * ins[1].vload([k]) for k in range(4))),
    )
    A, B, C = matmul(3, 5, 4)
    s = te.create_schedule(C.op)
    s[C].tensorize(C.op.reduce_axis[0], dot)
    assert "for k" not in str(tvm.lower(s, [A, B, C]))
    assert_multiplies(tvm.build(s, [A, B, C], "llvm"), 3, 5, 4)


@pytest.mark.parametrize(("n", "k", "message"), [(8, 9, "has no update"), (6, 3, "the condition"), (8, 2, "2 trips")])
def test_a_loop_that_does_something_else_is_refused(n, k, message):
    with pytest.raises(stratir.ScheduleError, match=message):
        tvm.lower(*gemv_schedule(n, k, has_update=False))


def wmma_intrinsics():
    def bound(tensor, scope):
        return tvm.tir.decl_buffer(tensor.shape, tensor.dtype, scope=scope, offset_factor=256)

    def call(name, *arguments):
        return tvm.tir.call_intrin("handle", f"tir.tvm_{name}", *arguments)

    def fragment(buffer):
        return buffer.data, 16, 16, 16, buffer.elem_offset // 256

    def move(dtype, source, destination, implement):
        X = te.placeholder((16, 16), dtype)
        Y = te.compute((16, 16), lambda i, j: X[i, j])
        binds = {X: bound(X, source), Y: bound(Y, destination)}
        return te.decl_tensor_intrin(Y.op, lambda ins, outs: implement(ins[0], outs[0]), binds=binds)

    def load(scope, layout):
        return move(
            "float16",
            "shared",
            scope,
            lambda x, y: call("load_matrix_sync", *fragment(y), x.access_ptr("r"), 16, layout),
        )

    def multiply(ins, outs):
        a, b, c = (fragment(buffer)[::4] for buffer in (*ins, *outs))
        update = call("mma_sync", *c, *a, *b, *c)
        return update, call("fill_fragment", *fragment(outs[0]), 0.0), update

    A, B, r = te.placeholder((16, 16), "float16"), te.placeholder((16, 16), "float16"), te.reduce_axis((0, 16))
    C = te.compute((16, 16), lambda i, j: te.sum(A[i, r].astype("float") * B[j, r].astype("float"), axis=r))
    binds = {A: bound(A, "wmma.matrix_a"), B: bound(B, "wmma.matrix_b"), C: bound(C, "wmma.accumulator")}
    store = move(
        "float32",
        "wmma.accumulator",
        "global",
        lambda x, y: call("store_matrix_sync", *fragment(x), y.access_ptr("w"), 16, "row_major"),
    )
    return (
        load("wmma.matrix_a", "row_major"),
        load("wmma.matrix_b", "col_major"),
        te.decl_tensor_intrin(C.op, multiply, binds=binds),
        store,
    )


def test_wmma_in_a_classic_schedule():
    A, B = (te.placeholder((4, 3, 16, 16), "float16", name) for name in "AB")
    k, kk = te.reduce_axis((0, 3)), te.reduce_axis((0, 16))
    C = te.compute(
        (4, 4, 16, 16),
        lambda i, j, ii, jj: te.sum(A[i, k, ii, kk].astype("float") * B[j, k, jj, kk].astype("float"), [k, kk]),
        name="C",
    )
    s = te.create_schedule(C.op)
    shared = [s.cache_read(X, "shared", [C]) for X in (A, B)]
    fragments = [s.cache_read(X, f"wmma.matrix_{side}", [C]) for X, side in zip(shared, "ab", strict=True)]
    sums = s.cache_write(C, "wmma.accumulator")
    i, j, ii, _ = C.op.axis
    (block, i), (warp, j) = s[C].split(i, 2), s[C].split(j, 2)
    s[C].reorder(block, warp, i, j)
    s[C].bind(block, te.thread_axis("blockIdx.x"))
    s[C].bind(warp, te.thread_axis("threadIdx.y"))
    s[sums].compute_at(s[C], warp)
    step, within = s[sums].op.reduce_axis
    s[sums].reorder(step, *s[sums].op.axis, within)
    *loads, multiply, store = wmma_intrinsics()
    for tile, fragment, load in zip(shared, fragments, loads, strict=True):
        s[tile].compute_at(s[sums], step)
        rest, x = s[tile].split(s[tile].fuse(*tile.op.axis), 32)
        s[tile].bind(s[tile].split(rest, 2)[1], te.thread_axis("threadIdx.y"))
        s[tile].bind(x, te.thread_axis("threadIdx.x"))
        s[fragment].compute_at(s[sums], step)
        s[fragment].tensorize(fragment.op.axis[-2], load)
    s[sums].tensorize(s[sums].op.axis[-2], multiply)
    s[C].tensorize(ii, store)

    a, b = small_numbers((4, 3, 16, 16), "float16", 1), small_numbers((4, 3, 16, 16), "float16", 2)
    arrays = [tvm.nd.array(array, tvm.cuda()) for array in (a, b, np.zeros((4, 4, 16, 16), "float32"))]
    tvm.build(s, [A, B, C], "cuda")(*arrays)
    np.testing.assert_array_equal(arrays[2].numpy(), np.einsum("ikxz,jkyz->ijxy", a.astype("float32"), b))


@pytest.mark.parametrize(("dtype", "sum_type"), [("int8", "int32"), ("uint8", "uint32")])
def test_dp4a(dtype, sum_type):
    from tvm.tir.tensor_intrin.dot_product_common import DP4A_S8S8S32_INTRIN, DP4A_U8U8U32_INTRIN

    A, B, r = te.placeholder((4, 8), dtype), te.placeholder((2, 8), dtype), te.reduce_axis((0, 8))
    C = te.compute((4, 2), lambda i, j: te.sum(A[i, r].astype(sum_type) * B[j, r].astype(sum_type), r), name="C")
    sch = tvm.tir.Schedule(te.create_prim_func([A, B, C]))
    i, j, k = sch.get_loops("C")
    sch.bind(i, "blockIdx.x")
    sch.reverse_compute_at(sch.cache_write("C", 0, "local"), j)
    for index in range(2):
        sch.compute_at(sch.cache_read("C", index, "shared"), j)
    step, four = sch.split(k, [None, 4])
    sch.decompose_reduction("C", step)
    sch.tensorize(four, DP4A_S8S8S32_INTRIN if dtype == "int8" else DP4A_U8U8U32_INTRIN)
    assert_multiplies(tvm.build(sch.mod, target="cuda"), 4, 2, 8, dtype, sum_type, tvm.cuda())


def test_the_intrinsics_of_cuda_are_there():
    from tvm.s_tir.tensor_intrin.cuda import WMMA_FILL_16x16x16_F32_INTRIN, get_wmma_fill_intrin

    found = tvm.tir.TensorIntrin.get(WMMA_FILL_16x16x16_F32_INTRIN)
    assert "tvm_fill_fragment" in found.impl.script()
    tvm.ir.assert_structural_equal(found.desc, get_wmma_fill_intrin(16, 16, 16, "float32")[0])
    assert tvm.contrib.nvcc.have_tensorcore("8.0") and not tvm.contrib.nvcc.have_tensorcore("6.1")
    assert tvm.testing.env.has_tensorcore()


def test_a_loop_of_one_trip_can_start_an_intrinsic():
    X, A = te.placeholder((1, 4)), te.placeholder((1, 8))
    copy = te.decl_tensor_intrin(
        te.compute(X.shape, lambda i, j: X[i, j]).op,
        lambda ins, outs: tvm.tir.call_extern(
            "handle", "memcpy", outs[0].access_ptr("w"), ins[0].access_ptr("r"), tvm.tir.const(16, "uint64")
        ),
    )
    B = te.compute(A.shape, lambda i, j: A[i, j])
    s = te.create_schedule(B.op)
    outer, inner = s[B].split(B.op.axis[1], 4)
    s[B].reorder(outer, B.op.axis[0], inner)
    s[B].tensorize(B.op.axis[0], copy)
    assert "memcpy" in str(tvm.lower(s, [A, B]))
    a, b = tvm.nd.array(small_numbers((1, 8), "float32")), tvm.nd.array(np.zeros((1, 8), "float32"))
    tvm.build(s, [A, B], "llvm")(a, b)
    np.testing.assert_array_equal(b.numpy(), a.numpy())
