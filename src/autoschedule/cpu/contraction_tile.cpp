#include <algorithm>
#include <bit>

#include "autoschedule/cpu/contraction_plan.h"
#include "support/numbers.h"
#include "target/cpu_features.h"
#include "target/target.h"

namespace stratir::autoschedule::cpu {
namespace {

using ContractionOperand = Contraction::Operand;

constexpr int64_t typical_symbolic_size = 768;
/// A symbolic axis outside another of its role is often a batch of one, so it is no side of a tile.
constexpr int64_t typical_symbolic_batch = 3;
/// A longer run wastes little at its end, and its indices are simpler unfused.
constexpr int64_t longest_fused_inner_run = 255;
/// A tile of symbolic rows is computed whole, however few there are.
constexpr int64_t tallest_short_tile = 4;
constexpr int64_t max_tile_lanes = 128;
constexpr int64_t max_dot_cells = 16;
constexpr size_t tiles_offered = 12;

// Cycles on a core that starts two multiply-adds and two loads in each.
constexpr double multiply_add_latency = 4;
constexpr double cycles_to_start_a_tile = 24;
constexpr double cycles_to_sum_lanes = 7;
constexpr double cycles_for_a_far_line = 8;
constexpr double bytes_a_cycle_from_l2 = 26;
constexpr double bytes_a_cycle_from_memory = 4.5;

bool follows_in_memory(const Contraction& contraction, int outer, const Run& inner) {
  const auto follows = [&](const ContractionOperand& operand) {
    const Contraction::Step &step = operand.steps[outer], &next = inner.in(operand);
    if (!step.moves || !next.moves) return step.moves == next.moves;
    return (operand.is_plain || operand.is_direct) && next.elements && step.elements == *next.elements * inner.size;
  };
  return follows(contraction.left) && follows(contraction.right) && follows(contraction.output);
}

std::vector<Run> find_runs(const Contraction& contraction, const std::vector<int>& short_axes) {
  std::vector<Run> runs;
  for (int i = static_cast<int>(contraction.axes.size()); i-- > 0;) {
    const Contraction::Axis& axis = contraction.axes[i];
    if (axis.size == 1) continue;
    const bool is_sum = axis.role == Contraction::Role::sum;
    Run* inner = runs.empty() ? nullptr : &runs.front();
    if (inner && inner->is_constant && axis.size && inner->is_sum == is_sum && inner->size <= longest_fused_inner_run &&
        *axis.size < INT32_MAX / longest_fused_inner_run && follows_in_memory(contraction, i, *inner)) {
      inner->axes.insert(inner->axes.begin(), i);
      inner->size *= *axis.size;
    } else {
      const bool is_outer = std::ranges::any_of(runs, [&](const Run& run) {
        return !is_sum && contraction.axes[run.axes[0]].role == axis.role && run.size > typical_symbolic_batch;
      });
      const bool is_short = std::ranges::count(short_axes, i) > 0;
      const int64_t typical = is_outer ? typical_symbolic_batch : is_short ? few_rows / 2 : typical_symbolic_size;
      runs.insert(runs.begin(), {{i}, axis.size.value_or(typical), axis.size.has_value(), is_sum, is_short});
    }
  }
  return runs;
}

struct TileChoice {
  ContractionPlan plan;  ///< Without its runs.
  double cycles;
};

/// Lists the tiles that fit the registers, each with an estimate of the whole contraction's cycles.
class TileSearch {
 public:
  TileSearch(const Contraction& contraction, const std::vector<Run>& runs, const Target& target)
      : of_(contraction), runs_(runs), cpu_(cpu_facts_of(target)), vector_bytes_(target.vector_bytes) {
    const DType sum = contraction.output.buffer->dtype;
    lanes_ = vector_bytes_ / std::max(sum.bytes(), sum.is_float() ? 4 : 1);
    for (const Run& run : runs) (run.is_sum ? terms_ : outputs_) *= static_cast<double>(run.size);
  }

  std::vector<TileChoice> run() {
    const int count = static_cast<int>(runs_.size());
    for (int wide = 0; wide < count; ++wide) {
      if (runs_[wide].is_short) continue;
      for (int tall = -1; tall < count && can_be_a_side(wide); ++tall) {
        if (tall == wide || (tall >= 0 && !can_be_a_side(tall))) continue;
        ContractionPlan plan{.runs = {}, .wide = wide, .tall = tall};
        plan.panel_is_left = !runs_[wide].in(of_.right).moves;
        add_vector_tiles(plan);
        add_dot_tiles(plan);
      }
    }
    return std::move(choices_);
  }

 private:
  [[nodiscard]] bool can_be_a_side(int run) const {
    return !runs_[run].is_sum && (runs_[run].is_constant || runs_[run].size > typical_symbolic_batch);
  }
  [[nodiscard]] bool moves(int run, const ContractionOperand& operand) const {
    return run >= 0 && runs_[run].in(operand).moves;
  }
  [[nodiscard]] bool is_contiguous(int run, const ContractionOperand& operand) const {
    if (run < 0) return false;
    const Contraction::Step& step = runs_[run].in(operand);
    return step.elements == 1 || (step.panel > 0 && step.panel % lanes_ == 0);
  }
  [[nodiscard]] int contiguous_sum(const ContractionOperand& operand) const {
    for (int run = 0; run < std::ssize(runs_); ++run)
      if (runs_[run].is_sum && is_contiguous(run, operand)) return run;
    return -1;
  }
  /// How many values a packed copy holds.
  [[nodiscard]] double elements(const ContractionOperand& operand) const {
    double count = 1;
    for (const Run& run : runs_) count *= run.in(operand).moves ? static_cast<double>(run.size) : 1;
    return count;
  }
  [[nodiscard]] double bytes_of_batch(const ContractionOperand& operand) const {
    double bytes = operand.buffer->dtype.bytes();
    for (const Run& run : runs_) {
      const bool is_batch = !run.is_sum && run.in(of_.left).moves && run.in(of_.right).moves;
      const bool is_window = run.is_sum && of_.axes[run.axes.back()].slides && !operand.is_direct;
      if (run.in(operand).moves && !is_batch && !is_window) bytes *= static_cast<double>(run.size);
    }
    return bytes;
  }
  /// Whether each term of the operand lies in a cache line of its own, far from the core.
  [[nodiscard]] bool is_scattered(const ContractionOperand& operand) const {
    return contiguous_sum(operand) < 0 && !of_.is_convolution() && bytes_of_batch(operand) > cpu_.l1_bytes;
  }
  [[nodiscard]] int64_t tallest(const ContractionPlan& plan) const {
    if (plan.tall < 0) return 1;
    if (runs_[plan.tall].is_short) return tallest_short_tile;
    // Rows at a symbolic distance each need a register, and rows at a multiple of 1 KiB share few cache sets.
    const ContractionOperand& other = plan.other(of_);
    const std::optional<int64_t> step = runs_[plan.tall].in(other).elements;
    const bool is_awkward = !step || (*step != 0 && *step * other.buffer->dtype.bytes() % 1024 == 0);
    return std::min<int64_t>(runs_[plan.tall].size, is_awkward || !runs_[plan.tall].is_constant ? 8 : 14);
  }

  /// The cycles for each value that is copied into a layout in which `run` is contiguous.
  [[nodiscard]] double cycles_to_pack(const ContractionOperand& operand, int run) const {
    const double lanes = static_cast<double>(std::min(lanes_, runs_[run].size));
    const std::optional<int64_t> step = runs_[run].in(operand).elements;
    const double extra = operand.is_plain ? 0 : 2 / lanes;
    if (is_contiguous(run, operand)) return 2 / lanes + extra;
    if (step && std::abs(*step) <= 4) return 5 / lanes + extra;
    const int sum = contiguous_sum(operand);
    return sum >= 0 && (operand.is_direct ? terms_ : 0) >= static_cast<double>(lanes_) ? 7 / lanes + extra : 1.5;
  }

  /// Sums `cost` over the full tiles and those at the edges, for each result.
  template <class Cost>
  [[nodiscard]] double cycles_per_output(const ContractionPlan& plan, const Cost& cost) const {
    const auto pieces = [&](int run, int64_t tile) {
      const int64_t size = run < 0 ? 1 : runs_[run].is_constant ? runs_[run].size : tile;
      const auto share = [&](int64_t count) { return static_cast<double>(count) / static_cast<double>(size); };
      return std::array{std::pair{tile, share(size / tile)}, std::pair{size % tile, share(size % tile != 0 ? 1 : 0)}};
    };
    double cycles = 0;
    int versions = 0;
    for (const auto& [width, wide_share] : pieces(plan.wide, plan.width)) {
      for (const auto& [height, tall_share] : pieces(plan.tall, plan.height)) {
        if (wide_share * tall_share == 0) continue;
        cycles += cost(static_cast<double>(height), width) * wide_share * tall_share;
        ++versions;
      }
    }
    // Each edge is more code to compile.
    return cycles * (1 + 0.002 * versions);
  }

  void add_vector_tiles(ContractionPlan plan) {
    const ContractionOperand &panel = plan.panel(of_), &other = plan.other(of_);
    const Run& wide = runs_[plan.wide];
    const bool is_shared = moves(plan.wide, other);
    if (is_shared && !(is_contiguous(plan.wide, panel) && is_contiguous(plan.wide, other))) return;
    const bool can_pack = !is_shared && !moves(plan.tall, panel);
    plan.packs_other = can_pack && (!is_bare(other) || is_scattered(other)) && plan.tall >= 0 && wide.size > lanes_;
    const int64_t stored_panel = wide.in(panel).panel % lanes_ == 0 ? wide.in(panel).panel : 0;
    const int64_t most_vectors = std::min(ceil_div(wide.size, lanes_), std::max<int64_t>(max_tile_lanes / lanes_, 1));
    // The last tile of a symbolic run is a whole one, with masks.
    const int64_t most_masked = wide.is_constant ? most_vectors : plan.tall < 0 ? 8 : 4;
    for (int64_t vectors = 1; vectors <= std::min(most_vectors, most_masked); ++vectors) {
      plan.width = std::min(vectors * lanes_, wide.size);
      if (stored_panel > 0 && stored_panel % plan.width != 0) continue;
      for (plan.height = plan.tall < 0 ? 1 : 2; plan.height <= tallest(plan); ++plan.height) {
        const int64_t held = plan.height == 1 || moves(plan.tall, panel) ? 1 : vectors;
        if (plan.height * vectors + held + (cpu_.has_multiply_add ? 1 : 2) > cpu_.vector_registers) break;
        for (const bool packs : {false, true}) {
          plan.packs_panel = packs;
          if (packs && !can_pack) continue;
          plan.streams = !packs && can_pack && stored_panel == 0 && !of_.is_convolution() &&
                         bytes_of_batch(panel) > cpu_.l2_bytes / 4;
          choices_.push_back({plan, vector_cycles(plan)});
        }
      }
    }
  }

  [[nodiscard]] double vector_cycles(const ContractionPlan& plan) const {
    const ContractionOperand &panel = plan.panel(of_), &other = plan.other(of_);
    const double panel_bytes = bytes_of_batch(panel);
    // An unaligned vector of a whole line always touches two.
    double cycles_to_load = vector_bytes_ == 64 ? 1 : 0.6;
    if (!is_contiguous(plan.wide, panel))
      cycles_to_load = cycles_to_pack(panel, plan.wide) * static_cast<double>(lanes_);
    if (!is_contiguous(plan.wide, panel) && std::abs(runs_[plan.wide].in(panel).elements.value_or(8)) > 4)
      cycles_to_load = 2.0 * static_cast<double>(lanes_);
    if (!is_bare(panel)) cycles_to_load += panel.is_plain ? 0.5 : 2;
    const bool is_in_panels =
        plan.packs_panel || (runs_[plan.wide].in(panel).panel > 0 && is_bare(panel) && is_contiguous(plan.wide, panel));
    if (is_in_panels) cycles_to_load = 0.5;
    const double cycles_to_broadcast = is_bare(other) || plan.packs_other ? 0.5 : other.is_plain ? 1.5 : 3;
    const bool is_near = is_in_panels || of_.is_convolution()
                             ? terms_ * static_cast<double>(plan.width) * 4 < cpu_.l1_bytes * 0.6
                             : panel_bytes < cpu_.l1_bytes || plan.streams;
    const bool stores_vectors = runs_[plan.wide].in(of_.output).elements == 1;
    const double cycles_to_scatter = is_contiguous(plan.tall, of_.output) && plan.height >= 4 ? 0.9 : 2;
    const bool is_one_row_tile = plan.tall < 0 || plan.height == runs_[plan.tall].size;
    const bool waits_for_other =
        is_scattered(other) && !plan.packs_other && !plan.streams && bytes_of_batch(other) > cpu_.l2_bytes / 2;

    const auto tile = [&](double height, int64_t width) {
      const auto vectors = static_cast<double>(ceil_div(width, lanes_));
      const double of_panel = vectors * (moves(plan.tall, panel) ? height : 1);
      const double of_other = (moves(plan.tall, other) ? height : 1) * (moves(plan.wide, other) ? vectors : 1);
      const double loads = of_panel * cycles_to_load + of_other * cycles_to_broadcast;
      const double far = is_near ? 0 : of_panel * vector_bytes_ / bytes_a_cycle_from_l2 * (is_in_panels ? 1 : 1.6);
      // A value that is used once is loaded by the multiply-add itself.
      const double issue =
          vectors == 1 && vector_bytes_ == 64 && !moves(plan.tall, panel) && !moves(plan.wide, other) ? 0.15 : 0.4;
      double step =
          std::max({height * vectors / 2, loads, far, multiply_add_latency}) + issue * loads + 0.04 * far + 0.2;
      if (plan.streams) step += height * vectors / (is_one_row_tile && cpu_.vector_registers > 16 ? 8 : 3);
      if (waits_for_other) step += cycles_for_a_far_line;
      const double stores =
          height * (stores_vectors ? vectors * 1.5 + 2 : static_cast<double>(width) * cycles_to_scatter);
      return step * terms_ + stores + cycles_to_start_a_tile;
    };
    double cycles = cycles_per_output(plan, tile) * outputs_;
    if (plan.packs_panel) {
      cycles += elements(panel) * cycles_to_pack(panel, plan.wide);
      if (panel_bytes > cpu_.l2_bytes) cycles += elements(panel) * 2 / bytes_a_cycle_from_memory;
    }
    // The other operand is read again for each block of panels, and for each value of the panel's outer runs.
    const double passes = elements(panel) / terms_ / static_cast<double>(std::min<int64_t>(runs_[plan.wide].size, 256));
    if (bytes_of_batch(other) > cpu_.l2_bytes / 2)
      cycles += 0.3 * (passes - 1) * bytes_of_batch(other) / bytes_a_cycle_from_memory;
    if (plan.packs_other) {
      const double moves = 3.0 * std::popcount(static_cast<uint64_t>(plan.height)) / static_cast<double>(plan.height);
      cycles += passes * bytes_of_batch(other) / other.buffer->dtype.bytes() *
                (is_contiguous(plan.tall, other) ? moves : 0.3);
    }
    return cycles;
  }

  void add_dot_tiles(ContractionPlan plan) {
    const ContractionOperand &panel = plan.panel(of_), &other = plan.other(of_);
    plan.is_dot = true;
    plan.deep = contiguous_sum(panel);
    const auto is_sum = [](const Run& run) { return run.is_sum; };
    if (plan.deep < 0 || std::ranges::count_if(runs_, is_sum) > 1 || runs_[plan.deep].size < lanes_) return;
    if (moves(plan.wide, other) || moves(plan.tall, panel) || of_.output.buffer->dtype.bits < 32) return;
    plan.packs_other = !is_contiguous(plan.deep, other) || !other.is_plain;
    const double steps = static_cast<double>(ceil_div(runs_[plan.deep].size, lanes_));
    const double cycles_to_load = (vector_bytes_ == 64 ? 1 : 0.6) + (is_bare(panel) ? 0 : 0.5);
    for (plan.width = 2; plan.width <= std::min<int64_t>(runs_[plan.wide].size, 4); plan.width *= 2) {
      for (plan.height = plan.tall < 0 ? 1 : 2; plan.height <= tallest(plan); ++plan.height) {
        const int64_t cells = plan.width * plan.height;
        if (cells > max_dot_cells || cells + plan.width + 2 > cpu_.vector_registers) break;
        const bool is_near = bytes_of_batch(other) < cpu_.l1_bytes * 0.6;
        const auto tile = [&](double height, int64_t columns) {
          const auto width = static_cast<double>(columns);
          const double loads = (height + width) * cycles_to_load;
          const double far = is_near ? 0 : height * vector_bytes_ / bytes_a_cycle_from_l2;
          return (std::max({height * width / 2, loads, far}) + 0.4 * loads + 0.2) * steps +
                 height * width * cycles_to_sum_lanes + cycles_to_start_a_tile;
        };
        double cycles = cycles_per_output(plan, tile) * outputs_ + (plan.packs_other ? elements(other) * 1.5 : 0);
        if (bytes_of_batch(other) > cpu_.l2_bytes / 2) cycles *= 3;
        choices_.push_back({plan, cycles});
      }
    }
  }

  const Contraction& of_;
  const std::vector<Run>& runs_;
  CpuFacts cpu_;
  int vector_bytes_;
  int64_t lanes_ = 1;
  double terms_ = 1;
  double outputs_ = 1;
  std::vector<TileChoice> choices_;
};

/// A tile as the value of a knob, in decimal digits: the form, the two runs, the height and the width.
int64_t tile_code(const ContractionPlan& plan) {
  const int64_t form = plan.is_dot ? 3 : plan.packs_panel ? 2 : 1;
  return (((form * 100 + plan.wide) * 100 + plan.tall + 1) * 100 + plan.height) * 1000 + plan.width;
}

}  // namespace

bool is_bare(const Contraction::Operand& operand) { return operand.value.as<ir::Load>() != nullptr; }

bool ContractionPlan::is_row(int run, const Contraction& of) const {
  return run == tall || (run != wide && !runs[run].is_sum && !runs[run].in(panel(of)).moves);
}

std::optional<ContractionPlan> plan_tile(Scheduler& sch, const Handle& block, const Contraction& contraction,
                                         const std::vector<int>& short_axes) {
  std::vector<Run> runs = find_runs(contraction, short_axes);
  std::vector<TileChoice> choices = TileSearch(contraction, runs, sch.target()).run();
  if (choices.empty()) return std::nullopt;
  std::ranges::sort(choices, {}, [](const TileChoice& one) { return std::pair(one.cycles, tile_code(one.plan)); });

  // The tuner gets the best few tiles, and the best of each form and each pair of runs, where the estimate is weakest.
  std::vector<int64_t> codes;
  for (const TileChoice& choice : choices) {
    const int64_t code = tile_code(choice.plan);
    const bool is_new_form =
        std::ranges::none_of(codes, [&](int64_t known) { return known / 100000 == code / 100000; });
    if (choice.cycles < choices[0].cycles * (is_new_form ? 3 : codes.size() < tiles_offered ? 1.3 : 0))
      codes.push_back(code);
  }
  const int64_t chosen = sch.choose(block, "tile", codes, tile_code(choices[0].plan));
  ContractionPlan plan =
      std::ranges::find(choices, chosen, [](const TileChoice& one) { return tile_code(one.plan); })->plan;
  plan.runs = std::move(runs);
  return plan;
}

}  // namespace stratir::autoschedule::cpu
