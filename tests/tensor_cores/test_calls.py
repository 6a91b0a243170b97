"""TVM's calls for tensor cores as users write them, and what goes wrong with them."""

import numpy as np
import pytest

import standin
import stratir
from emitted import parse
from stratir._counters import count
from stratir.script import T, from_source
from warp_programs import assert_computes, in_warp, product, small_numbers


def wmma_program(shape, dtype, sum_type, layouts, scope):
    """Two warps each add A @ B to a tile of C, in two steps along k."""
    m, n, k = shape
    a_layout, b_layout, c_layout = (f"{word}_major" for word in layouts.split())
    a_shape = (2 * m, 2 * k) if a_layout == "row_major" else (2 * k, 2 * m)
    b_shape = (2 * k, 32) if b_layout == "row_major" else (32, 2 * k)
    c_shape = (2 * m, n) if c_layout == "row_major" else (n, 2 * m)

    def corner(layout, row, column, stride):
        return row * stride + column if layout == "row_major" else column * stride + row

    @T.prim_func
    def main(A: T.Buffer(a_shape, dtype), B: T.Buffer(b_shape, dtype), C: T.Buffer(c_shape, sum_type)):
        warp = T.launch_thread("threadIdx.y", 2)
        A_near = T.alloc_buffer(a_shape, dtype, scope="shared")
        B_near = T.alloc_buffer(b_shape, dtype, scope="shared")
        a = T.alloc_buffer((2, m * k), dtype, scope="wmma.matrix_a")
        b = T.alloc_buffer((k * n,), dtype, scope="wmma.matrix_b")
        c = T.alloc_buffer((m, n), sum_type, scope="wmma.accumulator")
        for i, j in T.grid(*a_shape):
            A_near[i, j] = A[i, j]
        for i, j in T.grid(*b_shape):
            B_near[i, j] = B[i, j]
        result = T.meta_var(C.access_ptr("rw", offset=corner(c_layout, warp * m, 0, c_shape[1])))
        T.tvm_load_matrix_sync(c.data, m, n, k, 0, result, c_shape[1], c_layout)
        for step in range(2):
            left = T.meta_var(
                (A_near if scope == "shared" else A).access_ptr(
                    "r", offset=corner(a_layout, warp * m, step * k, a_shape[1])
                )
            )
            right = T.meta_var(
                (B_near if scope == "shared" else B).access_ptr("r", offset=corner(b_layout, step * k, 0, b_shape[1]))
            )
            T.tvm_load_matrix_sync(a.data, m, n, k, step, left, a_shape[1], a_layout)
            T.tvm_load_matrix_sync(b.data, m, n, k, 0, right, b_shape[1], b_layout)
            T.tvm_mma_sync(c.data, 0, a.data, step, b.data, 0, c.data, 0)
        T.tvm_store_matrix_sync(c.data, m, n, k, 0, result, c_shape[1], c_layout)

    return main, (a_shape, b_shape, c_shape)


@pytest.mark.parametrize(
    ("shape", "dtype", "sum_type", "layouts", "scope"),
    [
        ((16, 16, 16), "float16", "float32", "row row row", "shared"),
        ((16, 16, 16), "float16", "float16", "col col col", "shared"),
        ((16, 16, 16), "bfloat16", "float32", "row col row", "global"),
        ((32, 8, 16), "float16", "float32", "col row col", "shared"),
        ((8, 32, 16), "float16", "float32", "row col row", "shared"),
        ((8, 32, 16), "float16", "float32", "col row col", "global"),
        ((16, 16, 16), "int8", "int32", "row col row", "shared"),
        ((32, 8, 16), "uint8", "int32", "col row row", "shared"),
        ((8, 32, 16), "int8", "int32", "row col col", "shared"),
    ],
)
def test_wmma(shape, dtype, sum_type, layouts, scope):
    program, shapes = wmma_program(shape, dtype, sum_type, layouts, scope)
    arrays = [
        small_numbers(*given, seed) for seed, given in enumerate(zip(shapes, (dtype, dtype, sum_type), strict=True))
    ]
    a, b, c = (array if word == "row" else array.T for array, word in zip(arrays, layouts.split(), strict=True))
    wanted = product(a, b[:, : shape[1]]) + c.astype("float64")
    assert_computes(program, arrays, wanted if layouts.endswith("row") else wanted.T, on_standin=shape[0] != 32)
    assert from_source(program.script()).script() == program.script()


def test_the_checks_take_a_program_as_it_is_written():
    program, _ = wmma_program((16, 16, 16), "float16", "float32", "row col row", "shared")
    stratir.check(program)
    stratir.check(program, target="cuda")
    stratir.build(program, "cuda", verify=True)


@pytest.mark.parametrize("target", ["cpu", "vulkan", "webgpu", "opencl", "cuda -arch=sm_70"])
def test_a_target_without_tensor_cores_is_named(target):
    program, _ = wmma_program((16, 16, 16), "float16", "float32", "row col row", "shared")
    with pytest.raises(
        stratir.Error, match=rf"tensor cores' ldmatrix, which {target.split()[0]}(.|\n)*T.tvm_load_matrix_sync"
    ):
        stratir.build(program, target)


def test_bfloat16_needs_ampere():
    program, _ = wmma_program((16, 16, 16), "bfloat16", "float32", "row col row", "shared")
    with pytest.raises(stratir.Error, match=r"mma.sync on bfloat16, which cuda sm_75 does not have"):
        stratir.build(program, "cuda -arch=sm_75")


def test_integers_wrap_or_saturate():
    sums = np.zeros((2, 32, 4), "int32")
    operands = "T.broadcast(T.int8(127), 16), T.broadcast(T.int8(127), 8), T.broadcast(2147483000, 4)"
    program = in_warp([f"C[{row}, lane, 0:4] = T.warp_mma({operands}, {row == 1})" for row in range(2)], C=sums)
    exact = 2147483000 + 32 * 127 * 127
    assert_computes(program, [sums], np.broadcast_to([[[exact - 2**32]], [[2**31 - 1]]], sums.shape))


def loading(row, before="S[lane, 0:8] = X[lane, 0:8]", condition="True", width=8, threads=32):
    body = [
        f'S = T.alloc_buffer((32, {width}), "float16", scope="shared")',
        before,
        f"if {condition}: Y[lane, 0:8] = T.warp_load_matrix({row}, 4, False)",
    ]
    return in_warp(body, threads, X=np.zeros((32, 8), "float16"), Y=np.zeros((32, 8), "float16"))


@pytest.mark.parametrize(
    ("program", "kind"),
    [
        (loading("S[lane, 0:8]", condition="lane < 24"), "absent_lane"),
        (loading("S[lane, 0:8]", width=12), "misaligned_access"),
        (loading("S[lane + 1, 0:8]"), "out_of_bounds"),
        (loading("S[lane, 0:8]", before="if lane > 0: S[lane, 0:8] = X[lane, 0:8]"), "unwritten_read"),
    ],
)
def test_the_sanitizer_watches_ldmatrix(program, kind):
    with pytest.raises(stratir.CheckError) as caught:
        stratir.check(program)
    assert caught.value.findings[0].kind == kind


def test_a_missing_barrier_before_ldmatrix_is_a_race():
    lowered = stratir.lower(loading("S[31 - lane, 0:8]"), "cuda").script()
    without = "\n".join(line for line in lowered.splitlines() if "tvm_storage_sync" not in line)
    assert without != lowered
    with pytest.raises(stratir.CheckError, match="race"):
        stratir.check(from_source(without))


@pytest.mark.parametrize("program", [loading("S[lane, 0:8]", condition="lane < 24"), loading("S[lane, 0:8]", width=12)])
def test_the_stand_in_refuses_what_a_gpu_would(program):
    with pytest.raises(stratir.Error):
        standin.call(program, np.zeros((32, 8), "float16"), np.zeros((32, 8), "float16"))


def test_ldmatrix_is_counted():
    (kernel,) = count(loading("S[lane, 0:8]"))
    (load,) = [counter for counter in kernel.counters if counter.kind == "shared load"]
    assert (load.executed, load.width, load.bank_conflicts) == (1, 16, 0)


FRAGMENTS = """
block = T.launch_thread("blockIdx.x", 1)
a = T.alloc_buffer((16, 16), "float16", scope="wmma.matrix_a")
c = T.alloc_buffer((16, 16), "float32", scope="wmma.accumulator")
own = T.alloc_buffer((8,), "float16", scope="local")
T.tvm_fill_fragment(a.data, 16, 16, 16, 0, 1.0)
T.tvm_fill_fragment(c.data, 16, 16, 16, 0, 0.0)
"""
MMA = 'T.ptx_mma("float16", "{}", "row", "{}", "{}", "fp16", "fp16", own.data, 0, own.data, 0, own.data, 0, False)'


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("X[0, 0] = a[0, 0]", "cannot be read or written one by one"),
        ("T.tvm_fill_fragment(own.data, 16, 16, 16, 0, 0.0)", "must be a temporary of the scope wmma"),
        ("T.tvm_fill_fragment(a.data, 32, 8, 16, 0, 0.0)", "m16n16k16 elsewhere, and m32n8k16 here"),
        ("T.tvm_fill_fragment(a.data, 16, 16, 17, 0, 0.0)", "must each be 4, 8, 16 or 32"),
        ("T.tvm_fill_fragment(a.data, 16, 16, 16)", "takes 6 operands, and got 4"),
        ("T.tvm_mma_sync(c.data, 0, a.data, 0, a.data, 0, c.data, 0)", "a matrix_a, a matrix_b"),
        (
            'T.tvm_store_matrix_sync(c.data, 16, 16, 16, 0, X.data, 16, "row_major")',
            "holds float32, and 'X' holds float16",
        ),
        ('T.tvm_load_matrix_sync(a.data, 16, 16, 16, 0, X.data, 16, "rows")', "row_major"),
        ('T.tvm_load_matrix_sync(a.data, 16, 16, 16, 0, 7, 16, "row_major")', "need a pointer"),
        ('T.ptx_ldmatrix("float16", False, 4, ".b16", own.data, 0, X.data, 0)', "'X' is global"),
        ('T.ptx_ldmatrix("float16", False, 3, ".b16", own.data, 0, X.data, 0)', "1, 2 or 4"),
        (MMA.format("m8n8k4", "col", "fp16"), "use m16n8k16, m16n8k8"),
        (MMA.format("m16n8k16", "row", "fp16"), "takes the layouts"),
        (MMA.format("m16n8k16", "col", "int4"), 'no type "int4"'),
        ("own[0:4] = T.warp_mma(own[0:8], own[0:8], own[0:4], False)", "cannot multiply float16x8 by float16x8"),
    ],
)
def test_a_wrong_call_is_refused_at_its_line(line, message):
    with pytest.raises(stratir.Error, match=message) as caught:
        stratir.build(parse({"X": np.zeros((16, 16), "float16")}, FRAGMENTS + line), "cuda")
    assert line in str(caught.value)


def test_a_block_must_have_whole_warps():
    with pytest.raises(stratir.Error, match="whole warps of 32 threads, and a block of this kernel has 16"):
        stratir.build(loading("S[lane, 0:8]", threads=16), "cuda")


@pytest.mark.parametrize(
    ("threads", "warp"),
    [({"threadIdx.x": 64}, "t0 // 32"), ({"threadIdx.y": 4, "threadIdx.x": 16}, "t0 // 2"), ({"vthread.x": 2}, "t0")],
)
def test_a_warp_is_any_32_neighbouring_threads(threads, warp):
    a, c = small_numbers((2, 16, 16), "float16"), np.zeros((2, 16, 16), "float32")
    launch = "".join(f't{at} = T.launch_thread("{axis}", {size})\n' for at, (axis, size) in enumerate(threads.items()))
    square = f"""
b = T.alloc_buffer((16, 16), "float16", scope="wmma.matrix_b")
T.tvm_load_matrix_sync(b.data, 16, 16, 16, 0, T.address_of(A[{warp}, 0, 0]), 16, "row_major")
T.tvm_mma_sync(c.data, 0, a.data, 0, b.data, 0, c.data, 0)
T.tvm_store_matrix_sync(c.data, 16, 16, 16, 0, T.address_of(C[{warp}, 0, 0]), 16, "row_major")
"""
    program = parse({"A": a, "C": c}, launch + FRAGMENTS + square)
    assert_computes(program, [a, c], product(np.ones_like(a), a), on_standin=False)
