"""tvm.tir.ir_builder: statements from Python's `with` blocks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from stratir._core import Buffer, Expr, Stmt, Var, _as_expr, _error, _make
from stratir.compat._nodes import CLASSES
from stratir.compat._operators import decl_buffer
from stratir.compat._values import ForKind
from stratir.script import T
from stratir.te._axes import as_index

__all__ = ["BufferVar", "IRBuilder", "create"]

_LOOP_KINDS = {
    "serial": ForKind.SERIAL,
    "parallel": ForKind.PARALLEL,
    "vectorize": ForKind.VECTORIZED,
    "unroll": ForKind.UNROLLED,
}
# A bare pointer has no size, and the compiler may assume that an index lies within its buffer.
_UNKNOWN_SIZE = 2**31 - 1


class BufferVar:
    """Reads a buffer when it is indexed, and emits a store when an element is assigned."""

    __iter__ = None

    def __init__(self, builder: "IRBuilder", buffer: Buffer) -> None:
        self._builder = builder
        self._buffer = buffer
        self.dtype = buffer.dtype

    def asobject(self) -> Buffer:
        return self._buffer

    _as_buffer = asobject

    def _as_expr(self) -> Var:
        return self._buffer.data

    def _indices(self, key: Any) -> list[Any]:
        """One index into a buffer of several axes counts its elements row by row."""
        indices = list(key) if isinstance(key, list | tuple) else [key]
        shape = self._buffer.shape
        if len(indices) != 1 or len(shape) == 1:
            return indices
        for extent in reversed(shape[1:]):
            indices[:1] = [indices[0] // extent, indices[0] % extent]
        return indices if shape else []

    def __getitem__(self, key: Any) -> Expr:
        return self._buffer[self._indices(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._builder.emit(_make("Store", buffer=self._buffer, indices=self._indices(key), value=value))


class IRBuilder:
    def __init__(self) -> None:
        # An item is a statement, or a function that wraps the rest of its scope.
        self._scopes: list[list[Any]] = [[]]
        self._unnamed_loops = 0

    def emit(self, stmt: Stmt | Expr | Callable[[Stmt], Stmt]) -> None:
        self._scopes[-1].append(stmt if callable(stmt) else _make("Sequence", items=[stmt]))

    def _close_scope(self) -> Stmt:
        reversed_items: list[Stmt] = []
        for item in reversed(self._scopes.pop()):
            if callable(item):
                reversed_items = [item(_make("Sequence", items=reversed_items[::-1]))]
            else:
                reversed_items.append(item)
        closed: Stmt = _make("Sequence", items=reversed_items[::-1])
        return closed

    @contextmanager
    def _scope(self, wrap: Callable[[Stmt], Stmt], value: Any = None) -> Iterator[Any]:
        self._scopes.append([])
        yield value
        self.emit(wrap(self._close_scope()))

    def new_scope(self) -> Any:
        return self._scope(lambda body: body)

    def scope_attr(self, node: Any, attr_key: str, value: Any) -> None:
        # Made at once with no body, so that a mistake shows this line.
        CLASSES["AttrStmt"](node, attr_key, value, [])
        self.emit(lambda body: CLASSES["AttrStmt"](node, attr_key, value, body))

    def for_range(
        self, begin: Any, end: Any, name: str = "i", dtype: Any = None, kind: str = "serial", for_type: str = ""
    ) -> Any:
        if (for_type or kind) not in _LOOP_KINDS:
            raise _error(f"'{for_type or kind}' is no kind of loop", f"the kinds are {', '.join(_LOOP_KINDS)}")
        if name == "i":
            name = "ijk"[self._unnamed_loops] if self._unnamed_loops < 3 else f"i_{self._unnamed_loops - 3}"
            self._unnamed_loops += 1
        extent = as_index(end) - as_index(begin)
        variable = Var(name, dtype or extent.dtype)
        loop_kind = _LOOP_KINDS[for_type or kind]
        return self._scope(lambda body: CLASSES["For"](variable, begin, extent, loop_kind, body), variable)

    def while_loop(self, condition: Any) -> Any:
        return self._scope(lambda body: _make("While", condition=condition, body=body))

    def if_scope(self, cond: Any) -> Any:
        return self._scope(lambda body: _make("If", condition=cond, then_body=body))

    def else_scope(self) -> Any:
        previous = self._scopes[-1][-1] if self._scopes[-1] else None
        if not isinstance(previous, CLASSES["IfThenElse"]) or previous.else_case is not None:
            raise _error("else_scope must come right after an if_scope")
        self._scopes[-1].pop()
        return self._scope(
            lambda body: _make("If", condition=previous.condition, then_body=previous.then_case, else_body=body)
        )

    def let(self, var_name: str, value: Any) -> Var:
        variable = Var(var_name, _as_expr(value).dtype)
        self.emit(_make("Let", var=variable, value=value))
        return variable

    def allocate(self, dtype: Any, shape: Any, name: str = "buf", scope: str | None = "") -> BufferVar:
        buffer = decl_buffer(shape, dtype, name, scope=scope or "")
        self.emit(_make("Allocate", buffer=buffer))
        return BufferVar(self, buffer)

    def pointer(self, content_type: Any, name: str = "ptr", scope: str = "") -> BufferVar:
        return BufferVar(self, decl_buffer(_UNKNOWN_SIZE, content_type, name, scope=scope))

    def buffer_ptr(self, buf: Buffer | BufferVar) -> BufferVar:
        if not isinstance(buf, Buffer | BufferVar):
            raise _error(f"buffer_ptr takes a buffer, not a {type(buf).__name__}")
        return BufferVar(self, buf) if isinstance(buf, Buffer) else buf

    def likely(self, expr: Any) -> Any:
        return T.likely(expr)

    def get(self) -> Stmt:
        if len(self._scopes) != 1:
            raise _error("get() is called once, after all the `with` blocks have ended")
        return self._close_scope()


def create() -> IRBuilder:
    return IRBuilder()
