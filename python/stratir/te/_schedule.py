"""From tensors to a function: as it stands, or under a classic schedule."""

from collections.abc import Mapping, Sequence
from typing import Any

from stratir._core import Buffer, PrimFunc, _create_function, _error, _Operation, _StageGraph, tensorize_marked_loops
from stratir.te import _intrinsics
from stratir.te._axes import IterVar, as_index
from stratir.te._tensor import Operation, ScanOp, Tensor


def _as_list(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]


def _node(subject: Any) -> _Operation:
    op = subject.op if isinstance(subject, Tensor | Stage) else subject
    if not isinstance(op, Operation):
        raise _error(f"expected a tensor or its operation, and got a value of type '{type(subject).__name__}'")
    return op._node


class Stage:
    """How one operation is computed. A call that is refused raises `ScheduleError`, and changes nothing."""

    def __init__(self, graph: _StageGraph, node: _Operation) -> None:
        self._graph = graph
        self._node = node

    def _apply(self, primitive: str, *arguments: object) -> Any:
        return self._graph.apply(self._node, primitive, *arguments)

    @property
    def op(self) -> Any:
        """The operation as it is now. `cache_write` and `rfactor` change its axes."""
        return Operation._of(self._apply("op"))

    @property
    def leaf_iter_vars(self) -> list[IterVar]:
        """The loops, outermost first."""
        return [IterVar._from_parts(parts) for parts in self._apply("leaves")]

    @property
    def scope(self) -> str:
        return str(self._apply("scope"))

    def split(
        self, parent: IterVar, factor: object = None, nparts: object = None, disable_predication: bool = False
    ) -> tuple[IterVar, IterVar]:
        """Make two loops of one: the inner has `factor` trips, or the outer has `nparts`."""
        if (factor is None) == (nparts is None):
            raise _error("split takes either factor or nparts")
        primitive, amount = ("split", factor) if nparts is None else ("split_into_parts", nparts)
        outer, inner = self._apply(primitive, parent, as_index(amount))
        return IterVar._from_parts(outer), IterVar._from_parts(inner)

    def fuse(self, *axes: IterVar) -> IterVar:
        return IterVar._from_parts(self._apply("fuse", *axes))

    def reorder(self, *axes: IterVar) -> None:
        self._apply("reorder", *axes)

    def tile(self, x_parent: IterVar, y_parent: IterVar, x_factor: object, y_factor: object) -> tuple[IterVar, ...]:
        """Split two loops, and give (x_outer, y_outer, x_inner, y_inner) in their new order."""
        return tuple(
            map(IterVar._from_parts, self._apply("tile", x_parent, y_parent, *map(as_index, (x_factor, y_factor))))
        )

    def bind(self, ivar: IterVar, thread_ivar: IterVar) -> None:
        if not isinstance(thread_ivar, IterVar) or not thread_ivar.thread_tag:
            raise _error("a loop is bound to an axis that te.thread_axis has made")
        self._apply("bind", ivar, thread_ivar.thread_tag, thread_ivar._parts())

    def vectorize(self, var: IterVar) -> None:
        self._apply("vectorize", var)

    def unroll(self, var: IterVar) -> None:
        self._apply("unroll", var)

    def parallel(self, var: IterVar) -> None:
        self._apply("parallel", var)

    def pragma(self, var: IterVar, pragma_type: str, pragma_value: object = None) -> None:
        """Annotate the loop with "pragma_" + `pragma_type`."""
        if pragma_type in ("unroll", "vectorize"):
            self._apply(pragma_type, var)
        else:
            self._apply("annotate", var, f"pragma_{pragma_type}", 1 if pragma_value is None else pragma_value)

    def compute_at(self, parent: "Stage", scope: IterVar) -> None:
        """In each trip of the loop `scope` of `parent`, compute just what that trip needs."""
        if isinstance(parent, Stage) and isinstance(parent.op, ScanOp) and scope.var.same_as(parent.op.scan_axis.var):
            # What depends on a state runs once in each step anyway, and the rest runs before the scan.
            self.compute_root()
        else:
            self._apply("compute_at", _node(parent), scope)

    def compute_inline(self) -> None:
        self._apply("compute_inline")

    def compute_root(self) -> None:
        self._apply("compute_root")

    def set_scope(self, scope: str) -> None:
        self._apply("set_scope", scope)

    def set_store_predicate(self, predicate: object) -> None:
        """Store only where `predicate` holds. It may use the variables of thread axes."""
        self._apply("set_store_predicate", predicate)

    def storage_align(self, axis: IterVar, factor: int, offset: int) -> None:
        """Pad the buffer until the stride of `axis` is `offset` modulo `factor`."""
        self._apply("storage_align", axis, factor, offset)

    def tensorize(self, var: IterVar, tensor_intrin: object) -> None:
        """Replace this loop and those inside it by what `tvm.te.decl_tensor_intrin` of `stratir.compat` has made."""
        if not isinstance(tensor_intrin, _intrinsics.StageIntrinsic):
            raise _error(f"tensorize takes what decl_tensor_intrin gives, and got a {type(tensor_intrin).__name__}")
        self._apply("annotate", var, _intrinsics.MARK, _intrinsics.position_of(tensor_intrin))

    def double_buffer(self) -> None:
        """Keep two copies, and fill one for the next trip of the loop while the other is read."""
        self._apply("double_buffer")

    def prefetch(self, tensor: Tensor, var: IterVar, offset: object) -> None:
        """Take TVM's hint that `tensor` is read `offset` trips of the loop `var` ahead. It changes no code."""
        if not isinstance(tensor, Tensor) or tensor not in self.op.input_tensors:
            raise _error(f"'{self.op.name}' does not read {tensor!r}, so it has nothing to prefetch")
        self._apply("position", var)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stage) and self._graph is other._graph and self.op == other.op

    same_as = __eq__

    def __hash__(self) -> int:
        return id(self._graph)

    def __repr__(self) -> str:
        return f"Stage({self.op.name})"


class Schedule:
    """A stage for each operation. Index it with a tensor or an operation."""

    def __init__(self, ops: Any) -> None:
        nodes = [_node(op) for op in _as_list(ops)]
        self._graph = _StageGraph(nodes)
        self.outputs = [Operation._of(node) for node in nodes]

    def __getitem__(self, key: Tensor | Operation) -> Stage:
        stage = Stage(self._graph, _node(key))
        stage._apply("op")
        return stage

    @property
    def stages(self) -> list[Stage]:
        return [Stage(self._graph, node) for node in self._graph.origins()]

    def normalize(self) -> "Schedule":
        return self

    def cache_read(self, tensor: Tensor, scope: str, readers: Any) -> Any:
        """Make `readers` read a copy of `tensor` in `scope`, and give the copy."""
        nodes = [_node(reader) for reader in _as_list(readers)]
        return Operation._of(self[tensor]._apply("cache_read", tensor, scope, nodes))._outputs()

    def cache_write(self, tensor: Any, scope: str) -> Any:
        """Compute into a new tensor in `scope`, and give that. The old stage is left to copy it."""
        cache = Operation._of(self[_as_list(tensor)[0]]._apply("cache_write", scope))
        return (
            [cache.output(index) for index in range(cache.num_outputs)]
            if isinstance(tensor, list | tuple)
            else cache.output(getattr(tensor, "value_index", 0))
        )

    def rfactor(self, tensor: Tensor, axis: IterVar, factor_axis: int = 0) -> Any:
        """Give a new tensor that has a partial result for each value of `axis`. The old stage combines them."""
        return Operation._of(self[tensor]._apply("rfactor", axis, factor_axis))._outputs()

    def _lower(self, arguments: Sequence[Any], binds: Mapping[Tensor, Buffer] | None = None) -> PrimFunc:
        function = self._graph.lower(_parameters(arguments, binds or {}))
        return tensorize_marked_loops(function, _intrinsics.used) if _intrinsics.used else function


def _parameters(arguments: Sequence[Any], binds: Mapping[Tensor, Buffer]) -> list[Any]:
    if not isinstance(arguments, list | tuple):
        raise _error("the arguments must be a list of tensors and variables")
    tensors = {buffer: tensor for tensor, buffer in binds.items()}
    items = (tensors.get(item, item) if isinstance(item, Buffer) else item for item in arguments)
    return [(item, binds.get(item)) if isinstance(item, Tensor) else item for item in items]


def create_schedule(ops: Any) -> Schedule:
    """A classic schedule of one output operation, or of a list of them."""
    return Schedule(ops)


def create_prim_func(ops: Sequence[Any], *, schedule: Schedule | None = None) -> PrimFunc:
    """The function that takes the tensors and variables in `ops`, and computes those that are not placeholders.

    It has a block for each operation, for `stratir.Schedule`. With a classic `schedule`, it has that schedule's loops.
    """
    return schedule._lower(ops) if schedule else _create_function(_parameters(ops, {}))
