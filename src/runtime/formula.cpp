#include "runtime/formula.h"

#include <bit>
#include <cmath>
#include <iterator>

#include "support/error.h"
#include "support/numbers.h"

namespace stratir::runtime {
namespace {

using Op = Term::Op;

struct MathFunction {
  std::string_view name;
  double (*unary)(double) = nullptr;
  double (*general)(double, double, double) = nullptr;
};

const MathFunction math_functions[] = {
    {"abs", std::fabs},
    {"exp", std::exp},
    {"exp2", std::exp2},
    {"exp10", [](double x) { return std::pow(10.0, x); }},
    {"log", std::log},
    {"log2", std::log2},
    {"log10", std::log10},
    {"log1p", std::log1p},
    {"sqrt", std::sqrt},
    {"rsqrt", [](double x) { return 1 / std::sqrt(x); }},
    {"sin", std::sin},
    {"cos", std::cos},
    {"tan", std::tan},
    {"asin", std::asin},
    {"acos", std::acos},
    {"atan", std::atan},
    {"sinh", std::sinh},
    {"cosh", std::cosh},
    {"tanh", std::tanh},
    {"asinh", std::asinh},
    {"acosh", std::acosh},
    {"atanh", std::atanh},
    {"erf", std::erf},
    {"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
    {"floor", std::floor},
    {"ceil", std::ceil},
    {"trunc", std::trunc},
    {"round", std::nearbyint},
    {"nearbyint", std::nearbyint},
    {"isnan", [](double x) -> double { return std::isnan(x); }},
    {"isinf", [](double x) -> double { return std::isinf(x); }},
    {"isfinite", [](double x) -> double { return std::isfinite(x); }},
    {"atan2", nullptr, [](double x, double y, double) { return std::atan2(x, y); }},
    {"pow", nullptr, [](double x, double y, double) { return std::pow(x, y); }},
    {"fmod", nullptr, [](double x, double y, double) { return std::fmod(x, y); }},
    {"copysign", nullptr, [](double x, double y, double) { return std::copysign(x, y); }},
    {"hypot", nullptr, [](double x, double y, double) { return std::hypot(x, y); }},
    {"ldexp", nullptr, [](double x, double y, double) { return x * std::exp2(std::trunc(y)); }},
    {"fma", nullptr, std::fma},
};

Number integer(int64_t value) { return {.integer = value}; }

Number from_real(DType dtype, double value) {
  if (dtype.is_float()) return {.real = round_to(dtype, value)};
  if (dtype.is_bool()) return integer(value != 0);
  if (value >= 0x1p63 && value < 0x1p64) return integer(static_cast<int64_t>(static_cast<uint64_t>(value)));
  return integer(value >= -0x1p63 && value < 0x1p63 ? wrap_to(dtype, static_cast<int64_t>(value)) : 0);
}

double as_real(DType dtype, Number value) {
  if (dtype.is_float()) return value.real;
  return dtype == dtypes::u64 ? static_cast<double>(static_cast<uint64_t>(value.integer))
                              : static_cast<double>(value.integer);
}

Number cast(DType from, DType to, Number value) {
  if (from.is_float() || to.is_float()) return from_real(to, as_real(from, value));
  return integer(to.is_bool() ? value.integer != 0 : wrap_to(to, value.integer));
}

template <class T>
bool compare(Op op, T a, T b) {
  switch (op) {
    case Op::eq:
      return a == b;
    case Op::ne:
      return a != b;
    case Op::lt:
      return a < b;
    case Op::le:
      return a <= b;
    case Op::gt:
      return a > b;
    default:
      return a >= b;
  }
}

bool compare(Op op, DType dtype, Number a, Number b) {
  if (dtype.is_float()) return compare(op, a.real, b.real);
  if (dtype == dtypes::u64) return compare<uint64_t>(op, a.integer, b.integer);
  return compare(op, a.integer, b.integer);
}

double apply_to_reals(Op op, double a, double b) {
  switch (op) {
    case Op::add:
      return a + b;
    case Op::sub:
      return a - b;
    case Op::mul:
      return a * b;
    case Op::div:
      return a / b;
    case Op::mod:
      return std::fmod(a, b);
    case Op::floor_div:
      return std::floor(a / b);
    case Op::floor_mod:
      return a - std::floor(a / b) * b;
    case Op::min:
      return a < b || std::isnan(a) ? a : b;
    case Op::max:
      return a > b || std::isnan(a) ? a : b;
    default:
      STRATIR_UNREACHABLE();
  }
}

int64_t divide(Op op, DType dtype, int64_t a, int64_t b) {
  if (b == 0) return 0;
  const bool is_quotient = op == Op::div || op == Op::floor_div;
  if (dtype == dtypes::u64) {
    const auto top = static_cast<uint64_t>(a);
    return static_cast<int64_t>(is_quotient ? top / static_cast<uint64_t>(b) : top % static_cast<uint64_t>(b));
  }
  if (b == -1 || op == Op::floor_div || op == Op::floor_mod) return is_quotient ? floor_div(a, b) : floor_mod(a, b);
  return is_quotient ? a / b : a % b;
}

int64_t apply_to_integers(const Term& term, int64_t a, int64_t b) {
  int64_t result = 0;
  const auto unless_saturated = [&](bool overflows, bool is_negative) {
    return !overflows || !term.saturates ? result : is_negative ? INT64_MIN : INT64_MAX;
  };
  const auto bits = static_cast<uint64_t>(a);
  switch (term.op) {
    case Op::add:
      return unless_saturated(__builtin_add_overflow(a, b, &result), a < 0);
    case Op::sub:
      return unless_saturated(__builtin_sub_overflow(a, b, &result), a < 0);
    case Op::mul:
      return unless_saturated(__builtin_mul_overflow(a, b, &result), (a < 0) != (b < 0));
    case Op::min:
      return compare(Op::lt, term.dtype, integer(a), integer(b)) ? a : b;
    case Op::max:
      return compare(Op::gt, term.dtype, integer(a), integer(b)) ? a : b;
    case Op::bit_and:
      return a & b;
    case Op::bit_or:
      return a | b;
    case Op::bit_xor:
      return a ^ b;
    case Op::shift_left:
      return static_cast<int64_t>(bits << (b & 63));
    case Op::shift_right:
      return term.dtype.is_signed() ? a >> (b & 63) : static_cast<int64_t>(bits >> (b & 63));
    default:
      return divide(term.op, term.dtype, a, b);
  }
}

Number apply(const Term& term, DType operand_type, Number a, Number b) {
  if (term.op >= Op::eq) return integer(compare(term.op, operand_type, a, b));
  if (term.dtype.is_float()) return from_real(term.dtype, apply_to_reals(term.op, a.real, b.real));
  const int64_t result = apply_to_integers(term, a.integer, b.integer);
  return integer(term.dtype.bits == 64 ? result : wrap_to(term.dtype, result));
}

uint64_t own_bits(DType dtype, Number value) { return static_cast<uint64_t>(value.integer) << (64 - dtype.bits); }

}  // namespace

Slot to_slot(DType dtype, Number value) {
  if (!dtype.is_float()) return static_cast<Slot>(value.integer);
  if (dtype == dtypes::f32) return std::bit_cast<uint32_t>(static_cast<float>(value.real));
  if (dtype == dtypes::f64) return std::bit_cast<Slot>(value.real);
  return dtype == dtypes::f16 ? float16_bits(value.real) : bfloat16_bits(value.real);
}

Number from_slot(DType dtype, Slot slot) {
  if (dtype.is_bool()) return integer(static_cast<uint8_t>(slot) != 0);
  if (dtype == dtypes::f64) return {.real = std::bit_cast<double>(slot)};
  if (dtype == dtypes::f32) return {.real = std::bit_cast<float>(static_cast<uint32_t>(slot))};
  if (dtype == dtypes::f16) return {.real = float16_value(static_cast<uint16_t>(slot))};
  if (dtype == dtypes::bf16) return {.real = bfloat16_value(static_cast<uint16_t>(slot))};
  return integer(dtype.is_integer() ? wrap_to(dtype, static_cast<int64_t>(slot)) : static_cast<int64_t>(slot));
}

int find_math_function(std::string_view name) {
  for (int i = 0; i < std::ssize(math_functions); ++i) {
    if (math_functions[i].name == name) return i;
  }
  return -1;
}

std::string_view math_function_name(int number) { return math_functions[number].name; }

Number evaluate_operation(std::span<const Term> terms, const Term& term, const Number* variables) {
  const auto value = [&](Formula formula) { return evaluate(terms, formula, variables); };
  const auto real = [&](Formula formula) {
    return formula == no_formula ? 0 : as_real(terms[formula].dtype, value(formula));
  };
  const Number a = value(term.a);
  const DType operand_type = terms[term.a].dtype;
  switch (term.op) {
    case Op::element:
      return a.integer >= 0 && a.integer < value(term.b).integer ? variables[term.value.integer + a.integer] : Number{};
    case Op::cast:
      return cast(operand_type, term.dtype, a);
    case Op::reinterpret:
      return from_slot(term.dtype, to_slot(operand_type, a));
    case Op::select:
      return value(a.integer ? term.b : term.c);
    case Op::logical_and:
      return a.integer ? value(term.b) : a;
    case Op::logical_or:
      return a.integer ? a : value(term.b);
    case Op::leading_zeros:
      return integer(a.integer ? std::countl_zero(own_bits(operand_type, a)) : operand_type.bits);
    case Op::count_ones:
      return integer(std::popcount(own_bits(operand_type, a)));
    case Op::math: {
      const MathFunction& function = math_functions[term.value.integer];
      const double x = as_real(operand_type, a);
      return from_real(term.dtype,
                       function.unary ? function.unary(x) : function.general(x, real(term.b), real(term.c)));
    }
    default:
      return apply(term, operand_type, a, value(term.b));
  }
}

}  // namespace stratir::runtime
