#include "sim/lanes.h"

#include "sim/shadow.h"

namespace stratir::sim {
namespace {

constexpr int first_lane_axis = static_cast<int>(ir::ThreadAxis::thread_x);
constexpr int first_virtual_axis = static_cast<int>(ir::ThreadAxis::virtual_x);
constexpr double max_lanes_of_block = 1 << 18;

}  // namespace

void Geometry::widen(int axis, int64_t extent) {
  extents_[axis] = std::max(extents_[axis], extent);
  if (extent > 1) wide_axes_ |= 1 << axis;
}

void Geometry::finish(const Span& kernel) {
  double threads = 1;
  double lanes = 1;
  for (int axis = first_lane_axis; axis < axis_count; ++axis) {
    lanes *= static_cast<double>(extents_[axis]);
    if (axis < first_virtual_axis) threads = lanes;
  }
  if (threads > stamps::max_threads) {
    throw Error(kernel, cat("a block has ", threads, " threads, and the simulator allows ", stamps::max_threads));
  }
  if (lanes > max_lanes_of_block) {
    throw Error(kernel,
                cat("a block has ", lanes, " virtual threads in all, and the simulator allows ", max_lanes_of_block));
  }
  threads_ = static_cast<uint32_t>(threads);
  lanes_ = static_cast<uint32_t>(lanes);
}

std::array<int64_t, 3> Geometry::position(int64_t number, ir::ThreadAxis x) const {
  const int64_t width = extents_[static_cast<int>(x)];
  const int64_t height = extents_[static_cast<int>(x) + 1];
  return {number % width, number / width % height, number / width / height};
}

const Grouping& Geometry::grouping(Axes axes) {
  axes &= wide_axes_ & ~block_axes;
  Grouping& grouping = groupings_[axes];
  if (!grouping.rank.empty()) return grouping;
  grouping.rank = grouping.steps = {0};
  for (int axis = first_lane_axis; axis < axis_count; ++axis) {
    const auto lanes = static_cast<uint32_t>(grouping.rank.size());
    const auto places = static_cast<uint32_t>(grouping.steps.size());
    const bool counts = (axes >> axis & 1) != 0;
    for (uint32_t i = 1; i < extents_[axis]; ++i) {
      for (uint32_t lane = 0; lane < lanes; ++lane)
        grouping.rank.push_back(grouping.rank[lane] + (counts ? i * places : 0));
      for (uint32_t place = 0; counts && place < places; ++place)
        grouping.steps.push_back(grouping.steps[place] + i * lanes);
    }
  }
  return grouping;
}

}  // namespace stratir::sim
