#include "memory/placement/lift_allocations.h"

#include <unordered_set>

#include "ir/rewrite.h"

namespace stratir::memory {
namespace {

/// Moves to `lifted` the allocations of `body` whose sizes need none of `hidden`, and gives the rest.
ir::Stmt take_allocations(const ir::Stmt& body, std::unordered_set<ir::Var> hidden, ir::Stmts& lifted) {
  const auto is_hidden = [&](const ir::Expr& part) { return part.reads_memory() || hidden.contains(part.as_var()); };
  ir::Stmts rest;
  for (const ir::Stmt& item : ir::items_of(body)) {
    if (const auto* let = item.as<ir::Let>()) hidden.insert(let->var);
    const bool moves = item.as<ir::Allocate>() != nullptr && !ir::any_expr(item, is_hidden);
    (moves ? lifted : rest).push_back(item);
  }
  return ir::sequence(std::move(rest));
}

ir::Stmt lift(const ir::Stmt& stmt) {
  ir::Stmts lifted;
  ir::Stmt rest;
  if (const auto* loop = stmt.as<ir::For>()) {
    if (!runs_in_order(*loop)) return stmt;
    ir::For changed = *loop;
    changed.body = take_allocations(loop->body, {loop->var}, lifted);
    rest = ir::Stmt(std::move(changed), stmt.span());
  } else if (const auto* repeat = stmt.as<ir::While>()) {
    rest = ir::Stmt(ir::While{repeat->condition, take_allocations(repeat->body, {}, lifted)}, stmt.span());
  } else if (stmt.as<ir::Sequence>() != nullptr) {
    rest = take_allocations(stmt, {}, lifted);
  }
  if (lifted.empty()) return stmt;
  lifted.push_back(rest);
  return ir::sequence(std::move(lifted));
}

}  // namespace

ir::Function lift_allocations(const ir::Function& function) {
  return function.with_body(ir::rewrite_stmts(function.body, [](const ir::Stmt& stmt) { return lift(stmt); }));
}

}  // namespace stratir::memory
