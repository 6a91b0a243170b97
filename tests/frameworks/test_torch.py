"""PyTorch's tensors as arguments, and modules as its operators. `make test-frameworks` has what these need."""

import re
from pathlib import Path

import numpy as np
import pytest

import stratir
from stratir.script import T

torch = pytest.importorskip("torch")


def scaling(dtype="float32"):
    @T.prim_func
    def scale(x: T.handle, gain: T.float32, y: T.handle):
        n = T.int32()
        X = T.match_buffer(x, (n, 4), dtype)
        Y = T.match_buffer(y, (n, 4), dtype)
        for i, j in T.grid(n, 4):
            Y[i, j] = X[i, j] * T.Cast(dtype, gain)

    return stratir.build(scale)


@T.prim_func
def accumulate(x: T.handle, total: T.Buffer((2, 4), "float32"), pairs: T.handle, calls: T.Buffer((), "int64")):
    n = T.int32()
    X = T.match_buffer(x, (n, 4), "float32")
    Pairs = T.match_buffer(pairs, (T.min((n + 1) // 2, 3),), "float32")
    calls[()] = 1
    for i, j in T.grid(n, 4):
        total[i % 2, j] += X[i, j]
    for i in range(T.min((n + 1) // 2, 3)):
        Pairs[i] = X[2 * i, 0]


@pytest.fixture(scope="module")
def scale():
    return scaling()


@pytest.fixture(scope="module")
def scale_op(scale):
    operator = stratir.torch.register("tests::scale", scale, outputs="Y")

    def remember(ctx, inputs, output):
        ctx.gain = inputs[1]

    operator.register_autograd(lambda ctx, grad: (operator(grad, ctx.gain), None), setup_context=remember)
    return operator


@pytest.fixture(scope="module")
def accumulate_op():
    return stratir.torch.register("tests::accumulate", stratir.build(accumulate), outputs=["Pairs", "calls"])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "int8", "uint8", "int64"])
def test_a_tensor_is_written_where_it_lies(dtype):
    whole = torch.arange(24).reshape(6, 4).to(getattr(torch, dtype))
    expected = torch.cat([whole[:3], whole[:3] * 2])
    scaling(dtype)(whole[:3], 2.0, whole[3:])
    assert torch.equal(whole, expected)


def test_bfloat16_is_the_same_from_torch_and_from_ml_dtypes():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    x, y = torch.randn(5, 4).bfloat16(), np.zeros((5, 4), ml_dtypes.bfloat16)
    scaling("bfloat16")(x, 3.0, y)
    assert (y.astype("float32") == (x * 3).float().numpy()).all()
    assert torch.equal(torch.from_dlpack(stratir.tensor(y)), x * 3)


def test_a_copy_is_made_of_any_strides():
    x = torch.arange(6.0).reshape(2, 3).T
    assert stratir.tensor(x).numpy().tolist() == x.tolist()


def test_empty_tensors_pass(scale):
    assert scale(torch.empty(0, 4), 2.0, torch.empty(0, 4)) is None


def test_a_parameter_passes_only_where_no_gradient_is_lost(scale):
    weight, y = torch.nn.Parameter(torch.ones(2, 4)), torch.zeros(2, 4)
    with pytest.raises(stratir.Error, match=r"'X'.*requires grad.*no_grad"):
        scale(weight, 2.0, y)
    with torch.no_grad():
        scale(weight, 2.0, y)
        assert (stratir.tensor(weight).numpy() == 1).all()
    assert (y == 2).all()


def fake_tensor():
    with torch._subclasses.FakeTensorMode():
        return torch.ones(4, 4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(4, 4).T, r"contiguous\(\)"),
        (lambda: torch.ones(1, 4).expand(4, 4), "contiguous"),
        (lambda: torch._neg_view(torch.ones(4, 4)), "resolve_neg"),
        (lambda: torch.ones(4, 4).to_sparse(), "layout"),
        (lambda: torch.ones(4, 4, dtype=torch.complex64), "dtype"),
        (lambda: torch.ones(4, 4, device="meta"), "cannot be shared"),
        (fake_tensor, "no memory|cannot be shared"),
    ],
)
def test_a_tensor_that_is_not_plain_memory_is_refused(scale, make, message):
    with pytest.raises(stratir.Error, match=f"(?s)'X'.*({message})"):
        scale(make(), 2.0, torch.zeros(4, 4))


def test_an_operator_returns_its_outputs_and_has_a_gradient(scale_op):
    x = torch.randn(4, 3).T.requires_grad_()
    y = torch.ops.tests.scale(x, gain=3.0)
    assert torch.equal(y, x * 3)
    y.sum().backward()
    assert (x.grad == 3).all()
    torch.library.opcheck(scale_op, (x, 3.0))


def test_an_operator_changes_its_other_written_arguments_in_place(accumulate_op):
    x, total = torch.randn(4, 4), torch.ones(4, 2).T
    pairs, calls = accumulate_op(x, total)
    torch.testing.assert_close(total, 1 + x[:2] + x[2:])
    assert torch.equal(pairs, x[::2, 0])
    assert calls.item() == 1
    torch.library.opcheck(accumulate_op, (x, total))


def test_operators_compile_once_for_all_sizes(scale_op, accumulate_op):
    def model(x, total):
        pairs, _ = accumulate_op(scale_op(x + 1, 2.0), total)
        return pairs.sum() + total.sum()

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for rows in (7, 10, 13):
        x, totals = torch.randn(rows, 4), [torch.zeros(2, 4), torch.zeros(2, 4)]
        with torch.compiler.set_stance("default" if rows == 7 else "fail_on_recompile"):
            torch.testing.assert_close(compiled(x, totals[0]), model(x, totals[1]))
        torch.testing.assert_close(*totals)


def test_a_returned_scalar_is_a_tensor_and_a_scalar_may_give_a_size():
    @T.prim_func
    def count(n: T.int32, y: T.handle) -> T.int32:
        Y = T.match_buffer(y, (n * 2,), "int32")
        for i in range(n * 2):
            Y[i] = i
        return n + 1

    y, value = stratir.torch.register("tests::count", stratir.build(count), outputs="Y")(3)
    assert (y.tolist(), value.item()) == ([0, 1, 2, 3, 4, 5], 4)


def test_meta_tensors_give_shapes(accumulate_op):
    pairs, calls = accumulate_op(torch.empty(3, 4, device="meta"), torch.empty(2, 4, device="meta"))
    assert (pairs.shape, pairs.device.type, calls.dtype) == ((2,), "meta", torch.int64)


def test_mistakes_are_named(scale, scale_op):
    @T.prim_func
    def fill(y: T.handle):
        n = T.int32()
        Y = T.match_buffer(y, (n,), "int32")
        for i in range(n):
            Y[i] = i

    register = stratir.torch.register
    for attempt, message in [
        (lambda: register("scale", scale), "mylib::scale"),
        (lambda: register("tests::a", fill), "stratir.build"),
        (lambda: register("tests::a", scale, outputs="X"), r"writes \['Y'\]"),
        (lambda: register("tests::a", scale, stratir.build(fill)), "same parameters"),
        (lambda: register("tests::a", stratir.build(fill), outputs="Y"), "'n' of the output 'Y'"),
        (lambda: scale_op(torch.ones(4), 1.0), "'X'.*2 dimensions"),
        (lambda: scale_op(torch.ones(1, 4).double(), 1.0), "'X'.*float64"),
    ]:
        with pytest.raises(stratir.Error, match=message):
            attempt()


def test_the_examples_of_the_manual_run():
    page = (Path(__file__).parents[2] / "docs/frameworks.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)), names)
    assert names["x"].grad is not None
