#include "autoschedule/gpu/row_plan.h"

#include <algorithm>
#include <numeric>

#include "arith/reduction.h"
#include "autoschedule/gpu/threads.h"
#include "autoschedule/stages.h"
#include "ir/build.h"
#include "support/numbers.h"
#include "support/text.h"

namespace stratir::autoschedule::gpu {
namespace {

/// A thread reduces this many columns alone faster than several threads do together.
constexpr int64_t short_row = 32;
/// Shuffles and shared memory combine up to this many threads in their order.
constexpr int64_t most_ordered_threads = 16;
/// Of one held row, what a thread should keep in registers.
constexpr int64_t usual_held_values = 16;
constexpr int64_t most_reused_rows = 8;
/// What reductions across warps may need of shared memory, beside a row.
constexpr int64_t spare_shared_bytes = 4096;
/// A longer head would leave too few blocks at work on one multiprocessor.
constexpr int64_t usual_head_bytes = 65536;

class RowPlanner {
 public:
  RowPlanner(Scheduler& sch, const RowStages& stages, const std::vector<HeldBuffer>& held, RowPhase phase)
      : sch_(sch), stages_(stages), phase_(phase), most_(most_threads(sch.target())), lead_(&stages[0]) {
    for (const RowStage& stage : stages) {
      for (const Stream& stream : stage.nest.streams) {
        const auto passes_on = [&](const HeldBuffer& one) {
          return one.writer && !one.is_updated && one.buffer == stream.buffer;
        };
        if (std::ranges::any_of(held, passes_on) || (main_ && stream.bytes <= main_->bytes)) continue;
        main_ = &stream;
        lead_ = &stage;
      }
      passes_ += stage.columns.empty() ? 0 : 1;
      columns_ = std::max(columns_, stage.nest.size_of(stage.columns));
      is_symbolic_ = is_symbolic_ || !stage.nest.has_constant_size(stage.columns);
      if (!stage.reduces()) continue;
      const auto reduction = arith::match_reduction(sch.block(stage.nest.block));
      can_share_ = can_share_ && reduction && !reduction->initial.empty() && stage.nest.is_simple;
      // Where int64 is two words, it cannot pass through shared memory.
      const auto is_long = [](const Stream& stream) { return stream.is_store && stream.buffer->dtype.bits == 64; };
      can_share_ = can_share_ && (sch.target().has_int64 || std::ranges::none_of(stage.nest.streams, is_long));
      plan_.keeps_order = plan_.keeps_order || !reduction || !reduction->is_commutative;
    }
    for (const HeldBuffer& one : held) {
      if (one.column_dimensions.empty()) continue;
      held_bytes_ += one.buffer->dtype.bytes();
      // What is computed from the inputs mostly takes their place.
      const int64_t words = ceil_div(one.buffer->dtype.bytes(), 4);
      held_words_ = one.writer ? std::max(held_words_, words) : held_words_ + words;
    }
  }

  RowPlan run() {
    choose_layout();
    choose_tiles();
    if (plan_.rows_are_fast) {
      choose_threads_across_rows();
    } else {
      choose_threads_along_rows();
    }
    if (phase_ == RowPhase::whole && passes_ == 1 && !stages_[0].columns.empty() && stages_[0].reduces() && can_share_)
      choose_parts();
    const int64_t turns = ceil_div(columns_, plan_.column_threads * plan_.column_lanes);
    const bool writes_all_out =
        !is_symbolic_ && (plan_.home == RowPlan::Home::registers || turns * plan_.column_lanes * tile_ <= 256);
    // A head leaves room for few blocks, so each thread needs more loads in flight.
    const int64_t usual = plan_.column_lanes * tile_ > 32 ? 1 : plan_.head > 0 && plan_.column_lanes == 1 ? 8 : 4;
    plan_.steps = writes_all_out ? turns : choose("steps", {1, 2, 4, 8}, usual);
    return plan_;
  }

 private:
  int64_t choose(std::string_view name, std::vector<int64_t> options, int64_t fallback) {
    return sch_.choose(lead_->nest.block, cat(phase_ == RowPhase::combine ? "final_" : "", name), std::move(options),
                       fallback);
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
    if (!plan_.rows_are_fast) return choose_rows_of_matrix();
    const int row = plan_.order.back();
    const bool is_fast = guide_->fast == lead_->rows[row];
    const int64_t lanes =
        is_fast ? dividing_lanes(row_axis(row).extent, std::max(common_lanes(), std::min<int64_t>(guide_->pack, 8)))
                : 1;
    // The windows of neighbours start at unaligned places, so single elements lie closest together.
    if (plan_.tiles[row] == 1)
      tile_ *= plan_.tiles[row] = choose("lanes", powers_of_two(1, lanes), slides_along(row) ? 1 : lanes);
    if (!main_->slides || columns_ > short_row || is_symbolic_ || passes_ > 1) return;
    const auto above = std::find_if(plan_.order.rbegin() + 1, plan_.order.rend(),
                                    [&](int other) { return slides_along(other) && plan_.tiles[other] == 1; });
    if (above == plan_.order.rend()) return;
    const int64_t most = power_of_two_below(std::min(row_axis(*above).size(), 32 / tile_));
    const int64_t usual = std::min({most, int64_t{4}, power_of_two_below(row_tiles() / (threads_to_fill_device / 8))});
    tile_ *= plan_.tiles[*above] = choose("rows_per_thread", powers_of_two(1, std::min<int64_t>(most, 8)), usual);
    if (main_->is_alone && tile_ > 1) plan_.window = main_->buffer;
  }

  [[nodiscard]] bool slides_along(int row) const {
    const int dimension = main_->dimension_of(row_axis(row).var);
    return main_->slides && dimension >= 0 && std::ranges::any_of(lead_->columns, [&](int column) {
             return main_->dimension_of(lead_->nest.axes[column].var) == dimension;
           });
  }

  /// A thread that takes several rows of a matrix loads the vectors once for them all.
  void choose_rows_of_matrix() {
    const auto row =
        std::find_if(plan_.order.rbegin(), plan_.order.rend(), [&](int one) { return main_->uses(row_axis(one).var); });
    if (row == plan_.order.rend() || passes_ > 1) return;
    const auto is_common = [&](const Stream& stream) { return !stream.is_store && !stream.uses(row_axis(*row).var); };
    if (std::ranges::none_of(lead_->nest.streams, is_common)) return;
    const int64_t most = dividing_lanes(row_axis(*row).extent, power_of_two_below(std::min<int64_t>(8, 32 / tile_)));
    const int64_t usual =
        main_->pack > 1 || tile_ > 1 ? std::min({most, int64_t{4}, power_of_two_below(16 / tile_)}) : 1;
    tile_ *= plan_.tiles[*row] = choose("rows_per_thread", powers_of_two(1, most), usual);
  }

  /// A symbolic axis around the one that the threads lie along may well be a small batch.
  [[nodiscard]] int64_t row_tiles() const {
    int64_t rows = lead_->nest.size_of(lead_->rows);
    for (const int row : plan_.order) {
      if (row != plan_.order.back() && !ir::as_integer(row_axis(row).extent)) rows /= assumed_size / 8;
    }
    return std::max<int64_t>(rows / tile_, 1);
  }

  /// A symbolic row may have any length, so shared memory holds as much of its start as there is room for.
  void choose_head() {
    const int64_t room = sch_.target().max_shared_bytes - spare_shared_bytes;
    const auto columns_in = [&](int64_t bytes) { return std::min(bytes, room) / (held_bytes_ * tile_) / 1024 * 1024; };
    if (plan_.rows_are_fast || !can_share_ || columns_in(usual_head_bytes) <= 0) return;
    std::vector<int64_t> options{0};
    for (const int64_t bytes : {usual_head_bytes / 4, usual_head_bytes / 2, usual_head_bytes, room}) {
      if (columns_in(bytes) > options.back()) options.push_back(columns_in(bytes));
    }
    plan_.head = choose("head", std::move(options), columns_in(usual_head_bytes));
    if (plan_.head == 0) return;
    plan_.home = RowPlan::Home::head_in_shared;
    const Nest::Axis& last = lead_->nest.axes[lead_->columns.back()];
    const bool is_whole_row = main_->indices.back().same_as(last.var) && main_->buffer->strides.empty() &&
                              ir::equal(main_->buffer->shape.back(), last.extent);
    if (is_whole_row && last.extent.as_var() && plan_.column_lanes == 1 && tile_ == 1) {
      plan_.head_lanes = choose("head_lanes", powers_of_two(1, common_lanes()), common_lanes());
      plan_.row_length = last.extent;
    }
  }

  /// Raises the threads of a row until they can hold it, if any number can.
  void choose_home(int64_t& threads, int64_t most) {
    if (held_bytes_ == 0 || plan_.keeps_order) return;
    if (is_symbolic_) return choose_head();
    const auto values = [&](int64_t count) {
      return round_up(ceil_div(columns_, count), plan_.column_lanes) * tile_ * held_words_;
    };
    const auto fits = [&](int64_t count) { return values(count) <= (count <= 512 && !plan_.rows_are_fast ? 64 : 32); };
    const bool fits_shared =
        !plan_.rows_are_fast && columns_ * held_bytes_ + spare_shared_bytes <= sch_.target().max_shared_bytes;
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
    plan_.column_lanes = choose("lanes", powers_of_two(1, widest), tile_ > 4 ? std::min<int64_t>(widest, 8) : widest);
    const int64_t vectors = ceil_div(columns_, plan_.column_lanes);
    int64_t most = is_symbolic_ ? most_ : std::min(most_, power_of_two_above(vectors));
    if (plan_.keeps_order) most = std::min(most, columns_ > short_row ? most_ordered_threads : 1);
    if (!can_share_) most = 1;
    // A warp for each row, and more while the device has room and each thread has work for a few turns.
    int64_t threads = std::min<int64_t>(most, 32);
    const auto wants_more = [&] {
      if (is_symbolic_) return threads < 256;
      const int64_t turns = vectors / threads;
      // Each row of a tile has its own barriers once a row spans warps.
      return turns >= std::max<int64_t>(4, 2 * tile_) &&
             (threads * row_tiles() < threads_to_fill_device / 2 || (turns > 16 && threads < 256));
    };
    while (threads < most && wants_more() && (threads < 256 || passes_ > 1)) threads *= 2;
    choose_home(threads, most);
    plan_.column_threads =
        choose("column_threads", powers_of_two(std::max(least_threads_, std::min<int64_t>(most, 8)), most), threads);
    // Rows of a block wait for each other at the barriers of a reduction that spans warps.
    const int64_t room =
        plan_.is_in_shared() ? 1 : std::min(most_ / plan_.column_threads, power_of_two_above(row_tiles()));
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
    const bool is_long = columns_ > short_row && !(main_->slides && columns_ <= 256) && can_share_;
    const int64_t turns = columns_ / plan_.column_lanes;
    // Where few rows lie side by side, a warp goes on into their next columns rather than to distant rows.
    const int64_t rows = is_long && neighbouring_rows() < 8 ? neighbouring_rows() : power_of_two_above(row_tiles());
    int64_t most = std::min({power_of_two_below(most_ / std::min<int64_t>(rows, 8)), power_of_two_below(turns / 2),
                             rows < 8 ? int64_t{256} : int64_t{32}});
    if (plan_.keeps_order) most = std::min(most, most_ordered_threads);
    if (!can_share_) most = 1;
    int64_t threads = 1;
    const int64_t usual = std::min(most, power_of_two_below(std::max<int64_t>(256 / rows, 8)));
    const auto wants_more = [&] {
      return threads * row_tiles() < threads_to_fill_device || turns / threads > 4096 ||
             (rows < 8 && threads * rows < 64);
    };
    while (is_long && threads < usual && wants_more()) threads *= 2;
    choose_home(threads, most);
    plan_.column_threads = choose("column_threads", powers_of_two(least_threads_, most), threads);
    const int64_t room = std::min(most_ / plan_.column_threads,
                                  plan_.column_threads * rows >= 32 ? rows : power_of_two_above(row_tiles()));
    plan_.row_threads =
        choose("row_threads", powers_of_two(std::min<int64_t>(room, 8), room),
               std::clamp<int64_t>((plan_.column_threads > 1 ? 256 : 128) / plan_.column_threads, 1, room));
  }

  /// How many threads the rows keep busy that lie between one column and the next.
  [[nodiscard]] int64_t neighbouring_rows() const {
    const int row = plan_.order.back();
    const int before = main_->dimension_of(row_axis(row).var) - 1;
    const auto lies_before = [&](int column) {
      return before >= 0 && main_->dimension_of(lead_->nest.axes[column].var) == before;
    };
    return std::ranges::any_of(lead_->columns, lies_before) ? ceil_div(row_axis(row).size(), plan_.tiles[row])
                                                            : row_tiles();
  }

  /// Few long rows are cut into parts, which a second kernel combines.
  void choose_parts() {
    if (is_symbolic_ && (plan_.keeps_order || !(plan_.rows_are_fast || lead_->nest.has_constant_size(lead_->rows))))
      return;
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
  RowPhase phase_;
  int64_t most_;
  const RowStage* lead_;  ///< The stage that has `main_`, the largest stream through memory.
  const Stream* main_ = nullptr;
  const Stream* guide_ = nullptr;  ///< The stream whose order the rows follow.
  RowPlan plan_;
  int64_t columns_ = 1;
  int passes_ = 0;  ///< The stages that have columns.
  int64_t tile_ = 1;
  int64_t held_bytes_ = 0;  ///< For each column, as the next.
  int64_t held_words_ = 0;  ///< In registers at one time.
  int64_t least_threads_ = 1;
  bool is_symbolic_ = false;
  bool can_share_ = true;  ///< Whether several threads can work on one row.
};

}  // namespace

RowPlan plan_rows(Scheduler& sch, const RowStages& stages, const std::vector<HeldBuffer>& held, RowPhase phase) {
  return RowPlanner(sch, stages, held, phase).run();
}

}  // namespace stratir::autoschedule::gpu
