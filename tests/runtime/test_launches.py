"""What the host does around launches, on every kind of GPU."""

import numpy as np
import pytest

import standin
import stratir
from stratir.script import T, from_source


@pytest.fixture(params=["sim", "cuda", "vulkan", "webgpu", "opencl"])
def kind(request):
    return request.param


def call(kind, program, *arguments):
    if kind == "cuda":
        return standin.call(program, *arguments)
    module = stratir.build(program, "cuda", device="sim") if kind == "sim" else stratir.build(program, kind)
    return module(*arguments)


def test_host_loops_branches_and_temporaries_surround_launches(kind):
    @T.prim_func
    def steps(a: T.handle, rounds: T.int32, gain: T.float32):
        n = T.int32()
        A = T.match_buffer(a, (n,), "float32")
        for turn in range(rounds):
            held = T.alloc_buffer((n,), "float32")
            if turn % 3 != 1:
                for i in T.thread_binding(n, thread="blockIdx.x"):
                    held[i] = A[n - 1 - i] + T.sqrt(gain) * turn
                for i in T.thread_binding(n, thread="threadIdx.x"):
                    A[i] = held[i]

    values = np.arange(5, dtype="float32")
    expected = values.copy()
    for turn in range(700):
        expected = expected[::-1] + 2 * turn if turn % 3 != 1 else expected
    call(kind, steps, values, 700, 4.0)
    np.testing.assert_array_equal(values, expected)


def test_a_host_while_loop_carries_a_scalar(kind):
    @T.prim_func
    def tree_sum(a: T.handle):
        n = T.int32()
        A = T.match_buffer(a, (n,), "int32")
        width = n
        while width > 1:
            width = width // 2
            for i in T.thread_binding(width, thread="blockIdx.x"):
                A[i] = A[i] + A[i + width]

    values = np.arange(32, dtype="int32")
    call(kind, tree_sum, values)
    assert values[0] == 496


@T.prim_func
def reverse(a: T.handle, threads: T.int32):
    n = T.int32()
    A = T.match_buffer(a, (n,), "int32")
    for t in T.thread_binding(1, thread="threadIdx.x"):
        A[0] = 7
    assert threads != 13, "thirteen is unlucky"
    for t in T.thread_binding(threads, thread="threadIdx.x"):
        row = T.alloc_buffer((n,), "int32", scope="shared.dyn")
        for step in range(T.ceildiv(n, threads)):
            if step * threads + t < n:
                row[step * threads + t] = A[step * threads + t]
        for step in range(T.ceildiv(n, threads)):
            if step * threads + t < n:
                A[step * threads + t] = row[n - 1 - step * threads - t]


def test_blocks_and_shared_memory_are_sized_at_the_launch(kind):
    for n, threads in [(5, 3), (20_000 if kind in ("cuda", "sim") else 2000, 64)]:
        values = np.arange(n, dtype="int32")
        call(kind, reverse, values, threads)
        np.testing.assert_array_equal(values, [*range(n - 1, 0, -1), 7])


@pytest.mark.parametrize("kind", ["sim", "vulkan", "webgpu", "opencl"])
@pytest.mark.parametrize(
    ("n", "threads", "words"),
    [(4, 5000, "5000 threads"), (1_000_000, 4, "4000000 bytes of shared"), (4, 13, "unlucky")],
)
def test_a_later_launch_is_refused_before_the_first_runs(kind, n, threads, words):
    values = stratir.tensor(np.zeros(n, "int32"), kind)
    with pytest.raises(stratir.Error, match=words):
        call(kind, reverse, values, threads)
    assert not values.numpy().any()


@T.prim_func
def number_blocks(a: T.handle):
    rows, columns = T.int32(), T.int32()
    A = T.match_buffer(a, (rows, columns), "int32")
    for z in T.thread_binding(rows, thread="blockIdx.z"):
        for x in T.thread_binding(columns, thread="blockIdx.x"):
            A[z, x] = A[z, x] + z * columns + x


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (2, 65_537)])
def test_grids_may_be_empty_or_beyond_one_axis_of_the_device(kind, shape):
    values = np.ones(shape, "int32")
    call(kind, number_blocks, values)
    np.testing.assert_array_equal(values.ravel(), np.arange(values.size) + 1)


def test_many_scalars_reach_a_kernel(kind):
    parameters = "".join(f", s{i}: T.{'int32' if i % 2 else 'float32'}" for i in range(20))
    stores = "".join(f"\n        A[{i}] = s{i}" for i in range(20))
    loop = 'for t in T.thread_binding(1, thread="threadIdx.x"):'
    program = from_source(f'@T.prim_func\ndef many(A: T.Buffer(20, "float32"){parameters}):\n    {loop}{stores}')
    values = np.zeros(20, "float32")
    call(kind, program, values, *range(-10, 10))
    np.testing.assert_array_equal(values, range(-10, 10))


def test_an_assertion_in_a_kernel_is_reported_with_its_line(kind):
    @T.prim_func
    def positive(A: T.Buffer((8,), "int32")):
        for t in T.thread_binding(8, thread="threadIdx.x"):
            assert A[t] > 0, "a count must be positive"
            A[t] = A[t] - 1

    values = np.ones(8, "int32")
    call(kind, positive, values)
    with pytest.raises(stratir.Error, match=r"(?s)must be positive.*assert A\[t\]"):
        call(kind, positive, values)


@T.prim_func
def add(A: T.Buffer((7,), "int8"), B: T.Buffer((7,), "int8"), C: T.Buffer((7,), "int8")):
    for t in T.thread_binding(6, thread="threadIdx.x"):
        C[t] = A[t] + B[t]


def test_an_output_keeps_what_is_not_written_and_an_input_may_come_twice(kind):
    values, total = np.arange(7, dtype="int8"), np.full(7, -1, "int8")
    call(kind, add, values, values, total)
    np.testing.assert_array_equal(total, [0, 2, 4, 6, 8, 10, -1])


def test_a_written_overlap_works_or_is_refused_by_name(kind):
    values = np.arange(7, dtype="int8")
    if kind in ("vulkan", "webgpu"):
        with pytest.raises(stratir.Error, match=r"'C'.*overlaps 'A'"):
            call(kind, add, values, values, values)
    else:
        call(kind, add, values, values, values)
        np.testing.assert_array_equal(values, [0, 2, 4, 6, 8, 10, 6])


@pytest.mark.parametrize("kind", ["sim", "vulkan", "webgpu", "opencl"])
def test_tensors_stay_on_the_device_and_mix_with_host_arrays(kind):
    ones = np.ones(7, "int8")
    first, second = stratir.tensor(ones, kind), stratir.tensor(ones, kind)
    call(kind, add, first, ones, second)
    call(kind, add, second, second, first)
    np.testing.assert_array_equal(first.numpy(), [4] * 6 + [1])


def test_a_tensor_of_another_device_is_refused():
    values = np.ones(7, "int8")
    with pytest.raises(stratir.Error, match=r"'B'.*opencl:0.*vulkan"):
        stratir.build(add, "vulkan")(values, stratir.tensor(values, "opencl"), values.copy())


def test_the_simulator_shows_faults_in_the_terms_of_the_script():
    @T.prim_func
    def spill(A: T.Buffer((4, 4), "int32"), B: T.Buffer((4,), "int32"), shift: T.int32, filled: T.int32):
        held = T.alloc_buffer((4,), "int32")
        for t in T.thread_binding(filled, thread="threadIdx.x"):
            held[t] = A[0, t + shift]
        for t in T.thread_binding(4, thread="threadIdx.x"):
            B[t] = held[t]

    table, row = np.ones((4, 4), "int32"), np.zeros(4, "int32")
    with pytest.raises(stratir.Error, match=r"'A' at \[0, 4\]"):
        call("sim", spill, table, row, 1, 4)
    with pytest.raises(stratir.Error, match=r"held.*\[3\]"):
        call("sim", spill, table, row, 0, 3)
    assert not row.any()


def test_a_kernel_reports_its_memory():
    @T.prim_func
    def mirror(A: T.Buffer((32,), "float32")):
        for t in T.thread_binding(32, thread="threadIdx.x"):
            tile = T.alloc_buffer((32,), "float32", scope="shared")
            tile[t] = A[t]
            A[t] = tile[31 - t]

    (kernel,) = stratir.build(mirror, "cuda").kernels
    assert (kernel.shared_bytes, kernel.shared_lower_bound) == (128, 128)
    assert [(buffer.name, buffer.offset, buffer.bytes) for buffer in kernel.buffers] == [("tile", 0, 128)]
    assert [barrier.later_line - barrier.earlier_line for barrier in kernel.barriers] == [1]
    assert "__global__" in kernel.source


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_cuda_compiles_without_a_device(arch, tmp_path, monkeypatch):
    monkeypatch.setenv("STRATIR_CACHE_DIR", str(tmp_path))
    module = stratir.build(reverse, {"kind": "cuda", "arch": arch})
    assert not list(tmp_path.glob("*/*"))
    module.compile()
    (cubin,) = tmp_path.glob("*/*")
    assert cubin.read_bytes().startswith(b"\x7fELF")
