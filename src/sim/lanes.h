#pragma once
#include <array>
#include <map>
#include <vector>

#include "sim/bytecode.h"

namespace stratir::sim {

/// Lanes in rising order.
using Lanes = std::vector<uint32_t>;

/// The lanes of a block, seen along some of the axes. Lanes that differ along those alone form a group.
struct Grouping {
  std::vector<uint32_t> rank;   ///< For each lane, its place in its group.
  std::vector<uint32_t> steps;  ///< For each place, how many lanes it lies after the first of the group.

  [[nodiscard]] uint32_t first_of(uint32_t lane) const { return lane - steps[rank[lane]]; }
};

/// The shape of a launch. Lanes count threadIdx.x fastest, and the virtual axes slowest.
class Geometry {
 public:
  Geometry() { extents_.fill(1); }

  /// An axis has at least one place, so that what stands outside an empty loop still runs.
  void widen(int axis, int64_t extent);
  /// Raises an `Error` for a block that is too large.
  void finish(const Span& kernel);

  [[nodiscard]] int64_t extent(int axis) const { return extents_[axis]; }
  [[nodiscard]] uint32_t threads() const { return threads_; }
  [[nodiscard]] uint32_t lanes() const { return lanes_; }
  /// The axes that have more than one place.
  [[nodiscard]] Axes wide_axes() const { return wide_axes_; }
  /// The place of a block or a thread along x, y and z, given its number and the x axis.
  [[nodiscard]] std::array<int64_t, 3> position(int64_t number, ir::ThreadAxis x) const;
  /// Block axes do not count.
  [[nodiscard]] const Grouping& grouping(Axes axes);

 private:
  std::array<int64_t, axis_count> extents_{};
  uint32_t threads_ = 1;
  uint32_t lanes_ = 1;
  Axes wide_axes_ = 0;
  std::map<Axes, Grouping> groupings_;
};

}  // namespace stratir::sim
