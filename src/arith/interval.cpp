#include "arith/interval.h"

#include <algorithm>

#include "support/numbers.h"

namespace stratir::arith {
namespace {

bool is_infinite(int64_t bound) { return bound <= Interval::no_min || bound == Interval::no_max; }

int64_t times(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  if (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product) || is_infinite(product)) {
    return (a < 0) == (b < 0) ? Interval::no_max : Interval::no_min;
  }
  return product;
}

int64_t plus(int64_t a, int64_t b, int64_t no_bound) {
  int64_t sum = 0;
  return is_infinite(a) || is_infinite(b) || __builtin_add_overflow(a, b, &sum) || is_infinite(sum) ? no_bound : sum;
}

}  // namespace

Interval range_of(DType dtype) {
  if (!dtype.is_integer() && !dtype.is_bool()) return {};
  return {std::max(lowest_integer(dtype), Interval::no_min), highest_integer(dtype)};
}

Interval operator+(Interval a, Interval b) {
  return {plus(a.min, b.min, Interval::no_min), plus(a.max, b.max, Interval::no_max)};
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] =
      std::minmax({times(a.min, b.min), times(a.min, b.max), times(a.max, b.min), times(a.max, b.max)});
  // A lower bound that overflowed upwards still bounds, but must not read as infinite.
  return {std::min(low, Interval::no_max - 1), std::max(high, Interval::no_min + 1)};
}

Interval operator-(Interval a) { return {-a.max, -a.min}; }

Interval divide_down(Interval a, int64_t divisor) {
  return {a.has_min() ? floor_div(a.min, divisor) : a.min, a.has_max() ? floor_div(a.max, divisor) : a.max};
}

Interval intersect(Interval a, Interval b) { return {std::max(a.min, b.min), std::min(a.max, b.max)}; }
Interval hull(Interval a, Interval b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

}  // namespace stratir::arith
