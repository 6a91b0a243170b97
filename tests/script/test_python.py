"""A script among the Python around it."""

import functools
import math
import operator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import pytest

import stratir
from scripts import assert_round_trips, assert_same, parse_body
from stratir import _sim
from stratir.script import I, T, from_source

SCALE = 3


def result(function, size=4):
    values = np.arange(size, dtype="int32")
    _sim.run(function, values)
    return values.tolist()


def test_names_come_from_the_enclosing_scopes():
    class Tile(NamedTuple):
        rows: int
        offsets: list

    def make(size, dtype):
        tile = Tile(np.int64(2), [10, 20])
        table = {"bias": np.array([5, 7])}

        @T.prim_func
        def main(A: T.Buffer((size,), dtype)):
            for i in range(tile.rows):
                A[i] = A[i] * SCALE + tile.offsets[-1] + table["bias"][1] + math.isqrt(9) + getattr(T, dtype)(1)

        return main

    assert result(make(4, "int32")) == [31, 34, 2, 3]


def test_an_annotation_keeps_its_value_after_its_scope_has_ended():
    def make(SCALE):
        def main(A: T.Buffer((SCALE, "n")), B: T.Buffer(("n",))):
            A[0, 0] = B[0]

        return main

    assert_same(T.prim_func(make(7)), parse_body("A[0, 0] = B[0]", 'A: T.Buffer((7, "n")), B: T.Buffer(("n",))'))


def test_a_signature_sees_its_class_and_a_body_prefers_the_module():
    class Holder:
        SCALE = 4

        @T.prim_func
        def main(A: T.Buffer((SCALE,), "int32")):
            A[0] = SCALE

    assert result(Holder.main) == [3, 1, 2, 3]


def test_a_type_variable_is_a_size():
    n = TypeVar("n")
    shape = (n, 2)

    @T.prim_func
    def main(A: T.Buffer(shape), B: T.Buffer((n,))):
        B[n - 1] = A[0, 0]

    assert_same(main, from_source("@T.prim_func\ndef f[m](A: T.Buffer((m, 2)), B: T.Buffer(m)): B[m - 1] = A[0, 0]"))


def test_a_plain_function_is_called_on_expressions():
    def clamped(x, *, high):
        return T.min(T.max(x, T.int32(1)), high), -x

    @T.prim_func
    def main(A: T.Buffer((4,), "int32")):
        for i in range(4):
            A[i] = functools.reduce(operator.mul, clamped(A[i], high=2)) + sum(map(lambda k: k * i, range(3)))

    assert result(main) == [0, 2, 2, 3]


def test_a_macro_pastes_statements_and_resolves_names_where_it_is_defined():
    amount = 1

    @T.macro
    def add(buffer, *places, times=2):
        if places:
            buffer[places[0]] += amount * times
            add(buffer, *places[1:], times=times)

    @T.macro(hygienic=False)
    def add_from_caller():
        A[3] += amount

    @T.prim_func
    def main(A: T.Buffer((4,), "int32")):
        amount = 100
        add(A, 0, 1)
        add(A, 2, times=5)
        add_from_caller()

    assert result(main) == [2, 3, 7, 103]


def test_an_inline_function_sees_and_changes_the_scalars_around_it():
    @T.prim_func
    def main(A: T.Buffer((4,), "int32")):
        total = 0

        @T.inline
        def take(i):
            total = total + A[i]  # noqa: F823
            return total * 2

        take(3)
        A[0] = take(2)

    assert result(main)[0] == 10


def test_a_macro_can_be_a_method_and_be_called_from_python():
    class Filler:
        value = 9

        @T.macro
        def fill(self, buffer, i):
            buffer[i] = self.value

    def fill_all(buffer):
        for i in (0, 2):
            Filler().fill(buffer, i)

    @T.prim_func
    def main(A: T.Buffer((4,), "int32")):
        fill_all(A)

    assert result(main) == [9, 1, 9, 3]


def test_a_function_calls_a_sibling_that_is_defined_after_it():
    @I.ir_module
    class Program:
        I.module_attrs({"origin": "test"})

        @T.prim_func
        def main(A: T.Buffer((4,), "int32")):
            A[0] = Program.twice(A[3]) + 1
            Program.clear(T.address_of(A[1]))

        @T.prim_func(private=True)
        def twice(x: T.int32) -> T.int32:
            return x * 2

        @T.prim_func(private=True)
        def clear(p: T.handle("int32")):
            P = T.decl_buffer((1,), "int32", data=p)
            P[0] = 0

    assert result(Program) == [7, 0, 2, 3]
    assert Program.attrs == {"origin": "test"}
    assert_round_trips(Program)


def test_a_module_can_turn_off_the_check_of_its_functions():
    def define(checked):
        @I.ir_module(check_well_formed=checked)
        class Program:
            @T.prim_func
            def main():
                free = T.int32()
                T.evaluate(free)

        return Program

    assert_round_trips(define(False))
    with pytest.raises(stratir.Error, match=r"'free'.*not defined"):
        define(True)


def test_text_can_import_and_be_given_names():
    text = """
        import math
        from stratir.script import T as S

        def square(x):
            return x * x

        @S.prim_func
        def main(A: S.Buffer((size,), "int32")):
            A[0] = square(A[3]) + math.factorial(3)
    """
    assert result(from_source(text, {"size": 4}))[0] == 15


def test_an_exception_in_python_shows_the_line_of_the_script():
    def broken():
        return {}["key"]

    with pytest.raises(stratir.Error, match=r"KeyError: 'key' \(raised at .*test_python.py(?s:.*)T.evaluate\(broken"):

        @T.prim_func
        def main():
            T.evaluate(broken())


def test_an_interrupt_is_not_turned_into_an_error():
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        from_source("@T.prim_func\ndef main(): interrupt()", {"interrupt": interrupt})


def test_an_unknown_name_of_t_is_an_attribute_error_too():
    assert not hasattr(T, "Bufer")
    with pytest.raises(stratir.Error, match=r"did you mean T\.Buffer"):
        T.Bufer((4,))


def test_threads_parse_side_by_side():
    def store(buffer, value):
        with ThreadPoolExecutor(1) as other:
            other.submit(parse_body, "A[0] = 1").result()
        T.buffer_store(buffer, value, [0])

    def make(value):
        @T.prim_func
        def main(A: T.Buffer((4,), "int32")):
            store(A, value)

        return result(main)[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(make, range(16))) == list(range(16))
