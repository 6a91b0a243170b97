#pragma once
#include <optional>
#include <vector>

#include "autoschedule/contraction.h"
#include "autoschedule/scheduler.h"

namespace stratir::autoschedule::cpu {

/// Up to this many rows, packing the other operand costs more than it saves.
inline constexpr int64_t few_rows = 16;

/// One loop of a contraction: an axis, or several that follow each other in memory in every operand.
struct Run {
  std::vector<int> axes;  ///< Outermost first.
  int64_t size;           ///< A typical one, where it is symbolic.
  bool is_constant;
  bool is_sum;
  bool is_short = false;  ///< Symbolic, and known to be at most `few_rows`.

  [[nodiscard]] const Contraction::Step& in(const Contraction::Operand& operand) const {
    return operand.steps[axes.back()];
  }
};

/// How a CPU runs a contraction. A register tile is `height` values of one run by `width` of another. The *panel*
/// operand moves along the width, and the *other* one is broadcast.
///
///     parallel for each batch, block of panels and block of rows:
///       for each part of the sum:  pack the block of panels
///         for each tile of rows, for each panel, for each term:  update the tile
///       write the results, through the epilogue
struct ContractionPlan {
  std::vector<Run> runs;
  int wide = -1;  ///< These three are positions in `runs`.
  int tall = -1;  ///< -1 for a tile of one row.
  int deep = -1;  ///< The sum that is cut into parts, or in a tile of dot products the one in the lanes.
  int64_t width = 1;
  int64_t height = 1;
  bool is_dot = false;  ///< The lanes run along the sum, and each cell of the tile is a vector.
  bool panel_is_left = false;
  bool packs_panel = false;
  bool packs_other = false;
  bool streams = false;  ///< Each piece of a panel is used by all rows at once, straight from memory.

  int64_t depth = 0;             ///< Values of `deep` in a part. Here and below, 0 is for all.
  int64_t panels = 0;            ///< In a block.
  int64_t row_tiles = 0;         ///< In a block.
  int64_t packed_row_tiles = 0;  ///< How many tiles of the other operand are packed at a time.
  int64_t spread = 1;            ///< A single row of dot products takes this many columns from far apart.
  bool is_parallel = false;

  [[nodiscard]] const Contraction::Operand& panel(const Contraction& of) const {
    return panel_is_left ? of.left : of.right;
  }
  [[nodiscard]] const Contraction::Operand& other(const Contraction& of) const {
    return panel_is_left ? of.right : of.left;
  }
  /// Whether the run is one of those that reuse a block of panels.
  [[nodiscard]] bool is_row(int run, const Contraction& of) const;
};

/// Whether the operand is read as it stands in memory, with no conversion.
[[nodiscard]] bool is_bare(const Contraction::Operand& operand);

/// The runs, the tile and what is packed, by an estimate of the cycles that each choice takes. None if the contraction
/// has no spatial axis of more than one value. The symbolic `short_axes` have at most `few_rows` values together.
[[nodiscard]] std::optional<ContractionPlan> plan_tile(Scheduler& sch, const Handle& block,
                                                       const Contraction& contraction,
                                                       const std::vector<int>& short_axes = {});
/// Fills in the blocks for the caches and the threads.
void plan_blocks(Scheduler& sch, const Handle& block, const Contraction& contraction, ContractionPlan& plan,
                 bool may_use_threads = true);

}  // namespace stratir::autoschedule::cpu
