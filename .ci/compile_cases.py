"""Gives the cases in some folders to compilers that need no device: NVRTC for two architectures, and Chromium."""

import sys
from pathlib import Path

import stratir.compat

sys.path += [str(Path(__file__).resolve().parents[1] / folder) for folder in ("bench", "tests")]

import harness

from browser import compile_errors

stratir.compat.install()
cuda_cases = harness.find_cases(sys.argv[1:], "cuda")
for path in cuda_cases:
    for arch in ("sm_80", "sm_90"):
        stratir.build(harness.load_case(path).program(), {"kind": "cuda", "arch": arch}).compile()
print(f"NVRTC: {2 * len(cuda_cases)} passed, 0 failed")

shaders = {}
for path in harness.find_cases(sys.argv[1:], "webgpu"):
    module = stratir.build(harness.load_case(path).program(), "webgpu", device="sim")
    shaders |= {f"{path.stem}: {kernel.name}": kernel.source for kernel in module.kernels}
failures = {name: errors for name, errors in compile_errors(shaders).items() if errors}
for name, errors in failures.items():
    print(name, *errors, sep="\n  ")
print(f"Chromium: {len(shaders) - len(failures)} passed, {len(failures)} failed")
sys.exit(1 if failures or not shaders else 0)
