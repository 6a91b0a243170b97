#pragma once
#include <string>

#include "ir/build.h"
#include "ir/lanes.h"
#include "ir/rewrite.h"

namespace stratir::codegen {

/// A rewriter whose rules may put statements before the one in hand, chiefly to name a value that they use twice.
/// Where that would run something that a lazy operator or a `while` guards, the guard becomes a branch.
class Binder : public ir::Rewriter {
 public:
  /// A variable that holds `value`, or `value` itself if it costs nothing to repeat.
  ir::Expr share(const ir::Expr& value, std::string name);
  /// The same, under a name that suits the value.
  ir::Expr share(const ir::Expr& value);
  void precede(ir::Stmt stmt) { pending_.push_back(std::move(stmt)); }
  /// Declares a local buffer that holds one value of `dtype`, and gives a load of that value.
  ir::Expr declare_cell(std::string name, DType dtype);

 protected:
  /// The rules. They call `children` where another rewriter calls `descend`.
  virtual ir::Expr lower(const ir::Expr& expr) { return children(expr); }
  virtual ir::Stmt lower(const ir::Stmt& stmt) { return children(stmt); }
  /// Whether a lazy operator can stay one, given that its guarded sides need no statements.
  [[nodiscard]] virtual bool keeps_lazy_operators() const { return true; }

  ir::Expr children(const ir::Expr& expr);
  ir::Stmt children(const ir::Stmt& stmt);
  /// Runs `work`, and gives the statements that it would have put first.
  ir::Stmts collect(FunctionRef<void()> work);

 private:
  struct Guarded {
    ir::Stmts before;
    ir::Expr value;
  };

  ir::Expr visit(const ir::Expr& expr) final { return lower(expr); }
  ir::Stmt visit(const ir::Stmt& stmt) final;
  Guarded rewrite_apart(const ir::Expr& expr);
  Guarded rewrite_side(const ir::Expr& side);
  ir::Expr branch(const ir::Expr& condition, Guarded if_true, Guarded if_false);
  ir::Expr rewrite_lazy(const ir::Expr& expr, const ir::Select& select);
  ir::Expr rewrite_lazy(const ir::Expr& expr, const ir::Binary& logical);

  ir::Stmts pending_;
};

/// Stores `value` where `load` reads.
[[nodiscard]] ir::Stmt store_to(const ir::Expr& load, const ir::Expr& value);
/// `value` in the type of the float `x`.
[[nodiscard]] ir::Expr like(const ir::Expr& x, double value);
[[nodiscard]] ir::Expr bit_and(const ir::Operand& a, const ir::Operand& b);
[[nodiscard]] ir::Expr bit_or(const ir::Operand& a, const ir::Operand& b);
/// The bits of a float as an unsigned integer.
[[nodiscard]] ir::Expr bits_of(const ir::Expr& value);
[[nodiscard]] constexpr DType unsigned_like(DType dtype) {
  return {DType::Code::unsigned_int, dtype.bits, dtype.lanes};
}

}  // namespace stratir::codegen
