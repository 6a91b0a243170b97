"""Scripts as people save and run them."""

import doctest
import linecache
import runpy
import subprocess
import sys

import pytest

import stratir
from scripts import assert_same
from stratir.script import from_source

TEXT = """\
from stratir.script import T
size = 4
@T.prim_func
def main(A: T.Buffer((size,), "float32")):
    for row in range(size):
        A[row] = A[row] * 2 + 1
"""

FORMS = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "bom": "\ufeff" + TEXT,
    "tabs": TEXT.replace("    ", "\t"),
    "form feed": TEXT.replace("@", "\f\n@"),
    "no last line break": TEXT.rstrip(),
    "names beyond ascii": TEXT.replace("row", "行").replace("size", "größe_\u00b5"),
    "comments": TEXT.replace("\n", "  # it's (\n# \"\n  \n"),
    "docstring": TEXT.replace("    for", '    """It\'s "quoted".\n\ndef other():\n    """\n    for'),
    "continuation": TEXT.replace("* 2 ", "\\\n* 2 \\\n            "),
    "brackets": TEXT.replace("def main(A", "def main(\n  A").replace('")):', '"),\n) -> None:'),
    "decorator over lines": TEXT.replace("prim_func", "prim_func(\n    s_tir=True,\n)"),
    "one line": TEXT.replace("size):\n       ", "size): pass;"),
    "future annotations": "from __future__ import annotations\n" + TEXT,
    "alias": TEXT.replace("import T", "import T as tir").replace("T.", "tir."),
    "qualified": TEXT.replace("from stratir.script import T", "import stratir.script").replace(
        "T.", "stratir.script.T."
    ),
    "code after it": TEXT
    + "if __name__ == '__main__':\n    try:\n        print(f'{main!r}')\n    finally:\n        pass\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_program(form, tmp_path):
    path = tmp_path / "saved.py"
    path.write_bytes(FORMS[form].encode())
    assert_same(runpy.run_path(str(path))["main"], from_source(TEXT))
    assert_same(from_source(path.read_bytes()), from_source(TEXT))


def test_a_file_may_declare_its_encoding(tmp_path):
    path = tmp_path / "latin.py"
    path.write_bytes(("# coding: latin-1\n" + TEXT.replace("size", "größe")).encode("latin-1"))
    assert_same(runpy.run_path(str(path))["main"], from_source(TEXT))
    assert "läufer" in from_source(path.read_bytes().replace(b"row", b"l\xe4ufer")).script()


def test_a_comment_in_another_encoding_is_passed_over(tmp_path):
    path = tmp_path / "windows.py"
    path.write_bytes(TEXT.replace("+ 1", "+ 1  # größer").encode("cp1252"))
    assert_same(runpy.run_path(str(path))["main"], from_source(TEXT))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT + "\tA[0] = 1\n", "tabs and spaces are mixed"),
        (TEXT.replace("        A", "\tA"), "tabs and spaces are mixed"),
        (TEXT.replace("* 2 ", "* \\ \n 2"), "backslash"),
        (TEXT + "\u00a0" * 4 + "A[0] = 1\n", "no-break space"),
        (TEXT.replace('"float32"', "\u201cfloat32\u201d"), "curly quote"),
        (TEXT.replace("+", "\u2212"), "minus sign"),
        (TEXT + "    \u00b5 = A[0]\n    \u03bc = \u00b5 + 1\n", "one name to Python"),
    ],
)
def test_a_text_that_is_not_what_it_looks_like_is_named(text, cause):
    with pytest.raises(stratir.Error, match=cause):
        from_source(text)


def test_utf16_is_named():
    with pytest.raises(stratir.Error, match="UTF-16"):
        from_source(TEXT.encode("utf-16"))


def test_an_edited_file_is_read_again(tmp_path):
    path = tmp_path / "edited.py"
    for factor in ("2", "30"):
        path.write_text(TEXT.replace("* 2", f"* {factor}"))
        assert f"T.float32({factor}.0)" in runpy.run_path(str(path))["main"].script()


def test_future_annotations_see_the_enclosing_function(tmp_path):
    path = tmp_path / "nested.py"
    inner = "".join(f"    {line}\n" for line in TEXT.replace("range(size)", "range(4)").splitlines())
    path.write_text(f"from __future__ import annotations\nsize = 9\ndef make():\n{inner}    return main\n")
    assert_same(runpy.run_path(str(path))["make"](), from_source(TEXT))


@pytest.mark.parametrize("name", ["<cell 3>", "/nowhere/cell_3.py", __file__])
def test_a_notebook_registers_its_cells(name, monkeypatch):
    monkeypatch.setitem(linecache.cache, name, (len(TEXT), None, TEXT.splitlines(keepends=True), name))
    names = {}
    exec(compile(TEXT, name, "exec"), {"__name__": "cell"}, names)
    assert_same(names["main"], from_source(TEXT))


def test_a_doctest():
    lines = [("... " if line.startswith((" ", "def")) else ">>> ") + line for line in TEXT.splitlines()]
    example = doctest.DocTestParser().get_doctest("\n".join(lines), {}, "example", None, 0)
    assert doctest.DocTestRunner().run(example, clear_globs=False).failed == 0
    assert_same(example.globs["main"], from_source(TEXT))


def test_the_command_line():
    command = [sys.executable, "-c", TEXT + "print(main.script())", "argument"]
    assert_same(from_source(subprocess.check_output(command)), from_source(TEXT))


def test_text_that_python_has_not_kept_is_named():
    with pytest.raises(stratir.Error, match=r"source text of 'main' cannot be found(?s:.*)from_source"):
        exec(compile(TEXT, "<stdin>", "exec"), {})


def test_the_usual_path_imports_no_python_parser(tmp_path):
    path = tmp_path / "plain.py"
    check = "assert not (set(sys.modules) - before) & {'inspect', 'tokenize', 'ast', 'linecache'}\n"
    path.write_text("import sys, stratir\nbefore = set(sys.modules)\n" + TEXT + check)
    subprocess.check_call([sys.executable, path])
