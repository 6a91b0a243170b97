"""Schedule.tensorize, with intrinsics of the user's and with TVM's for tensor cores."""

import json

import numpy as np
import pytest

import stratir
from stratir import TensorIntrin, te
from stratir.compat import _tensor_intrin_cuda as cuda
from stratir.script import T
from warp_programs import assert_computes, product, small_numbers


def matmul(m, n, k, dtype="float32", sum_type="float32", trans_a=False, trans_b=False):
    A = te.placeholder((k, m) if trans_a else (m, k), dtype, "A")
    B = te.placeholder((n, k) if trans_b else (k, n), dtype, "B")
    r = te.reduce_axis((0, k), "k")

    def term(i, j):
        return (A[r, i] if trans_a else A[i, r]).astype(sum_type) * (B[j, r] if trans_b else B[r, j]).astype(sum_type)

    C = te.compute((m, n), lambda i, j: te.sum(term(i, j), axis=r), name="C")
    a, b = (small_numbers([int(size) for size in X.shape], dtype, seed) for seed, X in enumerate((A, B)))
    wanted = product(a.T if trans_a else a, b.T if trans_b else b)
    return stratir.Schedule(te.create_prim_func([A, B, C])), [a, b, np.zeros((m, n), sum_type)], wanted


def tile(sch, sizes):
    """Gives the outer loops and the inner ones."""
    outer, inner = zip(
        *(sch.split(loop, [None, size]) for loop, size in zip(sch.get_loops("C"), sizes, strict=True)), strict=True
    )
    sch.reorder(*outer, *inner)
    return outer, inner


@T.prim_func
def update_description(a: T.handle, b: T.handle, c: T.handle):
    A = T.match_buffer(a, (4, 2), offset_factor=1)
    B = T.match_buffer(b, (2, 8), offset_factor=1)
    C = T.match_buffer(c, (4, 8), offset_factor=1)
    with T.sblock("root"):
        for i, j, k in T.grid(4, 8, 2):
            with T.sblock("update"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                C[vi, vj] = B[vk, vj] * A[vi, vk] + C[vi, vj]


@T.prim_func
def update_by_vectors(a: T.handle, b: T.handle, c: T.handle):
    A = T.match_buffer(a, (4, 2), offset_factor=1)
    B = T.match_buffer(b, (2, 8), offset_factor=1)
    C = T.match_buffer(c, (4, 8), offset_factor=1)
    with T.sblock("root"):
        for i in T.unroll(4):
            with T.sblock("row"):
                vi = T.axis.spatial(4, i)
                C[vi, 0:8] += T.broadcast(A[vi, 0], 8) * B[0, 0:8] + T.broadcast(A[vi, 1], 8) * B[1, 0:8]


TensorIntrin.register("test.update", update_description, update_by_vectors, override=True)


def copying(strides):
    @T.prim_func
    def description(A: T.Buffer((2, 8), "float32"), B: T.Buffer((2, 8), "float32")):
        for i, j in T.grid(2, 8):
            B[i, j] = A[i, j]

    @T.prim_func
    def implementation(a: T.handle, b: T.handle):
        s, t = T.int32(), T.int32()
        A = T.match_buffer(a, (2, 8), offset_factor=1, strides=[s, 1] if strides else [])
        B = T.match_buffer(b, (2, 8), offset_factor=1, strides=[t, 1] if strides else [])
        for i in range(2):
            T.call_extern(
                "handle",
                "memcpy",
                B.access_ptr("w", offset=i * (t if strides else 8)),
                A.access_ptr("r", offset=i * (s if strides else 8)),
                T.uint64(32),
            )

    TensorIntrin.register("test.copy", description, implementation, override=True)
    X = te.placeholder((3, 4, 24), name="X")
    sch = stratir.Schedule(te.create_prim_func([X, te.compute(X.shape, lambda *i: X[i], name="C")]))
    return sch, tile(sch, [1, 2, 8])[1][0]


@pytest.mark.parametrize("decomposes_first", [False, True])
def test_vector_code_on_the_cpu(decomposes_first):
    sch, arrays, wanted = matmul(8, 24, 6)
    original = sch.mod
    outer, inner = tile(sch, [4, 8, 2])
    if decomposes_first:
        sch.decompose_reduction("C", outer[2])
    sch.tensorize(inner[0], "test.update")
    sch.parallel(outer[0])
    assert "T.match_buffer" in sch.mod.script()
    stratir.build(sch, "cpu", verify=True)(*arrays)
    np.testing.assert_array_equal(arrays[2], wanted)

    again = stratir.Schedule(original)
    stratir.Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), again)
    assert again.mod.script() == sch.mod.script() == stratir.script.from_source(sch.mod.script()).script()


def test_an_external_function_gets_pointers_and_strides():
    sch, loop = copying(strides=True)
    sch.tensorize(sch.blockize(loop), "test.copy")
    x, y = small_numbers((3, 4, 24), "float32"), np.zeros((3, 4, 24), "float32")
    stratir.build(sch, "cpu")(x, y)
    np.testing.assert_array_equal(y, x)


def test_a_pointer_to_rows_that_lie_apart_needs_strides():
    sch, loop = copying(strides=False)
    with pytest.raises(stratir.ScheduleError, match="'A' to have the stride 8 where 'X' has 24"):
        sch.tensorize(loop, "test.copy")


@pytest.mark.parametrize(
    ("columns", "message"),
    [("n", "'A' to have the stride 8 where 'X' has 24"), ("8", "gives its size 'n' a value")],
)
def test_sizes_that_are_found_do_not_hide_strides(columns, message):
    def function(body):
        return stratir.script.from_source(f"""
@T.prim_func
def main(A: T.Buffer((2, "n")), B: T.Buffer((2, "n"))):
    n = T.int32()
    {body}""")

    description = function(f"for i, j in T.grid(2, {columns}): B[i, j] = A[i, j]")
    implementation = function('T.call_extern("int32", "memcpy", B.data, A.data, 8 * n)')
    TensorIntrin.register("test.rows", description, implementation, override=True)
    sch, loop = copying(strides=False)
    with pytest.raises(stratir.ScheduleError, match=message):
        sch.tensorize(loop, "test.rows")


def test_scalars_and_sizes_are_found():
    @T.prim_func
    def description(a: T.handle, b: T.handle, factor: T.float32):
        n = T.int32()
        A, B = T.match_buffer(a, (n,)), T.match_buffer(b, (n,))
        for i in range(n):
            B[i] = factor * A[i]

    @T.prim_func
    def implementation(a: T.handle, b: T.handle, factor: T.float32):
        n = T.int32()
        A, B = T.match_buffer(a, (n,)), T.match_buffer(b, (n,))
        for i in range(n):
            B[n - 1 - i] = A[n - 1 - i] * factor

    TensorIntrin.register("test.scale", description, implementation, override=True)
    X = te.placeholder((3, 10), name="X")
    Y = te.compute(X.shape, lambda i, j: X[i, j] * 2.0, name="Y")
    sch = stratir.Schedule(te.create_prim_func([X, te.compute(X.shape, lambda i, j: Y[i, j] * 3.0, name="C")]))
    sch.tensorize(sch.get_loops("Y")[1], "test.scale")
    sch.tensorize(sch.split(sch.get_loops("C")[1], [2, 5])[1], "test.scale")
    x, y = small_numbers((3, 10), "float32"), np.zeros((3, 10), "float32")
    stratir.build(sch, "cpu")(x, y)
    np.testing.assert_array_equal(y, x * 6)


@pytest.mark.parametrize(
    ("options", "sizes", "name", "message"),
    [
        ({}, [4, 4, 2], "test.update", "of 4 trips where the intrinsic's description has the loop 'j' of 8 trips"),
        ({"trans_b": True}, [4, 8, 2], "test.update", r"it has .* where the intrinsic's description has"),
        ({"dtype": "int32", "sum_type": "int32"}, [4, 8, 2], "test.update", "which is float32 and not int32"),
        ({"m": 7}, [4, 8, 2], "test.update", "predicate"),
        (
            {"dtype": "float16"},
            [16, 16, 16],
            "wmma_sync_16x16x16_f16f16f32",
            "in the scope global, and the intrinsic's 'A' in wmma.matrix_a",
        ),
        ({}, [4, 8, 2], "wmma_sync_16x16x16_f16f16s32", "no intrinsic named"),
    ],
)
def test_a_mismatch_says_what_differs(options, sizes, name, message):
    sch, _, _ = matmul(**{"m": 32, "n": 32, "k": 32} | options)
    loop = tile(sch, sizes)[1][0]
    before = sch.mod.script()
    with pytest.raises(stratir.ScheduleError, match=message):
        sch.tensorize(loop, name)
    assert sch.mod.script() == before


def test_the_registry():
    assert TensorIntrin.get("test.update").impl.script() == update_by_vectors.script()
    assert TensorIntrin.get("test.none", allow_missing=True) is None
    with pytest.raises(stratir.Error, match="no intrinsic is registered"):
        TensorIntrin.get("test.none")
    with pytest.raises(stratir.Error, match="registered already"):
        TensorIntrin.register("test.update", update_description, update_by_vectors)
    with pytest.raises(stratir.Error, match=r"parameter 1 of an intrinsic is float32\[4, 2\] in its description"):
        TensorIntrin.register("test.other", update_description, TensorIntrin.get("mma_f16f16f32").impl)


def test_each_constant_of_tvm_names_an_intrinsic():
    names = {name for constant, name in cuda.CONSTANTS.items() if "_INTRIN" in constant}
    missing = {name for name in names if TensorIntrin.get(name, allow_missing=True) is None}
    assert missing == {"mma_ldmatrix_i8_a_trans", "mma_ldmatrix_i8_a_trans_dyn"}


def on_tensor_cores(sch, group, depth, scopes, layouts=None):
    """Two warps with 32 by 32 elements each, as TVM's users schedule them."""
    i, j, k = sch.get_loops("C")
    (i, i_in), (j, j_in), (k, k_in) = sch.split(i, [None, 16]), sch.split(j, [None, 16]), sch.split(k, [None, depth])
    (block_i, warp, i), (block_j, j), (stage, step) = (
        sch.split(i, [None, 2, 2]),
        sch.split(j, [None, 2]),
        sch.split(k, [None, 2]),
    )
    sch.reorder(block_i, block_j, warp, stage, step, i, j, i_in, j_in, k_in)
    sch.bind(block_i, "blockIdx.y")
    sch.bind(block_j, "blockIdx.x")
    sch.bind(warp, "threadIdx.y")
    copies = {}
    for index, role in enumerate(("load_a", "load_b")):
        shared = sch.cache_read("C", index, "shared")
        sch.compute_at(shared, stage)
        _, y, x, lanes = sch.split(sch.fuse(*sch.get_loops(shared)[-2:]), [None, 2, 32, 8])
        sch.bind(y, "threadIdx.y")
        sch.bind(x, "threadIdx.x")
        sch.vectorize(lanes)
        sch.storage_align(shared, 0, -2, 32, 16)
        copies[role] = sch.cache_read("C", index, scopes[index])
        sch.compute_at(copies[role], step)
    copies["store"] = sch.cache_write("C", 0, scopes[2])
    sch.reverse_compute_at(copies["store"], warp)
    init = sch.decompose_reduction("C", stage)
    tiles = {"init": sch.get_loops(init)[-2], "compute": i_in}
    for role, copy in copies.items():
        rows, columns = sch.get_loops(copy)[-2:]
        height, width = layouts[role][0] if layouts else (16, 16)
        (_, rows), (outer, columns) = sch.split(rows, [None, height]), sch.split(columns, [None, width])
        sch.reorder(outer, rows, columns)
        tiles[role] = rows
        if layouts:
            deal = layouts[role][1]
            sch.transform_layout(
                copy,
                ("read" if role == "store" else "write", 0),
                lambda i, j, h=height, w=width, deal=deal: (i // h, j // w, *deal(i % h, j % w)),
            )
    for role, loop in tiles.items():
        sch.tensorize(loop, group[role])


@pytest.mark.parametrize(("dtype", "sum_type", "trans_b"), [("float16", "float32", False), ("int8", "int32", True)])
def test_the_wmma_group(dtype, sum_type, trans_b):
    sch, arrays, wanted = matmul(64, 64, 64, dtype, sum_type, trans_b=trans_b)
    group = cuda.get_wmma_intrin_group("shared", "global", dtype, sum_type, trans_b)
    on_tensor_cores(sch, group, 16, ["wmma.matrix_a", "wmma.matrix_b", "wmma.accumulator"])
    assert_computes(sch.mod, arrays, wanted)
    source = stratir.build(sch, "cuda").kernels[0].source
    assert f"C_wmma_accumulator[{4 * 8}]" in source


@pytest.mark.parametrize(
    ("dtype", "sum_type", "trans_a", "trans_b"),
    [
        ("float16", "float32", False, False),
        ("float16", "float16", True, True),
        ("int8", "int32", False, False),
        ("int8", "int32", False, True),
    ],
)
def test_the_mma_group(dtype, sum_type, trans_a, trans_b):
    sch, arrays, wanted = matmul(64, 32, 64, dtype, sum_type, trans_a, trans_b)
    square = (16, 16), cuda.shared_16x16_to_ldmatrix_32x8_layout
    wide = (16, 32), cuda.shared_16x32_to_ldmatrix_32x16_layout
    tall = (32, 16), cuda.shared_32x16_to_ldmatrix_32x16_layout
    layouts = {"load_a": square, "load_b": square, "store": square}
    if dtype == "int8":
        layouts |= {"load_a": wide, "load_b": wide if trans_b else tall}
    group = cuda.get_mma_intrin_group("shared", "global", dtype, sum_type, trans_a, trans_b)
    on_tensor_cores(sch, group, 32 if dtype == "int8" else 16, ["warp"] * 3, layouts)
    assert_computes(sch.mod, arrays, wanted)
    source = stratir.build(sch, "cuda").kernels[0].source
    assert "__shfl" not in source and "C_warp[32]" in source
