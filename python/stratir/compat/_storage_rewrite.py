"""StorageRewrite: Stratir's reuse of storage, left in the shape that walks written for TVM expect."""

import math
from typing import Any

from stratir import passes
from stratir._core import Buffer, PrimFunc, Var, _fields, _lift_allocations, _make
from stratir.compat._functors import ir_transform, post_order_visit
from stratir.compat._nodes import CLASSES
from stratir.te._operations import is_constant


def _allocated(function: PrimFunc) -> set[Buffer]:
    buffers: set[Buffer] = set()

    def note(node: Any) -> None:
        if isinstance(node, CLASSES["Allocate"]):
            buffers.add(node.buffer)

    post_order_visit(function.body, note)
    return buffers


def _without_unused(function: PrimFunc) -> Any:
    named: set[Var] = set()

    def note(node: Any) -> None:
        fields = _fields(node)
        parts = [node, fields.get("subject")]
        if fields["kind"] == "Block":
            regions = (*node.reads, *node.writes, *(match.source for match in node.match_buffers))
            parts += [region.buffer for region in regions]
        elif fields["kind"] != "Allocate":
            parts.append(fields.get("buffer"))
        named.update(
            part.data if isinstance(part, Buffer) else part for part in parts if isinstance(part, Buffer | Var)
        )

    def drop(node: Any) -> Any:
        return None if node.buffer.data in named else node.body

    post_order_visit(function.body, note)
    return _make("Function", like=function, body=ir_transform(function.body, None, drop, ["Allocate"]))


def _covers(view: Buffer, storage: Buffer) -> bool:
    is_dense = not view.strides and view.elem_offset == 0 and all(map(is_constant, (*view.shape, *storage.shape)))
    if not (is_dense and view.data.same_as(storage.data) and view.dtype == storage.dtype):
        return False
    return math.prod(map(int, view.shape)) == math.prod(map(int, storage.shape))


def rewrite_storage(function: PrimFunc, target: Any) -> Any:
    """Where the first buffer in a new storage covers it, that buffer is the allocation."""
    function = _without_unused(function)
    reused = _lift_allocations(passes.reuse_storage(function, target))
    storages = _allocated(reused) - _allocated(function)

    def fold(node: Any) -> Any:
        first = node.body
        if node.buffer in storages and isinstance(first, CLASSES["DeclBuffer"]) and _covers(first.buffer, node.buffer):
            return _make("Sequence", items=[_make("Allocate", buffer=first.buffer), first.body])
        return None

    return _make("Function", like=reused, body=ir_transform(reused.body, None, fold, ["Allocate"]))
