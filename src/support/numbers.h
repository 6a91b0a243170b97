#pragma once
#include <bit>
#include <cstdint>

#include "support/dtype.h"

namespace stratir {

/// Rounds down. `b` must not be zero. The one quotient that overflows wraps.
[[nodiscard]] constexpr int64_t floor_div(int64_t a, int64_t b) {
  if (b == -1) return static_cast<int64_t>(0 - static_cast<uint64_t>(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// Has the sign of `b`, which must not be zero.
[[nodiscard]] constexpr int64_t floor_mod(int64_t a, int64_t b) {
  if (b == -1) return 0;
  const int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

[[nodiscard]] constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return floor_div(a, b) + (floor_mod(a, b) != 0 ? 1 : 0);
}
[[nodiscard]] constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }
[[nodiscard]] constexpr bool is_power_of_two(int64_t a) { return a > 0 && (a & (a - 1)) == 0; }
/// The nearest power of two on that side of `a`, or `a` itself if it is one. Both give 1 for anything less.
[[nodiscard]] constexpr int64_t power_of_two_below(int64_t a) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(a > 1 ? a : 1));
}
[[nodiscard]] constexpr int64_t power_of_two_above(int64_t a) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(a > 1 ? a : 1));
}

/// For counts, which are not negative. A result that does not fit is the largest int64.
[[nodiscard]] constexpr int64_t saturating_sum(int64_t a, int64_t b) { return a > INT64_MAX - b ? INT64_MAX : a + b; }
[[nodiscard]] constexpr int64_t saturating_product(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

/// The value that an integer or bool type holds after `value` is stored in it. A uint64 keeps its bits.
[[nodiscard]] int64_t wrap_to(DType dtype, int64_t value);
/// The range of an integer or bool type. That of uint64 is cut off at the largest int64.
[[nodiscard]] int64_t lowest_integer(DType dtype);
[[nodiscard]] int64_t highest_integer(DType dtype);

/// The nearest value of a float type, with ties to even.
[[nodiscard]] double round_to(DType dtype, double value);
/// The largest finite value of a float type.
[[nodiscard]] double highest_float(DType dtype);
[[nodiscard]] uint16_t float16_bits(double value);
[[nodiscard]] uint16_t bfloat16_bits(double value);
[[nodiscard]] float float16_value(uint16_t bits);
[[nodiscard]] float bfloat16_value(uint16_t bits);

}  // namespace stratir
