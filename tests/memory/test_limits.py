"""The limits of a target, and TVM's constraints."""

import pytest

import stratir
from staged_kernels import arguments, kernel_of, run_both
from stratir import passes
from stratir.script import T

SM_80 = "cuda -arch=sm_80"
SM_80_BYTES = 166912


def static_and_dynamic(dynamic_bytes):
    return kernel_of(
        [
            'fixed = T.alloc_buffer((1024,), "int32", scope="shared")',
            f'rest = T.alloc_buffer(({dynamic_bytes},), "int8", scope="shared.dyn")',
            "fixed[t] = X[t]",
            "rest[t] = P[t]",
            "Y[t] = fixed[7 - t] + rest[7 - t]",
        ]
    )


def test_static_and_dynamic_bytes_are_accepted_at_the_limit():
    function = static_and_dynamic(SM_80_BYTES - 4096)
    assert run_both(function, SM_80).shared_bytes == SM_80_BYTES
    assert passes.find_violations(function, SM_80) == []
    assert passes.find_violations(function, max_shared_memory_per_block=SM_80_BYTES) == []


def test_one_byte_more_is_refused_with_the_buffers_and_their_lines():
    function = static_and_dynamic(SM_80_BYTES - 4095)
    with pytest.raises(
        stratir.Error, match=rf"(?s){SM_80_BYTES + 1} bytes of shared.*{SM_80_BYTES}.*'fixed' takes 4096"
    ):
        stratir.build(function, SM_80)
    for found in (
        passes.find_violations(function, SM_80),
        passes.find_violations(function, max_shared_memory_per_block=SM_80_BYTES),
    ):
        assert [violation[:5] for violation in found] == [
            ("max_shared_memory_per_block", SM_80_BYTES + 1, SM_80_BYTES, ("rest", "fixed"), (7, 6))
        ]


def test_a_size_that_is_known_only_at_launch_is_checked_before_anything_runs():
    module = stratir.build(static_and_dynamic("n"), SM_80, device="sim")
    module(*arguments(SM_80_BYTES - 4096))
    values = arguments(SM_80_BYTES - 4095)
    with pytest.raises(stratir.Error, match=str(SM_80_BYTES + 1)):
        module(*values)
    assert (values[2] == 1).all()


def test_a_target_sees_the_plan_and_constraints_see_the_allocations():
    lines = []
    for name in "ab":
        lines += [
            f'{name} = T.alloc_buffer((30000,), "int32", scope="shared")',
            f"{name}[t] = X[t]",
            f"Y[t] += {name}[7 - t]",
        ]
    assert passes.find_violations(kernel_of(lines), SM_80) == []
    assert passes.find_violations(kernel_of(lines), max_shared_memory_per_block=SM_80_BYTES)[0].used == 240000


@T.prim_func
def two_kernels(X: T.Buffer((3, 2, 4, 16, 4), "float32")):
    for v in T.thread_binding(3, thread="vthread.x"):
        for z in T.thread_binding(2, thread="threadIdx.z"):
            for y in T.thread_binding(4, thread="threadIdx.y"):
                for x in T.thread_binding(16, thread="threadIdx.x"):
                    own = T.alloc_buffer((4,), "float32", scope="local")
                    for i in T.vectorized(4):
                        own[i] = X[v, z, y, x, i]
                    X[v, z, y, x, 0] = own[3]
    for x in T.thread_binding(4, thread="threadIdx.x"):
        X[0, 0, 0, 0, x] = 0


@pytest.mark.parametrize(
    ("constraint", "used"),
    [
        ("max_threads_per_block", 128),
        ("max_thread_x", 16),
        ("max_thread_y", 4),
        ("max_thread_z", 2),
        ("max_vthread", 3),
        ("max_local_memory_per_block", 16),
        ("max_vector_bytes", 16),
        ("max_kernels", 2),
    ],
)
def test_each_constraint_holds_at_its_limit_and_fails_below_it(constraint, used):
    assert passes.find_violations(two_kernels, **{constraint: used}) == []
    violations = passes.find_violations(two_kernels, **{constraint: used - 1})
    assert {(violation.constraint, violation.used) for violation in violations} == {(constraint, used)}
    assert all(violation.lines for violation in violations)


def test_thread_extents_that_disagree_are_a_violation():
    function = kernel_of(['for again in T.thread_binding(3, thread="threadIdx.x"):', "    Y[again] = 0"])
    (violation,) = passes.find_violations(function, "cuda")
    assert (violation.constraint, violation.lines) == ("thread_extents", (4, 6))


def test_a_misspelt_constraint_is_refused():
    with pytest.raises(stratir.Error, match=r"(?s)max_threads'.*max_threads_per_block"):
        passes.find_violations(two_kernels, max_threads=4)
