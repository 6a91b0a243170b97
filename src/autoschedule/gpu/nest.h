#pragma once
#include <optional>
#include <vector>

#include "autoschedule/scheduler.h"

namespace stratir::autoschedule::gpu {

/// A load or a store of a block, over its axes.
struct Stream {
  ir::Buffer buffer;
  ir::Exprs indices;
  bool is_store = false;
  bool is_load = false;
  bool is_alone = true;  ///< The block touches the buffer at no other indices.
  double bytes = 0;      ///< Of all the runs of the block together, without repeats.
  int fast = -1;         ///< The axis that walks along memory.
  int64_t pack = 1;      ///< How many steps of that axis stay on one element, as in `W[k // 8]`.
  bool slides = false;   ///< It is read through windows that overlap.

  [[nodiscard]] bool uses(const ir::Var& axis) const;
  /// The last index that has the axis, or -1.
  [[nodiscard]] int dimension_of(const ir::Var& axis) const;
};

/// A block that stands alone in one plain loop for each of its axes. It stays valid while other blocks change.
struct Nest {
  struct Axis {
    ir::Var var;
    ir::Expr extent;
    bool reduces;
    Handle loop;  ///< Null for an axis that is bound to zero.

    [[nodiscard]] bool is_unit() const;
    [[nodiscard]] int64_t size() const;
  };

  Handle block;
  std::vector<Axis> axes;
  Handles units;                ///< The loops of one trip.
  std::vector<Stream> streams;  ///< The largest first, and of equal ones the loads.
  bool is_simple;               ///< Its body has no loop and no block.

  /// The axes of one kind that are no units, in the order in which `stream` has them in memory.
  [[nodiscard]] std::vector<int> axes_along(const Stream& stream, bool reduces) const;
  [[nodiscard]] Handles loops_of(const std::vector<int>& positions) const;
  [[nodiscard]] int64_t size_of(const std::vector<int>& positions) const;
  [[nodiscard]] bool has_constant_size(const std::vector<int>& positions) const;
  [[nodiscard]] const Stream& store() const;
  /// The most lanes, up to `most`, in which `stream` is whole and aligned when these axes are fused and cut up.
  [[nodiscard]] int64_t aligned_lanes(const Stream& stream, const std::vector<int>& fused, int64_t most) const;
};

/// None for a block with other axes or loops, or one that stores nothing.
[[nodiscard]] std::optional<Nest> find_nest(Scheduler& sch, const Handle& block);
/// Declines where `find_nest` gives none.
[[nodiscard]] Nest nest_of(Scheduler& sch, const Handle& block);

/// The greatest power of two, up to `most`, of which `extent` is known to be a multiple.
[[nodiscard]] int64_t dividing_lanes(const ir::Expr& extent, int64_t most);
/// How many elements of the buffer one access can move.
[[nodiscard]] int64_t widest_lanes(const Target& target, const ir::Buffer& buffer);

/// Gives the block one axis for each group of its axes, which are fused in the order given.
void fuse_axes(Scheduler& sch, const Nest& nest, const std::vector<std::vector<int>>& groups);

}  // namespace stratir::autoschedule::gpu
