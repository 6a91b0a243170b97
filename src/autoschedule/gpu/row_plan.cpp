#include "autoschedule/gpu/row_plan.h"

#include <algorithm>
#include <numeric>

#include "arith/reduction.h"
#include "autoschedule/gpu/threads.h"
#include "ir/build.h"
#include "support/numbers.h"

namespace stratir::autoschedule::gpu {
namespace {

/// A thread reduces this many columns alone faster than several threads do together.
constexpr int64_t short_row = 32;
/// Shuffles and shared memory combine up to this many threads in their order.
constexpr int64_t most_ordered_threads = 16;
/// Of one held row, what a thread should keep in registers.
constexpr int64_t usual_held_values = 16;
constexpr int64_t most_reused_rows = 8;

/// The dimension that each of `axes` indexes by itself and in full, or none.
std::optional<std::vector<int>> own_dimensions(const Nest& nest, const Stream& stream, const std::vector<int>& axes) {
  std::vector<int> dimensions;
  for (const int axis : axes) {
    const int dimension = stream.dimension_of(nest.axes[axis].var);
    if (dimension < 0 || !stream.indices[dimension].same_as(nest.axes[axis].var)) return std::nullopt;
    const ir::Expr &size = stream.buffer->shape[dimension], &extent = nest.axes[axis].extent;
    if (ir::as_integer(size) ? ir::as_integer(size) != ir::as_integer(extent) : !ir::equal(size, extent))
      return std::nullopt;
    dimensions.push_back(dimension);
  }
  return dimensions;
}

std::optional<HeldBuffer> as_held(const RowStages& stages, const ir::Buffer& buffer) {
  HeldBuffer held{buffer, {}, {}, {}, {}};
  const auto is_wide = [](const ir::Expr& size) { return !ir::is_integer(size, 1); };
  const auto rank = static_cast<size_t>(std::ranges::count_if(buffer->shape, is_wide));
  for (const RowStage& stage : stages) {
    const auto stream = std::ranges::find(stage.nest.streams, buffer, &Stream::buffer);
    if (stream == stage.nest.streams.end()) continue;
    const bool is_per_row = rank == stage.rows.size();
    const auto rows = own_dimensions(stage.nest, *stream, stage.rows);
    const auto columns = own_dimensions(stage.nest, *stream, is_per_row ? std::vector<int>() : stage.columns);
    if (!stream->is_alone || !stage.nest.is_simple || !rows || !columns || rows->size() + columns->size() != rank)
      return std::nullopt;
    const bool is_first = !held.writer && held.readers.empty();
    if (!is_first && (stream->is_store || *rows != held.row_dimensions || *columns != held.column_dimensions))
      return std::nullopt;
    held.row_dimensions = *rows;
    held.column_dimensions = *columns;
    if (stream->is_store) {
      held.writer = stage.nest.block;
    } else {
      held.readers.push_back(stage.nest.block);
    }
  }
  return held.readers.size() >= (held.writer ? 1 : 2) ? std::optional(held) : std::nullopt;
}

class RowPlanner {
 public:
  RowPlanner(Scheduler& sch, const RowStages& stages, const std::vector<HeldBuffer>& held)
      : sch_(sch), stages_(stages), most_(most_threads(sch.target())), lead_(&stages[0]) {
    for (const RowStage& stage : stages) {
      if (stage.nest.streams[0].bytes > lead_->nest.streams[0].bytes) lead_ = &stage;
      columns_ = std::max(columns_, stage.nest.size_of(stage.columns));
      is_symbolic_ = is_symbolic_ || !stage.nest.has_constant_size(stage.columns);
      if (!stage.reduces()) continue;
      const auto reduction = arith::match_reduction(sch.block(stage.nest.block));
      can_share_ = can_share_ && reduction && !reduction->initial.empty() && stage.nest.is_simple;
      plan_.keeps_order = plan_.keeps_order || !reduction || !reduction->is_commutative;
    }
    for (const HeldBuffer& one : held) held_bytes_ += one.column_dimensions.empty() ? 0 : one.buffer->dtype.bytes();
    main_ = &lead_->nest.streams[0];
  }

  RowPlan run(bool may_split_rows) {
    choose_layout();
    choose_tiles();
    if (plan_.rows_are_fast) {
      choose_threads_across_rows();
    } else {
      choose_threads_along_rows();
    }
    if (may_split_rows && can_share_) choose_parts();
    const int64_t turns = ceil_div(columns_, plan_.column_threads * plan_.column_lanes);
    const bool writes_all_out =
        !is_symbolic_ && (plan_.home == RowPlan::Home::registers || turns * plan_.column_lanes * tile_ <= 256);
    plan_.steps = writes_all_out ? turns : choose("steps", {1, 2, 4, 8}, plan_.column_lanes * tile_ > 32 ? 1 : 4);
    return plan_;
  }

 private:
  int64_t choose(std::string_view name, std::vector<int64_t> options, int64_t fallback) {
    return sch_.choose(lead_->nest.block, name, std::move(options), fallback);
  }
  [[nodiscard]] const Nest::Axis& row_axis(int row) const { return lead_->nest.axes[lead_->rows[row]]; }

  void choose_layout() {
    const bool walks_columns = !lead_->columns.empty() && main_->fast == lead_->columns.back();
    const bool is_window = main_->slides && lead_->nest.size_of(lead_->rows) >= columns_;
    plan_.rows_are_fast = !lead_->rows.empty() && (!walks_columns || is_window || columns_ < 4 || !can_share_);
    // Rows that the main stream lacks use it again, so they run close together.
    const Stream& guide = plan_.rows_are_fast && (walks_columns || is_window) ? lead_->nest.store() : *main_;
    plan_.order.resize(lead_->rows.size());
    std::iota(plan_.order.begin(), plan_.order.end(), 0);
    const auto place = [&](int row) {
      const int dimension = guide.dimension_of(row_axis(row).var);
      return std::pair(dimension < 0 && !plan_.rows_are_fast ? INT32_MAX : dimension, lead_->rows[row] == guide.fast);
    };
    std::ranges::stable_sort(plan_.order, [&](int a, int b) { return place(a) < place(b); });
    guide_ = &guide;
  }

  /// The widest vector that none of the large streams would have to split.
  [[nodiscard]] int64_t common_lanes() const {
    int64_t lanes = widest_lanes(sch_.target(), main_->buffer);
    for (const RowStage& stage : stages_) {
      if (!stage.nest.is_simple) return 1;
      for (const Stream& stream : stage.nest.streams) {
        const bool leaves_kernel = stream.is_store && &stage == &stages_.back();
        if (leaves_kernel && stream.bytes >= main_->bytes)
          lanes = std::min(lanes, widest_lanes(sch_.target(), stream.buffer));
      }
    }
    return lanes;
  }

  void choose_tiles() {
    plan_.tiles.assign(lead_->rows.size(), 1);
    for (const int row : plan_.order) {
      if (main_->uses(row_axis(row).var) || !lead_->reduces()) continue;
      const int64_t size = row_axis(row).size(), room = most_reused_rows / tile_;
      tile_ *= plan_.tiles[row] = size <= room ? size : std::min<int64_t>(room, 4);
    }
    if (plan_.order.empty()) return;
    if (plan_.rows_are_fast) {
      const int row = plan_.order.back();
      int64_t lanes = dividing_lanes(
          row_axis(row).extent,
          std::max(common_lanes(), guide_->fast == lead_->rows[row] ? std::min<int64_t>(guide_->pack, 8) : 1));
      if (guide_->fast != lead_->rows[row]) lanes = 1;
      if (plan_.tiles[row] == 1) tile_ *= plan_.tiles[row] = choose("lanes", powers_of_two(1, lanes), lanes);
    } else if (tile_ == 1 && held_bytes_ == 0 && stages_[0].reduces() && lead_->nest.streams.size() > 2) {
      // A thread that takes several rows of a matrix loads the vector once for them all.
      const int row = plan_.order.back();
      const int64_t most = dividing_lanes(row_axis(row).extent, 8);
      tile_ = plan_.tiles[row] =
          choose("rows_per_thread", powers_of_two(1, most), main_->pack > 1 ? std::min<int64_t>(most, 4) : 1);
    }
  }

  [[nodiscard]] int64_t row_tiles() const { return std::max<int64_t>(lead_->nest.size_of(lead_->rows) / tile_, 1); }

  /// Raises the threads of a row until they can hold it, if any number can.
  void choose_home(int64_t& threads, int64_t most) {
    if (held_bytes_ == 0 || is_symbolic_ || plan_.keeps_order) return;
    const auto values = [&](int64_t count) { return round_up(ceil_div(columns_, count), plan_.column_lanes) * tile_; };
    const auto fits = [&](int64_t count) { return values(count) <= (count <= 512 && !plan_.rows_are_fast ? 64 : 32); };
    const bool fits_shared = !plan_.rows_are_fast && columns_ * held_bytes_ + 4096 <= sch_.target().max_shared_bytes;
    if ((!fits(most) && !fits_shared) || choose("hold", {0, 1}, 1) == 0) return;
    plan_.home = fits(most) ? RowPlan::Home::registers : RowPlan::Home::shared;
    while (threads < most &&
           values(threads) > (threads > 32 && threads < 256 && !plan_.rows_are_fast ? usual_held_values : 32))
      threads *= 2;
    least_threads_ = threads;
    while (least_threads_ > 1 && fits(least_threads_ / 2)) least_threads_ /= 2;
  }

  void choose_threads_along_rows() {
    const int64_t words = lead_->nest.aligned_lanes(*main_, lead_->columns, common_lanes());
    const int64_t pack = !lead_->columns.empty() && main_->fast == lead_->columns.back() && is_power_of_two(main_->pack)
                             ? main_->pack
                             : 1;
    const int64_t widest = plan_.keeps_order ? 1 : std::min<int64_t>({words * pack, 32, power_of_two_below(columns_)});
    plan_.column_lanes = choose("lanes", powers_of_two(1, widest), widest);
    const int64_t vectors = ceil_div(columns_, plan_.column_lanes);
    int64_t most = is_symbolic_ ? most_ : std::min(most_, power_of_two_above(vectors));
    if (plan_.keeps_order) most = std::min(most, columns_ > short_row ? most_ordered_threads : 1);
    if (!can_share_) most = 1;
    // A warp for each row, and more while the device has room and each thread has work for a few turns.
    int64_t threads = std::min<int64_t>(most, 32);
    const auto wants_more = [&] {
      if (is_symbolic_) return threads < 256;
      const int64_t turns = vectors / threads;
      return turns >= 4 && (threads * row_tiles() < threads_to_fill_device / 2 || (turns > 16 && threads < 256));
    };
    while (threads < most && wants_more() && (threads < 256 || stages_.size() > 1)) threads *= 2;
    choose_home(threads, most);
    plan_.column_threads =
        choose("column_threads", powers_of_two(std::max(least_threads_, std::min<int64_t>(most, 8)), most), threads);
    // Rows of a block wait for each other at the barriers of a reduction that spans warps.
    const int64_t room = plan_.home == RowPlan::Home::shared
                             ? 1
                             : std::min(most_ / plan_.column_threads, power_of_two_above(row_tiles()));
    plan_.row_threads =
        choose("row_threads", powers_of_two(1, room), std::clamp<int64_t>(128 / plan_.column_threads, 1, room));
  }

  void choose_threads_across_rows() {
    // A thread takes all the values that are packed into one word.
    for (const ir::Expr& index : main_->indices) {
      const auto* word = index.as<ir::Binary>();
      const bool is_packed = word && word->op == ir::BinaryOp::floor_div && !lead_->columns.empty() &&
                             word->a.same_as(lead_->nest.axes[lead_->columns.back()].var);
      if (is_packed && !plan_.keeps_order)
        plan_.column_lanes = std::clamp<int64_t>(ir::as_integer(word->b).value_or(1), 1, 16);
    }
    const int64_t turns = columns_ / plan_.column_lanes, rows = power_of_two_above(row_tiles());
    int64_t most = std::min({most_ / std::min<int64_t>({rows, 8, most_}), power_of_two_below(turns / 2),
                             rows <= 4 ? int64_t{256} : int64_t{32}});
    if (plan_.keeps_order) most = std::min(most, most_ordered_threads);
    if (!can_share_) most = 1;
    int64_t threads = 1;
    const bool is_long = columns_ > short_row && !(main_->slides && columns_ <= 256);
    const int64_t usual = std::min(most, std::max<int64_t>(256 / rows, 8));
    while (is_long && threads < usual && (threads * rows < threads_to_fill_device || turns / threads > 4096))
      threads *= 2;
    choose_home(threads, most);
    plan_.column_threads = choose("column_threads", powers_of_two(least_threads_, most), threads);
    const int64_t room = std::min(most_ / plan_.column_threads, rows);
    plan_.row_threads =
        choose("row_threads", powers_of_two(std::min<int64_t>(room, 8), room),
               std::clamp<int64_t>((plan_.column_threads > 1 ? 256 : 128) / plan_.column_threads, 1, room));
  }

  /// Few long rows are cut into parts, which a second kernel combines.
  void choose_parts() {
    if (is_symbolic_ && (plan_.keeps_order || !lead_->nest.has_constant_size(lead_->rows))) return;
    const int64_t columns = is_symbolic_ ? int64_t{1} << 24 : columns_;
    const int64_t turns = columns / (plan_.column_threads * plan_.column_lanes);
    const int64_t idle = threads_to_fill_device / std::min(row_tiles() * plan_.column_threads, threads_to_fill_device);
    const int64_t most = std::min<int64_t>(power_of_two_below(turns / 4), 4096);
    int64_t parts = turns >= 32 && idle >= 4 ? std::min({most / 2, power_of_two_below(idle), int64_t{1024}}) : 1;
    // A symbolic row may be short, so only the fewest rows are worth a second kernel.
    if (is_symbolic_)
      parts = row_tiles() / plan_.row_threads <= 32
                  ? std::min<int64_t>(parts, 512 / power_of_two_above(row_tiles() / plan_.row_threads))
                  : 1;
    plan_.parts = choose("parts", powers_of_two(1, std::min(most, 4 * idle)), parts);
  }

  Scheduler& sch_;
  const RowStages& stages_;
  int64_t most_;
  const RowStage* lead_;  ///< The stage that has the largest stream.
  const Stream* main_;
  const Stream* guide_ = nullptr;  ///< The stream whose order the rows follow.
  RowPlan plan_;
  int64_t columns_ = 1;
  int64_t tile_ = 1;
  int64_t held_bytes_ = 0;  ///< For each column.
  int64_t least_threads_ = 1;
  bool is_symbolic_ = false;
  bool can_share_ = true;  ///< Whether several threads can work on one row.
};

}  // namespace

bool RowStage::reduces() const { return std::ranges::any_of(nest.axes, &Nest::Axis::reduces); }

RowStage row_stage_of(Scheduler& sch, const RowGroup::Member& member) {
  RowStage stage{nest_of(sch, member.block), member.axes, {}};
  stage.columns = stage.nest.axes_along(stage.nest.streams[0], false);
  std::erase_if(stage.columns, [&](int axis) { return std::ranges::count(stage.rows, axis) > 0; });
  if (!stage.reduces()) return stage;
  if (!stage.columns.empty()) Scheduler::decline("a reduction has several results in one row");
  const auto reduction = arith::match_reduction(sch.block(member.block));
  stage.columns = stage.nest.axes_along(stage.nest.streams[0], true);
  if (!reduction || !reduction->is_commutative) {
    std::ranges::sort(stage.columns, {}, [&](int axis) { return sch.site(stage.nest.axes[axis].loop).order; });
  }
  return stage;
}

std::vector<HeldBuffer> find_held_buffers(const RowStages& stages) {
  std::vector<HeldBuffer> found;
  std::vector<ir::Buffer> seen;
  for (const RowStage& stage : stages) {
    for (const Stream& stream : stage.nest.streams) {
      if (std::ranges::count(seen, stream.buffer) > 0) continue;
      if (auto held = as_held(stages, seen.emplace_back(stream.buffer))) found.push_back(std::move(*held));
    }
  }
  return found;
}

RowPlan plan_rows(Scheduler& sch, const RowStages& stages, const std::vector<HeldBuffer>& held, bool may_split_rows) {
  return RowPlanner(sch, stages, held).run(may_split_rows);
}

}  // namespace stratir::autoschedule::gpu
