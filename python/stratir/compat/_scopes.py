"""`with` blocks that set a current object, such as a target."""

from contextvars import ContextVar
from typing import Any, ClassVar, Self


class Scoped:
    """Each class that derives from this directly has a stack of its own, in each thread."""

    _stack: ClassVar[ContextVar[tuple[Any, ...]]]

    def __init_subclass__(cls) -> None:
        if Scoped in cls.__bases__:
            cls._stack = ContextVar(cls.__name__, default=())

    def __enter__(self) -> Self:
        self._stack.set((*self._stack.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.set(self._stack.get()[:-1])

    @classmethod
    def _innermost(cls) -> Self | None:
        return next(reversed(cls._stack.get()), None)
