#include "script/operators.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "ir/build.h"
#include "script/coerce.h"
#include "support/error.h"
#include "support/numbers.h"

namespace stratir::script {
namespace {

using ir::BinaryOp;

constexpr int integer_bits = 126;
constexpr Integer integer_bound = Integer{1} << integer_bits;

[[noreturn]] void refuse_size() { throw Error(cat("this integer is too large: the limit is ", integer_bits, " bits")); }

Object bounded(Integer number) {
  if (number >= integer_bound || number <= -integer_bound) refuse_size();
  return Object::integer(number);
}

Integer times(Integer a, Integer b) {
  if (std::fabs(static_cast<double>(a) * static_cast<double>(b)) >= static_cast<double>(integer_bound)) refuse_size();
  return a * b;
}

Integer power(Integer base, Integer exponent) {
  Integer result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 != 0) result = times(result, base);
    if (exponent > 1) base = times(base, base);
  }
  return result;
}

template <class T>
std::optional<Object> compare(Operator op, const T& a, const T& b) {
  switch (op) {
    case Operator::eq:
      return Object::boolean(a == b);
    case Operator::ne:
      return Object::boolean(a != b);
    case Operator::lt:
      return Object::boolean(a < b);
    case Operator::le:
      return Object::boolean(a <= b);
    case Operator::gt:
      return Object::boolean(a > b);
    case Operator::ge:
      return Object::boolean(a >= b);
    default:
      return {};
  }
}

std::optional<Object> on_reals(Operator op, double a, double b) {
  const auto rest = [&] {
    const double towards_zero = std::fmod(a, b);
    return towards_zero != 0 && (towards_zero < 0) != (b < 0) ? towards_zero + b : towards_zero;
  };
  switch (op) {
    case Operator::add:
      return Object::real(a + b);
    case Operator::sub:
      return Object::real(a - b);
    case Operator::mul:
      return Object::real(a * b);
    case Operator::div:
      return Object::real(a / b);
    case Operator::floor_div:
      return Object::real(std::round((a - rest()) / b));
    case Operator::mod:
      return Object::real(rest());
    case Operator::pow:
      return a < 0 && b != std::floor(b) ? std::optional<Object>() : Object::real(std::pow(a, b));
    default:
      return compare(op, a, b);
  }
}

std::optional<Object> on_integers(Operator op, Integer a, Integer b) {
  const auto rest = [&] { return a % b != 0 && (a % b < 0) != (b < 0) ? a % b + b : a % b; };
  if ((op == Operator::shift_left || op == Operator::shift_right) && b < 0) throw Error("this shift is negative");
  switch (op) {
    case Operator::add:
      return bounded(a + b);
    case Operator::sub:
      return bounded(a - b);
    case Operator::mul:
      return bounded(times(a, b));
    case Operator::floor_div:
      return bounded((a - rest()) / b);
    case Operator::mod:
      return bounded(rest());
    case Operator::pow:
      return bounded(power(a, b));
    case Operator::bit_and:
      return bounded(a & b);
    case Operator::bit_or:
      return bounded(a | b);
    case Operator::bit_xor:
      return bounded(a ^ b);
    case Operator::shift_left:
      return bounded(times(a, power(2, b)));
    case Operator::shift_right:
      return bounded(a >> std::min<Integer>(b, integer_bits));
    default:
      return compare(op, a, b);
  }
}

std::optional<Object> on_numbers(Operator op, const Object& a, const Object& b) {
  if (op >= Operator::div && op <= Operator::mod && b.real() == 0) throw Error("this divides by zero");
  const bool gives_real = op == Operator::div || (op == Operator::pow && b.real() < 0);
  if (!a.is_integer() || !b.is_integer() || gives_real) return on_reals(op, a.real(), b.real());
  const std::optional<Object> result = on_integers(op, a.integer(), b.integer());
  const bool on_bools = a.kind() == Object::Kind::boolean && b.kind() == Object::Kind::boolean;
  return on_bools && op >= Operator::bit_or && op <= Operator::bit_and ? Object::boolean(truthy(*result)) : result;
}

std::optional<Object> on_list(Operator op, const List& list, const Object& other) {
  if (list.kind > List::Kind::list) return {};
  Objects items;
  if (const auto* more = other.as<List>(); more && more->kind == list.kind && op == Operator::add) {
    items = list.items;
    items.insert(items.end(), more->items.begin(), more->items.end());
  } else if (other.is_integer() && op == Operator::mul) {
    check_item_count(times(other.integer(), list.weight));
    for (int count = 0; count < other.integer(); ++count)
      items.insert(items.end(), list.items.begin(), list.items.end());
  } else {
    return {};
  }
  return make_list(std::move(items), list.kind);
}

std::optional<BinaryOp> counterpart(Operator op) {
  if (op == Operator::div) return BinaryOp::div;
  for (int at = 0; at <= static_cast<int>(BinaryOp::logical_or); ++at) {
    const auto candidate = static_cast<BinaryOp>(at);
    if (candidate != BinaryOp::mod && ir::symbol_of(candidate) == symbol_of(op)) return candidate;
  }
  return {};
}

ir::Expr on_exprs(Operator op, const Object& a, const Object& b, const Span& span) {
  const std::optional<BinaryOp> known = counterpart(op);
  if (!known) {
    throw Error(cat("'", symbol_of(op), "' does not work on expressions"))
        .help(op == Operator::pow ? "use T.pow(a, b), or multiply" : "it takes Python values only");
  }
  if (ir::is_logical(*known)) return ir::binary(*known, to_flags(a, span), to_flags(b, span), span);
  if (op == Operator::div && !to_expr(a).dtype().is_float() && !to_expr(b).dtype().is_float()) {
    throw Error("'/' on integers is ambiguous").help("use // to round down, T.truncdiv, or cast one side to a float");
  }
  return combine(*known, a, b, span);
}

}  // namespace

ir::Expr combine(BinaryOp op, const Object& a, const Object& b, const Span& span) {
  const auto operand = [&](const Object& side, const Object& other) {
    const ir::Expr value = to_expr(side, span);
    if (!side.is_integer() || !other.expr() || !other.expr().dtype().is_integer()) return value;
    const DType dtype = other.expr().dtype().scalar();
    if (ir::is_comparison(op) && dtype.is_unsigned() && side.integer() < 0) {
      throw Error(cat("a value of the type ", dtype, " is compared with a negative number")).help("cast it first");
    }
    const bool fits = side.integer() >= lowest_integer(dtype) && side.integer() <= highest_integer(dtype);
    return op >= BinaryOp::bit_and && op <= BinaryOp::shift_right && fits ? ir::cast(dtype, value, span) : value;
  };
  return ir::binary(op, operand(a, b), operand(b, a), span);
}

std::optional<Object> apply_binary(Operator op, const Object& a, const Object& b, const Span& span) {
  const bool is_identity = op == Operator::is || op == Operator::is_not;
  if (as_foreign(a) && as_foreign(b)) return {};
  if (is_identity) return Object::boolean(a.same_as(b) == (op == Operator::is));
  if (op == Operator::logical_and || op == Operator::logical_or) return on_exprs(op, a, b, span);
  if ((op == Operator::in || op == Operator::not_in) && is_dynamic(a)) {
    ir::Expr found = ir::boolean(false, span);
    for (const Object& item : iterate(b)) found = ir::logical_or(found, combine(BinaryOp::eq, a, item, span));
    return op == Operator::in ? found : ir::logical_not(found, span);
  }
  if (a.is_number() && b.is_number()) return on_numbers(op, a, b);
  if ((op == Operator::eq || op == Operator::ne) && (a.is_none() || b.is_none())) {
    return Object::boolean(a.same_as(b) == (op == Operator::eq));
  }
  if (const auto *x = a.as<std::string>(), *y = b.as<std::string>(); x && y) {
    return op == Operator::add ? make_text(*x + *y) : compare(op, *x, *y);
  }
  if (const auto* list = a.as<List>()) return on_list(op, *list, b);
  if (const auto* list = b.as<List>()) return on_list(op, *list, a);
  if (a.as<std::string>() || (as_foreign(a) && !try_expr(a)) || (as_foreign(b) && !try_expr(b))) return {};
  if (is_dynamic(a) || is_dynamic(b) || try_buffer(a) || try_buffer(b)) return on_exprs(op, a, b, span);
  return {};
}

std::optional<Object> apply_unary(Operator op, const Object& value, const Span& span) {
  if (op == Operator::logical_not) {
    return is_dynamic(value) ? ir::logical_not(to_flags(value, span), span) : Object::boolean(!truthy(value));
  }
  if (value.is_integer()) {
    return bounded(op == Operator::minus    ? -value.integer()
                   : op == Operator::invert ? ~value.integer()
                                            : value.integer());
  }
  if (value.is_number() && op != Operator::invert)
    return Object::real(op == Operator::minus ? -value.real() : value.real());
  if (!is_dynamic(value)) return {};
  const ir::Expr expr = to_expr(value, span);
  if (op == Operator::invert) return ir::call(ir::Intrinsic::bit_not, {expr}, span);
  return op == Operator::minus ? ir::negate(expr, span) : expr;
}

Object read_number(std::string_view text) {
  std::string digits(text);
  std::erase(digits, '_');
  const char mark = digits.size() > 2 && digits[0] == '0' ? static_cast<char>(digits[1] | 0x20) : '\0';
  const int base = mark == 'x' ? 16 : mark == 'o' ? 8 : mark == 'b' ? 2 : 10;
  const char* end = digits.data() + digits.size();
  Integer whole = 0;
  const char* at = digits.data() + (base == 10 ? 0 : 2);
  for (int digit = 0; at != end && whole < integer_bound / base && std::from_chars(at, at + 1, digit, base).ptr != at;
       ++at) {
    whole = whole * base + digit;
  }
  if (at == end) return Object::integer(whole);
  // A larger integer can only be meant as a float.
  double real = 0;
  const auto [stop, problem] = std::from_chars(digits.data(), end, real);
  if (stop != end) throw Error(cat("'", text.substr(0, 40), "' is not a number that a script can hold"));
  if (problem == std::errc::result_out_of_range) real = digits.find('-') == std::string::npos ? HUGE_VAL : 0;
  return Object::real(real);
}

}  // namespace stratir::script
