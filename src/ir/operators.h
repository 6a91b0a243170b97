#pragma once
#include <cstdint>
#include <optional>
#include <string_view>

namespace stratir::ir {

enum class BinaryOp : uint8_t {
  add,
  sub,
  mul,
  div,  ///< Of floats, or of integers towards zero.
  mod,  ///< The remainder of `div`.
  floor_div,
  floor_mod,
  min,  ///< Passes a NaN on, and so does `max`.
  max,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  eq,
  ne,
  lt,
  le,
  gt,
  ge,
  logical_and,  ///< The right side counts only where the left holds, so the left can guard a load.
  logical_or,
};

/// A quotient or a remainder.
[[nodiscard]] constexpr bool is_division(BinaryOp op) { return op >= BinaryOp::div && op <= BinaryOp::floor_mod; }
[[nodiscard]] constexpr bool is_shift(BinaryOp op) { return op == BinaryOp::shift_left || op == BinaryOp::shift_right; }
[[nodiscard]] constexpr bool is_comparison(BinaryOp op) { return op >= BinaryOp::eq && op <= BinaryOp::ge; }
[[nodiscard]] constexpr bool is_logical(BinaryOp op) { return op >= BinaryOp::logical_and; }
/// Python's spelling, such as "//" or "and", or the function's name where Python has no operator.
[[nodiscard]] std::string_view symbol_of(BinaryOp op);

enum class Intrinsic : uint8_t {
  // Lane by lane, with C's meaning. The operands have one type.
  exp,
  exp2,
  exp10,
  log,
  log2,
  log10,
  log1p,
  sqrt,
  rsqrt,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  atan2,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  sigmoid,
  pow,
  floor,
  ceil,
  trunc,
  round,  ///< Halves go to even.
  nearbyint,
  fmod,
  fma,
  copysign,
  hypot,
  ldexp,
  nextafter,
  isnan,
  isinf,
  isfinite,
  abs,  ///< Of integers too.
  bit_not,
  clz,
  popcount,
  reinterpret,
  // Hints. The first three give their operand back.
  likely,
  thread_invariant,
  async_copy,  ///< As the value of a store: the copy may be in flight until a `wait_group`.
  assume,
  undef,
  // (mask, value, lane or distance, width, warp size)
  shuffle,
  shuffle_up,
  shuffle_down,
  shuffle_xor,
  active_mask,
  // (address, value), or (address, expected, value). They give the old value.
  atomic_add,
  atomic_min,
  atomic_max,
  atomic_exchange,
  atomic_compare_exchange,
  // All 32 threads of a warp work together. Operands and results are each thread's own lanes: see `ir/matrix.h`.
  warp_mma,          ///< (a, b, c, whether integers saturate) gives a * b + c.
  warp_load_matrix,  ///< (a load of 16 bytes of shared memory, how many 8-row matrices, whether to transpose them)
  // TVM's spellings of those two, over pointers. They are lowered before buffers are placed.
  fill_fragment,
  load_matrix_sync,
  mma_sync,
  store_matrix_sync,
  ptx_mma,
  ptx_ldmatrix,
  mma_fill,
  mma_store,
  // Copies in flight.
  cp_async,
  commit_group,
  wait_group,  ///< (how many of the latest groups may stay in flight)
  /// (an `undef` of the element type, pointer, offset, extent, mask)
  access_ptr,
  // These have a name.
  call_extern,
  call_pure_extern,
  call_function,  ///< A function of the same module.
  launch,         ///< A kernel, from the host.
  unsupported,    ///< One of TVM's that is kept and printed, and refused by a build.
};

struct IntrinsicInfo {
  enum class Group : uint8_t { float_math, float_test, number, bits, hint, warp, atomic, matrix, special };

  Intrinsic intrinsic;
  std::string_view name;  ///< What follows "T." in a script.
  int arity;              ///< -1 for any number of operands.
  Group group;
  bool has_effect;  ///< It may not be dropped, repeated or moved.
};

[[nodiscard]] const IntrinsicInfo& info_of(Intrinsic intrinsic);
[[nodiscard]] std::optional<Intrinsic> find_intrinsic(std::string_view name);
/// Whether each lane of the result depends on the same lane of the operands alone.
[[nodiscard]] constexpr bool is_lanewise(Intrinsic intrinsic) { return intrinsic <= Intrinsic::reinterpret; }

}  // namespace stratir::ir
