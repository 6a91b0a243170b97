#include "autoschedule/cpu/contractions.h"

#include <algorithm>

#include "autoschedule/cpu/contraction_fusion.h"
#include "autoschedule/cpu/contraction_plan.h"
#include "autoschedule/stages.h"
#include "ir/build.h"
#include "support/numbers.h"
#include "target/target.h"

namespace stratir::autoschedule::cpu {
namespace {

using Role = Contraction::Role;

/// A longer epilogue runs in a loop over the tile's rows, since each copy of it costs time to compile.
constexpr int64_t max_unrolled_epilogue_cost = 10;
/// The rows at the seams of two bands are padded twice.
constexpr int64_t band_rows = 10;
/// A smaller operand is packed in about the time of a call.
constexpr double least_values_for_cases = 8192;

void extend(Handles& loops, const Handles& more) {
  for (const Handle& loop : more)
    if (loop) loops.push_back(loop);
}

/// Applies a plan. The names of the loops are those of the sketch in contraction_plan.h.
class ContractionNest {
 public:
  ContractionNest(Scheduler& sch, const Handle& block, const Contraction& contraction, const ContractionPlan& plan,
                  Handles of_axes)
      : sch_(sch), block_(block), of_(contraction), plan_(plan), of_axes_(std::move(of_axes)) {}

  /// `consumer` is the block's own, or null.
  void run(const Handle& consumer) {
    const int contiguous = run_along_output();
    const bool fuses =
        consumer && contiguous >= 0 && is_epilogue(sch_.block(consumer), of_, plan_.runs[contiguous].axes.back());
    const Handle epilogue = fuses ? consumer : Handle();
    find_padding();
    make_loops();
    order_loops();
    read_in_streams();
    if (padding_) sch_.attempt([&] { sch_.compute_at(padding_, task_); });
    if (!plan_.is_dot) sch_.vectorize(lane_);
    sch_.attempt([&] { write_results(contiguous, epilogue); });
    if (row_) sch_.unroll(row_);
    if (plan_.is_dot) sch_.unroll(lane_);
    if (plan_.packs_panel) pack_panels();
    if (plan_.packs_other) pack_other();
  }

 private:
  /// The side of the tile along which results follow each other in memory, or -1.
  [[nodiscard]] int run_along_output() const {
    for (const int run : {plan_.wide, plan_.tall})
      if (run >= 0 && plan_.runs[run].in(of_.output).elements == 1) return run;
    return -1;
  }

  /// Each task pads its own piece of an image, which then stays in the cache, where no other task needs the same piece.
  void find_padding() {
    const Contraction::Operand& image = of_.left.is_direct ? of_.right : of_.left;
    const Site* producer = of_.is_convolution() ? find_own_producer(sch_.site(block_), image) : nullptr;
    if (!producer || plan_.row_tiles > 0 || plan_.depth > 0) return;
    for (int i = 0; i < std::ssize(plan_.runs); ++i) {
      const Run& run = plan_.runs[i];
      if (!run.is_constant || (!run.is_sum && !plan_.is_row(i, of_) && !run.in(image).moves)) return;
    }
    const Handle padding = sch_.handle(*producer);
    if (sch_.choose(block_, "pads_in_tasks", {0, 1}, 1) != 0) padding_ = padding;
  }

  /// Gives each run one loop, and leaves those of single values outermost.
  void make_loops() {
    Handles in_runs;
    for (const Run& run : plan_.runs)
      for (const int axis : run.axes) in_runs.push_back(of_axes_[axis]);
    for (const Handle& loop : sch_.loops(block_)) {
      if (std::ranges::count(in_runs, loop) > 0) continue;
      const auto axis = std::ranges::find(of_axes_, loop) - of_axes_.begin();
      const bool is_sum = axis < std::ssize(of_axes_) && of_.axes[axis].role == Contraction::Role::sum;
      (is_sum ? sums_ : units_).push_back(loop);
    }
    Handles order = units_;
    extend(order, sums_);
    extend(order, in_runs);
    sch_.reorder(order);
    for (const Run& run : plan_.runs) {
      Handles loops;
      for (const int axis : run.axes) loops.push_back(of_axes_[axis]);
      of_runs_.push_back(sch_.fuse(loops));
    }
  }

  void order_loops() {
    Handles tasks, rows;
    for (int i = 0; i < std::ssize(plan_.runs); ++i) {
      if (i == plan_.wide || i == plan_.tall) continue;
      Handle loop = of_runs_[i];
      if (i == plan_.deep && plan_.depth > 0) std::tie(part_, loop) = sch_.split(loop, plan_.depth);
      if (padding_ && !plan_.runs[i].is_sum && !plan_.is_row(i, of_) && of_.axes[plan_.runs[i].axes.back()].slides) {
        const int64_t size = plan_.runs[i].size;
        std::tie(loop, band_.emplace_back()) = sch_.split(loop, ceil_div(size, round_up(ceil_div(size, band_rows), 2)));
      }
      (plan_.runs[i].is_sum ? sums_ : plan_.is_row(i, of_) ? rows : tasks).push_back(loop);
    }
    if (sums_.empty()) Scheduler::decline("the sum has no loop");
    if (plan_.tall >= 0) std::tie(rows.emplace_back(), row_) = sch_.split(of_runs_[plan_.tall], plan_.height);
    Arguments factors{{}, plan_.panels, plan_.width};
    if (plan_.spread > 1) factors.insert(factors.begin() + 1, plan_.spread);
    const Handles wide = sch_.split_into(of_runs_[plan_.wide], std::move(factors));
    const bool has_batches = !tasks.empty();
    tasks.push_back(wide[0]);
    if (plan_.spread > 1) row_ = wide[1];
    panel_ = wide.end()[-2];
    lane_ = wide.back();
    if (!rows.empty()) {
      reorder(tasks, rows);
      row_tile_ = sch_.fuse(rows);
      if (plan_.row_tiles > 0) std::tie(tasks.emplace_back(), row_tile_) = sch_.split(row_tile_, plan_.row_tiles);
      if (plan_.packed_row_tiles > 0) std::tie(packed_rows_, row_tile_) = sch_.split(row_tile_, plan_.packed_row_tiles);
    }
    reorder(tasks, {packed_rows_, row_tile_});
    if (!has_batches && tasks.size() == 1) only_panel_task_ = tasks[0];
    const auto is_single = [&](const Handle& loop) { return ir::is_integer(sch_.extent(loop), 1); };
    const bool is_parallel = plan_.is_parallel && !std::ranges::all_of(tasks, is_single);
    task_ = is_parallel ? sch_.fuse(tasks) : tasks.back();
    if (is_parallel) sch_.parallel(task_);
  }

  [[nodiscard]] bool has_panels_outside() const { return plan_.streams || plan_.is_dot; }

  void reorder(const Handles& tasks, const Handles& rows) {
    Handles order = units_;
    extend(order, tasks);
    extend(order, band_);
    extend(order, {part_, has_panels_outside() ? panel_ : Handle()});
    extend(order, rows);
    extend(order, {has_panels_outside() ? Handle() : panel_});
    extend(order, sums_);
    extend(order, {row_, lane_});
    sch_.reorder(order);
  }

  void write_results(int contiguous, const Handle& epilogue) {
    const bool turns = !plan_.is_dot && contiguous >= 0 && contiguous == plan_.tall;
    const Handle results =
        sch_.apply("pack_write", {block_, 0, part_ ? part_ : sums_[0], turns ? row_ : Argument()})[0];
    // Dot products come out one by one, and a long epilogue is better done in vectors afterwards.
    if (epilogue && !(plan_.is_dot && cost_of(sch_.block(epilogue).body) > max_unrolled_epilogue_cost))
      sch_.attempt([&] { sch_.apply("inline_into_producer", {epilogue, results}); });
    if (plan_.is_dot) return;
    const Handles loops = sch_.loops(results);
    const bool is_short = cost_of(sch_.block(results).body) <= max_unrolled_epilogue_cost;
    if (turns) {
      const int64_t side = power_of_two_above(plan_.height);
      const Handle column = sch_.split(loops.end()[-2], side).second;
      if (is_short) sch_.unroll(column);
      sch_.vectorize(loops.back());
    } else if (contiguous < 0) {
      make_serial(loops.back());
    } else if (row_ && !part_ && is_short) {
      sch_.unroll(loops.end()[-2]);
    }
  }

  /// A vector times stored panels waits for memory alone, which is faster when it is read at several places at once.
  void read_in_streams() {
    if (row_tile_ || plan_.is_dot || plan_.packs_panel || plan_.packs_other || part_ || sums_.size() != 1) return;
    const int64_t terms = ir::as_integer(sch_.extent(sums_[0])).value_or(0);
    if (plan_.runs[plan_.wide].in(plan_.panel(of_)).panel == 0 || terms < 256 || terms % 8 != 0) return;
    const int64_t streams = sch_.choose(block_, "streams", {1, 2, 4, 8}, 8);
    if (streams == 1) return;
    const Handles loops = sch_.split_into(sums_[0], {streams, {}});
    sums_ = {loops[1], loops[0]};
    sch_.reorder(sums_);
    sch_.unroll(loops[0]);
  }

  void make_serial(const Handle& loop) { sch_.split_into(loop, {Argument()}); }

  /// Gives the loops of the copy.
  Handles pack(const Contraction::Operand& operand, const Handle& loop, const Handle& innermost) {
    const size_t outer = sch_.site(loop).loops().size();
    const std::vector<ir::Region>& reads = sch_.block(block_).reads;
    const auto index = std::ranges::find(reads, operand.buffer, &ir::Region::buffer) - reads.begin();
    const Handle copy = sch_.apply("pack_read", {block_, index, loop, innermost ? innermost : Argument()})[0];
    const Handles loops = sch_.loops(copy);
    return {loops.begin() + static_cast<ptrdiff_t>(outer), loops.end()};
  }

  [[nodiscard]] int64_t lanes_of(const Contraction::Operand& operand) const {
    return sch_.target().vector_bytes / std::max(operand.value.dtype().bytes(), 4);
  }

  void pack_panels() {
    const Contraction::Operand& operand = plan_.panel(of_);
    sch_.attempt([&] {
      Handles loops = pack(operand, packed_rows_ ? packed_rows_ : row_tile_ ? row_tile_ : panel_, {});
      if (loops.size() < 3) return;
      const std::optional<int64_t> step = plan_.runs[plan_.wide].in(operand).elements;
      if ((step && std::abs(*step) <= 4) || plan_.runs[plan_.wide].in(operand).panel > 0) {
        // The source is read row by row, which the processor's prefetcher follows.
        std::rotate(loops.begin(), loops.begin() + 1, loops.end() - 1);
        return sch_.reorder(loops);
      }
      // Squares that are read along the sum and written along the lanes are transposed in registers.
      const int64_t side = lanes_of(operand);
      const auto [terms, term] = sch_.split(sch_.fuse({loops.begin() + 1, loops.end() - 1}), side);
      const auto [vectors, lane] = sch_.split(loops.back(), std::min(side, plan_.width));
      sch_.reorder({vectors, terms, term, lane});
      sch_.unroll(term);
      sch_.vectorize(lane);
    });
  }

  void pack_other() {
    const Contraction::Operand& operand = plan_.other(of_);
    const bool along_rows = !plan_.is_dot && plan_.runs[plan_.tall].in(operand).elements == 1;
    Handle loop = has_panels_outside() ? panel_ : row_tile_;
    if (plan_.is_dot && only_panel_task_) loop = only_panel_task_;
    sch_.attempt([&] {
      Handles loops = pack(operand, loop, along_rows ? Handle() : sums_.back());
      if (along_rows && loops.size() >= 3) {
        // A few rows of the source at a time, so that both sides of the copy use whole cache lines.
        const auto [terms, term] = sch_.split(loops.end()[-2], 8);
        if (loops.size() == 3) sch_.reorder({terms, loops[0], term});
        return sch_.vectorize(loops.back());
      }
      // The copy of an unrolled loop need not be one.
      for (const Handle& own : loops)
        if (sch_.loop(own).loop_kind == ir::LoopKind::unrolled) make_serial(own);
    });
  }

  Scheduler& sch_;
  const Handle& block_;
  const Contraction& of_;
  const ContractionPlan& plan_;
  Handles of_axes_;
  Handles of_runs_;
  Handles units_;  ///< Spatial loops of one trip.
  Handle task_;
  Handle padding_;
  Handles band_;  ///< The rows of an image that one task pads together.
  Handle only_panel_task_;
  Handle part_;
  Handle packed_rows_;
  Handle row_tile_;
  Handle panel_;
  Handles sums_;
  Handle row_;
  Handle lane_;
};

void plan_and_apply(Scheduler& sch, const Handle& block, const Contraction& contraction, const Handle& consumer,
                    const std::vector<int>& short_axes = {}) {
  std::optional<ContractionPlan> plan = plan_tile(sch, block, contraction, short_axes);
  if (!plan) Scheduler::decline("the contraction has a single result");
  plan_blocks(sch, block, contraction, *plan);
  ContractionNest(sch, block, contraction, *plan, loops_of_axes(sch, block)).run(consumer);
}

/// The symbolic axes of the rows or of the columns, if they may be so few that the other operand is all the cost.
std::vector<int> find_axes_that_may_be_few(const Contraction& of, Role role) {
  const Contraction::Operand& large = role == Role::row ? of.right : of.left;
  const int64_t across = of.size_of(role == Role::row ? Role::column : Role::row, assumed_size);
  const double values = static_cast<double>(across) * static_cast<double>(of.size_of(Role::sum, assumed_size));
  const auto is_in_panels = [](const Contraction::Step& step) { return step.panel > 0; };
  if (of.is_convolution() || of.size_of(role, 1) > 1 || across < 2 || values < least_values_for_cases ||
      std::ranges::any_of(large.steps, is_in_panels))
    return {};
  std::vector<int> axes = of.axes_of(role);
  std::erase_if(axes, [&](int axis) { return of.axes[axis].size.has_value(); });
  return axes;
}

/// Gives one row, a few rows and many rows a nest each, among which each call chooses, and likewise the columns.
void schedule_cases(Scheduler& sch, const Handle& block, const Contraction& contraction) {
  Handles blocks{block};
  Handle consumer = find_own_consumer(sch, block);
  const auto slot_of = [&](const Handle& one) { return sch.site(one).below(*sch.root()).slot; };
  const int contiguous = contraction.output.contiguous;
  if (consumer && contiguous >= 0 && slot_of(consumer) == slot_of(block) + 1 &&
      is_epilogue(sch.block(consumer), contraction, contiguous))
    blocks.push_back(consumer);
  for (const Role role : {Role::row, Role::column}) {
    const std::vector<int> axes = find_axes_that_may_be_few(contraction, role);
    if (axes.empty()) continue;
    const bool has_branched = sch.attempt([&] {
      const Handles copies = sch.apply(
          "branch_on_size", {Scheduler::list(blocks), Arguments(axes.begin(), axes.end()), Arguments{1, few_rows}});
      const Handle &one = copies[0], &few = copies[blocks.size()];
      Contraction of_one = rematch(sch, one);
      for (const int axis : axes) of_one.axes[axis].size = 1;
      plan_and_apply(sch, one, of_one, blocks.size() > 1 ? copies[1] : Handle());
      plan_and_apply(sch, few, rematch(sch, few), blocks.size() > 1 ? copies[3] : Handle(), axes);
    });
    if (has_branched && blocks.size() == 1) consumer = {};
  }
  plan_and_apply(sch, block, contraction, consumer);
}

}  // namespace

bool schedule_contraction(Scheduler& sch, const Handle& block, const Contraction& contraction) {
  const auto is_empty = [](const Contraction::Axis& axis) { return axis.size && *axis.size <= 0; };
  if (!is_untouched(sch.site(block)) || std::ranges::any_of(contraction.axes, is_empty)) return false;
  return sch.attempt([&] { schedule_cases(sch, block, prepare_contraction(sch, block, contraction)); });
}

void schedule_contraction_by_rows(Scheduler& sch, const Handle& block, const std::vector<int>& axes, int64_t rows) {
  std::optional<Contraction> whole = match_contraction(sch.block(block));
  if (!whole) Scheduler::decline("the block is no contraction");
  for (const int axis : axes) whole->axes[axis].group = 1;
  Contraction part = prepare_contraction(sch, block, *whole);
  if (part.axes.size() != whole->axes.size()) Scheduler::decline("the contraction has new axes");
  Handles of_axes = loops_of_axes(sch, block), order;
  for (const int axis : axes) {
    Handle& loop = of_axes[axis];
    const bool is_cut = axis == axes.back();
    order.push_back(loop);
    if (is_cut) std::tie(order.back(), loop) = sch.split(loop, rows);
    part.axes[axis].size = is_cut ? rows : 1;
    part.axes[axis].extent = ir::integer(is_cut ? rows : 1);
    part.axes[axis].group = 1;
  }
  for (const Handle& loop : sch.loops(block)) {
    if (std::ranges::count(order, loop) == 0) order.push_back(loop);
  }
  sch.reorder(order);
  std::optional<ContractionPlan> plan = plan_tile(sch, block, part);
  if (!plan) Scheduler::decline("the contraction has a single result");
  plan_blocks(sch, block, part, *plan, false);
  ContractionNest(sch, block, part, *plan, std::move(of_axes)).run(find_own_consumer(sch, block));
}

}  // namespace stratir::autoschedule::cpu
