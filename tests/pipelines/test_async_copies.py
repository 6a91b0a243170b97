"""Copies that land later: in the simulator, in the planner, and as cp.async on the stand-in driver."""

import numpy as np
import pytest

import standin
import stratir
from emitted import call, every_target, parse
from lowering import EVERY_KIND, assert_computes, numbers
from stratir import _sim

X, Y = numbers(4, 64, dtype="float32"), np.zeros((4, 64), "float32")
HEAD = """
t = T.launch_thread("threadIdx.x", 16)
S = T.alloc_buffer((4, 64), "float32", scope="shared")
"""
COPY = 'T.ptx_cp_async("float32", S.data, {0} * 64 + t * 4, X.data, {0} * 64 + t * 4, 16)'
READ = "for v in range(4): Y[{0}, t * 4 + v] = S[{0}, 63 - t * 4 - v]"
COMMIT, WAIT = "T.ptx_commit_group()", "T.ptx_wait_group({})"


def kernel(*lines):
    return parse({"X": X, "Y": Y}, HEAD + "\n".join(lines))


def row_by_row(left="3 - i"):
    return kernel(
        "for i in range(4):", "    " + COPY.format("i"), "    " + COMMIT,
        "for i in range(4):", "    " + WAIT.format(left), "    " + READ.format("i"),
    )  # fmt: skip


@every_target
def test_groups_land_in_order(target):
    y = Y.copy()
    call(target, row_by_row(), X, y)
    np.testing.assert_array_equal(y, X[:, ::-1])


def test_the_barrier_comes_after_the_wait():
    stratir.check(row_by_row(), target="cuda")
    (built,) = stratir.build(row_by_row(), "cuda", verify=True).kernels
    (barrier,) = built.barriers
    assert "landed" in barrier.reason
    assert built.source.rindex("sr_wait_for_copies(") < built.source.index("__syncthreads")
    assert "sr_copy_16(" in built.source


def test_a_wait_that_leaves_too_many_groups_shows_on_the_stand_in():
    y = Y.copy()
    standin.call(row_by_row("4 - i"), X, y)
    assert np.isnan(y[3]).all()


@pytest.mark.parametrize(
    ("lines", "action"),
    [
        ([COPY.format(0), COMMIT, READ.format(0)], "reads"),
        ([COPY.format(0), WAIT.format(0), READ.format(0)], "reads"),
        ([COPY.format(0), COMMIT, WAIT.format(1), READ.format(0)], "reads"),
        ([COPY.format(0), COMMIT, "S[0, t * 4] = 1.5"], "writes"),
        ([COPY.format(0), COMMIT, "S[0, t * 4] = T.async_copy(X[1, t])"], "writes"),
    ],
)
def test_an_access_before_the_wait_is_reported_with_both_lines(lines, action):
    with pytest.raises(stratir.CheckError) as report:
        stratir.check(kernel(*lines), X, Y.copy())
    (finding,) = report.value.findings
    assert (finding.kind, finding.buffer) == ("copy_in_flight", "S")
    assert f"{action} 'S' at" in str(report.value)
    assert lines[0] in str(report.value) and lines[-1] in str(report.value)


def test_a_barrier_before_the_wait_orders_nothing():
    text = stratir.lower(kernel(COPY.format(0), COMMIT, WAIT.format(0), READ.format(0)), "cuda").script()
    lines = text.splitlines()
    at = next(number for number, line in enumerate(lines) if "ptx_wait_group" in line)
    lines[at : at + 2] = lines[at + 1], lines[at]
    with pytest.raises(stratir.Error, match="race on 'S'"):
        _sim.run(stratir.script.from_source("\n".join(lines)), X, Y.copy(), target="cuda")


def test_bytes_are_not_shared_while_a_copy_is_in_flight():
    def program(*before):
        return kernel(
            'U = T.alloc_buffer((4, 64), "float32", scope="shared")',
            COPY.format(0), COMMIT, COPY.format(1), COMMIT, WAIT.format(1), READ.format(0), *before,
            "for v in range(16): U[v // 4, t * 4 + v % 4] = Y[0, t * 4 + v % 4]",
            "Y[1, t] = U[1, 63 - t]", WAIT.format(0),
        )  # fmt: skip

    for before, size in (((), 2048), ((WAIT.format(0),), 1024)):
        assert stratir.build(program(*before), "cuda", verify=True).kernels[0].shared_bytes == size


@pytest.mark.parametrize("dtype", ["float16", "int8", "float64"])
def test_a_false_condition_fills_with_zeros(dtype):
    x, y = numbers(5, 16, dtype=dtype), np.ones((8, 16), dtype)
    program = parse(
        {"X": x, "Y": y},
        f"""
        t = T.launch_thread("threadIdx.x", 8)
        S = T.alloc_buffer((8, 16), "{dtype}", scope="shared")
        with T.attr(0, "async_commit_queue_scope", 0):
            with T.attr(0, "async_scope", 1):
                for v in T.vectorized(16):
                    S[t, v] = T.if_then_else(t < 5, X[t, v], T.Cast("{dtype}", 0))
        with T.attr(0, "async_wait_queue_scope", 0):
            with T.attr(0, "async_wait_inflight_count", 0):
                for v in range(16):
                    Y[t, v] = S[7 - t, v]
        """,
    )
    assert "sr_copy_16_or_zero(&S" in stratir.build(program, "cuda", verify=True).kernels[0].source
    standin.call(program, x, y)
    np.testing.assert_array_equal(y, np.pad(x, ((0, 3), (0, 0)))[::-1])


@pytest.mark.parametrize(
    "copy",
    [
        "T.ptx_cp_async(S.access_ptr('w', offset=t * 2), 0, X.access_ptr('r'), 64 + t * 2, 8, dtype='float32')",
        "T.ptx_cp_async('uint8', T.address_of(S[0, t]), t, T.address_of(X[1, 0]), t * 2, 8, t < 99)",
        "T.ptx_cp_async('uint8', T.tvm_access_ptr(T.type_annotation('uint8'), S.data, 0, 128, 2), t * 8, "
        "X.data, 64 + t * 2, 8)",
        "for v in range(2): S[0, t * 2 + v] = T.async_copy(X[1, t * 2 + v])",
        "for v in range(2): S[0, t * 2 + v] = T.async_copy(X[1, t * 2 + v] * 1.0 + 0.0)",
    ],
)
def test_the_ways_to_name_a_copy(copy):
    program = kernel(copy, "T.ptx.cp_async.commit_group()", "T.ptx.cp_async.wait_group(0)", "Y[0, t] = S[0, 31 - t]")
    wanted = np.full_like(Y, 7)
    wanted[0, :16] = X[1, 31:15:-1]
    assert_computes(program, [X], [wanted], EVERY_KIND)


def test_a_source_that_the_kernel_changes_is_copied_at_once():
    program = kernel(COPY.format(0), COMMIT, "X[0, t * 4] = 0.0", WAIT.format(0), READ.format(0))
    x, y = X.copy(), Y.copy()
    standin.call(program, x, y)
    np.testing.assert_array_equal(y[0], X[0, ::-1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("T.ptx_cp_async('float32', S.data, 0, X.data, 0, 12)", "4, 8 or 16 bytes"),
        ("T.ptx_cp_async('float32', Y.data, 0, X.data, 0, 16)", "from global to shared"),
        ("T.ptx_cp_async('float32', 1, 0, X.data, 0, 16)", "as a pointer"),
        ("T.ptx_cp_async('float32', S.data, 0)", "takes a shared pointer"),
        ("T.ptx_wait_group(-1)", "from 0 up"),
        ("T.ptx_wait_group(0.5)", "from 0 up"),
    ],
)
def test_a_malformed_call_is_refused(line, message):
    with pytest.raises(stratir.Error, match=message) as refusal:
        stratir.build(kernel(line), "cuda")
    assert line in str(refusal.value)


def test_nvrtc_takes_the_instructions():
    zero_filled = kernel(COPY.format(0).replace("16)", "8, t < 9)"), COMMIT, WAIT.format(0), "Y[0, t] = S[0, t * 4]")
    for program in (row_by_row(), zero_filled):
        stratir.build(program, "cuda -arch=sm_90").compile()
