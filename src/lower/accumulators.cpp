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
constexpr int64_t max_tile_cells = 2048;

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

/// The cells of the nest's tile if all its loops are written out, or else 0.
int64_t cells_of_tile(const Nest& nest) {
  int64_t cells = nest.update && !nest.tile.empty() && !nest.steps.empty() ? 1 : 0;
  for (const For* loop : nest.tile) {
    const int64_t extent = as_integer(loop->extent).value_or(0);
    const bool is_written_out = loop->loop_kind == LoopKind::unrolled || loop->loop_kind == LoopKind::vectorized;
    if (!is_written_out || !is_integer(loop->min, 0) || extent <= 0 || extent > max_tile_cells) return 0;
    cells = std::min(cells * extent, max_tile_cells + 1);
  }
  return cells <= max_tile_cells ? cells : 0;
}

bool is_serial_loop(const Stmt& stmt) { return stmt.as<For>() && stmt.get<For>().loop_kind == LoopKind::serial; }

/// A condition that ends one loop of a tile at a place that is known only when the program runs.
struct TileEdge {
  Expr condition;
  const For* loop;
  Expr last;  ///< The last value of the loop for which it holds.
};

/// Whether computing `value` for a cell beyond the edge can do no harm, once its loads are made safe.
bool can_overshoot(const Expr& value) {
  return !any_expr(value, [](const Expr& part) {
    const auto* pair = part.as<Binary>();
    const bool divides = pair && is_division(pair->op);
    return (divides && !part.dtype().is_float() && pair->b.reads_memory()) || part.dtype().is_vector() ||
           (part.as<Call>() && !is_lanewise(part.get<Call>().intrinsic));
  });
}

class Localizer final : public arith::ScopedRewriter {
 public:
  Localizer(const Function& function, const Target& target, arith::Analyzer& analyzer, bool pads)
      : ScopedRewriter(analyzer), max_bytes_(vector_registers * target.vector_bytes), pads_(pads) {
    for (const Param& param : function.params) {
      if (!function.noalias()) may_overlap_.insert(param.var);
    }
  }

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    if (const auto* let = stmt.as<Let>(); let && let->var.dtype().is_handle()) pointers_.insert(let->var);
    if (!is_serial_loop(stmt)) return ScopedRewriter::visit(stmt);
    const Nest nest(stmt);
    const int64_t cells = cells_of_tile(nest);
    if (cells == 0 || cells * nest.update->buffer->dtype.bytes() > max_bytes_) return descend(stmt);
    const std::vector<TileEdge> edges = pads_ ? find_edges(nest) : std::vector<TileEdge>();
    // A buffer that is no larger than the tile is already one.
    const bool gains = pads_ ? !edges.empty()
                             : nest.tile.back()->loop_kind == LoopKind::vectorized &&
                                   as_integer(flat_size(nest.update->buffer)).value_or(INT64_MAX) > cells;
    if (!gains || !has_own_cells(nest) || !is_alone(nest)) return descend(stmt);
    const Expr touched = condition_of_cells(nest);
    return touched ? localize(stmt, nest, touched, edges) : descend(stmt);
  }

  std::vector<TileEdge> find_edges(const Nest& nest) {
    std::vector<TileEdge> edges;
    if (!can_overshoot(nest.update->value)) return edges;
    const arith::Analyzer::Scope scope(analyzer());
    for (const For* loop : nest.loops) analyzer().bind(loop->var, {loop->min, loop->extent});
    for (const Expr& condition : nest.conditions) {
      const auto is_in_it = [&](const For* loop) { return uses(condition, loop->var); };
      if (std::count_if(nest.loops.begin(), nest.loops.end(), is_in_it) != 1 || !uses_any(condition, nest.tile))
        continue;
      const For* loop = *std::find_if(nest.tile.begin(), nest.tile.end(), is_in_it);
      const auto sum = arith::as_inequality(condition, analyzer());
      if (!sum || arith::slope_of(*sum, loop->var) <= 0) continue;
      const Expr trips = arith::trips_below_zero(*sum, *loop);
      if (!as_integer(trips)) edges.push_back({condition, loop, trips - 1});
    }
    return edges;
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

  /// The nest without its edges. A row beyond one repeats the last row's loads, and a lane loads zero.
  static Stmt without_edges(const Nest& nest, const std::vector<TileEdge>& edges, const Buffer& tile,
                            const Exprs& position, const Span& span) {
    const Var own("own", nest.update->value.dtype());
    Expr value = rewrite_exprs(nest.update->value, [&](const Expr& expr) {
      return expr.as<Load>() && expr.get<Load>().buffer == nest.update->buffer ? own : expr;
    });
    Exprs kept = nest.conditions, outside;
    for (const TileEdge& edge : edges) {
      const Var& var = edge.loop->var;
      std::erase_if(kept, [&](const Expr& part) { return part.same_as(edge.condition); });
      outside.push_back(substitute(edge.condition, {{var, edge.loop->min}}));
      if (edge.loop->loop_kind == LoopKind::unrolled) {
        value = substitute(value, {{var, min(var, edge.last)}});
        continue;
      }
      value = rewrite_exprs(value, [&](const Expr& expr) {
        const auto* read = expr.as<Load>();
        if (!read || !uses(expr, var)) return expr;
        return Expr(Load{read->buffer, read->indices, logical_and(edge.condition, read->predicate)}, expr.span());
      });
    }
    Stmt body =
        guard(all_of(kept), store(tile, position, substitute(value, {{own, load(tile, position)}}), span), span);
    for (auto at = nest.loops.rbegin(); at != nest.loops.rend(); ++at) {
      For header = **at;
      header.body = body;
      body = Stmt(std::move(header), span);
    }
    return guard(all_of(outside), body, span);
  }

  static Stmt localize(const Stmt& stmt, const Nest& nest, const Expr& touched, const std::vector<TileEdge>& edges) {
    const Store& update = *nest.update;
    const Span& span = stmt.span();
    Exprs shape, position;
    for (const For* loop : nest.tile) {
      shape.push_back(loop->extent);
      position.push_back(loop->var);
    }
    const Buffer tile = scalar_buffer(cat(update.buffer->name, "_tile"), update.buffer->dtype, span).with_shape(shape);
    const auto for_each_cell = [&](const Expr& condition, const Stmt& copy) {
      Stmt body = guard(condition, copy, span);
      for (auto at = nest.tile.rbegin(); at != nest.tile.rend(); ++at)
        body = loop((*at)->var, (*at)->extent, body, (*at)->loop_kind, span);
      return renew_definitions(body);
    };
    const auto in_tile = [&](Buffer& buffer, Exprs& indices) {
      if (buffer == update.buffer) std::tie(buffer, indices) = std::tie(tile, position);
    };
    return sequence({Stmt(Allocate{tile}, span),
                     edges.empty() ? Stmt() : for_each_cell({}, store(tile, position, constant(tile->dtype, 0), span)),
                     for_each_cell(touched, store(tile, position, load(update.buffer, update.indices, span), span)),
                     edges.empty() ? rewrite_accesses(stmt, in_tile) : without_edges(nest, edges, tile, position, span),
                     for_each_cell(touched, store(update.buffer, update.indices, load(tile, position, span), span))});
  }

  int64_t max_bytes_;
  bool pads_;
  std::unordered_set<Var> may_overlap_;  ///< Parameters, which may overlap each other.
  std::unordered_set<Var> pointers_;     ///< Computed ones, which may overlap anything.
};

}  // namespace

bool updates_a_tile(const Stmt& stmt) { return is_serial_loop(stmt) && cells_of_tile(Nest(stmt)) > 0; }

Function localize_accumulators(const Function& function, const Target& target) {
  if (!any_stmt(function.body, &is_vector_loop)) return function;
  arith::Analyzer analyzer(function);
  return Localizer(function, target, analyzer, false).rewrite(function);
}

Function pad_edge_tiles(const Function& function, const Target& target) {
  if (!any_stmt(function.body, [](const Stmt& stmt) { return stmt.as<If>() != nullptr; })) return function;
  arith::Analyzer analyzer(function);
  return Localizer(function, target, analyzer, true).rewrite(function);
}

}  // namespace stratir::lower
