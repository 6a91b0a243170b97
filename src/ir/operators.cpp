#include "ir/operators.h"

#include <cstddef>

namespace stratir::ir {
namespace {

using Group = IntrinsicInfo::Group;

constexpr std::string_view symbols[] = {"+", "-",  "*",  "/",  "truncmod", "//", "%",  "min", "max", "&",   "|",
                                        "^", "<<", ">>", "==", "!=",       "<",  "<=", ">",   ">=",  "and", "or"};
static_assert(std::size(symbols) == static_cast<size_t>(BinaryOp::logical_or) + 1);

constexpr IntrinsicInfo intrinsics[] = {
    {Intrinsic::exp, "exp", 1, Group::float_math, false},
    {Intrinsic::exp2, "exp2", 1, Group::float_math, false},
    {Intrinsic::exp10, "exp10", 1, Group::float_math, false},
    {Intrinsic::log, "log", 1, Group::float_math, false},
    {Intrinsic::log2, "log2", 1, Group::float_math, false},
    {Intrinsic::log10, "log10", 1, Group::float_math, false},
    {Intrinsic::log1p, "log1p", 1, Group::float_math, false},
    {Intrinsic::sqrt, "sqrt", 1, Group::float_math, false},
    {Intrinsic::rsqrt, "rsqrt", 1, Group::float_math, false},
    {Intrinsic::sin, "sin", 1, Group::float_math, false},
    {Intrinsic::cos, "cos", 1, Group::float_math, false},
    {Intrinsic::tan, "tan", 1, Group::float_math, false},
    {Intrinsic::asin, "asin", 1, Group::float_math, false},
    {Intrinsic::acos, "acos", 1, Group::float_math, false},
    {Intrinsic::atan, "atan", 1, Group::float_math, false},
    {Intrinsic::atan2, "atan2", 2, Group::float_math, false},
    {Intrinsic::sinh, "sinh", 1, Group::float_math, false},
    {Intrinsic::cosh, "cosh", 1, Group::float_math, false},
    {Intrinsic::tanh, "tanh", 1, Group::float_math, false},
    {Intrinsic::asinh, "asinh", 1, Group::float_math, false},
    {Intrinsic::acosh, "acosh", 1, Group::float_math, false},
    {Intrinsic::atanh, "atanh", 1, Group::float_math, false},
    {Intrinsic::erf, "erf", 1, Group::float_math, false},
    {Intrinsic::sigmoid, "sigmoid", 1, Group::float_math, false},
    {Intrinsic::pow, "pow", 2, Group::float_math, false},
    {Intrinsic::floor, "floor", 1, Group::float_math, false},
    {Intrinsic::ceil, "ceil", 1, Group::float_math, false},
    {Intrinsic::trunc, "trunc", 1, Group::float_math, false},
    {Intrinsic::round, "round", 1, Group::float_math, false},
    {Intrinsic::nearbyint, "nearbyint", 1, Group::float_math, false},
    {Intrinsic::fmod, "fmod", 2, Group::float_math, false},
    {Intrinsic::fma, "fma", 3, Group::float_math, false},
    {Intrinsic::copysign, "copysign", 2, Group::float_math, false},
    {Intrinsic::hypot, "hypot", 2, Group::float_math, false},
    {Intrinsic::ldexp, "ldexp", 2, Group::float_math, false},
    {Intrinsic::nextafter, "nextafter", 2, Group::float_math, false},
    {Intrinsic::isnan, "isnan", 1, Group::float_test, false},
    {Intrinsic::isinf, "isinf", 1, Group::float_test, false},
    {Intrinsic::isfinite, "isfinite", 1, Group::float_test, false},
    {Intrinsic::abs, "abs", 1, Group::number, false},
    {Intrinsic::bit_not, "bitwise_not", 1, Group::bits, false},
    {Intrinsic::clz, "clz", 1, Group::bits, false},
    {Intrinsic::popcount, "popcount", 1, Group::bits, false},
    {Intrinsic::reinterpret, "reinterpret", 1, Group::special, false},
    {Intrinsic::likely, "likely", 1, Group::hint, false},
    {Intrinsic::thread_invariant, "tvm_thread_invariant", 1, Group::hint, false},
    {Intrinsic::async_copy, "async_copy", 1, Group::hint, false},
    {Intrinsic::assume, "assume", 1, Group::hint, true},
    {Intrinsic::undef, "undef", 0, Group::hint, false},
    {Intrinsic::shuffle, "tvm_warp_shuffle", 5, Group::warp, true},
    {Intrinsic::shuffle_up, "tvm_warp_shuffle_up", 5, Group::warp, true},
    {Intrinsic::shuffle_down, "tvm_warp_shuffle_down", 5, Group::warp, true},
    {Intrinsic::shuffle_xor, "tvm_warp_shuffle_xor", 5, Group::warp, true},
    {Intrinsic::active_mask, "tvm_warp_activemask", 0, Group::warp, true},
    {Intrinsic::atomic_add, "atomic_add", 2, Group::atomic, true},
    {Intrinsic::atomic_min, "atomic_min", 2, Group::atomic, true},
    {Intrinsic::atomic_max, "atomic_max", 2, Group::atomic, true},
    {Intrinsic::atomic_exchange, "atomic_exchange", 2, Group::atomic, true},
    {Intrinsic::atomic_compare_exchange, "atomic_compare_exchange", 3, Group::atomic, true},
    {Intrinsic::warp_mma, "warp_mma", 4, Group::matrix, true},
    {Intrinsic::warp_load_matrix, "warp_load_matrix", 3, Group::matrix, true},
    {Intrinsic::fill_fragment, "tvm_fill_fragment", 6, Group::special, true},
    {Intrinsic::load_matrix_sync, "tvm_load_matrix_sync", 8, Group::special, true},
    {Intrinsic::mma_sync, "tvm_mma_sync", 8, Group::special, true},
    {Intrinsic::store_matrix_sync, "tvm_store_matrix_sync", 8, Group::special, true},
    {Intrinsic::ptx_mma, "ptx_mma", -1, Group::special, true},
    {Intrinsic::ptx_ldmatrix, "ptx_ldmatrix", 7, Group::special, true},
    {Intrinsic::mma_fill, "mma_fill", 3, Group::special, true},
    {Intrinsic::mma_store, "mma_store", 6, Group::special, true},
    {Intrinsic::cp_async, "ptx_cp_async", -1, Group::special, true},
    {Intrinsic::commit_group, "ptx_commit_group", 0, Group::special, true},
    {Intrinsic::wait_group, "ptx_wait_group", 1, Group::special, true},
    {Intrinsic::access_ptr, "tvm_access_ptr", 5, Group::special, false},
    {Intrinsic::call_extern, "call_extern", -1, Group::special, true},
    {Intrinsic::call_pure_extern, "call_pure_extern", -1, Group::special, false},
    {Intrinsic::call_function, "call_function", -1, Group::special, true},
    {Intrinsic::launch, "launch_kernel", -1, Group::special, true},
    {Intrinsic::unsupported, "call_intrin", -1, Group::special, true},
};

constexpr bool follows_the_enum() {
  size_t position = 0;
  for (const IntrinsicInfo& info : intrinsics) {
    if (static_cast<size_t>(info.intrinsic) != position++) return false;
  }
  return position == static_cast<size_t>(Intrinsic::unsupported) + 1;
}
static_assert(follows_the_enum());

}  // namespace

std::string_view symbol_of(BinaryOp op) { return symbols[static_cast<size_t>(op)]; }

const IntrinsicInfo& info_of(Intrinsic intrinsic) { return intrinsics[static_cast<size_t>(intrinsic)]; }

std::optional<Intrinsic> find_intrinsic(std::string_view name) {
  for (const IntrinsicInfo& info : intrinsics) {
    if (info.name == name) return info.intrinsic;
  }
  return std::nullopt;
}

}  // namespace stratir::ir
