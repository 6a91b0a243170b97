#pragma once
#include <memory>
#include <optional>
#include <vector>

#include "arith/interval.h"
#include "ir/expr.h"
#include "support/function_ref.h"

namespace stratir::arith {

class Algebra;

/// An integer in normal form: a constant, and a sum of coefficient times atom. An atom is a variable, a floor
/// division, a modulo, a minimum, a maximum, a product of those, or something opaque such as a load.
struct Linear {
  struct Term {
    ir::Expr atom;
    int64_t coefficient;
  };
  std::vector<Term> terms;
  int64_t constant = 0;

  /// Zero where `atom` is no term of its own.
  [[nodiscard]] int64_t coefficient_of(const ir::Expr& atom) const;
  [[nodiscard]] ir::Expr to_expr(DType dtype) const;
};

/// The least and the greatest value, both included. Null where no bound is known.
struct Extremes {
  ir::Expr min;
  ir::Expr max;
};

/// Simplifies and proves under what it has been told. "Unknown" is always a safe answer.
///
/// Arithmetic in an index is exact. In a value it wraps, unless it is on sizes and loop variables with a symbolic
/// bound, or is proven to fit. Equal loads within one question are taken to have one value. Nothing is remembered
/// about memory, so a fact with a load in it is dropped: name the load with a variable to reason about it.
class Analyzer {
 public:
  Analyzer();
  /// Knows that the function's sizes are not negative, and that scalars which size nothing are data.
  explicit Analyzer(const ir::Function& function);
  Analyzer(const Analyzer&) = delete;
  Analyzer& operator=(const Analyzer&) = delete;
  ~Analyzer();

  /// Forgets, when it ends, what the analyzer has been told since it began.
  class Scope {
   public:
    explicit Scope(Analyzer& analyzer);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Analyzer& analyzer_;
    size_t mark_;
  };

  /// `var` lies in `range`, which is therefore not empty. Terms come out in the order of their coefficients' sizes,
  /// and then in the order in which their variables became known.
  void bind(const ir::Var& var, const ir::Range& range);
  /// `var` is `value`. Proofs see through it, and `simplify` keeps the name unless the value is a constant.
  void define(const ir::Var& var, const ir::Expr& value);
  void assume(const ir::Expr& condition);

  /// An equal expression of the same type. It takes any type, and vectors of indices come out as ramps if they can.
  [[nodiscard]] ir::Expr simplify(const ir::Expr& value);
  /// As `simplify`, for an index, an extent or a size.
  [[nodiscard]] ir::Expr simplify_index(const ir::Expr& index);
  /// As `simplify_index`, with defined variables replaced by their values.
  [[nodiscard]] ir::Expr expand_index(const ir::Expr& index);

  /// True only if the condition holds, in every lane. The quick test asks the normal form, intervals and strides.
  [[nodiscard]] bool prove_quickly(const ir::Expr& condition);
  /// Tries the quick test, and then `may_hold` on the opposite.
  [[nodiscard]] bool prove(const ir::Expr& condition);
  [[nodiscard]] bool prove_equal(const ir::Expr& index, const ir::Expr& other);
  /// False only if no values of the variables make all the conditions true, with their arithmetic taken as exact.
  /// The answer is exact, within a step budget, for `and`, `or` and comparisons of sums with `//`, `%`, `min` and
  /// `max` by constants. Any other term is taken for an unknown within its bounds.
  [[nodiscard]] bool may_hold(const ir::Exprs& conditions);

  /// These take indices, and see through defined variables. `bounds` and `stride` cover all lanes of a vector.
  [[nodiscard]] std::optional<int64_t> constant(const ir::Expr& index);
  [[nodiscard]] Interval bounds(const ir::Expr& index);
  [[nodiscard]] Stride stride(const ir::Expr& index);
  [[nodiscard]] Linear linear(const ir::Expr& index);
  /// Bounds on `index` while the variables for which `varies` holds run over their ranges, written over the other
  /// variables. It uses the conditions that are assumed, where they bound the varying part by a constant.
  /// A load counts as varying.
  [[nodiscard]] Extremes relax(const ir::Expr& index, FunctionRef<bool(const ir::Var&)> varies);

 private:
  std::unique_ptr<Algebra> algebra_;
};

}  // namespace stratir::arith
