#include "ir/fold.h"

#include <cmath>

#include "ir/build.h"
#include "support/numbers.h"

namespace stratir::ir {
namespace {

template <class Number>
bool compare(BinaryOp op, Number a, Number b) {
  switch (op) {
    case BinaryOp::eq:
      return a == b;
    case BinaryOp::ne:
      return a != b;
    case BinaryOp::lt:
      return a < b;
    case BinaryOp::le:
      return a <= b;
    case BinaryOp::gt:
      return a > b;
    default:
      return a >= b;
  }
}

std::optional<double> fold_floats(BinaryOp op, double a, double b) {
  switch (op) {
    case BinaryOp::add:
      return a + b;
    case BinaryOp::sub:
      return a - b;
    case BinaryOp::mul:
      return a * b;
    case BinaryOp::div:
      return a / b;
    case BinaryOp::min:
      return std::isnan(a) || a < b ? a : b;
    case BinaryOp::max:
      return std::isnan(a) || a > b ? a : b;
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<uint64_t> fold_integers(BinaryOp op, DType dtype, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
  const bool is_signed = dtype.is_signed();
  if (is_division(op) && b == 0) return std::nullopt;
  if (is_shift(op) && y >= dtype.bits) return std::nullopt;
  switch (op) {
    case BinaryOp::add:
      return x + y;
    case BinaryOp::sub:
      return x - y;
    case BinaryOp::mul:
      return x * y;
    case BinaryOp::div:
      return !is_signed ? x / y : b == -1 ? 0 - x : a / b;
    case BinaryOp::mod:
      return !is_signed ? x % y : b == -1 ? 0 : a % b;
    case BinaryOp::floor_div:
      return is_signed ? floor_div(a, b) : x / y;
    case BinaryOp::floor_mod:
      return is_signed ? floor_mod(a, b) : x % y;
    case BinaryOp::min:
      return (is_signed ? a < b : x < y) ? x : y;
    case BinaryOp::max:
      return (is_signed ? a < b : x < y) ? y : x;
    case BinaryOp::bit_and:
    case BinaryOp::logical_and:
      return x & y;
    case BinaryOp::bit_or:
    case BinaryOp::logical_or:
      return x | y;
    case BinaryOp::bit_xor:
      return x ^ y;
    case BinaryOp::shift_left:
      return x << y;
    case BinaryOp::shift_right:
      return is_signed ? a >> b : x >> y;
    default:
      return is_signed ? compare(op, a, b) : compare(op, x, y);
  }
}

Expr fold(BinaryOp op, const Expr& a, const Expr& b, const Span& span) {
  const DType dtype = a.dtype();
  if (a.as<IntLiteral>() && b.as<IntLiteral>()) {
    const auto bits = fold_integers(op, dtype, a.get<IntLiteral>().value, b.get<IntLiteral>().value);
    if (bits) return constant(is_comparison(op) ? dtypes::boolean : dtype, static_cast<int64_t>(*bits), span);
  } else if (a.as<FloatLiteral>() && b.as<FloatLiteral>()) {
    const double x = round_to(dtype, a.get<FloatLiteral>().value), y = round_to(dtype, b.get<FloatLiteral>().value);
    if (is_comparison(op)) return boolean(compare(op, x, y), span);
    if (const auto value = fold_floats(op, x, y)) return float_constant(dtype, round_to(dtype, *value), span);
  }
  return {};
}

}  // namespace stratir::ir
