#include "lower/repeated_loads.h"

#include <unordered_map>

#include "ir/rewrite.h"

namespace stratir::lower {
namespace {

using namespace ir;

/// The outermost loads of global memory that `expr` is sure to make.
void collect_sure_loads(const Expr& expr, Exprs& loads) {
  if (!expr.reads_memory()) return;
  const auto* choice = expr.as<Select>();
  const auto* pair = expr.as<Binary>();
  if (choice && choice->lazy) return collect_sure_loads(choice->condition, loads);
  if (pair && is_logical(pair->op)) return collect_sure_loads(pair->a, loads);
  const auto* load = expr.as<Load>();
  if (load && load->predicate) return;
  if (load && load->buffer->scope == Scope::global) loads.push_back(expr);
  if (!load) for_each_child(expr, [&](const Expr& child) { collect_sure_loads(child, loads); });
}

class LoadNamer final : public Rewriter {
 public:
  std::unordered_map<Expr, Expr, ExprHash, ExprEqual> names;

 private:
  using Rewriter::visit;
  Expr visit(const Expr& expr) override {
    const auto found = names.find(expr);
    return found != names.end() ? found->second : descend(expr);
  }
};

Stmt with_named_loads(const Stmt& stmt) {
  if (!stmt.as<Store>() || stmt.get<Store>().predicate || stmt.get<Store>().value.has_effect()) return stmt;
  Store store = stmt.get<Store>();
  Exprs loads;
  collect_sure_loads(store.value, loads);
  std::unordered_map<Expr, int, ExprHash, ExprEqual> counts;
  for_each_expr(store.value, [&](const Expr& part) {
    if (part.as<Load>()) ++counts[part];
  });
  LoadNamer namer;
  Stmts items;
  for (const Expr& load : loads) {
    if (counts[load] < 2 || namer.names.contains(load)) continue;
    const Var name(load.get<Load>().buffer->name + "_value", load.dtype(), load.span());
    items.emplace_back(Let{name, load}, stmt.span());
    namer.names.emplace(load, name);
  }
  if (items.empty()) return stmt;
  store.value = namer.rewrite(store.value);
  items.emplace_back(std::move(store), stmt.span());
  return sequence(std::move(items));
}

}  // namespace

Function name_repeated_loads(const Function& function) {
  return function.with_body(rewrite_stmts(function.body, &with_named_loads));
}

}  // namespace stratir::lower
