"""The stubs of `T` and `I` hold what the parser's table holds, and `_core.pyi` what the extension holds."""

import ast
import runpy
from pathlib import Path

import pytest

import stratir.script
from stratir import _core
from stratir.script import I, T

STUBS = Path(stratir.script.__file__).with_name("_stubs")
NAMING = (ast.FunctionDef, ast.ClassDef, ast.AnnAssign)


def definitions_in(module):
    """Each public name, with the arguments of its function where the stub gives them."""
    found = {}
    for node in ast.parse((STUBS / f"{module}.pyi").read_text()).body:
        match node:
            case ast.ImportFrom(names=[ast.alias(name="*")]):
                found |= definitions_in(node.module.rpartition(".")[2])
            case ast.ImportFrom(names=[ast.alias(asname=str(name))]):
                found[name] = None
            case ast.FunctionDef():
                found[node.name] = node.args
            case ast.ClassDef(body=[*_, method]):
                found[node.name] = method.args
                del (method.args.posonlyargs or method.args.args)[0]
            case ast.AnnAssign():
                found[node.target.id] = found.get(ast.unparse(node.annotation))
            case ast.Assign():
                found |= {target.id: found.get(ast.unparse(node.value)) for target in node.targets}
    return {name: arguments for name, arguments in found.items() if not name.startswith("_")}


def spelled(arguments):
    """As the table writes a signature."""
    required = len(arguments.args) - len(arguments.defaults)
    words = [argument.arg + "?" * (index >= required) for index, argument in enumerate(arguments.args)]
    star = ["*"] if arguments.vararg or arguments.posonlyargs or arguments.kwonlyargs else []
    return " ".join(words + star + [f"{argument.arg}?" for argument in arguments.kwonlyargs])


@pytest.mark.parametrize(("module", "package"), [("tensor_ir", T._package), ("modules", I._package), ("axis", T.axis)])
def test_the_stubs_follow_the_table(module, package):
    definitions = definitions_in(module)
    assert sorted(set(_core.script_members(package)) - set(definitions)) == []
    for name, arguments in definitions.items():
        parameters = getattr(getattr(package, name), "_parameters", None)
        if parameters is not None and arguments is not None:
            assert spelled(arguments) == parameters, name


def test_the_stub_of_the_extension_names_all_that_it_has():
    # mypy's stubtest cannot see into nanobind's functions, so this is the part of it that applies.
    def named(body):
        return {getattr(node, "name", None) or node.target.id: node for node in body if isinstance(node, NAMING)}

    stub = named(ast.parse(STUBS.parents[1].joinpath("_core.pyi").read_text()).body)
    assert {name for name in vars(_core) if not name.startswith("__")} ^ set(stub) == set()
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef):
            members, real = named(node.body), getattr(_core, name)
            assert [member for member in members if not hasattr(real, member)] == [], name
            assert [member for member in vars(real) if not member.startswith("__") and member not in members] == [], (
                name
            )


def test_the_script_that_mypy_checks_also_runs():
    results = runpy.run_path(str(Path(__file__).with_name("typical.py")))
    assert (results["c"] == 4).all() and results["y"].tolist() == [32, 32]
