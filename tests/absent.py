"""Turns a test that fails for want of a driver, a tool or a package into a skipped one.

It does so only for what this machine truly lacks, and never with STRATIR_TEST_ALL=1, which CI sets.
"""

import functools
import importlib.util
import os
import re
import shutil

import stratir

DRIVERS = ("vulkan", "webgpu", "opencl")
TOOLS = ("spirv-val", "spirv-dis", "oclgrind", "clang", "chromium-browser", "nm")
PACKAGES = ("ml_dtypes", "cbor2", "wgpu", "tqdm")
HEADERS = ("cuda.h", "nvrtc.h", "vulkan/vulkan", "spirv/unified1/", "CL/cl.h", "dlpack/dlpack.h")


def _lacks_driver(kind):
    try:
        stratir.device(kind)
    except stratir.Error:
        return True
    return False


@functools.cache
def _signs():
    """For each thing that is absent, a pattern of the failures that it causes."""
    signs = {f"a device for {kind}": f"there is no {kind} device" for kind in DRIVERS if _lacks_driver(kind)}
    signs |= {tool: rf"(FileNotFoundError|stratir\.Error).*\b{tool}\b" for tool in TOOLS if not shutil.which(tool)}
    signs |= {name: f"No module named '{name}'" for name in PACKAGES if not importlib.util.find_spec(name)}
    signs |= {header: rf"{header}\S*: No such file" for header in HEADERS}
    signs["nvidia-cutlass"] = "No package metadata was found for nvidia-cutlass"
    return signs | {"the stand-in CUDA driver": "FileNotFoundError: the stand-in CUDA driver is not built"}


def skip_if_something_is_absent(report):
    if not report.failed or os.environ.get("STRATIR_TEST_ALL"):
        return
    raised = "\n".join(line for line in report.longreprtext.splitlines() if line.startswith("E "))
    raised += getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
    for thing, sign in _signs().items():
        if re.search(sign, raised):
            report.outcome = "skipped"
            report.longrepr = (report.fspath, 0, f"Skipped: this machine lacks {thing}")
            return
