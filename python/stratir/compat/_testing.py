"""tvm.testing. pytest is imported only by what needs it, since scripts use `assert_allclose` too."""

import inspect
import itertools
import os
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from stratir.compat._arith import Analyzer
from stratir.compat._compare import CompareBeforeAfter
from stratir.compat._contrib import parse_compute_version
from stratir.compat._runtime import Device, enabled

__all__ = [
    "CompareBeforeAfter",
    "assert_allclose",
    "assert_prim_expr_equal",
    "device_enabled",
    "enabled_targets",
    "exclude_targets",
    "fixture",
    "known_failing_targets",
    "main",
    "parameter",
    "parameters",
    "parametrize_targets",
    "requires_cuda_compute_version",
    "requires_llvm_minimum_version",
    "requires_nvcc_version",
    "requires_package",
    "run_with_gpu_lock",
    "skip_if_32bit",
    "slow",
    "uses_gpu",
]

_GPUS = ("cuda", "opencl", "vulkan", "webgpu")
_ABSENT = """
    aarch64_sme aarch64_sve adreno_opencl arm_dot arm_fp16 cublas cudagraph cudnn hexagon hipblas matrixcore metal
    multi_gpu nccl nvptx nvshmem rocm rpc x86_amx x86_avx512 x86_vnni
""".split()  # noqa: SIM905
_groups = itertools.count()


def _pytest() -> Any:
    return import_module("pytest")


def assert_allclose(actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 1e-7, verbose: bool = True) -> None:
    """Unlike NumPy's, it does not broadcast."""
    actual, desired = np.asanyarray(actual), np.asanyarray(desired)
    np.testing.assert_equal(actual.shape, desired.shape)
    np.testing.assert_allclose(actual, desired, rtol=rtol, atol=atol, verbose=verbose)


def assert_prim_expr_equal(lhs: Any, rhs: Any) -> None:
    if not Analyzer().can_prove_equal(lhs, rhs):
        raise ValueError(f"{lhs} and {rhs} are not equal")


def _test_targets() -> list[str]:
    return [target.strip() for target in os.environ.get("TVM_TEST_TARGETS", "").split(";") if target.strip()] or [
        "llvm",
        *_GPUS,
    ]


def device_enabled(target: Any) -> bool:
    """Whether the target can run here, and TVM_TEST_TARGETS, if it is set, names its kind."""
    return enabled(target) and any(Device(target).kind == Device(wanted).kind for wanted in _test_targets())


def enabled_targets() -> list[tuple[str, Device]]:
    return [(target, Device(target)) for target in _test_targets() if enabled(target)]


class Feature:
    """A decorator that skips a test unless the feature is there."""

    def __init__(self, name: str, is_there: Callable[[], bool]) -> None:
        self._name = name
        self.is_there = is_there

    def marks(self, support_required: str = "compile-and-run") -> list[Any]:
        needs_device = support_required == "compile-and-run" or self._name in _ABSENT
        return [_pytest().mark.skipif(needs_device and not self.is_there(), reason=f"needs {self._name}")]

    def __call__(self, func: Any = None, *, support_required: str = "compile-and-run") -> Any:
        mark = self.marks(support_required)[0]
        return mark if func is None else mark(func)


def _has_compute_version(major_version: int, minor_version: int = 0, exact: bool = False) -> bool:
    if not device_enabled("cuda"):
        return False
    found, wanted = parse_compute_version(Device("cuda").compute_version), (major_version, minor_version)
    return found == wanted if exact else found >= wanted


def _target_feature(kind: str) -> Feature:
    return Feature(kind, lambda: device_enabled(kind))


_FEATURES = {
    **{name: Feature(name, lambda: False) for name in _ABSENT},
    **{kind: _target_feature(kind) for kind in ("llvm", *_GPUS)},
    "gpu": Feature("a GPU", lambda: any(map(device_enabled, _GPUS))),
    "tensorcore": Feature("tensor cores", lambda: _has_compute_version(7, 5)),
    "x86": Feature("an x86 CPU", lambda: os.uname().machine == "x86_64"),
}
REQUIREMENTS = {f"requires_{name}": feature for name, feature in _FEATURES.items()}
uses_gpu = slow = Feature("nothing", lambda: True)


def requires_cuda_compute_version(major_version: int, minor_version: int = 0, exact: bool = False) -> Feature:
    return Feature(
        f"sm_{major_version}{minor_version}", lambda: _has_compute_version(major_version, minor_version, exact)
    )


def requires_llvm_minimum_version(major_version: int) -> Feature:
    return _FEATURES["llvm"]


def requires_nvcc_version(*version: int) -> Feature:
    return _FEATURES["cuda"]


def requires_package(*packages: str) -> Feature:
    return Feature(" and ".join(packages), lambda: all(find_spec(package) for package in packages))


def skip_if_32bit(reason: str) -> Feature:
    return Feature("64 bits", lambda: sys.maxsize > 2**32)


def run_with_gpu_lock(func: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return func(*arguments, **options)


def parametrize_targets(*targets: Any) -> Any:
    if len(targets) == 1 and inspect.isfunction(targets[0]):
        # The plugin runs any test that takes `target` on all enabled targets.
        return targets[0]
    pytest = _pytest()
    cases = [pytest.param(t, marks=Feature(str(t), lambda t=t: device_enabled(t)).marks()) for t in targets]  # type: ignore[misc]
    return pytest.mark.parametrize("target", cases)


def exclude_targets(*targets: str) -> Any:
    return _pytest().mark.tvm_excluded_targets(*targets)


def known_failing_targets(*targets: str) -> Any:
    return _pytest().mark.tvm_failing_targets(*targets)


def parameter(*values: Any, ids: Any = None, by_dict: dict[str, Any] | None = None) -> Any:
    """A fixture that runs each test that uses it once for each value."""
    if by_dict is not None:
        ids, values = list(by_dict), tuple(by_dict.values())
    return _pytest().fixture(params=values, ids=ids)(lambda *owner, request: request.param)


def parameters(*value_sets: Any, ids: Any = None) -> list[Any]:
    """A fixture for each column. They take their values together, from one row at a time."""
    row = f"_parameter_row_{next(_groups)}"
    sys._getframe(1).f_locals[row] = parameter(
        *value_sets, ids=ids or ["-".join(map(str, items)) for items in value_sets]
    )

    def column(index: int) -> Any:
        def pick(*owner: object, **fixtures: Any) -> Any:
            return fixtures[row][index]

        kinds = {"owner": inspect.Parameter.VAR_POSITIONAL, row: inspect.Parameter.KEYWORD_ONLY}
        vars(pick)["__signature__"] = inspect.Signature([inspect.Parameter(*entry) for entry in kinds.items()])
        return _pytest().fixture(pick)

    return [column(index) for index in range(len(value_sets[0]))]


def fixture(func: Any = None, *, cache_return_value: bool = False) -> Any:
    return _pytest().fixture(func) if func else _pytest().fixture


def main() -> None:
    sys.exit(_pytest().main(["-p", "tvm.testing.plugin", sys._getframe(1).f_code.co_filename, *sys.argv[1:]]))


ENVIRONMENT = {f"has_{name}": feature.is_there for name, feature in _FEATURES.items()} | {
    "has_cuda_compute": _has_compute_version,
    "has_llvm_min_version": lambda major: device_enabled("llvm"),
    "has_nvcc_version": lambda *version: device_enabled("cuda"),
}
