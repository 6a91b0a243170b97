"""Control flow, atomics, assertions and names, on every target."""

import numpy as np
import pytest

import stratir
from emitted import CPU_TARGETS, FLOATS, INTEGERS, every_target, is_cpu, numpy_type, over, parse, run
from stratir.script import from_source


@every_target
def test_loop_bounds_count_once_and_jumps_leave_the_nearest_loop(target):
    bounds, y = np.array([2, 9], "int32"), np.zeros(12, "int32")
    body = f"""
    {over(target, 1)}
        for k in range(Bounds[0], Bounds[1]):
            Bounds[0] = 0
            Bounds[1] = 12
            if k == 3:
                continue
            elif k == 4:
                Y[k] = -1
            else:
                for step in range(100):
                    if step == k:
                        break
                    Y[k] += 1
    """
    run(target, body, Bounds=bounds, Y=y)
    np.testing.assert_array_equal(y, [0, 0, 2, 0, -1, 5, 6, 7, 8, 0, 0, 0])


@pytest.mark.parametrize("target", [*CPU_TARGETS, "cuda"])
def test_atomics_of_every_dtype(target):
    dtypes = INTEGERS + FLOATS
    tensors = {f"X_{dtype}": np.array([1, 50, 2, 3, 4, 0, 0], numpy_type(dtype)) for dtype in dtypes}
    head = "for t in T.parallel(12):" if is_cpu(target) else 'for t in T.thread_binding(12, thread="threadIdx.x"):'
    lines = "".join(
        f"""
        T.atomic_add({name}[0], t)
        T.atomic_min({name}[1], 20 - t)
        T.atomic_max({name}[2], t)
        T.atomic_add({name}[5], T.atomic_exchange({name}[3], 7))
        T.atomic_add({name}[6], T.atomic_compare_exchange({name}[4], 4, 9))"""
        for name in tensors
    )
    run(target, f"\n    {head}{lines}", **tensors)
    for name, cells in tensors.items():
        np.testing.assert_array_equal(cells.astype("float64"), [67, 9, 11, 7, 9, 3 + 11 * 7, 4 + 11 * 9], name)


@every_target
def test_a_failed_assertion_gives_its_message_and_line(target):
    body = f"""
    {over(target, 4)}
        assert X[i] < 10, "too large"
        assert X[i] >= 0, "a \\"negative\\" */ entry"
        X[i] += 1
    """
    with pytest.raises(stratir.Error, match=r'(?s)a "negative" \*/ entry.*X\[i\] >= 0'):
        run(target, body, X=np.array([1, 2, -3, 4], "int32"))


@every_target
def test_reserved_and_foreign_names_are_made_legal(target):
    names = "int template kernel min expf f32x16 threadIdx linux NAN M_PI let "
    names += "_Bool __shared__ sr sr_max 变量 größe x_1 x__1"
    lines = "".join(f"\n        {name}: T.let = T.max(double[i], {at})" for at, name in enumerate(names.split()))
    x, y = np.arange(32, dtype="float32"), np.zeros(32, "float32")
    run(
        target,
        f"\n    {over(target, 32)}{lines}\n        half[i] = T.exp(-double[i]) + {' + '.join(names.split())}",
        double=x,
        half=y,
    )
    np.testing.assert_allclose(y, np.exp(-x) + sum(np.maximum(x, at) for at in range(len(names.split()))), 1e-5)


@every_target
def test_names_given_as_strings_stay_text(target):
    text = f"""
@T.prim_func
def main(X: T.Buffer((2,), "int32")):
    T.func_attr({{"global_symbol": "f() {{}}\\n#error */"}})
    {over(target, 2)}
        X[i] = 1
"""
    module = stratir.build(from_source(text), target)
    assert "#error" not in module.source
    module.compile()


@pytest.mark.parametrize("target", [*CPU_TARGETS, "cuda"])
def test_external_functions_are_called_by_name(target):
    x = np.array([1, 8, 27], "float32")
    run(target, f'{over(target, 3)}\n    cbrtf: T.let = X[i]\n    X[i] = T.call_extern("float32", "cbrtf", cbrtf)', X=x)
    np.testing.assert_allclose(x, [1, 2, 3], 1e-6)
    with pytest.raises(stratir.Error, match="not the name of a function"):
        stratir.build(parse({"X": x}, f'{over(target, 3)}\n    X[i] = T.call_extern("float32", "1; f", X[i])'), target)


@every_target
def test_a_very_deep_expression_compiles(target):
    x = np.arange(4, dtype="int32")
    chain = " ^ ".join(f"X[i] + {n}" for n in range(400))
    expected = np.bitwise_xor.reduce(x + np.arange(400, dtype="int32")[:, None])
    run(target, f"{over(target, 4)}\n    X[i] = {chain}", X=x)
    np.testing.assert_array_equal(x, expected)
