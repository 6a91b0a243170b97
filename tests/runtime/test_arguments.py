"""What a call takes, and what it refuses before anything is written."""

import array
import functools

import ml_dtypes
import numpy as np
import pytest

import stratir
from stratir.script import I, T, from_source


@T.prim_func
def axpy(x: T.handle, y: T.handle, out: T.handle, scale: T.float32):
    n = T.int32()
    left = T.match_buffer(x, (n, 4), "float32")
    right = T.match_buffer(y, (n, 4), "float32")
    total = T.match_buffer(out, (n, 4), "float32")
    for i in range(n):
        for j in T.vectorized(4):
            total[i, j] = left[i, j] * scale + right[i, j]


@functools.cache
def built_axpy():
    return stratir.build(axpy, "cpu")


def rows(n=3, dtype="float32"):
    return np.arange(n * 4).astype(dtype).reshape(n, 4)


def read_only(values):
    values.flags.writeable = False
    return values


class OnlyDLPack:
    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)


class OlderDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.values.__dlpack__()


class RefusesDLPack:
    def __dlpack__(self, **options):
        raise BufferError("it needs a gradient")


@pytest.mark.parametrize("wrap", [np.asarray, np.ma.asarray, OnlyDLPack, OlderDLPack, memoryview, stratir.from_dlpack])
def test_arrays_pass_without_a_copy(wrap):
    total = np.zeros((3, 4), "float32")
    built_axpy()(wrap(rows()), wrap(rows()), wrap(total), 2)
    np.testing.assert_array_equal(total, rows() * 3)


def test_the_buffer_protocol_gives_its_dtype():
    @T.prim_func
    def count(A: T.Buffer((3,), "int16")):
        for i in range(3):
            A[i] = i

    values = array.array("h", [9, 9, 9])
    stratir.build(count)(values)
    assert list(values) == [0, 1, 2]


@pytest.mark.parametrize(
    ("position", "value", "words"),
    [
        (1, rows(dtype="float64"), "'right'.*float32.*float64"),
        (1, rows(dtype=">f4"), "'right'.*>f4"),
        (1, rows(dtype="complex64"), "'right'.*complex64"),
        (1, OnlyDLPack(rows(dtype="int32")), "'right'.*int32"),
        (1, rows(5), r"'right'.*\(5, 4\).*n is 3.*'left'"),
        (0, np.zeros((3, 5), "float32"), r"'left'.*\(n, 4\).*\(3, 5\)"),
        (0, np.zeros(12, "float32"), "'left'.*dimensions"),
        (1, np.asfortranarray(rows()), "'right'.*contiguous"),
        (1, rows()[::-1], r"'right'.*strides \(-4, 1\)"),
        (2, read_only(rows()), "'total'.*read-only"),
        (2, OnlyDLPack(read_only(rows())), "'total'.*read-only"),
        (1, [[1.0] * 4] * 3, "'right'.*list"),
        (1, None, "'right'.*None"),
        (1, 3, "'right'.*integer 3"),
        (1, RefusesDLPack(), "'right'.*needs a gradient"),
        (1, stratir.tensor(rows(), "sim"), "'right'.*device sim"),
        (3, rows(), "'scale'.*array"),
        (3, "2", "'scale'.*str"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(position, value, words):
    total = np.zeros((3, 4), "float32")
    arguments = [rows(), rows(), total, 2.0]
    arguments[position] = value
    with pytest.raises(stratir.Error, match=words):
        stratir.build(axpy, "cpu", device="cpu")(*arguments)
    assert not total.any()


def test_a_wrong_count_names_the_parameters():
    with pytest.raises(stratir.Error, match=r"4 arguments \(left, right, total, scale\).*given 2.*'total'"):
        built_axpy()(rows(), rows())
    with pytest.raises(stratir.Error, match="by position"):
        built_axpy()(rows(), rows(), rows(), scale=1)


def test_empty_arrays_and_read_only_inputs_are_taken():
    built_axpy()(rows(0), rows(0), rows(0), 1)
    total = rows()
    built_axpy()(read_only(rows()), read_only(rows()), total, 1)
    np.testing.assert_array_equal(total, rows() * 2)


@pytest.mark.parametrize("offset", [1, 4])
def test_arrays_that_are_not_aligned_work(offset):
    def shifted(values):
        moved = np.zeros(values.nbytes + offset, "uint8")[offset:].view("float32").reshape(values.shape)
        moved[...] = values
        return moved

    total = shifted(rows(9))
    built_axpy()(shifted(rows(9)), shifted(rows(9)), total, 4)
    np.testing.assert_array_equal(total, rows(9) * 5)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_an_array_may_be_updated_in_place(device):
    values = rows()
    stratir.build(axpy, device=device)(values, values, values, 2)
    np.testing.assert_array_equal(values, rows() * 3)


def test_arguments_that_overlap_in_part_keep_the_order_of_the_loop():
    @T.prim_func
    def step(A: T.Buffer((64,), "int32"), B: T.Buffer((64,), "int32")):
        for i in range(64):
            B[i] = A[i] + 1

    values = np.zeros(65, "int32")
    stratir.build(step)(values[:64], values[1:])
    np.testing.assert_array_equal(values, np.arange(65))


def test_noalias_refuses_a_written_overlap_and_takes_a_read_one():
    module = stratir.build(axpy.with_attr("tirx.noalias", True))
    values = rows(4)
    with pytest.raises(stratir.Error, match=r"'total'.*overlaps 'left'.*noalias"):
        module(values[:3], rows(), values[1:], 1)
    module(values[:2], values[:2], values[2:], 1)
    np.testing.assert_array_equal(values[2:], rows(2) * 2)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_declared_strides_are_bound_and_checked(device):
    @T.prim_func
    def gather(a: T.handle, b: T.handle):
        n, step = T.int32(), T.int32()
        A = T.match_buffer(a, (n, 2), "int32", strides=(step, 1), offset_factor=1)
        B = T.match_buffer(b, (n * 2,), "int32")
        for i, j in T.grid(n, 2):
            B[i * 2 + j] = A[i, j]

    module = stratir.build(gather, device=device)
    table = rows(6, "int32")
    for view in (table[::2, 1:3], table[4:5, :2]):
        flat = np.zeros(view.size, "int32")
        module(view, flat)
        np.testing.assert_array_equal(flat, view.ravel())
    with pytest.raises(stratir.Error, match=r"'A'.*strides \(step, 1\).*\(4, 2\)"):
        module(table[:, ::2], np.zeros(12, "int32"))
    with pytest.raises(stratir.Error, match=r"'B'.*\(11,\).*n \* 2 is 12"):
        module(table[:, :2], np.zeros(11, "int32"))


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_an_array_starts_at_its_first_element_whatever_the_declared_offset(device):
    @T.prim_func
    def count(A: T.Buffer((4,), "int32", elem_offset=3)):
        for i in range(4):
            A[i] = A[i] + i

    values = stratir.tensor(np.ones(4, "int32"), device)
    stratir.build(count)(values)
    assert values.numpy().tolist() == [1, 2, 3, 4]


def test_a_bare_pointer_takes_an_array_or_if_unused_none():
    @T.prim_func
    def poke(used: T.handle("int32"), unused: T.handle):
        A = T.decl_buffer((1,), "int32", data=used)
        A[0] = 5

    module, values = stratir.build(poke), np.zeros(1, "int32")
    module(values, None)
    assert values[0] == 5
    with pytest.raises(stratir.Error, match=r"'used'.*None"):
        module(None, None)


def test_a_size_that_no_argument_gives_is_refused_at_the_build():
    @T.prim_func
    def twice(a: T.handle):
        n = T.int32()
        A = T.match_buffer(a, (n * 2,), "int32")
        A[0] = n

    with pytest.raises(stratir.Error, match="'n'"):
        stratir.build(twice)


def test_a_size_must_fit_its_dtype():
    @T.prim_func
    def first(a: T.handle) -> T.int8:
        n, step = T.int32(), T.int32()
        A = T.match_buffer(a, (n,), "int8", strides=(step,))
        return A[0]

    with pytest.raises(stratir.Error, match=r"'A'.*4294967296.*int32"):
        stratir.build(first)(np.broadcast_to(np.int8(1), (2**32,)))


def test_bfloat16_comes_from_ml_dtypes_and_vectors_are_one_more_axis():
    @T.prim_func
    def widen(A: T.Buffer((8,), "bfloat16"), B: T.Buffer((2,), "float32x4")):
        for i in range(2):
            B[i] = T.Cast("float32x4", A[T.Ramp(i * 4, 1, 4)])

    wide = np.zeros((2, 4), "float32")
    stratir.build(widen)(np.arange(8).astype(ml_dtypes.bfloat16), wide)
    np.testing.assert_array_equal(wide, rows(2))


SCALARS = {
    "bool": True,
    "int8": -128,
    "uint16": 65535,
    "int32": -(2**31),
    "int64": 2**63 - 1,
    "uint64": 2**64 - 1,
    "float16": 0.5,
    "bfloat16": -3.0,
    "float32": 2.0**100,
    "float64": 0.1,
}


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_scalars_go_in_and_come_back(device):
    def echo(dtype):
        body = "A[0] = x\n    return A[0]"
        return from_source(
            f'@T.prim_func\ndef {dtype}_(x: T.{dtype}, A: T.Buffer(1, "{dtype}")) -> T.{dtype}:\n    {body}'
        )

    module = stratir.build(stratir.IRModule({dtype: echo(dtype) for dtype in SCALARS}), device=device)
    for dtype, value in SCALARS.items():
        held = np.zeros(1, dtype)
        result = module[dtype](value, held)
        assert result == value == held[0] == module[dtype](held[0], held)
        assert type(result) is type(value)
    for dtype, value in [("int8", 128), ("uint16", -1), ("int64", 2**63), ("uint64", 2**64), ("int32", 1.5)]:
        with pytest.raises(stratir.Error, match=f"'x'.*{dtype}"):
            module[dtype](value, np.zeros(1, dtype))


def test_a_module_is_called_by_name_and_hides_its_private_functions():
    @I.ir_module
    class Pair:
        @T.prim_func(private=True)
        def square(x: T.int32) -> T.int32:
            return x * x

        @T.prim_func
        def area(x: T.int32) -> T.int32:
            return Pair.square(x)

        @T.prim_func
        def volume(x: T.int32) -> T.int32:
            return Pair.square(x) * x

    module = stratir.build(Pair)
    assert (module.names, module["area"](3), module["volume"](3)) == (["area", "volume"], 9, 27)
    with pytest.raises(stratir.Error, match=r"no function 'square'"):
        module["square"]
    with pytest.raises(stratir.Error, match=r"'area', 'volume'"):
        module(3)


def test_an_external_function_that_is_missing_is_named():
    @T.prim_func
    def outside(A: T.Buffer((1,), "float32")):
        A[0] = T.call_extern("float32", "nobody_defines_this", A[0])

    with pytest.raises(stratir.Error, match="external function 'nobody_defines_this'"):
        stratir.build(outside)
