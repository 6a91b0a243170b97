#include "ir/visit.h"

#include <algorithm>
#include <unordered_set>

namespace stratir::ir {
namespace {

/// Hands a statement's parts to the callbacks that were given, and passes over null ones.
struct Parts {
  ExprCallback on_expr;
  StmtCallback on_stmt;

  void add(const Expr& expr) const {
    if (expr && on_expr) on_expr(expr);
  }
  void add(const Stmt& stmt) const {
    if (stmt && on_stmt) on_stmt(stmt);
  }
  void add(const Range& range) const { add(range.min, range.extent); }
  void add(const Buffer& declared) const { add(declared->shape, declared->strides, declared->elem_offset); }
  void add(const BlockAxis& axis) const { add(axis.domain, axis.value); }
  void add(const Match& match) const { add(match.source.ranges, match.buffer); }
  template <class Item>
  void add(const std::vector<Item>& items) const {
    for (const Item& item : items) add(item);
  }
  template <class First, class Second, class... Rest>
  void add(const First& first, const Second& second, const Rest&... rest) const {
    add(first);
    add(second, rest...);
  }
};

}  // namespace

void for_each_child(const Expr& expr, ExprCallback on_expr) {
  if (!expr) return;
  const Parts parts{on_expr, {}};
  switch (expr.kind()) {
    case ExprKind::int_literal:
    case ExprKind::float_literal:
    case ExprKind::string_literal:
    case ExprKind::variable:
      return;
    case ExprKind::cast:
      return on_expr(expr.get<Cast>().value);
    case ExprKind::logical_not:
      return on_expr(expr.get<Not>().value);
    case ExprKind::binary:
      return parts.add(expr.get<Binary>().a, expr.get<Binary>().b);
    case ExprKind::select:
      return parts.add(expr.get<Select>().condition, expr.get<Select>().if_true, expr.get<Select>().if_false);
    case ExprKind::load:
      return parts.add(expr.get<Load>().indices, expr.get<Load>().predicate);
    case ExprKind::address:
      return parts.add(expr.get<Address>().indices);
    case ExprKind::ramp:
      return parts.add(expr.get<Ramp>().base, expr.get<Ramp>().stride);
    case ExprKind::broadcast:
      return on_expr(expr.get<Broadcast>().value);
    case ExprKind::shuffle:
      return parts.add(expr.get<Shuffle>().vectors);
    case ExprKind::call:
      return parts.add(expr.get<Call>().args);
  }
}

void for_each_child(const Stmt& stmt, ExprCallback on_expr, StmtCallback on_stmt) {
  if (!stmt) return;
  const Parts parts{on_expr, on_stmt};
  switch (stmt.kind()) {
    case StmtKind::sequence:
      return parts.add(stmt.get<Sequence>().items);
    case StmtKind::store:
      return parts.add(stmt.get<Store>().value, stmt.get<Store>().indices, stmt.get<Store>().predicate);
    case StmtKind::let:
      return parts.add(stmt.get<Let>().value);
    case StmtKind::allocate:
      return parts.add(stmt.get<Allocate>().buffer);
    case StmtKind::view:
      return parts.add(stmt.get<View>().buffer);
    case StmtKind::branch:
      return parts.add(stmt.get<If>().condition, stmt.get<If>().then_body, stmt.get<If>().else_body);
    case StmtKind::loop:
      return parts.add(stmt.get<For>().min, stmt.get<For>().extent, stmt.get<For>().body);
    case StmtKind::while_loop:
      return parts.add(stmt.get<While>().condition, stmt.get<While>().body);
    case StmtKind::jump:
    case StmtKind::barrier:
      return;
    case StmtKind::return_value:
      return parts.add(stmt.get<Return>().value);
    case StmtKind::evaluate:
      return parts.add(stmt.get<Evaluate>().value);
    case StmtKind::assertion:
      return parts.add(stmt.get<Assert>().condition);
    case StmtKind::attribute:
      return parts.add(stmt.get<Attribute>().subject, stmt.get<Attribute>().value, stmt.get<Attribute>().body);
    case StmtKind::block: {
      const auto& block = stmt.get<Block>();
      return parts.add(block.predicate, block.axes, block.buffers, block.matches, block.init, block.body);
    }
    case StmtKind::allreduce: {
      const auto& reduce = stmt.get<Allreduce>();
      return parts.add(reduce.condition, reduce.values, reduce.reducer.identity, reduce.reducer.results,
                       reduce.destinations, reduce.threads);
    }
  }
}

void for_each_expr(const Expr& root, ExprCallback callback) {
  if (!root) return;
  callback(root);
  for_each_child(root, [&](const Expr& child) { for_each_expr(child, callback); });
}

void for_each_expr(const Stmt& root, ExprCallback callback) {
  for_each_child(
      root, [&](const Expr& child) { for_each_expr(child, callback); },
      [&](const Stmt& child) { for_each_expr(child, callback); });
}

void for_each_stmt(const Stmt& root, StmtCallback callback) {
  if (!root) return;
  callback(root);
  for_each_child(root, {}, [&](const Stmt& child) { for_each_stmt(child, callback); });
}

bool any_expr(const Expr& root, FunctionRef<bool(const Expr&)> test) {
  bool found = root && test(root);
  if (!found) for_each_child(root, [&](const Expr& child) { found = found || any_expr(child, test); });
  return found;
}

bool any_expr(const Stmt& root, FunctionRef<bool(const Expr&)> test) {
  bool found = false;
  for_each_child(
      root, [&](const Expr& child) { found = found || any_expr(child, test); },
      [&](const Stmt& child) { found = found || any_expr(child, test); });
  return found;
}

bool any_stmt(const Stmt& root, FunctionRef<bool(const Stmt&)> test) {
  bool found = root && test(root);
  if (!found) for_each_child(root, {}, [&](const Stmt& child) { found = found || any_stmt(child, test); });
  return found;
}

bool has_effects(const Stmt& root) {
  return any_expr(root, [](const Expr& expr) { return expr.has_effect(); });
}

bool uses(const Expr& root, const Var& var) {
  return any_expr(root, [&](const Expr& expr) { return expr.same_as(var); });
}

bool uses(const Stmt& root, const Var& var) {
  return any_expr(root, [&](const Expr& expr) { return expr.same_as(var); });
}

std::vector<Var> variables_of(const Expr& root) {
  std::vector<Var> found;
  for_each_expr(root, [&](const Expr& expr) {
    const Var var = expr.as_var();
    if (var && std::find(found.begin(), found.end(), var) == found.end()) found.push_back(var);
  });
  return found;
}

std::vector<Var> symbolic_sizes(const Function& function) {
  std::unordered_set<Var> seen;
  for (const Param& param : function.params) seen.insert(param.var);
  std::vector<Var> sizes;
  const auto collect = [&](const Expr& extent) {
    for (const Var& var : variables_of(extent)) {
      if (seen.insert(var).second) sizes.push_back(var);
    }
  };
  for (const Param& param : function.params) {
    if (param.buffer) Parts{collect, {}}.add(param.buffer);
  }
  return sizes;
}

void for_each_access(const Expr& root, FunctionRef<void(const Access&)> callback) {
  for_each_child(root, [&](const Expr& child) { for_each_access(child, callback); });
  if (const auto* load = root.as<Load>()) {
    callback({Access::Kind::load, load->buffer, load->indices, root.span()});
  } else if (const auto* address = root.as<Address>()) {
    callback({Access::Kind::address, address->buffer, address->indices, root.span()});
  }
}

void for_each_access(const Stmt& root, FunctionRef<void(const Access&)> callback) {
  for_each_child(
      root, [&](const Expr& child) { for_each_access(child, callback); },
      [&](const Stmt& child) { for_each_access(child, callback); });
  if (const auto* store = root.as<Store>()) callback({Access::Kind::store, store->buffer, store->indices, root.span()});
}

}  // namespace stratir::ir
