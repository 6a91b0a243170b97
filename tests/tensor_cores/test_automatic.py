"""What autoschedule makes of matrix products on tensor cores."""

import random
import re

import numpy as np
import pytest

import standin
import stratir
from emitted import parse
from gpu_operators import Builder, matmul, quantised
from stratir import te
from stratir._autoschedule import schedule_with
from stratir._counters import count
from warp_programs import ptx_of

LARGEST = {"C.mma_rows": 128, "C.mma_columns": 256, "C.mma_depth": 64, "C.mma_stages": 3}


def half_matmul(m, n, k):
    """Sums in float32, and a result in float16, as in cuBLAS."""
    A, B, r = te.placeholder((m, k), "float16", "A"), te.placeholder((k, n), "float16", "B"), te.reduce_axis((0, k))
    C = te.compute((m, n), lambda i, j: te.sum(A[i, r].astype("float32") * B[r, j].astype("float32"), r), name="C")
    return te.create_prim_func([A, B, te.compute((m, n), lambda i, j: C[i, j].astype("float16"), name="D")])


def convolution(layout, n, side, channels, filters, stride):
    b = Builder()
    order = [0, 3, 1, 2] if layout == "NCHW" else [0, 1, 2, 3]

    def placed(*nhwc):
        return tuple(nhwc[axis] for axis in order)

    X, x = b.input(placed(n, side, side, channels), "float16")
    W, w = b.input(placed(filters, 3, 3, channels), "float16")
    ry, rx, rc = (te.reduce_axis((0, size)) for size in (3, 3, channels))

    def pad(*index):
        i, y, x, c = (index[axis] for axis in np.argsort(order))
        inside = te.all(y >= 1, y <= side, x >= 1, x <= side)
        return te.if_then_else(inside, X[placed(i, y - 1, x - 1, c)], te.const(0, "float16"))

    def convolve(*index):
        i, y, x, f = (index[axis] for axis in np.argsort(order))
        pixel = P[placed(i, y * stride + ry, x * stride + rx, rc)]
        return te.sum(pixel.astype("float32") * W[placed(f, ry, rx, rc)].astype("float32"), [ry, rx, rc])

    P = te.compute(placed(b.size(n), side + 2, side + 2, channels), pad, name="P")
    steps = (side - 1) // stride + 1
    C = te.compute(placed(b.size(n), steps, steps, filters), convolve, name="C")
    x, w = (array.transpose(np.argsort(order)) for array in (x, w))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
    return b.case((C, np.einsum("nyxcij,fijc->nyxf", windows[:, ::stride, ::stride], w).transpose(order)))


def assert_on_tensor_cores(case, target="cuda", choices=None, kernels=1):
    module = case.check(target, "sim", choices)
    assert len(module.kernels) == kernels
    (source,) = [kernel.source for kernel in module.kernels if "mma.sync" in kernel.source]
    return source


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_the_large_product(arch, tmp_path):
    target = f"cuda -arch={arch}"
    sch, knobs = schedule_with(half_matmul(4096, 4096, 4096), target, {})
    assert {name: chosen for name, _, chosen in knobs}.items() >= LARGEST.items()
    ptx = ptx_of(stratir.build(sch, target), tmp_path)
    (main_loop,) = [body for _, body in re.findall(r"^(\$L__\w+):(.*)bra\s+\1;", ptx, re.S | re.M) if "mma" in body]
    assert main_loop.count("mma.sync.aligned.m16n8k16") == 128 and main_loop.count("ldmatrix") == 32
    assert main_loop.count("cp.async.cg") == 12 and main_loop.count("bar.sync") == 1
    # While one of the three stages is read, the next may still be in flight.
    assert re.findall(r"wait_group (\d)", main_loop) == ["1"]
    assert set(re.findall(r"(?:ld|st)\.global\S*", ptx)) <= {"st.global.v4.u32", "st.global.v4.b32"}
    (kernel,) = count(sch.mod, target=target, budget=1000, registers=True)
    assert kernel.resources.spill_bytes == kernel.resources.stack_bytes == 0


def test_bytes_stay_four_to_a_register():
    case = matmul(128, 256, 512, "NT", dtype="int8", total="int32")
    sch, _ = schedule_with(case.program, "cuda", LARGEST | {"C.mma_depth": 128})
    assert count(sch.mod, budget=1000, registers=True)[0].resources.spill_bytes == 0


@pytest.mark.parametrize("arch", ["sm_75", "sm_80"])
@pytest.mark.parametrize("size", [16, 64, 128])
def test_no_tile_has_bank_conflicts(size, arch):
    target = f"cuda -arch={arch}"
    assert count(stratir.autoschedule(half_matmul(size, size, size), target).mod, target=target)[0].bank_conflicts == 0


@pytest.mark.parametrize("choices", [LARGEST, {}])
def test_a_small_product_wastes_no_bank_and_no_byte(choices):
    def barriers(kernel):
        return sum(counter.executed for counter in kernel.counters if counter.kind == "barrier")

    short, long = (count(schedule_with(half_matmul(128, 256, k), "cuda", choices)[0].mod)[0] for k in (192, 256))
    assert long.bank_conflicts == 0 and long.bytes_used == long.bytes_moved
    assert not choices or barriers(long) == barriers(short) + 1


@pytest.mark.parametrize(
    ("sizes", "form", "dtype", "total", "is_async"),
    [
        ((64, 48, 96), "NN", "float16", "float32", True),
        ((40, 72, 104), "TT", "bfloat16", "float32", True),
        ((32, 32, 64), "NT", "float16", "float16", True),
        ((37, 45, 83), "TN", "float16", "float32", False),
        (("37", 64, 96), "NT", "float16", "float32", True),
        (("19", "33", "70"), "NN", "float16", "float32", False),
        ((48, 40, 144), "NT", "int8", "int32", True),
        (("21", 48, 80), "TN", "uint8", "int32", True),
    ],
)
def test_products_with_a_bias_and_a_relu(sizes, form, dtype, total, is_async):
    case = matmul(*sizes, form, dtype=dtype, total=total)
    assert ("cp.async" in assert_on_tensor_cores(case)) == is_async


@pytest.mark.parametrize("sizes", [("0", 32, 64), ("1", "1", "1"), ("17", 32, "0")])
def test_tiny_symbolic_sizes(sizes):
    assert_on_tensor_cores(matmul(*sizes, dtype="float16", index_type="int64"))


def test_batches():
    assert_on_tensor_cores(matmul(24, 32, 40, batch=(2, "3"), dtype="float16"))


def test_turing_stages_its_copies_through_registers():
    assert "cp.async" not in assert_on_tensor_cores(matmul(64, 64, 96, dtype="float16"), "cuda -arch=sm_75")


def test_awkward_operands_can_be_packed_first():
    case = matmul(33, 35, 77, dtype="int8", total="int32")
    source = assert_on_tensor_cores(case, choices={"C.pack_left": 1, "C.pack_right": 1}, kernels=3)
    assert source.count("sr_ldmatrix") > 2 and "cp.async.cg" in source


def test_a_long_sum_is_split():
    assert_on_tensor_cores(matmul(16, 16, 2048, dtype="float16"), kernels=2)


def test_a_sum_that_starts_at_a_bias_of_mixed_bytes():
    b = Builder()
    (X, x), (W, w), (B, bias) = b.input(("20", 48), "uint8", 0, 255), b.input((24, 48), "int8"), b.input((24,), "int32")
    k = te.reduce_axis((0, 48))

    def element(i, j):
        return te.sum(X[i, k].astype("int32") * W[j, k].astype("int32"), k, init=B[j])

    assert_on_tensor_cores(b.case((te.compute((X.shape[0], 24), element), x @ w.T + bias)))


@pytest.mark.parametrize(
    ("dtype", "term", "scale"),
    [
        ("float16", lambda x, w: (x * w).astype("float32"), 1),
        ("float16", lambda x, w: x.astype("float32") * 0.125 * w.astype("float32"), 0.125),
        ("float16", lambda x, w: x * w / te.const(4, "float16"), 0.25),
        ("bfloat16", lambda x, w: x * w, 1),
    ],
)
def test_other_ways_to_write_the_term(dtype, term, scale):
    b, k = Builder(), te.reduce_axis((0, 48))
    (X, x), (W, w) = b.input(("20", 48), dtype), b.input((24, 48), dtype)
    C = te.compute((X.shape[0], 24), lambda i, j: te.sum(term(X[i, k], W[j, k]), k))
    assert_on_tensor_cores(b.case((C, x @ w.T * scale)))


def test_a_product_of_bytes_still_wraps():
    b, k = Builder(), te.reduce_axis((0, 32))
    X, x = b.input((16, 32), "int8", -100, 100)
    C = te.compute((16, 16), lambda i, j: te.sum((X[i, k] * X[j, k]).astype("int32"), k))
    b.case((C, (x[:, None] * x).astype("int8").sum(2))).check("cuda", "sim")


TERM = 'T.Cast("float32", A[i, k]) * T.Cast("float32", A[j, k])'


@pytest.mark.parametrize(
    ("start", "place", "end", "wanted", "kernels"),
    [
        ("", "C[i, j]", "", lambda product: product + 1, 2),
        ("C[i, j] = 0", "C[i, j]", "C[i, j] = T.max(C[i, j], 0)", lambda product: product.clip(0), 2),
        ("total = T.float32(0)", "total", "C[i, j] = total * 2", lambda product: product * 2, 1),
    ],
)
def test_plain_loops(start, place, end, wanted, kernels):
    a, c = np.random.default_rng(0).integers(-3, 4, (24, 32)).astype("float16"), np.ones((24, 24), "float32")
    body = f"""
    for i, j in T.grid(24, 24):
        {start}
        for k in range(32):
            {place} = {place} + {TERM}
        {end}
    """
    module = stratir.build(stratir.autoschedule(parse({"A": a, "C": c}, body), "cuda"), "cuda", device="sim")
    module(a, c)
    np.testing.assert_array_equal(c, wanted(a @ a.T))
    assert len(module.kernels) == kernels and "mma.sync" in module.source


def test_weights_are_dequantised_on_the_way():
    assert_on_tensor_cores(quantised("20", 64, 128))


@pytest.mark.parametrize(("layout", "n", "stride"), [("NHWC", "2", 1), ("NCHW", 2, 2)])
def test_convolution(layout, n, stride):
    source = assert_on_tensor_cores(convolution(layout, n, 7, 16, 24, stride))
    assert "cp.async.cg" in source


@pytest.mark.parametrize(
    ("target", "dtype", "choices"),
    [("cuda", "float32", {}), ("cuda -arch=sm_75", "bfloat16", {}), ("cuda", "float16", {"C.tensor_cores": 0})],
)
def test_other_products_do_without(target, dtype, choices):
    assert "mma" not in matmul(32, 32, 32, dtype=dtype).check(target, "sim", choices).kernels[0].source


@pytest.mark.parametrize("seed", range(6))
def test_any_choice_of_knobs_is_right(seed):
    draw = random.Random(seed)
    dtype, total = draw.choice([("float16", "float32"), ("int8", "int32")])
    sizes = [draw.choice([int, str])(draw.randint(3, 20) * draw.choice([3, 8])) for _ in range(2)]
    case = matmul(*sizes, draw.randint(8, 70) * 2, draw.choice(["NN", "NT", "TN", "TT"]), dtype=dtype, total=total)
    knobs = schedule_with(case.program, "cuda", {})[1]
    choices = {name: draw.choice(options) for name, options, _ in knobs if "mma_" in name or "pack_" in name}
    assert any("mma.sync" in kernel.source for kernel in case.check("cuda", "sim", choices).kernels)


@pytest.mark.parametrize(("dtype", "total"), [("float16", "float32"), ("int8", "int32")])
def test_the_cuda_text_is_right(dtype, total):
    case = matmul("40", 48, 208, dtype=dtype, total=total)
    case.assert_right(lambda *arguments: standin.call(stratir.autoschedule(case.program, "cuda").mod, *arguments))
