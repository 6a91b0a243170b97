#include "arith/name_sure_loads.h"

#include <algorithm>
#include <unordered_set>

#include "ir/rewrite.h"

namespace stratir::arith {
namespace {

using namespace ir;
using Places = std::unordered_set<Expr, ExprHash, ExprEqual>;

bool guards_a_load(const Expr& expr) {
  const auto* pair = expr.as<Binary>();
  return pair && is_logical(pair->op) && pair->b.reads_memory();
}

void add_sure_loads(const Expr& expr, Places& places) {
  if (expr.as<Load>()) places.insert(expr);
  if (const auto* choice = expr.as<Select>(); choice && choice->lazy) return add_sure_loads(choice->condition, places);
  if (guards_a_load(expr)) return add_sure_loads(expr.get<Binary>().a, places);
  if (!expr.as<Load>()) for_each_child(expr, [&](const Expr& child) { add_sure_loads(child, places); });
}

Stmt name_in_list(const Stmt& list) {
  const auto is_straight = [](const Stmt& item) {
    const bool is_plain = item.as<Let>() || (item.as<Store>() && !item.get<Store>().predicate);
    return is_plain && !has_effects(item);
  };
  const auto old = items_of(list);
  if (!list.as<Sequence>() || !std::all_of(old.begin(), old.end(), is_straight)) return list;
  Places sure;
  for (const Stmt& item : old) {
    if (const auto* store = item.as<Store>()) sure.insert(Expr(Load{store->buffer, store->indices}));
    for_each_child(item, [&](const Expr& child) { add_sure_loads(child, sure); }, {});
  }
  Stmts items;
  for (const Stmt& item : old) {
    const auto name = [&](const Expr& part) -> Expr {
      const auto is_loaded = [](const Expr& index) { return index.reads_memory(); };
      const auto* load = part.as<Load>();
      if (!load || !sure.contains(part) || std::any_of(load->indices.begin(), load->indices.end(), is_loaded))
        return part;
      const Var value(load->buffer->name, part.dtype(), part.span());
      items.emplace_back(Let{value, part}, item.span());
      return value;
    };
    Stmt named = any_expr(item, &guards_a_load) ? rewrite_exprs(item, name) : item;
    items.push_back(std::move(named));
  }
  return sequence(std::move(items));
}

}  // namespace

Stmt name_sure_loads(const Stmt& body) {
  return any_expr(body, &guards_a_load) ? rewrite_stmts(body, &name_in_list) : body;
}

}  // namespace stratir::arith
