"""What can be told of the package without building a wheel, which `make dist` does."""

import pkgutil
import re
import tomllib
from pathlib import Path

import stratir

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_there_is_one_version():
    in_cmake = re.search(r"project\(Stratir VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert PROJECT["version"] == in_cmake == stratir.__version__


def test_the_command_has_its_entry_point():
    assert callable(pkgutil.resolve_name(PROJECT["scripts"]["stratir"]))
