"""Programs that are large in one way are built or refused, in a process with 2 GiB and little time."""

import mmap
import textwrap

import numpy as np
import pytest

import standin
import stratir
from lowering import assert_computes, numbers
from processes import run_python
from scripts import function_text, parse_body
from stratir.script import T

PARAMETERS = 'X: T.Buffer((64,), "int32"), Y: T.Buffer((64,), "int32")'


def kernel(body):
    return 'for t in T.thread_binding(64, thread="threadIdx.x"):\n' + textwrap.indent(body, "    ")


def nested(count, header, body):
    return "".join(" " * depth + header.format(depth) + ":\n" for depth in range(count)) + " " * count + body


def allocation(shape, scope):
    return kernel(f'S = T.alloc_buffer({shape}, "int32", scope="{scope}")\nS[X[t], n] = 1\nY[t] = S[X[t], X[0]]')


# The body, and what the refusal says on CUDA.
LARGE = [
    (kernel("for i in T.unroll(2**30): Y[t] += X[i % 64]"), None),
    (kernel(nested(40, "for i{} in T.unroll(2)", "Y[t] += 1")), None),
    (kernel(f"Y[t] = X[({' * '.join(f'(t + n + {i})' for i in range(60))}) % 64]"), None),
    (kernel(f"if {' and '.join(f'X[(t + {i}) % 64] > 0' for i in range(60))}: Y[t] = 1"), None),
    (kernel("v = T.meta_var(t)\n" + "v = T.meta_var((v * 3 + v // 2) % 64)\n" * 100 + "Y[t] = X[v]"), None),
    (allocation("(2**20, 2**20)", "shared"), "bytes of shared memory"),
    (allocation("(2**20, 2**20)", "local"), "bytes of local memory"),
    (allocation("(2**40, 2**40)", "global"), "too large"),
    ('for t in T.thread_binding(2**30, thread="threadIdx.x"):\n    Y[t % 64] = 1', "allows at most 1024"),
]


def test_each_is_built_or_refused_within_two_gibibytes(tmp_path):
    cases = [(function_text(body, PARAMETERS + ", n: T.int32"), refusal) for body, refusal in LARGE]
    code = f"""
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    for text, refusal in {cases!r}:
        if refusal:
            with pytest.raises(stratir.Error, match=refusal):
                stratir.build(stratir.script.from_source(text), "cuda", device="sim")
        for target in [] if refusal else ["cpu", "cuda"]:
            assert len(stratir.build(stratir.script.from_source(text), target, device="sim").source) < 500_000
    """
    run_python(tmp_path, code, OPENBLAS_NUM_THREADS=1)


def test_a_long_chain_of_branches_whose_threads_take_turns():
    branches = "".join(f"elif X[t] == {i}:\n    Y[t] = {i * i}\n" for i in range(16))
    x = numbers(64) // 2
    program = parse_body(kernel(f"if X[t] < 0:\n    Y[t] = -1\n{branches}"), PARAMETERS)
    assert_computes(program, [x], [np.where(x < 0, -1, np.where(x < 16, x * x, 7)).astype("int32")], compiled=True)


def test_a_long_condition_in_a_vector_loop():
    condition = " and ".join(f"X[i + {k}] > -48" for k in range(24))
    x = numbers(64)
    program = parse_body(f"for i in T.vectorized(32):\n    if {condition}:\n        Y[i] = 1", PARAMETERS)
    wanted = [1 if i < 32 and (x[i : i + 24] > -48).all() else 7 for i in range(64)]
    assert_computes(program, [x], [np.int32(wanted)], compiled=True)


def test_a_long_sum_of_repeated_loads_within_each_other():
    terms = " + ".join(f"X[(t + {i}) % 64] * X[X[(t + {i}) % 64] % 64] * X[X[(t + {i}) % 64] % 64]" for i in range(40))
    x = numbers(64)
    wanted = sum(np.roll(x * x[x % 64] ** 2, -i) for i in range(40))
    assert_computes(parse_body(kernel(f"Y[t] = {terms}"), PARAMETERS), [x], [wanted])


def test_nesting_that_wgsl_does_not_take_is_refused():
    steps = "".join(f"v = T.meta_var(T.if_then_else(X[t] == {i}, X[{i % 64}], v))\n" for i in range(200))
    with pytest.raises(stratir.Error, match=r"(?s)too deeply for WGSL.*<script>:"):
        stratir.build(parse_body(kernel(f"v = T.meta_var(X[t])\n{steps}Y[t] = v"), PARAMETERS), "webgpu")


ROWS, COLUMNS = 40_000, 60_000


@pytest.mark.parametrize("rows", [ROWS, "n"])
def test_a_tensor_that_a_device_cannot_index_is_refused(rows):
    body = 'for t in T.thread_binding(4, thread="threadIdx.x"):\n    Y[t] = A[A.shape[0] - 1, t]'
    program = parse_body(body, f'A: T.Buffer(({rows!r}, {COLUMNS}), "int8"), Y: T.Buffer((4,), "int8")')
    # Pages that nothing touches take no memory.
    a = np.frombuffer(mmap.mmap(-1, ROWS * COLUMNS, flags=mmap.MAP_PRIVATE), "int8").reshape(ROWS, COLUMNS)
    with pytest.raises(stratir.Error, match=r"'A'.*(elements|bytes)"):
        stratir.build(program, "webgpu", device="sim")(a, np.zeros(4, "int8"))


@pytest.mark.parametrize("rows", [ROWS, "n"])
def test_a_cuda_temporary_above_two_to_the_31_elements(rows):
    body = f"""
    G = T.alloc_buffer(({rows}, {COLUMNS}), "int8")
    for t in T.thread_binding(4, thread="threadIdx.x"):
        G[K[t, 0], K[t, 1]] = t + 1
    for t in T.thread_binding(4, thread="threadIdx.x"):
        Y[t] = G[K[3 - t, 0], K[3 - t, 1]]
    """
    program = parse_body(body, 'K: T.Buffer((4, 2), "int32"), Y: T.Buffer((4,), "int8"), n: T.int32')
    y = np.zeros(4, "int8")
    standin.call(program, np.int32([[0, 0], divmod(2**31, COLUMNS), [ROWS - 1, 5], [1, 1]]), y, ROWS)
    assert y.tolist() == [4, 3, 2, 1]


def test_a_temporary_whose_bytes_overflow_is_an_error():
    @T.prim_func
    def main(Y: T.Buffer((1,), "int32"), n: T.int64):
        G = T.alloc_buffer((n, n), "int32")
        G[Y[0], Y[0]] = 1
        Y[0] = G[Y[0], Y[0] * 2]

    for n in (2**31, 2**32, 2**40):
        with pytest.raises(stratir.Error, match=r"out of memory|too large"):
            stratir.build(main)(np.zeros(1, "int32"), n)
