#include "codegen/wgsl/uniformity.h"

#include <unordered_set>
#include <utility>

#include "codegen/shader/held_values.h"
#include "ir/build.h"
#include "ir/kernel.h"

namespace stratir::codegen {

using namespace ir;

namespace {

/// Which ways of leaving the statement in hand would pass a barrier by.
struct Exits {
  bool by_break = false;
  bool by_continue = false;
  bool by_return = false;
};

/// Finds the branches and loops that decide whether a barrier is reached.
class DeciderFinder {
 public:
  std::unordered_set<const StmtNode*> deciders;

  /// Gives whether `stmt` holds a barrier, or an exit that passes one by.
  bool walk(const Stmt& stmt, Exits exits) {
    if (const auto* jump = stmt.as<Jump>()) return jump->leaves_loop ? exits.by_break : exits.by_continue;
    if (stmt.as<Return>()) return exits.by_return;
    bool matters = stmt.as<Barrier>() != nullptr;
    if (const auto* list = stmt.as<Sequence>()) {
      for (auto item = list->items.rbegin(); item != list->items.rend(); ++item) {
        matters |= walk(*item, exits);
        if (!exits.by_continue && has_barrier(*item)) exits.by_continue = exits.by_return = true;
      }
      return matters;
    }
    if (stmt.as<For>() || stmt.as<While>()) {
      const bool repeats_barrier = has_barrier(stmt);
      exits = {repeats_barrier, false, exits.by_return || repeats_barrier};
    }
    for_each_child(stmt, {}, [&](const Stmt& child) { matters |= walk(child, exits); });
    if (matters && !stmt.as<Barrier>()) deciders.insert(stmt.node());
    return matters;
  }
};

/// The variables and local buffers that a browser's analysis may take to differ between threads.
class Divergence {
 public:
  Divergence(const Shader& shader, const std::unordered_set<const StmtNode*>& deciders)
      : shader_(shader), deciders_(deciders), varying_(shader.thread_id.begin(), shader.thread_id.end()) {
    for (size_t known = 0; known != varying_.size();) {
      known = varying_.size();
      spread(shader.body, false);
    }
  }

  [[nodiscard]] bool varies(const Expr& expr) const {
    return any_expr(expr, [&](const Expr& part) {
      const auto* load = part.as<Load>();
      if (!load) return part.has_effect() || varying_.contains(part.as_var());
      const Shader::Array* array = shader_.find(load->buffer);
      return array ? array->is_written : varying_.contains(load->buffer->data);
    });
  }

 private:
  void spread(const Stmt& stmt, bool diverged) {
    if (!deciders_.contains(stmt.node()))
      for_each_child(stmt, [&](const Expr& part) { diverged = diverged || varies(part); }, {});
    if (const auto* loop = stmt.as<For>(); loop && (diverged || varies(loop->min))) varying_.insert(loop->var);
    if (stmt.as<Let>() && diverged) varying_.insert(stmt.get<Let>().var);
    if (stmt.as<Store>() && diverged) varying_.insert(stmt.get<Store>().buffer->data);
    // Threads may leave a loop early at different trips.
    if ((stmt.as<For>() || stmt.as<While>()) && !deciders_.contains(stmt.node())) {
      diverged = diverged || any_stmt(stmt, [](const Stmt& part) { return part.as<Jump>() != nullptr; });
    }
    for_each_child(stmt, {}, [&](const Stmt& child) { spread(child, diverged); });
  }

  const Shader& shader_;
  const std::unordered_set<const StmtNode*>& deciders_;
  std::unordered_set<Var> varying_;
};

class UniformityShower final : public Binder {
 public:
  UniformityShower(const std::unordered_set<const StmtNode*>& deciders, const Divergence& divergence)
      : deciders_(deciders), divergence_(divergence) {}

 private:
  Expr lower(const Expr& expr) override { return expr; }

  Expr shown(const Expr& value) {
    if (!divergence_.varies(value)) return value;
    const Expr number = share(call_builtin(dtypes::i32, builtin::uniform, {cast(dtypes::i32, value)}), "agreed");
    return value.dtype().is_bool() ? ne(number, 0) : cast(value.dtype(), number);
  }

  Stmt lower(const Stmt& stmt) override {
    if (!deciders_.contains(stmt.node())) return stmt;
    if (const auto* branch = stmt.as<If>()) {
      const Expr condition = shown(branch->condition);
      return Stmt(If{condition, rewrite(branch->then_body), rewrite(branch->else_body)}, stmt.span());
    }
    if (const auto* loop = stmt.as<While>()) {
      if (!divergence_.varies(loop->condition)) return Stmt(While{loop->condition, rewrite(loop->body)}, stmt.span());
      Expr condition;
      Stmts body = collect([&] { condition = shown(loop->condition); });
      body.push_back(guard(logical_not(condition), Stmt(Jump{true})));
      body.push_back(rewrite(loop->body));
      return Stmt(While{boolean(true), sequence(std::move(body))}, stmt.span());
    }
    // Threads may start at different values and still make the same number of trips, so the loop counts from zero.
    For loop = stmt.get<For>();
    loop.extent = shown(loop.extent);
    loop.body = rewrite(loop.body);
    if (divergence_.varies(loop.min)) {
      const Var trip("trip", loop.var.dtype());
      loop.body = sequence({Stmt(Let{loop.var, share(loop.min, "start") + trip}), loop.body});
      loop.var = trip;
      loop.min = constant(trip.dtype(), 0);
    }
    return Stmt(std::move(loop), stmt.span());
  }

  const std::unordered_set<const StmtNode*>& deciders_;
  const Divergence& divergence_;
};

}  // namespace

Stmt show_uniformity(const Shader& shader) {
  DeciderFinder finder;
  finder.walk(shader.body, {});
  if (finder.deciders.empty()) return shader.body;
  const Divergence divergence(shader, finder.deciders);
  return UniformityShower(finder.deciders, divergence).rewrite(shader.body);
}

}  // namespace stratir::codegen
