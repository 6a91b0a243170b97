"""Runs programs that were written for Apache TVM, from the spellings of 2020 to those of 0.27.

Call `install()` before the first `import tvm`, or run `python -m stratir.compat script.py`.
"""

from stratir.compat._importer import install

__all__ = ["install"]
