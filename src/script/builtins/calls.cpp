#include "script/builtins/call.h"

/// Calls of what lies outside the program, and TVM's intrinsics that are only kept.
namespace stratir::script {
namespace {

using ir::Intrinsic;

constexpr std::pair<std::string_view, Intrinsic> cuda_atomics[] = {
    {"atomicAdd", Intrinsic::atomic_add},
    {"atomicMin", Intrinsic::atomic_min},
    {"atomicMax", Intrinsic::atomic_max},
    {"atomicExch", Intrinsic::atomic_exchange},
    {"atomicCAS", Intrinsic::atomic_compare_exchange},
};

/// Each of these takes the dtype of its result first, or as `dtype=`.
constexpr const char* typed_intrinsics[] = {
    "call_llvm_intrin", "call_llvm_pure_intrin", "ptx_cp_async_bulk", "ptx_ldg32", "ptx_mma_sp",
};
constexpr const char* integer_intrinsics[] = {
    "TVMBackendFreeWorkspace",
    "anylist_resetitem",
    "anylist_setitem_call_cpacked",
    "anylist_setitem_call_packed",
    "call_cpacked",
    "call_cpacked_lowered",
    "call_packed",
    "call_packed_lowered",
    "llvm_lookup_intrinsic_id",
    "tvm_call_cpacked",
    "tvm_call_cpacked_lowered",
    "tvm_call_packed",
    "tvm_call_packed_lowered",
    "tvm_check_return",
    "tvm_struct_set",
    "vscale",
};
constexpr const char* pointer_intrinsics[] = {
    "TVMBackendAllocWorkspace",
    "anylist_getitem",
    "create_barriers",
    "end_profile_intrinsic",
    "handle_add_byte_offset",
    "lookup_param",
    "make_filled_simdgroup_matrix",
    "ptx_arrive_barrier",
    "ptx_arrive_barrier_expect_tx",
    "ptx_cp_async_barrier",
    "ptx_init_barrier_thread_count",
    "ptx_wait_barrier",
    "simdgroup_load",
    "simdgroup_multiply_accumulate",
    "simdgroup_store",
    "start_profile_intrinsic",
    "tvm_bmma_sync",
    "tvm_context_id",
    "tvm_global_barrier_kinit",
    "tvm_stack_alloca",
    "tvm_stack_make_array",
    "tvm_stack_make_shape",
    "tvm_static_handle",
    "tvm_thread_context",
    "tvm_throw_last_error",
    "tvm_tuple",
};

ir::Expr kept(const Call& call, std::string_view name, DType dtype) {
  return ir::Expr(ir::Call{dtype, Intrinsic::unsupported, call.operands(), std::string(name)}, call.span);
}

std::string_view bare_name(const Call& call) { return std::string_view(call.name()).substr(2); }

std::string take_name(Call& call) {
  if (call.rest.empty()) throw Error(cat(call.name(), " needs the name of what it calls"));
  std::string name = to_text(call.rest[0]);
  call.rest.erase(call.rest.begin());
  return name;
}

Object call_extern(Call& call) {
  const DType dtype = call.take_dtype();
  std::string name = take_name(call);
  ir::Exprs operands = call.operands();
  for (const auto& [spelling, atomic] : cuda_atomics) {
    if (spelling != name || std::ssize(operands) != ir::info_of(atomic).arity || !operands[0].as<ir::Address>())
      continue;
    return ir::call(atomic, std::move(operands), call.span);
  }
  return ir::Expr(ir::Call{dtype, call.detail<Intrinsic>(), std::move(operands), std::move(name)}, call.span);
}

Object launch_kernel(Call& call) {
  std::string name = take_name(call);
  return ir::Expr(ir::Call{dtypes::none, Intrinsic::launch, call.operands(), std::move(name)}, call.span);
}

/// What TVM's operator of that name is here: a builtin, or a call that is only kept.
Object by_operator_name(Call& call, DType dtype, std::string name) {
  for (const std::string_view prefix : {"tir.", "tirx."}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  const Builtin* builtin = find_builtin("T." + name);
  const bool is_statement = name == "tvm_storage_sync" || name == "tvm_thread_allreduce" || name == "ret";
  const bool is_expanded = name.starts_with("q_multiply_shift") || name.starts_with("shift_") ||
                           name.starts_with("bitwise_") || name == "if_then_else" || name == "fabs" ||
                           name == "address_of" || name == "type_annotation";
  if (!builtin || name == "call_intrin" || !(ir::find_intrinsic(name) || is_statement || is_expanded))
    return kept(call, name, dtype);
  Arguments arguments{call.rest};
  if (builtin->signature.find("dtype") != std::string_view::npos)
    arguments.named.emplace_back("dtype", make_text(dtype.name()));
  return call_builtin(call.interpreter, {builtin, call.native.dialect}, std::move(arguments), call.span);
}

Object call_intrin(Call& call) {
  const DType dtype = call.take_dtype();
  std::string name = take_name(call);
  return by_operator_name(call, dtype, std::move(name));
}

/// `T.Call(dtype, op, args)`, or in TVM 0.27 `T.Call(op, args, ret_ty=dtype)`.
Object call_node(Call& call) {
  const bool has_dtype = call.has("third");
  call.rest = to_list(call[has_dtype ? "third" : "second"]);
  return by_operator_name(call, call.dtype(has_dtype ? "first" : "ret_ty", dtypes::none),
                          to_text(call[has_dtype ? "second" : "first"]));
}

Object typed_intrinsic(Call& call) {
  const DType dtype = call.take_dtype();
  return kept(call, bare_name(call), dtype);
}

/// The buffers say what these work on, so the dtype that TVM takes first, or as `dtype=`, means nothing.
Object fragment_call(Call& call) {
  const auto intrinsic = call.detail<Intrinsic>();
  const ir::IntrinsicInfo& info = ir::info_of(intrinsic);
  const size_t arity = intrinsic == Intrinsic::ptx_mma ? 13 : static_cast<size_t>(info.arity);
  if (intrinsic >= Intrinsic::ptx_mma && !call.has("dtype") && call.rest.size() > arity)
    static_cast<void>(call.take_dtype());
  // One more names an operation on single bits.
  if (intrinsic == Intrinsic::ptx_mma && call.rest.size() > arity) return kept(call, info.name, dtypes::handle);
  if (call.rest.size() != arity)
    throw Error(cat(call.name(), " takes ", arity, " operands, and got ", call.rest.size()));
  return ir::Expr(ir::Call{dtypes::handle, intrinsic, call.operands()}, call.span);
}

Object struct_get(Call& call) {
  call.rest = {call["arr"], call["index"], call["field"]};
  return kept(call, bare_name(call), to_dtype(call["dtype"]));
}

}  // namespace

void add_calls(Table& table) {
  table.add("T.call_extern", "* dtype?", call_extern, Intrinsic::call_extern);
  table.add("T.call_pure_extern", "* dtype?", call_extern, Intrinsic::call_pure_extern);
  table.add("T.launch_kernel", "*", launch_kernel);
  table.add("T.call_intrin", "* dtype?", call_intrin);
  table.add("T.Call", "first second third? ret_ty?", call_node);
  for (const char* name : typed_intrinsics) table.add(cat("T.", name), "* dtype?", typed_intrinsic);
  for (const char* name : integer_intrinsics) {
    table.add(cat("T.", name), "* dtype?",
              [](Call& call) -> Object { return kept(call, bare_name(call), call.dtype("dtype", dtypes::i32)); });
  }
  for (const char* name : pointer_intrinsics) {
    table.add(cat("T.", name), "* dtype?",
              [](Call& call) -> Object { return kept(call, bare_name(call), call.dtype("dtype", dtypes::handle)); });
  }
  for (auto at = static_cast<int>(Intrinsic::fill_fragment); at <= static_cast<int>(Intrinsic::mma_store); ++at)
    table.add(cat("T.", ir::info_of(static_cast<Intrinsic>(at)).name), "* dtype?", fragment_call, at);
  table.add("T.ptx_legacy.mma", "* dtype?", fragment_call, Intrinsic::ptx_mma);
  table.add("T.ptx_legacy.ldmatrix", "* dtype?", fragment_call, Intrinsic::ptx_ldmatrix);
  table.add("T.cuda.mma_fill_legacy", "* dtype?", fragment_call, Intrinsic::mma_fill);
  table.add("T.cuda.mma_store_legacy", "* dtype?", fragment_call, Intrinsic::mma_store);
  table.add("T.call_ffi_kernel", "* launch_params? ret_ty?",
            [](Call& call) -> Object { return kept(call, bare_name(call), call.dtype("ret_ty", dtypes::i32)); });
  table.add("T.isnullptr", "* dtype?",
            [](Call& call) -> Object { return kept(call, bare_name(call), dtypes::boolean); });
  table.add("T.tvm_struct_get", "arr index field dtype", struct_get);
}

}  // namespace stratir::script
