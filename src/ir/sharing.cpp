#include "ir/sharing.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "support/error.h"

namespace stratir::ir {
namespace {

/// A shallower expression is not worth measuring.
constexpr uint32_t least_depth = 8;
constexpr uint64_t least_size = 1000;
constexpr uint64_t tolerated_growth = 8;

/// The distinct nodes of some expressions.
class Census {
 public:
  struct Entry {
    uint64_t size = 0;
    int uses = 0;
    bool always_runs = false;
  };

  /// Gives the size written out, which stops growing past the limit.
  uint64_t add(const Expr& expr) {
    Entry& entry = entries_[expr.node()];
    if (entry.uses++ > 0) return entry.size;
    entry.size = 1;
    for_each_child(expr,
                   [&](const Expr& child) { entry.size = std::min(entry.size + add(child), max_expression_size + 1); });
    return entry.size;
  }

  void mark_always_running(const Expr& expr) {
    if (std::exchange(entries_[expr.node()].always_runs, true)) return;
    const auto* select = expr.as<Select>();
    const auto* binary = expr.as<Binary>();
    if (select && select->lazy) return mark_always_running(select->condition);
    if (binary && is_logical(binary->op)) return mark_always_running(binary->a);
    for_each_child(expr, [&](const Expr& child) { mark_always_running(child); });
  }

  [[nodiscard]] const Entry& of(const Expr& expr) const { return entries_.at(expr.node()); }
  [[nodiscard]] size_t count() const { return entries_.size(); }

 private:
  std::unordered_map<const ExprNode*, Entry> entries_;
};

class Namer final : public Rewriter {
 public:
  explicit Namer(const Census& census) : census_(census) {}
  Stmts bindings;

 private:
  Expr visit(const Expr& expr) override {
    if (expr.node()->depth == 1) return expr;
    Expr& result = results_[expr.node()];
    if (result) return result;
    result = descend(expr);
    // A load that a condition guards must stay under it.
    const Census::Entry& entry = census_.of(expr);
    if (entry.uses == 1 || (expr.reads_memory() && !entry.always_runs)) return result;
    const Var part("part", expr.dtype(), expr.span());
    bindings.emplace_back(Let{part, result}, expr.span());
    return result = part;
  }

  const Census& census_;
  std::unordered_map<const ExprNode*, Expr> results_;
};

}  // namespace

void check_expression_size(const Expr& expr) {
  if (expr.node()->depth < least_depth || Census().add(expr) <= max_expression_size) return;
  throw Error(expr.span(), cat("written out, this expression has more than ", max_expression_size, " parts"))
      .help("bind the parts that it repeats with T.let");
}

bool is_too_large_to_inline(const Expr& expr) {
  int nodes_left = 1000;
  return any_expr(expr, [&](const Expr& /*part*/) { return --nodes_left < 0; });
}

Stmt name_repeated_parts(const Stmt& stmt) {
  if (!stmt.as<Store>() && !stmt.as<Let>() && !stmt.as<Return>()) return stmt;
  bool is_deep = false;
  bool has_effect = false;
  for_each_child(stmt,
                 [&](const Expr& expr) {
                   is_deep |= expr.node()->depth >= least_depth;
                   has_effect |= expr.has_effect();
                 },
                 {});
  if (!is_deep || has_effect) return stmt;
  Census census;
  uint64_t size = 0;
  for_each_child(stmt, [&](const Expr& expr) { size += census.add(expr); }, {});
  if (size < std::max(least_size, tolerated_growth * census.count())) return stmt;
  const auto* store = stmt.as<Store>();
  if (!store || !store->predicate)
    for_each_child(stmt, [&](const Expr& expr) { census.mark_always_running(expr); }, {});
  Namer namer(census);
  const Stmt shorter = namer.rewrite(stmt);
  namer.bindings.push_back(shorter);
  return sequence(std::move(namer.bindings));
}

}  // namespace stratir::ir
