"""`import tvm` adds members to Stratir's own classes. Here they last for one test, so other folders never see them."""

from functools import partial
from importlib import import_module

import pytest

import stratir.compat
from stratir.compat._members import add_members


def lend_members(patch):
    add_members(partial(patch.setattr, raising=False))


stratir.compat.install()
with pytest.MonkeyPatch.context() as while_importing:
    lend_members(while_importing)
    import_module("tvm")
    import_module("topi")


@pytest.fixture(autouse=True)
def as_under_the_command(monkeypatch):
    monkeypatch.setenv("STRATIR_SIMULATE", "cuda")
    lend_members(monkeypatch)
