"""Short ways to read, compare and run scripts in tests."""

import textwrap

from stratir import _core
from stratir.script import from_source


def function_text(body, parameters='A: T.Buffer((16,), "float32"), n: T.int32', dialect="tirx"):
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"from tvm.script import {dialect} as T\n@T.prim_func\ndef main({parameters}):\n{lines}\n"


def parse_body(body, *arguments, **options):
    """A function with this body, which starts on line 4."""
    return from_source(function_text(body, *arguments, **options))


def assert_same(a, b):
    assert _core._first_difference(a, b, True, True) is None, f"{a.script()}\n\n{b.script()}"


def assert_round_trips(program):
    text = program.script()
    again = from_source(text)
    difference = _core._first_difference(program, again, True, False)
    assert difference is None, f"{difference}\n{text}"
