#include <algorithm>
#include <unordered_set>

#include "arith/scoped_rewriter.h"
#include "codegen/cpu/optimize.h"
#include "codegen/legalize/slices.h"
#include "codegen/memory_use.h"
#include "ir/build.h"

namespace stratir::codegen {

using namespace ir;

namespace {

/// No processor has more vector registers.
constexpr size_t max_cells = 32;

/// One place that a loop touches, in the same way each time.
struct Cell {
  Load place;
  bool is_written = false;
  bool is_certain = false;  ///< Every trip stores to it, so touching it once more outside the loop harms nothing.
  Load held{};
};

bool is_at(const Cell& cell, const Buffer& buffer, const Exprs& indices, const Expr& predicate) {
  return cell.place.buffer == buffer && equal(cell.place.indices, indices) && equal(cell.place.predicate, predicate);
}

class CellFinder {
 public:
  CellFinder(const For& loop, const MemoryUse& memory, arith::Analyzer& analyzer)
      : memory_(memory), analyzer_(analyzer) {
    defined_.insert(loop.var.node());
    walk(loop.body, true);
  }

  std::vector<Cell> cells() {
    std::vector<Cell> chosen;
    for (const Group& group : groups_) {
      if (is_opaque_ || !group.is_written || !can_hold(group)) continue;
      std::copy_if(group.cells.begin(), group.cells.end(), std::back_inserter(chosen),
                   [](const Cell& cell) { return cell.is_written; });
    }
    return chosen.size() <= max_cells ? chosen : std::vector<Cell>();
  }

 private:
  /// The accesses through one pointer.
  struct Group {
    Buffer buffer;
    std::vector<Cell> cells{};
    bool is_written = false;
    bool moves = false;
  };

  void walk(const Stmt& stmt, bool is_certain) {
    if (is_opaque_) return;
    if (stmt.as<Jump>() || stmt.as<Return>() || stmt.as<Assert>()) is_opaque_ = true;
    if (const auto* let = stmt.as<Let>()) defined_.insert(let->var.node());
    if (const auto* allocate = stmt.as<Allocate>()) defined_.insert(allocate->buffer.node());
    if (const auto* view = stmt.as<View>()) defined_.insert(view->buffer.node());
    if (const auto* store = stmt.as<Store>())
      touch({store->buffer, store->indices, store->predicate}, true, is_certain);
    if (const auto* loop = stmt.as<For>()) {
      defined_.insert(loop->var.node());
      is_opaque_ = is_opaque_ || loop->loop_kind == LoopKind::parallel;
      is_certain = is_certain && as_integer(loop->extent) > 0;
    }
    is_certain = is_certain && !stmt.as<If>() && !stmt.as<While>();
    for_each_child(stmt, [&](const Expr& child) { walk(child); }, [&](const Stmt& child) { walk(child, is_certain); });
  }

  void walk(const Expr& root) {
    for_each_expr(root, [&](const Expr& expr) {
      if (const auto* read = expr.as<Load>()) touch(*read, false, false);
      is_opaque_ = is_opaque_ || expr.has_effect() || expr.dtype().is_handle();
      mixes_lanes_ = mixes_lanes_ || expr.as<Shuffle>();
    });
  }

  [[nodiscard]] bool moves(const Expr& expr) const {
    return expr &&
           (expr.reads_memory() || any_expr(expr, [&](const Expr& part) { return defined_.contains(part.node()); }));
  }

  void touch(const Load& place, bool writes, bool is_certain) {
    const auto [entry, is_new] = group_of_.emplace(place.buffer->data, groups_.size());
    Group& group = is_new ? groups_.emplace_back(Group{place.buffer}) : groups_[entry->second];
    const Expr& index = place.indices[0];
    group.is_written = group.is_written || writes;
    group.moves = group.moves || place.buffer != group.buffer || defined_.contains(place.buffer.node()) ||
                  group.cells.size() > max_cells || (index.dtype().is_vector() && !contiguous_base(index)) ||
                  moves(index) || moves(place.predicate);
    if (group.moves) return;
    auto cell = std::find_if(group.cells.begin(), group.cells.end(), [&](const Cell& known) {
      return is_at(known, place.buffer, place.indices, place.predicate);
    });
    if (cell == group.cells.end()) cell = group.cells.insert(cell, {place});
    cell->is_written = cell->is_written || writes;
    cell->is_certain = cell->is_certain || is_certain;
  }

  bool ends_before(const Cell& a, const Cell& b) {
    const Expr& index = a.place.indices[0];
    return analyzer_.bounds(lane_of(b.place.indices[0], 0) - lane_of(index, 0)).min >= index.dtype().lanes;
  }

  bool can_hold(const Group& group) {
    if (group.moves) return false;
    // The compiler keeps such an array in registers by itself.
    const auto is_fixed = [](const Cell& cell) { return as_integer(lane_of(cell.place.indices[0], 0)).has_value(); };
    if (group.buffer->scope == Scope::local && std::all_of(group.cells.begin(), group.cells.end(), is_fixed))
      return false;
    for (const Group& other : groups_) {
      if (&other != &group && memory_.may_overlap(group.buffer, other.buffer)) return false;
    }
    for (auto cell = group.cells.begin(); cell != group.cells.end(); ++cell) {
      if ((cell->is_written && !cell->is_certain) || (cell->place.predicate && mixes_lanes_)) return false;
      const auto is_apart = [&](const Cell& other) { return ends_before(other, *cell) || ends_before(*cell, other); };
      if (!std::all_of(group.cells.begin(), cell, is_apart)) return false;
    }
    return true;
  }

  const MemoryUse& memory_;
  arith::Analyzer& analyzer_;
  std::unordered_set<const void*> defined_;
  std::vector<Group> groups_;
  std::unordered_map<Var, size_t> group_of_;
  bool is_opaque_ = false;  ///< The loop may end early, or let others see its memory.
  bool mixes_lanes_ = false;
};

class CellReplacer final : public Rewriter {
 public:
  explicit CellReplacer(const std::vector<Cell>& cells) : cells_(cells) {}

 private:
  template <class Fields>
  const Cell* find(const Fields& access) const {
    const auto found = std::find_if(cells_.begin(), cells_.end(), [&](const Cell& cell) {
      return is_at(cell, access.buffer, access.indices, access.predicate);
    });
    return found == cells_.end() ? nullptr : &*found;
  }

  Expr visit(const Expr& expr) override {
    const Cell* cell = expr.as<Load>() ? find(expr.get<Load>()) : nullptr;
    if (!cell) return descend(expr);
    const Expr value(cell->held, expr.span());
    // The idle lanes must read as zero, unless the store in hand drops them anyway.
    const Expr& predicate = cell->place.predicate;
    return !predicate || equal(predicate, stored_lanes_) ? value : select(predicate, value, constant(value.dtype(), 0));
  }

  Stmt visit(const Stmt& stmt) override {
    const auto* store = stmt.as<Store>();
    stored_lanes_ = store ? store->predicate : Expr();
    const Cell* cell = store ? find(*store) : nullptr;
    return cell ? Stmt(Store{cell->held.buffer, cell->held.indices, rewrite(store->value)}, stmt.span())
                : descend(stmt);
  }

  const std::vector<Cell>& cells_;
  Expr stored_lanes_;
};

class AccumulatorHolder final : public arith::ScopedRewriter {
 public:
  AccumulatorHolder(const Function& kernel, arith::Analyzer& analyzer) : ScopedRewriter(analyzer), memory_(kernel) {}

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    const auto* loop = stmt.as<For>();
    if (!loop || loop->loop_kind == LoopKind::parallel || loop->min.reads_memory() || loop->extent.reads_memory()) {
      return ScopedRewriter::visit(stmt);
    }
    std::vector<Cell> cells = CellFinder(*loop, memory_, analyzer()).cells();
    if (cells.empty()) return ScopedRewriter::visit(stmt);
    Stmts items;
    for (Cell& cell : cells) {
      const Buffer& buffer = cell.place.buffer;
      const int lanes = cell.place.indices[0].dtype().lanes;
      const Buffer held(BufferFields{buffer->name + "_held", buffer->dtype, {integer(lanes)}, Scope::local});
      cell.held = {held, {ramp(integer(0), integer(1), lanes)}};
      items.emplace_back(Allocate{held});
      items.emplace_back(Store{held, cell.held.indices, Expr(cell.place)});
      memory_.add_allocation(held);
    }
    items.push_back(ScopedRewriter::visit(CellReplacer(cells).rewrite(stmt)));
    for (const Cell& cell : cells) {
      items.emplace_back(Store{cell.place.buffer, cell.place.indices, Expr(cell.held), cell.place.predicate},
                         stmt.span());
    }
    const Expr runs = gt(loop->extent, 0);
    return guard(analyzer().prove_quickly(runs) ? Expr() : runs, sequence(std::move(items)));
  }

  MemoryUse memory_;
};

}  // namespace

Function hold_accumulators(const Function& kernel) {
  arith::Analyzer analyzer(kernel);
  return AccumulatorHolder(kernel, analyzer).rewrite(kernel);
}

}  // namespace stratir::codegen
