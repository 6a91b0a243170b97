#include "sim/operations.h"

#include <bit>
#include <cmath>
#include <type_traits>

#include "support/numbers.h"

namespace stratir::sim {
namespace {

using ir::BinaryOp;

template <class T>
T decode(Word word) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(word));
  } else {
    return std::bit_cast<T>(word);
  }
}

template <class T>
Word encode(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<Word>(value);
  } else {
    return static_cast<Word>(value);
  }
}

/// Applies a function of one, two or three values of type T to each lane.
template <class T, class F>
void each(const Operands& operands, F function) {
  const auto [out, a, b, c, count, dtype, uniform_b] = operands;
  if constexpr (std::is_invocable_v<F, T>) {
    for (size_t i = 0; i < count; ++i) out[i] = encode(function(decode<T>(a[i])));
  } else if constexpr (std::is_invocable_v<F, T, T, T>) {
    for (size_t i = 0; i < count; ++i) out[i] = encode(function(decode<T>(a[i]), decode<T>(b[i]), decode<T>(c[i])));
  } else if (uniform_b) {
    const T right = decode<T>(*b);
    for (size_t i = 0; i < count; ++i) out[i] = encode(function(decode<T>(a[i]), right));
  } else {
    for (size_t i = 0; i < count; ++i) out[i] = encode(function(decode<T>(a[i]), decode<T>(b[i])));
  }
}

template <class T, class F>
constexpr Operation lanewise(F /*function*/) {
  return [](const Operands& operands) { each<T>(operands, F{}); };
}

template <class T, class F>
Operation wrapping(F /*function*/) {
  return [](const Operands& operands) {
    each<T>(operands, [wrap = Wrap(operands.dtype)](T a, T b) { return wrap(static_cast<Word>(F{}(a, b))); });
  };
}

/// The operations that only compare. A NaN is passed on.
template <class T>
Operation ordering(BinaryOp op) {
  switch (op) {
    case BinaryOp::min:
      return lanewise<T>([](T a, T b) { return a <= b || std::isnan(a) ? a : b; });
    case BinaryOp::max:
      return lanewise<T>([](T a, T b) { return a >= b || std::isnan(a) ? a : b; });
    case BinaryOp::eq:
      return lanewise<T>([](T a, T b) { return a == b; });
    case BinaryOp::ne:
      return lanewise<T>([](T a, T b) { return a != b; });
    case BinaryOp::lt:
      return lanewise<T>([](T a, T b) { return a < b; });
    case BinaryOp::le:
      return lanewise<T>([](T a, T b) { return a <= b; });
    case BinaryOp::gt:
      return lanewise<T>([](T a, T b) { return a > b; });
    case BinaryOp::ge:
      return lanewise<T>([](T a, T b) { return a >= b; });
    default:
      return nullptr;
  }
}

Operation signed_operation(BinaryOp op) {
  using T = int64_t;
  switch (op) {
    case BinaryOp::div:
      return wrapping<T>([](T a, T b) { return b == 0 ? 0 : b == -1 ? floor_div(a, b) : a / b; });
    case BinaryOp::mod:
      return lanewise<T>([](T a, T b) { return b == 0 || b == -1 ? 0 : a % b; });
    case BinaryOp::floor_div:
      return wrapping<T>([](T a, T b) { return b == 0 ? 0 : floor_div(a, b); });
    case BinaryOp::floor_mod:
      return lanewise<T>([](T a, T b) { return b == 0 ? 0 : floor_mod(a, b); });
    case BinaryOp::shift_right:
      return lanewise<T>([](T a, T b) { return a >> (b & 63); });
    default:
      return ordering<T>(op);
  }
}

Operation unsigned_operation(BinaryOp op) {
  switch (op) {
    case BinaryOp::div:
    case BinaryOp::floor_div:
      return lanewise<Word>([](Word a, Word b) { return b == 0 ? 0 : a / b; });
    case BinaryOp::mod:
    case BinaryOp::floor_mod:
      return lanewise<Word>([](Word a, Word b) { return b == 0 ? 0 : a % b; });
    case BinaryOp::shift_right:
      return lanewise<Word>([](Word a, Word b) { return a >> (b & 63); });
    default:
      return ordering<Word>(op);
  }
}

template <class T>
Operation float_operation(BinaryOp op) {
  switch (op) {
    case BinaryOp::add:
      return lanewise<T>([](T a, T b) { return a + b; });
    case BinaryOp::sub:
      return lanewise<T>([](T a, T b) { return a - b; });
    case BinaryOp::mul:
      return lanewise<T>([](T a, T b) { return a * b; });
    case BinaryOp::div:
      return lanewise<T>([](T a, T b) { return a / b; });
    default:
      return ordering<T>(op);
  }
}

/// An integer type holds the values from `low` up to, but not including, `high`.
struct Limits {
  explicit Limits(DType dtype)
      : high(std::ldexp(1.0, dtype.bits - (dtype.is_signed() ? 1 : 0))), low(dtype.is_signed() ? -high : 0) {}
  double high;
  double low;
};

void truncate_to_integer(const Operands& operands) {
  each<double>(operands, [limits = Limits(operands.dtype), wrap = Wrap(operands.dtype)](double x) -> Word {
    if (std::isnan(x)) return 0;
    if (x >= limits.high) return wrap.mask - wrap.sign;
    return x < 0 ? static_cast<Word>(static_cast<int64_t>(std::fmax(x, limits.low))) : static_cast<Word>(x);
  });
}

template <double (*function)(double)>
constexpr MathFunction unary(std::string_view name) {
  return {name, 1, lanewise<double>([](double x) { return function(x); })};
}

template <double (*function)(double, double)>
constexpr MathFunction binary(std::string_view name) {
  return {name, 2, lanewise<double>([](double x, double y) { return function(x, y); })};
}

double power_of_ten(double x) { return std::pow(10.0, x); }
double inverse_root(double x) { return 1 / std::sqrt(x); }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double scale_by_power(double x, double power) {
  return std::ldexp(x, static_cast<int>(std::fmin(std::fmax(power, -1e5), 1e5)));
}

// clang-format off
constexpr MathFunction math_functions[] = {
    unary<::exp>("exp"), unary<::exp2>("exp2"), unary<power_of_ten>("exp10"), unary<::expm1>("expm1"),
    unary<::log>("log"), unary<::log2>("log2"), unary<::log10>("log10"), unary<::log1p>("log1p"),
    unary<::sqrt>("sqrt"), unary<inverse_root>("rsqrt"), unary<::cbrt>("cbrt"), unary<sigmoid>("sigmoid"),
    unary<::sin>("sin"), unary<::cos>("cos"), unary<::tan>("tan"),
    unary<::asin>("asin"), unary<::acos>("acos"), unary<::atan>("atan"),
    unary<::sinh>("sinh"), unary<::cosh>("cosh"), unary<::tanh>("tanh"),
    unary<::asinh>("asinh"), unary<::acosh>("acosh"), unary<::atanh>("atanh"),
    unary<::erf>("erf"), unary<::erfc>("erfc"), unary<::tgamma>("tgamma"), unary<::lgamma>("lgamma"),
    unary<::floor>("floor"), unary<::ceil>("ceil"), unary<::trunc>("trunc"), unary<::round>("round"),
    unary<::nearbyint>("nearbyint"), unary<::nearbyint>("rint"), unary<::fabs>("fabs"),
    binary<::atan2>("atan2"), binary<::pow>("pow"), binary<::fmod>("fmod"), binary<::remainder>("remainder"),
    binary<::copysign>("copysign"), binary<::hypot>("hypot"), binary<scale_by_power>("ldexp"),
    binary<::fmin>("fmin"), binary<::fmax>("fmax"), binary<::fdim>("fdim"),
    {"fma", 3, lanewise<double>([](double x, double y, double z) { return std::fma(x, y, z); })},
    {"isnan", 1, lanewise<double>([](double x) { return std::isnan(x); })},
    {"isinf", 1, lanewise<double>([](double x) { return std::isinf(x); })},
    {"isfinite", 1, lanewise<double>([](double x) { return std::isfinite(x); })},
};
// clang-format on

}  // namespace

Operation integer_operation(BinaryOp op, bool is_signed) {
  switch (op) {
    case BinaryOp::add:
      return wrapping<Word>([](Word a, Word b) { return a + b; });
    case BinaryOp::sub:
      return wrapping<Word>([](Word a, Word b) { return a - b; });
    case BinaryOp::mul:
      return wrapping<Word>([](Word a, Word b) { return a * b; });
    case BinaryOp::shift_left:
      return wrapping<Word>([](Word a, Word b) { return a << (b & 63); });
    case BinaryOp::logical_and:
    case BinaryOp::bit_and:
      return lanewise<Word>([](Word a, Word b) { return a & b; });
    case BinaryOp::logical_or:
    case BinaryOp::bit_or:
      return lanewise<Word>([](Word a, Word b) { return a | b; });
    case BinaryOp::bit_xor:
      return lanewise<Word>([](Word a, Word b) { return a ^ b; });
    default:
      return is_signed ? signed_operation(op) : unsigned_operation(op);
  }
}

Operation float32_operation(BinaryOp op) { return float_operation<float>(op); }

Operation float64_operation(BinaryOp op) {
  if (op == BinaryOp::mod) return find_math("fmod")->operation;
  if (op == BinaryOp::floor_div) return lanewise<double>([](double a, double b) { return std::floor(a / b); });
  if (op == BinaryOp::floor_mod) return lanewise<double>([](double a, double b) { return a - std::floor(a / b) * b; });
  return float_operation<double>(op);
}

Operation to_float64(DType dtype) {
  if (dtype == dtypes::f64) return operations::copy;
  if (dtype == dtypes::f32) return lanewise<float>([](float x) -> double { return x; });
  if (dtype == dtypes::f16) return lanewise<Word>([](Word x) -> double { return float16_value(x); });
  if (dtype == dtypes::bf16) return lanewise<Word>([](Word x) -> double { return bfloat16_value(x); });
  if (dtype.is_signed()) return lanewise<int64_t>([](int64_t x) { return static_cast<double>(x); });
  return lanewise<Word>([](Word x) { return static_cast<double>(x); });
}

Operation from_float64(DType dtype) {
  if (dtype == dtypes::f64) return operations::copy;
  if (dtype == dtypes::f32) return lanewise<double>([](double x) { return static_cast<float>(x); });
  if (dtype == dtypes::f16) return lanewise<double>([](double x) { return float16_bits(x); });
  if (dtype == dtypes::bf16) return lanewise<double>([](double x) { return bfloat16_bits(x); });
  if (dtype.is_bool()) return lanewise<double>([](double x) { return x != 0; });
  return truncate_to_integer;
}

const MathFunction* find_math(std::string_view name) {
  for (const MathFunction& function : math_functions) {
    if (function.name == name) return &function;
  }
  return nullptr;
}

namespace operations {

void copy(const Operands& operands) {
  each<Word>(operands, [](Word x) { return x; });
}

void select(const Operands& operands) {
  each<Word>(operands, [](Word condition, Word if_true, Word if_false) { return condition ? if_true : if_false; });
}

void wrap(const Operands& operands) { each<Word>(operands, Wrap(operands.dtype)); }

void integer_to_float32(const Operands& operands) {
  each<Word>(operands, [is_signed = operands.dtype.is_signed()](Word x) {
    return is_signed ? static_cast<float>(static_cast<int64_t>(x)) : static_cast<float>(x);
  });
}

void outside_integers(const Operands& operands) {
  each<double>(operands, [limits = Limits(operands.dtype)](double x) {
    return !(std::trunc(x) >= limits.low && x < limits.high);
  });
}

void leading_zeros(const Operands& operands) {
  each<Word>(operands, [mask = Wrap(operands.dtype).mask](Word x) {
    return std::countl_zero(x & mask) - std::countl_zero(mask);
  });
}

void count_ones(const Operands& operands) {
  each<Word>(operands, [mask = Wrap(operands.dtype).mask](Word x) { return std::popcount(x & mask); });
}

void next_after(const Operands& operands) {
  each<Word>(operands, [dtype = operands.dtype](Word from, Word to) -> Word {
    const double x = real_of(dtype, from);
    const double y = real_of(dtype, to);
    if (std::isnan(x)) return from;
    if (std::isnan(y) || x == y) return to;
    if (x == 0) return word_of(dtype, std::copysign(0.0, y)) + 1;
    return (x < y) == (x > 0) ? from + 1 : from - 1;
  });
}

}  // namespace operations

Word apply(Operation operation, DType dtype, Word a, Word b, Word c) {
  Word result = 0;
  operation({&result, &a, &b, &c, 1, dtype, true});
  return result;
}

Word apply(BinaryOp op, DType dtype, Word a, Word b) {
  if (!dtype.is_float()) return apply(integer_operation(op, dtype.is_signed()), dtype, a, b);
  const Word result = apply(float64_operation(op), dtype, encode(real_of(dtype, a)), encode(real_of(dtype, b)));
  return ir::is_comparison(op) ? result : word_of(dtype, decode<double>(result));
}

Word word_of(DType dtype, double value) { return apply(from_float64(dtype), dtype, encode(value)); }

double real_of(DType dtype, Word word) { return decode<double>(apply(to_float64(dtype), dtype, word)); }

}  // namespace stratir::sim
