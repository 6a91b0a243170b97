"""Where the package keeps the C runtime."""

import os

from stratir import _core


def get_include() -> str:
    """Give the folder that holds `stratir/runtime.h`, for a C compiler's `-I`."""
    return os.path.join(os.path.dirname(_core.__file__), "include")


def get_library_dir() -> str:
    """Give the folder that holds `libstratir_runtime.so`, for a linker's `-L`."""
    return os.path.join(os.path.dirname(_core.__file__), "lib")
