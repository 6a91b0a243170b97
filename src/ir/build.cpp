#include "ir/build.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "support/numbers.h"

namespace stratir::ir {
namespace {

bool is_number(DType dtype) { return !dtype.is_void() && !dtype.is_handle(); }
bool is_literal(const Expr& expr) { return expr.as<IntLiteral>() || expr.as<FloatLiteral>(); }

bool fits(DType dtype, int64_t value) {
  return dtype.is_float() || (lowest_integer(dtype) <= value && value <= highest_integer(dtype));
}

DType common_scalar(DType a, DType b) {
  if (a == b || b.is_bool()) return a;
  if (a.is_bool()) return b;
  if (a.is_float() != b.is_float()) return a.is_float() ? a : b;
  if (a.bits != b.bits) return a.bits > b.bits ? a : b;
  if (a.is_float()) return dtypes::f32;  // Neither of float16 and bfloat16 holds the other.
  return a.is_unsigned() ? a : b;
}

/// Gives a literal the type of the other side, if that changes no answer.
void adapt_literal(Expr& literal, const Expr& other) {
  const DType dtype = other.dtype().scalar();
  if (!is_literal(literal) || is_literal(other) || !is_number(dtype)) return;
  const DType own = literal.dtype();
  const bool is_bare = own == dtypes::i32 || own == dtypes::f32;
  const auto value = as_integer(literal);
  if (is_bare && (value ? fits(dtype, *value) : dtype.is_float())) literal = cast(dtype, literal, literal.span());
}

/// Null where the value is unspecified.
Expr cast_literal(DType dtype, const Expr& value, const Span& span) {
  const DType from = value.dtype();
  if (const auto number = as_integer(value)) {
    if (from == dtypes::u64 && dtype.is_float()) {
      return float_constant(dtype, static_cast<double>(static_cast<uint64_t>(*number)), span);
    }
    return constant(dtype, *number, span);
  }
  // A bare literal is a float32 only until it meets a float64, which gets all of its digits.
  const double written = value.get<FloatLiteral>().value;
  if (dtype.is_float()) return float_constant(dtype, from.bits == 16 ? round_to(from, written) : written, span);
  const double held = round_to(from, written);
  if (dtype.is_bool()) return boolean(held != 0, span);
  if (!(std::fabs(held) < 0x1p63) || !fits(dtype, static_cast<int64_t>(held))) return {};
  return constant(dtype, static_cast<int64_t>(held), span);
}

void check_operands(BinaryOp op, DType dtype, const Span& span) {
  const auto refuse = [&](const char* wanted) {
    return Error(span, cat("'", symbol_of(op), "' takes ", wanted, ", and got ", dtype));
  };
  if (is_logical(op) && !dtype.is_bool()) throw refuse("bools").help("compare the number with zero");
  if (!is_number(dtype) && !(dtype.is_handle() && (op == BinaryOp::eq || op == BinaryOp::ne))) throw refuse("numbers");
  if (!dtype.is_float()) return;
  if (op >= BinaryOp::bit_and && op <= BinaryOp::shift_right) throw refuse("integers");
  if (op >= BinaryOp::mod && op <= BinaryOp::floor_mod) throw refuse("integers").help("use T.floor(a / b) or T.fmod");
}

/// What an operation on integers gives when one side is a neutral or an absorbing constant, or null.
Expr drop_identity(BinaryOp op, const Expr& a, const Expr& b) {
  switch (op) {
    case BinaryOp::add:
      return is_integer(a, 0) ? b : is_integer(b, 0) ? a : Expr();
    case BinaryOp::sub:
    case BinaryOp::shift_left:
    case BinaryOp::shift_right:
      return is_integer(b, 0) ? a : Expr();
    case BinaryOp::mul:
    case BinaryOp::logical_and:
      if (is_integer(a, 1) || (is_integer(b, 0) && !a.has_effect())) return b;
      return is_integer(b, 1) || (is_integer(a, 0) && !b.has_effect()) ? a : Expr();
    case BinaryOp::logical_or:
      if (is_integer(a, 0) || (is_integer(b, 1) && !a.has_effect())) return b;
      return is_integer(b, 0) || is_integer(a, 1) ? a : Expr();
    case BinaryOp::div:
    case BinaryOp::floor_div:
      return is_integer(b, 1) ? a : Expr();
    case BinaryOp::mod:
    case BinaryOp::floor_mod:
      return is_integer(b, 1) && !a.has_effect() ? constant(a.dtype(), 0) : Expr();
    default:
      return {};
  }
}

Expr choose(Expr condition, Expr if_true, Expr if_false, bool lazy, Span span) {
  if (!condition.dtype().is_bool()) {
    throw Error(span, cat("a condition must be a bool, and this one is ", condition.dtype()))
        .help("compare it with zero");
  }
  promote(if_true, if_false, span);
  if (const auto decided = as_integer(condition); decided && lazy) return *decided != 0 ? if_true : if_false;
  if (condition.dtype().is_vector()) {
    if_true = broadcast(if_true, condition.dtype().lanes, span);
    if_false = broadcast(if_false, condition.dtype().lanes, span);
  }
  return Expr(Select{std::move(condition), std::move(if_true), std::move(if_false), lazy}, std::move(span));
}

void check_lanes(int64_t lanes, const Span& span) {
  if (lanes < 1 || lanes > max_lanes) {
    throw Error(span, cat("a vector has from 1 to ", max_lanes, " lanes, and this one would have ", lanes));
  }
}

void check_indices(const Buffer& buffer, const Exprs& indices, const Span& span) {
  if (indices.size() != buffer->shape.size()) {
    throw Error(span, cat("'", buffer->name, "' has ", buffer->shape.size(), " dimensions, and is given ",
                          indices.size(), indices.size() == 1 ? " index" : " indices"));
  }
  for (const Expr& index : indices) {
    if (!index.dtype().is_integer()) {
      throw Error(span, cat("an index of '", buffer->name, "' must be an integer, and this one is ", index.dtype()));
    }
    if (index.dtype().is_vector() && &index != &indices.back()) {
      throw Error(span, cat("only the last index of '", buffer->name, "' may be a vector"));
    }
    check_lanes(int64_t{index.dtype().lanes} * buffer->dtype.lanes, span);
  }
}

Expr resolve(const Operand& operand, const Operand& other) {
  if (operand.expr) return operand.expr;
  const DType dtype = other.expr ? other.expr.dtype().scalar() : dtypes::i32;
  return is_number(dtype) && fits(dtype, operand.number) ? constant(dtype, operand.number) : integer(operand.number);
}

void collect_conjuncts(const Expr& condition, Exprs& parts) {
  const auto* both = condition.as<Binary>();
  if (both && both->op == BinaryOp::logical_and) {
    collect_conjuncts(both->a, parts);
    collect_conjuncts(both->b, parts);
  } else if (is_call_of(condition, Intrinsic::likely)) {
    collect_conjuncts(condition.get<Call>().args[0], parts);
  } else if (condition && !is_integer(condition, 1)) {
    parts.push_back(condition);
  }
}

}  // namespace

Expr integer(int64_t value, Span span) {
  return Expr(IntLiteral{fits(dtypes::i32, value) ? dtypes::i32 : dtypes::i64, value}, std::move(span));
}

Expr real(double value, Span span) {
  const bool overflows = std::isfinite(value) && std::isinf(round_to(dtypes::f32, value));
  return Expr(FloatLiteral{overflows ? dtypes::f64 : dtypes::f32, value}, std::move(span));
}

Expr boolean(bool value, Span span) { return Expr(IntLiteral{dtypes::boolean, value ? 1 : 0}, std::move(span)); }

Expr constant(DType dtype, int64_t value, Span span) {
  if (!is_number(dtype)) throw Error(span, cat("there is no number of the type ", dtype));
  if (dtype.is_float()) return float_constant(dtype, static_cast<double>(value), std::move(span));
  // Index arithmetic makes the same few numbers all the time.
  static const Exprs small = [] {
    Exprs numbers;
    while (numbers.size() <= 256) numbers.emplace_back(IntLiteral{dtypes::i32, std::ssize(numbers)});
    return numbers;
  }();
  if (dtype == dtypes::i32 && !span && value >= 0 && value < std::ssize(small)) return small[value];
  return broadcast(Expr(IntLiteral{dtype.scalar(), wrap_to(dtype, value)}, std::move(span)), dtype.lanes);
}

Expr float_constant(DType dtype, double value, Span span) {
  if (!dtype.is_float()) return cast(dtype, Expr(FloatLiteral{dtypes::f64, value}, span), span);
  return broadcast(Expr(FloatLiteral{dtype.scalar(), value}, std::move(span)), dtype.lanes);
}

Expr min_value(DType dtype, Span span) {
  if (dtype.is_float()) return float_constant(dtype, -highest_float(dtype), std::move(span));
  return constant(dtype, lowest_integer(dtype), std::move(span));
}

Expr max_value(DType dtype, Span span) {
  if (dtype.is_float()) return float_constant(dtype, highest_float(dtype), std::move(span));
  return constant(dtype, dtype.is_signed() ? highest_integer(dtype) : -1, std::move(span));
}

std::optional<int64_t> as_integer(const Expr& expr) {
  if (const auto* literal = expr.as<IntLiteral>()) return literal->value;
  return std::nullopt;
}

bool is_integer(const Expr& expr, int64_t value) {
  const auto* literal = expr.as<IntLiteral>();
  return literal && literal->value == value;
}

Expr cast(DType dtype, const Expr& value, Span span) {
  const DType from = value.dtype();
  if (from == dtype) return value;
  if (!is_number(dtype) || !is_number(from) || (from.is_vector() && from.lanes != dtype.lanes)) {
    throw Error(span, cat(from, " cannot be converted to ", dtype));
  }
  if (!span) span = value.span();
  if (from.lanes != dtype.lanes) return broadcast(cast(dtype.scalar(), value, span), dtype.lanes, span);
  if (const auto* same = value.as<Broadcast>()) return cast(dtype, same->value, std::move(span));
  if (is_literal(value)) {
    if (Expr folded = cast_literal(dtype, value, span)) return folded;
  }
  return Expr(Cast{dtype, value}, std::move(span));
}

Expr broadcast(const Expr& value, int lanes, Span span) {
  if (value.dtype().lanes == lanes) return value;
  check_lanes(lanes, span);
  if (value.dtype().is_vector() || !is_number(value.dtype())) {
    throw Error(span, cat(value.dtype(), " cannot be broadcast to ", lanes, " lanes"));
  }
  if (!span) span = value.span();
  return Expr(Broadcast{value, lanes}, std::move(span));
}

Expr ramp(const Expr& base, const Expr& stride, int lanes, Span span) {
  check_lanes(lanes, span);
  Expr first = base, step = stride;
  adapt_literal(step, first);
  promote(first, step, span);
  if (first.dtype().is_vector() || !is_number(first.dtype())) {
    throw Error(span, cat("a ramp is made of scalar numbers, and got ", first.dtype()));
  }
  return lanes == 1 ? first : Expr(Ramp{first, step, lanes}, std::move(span));
}

Expr lane_of(const Expr& vector, int lane) {
  if (!vector.dtype().is_vector()) return vector;
  if (const auto* same = vector.as<Broadcast>()) return same->value;
  if (const auto* steps = vector.as<Ramp>()) return steps->base + steps->stride * constant(steps->base.dtype(), lane);
  if (const auto* shuffle = vector.as<Shuffle>()) {
    int index = shuffle->indices[lane];
    for (const Expr& part : shuffle->vectors) {
      if (index < part.dtype().lanes) return lane_of(part, index);
      index -= part.dtype().lanes;
    }
  }
  return Expr(Shuffle{{vector}, {lane}}, vector.span());
}

void promote(Expr& a, Expr& b, const Span& span) {
  const DType x = a.dtype(), y = b.dtype();
  if (x == y) return;
  if (!is_number(x) || !is_number(y) || (x.is_vector() && y.is_vector() && x.lanes != y.lanes)) {
    throw Error(span, cat("values of the types ", x, " and ", y, " cannot be combined"));
  }
  const DType common = common_scalar(x.scalar(), y.scalar()).with_lanes(std::max(x.lanes, y.lanes));
  a = cast(common, a);
  b = cast(common, b);
}

Expr binary(BinaryOp op, Expr a, Expr b, Span span) {
  if (is_comparison(op)) adapt_literal(a, b);
  if (is_comparison(op) || is_shift(op)) adapt_literal(b, a);
  promote(a, b, span);
  check_operands(op, a.dtype(), span);
  if (Expr folded = fold(op, a, b, span)) return folded;
  if (Expr shorter = drop_identity(op, a, b)) return shorter;
  return Expr(Binary{op, std::move(a), std::move(b)}, std::move(span));
}

Expr logical_not(const Expr& value, Span span) {
  if (!value.dtype().is_bool()) throw Error(span, cat("'not' takes a bool, and got ", value.dtype()));
  if (const auto known = as_integer(value)) return boolean(*known == 0, std::move(span));
  return Expr(Not{value}, std::move(span));
}

Expr negate(const Expr& value, const Span& span) {
  if (const auto* literal = value.as<FloatLiteral>()) return float_constant(value.dtype(), -literal->value, span);
  return binary(BinaryOp::mul, value, constant(value.dtype(), -1, span), span);
}

Expr ceildiv(Expr a, Expr b, const Span& span) {
  promote(a, b, span);
  const DType dtype = a.dtype();
  const auto divisor = as_integer(b);
  // The short form is the one that users write for sizes. On data its sum could overflow.
  if (divisor && *divisor > 0 && !a.reads_memory() && !is_literal(a) && dtype.is_signed() && dtype.bits >= 32) {
    return binary(BinaryOp::floor_div, a + (*divisor - 1), b, span);
  }
  return binary(BinaryOp::floor_div, a, b, span) + cast(dtype, ne(binary(BinaryOp::floor_mod, a, b, span), 0));
}

Expr select(Expr condition, Expr if_true, Expr if_false, Span span) {
  return choose(std::move(condition), std::move(if_true), std::move(if_false), false, std::move(span));
}

Expr if_then_else(Expr condition, Expr if_true, Expr if_false, Span span) {
  return choose(std::move(condition), std::move(if_true), std::move(if_false), true, std::move(span));
}

Expr load(const Buffer& buffer, Exprs indices, Span span) {
  check_indices(buffer, indices, span);
  return Expr(Load{buffer, std::move(indices)}, std::move(span));
}

Expr address_of(const Buffer& buffer, Exprs indices, Span span) {
  check_indices(buffer, indices, span);
  if (!indices.empty()) indices.back() = lane_of(indices.back(), 0);
  return Expr(Address{buffer, std::move(indices)}, std::move(span));
}

Stmt store(const Buffer& buffer, Exprs indices, const Expr& value, Span span) {
  check_indices(buffer, indices, span);
  const int lanes = buffer->dtype.lanes * (indices.empty() ? 1 : indices.back().dtype().lanes);
  const DType dtype = buffer->dtype.with_lanes(lanes);
  if (value.dtype().lanes != lanes) {
    throw Error(span, cat("this store to '", buffer->name, "' takes ", dtype, ", and the value is ", value.dtype()))
        .help("a store does not broadcast: use T.Broadcast(value, lanes)");
  }
  Expr converted = value.dtype() == dtype ? value : cast(dtype, value, value.span() ? value.span() : span);
  return Stmt(Store{buffer, std::move(indices), std::move(converted)}, std::move(span));
}

Stmt loop(const Var& var, const Expr& extent, Stmt body, LoopKind kind, Span span) {
  return Stmt(For{var, constant(var.dtype(), 0), cast(var.dtype(), extent), std::move(body), kind}, std::move(span));
}

Stmt guard(const Expr& condition, Stmt body, Span span) {
  if (!condition || is_integer(condition, 1)) return body;
  if (!span) span = condition.span() ? condition.span() : body.span();
  return Stmt(If{condition, std::move(body)}, std::move(span));
}

Expr logical_and(const Expr& a, const Expr& b) { return !a ? b : !b ? a : binary(BinaryOp::logical_and, a, b); }
Expr logical_or(const Expr& a, const Expr& b) { return !a ? b : !b ? a : binary(BinaryOp::logical_or, a, b); }

Exprs conjuncts(const Expr& condition) {
  Exprs parts;
  collect_conjuncts(condition, parts);
  return parts;
}

Expr all_of(const Exprs& conditions) {
  Expr all = boolean(true);
  for (const Expr& condition : conditions) all = logical_and(all, condition);
  return all;
}

Expr product(const Exprs& factors) {
  Expr total = integer(1);
  for (const Expr& factor : factors) {
    const auto a = as_integer(total), b = as_integer(factor);
    int64_t exact = 0;
    if (a && b && __builtin_mul_overflow(*a, *b, &exact)) {
      throw Error(factor.span(), "these extents are too large: their product does not fit in 64 bits");
    }
    total = fits(dtypes::i32, exact) ? total * factor : constant(dtypes::i64, exact);
  }
  return total;
}

Expr apply(BinaryOp op, const Operand& a, const Operand& b) { return binary(op, resolve(a, b), resolve(b, a)); }
Expr operator+(const Operand& a, const Operand& b) { return apply(BinaryOp::add, a, b); }
Expr operator-(const Operand& a, const Operand& b) { return apply(BinaryOp::sub, a, b); }
Expr operator*(const Operand& a, const Operand& b) { return apply(BinaryOp::mul, a, b); }
Expr floordiv(const Operand& a, const Operand& b) { return apply(BinaryOp::floor_div, a, b); }
Expr floormod(const Operand& a, const Operand& b) { return apply(BinaryOp::floor_mod, a, b); }
Expr min(const Operand& a, const Operand& b) { return apply(BinaryOp::min, a, b); }
Expr max(const Operand& a, const Operand& b) { return apply(BinaryOp::max, a, b); }
Expr eq(const Operand& a, const Operand& b) { return apply(BinaryOp::eq, a, b); }
Expr ne(const Operand& a, const Operand& b) { return apply(BinaryOp::ne, a, b); }
Expr lt(const Operand& a, const Operand& b) { return apply(BinaryOp::lt, a, b); }
Expr le(const Operand& a, const Operand& b) { return apply(BinaryOp::le, a, b); }
Expr gt(const Operand& a, const Operand& b) { return apply(BinaryOp::gt, a, b); }
Expr ge(const Operand& a, const Operand& b) { return apply(BinaryOp::ge, a, b); }

}  // namespace stratir::ir
