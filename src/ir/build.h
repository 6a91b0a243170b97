#pragma once
#include <optional>

#include "ir/stmt.h"

/// Makes nodes as a script does: operands are promoted, scalars are broadcast, and integer constants are folded.
/// Floats are never folded by a rule that NaN or infinity would break. Operands that do not fit raise an `Error`.
namespace stratir::ir {

/// An int32, or an int64 if it does not fit.
[[nodiscard]] Expr integer(int64_t value, Span span = {});
/// A float32, or a float64 if it does not fit.
[[nodiscard]] Expr real(double value, Span span = {});
[[nodiscard]] Expr boolean(bool value, Span span = {});
/// `value` in any type of numbers, vectors too. An integer type wraps it.
[[nodiscard]] Expr constant(DType dtype, int64_t value, Span span = {});
[[nodiscard]] Expr float_constant(DType dtype, double value, Span span = {});
/// Finite, even for floats.
[[nodiscard]] Expr min_value(DType dtype, Span span = {});
[[nodiscard]] Expr max_value(DType dtype, Span span = {});

/// The value of an integer or bool literal. Null gives none.
[[nodiscard]] std::optional<int64_t> as_integer(const Expr& expr);
[[nodiscard]] bool is_integer(const Expr& expr, int64_t value);

/// Gives `value` back if it has the type, and broadcasts a scalar to a vector type.
[[nodiscard]] Expr cast(DType dtype, const Expr& value, Span span = {});
/// Gives `value` back if it has that many lanes.
[[nodiscard]] Expr broadcast(const Expr& value, int lanes, Span span = {});
[[nodiscard]] Expr ramp(const Expr& base, const Expr& stride, int lanes, Span span = {});
/// One lane of a vector, without a shuffle where it is a ramp or a broadcast. A scalar is given back.
[[nodiscard]] Expr lane_of(const Expr& vector, int lane);

/// Casts both to the type that arithmetic on them has.
void promote(Expr& a, Expr& b, const Span& span = {});
[[nodiscard]] Expr binary(BinaryOp op, Expr a, Expr b, Span span = {});
/// The literal that `op` gives on two literals of one type, or null.
[[nodiscard]] Expr fold(BinaryOp op, const Expr& a, const Expr& b, const Span& span = {});
[[nodiscard]] Expr logical_not(const Expr& value, Span span = {});
[[nodiscard]] Expr negate(const Expr& value, const Span& span = {});
/// The ceiling of a / b, for any signs.
[[nodiscard]] Expr ceildiv(Expr a, Expr b, const Span& span = {});
[[nodiscard]] Expr select(Expr condition, Expr if_true, Expr if_false, Span span = {});
[[nodiscard]] Expr if_then_else(Expr condition, Expr if_true, Expr if_false, Span span = {});
/// A call of an intrinsic whose type follows from its operands: math, bits, hints, shuffles and atomics.
[[nodiscard]] Expr call(Intrinsic intrinsic, Exprs args, Span span = {});
[[nodiscard]] Expr reinterpret(DType dtype, const Expr& value, Span span = {});

/// These check the number and types of the indices. A store casts its value, and does not broadcast it.
[[nodiscard]] Expr load(const Buffer& buffer, Exprs indices, Span span = {});
[[nodiscard]] Expr address_of(const Buffer& buffer, Exprs indices, Span span = {});
[[nodiscard]] Stmt store(const Buffer& buffer, Exprs indices, const Expr& value, Span span = {});
/// A loop from zero.
[[nodiscard]] Stmt loop(const Var& var, const Expr& extent, Stmt body, LoopKind kind = LoopKind::serial,
                        Span span = {});
/// `body` under `condition`, or alone if the condition is null or true.
[[nodiscard]] Stmt guard(const Expr& condition, Stmt body, Span span = {});

/// Either side of these two may be null, which stands for no condition.
[[nodiscard]] Expr logical_and(const Expr& a, const Expr& b);
[[nodiscard]] Expr logical_or(const Expr& a, const Expr& b);
/// The parts of `a and b and ...`, in order, without `likely`. Null has none.
[[nodiscard]] Exprs conjuncts(const Expr& condition);
/// True for an empty list.
[[nodiscard]] Expr all_of(const Exprs& conditions);
[[nodiscard]] Expr product(const Exprs& factors);

/// An operand of the short forms below. A C++ integer takes the type of the other side.
struct Operand {
  Operand(Expr given) : expr(std::move(given)) {}
  Operand(const Var& given) : expr(given) {}
  Operand(int64_t given) : number(given) {}
  Operand(int given) : number(given) {}
  Expr expr;
  int64_t number = 0;
};

[[nodiscard]] Expr operator+(const Operand& a, const Operand& b);
[[nodiscard]] Expr operator-(const Operand& a, const Operand& b);
[[nodiscard]] Expr operator*(const Operand& a, const Operand& b);
[[nodiscard]] Expr floordiv(const Operand& a, const Operand& b);
[[nodiscard]] Expr floormod(const Operand& a, const Operand& b);
[[nodiscard]] Expr min(const Operand& a, const Operand& b);
[[nodiscard]] Expr max(const Operand& a, const Operand& b);
[[nodiscard]] Expr eq(const Operand& a, const Operand& b);
[[nodiscard]] Expr ne(const Operand& a, const Operand& b);
[[nodiscard]] Expr lt(const Operand& a, const Operand& b);
[[nodiscard]] Expr le(const Operand& a, const Operand& b);
[[nodiscard]] Expr gt(const Operand& a, const Operand& b);
[[nodiscard]] Expr ge(const Operand& a, const Operand& b);
/// Any other operator, in the same way.
[[nodiscard]] Expr apply(BinaryOp op, const Operand& a, const Operand& b);

}  // namespace stratir::ir
