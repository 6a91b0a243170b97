"""tvm.tir.stmt_functor: walks that call back into Python."""

from collections.abc import Callable, Sequence
from typing import Any

from stratir._core import Expr, PrimFunc, Stmt, _fields, _make, _renew_definitions, _substitute, _transform
from stratir.compat._pass_infra import bare_name
from stratir.compat._views import view

__all__ = ["ir_transform", "post_order_visit", "pre_order_visit", "renew_defs", "substitute"]

Node = Stmt | Expr
_ERA_NAMES = {"SBlock": "Block", "SBlockRealize": "BlockRealize"}


def post_order_visit(stmt: Node, fvisit: Callable[[Any], object]) -> None:
    """Each node is visited once, even if it stands in several places."""
    seen: dict[int, list[Node]] = {}

    def visit(node: Any) -> None:
        alike = seen.setdefault(hash(node), [])
        if any(node.same_as(other) for other in alike):
            return
        alike.append(node)
        if isinstance(node, Stmt) and _fields(node)["kind"] in ("Barrier", "Allreduce"):
            fvisit(view(node)[1]["value"])
        fvisit(node)

    _transform(stmt, None, visit)


def pre_order_visit(stmt: Node, fvisit: Callable[[Any], object]) -> None:
    """The children of a node are visited if `fvisit` gives true for it."""
    _transform(stmt, lambda node: None if fvisit(node) else node, None)


def ir_transform(stmt: Node, preorder: Any, postorder: Any, only_enable: Sequence[str] | None = None) -> Any:
    """A callback gives a node to put in place of the one it is shown, or None to go on."""
    wanted = {_ERA_NAMES.get(bare_name(name), bare_name(name)) for name in only_enable or ()}

    def filtered(callback: Any) -> Any:
        if callback is None or only_enable is None:
            return callback
        return lambda node: None if wanted.isdisjoint(view(node)[0].split()) else callback(node)

    return _transform(stmt, filtered(preorder), filtered(postorder))


def substitute(node: Node, vmap: dict[Any, Any]) -> Any:
    return _substitute(node, dict(vmap))


def renew_defs(func: PrimFunc) -> Any:
    return _make("Function", like=func, body=_renew_definitions(func.body))
