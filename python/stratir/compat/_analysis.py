"""tvm.tir.analysis"""

from typing import Any

from stratir import _core, passes
from stratir._core import Buffer, IRModule, PrimFunc, Stmt, Var
from stratir._errors import Error
from stratir.compat._functors import post_order_visit
from stratir.compat._ir import structural_equal
from stratir.compat._views import view

__all__ = ["detect_buffer_access_lca", "expr_deep_equal", "undefined_vars", "verify_gpu_code", "verify_well_formed"]


def verify_gpu_code(func: PrimFunc, constraints: dict[str, Any]) -> bool:
    return not passes.find_violations(func, None, **{name: int(limit) for name, limit in constraints.items()})


def detect_buffer_access_lca(func: PrimFunc) -> dict[Buffer, Stmt | None]:
    return passes.find_common_ancestors(func)


def expr_deep_equal(lhs: Any, rhs: Any) -> bool:
    return structural_equal(lhs, rhs)


def verify_well_formed(obj: PrimFunc | IRModule, assert_mode: bool = True) -> bool:
    try:
        _core.verify_module(obj if isinstance(obj, IRModule) else IRModule({"main": obj}))
    except Error:
        if assert_mode:
            raise
        return False
    return True


def undefined_vars(node: Any, defs: list[Var] | None = None) -> list[Var]:
    used: list[Var] = []
    defined = set(defs or ())

    def note(part: Any) -> None:
        names, fields = view(part)
        if isinstance(part, Var):
            used.append(part)
        elif names in ("BufferLoad", "BufferStore"):
            used.append(fields["buffer"].data)
        defined.update(fields[name] for name in ("var", "buffer_var") if name in fields)
        defined.update(axis.var for axis in fields.get("iter_vars", ()))
        defined.update(buffer.data for buffer in fields.get("alloc_buffers", ()))
        defined.update(match.buffer.data for match in fields.get("match_buffers", ()))

    post_order_visit(node, note)
    return [variable for variable in dict.fromkeys(used) if variable not in defined]
