"""Tensors, and the operations that define them."""

import operator
from collections.abc import Callable
from typing import Any

from stratir._core import Buffer, Expr, _error, _Operation
from stratir.te._axes import IterVar


class Operation:
    """A placeholder, a compute, an extern or a scan. Two objects for one operation are equal."""

    def __init__(self, node: _Operation) -> None:
        fields = node.fields()
        self._node = node
        self._fields = fields
        self.name: str = fields["name"]
        self.tag: str = fields["tag"]
        self.attrs: dict[str, Any] = fields["attrs"]
        self.num_outputs: int = fields["outputs"]

    @staticmethod
    def _of(node: _Operation) -> "Operation":
        return (PlaceholderOp, ComputeOp, ExternOp, ScanOp)[node.kind()](node)

    def output(self, index: int) -> "Tensor":
        return Tensor(self, index)

    def _outputs(self) -> Any:
        """The one output, or a tuple of several."""
        outputs = tuple(self.output(index) for index in range(self.num_outputs))
        return outputs[0] if len(outputs) == 1 else outputs

    @property
    def input_tensors(self) -> list["Tensor"]:
        return [Operation._of(node).output(index) for node, index in self._node.inputs()]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Operation) and self._node.address() == other._node.address()

    same_as = __eq__

    def __hash__(self) -> int:
        return self._node.address()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"


class PlaceholderOp(Operation):
    pass


class ComputeOp(Operation):
    def __init__(self, node: _Operation) -> None:
        super().__init__(node)
        self.axis = [IterVar._from_parts(parts) for parts in self._fields["axes"]]
        self.reduce_axis = [IterVar._from_parts(parts) for parts in self._fields["reduce_axes"]]
        self.body: list[Expr] = self._fields["values"]


class ExternOp(Operation):
    def __init__(self, node: _Operation) -> None:
        super().__init__(node)
        self.body = self._fields["body"]


class ScanOp(Operation):
    def __init__(self, node: _Operation) -> None:
        super().__init__(node)
        self.scan_axis = IterVar._from_parts(self._fields["time"])
        self.init, self.update, self.state_placeholder = (self.input_tensors[part::3] for part in range(3))


class Tensor:
    """An output of an operation. Index it to read an element. Arithmetic on whole tensors broadcasts."""

    __array_ufunc__ = None
    __iter__ = None

    def __init__(self, op: Operation, value_index: int) -> None:
        self.op = op
        self.value_index = value_index
        self._handle = op._node.handle(value_index)
        self.name = self._handle.name
        self.dtype = self._handle.dtype
        self.shape = self._handle.shape
        self.ndim = len(self.shape)

    def __call__(self, *indices: object) -> Expr:
        return self._handle[indices]

    def __getitem__(self, key: object) -> Any:
        indices = tuple(key) if isinstance(key, tuple | list) else (key,)
        return TensorSlice(self, indices) if len(indices) < self.ndim else self(*indices)

    def _as_expr(self) -> Expr | None:
        return self() if self.ndim == 0 else None

    def _as_buffer(self) -> Buffer:
        return self._handle

    def astype(self, dtype: object) -> "Tensor":
        return _elementwise(lambda value: value.astype(dtype), "T_cast", self)  # type: ignore[no-any-return]

    def __neg__(self) -> Any:
        return _elementwise(operator.neg, "T_negative", self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and (self.op, self.value_index) == (other.op, other.value_index)

    same_as = __eq__

    def __hash__(self) -> int:
        return hash((self.op, self.value_index))

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, op.name={self.op.name})"


class TensorSlice:
    """`A[i]`, on the way to `A[i][j]`."""

    __iter__ = None

    def __init__(self, tensor: Tensor, indices: tuple[object, ...]) -> None:
        self.tensor = tensor
        self.indices = indices
        self.dtype = tensor.dtype

    def __getitem__(self, key: object) -> Any:
        return self.tensor[self.indices + (key if isinstance(key, tuple) else (key,))]

    def _as_expr(self) -> Expr:
        raise _error(f"'{self.tensor.name}' has {self.tensor.ndim} axes, and is given {len(self.indices)} indices")


def _elementwise(function: Callable[..., Any], name: str, *operands: Any) -> Any:
    from stratir.te._operations import elementwise

    # Beside an expression, a tensor of no axes is its one element.
    if any(isinstance(operand, Expr) for operand in operands) and not any(getattr(x, "ndim", 0) for x in operands):
        return function(*(operand() if isinstance(operand, Tensor) else operand for operand in operands))
    return elementwise(function, name, *operands)


def _define_operator(method: str, name: str) -> None:
    function = getattr(operator, method)
    setattr(Tensor, f"__{method}__", lambda self, other: _elementwise(function, name, self, other))
    setattr(Tensor, f"__r{method}__", lambda self, other: _elementwise(function, name, other, self))


_define_operator("add", "T_add")
_define_operator("sub", "T_subtract")
_define_operator("mul", "T_multiply")
_define_operator("truediv", "T_divide")
_define_operator("floordiv", "T_floor_divide")
_define_operator("mod", "T_floor_mod")
