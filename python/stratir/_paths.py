"""Where the package keeps the C runtime."""

from pathlib import Path


def get_include() -> str:
    """Give the folder that holds `stratir/runtime.h`, for a C compiler's `-I`."""
    return str(Path(__file__).with_name("include"))


def get_library_dir() -> str:
    """Give the folder that holds `libstratir_runtime.so`, for a linker's `-L`."""
    return str(Path(__file__).with_name("lib"))
