"""What threads do together, and calls of what lies outside the program."""

from collections.abc import Callable, Sequence
from typing import Any

from stratir.script._stubs.kinds import DType, Operand, Value

def tvm_storage_sync(storage_scope: str, is_load: bool = ..., num_blocks: Operand = ..., dtype: DType = ...) -> Value:
    """A barrier for "shared" or "warp" memory. The compiler adds those that are needed."""

def comm_reducer(combiner: Callable[..., object], identity: Sequence[Operand]) -> Any:
    """How `tvm_thread_allreduce` combines values, and the identity of that."""

def tvm_thread_allreduce(count: Operand, *operands: Operand, dtype: DType = ...) -> Value:
    """Reduce `count` values across threads. The values, a condition, the results and the threads follow."""

def tvm_thread_invariant(x: Operand, /, *, dtype: DType = ...) -> Value:
    """A value, with the promise that all threads have the same."""

def tvm_warp_activemask(*, dtype: DType = ...) -> Value:
    """A bit for each thread of the warp that is active."""

def tvm_warp_shuffle(
    mask: Operand, value: Operand, lane: Operand, width: Operand, warp_size: Operand, /, *, dtype: DType = ...
) -> Value:
    """The value that the thread `lane` of the warp holds."""

def tvm_warp_shuffle_up(
    mask: Operand, value: Operand, offset: Operand, width: Operand, warp_size: Operand, /, *, dtype: DType = ...
) -> Value:
    """The value of the thread `offset` lanes below."""

def tvm_warp_shuffle_down(
    mask: Operand, value: Operand, offset: Operand, width: Operand, warp_size: Operand, /, *, dtype: DType = ...
) -> Value:
    """The value of the thread `offset` lanes above."""

def tvm_warp_shuffle_xor(
    mask: Operand, value: Operand, bits: Operand, width: Operand, warp_size: Operand, /, *, dtype: DType = ...
) -> Value:
    """The value of the thread whose lane differs by `bits`."""

def atomic_add(element: Operand, value: Operand, /, *, dtype: DType = ...) -> Value:
    """Add to an element atomically, and give its old value."""

def atomic_min(element: Operand, value: Operand, /, *, dtype: DType = ...) -> Value:
    """Lower an element to a value atomically, and give its old value."""

def atomic_max(element: Operand, value: Operand, /, *, dtype: DType = ...) -> Value:
    """Raise an element to a value atomically, and give its old value."""

def atomic_exchange(element: Operand, value: Operand, /, *, dtype: DType = ...) -> Value:
    """Replace an element atomically, and give its old value."""

def atomic_compare_exchange(element: Operand, expected: Operand, value: Operand, /, *, dtype: DType = ...) -> Value:
    """Replace an element if it is `expected`, and give its old value."""

def async_copy(load: Operand, /, *, dtype: DType = ...) -> Value:
    """Mark a load that is stored to shared memory as a copy that may be in flight until `ptx_wait_group`."""

def warp_mma(a: Operand, b: Operand, c: Operand, saturate: Operand, /, *, dtype: DType = ...) -> Value:
    """a * b + c on tensor cores, where each thread of the warp holds its lanes of the matrices."""

def warp_load_matrix(row: Operand, count: Operand, transpose: Operand, /, *, dtype: DType = ...) -> Value:
    """Load `count` matrices of 8 rows from shared memory. Each thread names one row."""

def ptx_cp_async(*operands: object, dtype: DType = ...) -> Value:
    """Start a copy from global to shared memory."""

def ptx_commit_group(dtype: DType = ...) -> Value:
    """Close a group of asynchronous copies."""

def ptx_wait_group(num: Operand = ..., dtype: DType = ...) -> Value:
    """Wait until no more than so many groups of copies are in flight."""

def tvm_fill_fragment(*operands: object, dtype: DType = ...) -> Value:
    """Set every element of a WMMA fragment."""

def tvm_load_matrix_sync(*operands: object, dtype: DType = ...) -> Value:
    """Load a WMMA fragment."""

def tvm_store_matrix_sync(*operands: object, dtype: DType = ...) -> Value:
    """Store a WMMA fragment."""

def tvm_mma_sync(*operands: object, dtype: DType = ...) -> Value:
    """Multiply WMMA fragments, and add."""

def ptx_mma(*operands: object, dtype: DType = ...) -> Value:
    """PTX's `mma`, on buffers of each thread's lanes."""

def ptx_ldmatrix(*operands: object, dtype: DType = ...) -> Value:
    """PTX's `ldmatrix`."""

def mma_fill(*operands: object, dtype: DType = ...) -> Value:
    """Zero the accumulator of a `ptx_mma`."""

def mma_store(*operands: object, dtype: DType = ...) -> Value:
    """Store the accumulator of a `ptx_mma`."""

def call_extern(*operands: object, dtype: DType = ...) -> Value:
    """`T.call_extern(dtype, name, *arguments)`: call a function of the target's language or of the process."""

def call_pure_extern(*operands: object, dtype: DType = ...) -> Value:
    """As `call_extern`, for a function without effects."""

def call_intrin(*operands: object, dtype: DType = ...) -> Value:
    """`T.call_intrin(dtype, name, *arguments)`: call an intrinsic by TVM's name for it."""

def Call(first: object, second: object, third: object = ..., ret_ty: DType = ...) -> Value:
    """A call, as TVM prints its node."""

def launch_kernel(*operands: object) -> Value:
    """Launch a kernel by its name, as lowered host code does."""
