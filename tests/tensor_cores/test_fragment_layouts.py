"""Which thread holds which element, against the traits of NVIDIA's CuTe, which are read from its headers."""

import ast
import importlib.metadata
import re

import numpy as np
import pytest

import stratir
from warp_programs import assert_computes, in_warp, product, ptx_of, small_numbers

TYPES = {"F16": "float16", "BF16": "bfloat16", "TF32": "float32", "F32": "float32", "F64": "float64"}
TYPES |= {"S8": "int8", "U8": "uint8", "S32": "int32"}


@pytest.fixture(scope="module")
def traits():
    package = importlib.metadata.distribution("nvidia-cutlass")
    folder = package.locate_file("cutlass_library/source/include/cute/atom")
    text = "".join((folder / name).read_text() for name in ("mma_traits_sm80.hpp", "copy_traits_sm75.hpp"))
    return re.sub(r"\s", "", re.sub("//.*", "", text))


def member(traits, instruction, name):
    base, body = re.search(rf"struct\w+<{instruction}>(?::\w+<(\w+)>)?{{(.*?)}};", traits).groups()
    found = re.search(rf"using{name}=(.*?);", body)
    if not found:
        return member(traits, base, name)
    return found[1] if "<" in found[1] else re.search(rf"using{found[1]}=(.*?);", traits)[1]


def layout(traits, instruction, name):
    """For each thread and each of its values, an index. In CuTe the first digit of a coordinate runs fastest."""
    nested = re.sub(r"Layout|Shape|Stride|_", "", member(traits, instruction, name))
    shapes, strides = ast.literal_eval(nested.replace("<", "[").replace(">", "]"))

    def offsets(shape, stride):
        if isinstance(shape, int):
            return np.arange(shape) * stride
        total = np.zeros(1, int)
        for part in map(offsets, shape, stride):
            total = np.add.outer(part, total).ravel()
        return total

    return np.add.outer(*map(offsets, shapes, strides))


@pytest.mark.parametrize(
    ("shape", "types", "arch"),
    [
        ("16x8x16", "F32 F16 F16", 80),
        ("16x8x16", "F16 F16 F16", 75),
        ("16x8x16", "F32 BF16 BF16", 90),
        ("16x8x8", "F32 F16 F16", 80),
        ("16x8x32", "S32 S8 S8", 80),
        ("16x8x32", "S32 U8 S8", 75),
        ("16x8x16", "S32 S8 U8", 80),
        ("8x8x16", "S32 S8 S8", 80),
        ("16x8x8", "F32 TF32 TF32", 80),
        ("16x8x4", "F32 TF32 TF32", 80),
        ("8x8x4", "F64 F64 F64", 80),
    ],
)
def test_mma(traits, tmp_path, shape, types, arch):
    m, n, k = map(int, shape.split("x"))
    words = types.split()
    instruction = f"SM80_{shape}_{''.join(words)}{words[0]}_TN"
    c_type, a_type, b_type = (TYPES[word] for word in words)
    a, b, c = small_numbers((m, k), a_type, 1), small_numbers((n, k), b_type, 2), small_numbers((m, n), c_type, 3)

    def deal(matrix, name):
        return matrix.ravel("F")[layout(traits, instruction, f"{name}Layout")]

    tensors = {"A": deal(a, "A"), "B": deal(b, "B"), "C": deal(c, "C")}
    body = []
    for name, held in tensors.items():
        body += [
            f'{name}_own = T.alloc_buffer({held.shape[1:]}, "{held.dtype.name}", scope="local")',
            f"for i in range({held.shape[1]}): {name}_own[i] = {name}[lane, i]",
        ]
    body += [
        f'T.ptx_mma("{c_type}", "m{m}n{n}k{k}", "row", "col", "{a_type}", "{b_type}", "{c_type}",'
        " A_own.data, 0, B_own.data, 0, C_own.data, 0, False)",
        f"for i in range({m * n // 32}): C[lane, i] = C_own[i]",
    ]
    program, target = in_warp(body, **tensors), f"cuda -arch=sm_{arch}"
    assert_computes(program, list(tensors.values()), deal(product(a, b.T) + c.astype("float64"), "C"), target)
    assert "mma.sync.aligned" in ptx_of(stratir.build(program, target), tmp_path)


@pytest.mark.parametrize(
    "instruction", ["U32x1_LDSM_N", "U32x2_LDSM_N", "U32x4_LDSM_N", "U16x2_LDSM_T", "U16x8_LDSM_T"]
)
def test_ldmatrix(traits, instruction):
    """CuTe numbers the bits of the matrices, and says which of them each thread points at and receives."""
    source, destination = (
        layout(traits, f"SM75_{instruction}", name)[:, ::16] // 16 for name in ("SrcLayout", "DstLayout")
    )
    count, transposed = destination.shape[1] // 2, instruction.endswith("T")
    rows, held = source.astype("float16"), np.zeros(destination.shape, "float16")
    body = [
        'S = T.alloc_buffer((32, 8), "float16", scope="shared")',
        f'own = T.alloc_buffer(({count * 2},), "float16", scope="local")',
        "S[31 - lane, 0:8] = Rows[lane, 0:8]",
        f'T.ptx_ldmatrix("float16", {transposed}, {count}, ".b16", own.data, 0, S.data, (31 - lane) * 8)',
        f"for i in range({count * 2}): Held[lane, i] = own[i]",
    ]
    assert_computes(in_warp(body, Rows=rows, Held=held), [rows, held], destination)
