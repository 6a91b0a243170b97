"""Runs the examples of each page, top to bottom: its Python in one process, and its commands one by one."""

import importlib
import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import stratir

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def examples_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples_of(page)))
    environment = os.environ | {"STRATIR_SIMULATE": "cuda"}
    result = subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def commands_of(page):
    """Each command of a `console` block, with the lines that the page shows of its output."""
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text(), re.M | re.S)
    return [part.splitlines() for block in blocks for part in re.split(r"^\$ ", block, flags=re.M)[1:]]


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)], ids=lambda page: page.name)
def test_the_commands_print_what_is_shown(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    programs = {"stratir": [sys.executable, "-m", "stratir"], "python": [sys.executable]}
    for command, *shown in commands_of(page):
        program, *words = shlex.split(command)
        result = subprocess.run([*programs[program], *words], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        for line in shown:
            assert re.search(".*".join(re.escape(part.strip()) for part in line.split("...")), result.stdout), line


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    def leads_somewhere(path, anchor):
        goal = page.parent / (path or page.name)
        return goal.exists() and (not anchor or anchor in anchors_of(goal))

    links = re.findall(r"\]\(([\w./-]*)(?:#([^)]+))?\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    assert [link for link in links if not leads_somewhere(*link)] == []


def call_text(name, function):
    signature = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return name + str(inspect.Signature(bare)).replace("'", '"')


@pytest.mark.parametrize("name", ["", ".script", ".te", ".passes", ".testing", ".compat"])
def test_the_reference_has_every_public_name(name):
    module = importlib.import_module("stratir" + name)
    section = (ROOT / "docs/api.md").read_text().split(f"## `stratir{name}`\n")[1].split("\n## ")[0]
    wanted = []
    for key in module.__all__:
        value = getattr(module, key)
        if inspect.isfunction(value):
            wanted.append(call_text(key, value))
        elif inspect.isclass(value):
            has_members_listed = not name and key != "Schedule"
            wanted += [key, *(member for member in vars(value) if member[0] != "_" and has_members_listed)]
    assert [text for text in wanted if not re.search(f"`{re.escape(text)}[`(]", section)] == []


@pytest.mark.parametrize("name", ["stratir", "stratir.script", "stratir.te"])
def test_no_name_is_public_by_accident(name):
    module = importlib.import_module(name)
    names = {key for key, value in vars(module).items() if key[0] != "_" and not inspect.ismodule(value)}
    assert names - {"annotations", *module.__all__} == set()


def test_each_primitive_is_described():
    manual = (ROOT / "docs/schedules.md").read_text()
    assert [name for name in vars(stratir.Schedule) if name[0] != "_" and not re.search(rf"\b{name}\b", manual)] == []
