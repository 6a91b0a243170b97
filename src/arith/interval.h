#pragma once
#include <cstdint>

#include "support/dtype.h"

namespace stratir::arith {

/// The integers from `min` to `max`, both included. The ends of int64 stand for no bound.
struct Interval {
  static constexpr int64_t no_min = -INT64_MAX;
  static constexpr int64_t no_max = INT64_MAX;

  int64_t min = no_min;
  int64_t max = no_max;

  [[nodiscard]] bool has_min() const { return min != no_min; }
  [[nodiscard]] bool has_max() const { return max != no_max; }
  [[nodiscard]] bool is_bounded() const { return has_min() && has_max(); }
  [[nodiscard]] bool is_point() const { return min == max && is_bounded(); }
  [[nodiscard]] bool within(int64_t low, int64_t high) const { return is_bounded() && low <= min && max <= high; }
  bool operator==(const Interval&) const = default;
};

/// The integers `modulus * k + remainder`. A modulus of zero stands for the one value `remainder`.
struct Stride {
  int64_t modulus = 1;
  int64_t remainder = 0;

  [[nodiscard]] bool is_multiple_of(int64_t factor) const { return modulus % factor == 0 && remainder % factor == 0; }
};

/// The types whose arithmetic is put in normal form. Operations in any other are opaque.
[[nodiscard]] constexpr bool is_index_type(DType dtype) { return dtype.is_signed() && dtype.bits >= 32; }
/// The values of an integer or bool type. Any other type sets no bound.
[[nodiscard]] Interval range_of(DType dtype);

/// A bound that would overflow becomes no bound.
[[nodiscard]] Interval operator+(Interval a, Interval b);
[[nodiscard]] Interval operator*(Interval a, Interval b);
[[nodiscard]] Interval operator-(Interval a);
/// `divisor` must be positive.
[[nodiscard]] Interval divide_down(Interval a, int64_t divisor);
[[nodiscard]] Interval intersect(Interval a, Interval b);
[[nodiscard]] Interval hull(Interval a, Interval b);

}  // namespace stratir::arith
