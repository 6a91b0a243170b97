#include <algorithm>
#include <numeric>
#include <utility>

#include "autoschedule/cpu/contraction_plan.h"
#include "support/numbers.h"
#include "target/cpu_features.h"
#include "target/target.h"

namespace stratir::autoschedule::cpu {
namespace {

/// About 10 microseconds of one core, which is several times what it takes to hand out tasks.
constexpr double least_parallel_cycles = 30000;
constexpr int64_t streamed_rows = 8;
/// Where the number of rows is symbolic. Packing the panels again costs a few percent at this many.
constexpr int64_t rows_in_a_symbolic_block = 384;

/// The size of the fewest equal parts that are each at most `most`.
int64_t even_part(int64_t size, int64_t most) { return ceil_div(size, ceil_div(size, std::max<int64_t>(most, 1))); }

class BlockPlanner {
 public:
  BlockPlanner(Scheduler& sch, const Handle& block, const Contraction& contraction, ContractionPlan& plan)
      : sch_(sch), block_(block), plan_(plan), cpu_(cpu_facts_of(sch.target())) {
    bytes_ = std::max(contraction.output.buffer->dtype.bytes(), 2);
    is_stored_in_panels_ = plan.runs[plan.wide].in(plan.panel(contraction)).panel > 0;
    is_contiguous_ = plan.runs[plan.wide].in(plan.panel(contraction)).elements == 1;
    const auto grow = [](int64_t& count, int64_t factor) {
      count = std::min(count * std::min<int64_t>(factor, INT32_MAX), int64_t{INT32_MAX});
    };
    for (int i = 0; i < std::ssize(plan.runs); ++i) {
      const Run& run = plan.runs[i];
      is_constant_ = is_constant_ && run.is_constant;
      if (run.is_sum) {
        if (plan.deep < 0) plan.deep = i;
        grow(terms_, run.size);
      } else if (i == plan.wide) {
        grow(panels_, ceil_div(run.size, plan.width));
      } else if (plan.is_row(i, contraction)) {
        grow(row_tiles_, i == plan.tall ? ceil_div(run.size, plan.height) : run.size);
        has_constant_rows_ = has_constant_rows_ && run.is_constant;
      } else {
        grow(batches_, run.is_constant ? run.size : 1);
      }
    }
  }

  void run(bool may_use_threads) {
    const double tiles = static_cast<double>(batches_) * static_cast<double>(panels_ * row_tiles_);
    const double cells = static_cast<double>(plan_.width * std::max<int64_t>(plan_.height, 4) * bytes_);
    const double cycles = tiles * cells * static_cast<double>(terms_ + 4) / (2 * sch_.target().vector_bytes);
    plan_.is_parallel =
        may_use_threads && choose("parallel", {0, 1}, !is_constant_ || cycles >= least_parallel_cycles ? 1 : 0) != 0;
    plan_depth();
    plan_spread();
    plan_panels();
    plan_rows();
  }

 private:
  int64_t choose(std::string_view name, std::vector<int64_t> options, int64_t fallback) {
    return sch_.choose(block_, name, std::move(options), fallback);
  }
  /// A knob around `fallback`, whose options are at most `most`.
  int64_t choose_near(std::string_view name, int64_t fallback, int64_t most) {
    std::vector<int64_t> options;
    for (const int64_t quarters : {1, 2, 3, 4, 6, 8, 16}) {
      const int64_t option = std::clamp<int64_t>(ceil_div(fallback * quarters, 4), 1, most);
      if (options.empty() || options.back() != option) options.push_back(option);
    }
    return choose(name, std::move(options), fallback);
  }
  [[nodiscard]] int64_t threads() const { return plan_.is_parallel ? cpu_.cores : 1; }
  /// What a block of panels may take of the second-level cache, through which the other operand and the results pass.
  /// A small cache gives up more where each block packs the other operand again, or reads it from memory.
  [[nodiscard]] int64_t panel_budget() const {
    const double other_bytes = static_cast<double>(row_tiles_ * plan_.height) * static_cast<double>(terms_ * bytes_);
    const bool is_costly = plan_.packs_other || (has_constant_rows_ && other_bytes > (6 << 20));
    return static_cast<int64_t>(std::clamp(is_costly ? 384.0 * 1024 : 0, cpu_.l2_bytes * 0.45, cpu_.l2_bytes * 0.66));
  }

  /// Short panels make a wide block, whose source is read in long rows. That pays where packing is much of the work.
  [[nodiscard]] int64_t terms_of_a_panel() const {
    const int64_t rows = has_constant_rows_ ? row_tiles_ * plan_.height : 128;
    const Run& wide = plan_.runs[plan_.wide];
    const bool has_long_rows = plan_.packs_panel && is_contiguous_ && wide.size * bytes_ > 2048;
    const int64_t wanted = has_long_rows && rows <= 128 ? 256 : plan_.runs[plan_.deep].is_constant ? 544 : 768;
    const int64_t least_columns = std::max<int64_t>(2 * plan_.width, plan_.packs_other ? 256 : 0);
    return std::min(wanted, panel_budget() / (least_columns * bytes_));
  }

  /// A prefetcher follows few rows at once. A large tile takes more, since it is loaded and stored for each part.
  [[nodiscard]] int64_t streamed_terms() const {
    return streamed_rows * (plan_.height > 2 && cpu_.vector_registers > 16 ? 2 : 1);
  }

  /// A core draws more from memory when it reads in several places at once.
  void plan_spread() {
    const Run& wide = plan_.runs[plan_.wide];
    const double bytes = static_cast<double>(wide.size) * static_cast<double>(terms_ * bytes_);
    if (!plan_.is_dot || plan_.tall >= 0 || row_tiles_ > 1 || !wide.is_constant || bytes < cpu_.l2_bytes / 2) return;
    const int64_t most = std::min(streamed_rows, wide.size);
    plan_.width = 1;
    plan_.spread = choose_near("spread", most, most);
    panels_ = std::min<int64_t>(ceil_div(wide.size, plan_.spread), INT32_MAX);
  }

  void plan_depth() {
    part_terms_ = terms_;
    if (plan_.deep < 0 || plan_.is_dot ||
        !(plan_.packs_panel || plan_.streams || (is_stored_in_panels_ && row_tiles_ > 1)))
      return;
    const Run& deep = plan_.runs[plan_.deep];
    const int64_t inner = std::max<int64_t>(terms_ / deep.size, 1);
    const int64_t most_terms = plan_.streams ? streamed_terms() : terms_of_a_panel();
    const int64_t most = std::max<int64_t>(most_terms / inner, 1);
    const int64_t unit = most >= 64 ? 16 : 1;
    int64_t depth = most / unit * unit;
    if (deep.is_constant)
      depth = std::min(round_up(even_part(deep.size, plan_.streams ? most : most + most / 2), unit), deep.size);
    // Parts of one size need no code for the last.
    for (int64_t even = depth; deep.is_constant && inner > 1 && even > depth / 2; --even)
      if (deep.size % even == 0) depth = std::exchange(even, 0);
    depth = choose_near("depth", depth, deep.is_constant ? deep.size : INT32_MAX);
    part_terms_ = depth * inner;
    plan_.depth = deep.is_constant && depth == deep.size ? 0 : depth;
  }

  /// The share of the time in which the threads are busy, if `count` things are handed out in parts of `part`.
  [[nodiscard]] double balance(int64_t count, int64_t part, int64_t copies) const {
    const int64_t tasks = ceil_div(count, part) * copies;
    const bool ends_with_the_rest = copies == 1 && (tasks - 1) % threads() == 0;
    const int64_t longest =
        (ceil_div(tasks, threads()) - 1) * part + (ends_with_the_rest ? (count - 1) % part + 1 : part);
    return threads() == 1 ? 1 : static_cast<double>(count * copies) / static_cast<double>(longest * threads());
  }

  void plan_panels() {
    const Run& wide = plan_.runs[plan_.wide];
    const int64_t rows = row_tiles_ * plan_.height;
    const int64_t budget = plan_.streams ? static_cast<int64_t>(cpu_.l2_bytes) / 4 : panel_budget();
    int64_t most = budget / ((plan_.streams ? rows : part_terms_) * plan_.width * bytes_);
    // Panels that are read in place go one at a time, so that the back end can fetch the next meanwhile.
    if (is_stored_in_panels_ && !plan_.packs_panel && row_tiles_ > 1) most = 1;
    most = std::max<int64_t>(plan_.spread > 1 ? most / 2 : most, 1);
    if (!wide.is_constant) {
      plan_.panels =
          choose_near("panels", std::min(most, ceil_div(plan_.streams ? 1024 : 128, plan_.width)), INT32_MAX);
      return;
    }
    // Threads that share out the panels pack none twice, so that comes before large blocks.
    int64_t best = even_part(panels_, most);
    for (int64_t part = best; part >= 1 && balance(panels_, best, batches_) < 0.95; part -= 1 + part / 64) {
      if (balance(panels_, part, batches_) > balance(panels_, best, batches_) + 0.02) best = part;
    }
    if (balance(panels_, best, batches_) < 0.9 && rows > wide.size) best = even_part(panels_, most);
    plan_.panels = choose_near("panels", best, panels_);
  }

  void plan_rows() {
    const bool has_constant_panels = plan_.runs[plan_.wide].is_constant;
    const int64_t tasks = batches_ * (has_constant_panels ? ceil_div(panels_, plan_.panels) : 1);
    const double shared = has_constant_panels ? balance(panels_, plan_.panels, batches_) : 0;
    if (plan_.is_parallel && row_tiles_ > 1 && shared < 0.9 && !plan_.streams) {
      int64_t part = ceil_div(plan_.packs_panel ? rows_in_a_symbolic_block : 64, plan_.height);
      if (has_constant_rows_ && has_constant_panels)
        part = ceil_div(row_tiles_, threads() / std::gcd(threads(), std::min(tasks, 4 * threads())));
      if (has_constant_rows_ && has_constant_panels && part == row_tiles_) part = ceil_div(row_tiles_, threads());
      plan_.row_tiles =
          choose_near("row_tiles", std::min(part, row_tiles_), has_constant_rows_ ? row_tiles_ : INT32_MAX);
      if (has_constant_rows_ && plan_.row_tiles == row_tiles_) plan_.row_tiles = 0;
    }
    if (!plan_.packs_other || plan_.is_dot || plan_.streams) return;
    const int64_t in_block = plan_.row_tiles > 0 ? plan_.row_tiles : row_tiles_;
    const int64_t most = cpu_.l2_bytes / 5 / (part_terms_ * plan_.height * bytes_);
    plan_.packed_row_tiles = choose_near("packed_row_tiles", even_part(in_block, most), in_block);
    if (plan_.row_tiles > 0) plan_.row_tiles = round_up(plan_.row_tiles, plan_.packed_row_tiles);
  }

  Scheduler& sch_;
  const Handle& block_;
  ContractionPlan& plan_;
  CpuFacts cpu_;
  int64_t bytes_ = 4;
  int64_t terms_ = 1;
  int64_t part_terms_ = 1;
  int64_t panels_ = 1;
  int64_t row_tiles_ = 1;
  int64_t batches_ = 1;
  bool is_stored_in_panels_ = false;
  bool is_contiguous_ = false;  ///< The panels, along their width.
  bool is_constant_ = true;
  bool has_constant_rows_ = true;
};

}  // namespace

void plan_blocks(Scheduler& sch, const Handle& block, const Contraction& contraction, ContractionPlan& plan,
                 bool may_use_threads) {
  BlockPlanner(sch, block, contraction, plan).run(may_use_threads);
}

}  // namespace stratir::autoschedule::cpu
