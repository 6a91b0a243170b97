#include "lower/accumulators.h"

#include <algorithm>
#include <unordered_set>

#include "arith/inequalities.h"
#include "arith/scoped_rewriter.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "lower/vectorize.h"
#include "support/text.h"
#include "target/target.h"

namespace stratir::lower {
namespace {

using namespace ir;

constexpr int64_t vector_registers = 32;

/// Loops and branches that each hold nothing but the next, around one store.
struct Nest {
  explicit Nest(Stmt stmt) {
    while (stmt.as<For>() || (stmt.as<If>() && !stmt.get<If>().else_body)) {
      if (const auto* loop = stmt.as<For>()) loops.push_back(loop);
      for (const Expr& part : conjuncts(stmt.as<If>() ? stmt.get<If>().condition : Expr())) conditions.push_back(part);
      stmt = Stmt(stmt.as<For>() ? stmt.get<For>().body : stmt.get<If>().then_body);
    }
    update = stmt.as<Store>();
    if (!update) return;
    for (const For* loop : loops) (moves_place(loop->var) ? tile : steps).push_back(loop);
  }

  [[nodiscard]] bool moves_place(const Var& var) const {
    return std::any_of(update->indices.begin(), update->indices.end(),
                       [&](const Expr& index) { return uses(index, var); });
  }

  std::vector<const For*> loops;
  std::vector<const For*> tile;   ///< The loops that the store's place depends on.
  std::vector<const For*> steps;  ///< The others.
  Exprs conditions;
  const Store* update = nullptr;
};

bool uses_any(const Expr& expr, const std::vector<const For*>& loops) {
  return std::any_of(loops.begin(), loops.end(), [&](const For* loop) { return uses(expr, loop->var); });
}

class Localizer final : public arith::ScopedRewriter {
 public:
  Localizer(const Function& function, const Target& target, arith::Analyzer& analyzer)
      : ScopedRewriter(analyzer), max_bytes_(vector_registers * target.vector_bytes) {
    for (const Param& param : function.params) {
      if (!function.noalias()) may_overlap_.insert(param.var);
    }
  }

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    if (const auto* let = stmt.as<Let>(); let && let->var.dtype().is_handle()) pointers_.insert(let->var);
    if (!stmt.as<For>() || stmt.get<For>().loop_kind != LoopKind::serial) return ScopedRewriter::visit(stmt);
    const Nest nest(stmt);
    if (!nest.update || !is_register_tile(nest) || !has_own_cells(nest) || !is_alone(nest)) return descend(stmt);
    const Expr touched = condition_of_cells(nest);
    return touched ? localize(stmt, nest, touched) : descend(stmt);
  }

  [[nodiscard]] bool is_register_tile(const Nest& nest) const {
    if (nest.tile.empty() || nest.tile.back()->loop_kind != LoopKind::vectorized) return false;
    int64_t bytes = nest.update->buffer->dtype.bytes();
    for (const For* loop : nest.tile) {
      const int64_t extent = as_integer(loop->extent).value_or(0);
      const bool is_written_out = loop->loop_kind == LoopKind::unrolled || loop->loop_kind == LoopKind::vectorized;
      if (!is_written_out || !is_integer(loop->min, 0) || extent <= 0 || extent > max_bytes_ / bytes) return false;
      bytes *= extent;
    }
    // A buffer that is no larger than the tile is already one.
    const Buffer& buffer = nest.update->buffer;
    return as_integer(flat_size(buffer)).value_or(INT64_MAX) > bytes / buffer->dtype.bytes();
  }

  /// Whether each point of the tile has an element of its own.
  bool has_own_cells(const Nest& nest) {
    for (const Expr& index : nest.update->indices) {
      if (index.reads_memory() || index.dtype().is_vector()) return false;
      const arith::Linear sum = analyzer().linear(index);
      int64_t covered = 1;
      for (auto loop = nest.tile.rbegin(); loop != nest.tile.rend(); ++loop) {
        if (!uses(index, (*loop)->var)) continue;
        const int64_t stride = arith::slope_of(sum, (*loop)->var);
        if (stride < covered || stride > INT32_MAX) return false;
        covered = stride * *as_integer((*loop)->extent);
      }
    }
    return true;
  }

  /// Whether the update reads its own cell, and no other that it may write.
  [[nodiscard]] bool is_alone(const Nest& nest) const {
    const Store& update = *nest.update;
    bool reads_own = false,
         reads_other = may_overlap_.contains(update.buffer->data) || pointers_.contains(update.buffer->data);
    for_each_access(update.value, [&](const Access& access) {
      const bool is_own =
          access.kind == Access::Kind::load && access.buffer == update.buffer && equal(access.indices, update.indices);
      reads_own |= is_own;
      reads_other |= !is_own && (access.buffer->data == update.buffer->data || pointers_.contains(access.buffer->data));
    });
    return reads_own && !reads_other && !update.predicate && !update.value.has_effect();
  }

  /// Holds for exactly the cells that the nest touches. Null if that cannot be said.
  Expr condition_of_cells(const Nest& nest) {
    const arith::Analyzer::Scope scope(analyzer());
    Exprs parts;
    Substitution first;
    for (const For* loop : nest.steps) {
      const Expr bounds = loop->min + loop->extent;
      if (loop->loop_kind == LoopKind::parallel || bounds.reads_memory() || uses_any(bounds, nest.loops)) return {};
      parts.push_back(analyzer().simplify(gt(loop->extent, 0)));
      first[loop->var] = loop->min;
    }
    for (const Expr& part : nest.conditions) {
      if (part.reads_memory() || (uses_any(part, nest.steps) && uses_any(part, nest.tile))) return {};
      if (!uses_any(part, nest.steps)) parts.push_back(part);
    }
    analyzer().assume(all_of(parts));
    for (const Expr& part : nest.conditions) {
      if (uses_any(part, nest.steps) && !analyzer().prove(substitute(part, first))) return {};
    }
    return all_of(parts);
  }

  static Stmt localize(const Stmt& stmt, const Nest& nest, const Expr& touched) {
    const Store& update = *nest.update;
    const Span& span = stmt.span();
    Exprs shape, position;
    for (const For* loop : nest.tile) {
      shape.push_back(loop->extent);
      position.push_back(loop->var);
    }
    const Buffer tile = scalar_buffer(cat(update.buffer->name, "_tile"), update.buffer->dtype, span).with_shape(shape);
    const auto for_each_cell = [&](const Stmt& copy) {
      Stmt body = guard(touched, copy, span);
      for (auto at = nest.tile.rbegin(); at != nest.tile.rend(); ++at)
        body = loop((*at)->var, (*at)->extent, body, (*at)->loop_kind, span);
      return renew_definitions(body);
    };
    const Stmt updates = rewrite_accesses(stmt, [&](Buffer& buffer, Exprs& indices) {
      if (buffer != update.buffer) return;
      buffer = tile;
      indices = position;
    });
    return sequence({Stmt(Allocate{tile}, span),
                     for_each_cell(store(tile, position, load(update.buffer, update.indices, span), span)), updates,
                     for_each_cell(store(update.buffer, update.indices, load(tile, position, span), span))});
  }

  int64_t max_bytes_;
  std::unordered_set<Var> may_overlap_;  ///< Parameters, which may overlap each other.
  std::unordered_set<Var> pointers_;     ///< Computed ones, which may overlap anything.
};

}  // namespace

Function localize_accumulators(const Function& function, const Target& target) {
  if (!any_stmt(function.body, &is_vector_loop)) return function;
  arith::Analyzer analyzer(function);
  return Localizer(function, target, analyzer).rewrite(function);
}

}  // namespace stratir::lower
