#include "codegen/legalize/binder.h"
#include "codegen/legalize/passes.h"
#include "ir/build.h"
#include "support/error.h"

namespace stratir::codegen {

using namespace ir;

namespace {

/// Two uint32s.
struct Pair {
  Expr low;
  Expr high;
};

bool is_long(DType dtype) { return dtype.is_integer() && dtype.bits == 64; }
Expr word(const Expr& value) { return cast(dtypes::u32, value); }
Expr word(int64_t value) { return constant(dtypes::u32, value); }
Expr up(const Expr& a, const Operand& distance) { return apply(BinaryOp::shift_left, a, distance); }
Expr down(const Expr& a, const Operand& distance) { return apply(BinaryOp::shift_right, a, distance); }
/// All ones for a negative word, and otherwise zero.
Expr sign_of(const Expr& value) { return word(down(cast(dtypes::i32, value), 31)); }

Pair choose(const Expr& condition, const Pair& a, const Pair& b) {
  return {select(condition, a.low, b.low), select(condition, a.high, b.high)};
}
Pair subtract(const Pair& a, const Pair& b) { return {a.low - b.low, a.high - b.high - word(lt(a.low, b.low))}; }
Expr is_less(const Pair& a, const Pair& b, bool is_signed) {
  const DType upper = is_signed ? dtypes::i32 : dtypes::u32;
  return logical_or(lt(cast(upper, a.high), cast(upper, b.high)), logical_and(eq(a.high, b.high), lt(a.low, b.low)));
}

class PairSplitter final : public Binder {
 public:
  explicit PairSplitter(const Target& target) : target_(target) {}

 private:
  Pair named(const Pair& pair) {
    Expr low = share(pair.low, "low");
    return {std::move(low), share(pair.high, "high")};
  }

  Pair negated_if(const Expr& condition, const Pair& a) {
    return named(choose(condition, subtract({word(0), word(0)}, a), a));
  }

  /// A local buffer of int64s has twice as many words.
  Pair cells(const Buffer& buffer, const Expr& index) {
    const Expr first = share(rewrite(index) * 2, "index");
    return {load(current(buffer), {first}), load(current(buffer), {first + 1})};
  }

  Pair multiply(const Pair& a, const Pair& b) {
    const Expr a0 = share(bit_and(a.low, 0xffff)), a1 = share(down(a.low, 16));
    const Expr b0 = share(bit_and(b.low, 0xffff)), b1 = share(down(b.low, 16));
    const Expr middle = share(a1 * b0 + down(a0 * b0, 16), "middle");
    const Expr carry = a1 * b1 + down(middle, 16) + down(a0 * b1 + bit_and(middle, 0xffff), 16);
    return {a.low * b.low, a.high * b.low + a.low * b.high + carry};
  }

  /// The two shifts by at most 31 stand for one by `32 - bits`, which may be 32.
  Pair shift(BinaryOp op, const Pair& a, const Expr& distance, bool is_signed) {
    const Expr bits = share(bit_and(distance, 31), "bits"), is_far = ge(distance, 32);
    if (op == BinaryOp::shift_left) {
      const Expr low = share(up(a.low, bits));
      return choose(is_far, {word(0), low}, {low, bit_or(up(a.high, bits), down(down(a.low, 1), 31 - bits))});
    }
    const Expr high =
        share(is_signed ? word(down(cast(dtypes::i32, a.high), cast(dtypes::i32, bits))) : down(a.high, bits));
    return choose(is_far, {high, is_signed ? sign_of(a.high) : word(0)},
                  {bit_or(down(a.low, bits), up(up(a.high, 1), 31 - bits)), high});
  }

  /// Of numbers without a sign. Nearly always both fit a word, and otherwise it is long division.
  Pair divide(const Pair& a, const Pair& b, bool wants_quotient) {
    const auto cell = [&](const char* name, const Expr& start) {
      Expr place = declare_cell(name, dtypes::u32);
      precede(store_to(place, start));
      return place;
    };
    const Pair quotient{cell("quotient", a.low), cell("quotient", a.high)},
        rest{cell("rest", word(0)), cell("rest", word(0))};
    Stmts step = collect([&] {
      const Pair doubled =
          named({bit_or(up(rest.low, 1), down(quotient.high, 31)), bit_or(up(rest.high, 1), down(rest.low, 31))});
      const Expr goes = share(logical_or(ne(down(rest.high, 31), 0), logical_not(is_less(doubled, b, false))), "goes");
      const Pair next = choose(goes, subtract(doubled, b), doubled);
      precede(store_to(rest.low, next.low));
      precede(store_to(rest.high, next.high));
      precede(store_to(quotient.high, bit_or(up(quotient.high, 1), down(quotient.low, 31))));
      precede(store_to(quotient.low, bit_or(up(quotient.low, 1), word(goes))));
    });
    const Stmt at_once = sequence({store_to(quotient.low, apply(BinaryOp::div, a.low, b.low)),
                                   store_to(rest.low, apply(BinaryOp::mod, a.low, b.low))});
    precede(Stmt(If{eq(bit_or(a.high, b.high), 0), at_once, loop(Var("bit"), integer(64), sequence(std::move(step)))}));
    return named(wants_quotient ? quotient : rest);
  }

  Pair split_binary(const Binary& operation, bool is_signed) {
    const Pair a = split(operation.a), b = split(operation.b);
    switch (const BinaryOp op = operation.op) {
      case BinaryOp::add: {
        const Expr low = share(a.low + b.low, "low");
        return {low, a.high + b.high + word(lt(low, a.low))};
      }
      case BinaryOp::sub:
        return subtract(a, b);
      case BinaryOp::mul:
        return multiply(a, b);
      case BinaryOp::div:
      case BinaryOp::mod: {
        if (!is_signed) return divide(a, b, op == BinaryOp::div);
        const Expr a_sign = sign_of(a.high), b_sign = sign_of(b.high);
        const Pair dividend = negated_if(ne(a_sign, 0), a);
        const Pair result = divide(dividend, negated_if(ne(b_sign, 0), b), op == BinaryOp::div);
        return negated_if(ne(a_sign, op == BinaryOp::div ? b_sign : word(0)), result);
      }
      case BinaryOp::min:
      case BinaryOp::max:
        return choose(share(op == BinaryOp::min ? is_less(a, b, is_signed) : is_less(b, a, is_signed)), a, b);
      case BinaryOp::shift_left:
      case BinaryOp::shift_right:
        return shift(op, a, b.low, is_signed);
      default:
        return {apply(op, a.low, b.low), apply(op, a.high, b.high)};
    }
  }

  Pair split_cast(const Expr& value) {
    if (is_long(value.dtype())) return split(value);
    const Expr x = share(rewrite(value));
    if (!x.dtype().is_float()) return {word(x), x.dtype().is_signed() ? sign_of(x) : word(0)};
    const Expr size = share(call(Intrinsic::abs, {x}), "size");
    const Expr high = share(call(Intrinsic::floor, {size * float_constant(x.dtype(), 0x1p-32)}), "high");
    return negated_if(lt(x, 0), named({word(size - high * float_constant(x.dtype(), 0x1p32)), word(high)}));
  }

  Pair split(const Expr& expr) {
    if (const auto number = as_integer(expr)) return {word(*number), word(*number >> 32)};
    if (const Var var = expr.as_var()) {
      // A parameter arrives as an int32, which the launch has checked.
      const auto found = pairs_.find(var);
      return found != pairs_.end() ? found->second : named({word(cast(dtypes::i32, var)), sign_of(var)});
    }
    if (const auto* converted = expr.as<Cast>()) return named(split_cast(converted->value));
    if (const auto* operation = expr.as<Binary>()) return named(split_binary(*operation, expr.dtype().is_signed()));
    if (const auto* access = expr.as<Load>()) return named(cells(access->buffer, access->indices[0]));
    if (const auto* choice = expr.as<Select>()) {
      const Expr condition = share(rewrite(choice->condition), "condition");
      const Pair if_true = split(choice->if_true);
      return named(choose(condition, if_true, split(choice->if_false)));
    }
    return named(split_call(expr));
  }

  Pair split_call(const Expr& expr) {
    const auto& function = expr.get<Call>();
    if (function.intrinsic == Intrinsic::reinterpret && is_long(function.args[0].dtype()))
      return split(function.args[0]);
    if (function.intrinsic != Intrinsic::bit_not)
      throw Error(expr.span(), cat(target_.name, " does not support ", expr.dtype(), " here"));
    const Pair a = split(function.args[0]);
    return {call(Intrinsic::bit_not, {a.low}), call(Intrinsic::bit_not, {a.high})};
  }

  Expr compare(const Binary& comparison) {
    const Pair a = split(comparison.a), b = split(comparison.b);
    const bool is_signed = comparison.a.dtype().is_signed();
    const BinaryOp op = comparison.op;
    const Expr holds = op <= BinaryOp::ne                         ? logical_and(eq(a.low, b.low), eq(a.high, b.high))
                       : op == BinaryOp::lt || op == BinaryOp::ge ? is_less(a, b, is_signed)
                                                                  : is_less(b, a, is_signed);
    return op == BinaryOp::ne || op == BinaryOp::le || op == BinaryOp::ge ? logical_not(holds) : holds;
  }

  Expr narrow(DType dtype, const Expr& value) {
    if (dtype == dtypes::i32 && value.as_var() && !pairs_.contains(value.as_var())) return cast(dtype, value);
    const Pair a = split(value);
    if (!dtype.is_float()) return cast(dtype, a.low);
    const auto real_of = [&](const Expr& part) {
      return cast(dtype, value.dtype().is_signed() ? cast(dtypes::i32, part) : part);
    };
    const Expr whole = real_of(a.high) * float_constant(dtype, 0x1p32) + cast(dtype, a.low);
    // The two parts of a small negative number would cancel.
    return value.dtype().is_signed() ? select(eq(a.high, sign_of(a.low)), real_of(a.low), whole) : whole;
  }

  Expr visit_index(const Expr& index) override {
    return is_long(index.dtype()) ? narrow(dtypes::i32, index) : rewrite(index);
  }

  Expr lower(const Expr& expr) override {
    const auto* converted = expr.as<Cast>();
    if (converted && is_long(converted->value.dtype())) return narrow(converted->dtype, converted->value);
    const auto* operation = expr.as<Binary>();
    return operation && is_long(operation->a.dtype()) ? compare(*operation) : children(expr);
  }

  Stmt lower(const Stmt& stmt) override {
    if (const auto* let = stmt.as<Let>(); let && is_long(let->var.dtype())) {
      pairs_[let->var] = split(let->value);
      return nothing();
    }
    if (const auto* allocate = stmt.as<Allocate>()) {
      const Buffer& buffer = allocate->buffer;
      if (!is_long(buffer->dtype)) return stmt;
      replace(buffer, Buffer(BufferFields{
                          buffer->name, dtypes::u32, {cast(dtypes::i32, buffer->shape[0]) * 2}, buffer->scope}));
      return Stmt(Allocate{current(buffer)}, stmt.span());
    }
    if (const auto* store = stmt.as<Store>(); store && is_long(store->value.dtype())) {
      const Pair value = split(store->value), place = cells(store->buffer, store->indices[0]);
      return sequence({store_to(place.low, value.low), store_to(place.high, value.high)});
    }
    const auto* counted = stmt.as<For>();
    if (!counted || !is_long(counted->var.dtype())) return children(stmt);
    const DType dtype = counted->var.dtype();
    const Var start(counted->var->name + "_start", dtype), trip("trip");
    const Stmt body = sequence({Stmt(Let{counted->var, start + cast(dtype, trip)}), counted->body});
    const Expr trips = min(max(counted->extent, 0), INT32_MAX);
    return rewrite(
        sequence({Stmt(Let{start, counted->min}), loop(trip, trips, body, counted->loop_kind, stmt.span())}));
  }

  const Target& target_;
  std::unordered_map<Var, Pair> pairs_;
};

}  // namespace

Function split_into_word_pairs(const Function& kernel, const Target& target) {
  if (target.has_int64 || !any_expr(kernel.body, [](const Expr& expr) { return is_long(expr.dtype()); })) return kernel;
  return PairSplitter(target).rewrite(kernel);
}

}  // namespace stratir::codegen
