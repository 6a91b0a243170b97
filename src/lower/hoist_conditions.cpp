#include "lower/hoist_conditions.h"

#include <algorithm>

#include "arith/inequalities.h"
#include "arith/scoped_rewriter.h"
#include "arith/simplify.h"
#include "ir/build.h"

namespace stratir::lower {
namespace {

using namespace ir;

/// A branch without an `else`, or any other statement with no conditions.
struct Guarded {
  explicit Guarded(const Stmt& stmt) : body(stmt) {
    for (const If* branch = body.as<If>(); branch && !branch->else_body; branch = body.as<If>()) {
      for (const Expr& part : conjuncts(branch->condition)) conditions.push_back(part);
      body = Stmt(branch->then_body);
    }
  }
  [[nodiscard]] Stmt to_stmt() const { return guard(all_of(conditions), body); }

  Exprs conditions;
  Stmt body;
};

class ConditionHoister final : public arith::ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& before) override {
    Stmt stmt = ScopedRewriter::visit(before);
    if (stmt.as<For>()) return hoist_from_loop(stmt);
    return stmt.as<Sequence>() ? hoist_from_items(stmt) : stmt;
  }

  Stmt hoist_from_loop(const Stmt& stmt) {
    For loop = stmt.get<For>();
    Guarded inner(loop.body);
    if (inner.conditions.empty() || loop.min.reads_memory() || loop.extent.has_effect()) return stmt;
    if (all_of(inner.conditions).has_effect()) return stmt;
    const arith::Analyzer::Scope scope(analyzer());
    analyzer().bind(loop.var, {loop.min, loop.extent});
    Exprs outer;
    const size_t moved = std::erase_if(inner.conditions, [&](const Expr& condition) {
      if (condition.reads_memory() || uses(condition, loop.var)) return shorten(loop, condition);
      outer.push_back(condition);
      return true;
    });
    if (moved == 0) return stmt;
    loop.body = inner.to_stmt();
    return guard(all_of(outer), Stmt(std::move(loop), stmt.span()));
  }

  bool shorten(For& loop, const Expr& condition) {
    const auto sum = arith::as_inequality(condition, analyzer());
    if (!sum || arith::slope_of(*sum, loop.var) <= 0) return false;
    const Expr trips = arith::trips_below_zero(*sum, loop);
    const bool needs_constant = loop.loop_kind == LoopKind::vectorized || loop.loop_kind == LoopKind::unrolled;
    if (needs_constant && !trips.as<IntLiteral>()) return false;
    loop.extent = trips;
    return true;
  }

  /// Takes out the conditions that all the items have, apart from allocations.
  static Stmt hoist_from_items(const Stmt& stmt) {
    std::optional<Exprs> common;
    const auto contains = [](const Exprs& list, const Expr& expr) {
      return std::any_of(list.begin(), list.end(), [&](const Expr& other) { return equal(other, expr); });
    };
    for (const Stmt& item : items_of(stmt)) {
      if (item.as<Allocate>()) continue;
      const Guarded guarded(item);
      if (!common) common = guarded.conditions;
      if (all_of(guarded.conditions).has_effect()) return stmt;
      std::erase_if(*common,
                    [&](const Expr& part) { return part.reads_memory() || !contains(guarded.conditions, part); });
      if (common->empty()) return stmt;
    }
    if (!common) return stmt;
    Stmts items;
    for (const Stmt& item : items_of(stmt)) {
      Guarded guarded(item);
      std::erase_if(guarded.conditions, [&](const Expr& part) { return contains(*common, part); });
      items.push_back(guarded.to_stmt());
    }
    return guard(all_of(*common), sequence(std::move(items)));
  }
};

}  // namespace

Function hoist_conditions(const Function& function) {
  if (!any_stmt(function.body, [](const Stmt& stmt) { return stmt.as<If>() != nullptr; })) return function;
  arith::Analyzer analyzer(function);
  const Function result = ConditionHoister(analyzer).rewrite(function);
  return result.body.same_as(function.body) ? function : arith::simplify(result);
}

}  // namespace stratir::lower
