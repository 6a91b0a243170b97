"""What the kernels that are bound by memory move, as the simulator counts it and as NVRTC compiles it."""

import re

import numpy as np
import pytest

import gpu_operators as ops
import stratir
from emitted import parse
from stratir import _counters, _sim
from warp_programs import ptx_of

# Each with the small inputs that all rows share, and which therefore are read again.
WIDE = {
    "softmax": (lambda: ops.softmax((8, 1024)), []),
    "ragged softmax": (lambda: ops.softmax((7, 1000)), []),
    "short softmax": (lambda: ops.softmax(("40", 64)), []),
    "half softmax": (lambda: ops.softmax((4, 4096), None, "float16"), []),
    "softmax in shared memory": (lambda: ops.softmax((2, 36000)), []),
    "softmax over channels": (lambda: ops.softmax((2, 24, 256), 1), []),
    "rms norm": (lambda: ops.rms_norm(("6", 4096)), ["X1"]),
    "added rms norm": (lambda: ops.rms_norm((1, "6", 5120), "bfloat16", True, "int64"), ["X1"]),
    "layer norm": (lambda: ops.layer_norm((2, 3, 16, 24), [2, 3]), []),
    "transpose": (lambda: ops.permute((128, 96), (1, 0)), []),
    "ragged transpose": (lambda: ops.permute((80, 208), (1, 0), "float16"), []),
    "channels last": (lambda: ops.permute((2, 32, 12, 12), (0, 2, 3, 1)), []),
    "chain": (lambda: ops.chain((50, 96)), ["X2"]),
    "half chain": (lambda: ops.chain(("50", 96), "float16"), ["X2"]),
    "widening cast": (lambda: ops.cast((50, 96), "float16", "float32"), []),
    "narrowing cast": (lambda: ops.cast(("50", 96), "float32", "float16"), []),
    "cast of bytes": (lambda: ops.cast((3, 1, 37, 48), "int8", "float32"), []),
    "layer norm of symbolic height": (lambda: ops.layer_norm((2, "9", 64), [1, 2]), []),
    "long symbolic softmax": (lambda: ops.softmax(("2", "16384")), []),
    "symbolic half softmax": (lambda: ops.softmax((1, 2, "3", "48"), None, "float16", "int64"), []),
    "symbolic rms norm": (lambda: ops.rms_norm(("3", "2048")), ["X1"]),
    "even symbolic added rms norm": (lambda: ops.rms_norm(("3", "784"), "bfloat16", True), ["X1"]),
    "even symbolic layer norm": (lambda: ops.layer_norm(("2", "9", "40"), [1, 2]), []),
    "two results": (lambda: ops.two_results((50, 96)), []),
}
NARROW = {
    "odd softmax": (lambda: ops.softmax((7, 1001)), []),
    "odd transpose": (lambda: ops.permute((67, 131), (1, 0)), []),
    "symbolic softmax": (lambda: ops.softmax(("3", "1001")), []),
    "symbolic added rms norm": (lambda: ops.rms_norm(("3", "777"), "float16", True), ["X1"]),
    "symbolic layer norm": (lambda: ops.layer_norm(("2", "9", "35"), [1, 2]), []),
    "symbolic transpose": (lambda: ops.permute(("67", "131"), (1, 0)), []),
    "symbolic chain": (lambda: ops.chain(("67", "131")), ["X2"]),
}


@pytest.mark.parametrize("name", WIDE | NARROW)
def test_each_byte_moves_once(name):
    make, shared = (WIDE | NARROW)[name]
    case = make()
    (kernel,) = _counters.count(stratir.autoschedule(case.program, "cuda").mod, *case.arguments())
    names = [case.program.buffer_map[param].name for param in case.program.params]
    assert {counter.buffer for counter in kernel.counters if counter.sectors} == set(names)
    for buffer, array in zip(names, case.arguments(), strict=True):
        counters = [counter for counter in kernel.counters if counter.buffer == buffer]
        assert buffer in shared or sum(counter.bytes_used for counter in counters) == array.nbytes
        assert name in NARROW or {counter.width for counter in counters} == {16}
    assert name in NARROW or kernel.bytes_used >= 0.95 * kernel.bytes_moved


@pytest.mark.parametrize("name", ["softmax", "half softmax", "added rms norm", "ragged transpose", "half chain"])
def test_nvrtc_keeps_the_accesses_whole(name, tmp_path):
    ptx = ptx_of(stratir.build(stratir.autoschedule(WIDE[name][0]().program, "cuda"), "cuda"), tmp_path)
    accesses = set(re.findall(r"\b(?:ld|st)\.(?:global|local)\S*", ptx))
    assert accesses and all(re.search(r"global.*\.(v4\.[bfu]32|v2\.[bu]64)$", one) for one in accesses), accesses


@pytest.mark.parametrize("shape", [(1, 4096, 3), (40, 512, 4)])
def test_a_warp_follows_memory_where_few_rows_lie_side_by_side(shape):
    case = ops.reduction(shape, [1])
    kernel = _counters.count(stratir.autoschedule(case.program, "cuda").mod, *case.arguments())[0]
    assert kernel.bytes_used >= 0.95 * kernel.bytes_moved


def test_a_half_softmax_needs_no_exact_division_and_no_test_for_nan(tmp_path):
    ptx = ptx_of(stratir.build(stratir.autoschedule(WIDE["half softmax"][0]().program, "cuda"), "cuda"), tmp_path)
    assert set(re.findall(r"\b(?:div|max)\.\w+\.f32", ptx)) == {"div.full.f32", "max.NaN.f32"}


def test_a_matrix_of_few_columns_is_read_by_vectors():
    case = ops.matmul(40, 4, 256)
    (kernel,) = _counters.count(stratir.autoschedule(case.program, "cuda").mod, *case.arguments())
    assert {counter.width for counter in kernel.counters if counter.buffer in ("X0", "X1")} == {16}


NORMS_BY_HAND = {
    "scalars": """
    for i in range(4):
        total = T.float32(0)
        squares = T.float32(0)
        for k in range(512):
            x = X[i, k]
            total += x
            squares += x * x
        for k in range(512):
            Y[i, k] = (X[i, k] - total / 512) * T.rsqrt(squares)
    """,
    "blocks": """
    S = T.sblock_alloc_buffer((4,), "float32")
    for i in range(4):
        for k in range(512):
            with T.sblock("S"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    S[vi] = 0
                S[vi] += X[vi, vk] * X[vi, vk]
        for k in range(512):
            with T.sblock("Y"):
                vi, vk = T.axis.remap("SS", [i, k])
                Y[vi, vk] = X[vi, vk] * T.rsqrt(S[vi])
    """,
}


@pytest.mark.parametrize("name", NORMS_BY_HAND)
def test_a_norm_in_one_loop_over_its_rows(name):
    x, y, wanted = np.random.default_rng(0).normal(size=(3, 4, 512)).astype("float32")
    program = parse({"X": x, "Y": y}, NORMS_BY_HAND[name])
    _sim.run(program, x, wanted)
    sch = stratir.autoschedule(program, "cuda")
    stratir.build(sch, "cuda", device="sim")(x, y)
    np.testing.assert_allclose(y, wanted, atol=1e-6)
    (kernel,) = _counters.count(sch.mod, x, y)
    assert kernel.bytes_moved == 2 * x.nbytes and {one.width for one in kernel.counters if one.sectors} == {16}
