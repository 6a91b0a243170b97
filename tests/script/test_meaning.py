"""What the language's rules give, checked by running the programs."""

import numpy as np
import pytest

from scripts import assert_round_trips, assert_same, parse_body
from stratir import _sim
from stratir.script import T

OPERANDS = "b: T.int8, u: T.uint8, i: T.int32, w: T.int64, q: T.uint32, h: T.float16, f: T.float32, v: T.float32x4"


def run(body, dialect="tirx", size=4, dtype="int32"):
    """`A` starts as 0, 1, 2 and so on."""
    function = parse_body(body, f'A: T.Buffer(({size},), "{dtype}")', dialect)
    assert_round_trips(function)
    values = np.arange(size, dtype=dtype)
    _sim.run(function, values)
    return values.tolist()


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("1", "int32"),
        ("2**31", "int64"),
        ("2**64 - 1", "uint64"),
        ("0.5", "float32"),
        ("1e39", "float64"),
        ("7 / 2", "float32"),
        ('T.float16("-inf")', "float16"),
        ("b + 1", "int32"),
        ("b + b", "int8"),
        ("b << 1", "int8"),
        ("u & 15", "uint8"),
        ("b + u", "uint8"),
        ("i + q", "uint32"),
        ("q + w", "int64"),
        ("h * 0.5", "float32"),
        ("h + 1", "float16"),
        ("T.max(w, h)", "float16"),
        ("T.if_then_else(i < 0, b, f)", "float32"),
        ("b if i < 0 else w", "int64"),
        ("v * i", "float32x4"),
        ("v[1]", "float32"),
        ('T.exp(h, dtype="int8")', "float16"),
        ('T.reinterpret(f, dtype="uint32")', "uint32"),
        ('T.call_extern("lround", f, dtype="int64")', "int64"),
        ("0 < i < w", "bool"),
    ],
)
def test_the_type_of_an_expression(expression, dtype):
    assert f"x: T.let[T.{dtype}] = " in parse_body(f"x: T.let = {expression}", OPERANDS).script()


def test_a_literal_in_a_comparison_takes_the_other_type():
    assert "b < T.int8(3) and h >= T.float16(0.5)" in parse_body("T.evaluate(b < 3 and h >= 0.5)", OPERANDS).script()


@pytest.mark.parametrize(
    "expression",
    [
        "-7 // 2",
        "7 % -2",
        "2 ** 3 ** 2 - -2 ** 2",
        "1 << 40 >> 38 | 0x10 ^ 0b11 & ~0o1",
        "int(7 / 2 * 10) + int(-7.5 // 2) + int(7.5 % -2 * 10) + int(2 ** -1 * 4)",
        "(1 < 2 < 2) + (0 or 5) + (3 and 0) + (not 0)",
        "(1, 2, 3, 4)[::-1][1:][-2] + len([0] * 3 + [1])",
        "[a * b for a in range(5, 0, -2) for b in (1, 2) if a != 3][2]",
        '{"a": 1, **{"b": 2}}["b"] + (lambda a, *rest, by=2: by * rest[1])(1, 2, 3)',
        'len(f"{12:04}") + sum(x for x in {1, 2}) + "abc".index("c") + (3 in [1, 3])',
        "1_000 if None is None else 2",
    ],
)
def test_python_values_alone_follow_python(expression):
    assert run(f"A[0] = {expression}")[0] == eval(expression)


def test_a_product_with_zero_is_not_folded():
    assert np.isnan(run('A[0] = T.float32("inf")\nA[1] = A[0] * 0.0', dtype="float32")[1])


def test_a_scalar_keeps_its_first_type_and_is_read_at_once():
    assert run("x = 0\nx = x + 1.5\ny = A[3]\nA[3] = 9\nA[0] = x\nA[1] = y") == [1, 3, 2, 9]


@pytest.mark.parametrize(("dialect", "total"), [("tirx", 6), ("tir", 0)])
def test_the_dialect_decides_what_an_inner_assignment_does(dialect, total):
    assert run("x = 0\nfor i in range(4):\n    x = x + A[i]\nA[0] = x", dialect)[0] == total


def test_the_name_of_a_buffer_of_one_element_can_be_assigned():
    assert run('B = T.alloc_buffer((1,), "int32")\nB = 5\nB += 2\nA[0] = B[0]')[0] == 7


def test_all_values_are_read_before_any_is_stored():
    body = "a = A[1]\nb = A[2]\na, b = b, a + b\nA[0], A[3] = A[3], A[0]\nA[1] = a\nA[2] = b"
    assert run(body) == [3, 2, 3, 0]


def test_a_scalar_may_start_from_a_size():
    function = parse_body("k = A.shape[0]\nwhile k > 1:\n    k -= 2\nA[0] = k", 'A: T.Buffer(("n",), "int32")')
    values = np.zeros(5, "int32")
    _sim.run(function, values)
    assert values[0] == 1


def test_a_python_condition_opens_no_scope():
    assert run("if 2 > 1:\n    x = 7\nelse:\n    missing()\nA[0] = x")[0] == 7


def test_membership_of_an_expression_is_tested_at_run_time():
    assert run(
        "for i in range(4):\n    if i in (1, 3):\n        A[i] = 9\n    elif i not in {2}:\n        A[i] = 8"
    ) == [8, 9, 2, 9]


def test_a_loop_with_a_step_reads_its_bounds_once():
    assert run("for i in range(A[1], 8, A[3]):\n    A[i] = 20\n    A[3] = 1", size=8) == [0, 20, 2, 1, 20, 5, 6, 20]


def test_an_empty_range_does_nothing():
    assert run("for i in range(3, 1):\n    A[0] = 9\nfor i in T.serial(3, 2, step=2):\n    A[0] = 9")[0] == 0


@pytest.mark.parametrize("bounds", ["T.uint8(A[3]), T.uint8(A[1])", "T.uint32(A[1]), -1", "T.uint32(3), T.uint32(1)"])
def test_an_empty_range_of_unsigned_bounds_does_not_wrap(bounds):
    assert run(f"for i in range({bounds}):\n    A[0] = 9")[0] == 0


def test_a_function_returns_the_type_of_its_value():
    assert _sim.run(parse_body("return n * 0.5", "n: T.int32"), 3) == 1.5


def test_while_break_and_continue():
    body = """
        i = 0
        while True:
            i += 1
            if i == 2:
                continue
            if i == 4:
                break
            A[i] *= 10
    """
    assert run(body) == [0, 10, 2, 30]


def test_slices_are_vectors():
    assert run("A[0:8:2] = A[4:8] + A.vload([0], 'int32x4')", size=8) == [4, 1, 6, 3, 8, 5, 10, 7]


def test_a_predicate_masks_lanes():
    assert run("A.vstore([0], T.int32x4(9), predicate=T.get_active_lane_mask('boolx4', 0, 3))") == [9, 9, 9, 3]


@pytest.mark.parametrize(
    "statement",
    [
        "T.atomic_add(A[1], 5)",
        "T.atomic_max(T.address_of(A[1]), 6)",
        'T.call_extern("int32", "atomicExch", T.address_of(A[1]), 6)',
        'T.evaluate(T.call_extern("atomicCAS", T.address_of(A[1]), 1, 6, dtype="int32"))',
    ],
)
def test_the_spellings_of_atomics(statement):
    assert run(statement)[1] == 6


@pytest.mark.parametrize("shift", [-3, 0, 2])
def test_fixed_point_multiplication_rounds(shift):
    got = run(f"for i in range(4):\n    A[i] = T.q_multiply_shift(A[i] * 701 - 999, 1518500250, 31, {shift})")
    assert got == [int(np.floor((i * 701 - 999) * 1518500250 * 2.0 ** (shift - 31) + 0.5)) for i in range(4)]


def test_a_parameter_has_the_same_size_in_all_four_spellings():
    declared = parse_body("n = T.int32()\nA = T.match_buffer(a, (n, 2 * n))\nA[n - 1, 0] = 1", "a: T.handle")
    assert_same(declared, parse_body("n = T.int32()\nA[n - 1, 0] = 1", 'A: T.Buffer(("n", "2 * n"))'))
    by_scalar = parse_body("A = T.match_buffer(a, (n,))\nA[n - 1] = 1", "a: T.handle, n: T.int64")
    assert_same(by_scalar, parse_body("A[n - 1] = 1", "A: T.Buffer((n,)), n: T.int64"))


def test_missing_regions_are_inferred_and_the_root_is_implicit():
    @T.prim_func
    def short(A: T.Buffer((4, 8)), B: T.Buffer(4)):
        for i, k in T.grid(4, 2):
            with T.block("sum"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    B[vi] = 0
                for j in range(4):
                    B[vi] += A[vi, vk * 4 + j]

    @T.prim_func
    def long(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4,), "float32")):
        with T.sblock("root"):
            for i in T.serial(0, 4):
                for k in range(2):
                    with T.sblock("sum"):
                        vi = T.axis.spatial(4, i)
                        vk = T.axis.reduce((0, 2), k)
                        T.reads([A[vi, vk * 4 : vk * 4 + 4]])
                        T.writes(B[vi])
                        with T.init():
                            B[vi] = T.float32(0)
                        for j in range(4):
                            B[vi] = B[vi] + A[vi, vk * 4 + j]

    assert_same(short, long)


def test_a_match_drops_leading_axes_of_one():
    body = """
        M = T.decl_buffer((2, 2), "int32", data=A.data)
        for i in range(2):
            with T.sblock():
                row = T.match_buffer(M[i, 0:2], (2,), offset_factor=1)
                row[1] = row[0] + 10
    """
    assert run(body) == [0, 10, 2, 12]


def test_an_expression_that_doubles_in_each_step_stays_small():
    steps = "".join(f"x{k + 1} = T.meta_var(x{k} * 3 + x{k} // 2)\n" for k in range(60))
    expected = np.array([1], "int32")
    for _ in range(60):
        expected = expected * 3 + expected // 2
    assert run(f"x0 = T.meta_var(A[1])\n{steps}A[0] = x60")[0] == expected[0]
