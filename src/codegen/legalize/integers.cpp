#include <bit>

#include "codegen/legalize/binder.h"
#include "codegen/legalize/passes.h"
#include "codegen/legalize/value_ranges.h"
#include "ir/build.h"
#include "support/numbers.h"

namespace stratir::codegen {

using namespace ir;
using arith::Interval;

namespace {

Expr wrapping_negation(const Expr& value) { return cast(value.dtype(), 0 - cast(unsigned_like(value.dtype()), value)); }

class OverflowWrapper final : public Rewriter {
 public:
  explicit OverflowWrapper(const Function& kernel) : ranges_(kernel) {}

 private:
  bool may_overflow(const Expr& expr) {
    const auto* operation = expr.as<Binary>();
    if (!operation || !arith::is_index_type(expr.dtype())) return false;
    return (is_ring_operator(operation->op) || operation->op == BinaryOp::shift_left) && ranges_.of(expr).wraps;
  }

  Expr as_unsigned(const Expr& expr) {
    if (!may_overflow(expr)) return cast(unsigned_like(expr.dtype()), descend(expr));
    const auto& operation = expr.get<Binary>();
    return Expr(Binary{operation.op, as_unsigned(operation.a), as_unsigned(operation.b)}, expr.span());
  }

  Expr visit(const Expr& expr) override {
    return may_overflow(expr) ? cast(expr.dtype(), as_unsigned(expr), expr.span()) : descend(expr);
  }

  /// The sums and products at the top of an index give a place inside the buffer.
  Expr visit_index(const Expr& index) override {
    const auto* operation = index.as<Binary>();
    if (!operation || !is_ring_operator(operation->op)) return visit(index);
    if (!ranges_.of(index).wraps) return index.reads_memory() ? descend(index) : index;
    return Expr(Binary{operation->op, visit_index(operation->a), visit_index(operation->b)}, index.span());
  }

  ValueRanges ranges_;
};

class IntegerLowerer final : public Binder {
 public:
  explicit IntegerLowerer(const Function& kernel) : ranges_(kernel) {}

 private:
  struct Operands {
    Expr a;
    Expr b;
    Interval left;
    Interval right;
  };

  Expr lower(const Expr& expr) override {
    const auto* operation = expr.as<Binary>();
    if (operation && !operation->a.dtype().is_float() && !operation->a.dtype().is_handle()) {
      const DType computed = computed_type(*operation);
      if (computed != operation->a.dtype() || is_division(operation->op) || is_shift(operation->op)) {
        return narrow(expr.dtype(), lower_operation(*operation, computed, expr.span()));
      }
    }
    Expr result = children(expr);
    if (const auto* converted = result.as<Cast>()) return narrow(converted->dtype, converted->value, result);
    const auto* call = result.as<Call>();
    if (!call || call->intrinsic != Intrinsic::bit_not) return result;
    if (call->dtype.is_bool()) return logical_not(call->args[0]);
    if (call->dtype.bits >= 32 || call->dtype.is_vector()) return result;
    return cast(call->dtype, ir::call(Intrinsic::bit_not, {cast(dtypes::i32, call->args[0])}));
  }

  /// A cast that every language has. `unchanged` is that cast as it stands, if there is one.
  static Expr narrow(DType dtype, const Expr& value, const Expr& unchanged = {}) {
    if (value.dtype() == dtype) return value;
    if (dtype.is_bool()) return ne(value, constant(value.dtype(), 0));
    const bool crosses = dtype.is_float() != value.dtype().is_float();
    if (crosses && std::min(dtype.bits, value.dtype().bits) < 32) {
      const DType integer = dtype.is_float() ? value.dtype() : dtype;
      if (integer.is_integer() && integer.bits < 32)
        return cast(dtype, cast(dtypes::i32.with_lanes(dtype.lanes), value));
    }
    return unchanged ? unchanged : cast(dtype, value);
  }

  static DType computed_type(const Binary& operation) {
    const DType dtype = operation.a.dtype();
    if (is_logical(operation.op) || dtype.bits >= 32) return dtype;
    if (dtype.is_vector()) return dtype.is_bool() ? dtypes::u8.with_lanes(dtype.lanes) : dtype;
    const bool can_grow = operation.op == BinaryOp::mul || operation.op == BinaryOp::shift_left;
    return can_grow && (dtype == dtypes::u16 || operation.op == BinaryOp::shift_left) ? dtypes::u32 : dtypes::i32;
  }

  Expr lower_operation(const Binary& operation, DType computed, const Span& span) {
    const Interval left = ranges_.of(operation.a).range;
    const Interval right = ranges_.of(operation.b).range;
    const Operands operands{cast(computed, rewrite(operation.a)), cast(computed, rewrite(operation.b)), left, right};
    if (is_division(operation.op)) return divide(operation.op, operands, span);
    const bool needs_mask = is_shift(operation.op) && !right.within(0, computed.bits - 1);
    const Expr b = needs_mask ? bit_and(operands.b, computed.bits - 1) : operands.b;
    return Expr(Binary{operation.op, operands.a, b}, span);
  }

  Expr divide(BinaryOp op, const Operands& operands, const Span& span) {
    const auto& [a, b, left, right] = operands;
    const bool wants_quotient = op == BinaryOp::div || op == BinaryOp::floor_div;
    const bool rounds_down = op == BinaryOp::floor_div || op == BinaryOp::floor_mod;
    if (right.is_point() && is_power_of_two(right.min) && (rounds_down || left.min >= 0)) {
      if (!wants_quotient) return bit_and(a, right.min - 1);
      return apply(BinaryOp::shift_right, a, std::countr_zero(static_cast<uint64_t>(right.min)));
    }
    if (right.min < 0) return divide_by_any(wants_quotient, rounds_down, operands);
    const Expr divisor = right.min > 0 ? b : max(b, 1);
    if (!rounds_down || left.min >= 0)
      return Expr(Binary{wants_quotient ? BinaryOp::div : BinaryOp::mod, a, divisor}, span);
    const int sign_bit = a.dtype().bits - 1;
    if (wants_quotient) {
      // For a negative a, a // b is ~(~a / b), and no step overflows.
      const Expr dividend = share(a, "dividend");
      const Expr sign = apply(BinaryOp::shift_right, dividend, sign_bit);
      return apply(BinaryOp::bit_xor, apply(BinaryOp::div, apply(BinaryOp::bit_xor, dividend, sign), divisor), sign);
    }
    const Expr modulus = share(divisor, "divisor");
    const Expr rest = share(apply(BinaryOp::mod, a, modulus), "remainder");
    return rest + bit_and(apply(BinaryOp::shift_right, rest, sign_bit), modulus);
  }

  /// Processors trap on a divisor of zero, and on -1 under the lowest integer. Both divide by 1 here.
  Expr divide_by_any(bool wants_quotient, bool rounds_down, const Operands& operands) {
    Expr a = share(operands.a, "dividend");
    Expr b = share(operands.b, "divisor");
    if (operands.right.max >= -1) {
      if (wants_quotient) a = share(select(eq(b, -1), wrapping_negation(a), a), "dividend");
      b = share(select(logical_or(eq(b, 0), eq(b, -1)), constant(b.dtype(), 1), b), "safe_divisor");
    }
    if (!rounds_down) return apply(wants_quotient ? BinaryOp::div : BinaryOp::mod, a, b);
    const Expr rest = share(apply(BinaryOp::mod, a, b), "remainder");
    const Expr rounded_up = logical_and(ne(rest, 0), lt(apply(BinaryOp::bit_xor, rest, b), 0));
    if (wants_quotient) return apply(BinaryOp::div, a, b) - cast(a.dtype(), rounded_up);
    return rest + select(rounded_up, b, constant(b.dtype(), 0));
  }

  ValueRanges ranges_;
};

}  // namespace

Function wrap_signed_overflow(const Function& kernel) { return OverflowWrapper(kernel).rewrite(kernel); }

Function lower_integers(const Function& kernel) { return IntegerLowerer(kernel).rewrite(kernel); }

}  // namespace stratir::codegen
