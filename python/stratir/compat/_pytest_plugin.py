"""tvm.testing.plugin: the fixtures `target` and `dev`."""

from typing import Any

import pytest

from stratir.compat._runtime import Device
from stratir.compat._testing import device_enabled, enabled_targets

__all__ = ["dev", "pytest_configure", "pytest_generate_tests", "pytest_runtest_setup"]

_MARKERS = ("gpu", "cuda", "llvm", "opencl", "vulkan", "slow", "tvm_excluded_targets", "tvm_failing_targets")


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", f"{marker}: one of TVM's markers")


def pytest_generate_tests(metafunc: Any) -> None:
    """A test that takes `target`, and gets none from elsewhere, runs on each enabled target."""
    if "target" not in metafunc.fixturenames or metafunc._arg2fixturedefs.get("target"):
        return
    for mark in metafunc.definition.iter_markers("parametrize"):
        names = mark.args[0] if mark.args else mark.kwargs["argnames"]
        if "target" in (names.replace(" ", "").split(",") if isinstance(names, str) else names):
            return
    metafunc.parametrize("target", [target for target, _ in enabled_targets()])


def pytest_runtest_setup(item: Any) -> None:
    target = item.callspec.params.get("target") if hasattr(item, "callspec") else None
    if not isinstance(target, str):
        return

    def is_listed(marker: str) -> bool:
        return any({target, target.split(" ")[0]} & set(mark.args) for mark in item.iter_markers(marker))

    if is_listed("tvm_excluded_targets"):
        pytest.skip(f"{target} is excluded")
    if is_listed("tvm_failing_targets"):
        item.add_marker(pytest.mark.xfail(reason=f"known to fail on {target}"))


@pytest.fixture
def dev(target: Any) -> Device:
    if not device_enabled(target):
        pytest.skip(f"needs {target}")
    return Device(target)
