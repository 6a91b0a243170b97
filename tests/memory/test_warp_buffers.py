"""Warp buffers as registers and shuffles, held to NumPy, and their fallback to shared memory."""

import numpy as np
import pytest

import stratir
from stratir import passes
from stratir.script import T, from_source
from stratir.testing import check_pass


def run(lines, *, rows=2, lanes=32, slots=1, shape=None, dtype="int32", target="cuda"):
    """Gives X, Y and the kernel. Both tensors have `slots` values for each thread."""
    tensor = f'T.Buffer(({rows}, {slots * lanes}), "{dtype}")'
    head = [
        f'row = T.launch_thread("threadIdx.y", {rows})',
        f'lane = T.launch_thread("threadIdx.x", {lanes})',
        f'held = T.alloc_buffer({shape or slots * lanes}, "{dtype}", scope="warp")',
    ]
    function = from_source("\n    ".join([f"@T.prim_func\ndef main(X: {tensor}, Y: {tensor}):", *head, *lines]))
    x = np.random.default_rng(0).permutation(rows * slots * lanes).reshape(rows, -1).astype(dtype)
    y = np.zeros_like(x)
    module = stratir.build(function, target, device="sim")
    module(x, y)
    return x, y, module.kernels[0]


def shuffles(kernel):
    assert kernel.shared_bytes == 0
    return kernel.source.count("__shfl")


FILL = "held[lane] = X[row, lane]"
FILL_SLOTS = ["for k in range(4):", "    held[k * 32 + lane] = X[row, k * 32 + lane]"]


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
@pytest.mark.parametrize(("rows", "lanes"), [(3, 32), (5, 8), (1, 24), (1, 4)])
def test_a_rotation_is_a_shuffle(rows, lanes, dtype):
    x, y, kernel = run([FILL, f"Y[row, lane] = held[(lane + 3) % {lanes}]"], rows=rows, lanes=lanes, dtype=dtype)
    np.testing.assert_array_equal(y, np.roll(x, -3, axis=1))
    assert shuffles(kernel) > 0


def test_a_slot_that_the_row_agrees_on_takes_one_shuffle():
    x, y, kernel = run([*FILL_SLOTS, "for k in range(128):", "    Y[row, lane] += held[k]"], slots=4)
    np.testing.assert_array_equal(y[:, :32], np.repeat(x.sum(1, keepdims=True), 32, 1))
    assert shuffles(kernel) == 1


def test_a_slot_that_depends_on_the_asking_lane_sends_each_candidate():
    read = "    Y[row, k * 32 + lane] = T.if_then_else(k * 32 + lane < 127, held[k * 32 + lane + 1], -1)"
    x, y, kernel = run([*FILL_SLOTS, "for k in range(4):", read], slots=4)
    np.testing.assert_array_equal(y, np.c_[x[:, 1:], [-1, -1]])
    assert shuffles(kernel) == 2


def test_each_lane_may_hold_a_run_of_elements():
    lines = ["for k in range(3):", "    held[lane * 3 + k] = X[row, lane * 3 + k]"]
    x, y, kernel = run([*lines, "for k in range(3):", "    Y[row, k * 32 + lane] = held[95 - k * 32 - lane]"], slots=3)
    np.testing.assert_array_equal(y, x[:, ::-1])
    assert shuffles(kernel) == 3


def test_rows_of_the_buffer_may_be_shorter_than_the_lanes():
    lines = ["if lane < 20:", "    for k in range(2):", "        held[k, lane] = X[row, lane] + k"]
    x, y, kernel = run([*lines, "Y[row, lane] = held[1, lane % 20]"], shape=(2, 20))
    np.testing.assert_array_equal(y, x[:, np.arange(32) % 20] + 1)
    assert shuffles(kernel) == 1


def test_the_index_may_come_from_another_warp_buffer():
    lines = [FILL, 'order = T.alloc_buffer(32, "int32", scope="warp")', "order[lane] = X[row, lane] % 32"]
    x, y, kernel = run([*lines, "Y[row, lane] = held[order[31 - lane]]"])
    np.testing.assert_array_equal(y, np.take_along_axis(x, x[:, ::-1] % 32, 1))
    assert shuffles(kernel) == 2


def test_a_scan_reads_under_a_condition_what_it_then_writes():
    lines = [
        FILL,
        "for step in range(4):",
        "    if lane >= (1 << step):",
        "        before: T.let = held[lane - (1 << step)]",
    ]
    x, y, kernel = run([*lines, "        held[lane] += before", "Y[row, lane] = held[lane]"], rows=4, lanes=16)
    np.testing.assert_array_equal(y, x.cumsum(1))
    assert shuffles(kernel) == 1


def test_lanes_that_have_returned_or_stopped_looping_still_send():
    x, y, kernel = run(
        [FILL, "if lane >= 16:", "    return", "for k in range(lane % 3):", "    Y[row, lane] += held[31 - k]"]
    )
    sums = np.c_[np.zeros(2), x[:, 31], x[:, 31] + x[:, 30]]
    np.testing.assert_array_equal(y, np.where(np.arange(32) < 16, sums[:, np.arange(32) % 3], 0))
    assert shuffles(kernel) == 1


def test_each_warp_may_loop_for_as_long_as_its_own_data_says():
    x, y, kernel = run([FILL, "for k in range(X[row, 0]):", "    Y[row, lane] += held[31 - lane]"])
    np.testing.assert_array_equal(y, x[:, ::-1] * x[:, :1])
    assert shuffles(kernel) == 1


def test_lanes_that_keep_to_their_own_elements_need_no_shuffle_on_any_target():
    x, y, kernel = run([FILL, "Y[row, lane] = held[lane] * 2"], lanes=48, target="webgpu")
    np.testing.assert_array_equal(y, x * 2)
    assert kernel.shared_bytes == 0


@pytest.mark.parametrize(
    ("lanes", "target", "lines"),
    [
        (12, "cuda", [FILL, "Y[row, lane] = held[11 - lane]"]),
        (32, "webgpu", [FILL, "Y[row, lane] = held[31 - lane]"]),
        (32, "cuda", ["held[X[row, 0] * 0 + 31 - lane] = X[row, lane]", "Y[row, lane] = held[lane]"]),
        (32, "cuda", [FILL, "k = lane", "while k < 32:", "    Y[row, lane] = held[31 - lane]", "    k += 5"]),
    ],
    ids=["rows straddle warps", "no subgroups", "a store to another lane", "a read in a ragged loop"],
)
def test_what_shuffles_cannot_serve_goes_through_shared_memory(lanes, target, lines):
    x, y, kernel = run(lines, rows=3, lanes=lanes, target=target)
    np.testing.assert_array_equal(y, x[:, ::-1])
    assert kernel.shared_bytes == 3 * lanes * 4


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("", lambda lane: lane // 16 * 16 + 5),
        ("_up", lambda lane: np.where(lane % 16 >= 5, lane - 5, lane)),
        ("_down", lambda lane: np.where(lane % 16 < 11, lane + 5, lane)),
        ("_xor", lambda lane: lane ^ 5),
    ],
)
def test_the_authors_shuffle_works_on_a_target_without_warps(kind, source):
    shuffle = f"T.tvm_warp_shuffle{kind}(T.tvm_warp_activemask(), X[row, lane], 5, 16, 32)"
    x, y, kernel = run([f"Y[row, lane] = {shuffle}"], target="webgpu")
    np.testing.assert_array_equal(y, x[:, source(np.arange(32))])
    assert kernel.shared_bytes == 256


def test_a_read_under_a_condition_is_shuffled_before_it():
    @T.prim_func
    def before(X: T.Buffer((32,), "int32"), Y: T.Buffer((16,), "int32")):
        lane = T.launch_thread("threadIdx.x", 32)
        held = T.alloc_buffer((32,), "int32", scope="warp")
        held[lane] = X[lane]
        if lane < 16:
            Y[lane] = held[lane + 16]

    @T.prim_func
    def after(X: T.Buffer((32,), "int32"), Y: T.Buffer((16,), "int32")):
        lane = T.launch_thread("threadIdx.x", 32)
        held = T.alloc_buffer((1,), "int32", scope="local")
        held[0] = X[lane]
        value: T.let[T.int32] = T.tvm_warp_shuffle(T.uint32(0xFFFFFFFF), held[0], lane + 16, 32, 32)
        if lane < 16:
            Y[lane] = value

    x = np.arange(32, dtype="int32")
    check_pass(passes.lower_warp_buffers, before, after, target="cuda", inputs={"X": x}, outputs={"Y": x[16:]})


def test_wide_rows_get_a_shared_copy_each():
    @T.prim_func
    def before(X: T.Buffer((3, 40), "int32"), Y: T.Buffer((3, 40), "int32")):
        row = T.launch_thread("threadIdx.y", 3)
        held = T.alloc_buffer((40,), "int32", scope="warp")
        lane = T.launch_thread("threadIdx.x", 40)
        held[lane] = X[row, lane]
        Y[row, lane] = held[0]

    @T.prim_func
    def after(X: T.Buffer((3, 40), "int32"), Y: T.Buffer((3, 40), "int32")):
        row = T.launch_thread("threadIdx.y", 3)
        held = T.alloc_buffer((3, 40), "int32", scope="shared")
        lane = T.launch_thread("threadIdx.x", 40)
        held[row, lane] = X[row, lane]
        Y[row, lane] = held[row, 0]

    check_pass(passes.lower_warp_buffers, before, after, target="cuda")
