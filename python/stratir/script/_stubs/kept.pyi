"""TVM's intrinsics that Stratir reads and does not build."""

from typing import Any, Protocol

from stratir.script._stubs.kinds import DType, Operand, Value

class _Kept(Protocol):
    def __call__(self, *operands: object, dtype: DType = ...) -> Value:
        """An intrinsic of TVM's that parses and prints. A build refuses it."""

TVMBackendAllocWorkspace: _Kept
TVMBackendFreeWorkspace: _Kept
anylist_getitem: _Kept
anylist_resetitem: _Kept
anylist_setitem_call_cpacked: _Kept
anylist_setitem_call_packed: _Kept
call_cpacked: _Kept
call_cpacked_lowered: _Kept
call_llvm_intrin: _Kept
call_llvm_pure_intrin: _Kept
call_packed: _Kept
call_packed_lowered: _Kept
create_barriers: _Kept
end_profile_intrinsic: _Kept
handle_add_byte_offset: _Kept
isnullptr: _Kept
llvm_lookup_intrinsic_id: _Kept
lookup_param: _Kept
make_filled_simdgroup_matrix: _Kept
ptx_arrive_barrier: _Kept
ptx_arrive_barrier_expect_tx: _Kept
ptx_cp_async_barrier: _Kept
ptx_cp_async_bulk: _Kept
ptx_init_barrier_thread_count: _Kept
ptx_ldg32: _Kept
ptx_mma_sp: _Kept
ptx_wait_barrier: _Kept
simdgroup_load: _Kept
simdgroup_multiply_accumulate: _Kept
simdgroup_store: _Kept
start_profile_intrinsic: _Kept
tvm_bmma_sync: _Kept
tvm_call_cpacked: _Kept
tvm_call_cpacked_lowered: _Kept
tvm_call_packed: _Kept
tvm_call_packed_lowered: _Kept
tvm_check_return: _Kept
tvm_context_id: _Kept
tvm_global_barrier_kinit: _Kept
tvm_stack_alloca: _Kept
tvm_stack_make_array: _Kept
tvm_stack_make_shape: _Kept
tvm_static_handle: _Kept
tvm_struct_set: _Kept
tvm_thread_context: _Kept
tvm_throw_last_error: _Kept
tvm_tuple: _Kept
vscale: _Kept

# Groups of instructions for one kind of device.
cuda: Any
metal: Any
nvshmem: Any
ptx: Any
ptx_legacy: Any
webgpu: Any

def call_ffi_kernel(*operands: object, launch_params: object = ..., ret_ty: DType = ...) -> Value:
    """TVM's launch through its runtime. A build refuses it."""

def tvm_struct_get(arr: Operand, index: Operand, field: Operand, dtype: DType) -> Value:
    """A field of one of TVM's structures. A build refuses it."""
