"""TVM's exception classes."""

from stratir._errors import Error

TVMError = InternalError = DiagnosticError = Error

__all__ = ["DiagnosticError", "InternalError", "TVMError"]
