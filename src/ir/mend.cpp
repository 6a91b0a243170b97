#include "ir/mend.h"

#include <unordered_set>

#include "ir/rewrite.h"

namespace stratir::ir {
namespace {

/// The variable that a statement defines itself, or a null one.
Var defined_by(const Stmt& stmt) {
  if (const auto* loop = stmt.as<For>()) return loop->var;
  if (const auto* let = stmt.as<Let>()) return let->var;
  if (const auto* allocate = stmt.as<Allocate>()) return allocate->buffer->data;
  return {};
}

std::unordered_map<Var, Stmts> missing_views(const Function& function) {
  std::unordered_set<Buffer> known;
  for (const Param& param : function.params) known.insert(param.buffer);
  for_each_stmt(function.body, [&](const Stmt& stmt) {
    if (const auto* allocate = stmt.as<Allocate>()) known.insert(allocate->buffer);
    if (const auto* view = stmt.as<View>()) known.insert(view->buffer);
  });
  std::unordered_map<Var, Stmts> views;
  for_each_access(function.body, [&](const Access& access) {
    if (known.insert(access.buffer).second) views[access.buffer->data].emplace_back(View{access.buffer}, access.span);
  });
  return views;
}

}  // namespace

Function mend(const Function& function) {
  std::unordered_map<Var, Stmts> views = missing_views(function);
  std::unordered_set<Var> defined;
  bool has_repeats = false;
  const Stmt body = rewrite_stmts(function.body, [&](const Stmt& stmt) {
    const Var var = defined_by(stmt);
    if (var && !defined.insert(var).second) has_repeats = true;
    return views.contains(var) ? sequence({stmt, sequence(views.at(var))}) : stmt;
  });
  Stmts items;
  for (const Param& param : function.params) {
    if (views.contains(param.var)) items.push_back(sequence(views.at(param.var)));
  }
  items.push_back(body);
  const Stmt mended = items.size() == 1 ? body : sequence(std::move(items));
  return function.with_body(has_repeats ? renew_definitions(mended) : mended);
}

}  // namespace stratir::ir
