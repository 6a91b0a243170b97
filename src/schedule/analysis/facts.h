#pragma once
#include <optional>
#include <vector>

#include "arith/analyzer.h"
#include "ir/rewrite.h"
#include "schedule/tree.h"

namespace stratir::schedule {

/// A variable and the values that it takes: a loop, or an axis of a block.
struct Iterator {
  ir::Var var;
  ir::Range range;
};
using Iterators = std::vector<Iterator>;

[[nodiscard]] Iterators iterators_of(const Sites& loops);
[[nodiscard]] Iterators iterators_of(const ir::Block& block);
[[nodiscard]] Iterators iterators_of(const ir::Block& block, ir::AxisKind kind);
[[nodiscard]] bool uses_any(const ir::Expr& expr, const Iterators& iterators);
/// Each variable at the first of its values.
[[nodiscard]] ir::Substitution at_start(const Iterators& iterators);
/// Each axis of a leaf, and what it is bound to.
[[nodiscard]] ir::Substitution bindings_of(const Site& leaf);
[[nodiscard]] ir::Exprs values_of(const ir::Block& block);
/// Null for a plain statement.
[[nodiscard]] ir::Expr predicate_of(const Site& leaf);

/// `a and b` as one chain from the left. Either may be null.
[[nodiscard]] ir::Expr conjoin(ir::Expr a, const ir::Expr& b);

/// `a * b`, at once where one is the other's unit, as it mostly is among digits and their scales.
[[nodiscard]] ir::Expr times(const ir::Expr& a, const ir::Expr& b);

/// An analyzer that knows the loops and axes around a site, and writes its results as TVM's users expect to read them.
class Facts : public arith::Analyzer {
 public:
  /// Knows the variables of `at` too.
  Facts(const Tree& tree, const Site& at);

  using Analyzer::bind;
  void bind(const Iterators& iterators);

  [[nodiscard]] ir::Expr tidy(const ir::Expr& index);
  [[nodiscard]] ir::Range tidy(const ir::Range& range) { return {tidy(range.min), tidy(range.extent)}; }
  /// `a <= b`, or null if that is certain.
  [[nodiscard]] ir::Expr unless_proven_le(const ir::Expr& a, const ir::Expr& b);
  /// `a < b`, or null if that is certain.
  [[nodiscard]] ir::Expr unless_proven_lt(const ir::Expr& a, const ir::Expr& b);
  /// That `index` lies in `range`, without the sides that are certain.
  [[nodiscard]] ir::Expr unless_proven_within(const ir::Expr& index, const ir::Range& range);
  /// The parts of `condition` that are not certain, or null.
  [[nodiscard]] ir::Expr unless_proven(const ir::Expr& condition);

  [[nodiscard]] bool same(const ir::Expr& a, const ir::Expr& b);
  [[nodiscard]] bool same(const ir::Range& a, const ir::Range& b) {
    return same(a.min, b.min) && same(a.extent, b.extent);
  }
  [[nodiscard]] bool at_most(const ir::Expr& a, const ir::Expr& b);
  /// `a / b` if that is certain to leave no remainder, or else null.
  [[nodiscard]] ir::Expr quotient(const ir::Expr& a, const ir::Expr& b);

 private:
  /// From the bounds of the variables alone, which is cheap, and enough for most indices.
  arith::Interval rough_bounds(const ir::Expr& index);
  void bind_path(const Site& site);
  ir::Expr comparison(ir::BinaryOp op, const ir::Expr& a, const ir::Expr& b);
};

}  // namespace stratir::schedule
