#include "lower/overlap_tails.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/build.h"
#include "ir/rewrite.h"
#include "lower/vectorize.h"
#include "support/numbers.h"
#include "target/target.h"

namespace stratir::lower {
namespace {

using namespace ir;

/// The temporaries whose last index is always the lane of a vector loop, with the lanes of those loops.
using Tiles = std::unordered_map<Var, int64_t>;

class TileFinder {
 public:
  TileFinder(const Function& function, int64_t register_lanes)
      : register_lanes_(register_lanes), noalias_(function.noalias()) {
    walk(function.body, nullptr);
  }

  Tiles find() {
    std::erase_if(tiles_, [&](const auto& entry) { return entry.second == 0; });
    for (size_t known = 0; known != tiles_.size();) {
      known = tiles_.size();
      for (const For* loop : loops_) {
        if (!can_repeat_lanes(*loop))
          for_each_access(loop->body, [&](const Access& access) { tiles_.erase(access.buffer->data); });
      }
    }
    return std::move(tiles_);
  }

 private:
  void walk(const Stmt& stmt, const For* vector) {
    if (const auto* allocate = stmt.as<Allocate>()) {
      temporaries_.insert(allocate->buffer->data);
      if (allocate->buffer->strides.empty() && !allocate->buffer->shape.empty()) tiles_[allocate->buffer->data] = 0;
    }
    if (const auto* view = stmt.as<View>()) tiles_.erase(view->buffer->data);
    if (const auto* store = stmt.as<Store>())
      note({Access::Kind::store, store->buffer, store->indices, stmt.span()}, vector);
    const For* inner = stmt.as<For>() ? nullptr : vector;
    if (is_vector_loop(stmt)) {
      const int64_t lanes = as_integer(stmt.get<For>().extent).value_or(0);
      if (lanes > 0 && lanes % register_lanes_ != 0 && !is_power_of_two(lanes))
        inner = loops_.emplace_back(stmt.as<For>());
    }
    const auto note_expr = [&](const Expr& expr) {
      for_each_access(expr, [&](const Access& access) { note(access, vector); });
      for_each_expr(expr, [&](const Expr& part) {
        if (part.dtype().is_handle()) tiles_.erase(part.as_var());
      });
    };
    for_each_child(stmt, note_expr, [&](const Stmt& child) { walk(child, inner); });
  }

  void note(const Access& access, const For* vector) {
    const auto tile = tiles_.find(access.buffer->data);
    if (tile == tiles_.end()) return;
    const Exprs& indices = access.indices;
    const bool fits =
        vector && access.kind != Access::Kind::address && is_integer(vector->min, 0) &&
        indices.back().same_as(vector->var) &&
        std::none_of(indices.begin(), indices.end() - 1, [&](const Expr& index) { return uses(index, vector->var); });
    if (fits && (tile->second == 0 || is_integer(vector->extent, tile->second))) {
      tile->second = *as_integer(vector->extent);
    } else {
      tiles_.erase(tile);
    }
  }

  /// Running a lane twice is harmless if all that it both reads and writes is a tile, where it has a second place.
  [[nodiscard]] bool can_repeat_lanes(const For& loop) const {
    const auto is_plain = [](const Stmt& item) { return item.as<Store>() && !has_effects(item); };
    if (!std::all_of(items_of(loop.body).begin(), items_of(loop.body).end(), is_plain)) return false;
    std::vector<Var> read, written;
    for_each_access(loop.body, [&](const Access& access) {
      if (!tiles_.contains(access.buffer->data))
        (access.kind == Access::Kind::load ? read : written).push_back(access.buffer->data);
    });
    for (const Var& a : written) {
      for (const Var& b : read) {
        if (a == b || !(noalias_ || temporaries_.contains(a) || temporaries_.contains(b))) return false;
      }
    }
    return true;
  }

  int64_t register_lanes_;
  bool noalias_;
  Tiles tiles_;
  std::unordered_set<Var> temporaries_;
  std::vector<const For*> loops_;  ///< The vector loops that do not fill their registers.
};

class TailOverlapper final : public Rewriter {
 public:
  TailOverlapper(const Tiles& tiles, int64_t register_lanes) : tiles_(tiles), register_lanes_(register_lanes) {}

 private:
  using Rewriter::visit;
  Stmt visit(const Stmt& before) override {
    if (const auto* allocate = before.as<Allocate>(); allocate && tiles_.contains(allocate->buffer->data)) {
      const int64_t lanes = tiles_.at(allocate->buffer->data);
      Exprs shape = allocate->buffer->shape;
      shape.back() = constant(shape.back().dtype(), round_up(lanes, width_for(lanes)));
      replace(allocate->buffer, allocate->buffer.with_shape(std::move(shape)));
    }
    Stmt stmt = descend(before);
    if (!is_vector_loop(before)) return stmt;
    bool has_tile = false;
    for_each_access(stmt, [&](const Access& access) { has_tile |= tiles_.contains(access.buffer->data); });
    return has_tile ? in_pieces(stmt.get<For>(), stmt.span()) : stmt;
  }

  [[nodiscard]] int64_t width_for(int64_t lanes) const { return std::min(register_lanes_, power_of_two_below(lanes)); }

  [[nodiscard]] Stmt in_pieces(const For& whole, const Span& span) const {
    const int64_t lanes = *as_integer(whole.extent), width = width_for(lanes);
    Stmts pieces;
    for (int64_t start = 0; start < lanes; start += width) {
      const Var lane(whole.var->name, whole.var.dtype(), whole.var.span());
      const Stmt shifted = substitute(whole.body, {{whole.var, lane + std::min(start, lanes - width)}});
      const Stmt body = rewrite_accesses(shifted, [&](Buffer& buffer, Exprs& indices) {
        if (tiles_.contains(buffer->data)) indices.back() = lane + start;
      });
      pieces.push_back(loop(lane, integer(width), body, LoopKind::vectorized, span));
    }
    return sequence(std::move(pieces));
  }

  const Tiles& tiles_;
  int64_t register_lanes_;
};

}  // namespace

Function overlap_vector_tails(const Function& function, const Target& target) {
  if (!any_stmt(function.body, &is_vector_loop)) return function;
  const int64_t register_lanes = register_lanes_of(target);
  const Tiles tiles = TileFinder(function, register_lanes).find();
  return tiles.empty() ? function : TailOverlapper(tiles, register_lanes).rewrite(function);
}

}  // namespace stratir::lower
