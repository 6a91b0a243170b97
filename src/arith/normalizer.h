#pragma once
#include "arith/algebra.h"
#include "ir/rewrite.h"

namespace stratir::arith {

/// Reads expressions into the normal form, and writes them back simplified. It alone knows where arithmetic wraps.
class Normalizer final : public ir::Rewriter {
 public:
  struct Mode {
    bool is_index = false;  ///< Sums of sizes and loop variables are exact, whatever their type can hold.
    bool expands = false;   ///< Defined variables stand for their values.
  };

  Normalizer(Algebra& algebra, Mode mode) : algebra_(algebra), mode_(mode) {}

  /// A sum that the integer equals, or wraps to.
  Sum sum_of(const ir::Expr& expr);
  /// A sum that the integer equals.
  Sum value_of(const ir::Expr& expr);
  void assume(const ir::Expr& condition, bool holds);

 private:
  using ir::Rewriter::visit;
  using ir::Rewriter::visit_under;
  ir::Expr visit(const ir::Expr& expr) override;
  ir::Expr visit_index(const ir::Expr& index) override;
  ir::Expr visit_under(const ir::Expr& value, const ir::Expr& condition, bool holds) override;

  Sum variable_sum(const ir::Var& var);
  Sum binary_sum(const ir::Expr& expr);
  std::optional<Sum> ring_sum(ir::BinaryOp op, const Sum& a, const Sum& b, DType dtype);
  std::optional<Sum> rounding_sum(ir::BinaryOp op, const Sum& a, const Sum& b, const ir::Expr& expr);
  Sum cast_sum(const ir::Expr& expr);
  Sum select_sum(const ir::Expr& expr);
  Sum opaque(const ir::Expr& expr, const Sum& a = 0, const Sum& b = 0);
  bool is_exact(const Sum& sum, DType dtype);
  Sum settle(Sum sum, DType dtype);

  ir::Expr simplify_comparison(const ir::Expr& expr);
  std::optional<bool> decide(ir::BinaryOp op, const Sum& difference);
  ir::Expr write_comparison(ir::BinaryOp op, const Sum& difference, const ir::Expr& original);
  ir::Expr simplify_other(const ir::Expr& expr);
  void assume_comparison(const ir::Expr& condition, bool holds);

  Algebra& algebra_;
  Mode mode_;
  bool met_definition_ = false;
};

/// The comparison that holds where `op` does not, for integers.
[[nodiscard]] ir::BinaryOp opposite_of(ir::BinaryOp op);
/// A sum that is not negative exactly where `difference op 0` holds. `op` is one of the four inequalities.
[[nodiscard]] Sum as_inequality(ir::BinaryOp op, const Sum& difference);
/// The fields if `expr` compares integers, or else null.
[[nodiscard]] const ir::Binary* as_integer_comparison(const ir::Expr& expr);
/// Looks through `likely` and the like.
[[nodiscard]] const ir::Expr& without_hints(const ir::Expr& expr);

}  // namespace stratir::arith
