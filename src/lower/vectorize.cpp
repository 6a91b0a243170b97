#include "lower/vectorize.h"

#include <algorithm>
#include <unordered_set>

#include "arith/inequalities.h"
#include "arith/lane_hazards.h"
#include "arith/scoped_rewriter.h"
#include "arith/simplify.h"
#include "arith/widen.h"
#include "ir/build.h"
#include "lower/inline_indices.h"
#include "memory/kernels.h"
#include "support/text.h"
#include "target/target.h"

namespace stratir::lower {
namespace {

using namespace ir;

/// A longer vector would be split into more registers than there are.
constexpr int64_t max_lanes_for_cpu = 128;
constexpr int64_t max_lanes_for_gpu = 32;

class VectorSizer final : public arith::ScopedRewriter {
 public:
  VectorSizer(arith::Analyzer& analyzer, const Target& target) : ScopedRewriter(analyzer), target_(target) {}

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& before) override {
    Stmt stmt = ScopedRewriter::visit(before);
    if (!is_vector_loop(stmt)) return stmt;
    const auto& loop = stmt.get<For>();
    const int64_t limit = target_.has_threads ? max_lanes_for_gpu : max_lanes_for_cpu;
    const int64_t most = analyzer().bounds(loop.extent).max;
    if (most <= limit && loop.extent.as<IntLiteral>()) return stmt;
    if (loop.extent.reads_memory() || loop.min.reads_memory() || (most > limit && target_.has_threads)) {
      return memory::with_loop_kind(loop, LoopKind::serial, stmt.span());
    }
    const Var lane(loop.var->name, loop.var.dtype(), loop.var.span());
    const auto vector = [&](const Expr& start, int64_t lanes) {
      const Stmt body =
          guard(lt(start + lane, loop.extent), substitute(loop.body, {{loop.var, loop.min + start + lane}}));
      return ir::loop(lane, integer(lanes), body, LoopKind::vectorized, stmt.span());
    };
    if (most <= limit) return vector(constant(lane.dtype(), 0), most);
    const int64_t lanes = register_lanes_of(target_);
    const Var chunk(cat(loop.var->name, "_chunk"), loop.var.dtype(), loop.var.span());
    return ir::loop(chunk, ceildiv(loop.extent, integer(lanes)), vector(chunk * lanes, lanes), LoopKind::serial,
                    stmt.span());
  }

  const Target& target_;
};

class Vectorizer final : public arith::ScopedRewriter {
 public:
  Vectorizer(arith::Analyzer& analyzer, const Target& target) : ScopedRewriter(analyzer), target_(target) {}

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& before) override {
    Stmt stmt = ScopedRewriter::visit(before);
    if (!is_vector_loop(stmt)) return stmt;
    For loop = stmt.get<For>();
    const int64_t lanes = as_integer(loop.extent).value_or(0);
    const bool is_short = lanes > 0 && lanes <= max_lanes_for_gpu;
    Stmt in_order = memory::with_loop_kind(
        loop, is_short && target_.has_threads ? LoopKind::unrolled : LoopKind::serial, stmt.span());
    const bool has_vectors = any_expr(loop.body, [](const Expr& part) { return part.dtype().is_vector(); });
    if (has_vectors) return memory::with_loop_kind(loop, is_short ? LoopKind::unrolled : LoopKind::serial, stmt.span());
    if (lanes < 2 || lanes > max_lanes_for_cpu || loop.min.reads_memory()) return in_order;
    loop.body = inline_indices(loop.body);
    if (!arith::lanes_are_independent(loop, analyzer())) return in_order;
    const Exprs bounds = find_lane_bounds(loop);
    if (bounds.empty()) {
      const Stmt wide = arith::widen(loop, analyzer());
      return wide ? wide : in_order;
    }
    const Stmt fast = arith::widen(without(bounds, loop), analyzer());
    // A GPU has no masked vectors, so there the loop itself is the better slow path.
    const Stmt slow = target_.has_threads ? in_order : arith::widen(loop, analyzer());
    if (!fast || !slow) return in_order;
    const Expr all_lanes = in_all_lanes(bounds, loop);
    if (const auto known = as_integer(all_lanes)) return *known != 0 ? fast : slow;
    return Stmt(If{all_lanes, renew_definitions(fast), slow}, stmt.span());
  }

  /// The conditions that guard accesses, and that hold in all the lanes if they do at both ends.
  Exprs find_lane_bounds(const For& loop) {
    Exprs bounds;
    std::unordered_set<Var> inner;
    const arith::Analyzer::Scope scope(analyzer());
    analyzer().bind(loop.var, {loop.min, loop.extent});
    const auto add = [&](const Expr& condition) {
      for (const Expr& part : conjuncts(condition)) {
        if (any_expr(part, [&](const Expr& var) { return inner.contains(var.as_var()); })) continue;
        const auto sum = arith::as_inequality(part, analyzer());
        if (sum && arith::slope_of(*sum, loop.var) != 0) bounds.push_back(part);
      }
    };
    for_each_stmt(loop.body, [&](const Stmt& stmt) {
      if (stmt.as<For>() || stmt.as<Let>()) inner.insert(stmt.as<For>() ? stmt.get<For>().var : stmt.get<Let>().var);
      // On a CPU the ragged edges have been split off, so a branch that is left is at the edge.
      if (stmt.as<If>() && target_.has_threads) add(stmt.get<If>().condition);
    });
    for_each_expr(loop.body, [&](const Expr& expr) {
      const auto* choice = expr.as<Select>();
      if (choice && choice->lazy && choice->if_true.reads_memory()) add(choice->condition);
    });
    return bounds;
  }

  For without(const Exprs& bounds, For loop) {
    const arith::Analyzer::Scope scope(analyzer());
    analyzer().bind(loop.var, {loop.min, loop.extent});
    loop.body =
        arith::simplify(rewrite_exprs(loop.body,
                                      [&](const Expr& expr) {
                                        return std::any_of(bounds.begin(), bounds.end(),
                                                           [&](const Expr& bound) { return equal(bound, expr); })
                                                   ? boolean(true)
                                                   : expr;
                                      }),
                        analyzer());
    return loop;
  }

  Expr in_all_lanes(const Exprs& bounds, const For& loop) {
    Exprs ends;
    for (const Expr& bound : bounds) {
      const arith::Analyzer::Scope scope(analyzer());
      analyzer().bind(loop.var, {loop.min, loop.extent});
      const bool is_upper = arith::slope_of(*arith::as_inequality(bound, analyzer()), loop.var) > 0;
      ends.push_back(substitute(bound, {{loop.var, is_upper ? loop.min + loop.extent - 1 : loop.min}}));
    }
    return analyzer().simplify(all_of(ends));
  }

  const Target& target_;
};

}  // namespace

bool is_vector_loop(const Stmt& stmt) { return stmt.as<For>() && stmt.get<For>().loop_kind == LoopKind::vectorized; }

int register_lanes_of(const Target& target) { return std::max(target.vector_bytes / 4, 4); }

Function size_vector_loops(const Function& function, const Target& target) {
  const auto needs_size = [](const Stmt& stmt) {
    return is_vector_loop(stmt) && as_integer(stmt.get<For>().extent).value_or(INT64_MAX) > max_lanes_for_gpu;
  };
  if (!any_stmt(function.body, needs_size)) return function;
  arith::Analyzer analyzer(function);
  return VectorSizer(analyzer, target).rewrite(function);
}

Function vectorize_loops(const Function& function, const Target& target) {
  if (!any_stmt(function.body, &is_vector_loop)) return function;
  arith::Analyzer analyzer(function);
  return Vectorizer(analyzer, target).rewrite(function);
}

}  // namespace stratir::lower
