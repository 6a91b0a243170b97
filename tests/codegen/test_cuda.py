"""The CUDA text: that NVRTC takes it, that it reads well, and its shuffles and index widths."""

import re

import numpy as np
import pytest

import stratir
from emitted import FLOATS, INTEGERS, numpy_type, parse, run

THREADS = 'for t in T.thread_binding(32, thread="threadIdx.x"):'


def source_of(parameters, body, noalias=True):
    return stratir.build(parse(parameters, body, noalias), "cuda").source


def test_a_small_kernel_reads_as_if_written_by_hand():
    body = """
    for row in T.thread_binding(8, thread="blockIdx.x"):
        for t in T.thread_binding(64, thread="threadIdx.x"):
            tile = T.alloc_buffer((64,), "float32", scope="shared")
            tile[t] = X[row, t]
            Y[row, t] = tile[63 - t]
    """
    x = np.zeros((8, 64), "float32")
    assert re.sub(r"// tile.*", "// tile...", source_of({"X": x, "Y": x}, body)) == (
        'extern "C" __global__ void __launch_bounds__(64) '
        "main_kernel(const float* __restrict__ X, float* __restrict__ Y) {\n"
        "  const int row = blockIdx.x;\n"
        "  const int t = threadIdx.x;\n"
        "  __shared__ float tile[64];\n"
        "  const int element = row * 64 + t;\n"
        "  tile[t] = X[element];\n"
        "  __syncthreads();  // tile...\n"
        "  Y[element] = tile[63 - t];\n"
        "}\n"
    )
    assert "__restrict__" not in source_of({"X": x, "Y": x}, body, noalias=False)


def test_vector_accesses_are_as_wide_as_their_alignment_allows():
    x = np.arange(400, dtype="float32")
    y, halves = np.zeros((32, 8), "float32"), np.zeros((32, 8), "float16")
    body = f"""
    {THREADS}
        for v in T.vectorized(8):
            Y[t, v] = X[t * 8 + v] + X[t * 8 + 2 + v] + X[t * 3 + v]
            H[t, v] = X[t * 8 + v]
    """
    source = stratir.build(run("cuda", body, X=x, Y=y, H=halves), "cuda").source
    assert [source.count(f"*(const float{lanes}*)&X") for lanes in (4, 2)] == [4, 4]
    assert "*(float4*)&Y" in source
    assert "*(sr_vector<half, 8>*)&H" in source
    t, v = np.ogrid[:32, :8]
    np.testing.assert_array_equal(y, t * 19 + v * 3 + 2)
    np.testing.assert_array_equal(halves, t * 8 + v)


def shuffles_of_every_dtype():
    tensors = {
        f"X_{dtype}": np.tile(np.arange(32), (4, 1)).astype(numpy_type(dtype)) for dtype in ["bool", *INTEGERS, *FLOATS]
    }
    lines = "".join(
        f"\n    {name}[{row}, t] = T.tvm_warp_shuffle{kind}(T.tvm_warp_activemask(), {name}[{row}, t], 3, {width}, 32)"
        for name in tensors
        for row, (kind, width) in enumerate([("", 8), ("_up", 32), ("_down", 16), ("_xor", 32)])
    )
    return tensors, THREADS + lines


def test_shuffles_of_every_dtype_and_direction():
    tensors, body = shuffles_of_every_dtype()
    run("cuda", body, **tensors)
    t = np.arange(32)
    expected = np.stack([t // 8 * 8 + 3, np.where(t < 3, t, t - 3), np.where(t % 16 > 12, t, t + 3), t ^ 3])
    for name, got in tensors.items():
        np.testing.assert_array_equal(got, expected.astype(got.dtype), name)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_nvrtc_compiles_every_kind_of_operation_in_every_dtype(arch):
    tensors, body = shuffles_of_every_dtype()
    functions = "exp exp10 log1p rsqrt erf tanh sigmoid round abs isnan isfinite"
    for name, array in tensors.items():
        a, b, dtype = f"{name}[0, t]", f"{name}[1, t]", array.dtype.name
        values = [f"T.max({a}, {b})", f"{a} < {b}", *(f'T.Cast("{dtype}", {other}[2, t])' for other in tensors)]
        if dtype != "bool":
            values += [f"T.atomic_{kind}({a}, {b})" for kind in ("add", "min", "max", "exchange")]
            values += [f"{a} * {b} - {a}", f"T.min_value('{dtype}')", f"T.reinterpret('int{array.itemsize * 8}', {a})"]
        if dtype in INTEGERS:
            values += [f"{a} // {b}", f"{a} << {b}", f"T.clz({a})", f"T.popcount({a})", f"T.min({a}, T.{dtype}(3))"]
        if dtype in FLOATS:
            values += [
                *(f"T.{function}({a})" for function in functions.split()),
                f"T.ldexp({a}, t)",
                f'T.{dtype}("inf")',
            ]
        body += "".join(f"\n    {name}[3, {at} % 32] = {value}" for at, value in enumerate(values))
        body += f"\n    {name}[2, 0:16] = T.max({name}[1, 0:16], {a})"
    module = stratir.build(parse(tensors, body), f"cuda -arch={arch}")
    module.compile()
    assert module.source.count("#include") == 2


ROW_ENDS = """
for row in T.thread_binding(X.shape[0], thread="blockIdx.x"):
    for t in T.thread_binding(1, thread="threadIdx.x"):
        Y[row] = X[row, X.shape[1] - 1]
"""


def test_indices_are_wide_only_for_tensors_that_need_it():
    def source_for(rows, columns):
        return source_of({"X": f'T.Buffer({(rows, columns)}, "uint8")', "Y": f'T.Buffer({(rows,)}, "uint8")'}, ROW_ENDS)

    assert "long" not in source_for(2047, 2**20)
    assert "long" not in source_for("rows", "columns")
    assert "const long long row" in source_for(2049, 2**20)


def test_too_many_arguments_are_refused():
    def source_with(count):
        stores = "".join(f"\n    A{number}[t] = 1" for number in range(count))
        return source_of({f"A{number}": np.zeros(32, "int32") for number in range(count)}, THREADS + stores)

    assert "A4094" in source_with(4095)
    with pytest.raises(stratir.Error, match="take 32768 bytes, and CUDA allows 32764"):
        source_with(4096)
