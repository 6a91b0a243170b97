"""Our own declarations of each driver's interface, held against the real headers by the C++ compiler."""

import importlib.util
import re
import subprocess
from pathlib import Path

import pytest

SOURCES = Path(__file__).parents[2] / "src"

# Two types are passed alike if both are pointers, or both are integers or enums of one size, or structs of one size.
PRELUDE = """
#include <cstddef>
#include <type_traits>
template <class T> constexpr int shape() {
  if constexpr (std::is_void_v<T>) return 0;
  else return sizeof(T) * 8 + std::is_pointer_v<T> + 2 * std::is_class_v<T> + 4 * std::is_floating_point_v<T>;
}
template <int...> struct Shapes {};
template <class R, class... A> Shapes<shape<R>(), shape<A>()...> shapes(R (*)(A...));
template <class A, class B> constexpr bool alike() {
  if constexpr (std::is_function_v<std::remove_pointer_t<A>> && std::is_function_v<std::remove_pointer_t<B>>)
    return std::is_same_v<decltype(shapes(A())), decltype(shapes(B()))>;
  else return shape<A>() == shape<B>();
}
"""


def package_folder(name):
    return Path(next(iter(importlib.util.find_spec(name).submodule_search_locations)))


def structure_type(name):
    words = re.findall(r"\d+Bit|(?:Float|Int)\d+|[A-Z][a-z]+|EXT|\d", name.removeprefix("Vk"))
    return "VK_STRUCTURE_TYPE_" + "_".join(words).upper()


def comparisons(text):
    """Pairs of a line for before the real headers, whose macros would clash with our names, and one for after."""
    for name in re.findall(r"inline constexpr \w+ ([A-Zk]\w+) =", text):
        if not name.startswith("known"):
            yield f"constexpr auto our_{name} = ours::{name};", f"our_{name} == decltype(our_{name})({name})"
    for name, body in re.findall(r"struct (\w+) \{(.*?)\n\};", text, re.S):
        if "STRATIR_IMPORT" in body:
            for function in re.findall(r"STRATIR_IMPORT\([^,]+,\s+(\w+)", body):
                ours = f"using our_{function} = std::remove_const_t<decltype(ours::{name}::{function})>;"
                yield ours, f"alike<our_{function}, decltype(&{function})>()"
            continue
        yield "", f"sizeof(ours::{name}) == sizeof({name})"
        if "STRATIR_VULKAN_HEAD" in body:
            yield "", f"ours::{name}{{}}.sType == {structure_type(name)}"
        for field in re.findall(r"^  [\w *]+[ *](\w+)(?:\[\d+\])?(?: = \w+)?;", body, re.M):
            if not field.startswith("unused"):
                yield "", f"offsetof(ours::{name}, {field}) == offsetof({name}, {field})"
                yield "", f"alike<decltype(ours::{name}::{field}), decltype({name}::{field})>()"


def compile_comparisons(headers, namespace, real_headers, folders, change=lambda text: text):
    text = "".join((SOURCES / "runtime" / header).read_text() for header in headers)
    text = change(re.sub(r'#pragma once|#include "runtime/vulkan/structs.h"', "", text))
    pairs = list(comparisons(text))
    assert len(pairs) > 30
    lines = [PRELUDE, text, f"namespace ours = stratir::runtime::{namespace};", *(before for before, _ in pairs)]
    lines += [f"#include <{header}>" for header in real_headers]
    lines += [f'static_assert({test}, "{test}");' for _, test in pairs]
    options = ["-std=c++20", "-fsyntax-only", "-w", "-DCL_TARGET_OPENCL_VERSION=120"]
    includes = [f"-I{folder}" for folder in (SOURCES, *folders)]
    command = ["c++", *options, *includes, "-x", "c++", "-"]
    return subprocess.run(command, input="\n".join(lines), text=True, capture_output=True, check=False)


@pytest.mark.parametrize(
    ("headers", "namespace", "real_headers", "package", "folder"),
    [
        (["cuda/api.h"], "cuda", ["cuda.h", "nvrtc.h"], "nvidia", "cu13/include"),
        (["vulkan/structs.h", "vulkan/api.h"], "vulkan", ["vulkan/vulkan_core.h"], None, None),
        (["opencl/api.h"], "opencl", ["CL/cl.h"], None, None),
        (["webgpu/api.h"], "webgpu", ["wgpu.h"], "wgpu", "resources"),
    ],
)
def test_declarations_match_the_real_headers(headers, namespace, real_headers, package, folder):
    if package:
        pytest.importorskip(package)
    folders = [package_folder(package) / folder] if package else []
    result = compile_comparisons(headers, namespace, real_headers, folders)
    assert result.returncode == 0, "\n".join(line for line in result.stderr.splitlines() if "error" in line)


def test_dlpack_matches_the_real_header():
    # Debian's header is of version 0.6. What came later is checked by exchanging arrays with NumPy and PyTorch.
    def without_later_parts(text):
        text = re.sub(r"struct (DLPack\w+|DLManagedTensorVersioned) \{.*?\n\};", "", text, flags=re.S)
        return re.sub(r"inline constexpr \w+ (kDLBool|kDLWebGPU|DLPACK_FLAG\w+) =.*", "", text)

    result = compile_comparisons(["dlpack.h"], "dlpack", ["dlpack/dlpack.h"], [], without_later_parts)
    assert result.returncode == 0, result.stderr


def test_a_wrong_declaration_is_noticed():
    def narrow(text):
        return text.replace("clCreateBuffer, Handle, uint64_t", "clCreateBuffer, Handle, uint32_t")

    assert "our_clCreateBuffer" in compile_comparisons(["opencl/api.h"], "opencl", ["CL/cl.h"], [], narrow).stderr
