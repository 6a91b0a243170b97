#pragma once
#include <unordered_map>

#include "ir/expr.h"
#include "runtime/plan.h"

namespace stratir::driver {

/// Turns the host's variables and expressions into those of a plan. What the host cannot compute is an `Error`.
class FormulaWriter {
 public:
  /// Where a local array of the host's lies among the variables.
  struct Element {
    int first;
    runtime::Formula index;
    runtime::Formula count;
  };

  explicit FormulaWriter(runtime::Plan& plan) : plan_(plan) {}

  int define(const ir::Var& var);
  void define_array(const ir::Buffer& buffer);
  [[nodiscard]] Element element(const ir::Buffer& buffer, const ir::Exprs& indices, const Span& span);

  /// In its own type, which wraps.
  [[nodiscard]] runtime::Formula value(const ir::Expr& expr) { return write(expr, false); }
  /// In 64 bits whatever its type, since arithmetic on sizes is exact.
  [[nodiscard]] runtime::Formula size(const ir::Expr& expr) { return write(expr, true); }

 private:
  using Op = runtime::Term::Op;
  struct Array {
    int first;
    int64_t count;
    DType dtype;
  };

  runtime::Formula add(const runtime::Term& term);
  runtime::Formula constant(DType dtype, int64_t value);
  runtime::Formula write(const ir::Expr& expr, bool is_size);
  runtime::Formula write_new(const ir::Expr& expr, bool is_size);
  runtime::Formula write_variable(const ir::Var& var);
  runtime::Formula write_call(const ir::Expr& expr, bool is_size);

  runtime::Plan& plan_;
  std::unordered_map<ir::Var, int> variables_;
  std::unordered_map<ir::Var, Array> arrays_;
  /// As values and as sizes.
  std::unordered_map<ir::Expr, runtime::Formula, ir::ExprHash, ir::ExprEqual> written_[2];
};

[[noreturn]] void refuse_on_host(const Span& span, std::string_view what);

}  // namespace stratir::driver
