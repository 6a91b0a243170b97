#include "arith/analyzer.h"
#include "codegen/cpu/optimize.h"
#include "codegen/legalize/slices.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "target/cpu_features.h"
#include "target/target.h"

namespace stratir::codegen {

using namespace ir;

namespace {

constexpr int64_t max_trips = 16;
constexpr int64_t max_tile_elements = 512;
/// In instructions, roughly. It lets a tile that fills the registers be unrolled whole.
constexpr int64_t max_tile_cost = 160;
/// Other loops gain no more than their own counting, and each copy costs time to compile.
constexpr int64_t max_plain_cost = 48;
constexpr int64_t cost_of_a_function = 25;

/// Whether the loop's variable picks the place of a store to a small array.
bool indexes_temporary(const For& loop) {
  return any_stmt(loop.body, [&](const Stmt& stmt) {
    const auto* store = stmt.as<Store>();
    return store && as_integer(store->buffer->shape[0]).value_or(INT64_MAX) <= max_tile_elements &&
           uses(store->indices[0], loop.var);
  });
}

class ShortLoopMarker final : public Rewriter {
 public:
  explicit ShortLoopMarker(const Target& target) : target_(target), registers_(cpu_facts_of(target).vector_registers) {}

 private:
  [[nodiscard]] int64_t registers(DType dtype) const {
    return (dtype.bytes() + target_.vector_bytes - 1) / target_.vector_bytes;
  }

  /// Whether the loop updates a tile that leaves few registers, from values that later trips load again, as along the
  /// window of a convolution. Unrolled, the C compiler would keep those values, and spill the tile.
  [[nodiscard]] bool would_spill(const For& loop, int64_t trips) const {
    int64_t left = registers_;
    for (const Stmt& item : items_of(loop.body)) {
      const auto* store = item.as<Store>();
      if (store && !uses(store->indices[0], loop.var)) left -= registers(store->value.dtype());
    }
    if (left > 6 || left < 0 || registers_ > 16) return false;
    arith::Analyzer analyzer;
    const Load* first = nullptr;
    return any_expr(loop.body, [&](const Expr& expr) {
      const auto* read = expr.as<Load>();
      if (!read || expr.dtype().is_vector() || !uses(expr, loop.var)) return false;
      if (!first) first = read;
      const Expr &start = first->indices[0], &index = read->indices[0];
      if (read->buffer != first->buffer || index.dtype() != start.dtype()) return false;
      const int64_t step = analyzer.constant(substitute(start, {{loop.var, loop.var + 1}}) - start).value_or(0);
      const int64_t distance = analyzer.constant(index - start).value_or(0);
      return step > 0 && distance > 0 && distance % step == 0 && distance / step < trips;
    });
  }

  Expr visit_index(const Expr& index) override { return index; }

  Expr visit(const Expr& expr) override {
    // What is computed from counters alone mostly folds once they are constants.
    if (!expr.reads_memory() && !expr.dtype().is_float() && !expr.dtype().is_vector()) return expr;
    if (const auto* read = expr.as<Load>(); read && expr.dtype().is_vector() && !contiguous_base(read->indices[0])) {
      cost_ += has_short_stride(read->indices[0]) ? 4 * registers(expr.dtype()) : 2 * expr.dtype().lanes;
    }
    if (expr.as<Call>()) cost_ += cost_of_a_function * registers(expr.dtype());
    if (expr.as<Binary>() || expr.as<Select>() || expr.as<Cast>()) cost_ += registers(expr.dtype());
    return descend(expr);
  }

  Stmt visit(const Stmt& stmt) override {
    if (const auto* store = stmt.as<Store>()) cost_ += registers(store->value.dtype());
    if (!stmt.as<For>()) return descend(stmt);
    const int64_t outside = std::exchange(cost_, 0);
    For loop = descend(stmt).get<For>();
    const int64_t trips = as_integer(loop.extent).value_or(INT64_MAX);
    const int64_t budget = cost_ <= max_tile_cost && indexes_temporary(loop) ? max_tile_cost : max_plain_cost;
    if (loop.loop_kind == LoopKind::serial && trips <= max_trips) {
      if (would_spill(loop, trips)) {
        loop.annotations.set(stays_rolled_key, 1);
      } else if (trips * cost_ <= budget) {
        loop.loop_kind = LoopKind::unrolled;
      }
    }
    // A loop that stays one keeps those around it rolled too.
    const bool vanishes = loop.loop_kind == LoopKind::unrolled && trips <= max_trips && cost_ <= max_tile_cost;
    cost_ = outside + (vanishes ? trips * cost_ : max_tile_cost + 1);
    return Stmt(std::move(loop), stmt.span());
  }

  const Target& target_;
  int registers_;
  int64_t cost_ = 0;
};

}  // namespace

Function mark_short_loops(const Function& kernel, const Target& target) {
  return ShortLoopMarker(target).rewrite(kernel);
}

}  // namespace stratir::codegen
