#include "lower/thread_dependence.h"

#include <unordered_map>

#include "ir/kernel.h"
#include "ir/visit.h"

namespace stratir::lower {

using namespace ir;

ThreadDependence::ThreadDependence(const Stmt& root, const Var& thread, std::unordered_set<Var> loops)
    : loops_(std::move(loops)), varying_{thread} {
  find_private_buffers(root, false);
  for (const Var& data : escaping_) {
    if (!inner_.contains(data)) private_.erase(data);
  }
  for (size_t known = 0; known != varying_.size() + divergent_loops_.size();) {
    known = varying_.size() + divergent_loops_.size();
    spread(root, {});
  }
}

bool ThreadDependence::is_axis_loop(const Stmt& stmt) const {
  return stmt.as<For>() && loops_.contains(stmt.get<For>().var);
}

/// A buffer that is read outside the axis's loops gathers what the threads have written, so there is only one.
void ThreadDependence::find_private_buffers(const Stmt& stmt, bool is_inside) {
  if (const auto* allocate = stmt.as<Allocate>(); allocate && owner_of(allocate->buffer->scope) >= Owner::warp) {
    private_.insert(allocate->buffer->data);
    if (is_inside) inner_.insert(allocate->buffer->data);
  }
  if (const auto* view = stmt.as<View>()) escaping_.insert(view->buffer->data);
  const auto note = [&](const Expr& part) {
    if (part.dtype().is_handle() && part.as_var()) escaping_.insert(part.as_var());
    if (!is_inside && part.as<Load>()) private_.erase(part.get<Load>().buffer->data);
  };
  for_each_child(
      stmt, [&](const Expr& expr) { for_each_expr(expr, note); },
      [&](const Stmt& child) { find_private_buffers(child, is_inside || is_axis_loop(stmt)); });
}

bool ThreadDependence::varies(const Expr& expr) const {
  return any_expr(expr, [&](const Expr& part) {
    if (const auto* load = part.as<Load>()) return varies(load->buffer->data) || varying_views_.contains(load->buffer);
    if (const auto* address = part.as<Address>())
      return varies(address->buffer->data) || varying_views_.contains(address->buffer);
    return part.as<Variable>() && varies(part.as_var());
  });
}

/// Whoever is given a pointer may write through it.
void ThreadDependence::mark_written(const Expr& expr) {
  for_each_expr(expr, [&](const Expr& part) {
    const Var data = part.as<Address>() ? part.get<Address>().buffer->data : part.as_var();
    if (data && private_.contains(data)) varying_.insert(data);
  });
}

bool ThreadDependence::spread(const Stmt& stmt, Context context) {
  const auto* store = stmt.as<Store>();
  const auto* let = stmt.as<Let>();
  bool own = store && (context.is_chosen || varies(store->buffer->data) || varying_views_.contains(store->buffer));
  for_each_child(stmt,
                 [&](const Expr& expr) {
                   own = own || (context.is_inside && expr.has_effect()) ||
                         (context.is_chosen && expr.reads_memory()) || varies(expr);
                 },
                 {});
  if (stmt.as<Jump>() || stmt.as<Allreduce>() || stmt.as<Assert>()) own |= context.is_chosen;
  if (own) {
    for_each_child(stmt, [&](const Expr& expr) { mark_written(expr); }, {});
    if (let) varying_.insert(let->var);
    if (store && private_.contains(store->buffer->data)) varying_.insert(store->buffer->data);
    if (stmt.as<View>()) varying_views_.insert(stmt.get<View>().buffer);
    if (stmt.as<Jump>()) divergent_loops_.insert(context.loop);
  }
  if (is_axis_loop(stmt)) {
    context.is_inside = true;
  } else if (stmt.as<For>() || stmt.as<While>()) {
    context.loop = stmt.node();
    if (own) divergent_loops_.insert(stmt.node());
    own = diverges(stmt);
  }
  context.is_chosen |= own;
  for_each_child(stmt, {}, [&](const Stmt& child) { own |= spread(child, context); });
  if (const auto* allocate = stmt.as<Allocate>()) own |= varies(allocate->buffer->data);
  if (own) varying_stmts_.insert(stmt.node());
  return own;
}

bool ThreadDependence::meets(const Stmt& stmt, bool only_exchanges) const {
  if (has_barrier(stmt)) return true;
  struct Touched {
    Buffer buffer;
    Exprs indices;
    bool is_written = false;
    bool differs = false;
  };
  std::unordered_map<Var, Touched> touched;
  bool found = false;
  for_each_access(stmt, [&](const Access& access) {
    if (private_.contains(access.buffer->data) || access.kind == Access::Kind::address) return;
    if (only_exchanges && access.buffer->scope == Scope::global) return;
    const auto [place, is_first] = touched.try_emplace(access.buffer->data, Touched{access.buffer, access.indices});
    Touched& entry = place->second;
    entry.is_written |= access.kind == Access::Kind::store;
    entry.differs |=
        only_exchanges ? entry.buffer != access.buffer || !equal(entry.indices, access.indices) : !is_first;
    found |= entry.is_written && entry.differs;
  });
  return found;
}

}  // namespace stratir::lower
