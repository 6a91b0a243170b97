#include "runtime/shader_launch.h"

#include <algorithm>

#include "support/error.h"
#include "support/numbers.h"

namespace stratir::runtime {
namespace {

constexpr size_t most_pipelines = 64;

Groups narrow(int64_t x, int64_t y, int64_t z) {
  return {static_cast<uint32_t>(x), static_cast<uint32_t>(y), static_cast<uint32_t>(z)};
}

}  // namespace

void allow_folded_grids(Limits& limits) {
  limits.grid = {INT32_MAX, INT32_MAX, INT32_MAX};
  limits.blocks = INT32_MAX;
}

Groups fold_grid(const std::array<int64_t, 3>& grid, const Groups& most) {
  if (grid[0] <= most[0] && grid[1] <= most[1] && grid[2] <= most[2]) return narrow(grid[0], grid[1], grid[2]);
  const int64_t total = grid[0] * grid[1] * grid[2];
  const int64_t rows = ceil_div(total, most[0]);
  const int64_t z = ceil_div(rows, most[1]);
  const int64_t y = ceil_div(rows, z);
  return narrow(ceil_div(total, y * z), y, z);
}

std::vector<uint32_t> scalar_words(const Kernel& kernel, const LaunchArguments& arguments, int words_per_scalar) {
  std::vector<uint32_t> words(arguments.grid.begin(), arguments.grid.end());
  words.push_back(0);
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    if (kernel.parameters[i].dtype.is_handle()) continue;
    for (int word = 0; word < words_per_scalar; ++word)
      words.push_back(static_cast<uint32_t>(arguments.slots[i] >> (32 * word)));
  }
  return words;
}

std::vector<uint32_t> pipeline_constants(const LaunchArguments& arguments) {
  std::vector<uint32_t> constants(arguments.block.begin(), arguments.block.end());
  // Neither language has empty arrays.
  for (const int64_t count : arguments.shared_counts) constants.push_back(std::max<int64_t>(count, 1));
  return constants;
}

void require_subgroups(const Device& device, const Program& program, int64_t subgroup_size) {
  if (program.warp_size <= subgroup_size) return;
  throw Error(cat("the module shuffles within warps of ", program.warp_size, " threads, and the subgroups of ",
                  device.label(), " have ", subgroup_size))
      .help("leave thread_warp_size out of the target, so that the device's own is used");
}

void* Pipelines::find(const std::vector<uint32_t>& constants, FunctionRef<void*()> create,
                      FunctionRef<void(void*)> destroy) {
  const auto found =
      std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) { return entry.constants == constants; });
  if (found != entries_.end()) {
    std::rotate(found, found + 1, entries_.end());
    return entries_.back().pipeline;
  }
  if (entries_.size() == most_pipelines) {
    destroy(entries_.front().pipeline);
    entries_.erase(entries_.begin());
  }
  return entries_.emplace_back(Entry{constants, create()}).pipeline;
}

void Pipelines::clear(FunctionRef<void(void*)> destroy) {
  for (const Entry& entry : entries_) destroy(entry.pipeline);
  entries_.clear();
}

}  // namespace stratir::runtime
