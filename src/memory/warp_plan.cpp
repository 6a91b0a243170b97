#include "memory/warp_plan.h"

#include <algorithm>
#include <optional>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "memory/context.h"
#include "support/numbers.h"
#include "target/target.h"

namespace stratir::memory {
namespace {

using namespace ir;
using Mode = Outline::Mode;

/// Beyond this many shuffles for one read, shared memory is cheaper.
constexpr int64_t max_sent_slots = 32;

const For* as_axis(const Stmt& stmt, ThreadAxis axis) {
  const auto* loop = stmt.as<For>();
  return loop && loop->loop_kind == LoopKind::thread && loop->axis == axis ? loop : nullptr;
}

/// The innermost loop of that axis around the step, or null.
const For* axis_around(const Outline& outline, int step, ThreadAxis axis) {
  for (step = outline[step].parent; step != none; step = outline[step].parent) {
    if (const For* loop = as_axis(outline[step].stmt, axis)) return loop;
  }
  return nullptr;
}

Expr position_on(const Outline& outline, int step, ThreadAxis axis) {
  const For* loop = axis_around(outline, step, axis);
  return loop ? loop->var - loop->min : integer(0);
}

Expr element_at(const Outline::Use& use) { return flat_index(*use.buffer, *use.indices) + (*use.buffer)->elem_offset; }

class Planner {
 public:
  Planner(const Outline& outline, const Target& target)
      : outline_(outline),
        in_row_(outline, Uniformity::Group::row),
        in_block_(outline, Uniformity::Group::block),
        lanes_(as_integer(axis_extent(outline, ThreadAxis::thread_x)).value_or(0)) {
    const auto rows =
        as_integer(product({axis_extent(outline, ThreadAxis::thread_y), axis_extent(outline, ThreadAxis::thread_z)}));
    // A row must not straddle two warps.
    if (lanes_ <= target.warp_size && (rows == 1 || is_power_of_two(lanes_))) {
      plan_.width = is_power_of_two(lanes_) ? lanes_ : target.warp_size;
    }
    const int64_t threads = rows ? std::min<int64_t>(*rows, 32) * std::min<int64_t>(lanes_, 32) : 32;
    plan_.mask = threads < 32 ? (uint32_t{1} << threads) - 1 : UINT32_MAX;
    if (lanes_ == target.warp_size) plan_.group = Uniformity::Group::row;
  }

  WarpPlan run() && {
    for (size_t number = 0; number < outline_.storages().size(); ++number) {
      const Outline::Storage& storage = outline_.storages()[number];
      if (storage.scope != Scope::warp || storage.step == none) continue;
      WarpPlan::Home home{static_cast<int>(number)};
      if (is_plain(storage)) find_spread(storage, home);
      plan_.homes.push_back(home);
    }
    return std::move(plan_);
  }

 private:
  [[nodiscard]] bool is_plain(const Outline::Storage& storage) const {
    return lanes_ > 0 && as_integer(flat_size(storage.buffer)) && has_one_type(outline_, storage) &&
           std::all_of(storage.uses.begin(), storage.uses.end(), [&](int number) {
             const Outline::Use& use = outline_.uses()[number];
             return !element_at(use).dtype().is_vector() &&
                    (lanes_ == 1 || axis_around(outline_, use.step, ThreadAxis::thread_x));
           });
  }

  /// A run is as long as the step from lane to lane in some store. A row of the buffer may be shorter than the lanes.
  std::vector<Spread> candidates(const Outline::Storage& storage) {
    std::vector<int64_t> runs;
    for (const int number : storage.uses) {
      const Outline::Use& use = outline_.uses()[number];
      if (use.mode != Mode::write) continue;
      const arith::Analyzer::Scope scope(analyzer_);
      assume_context(analyzer_, outline_, use.step);
      const For* loop = axis_around(outline_, use.step, ThreadAxis::thread_x);
      const int64_t run = loop ? analyzer_.linear(element_at(use)).coefficient_of(loop->var) : 0;
      if (run > 1 && run < INT32_MAX && std::find(runs.begin(), runs.end(), run) == runs.end()) runs.push_back(run);
    }
    runs.push_back(1);
    std::vector<Spread> spreads;
    for (const int64_t run : runs) {
      spreads.push_back({run, lanes_});
      for (const Expr& stride : strides_of(storage.buffer)) {
        const int64_t row = as_integer(stride).value_or(0);
        if (row > run && row % run == 0 && row / run != lanes_) spreads.push_back({run, row / run});
      }
    }
    return spreads;
  }

  void find_spread(const Outline::Storage& storage, WarpPlan::Home& home) {
    const int64_t size = *as_integer(flat_size(storage.buffer));
    for (const Spread& spread : candidates(storage)) {
      const int64_t slots = std::max<int64_t>(ceil_div(size, spread.run * spread.lanes) * spread.run, 1);
      const auto serves = [&](int number) {
        const Outline::Use& use = outline_.uses()[number];
        const auto access = plan_access(use, spread, slots);
        if (access) plan_.accesses[{use.step, use.indices}] = *access;
        return access.has_value();
      };
      if (!std::all_of(storage.uses.begin(), storage.uses.end(), serves)) continue;
      home.spread = spread;
      home.slots = slots;
      return;
    }
  }

  /// Whether a shuffle that all lanes reach can stand right before the use's statement.
  [[nodiscard]] bool can_shuffle_for(const Outline::Use& use) const {
    const Stmt& stmt = outline_[use.step].stmt;
    if (plan_.width == 0 || stmt.as<While>() || (*use.buffer)->dtype.is_vector() || element_at(use).has_effect())
      return false;
    for (int guard = use.guard; guard != outline_[use.step].guard; guard = outline_.guards()[guard].outer) {
      if (outline_.guards()[guard].condition.has_effect() || outline_.guards()[guard].condition.dtype().is_vector())
        return false;
    }
    const Uniformity& uniformity = plan_.group == Uniformity::Group::row ? in_row_ : in_block_;
    for (int loop = outline_[use.step].loop; loop != none; loop = outline_[loop].loop) {
      if (uniformity.is_ragged(loop)) return false;
    }
    return true;
  }

  std::optional<WarpPlan::Access> plan_access(const Outline::Use& use, const Spread& spread, int64_t slots) {
    const arith::Analyzer::Scope scope(analyzer_);
    assume_context(analyzer_, outline_, use.step);
    const Expr element = element_at(use);
    WarpPlan::Access access;
    access.is_own = analyzer_.prove(eq(spread.lane_of(element), lane_at(outline_, use.step)));
    if (!element.reads_memory()) {
      access.lane = analyzer_.simplify_index(spread.lane_of(element));
      access.slot = slots == 1 ? integer(0) : analyzer_.simplify_index(spread.slot_of(element));
    }
    if (access.is_own) return access;
    if (use.mode == Mode::write || !can_shuffle_for(use)) return std::nullopt;
    access.sent_slots = sent_slots(use, access.slot, slots);
    return access.sent_slots.empty() ? std::nullopt : std::optional(access);
  }

  /// None if there would be too many.
  Exprs sent_slots(const Outline::Use& use, const Expr& slot, int64_t slots) {
    Expr first = integer(0);
    int64_t count = slots;
    if (slot) {
      const auto [low, high] = analyzer_.relax(slot, [&](const Var& var) { return in_row_.varies(var); });
      const bool is_bounded = low && high && !low.reads_memory() && !in_row_.varies(low);
      const arith::Interval spread = is_bounded ? analyzer_.bounds(high - low) : arith::Interval{};
      if (spread.max >= 0 && spread.max < slots - 1) {
        first = low;
        count = spread.max + 1;
      }
    }
    if (count > max_sent_slots) return {};
    // Only the slots that some lane really reads are sure to exist.
    const bool is_sure = count == 1 && use.guard == outline_[use.step].guard && !in_block_.is_partial(use.step);
    Exprs sent;
    for (int64_t at = 0; at < count; ++at) sent.push_back(is_sure ? first : min(max(first + at, 0), slots - 1));
    return sent;
  }

  const Outline& outline_;
  Uniformity in_row_;
  Uniformity in_block_;
  int64_t lanes_;
  arith::Analyzer analyzer_;
  WarpPlan plan_;
};

}  // namespace

Expr Spread::lane_of(const Expr& element) const { return floormod(floordiv(element, run), lanes); }

Expr Spread::slot_of(const Expr& element) const {
  return floordiv(element, run * lanes) * run + floormod(element, run);
}

WarpPlan plan_warp_buffers(const Outline& outline, const Target& target) { return Planner(outline, target).run(); }

Expr lane_at(const Outline& outline, int step) { return position_on(outline, step, ThreadAxis::thread_x); }

Expr row_at(const Outline& outline, int step) {
  return position_on(outline, step, ThreadAxis::thread_z) * axis_extent(outline, ThreadAxis::thread_y) +
         position_on(outline, step, ThreadAxis::thread_y);
}

Expr axis_extent(const Outline& outline, ThreadAxis axis) {
  for (int step = 0; step < outline.steps(); ++step) {
    if (const For* loop = as_axis(outline[step].stmt, axis)) return outline.expand(loop->extent);
  }
  return integer(1);
}

}  // namespace stratir::memory
