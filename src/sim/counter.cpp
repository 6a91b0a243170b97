#include "sim/counter.h"

#include <algorithm>
#include <tuple>

namespace stratir::sim {
namespace {

constexpr uint32_t counted_warp = 32;
constexpr int64_t sector_bytes = 32;
constexpr int64_t bank_bytes = 4;
constexpr int64_t bank_count = 32;
/// How far one block may overrun the budget.
constexpr int64_t patience = 8;

/// How many units of `unit` bytes the accesses touch, with a call for each. `offsets` are sorted.
template <class Visit>
int64_t units_touched(std::span<const int64_t> offsets, int width, int64_t unit, Visit visit) {
  int64_t total = 0;
  int64_t next = 0;
  for (const int64_t offset : offsets) {
    if (offset < 0) continue;
    for (next = std::max(next, offset / unit); next * unit < offset + width; ++next, ++total) visit(next);
  }
  return total;
}

int64_t units_touched(std::span<const int64_t> offsets, int width, int64_t unit) {
  return units_touched(offsets, width, unit, [](int64_t) {});
}

/// Calls `visit` with the sorted values of each group of `size` lanes that has an active one.
template <class Visit>
void for_each_group(const Lanes& active, std::span<const int64_t> values, uint32_t size, Visit visit) {
  std::array<int64_t, counted_warp> group{};
  for (size_t next = 0; next < active.size();) {
    const uint32_t number = active[next] / size;
    size_t count = 0;
    for (; next < active.size() && active[next] / size == number; ++next) group[count++] = values[next];
    std::sort(group.begin(), group.begin() + count);
    visit(std::span<const int64_t>(group.data(), count));
  }
}

/// One pass serves 128 bytes, so wide accesses go half or a quarter of a warp at a time.
int64_t bank_conflicts(const Lanes& active, std::span<const int64_t> offsets, int width) {
  const auto together = static_cast<uint32_t>(bank_count * bank_bytes / std::max<int64_t>(width, bank_bytes));
  int64_t conflicts = 0;
  for_each_group(active, offsets, together, [&](std::span<const int64_t> group) {
    std::array<int, bank_count> words{};
    int passes = 1;
    units_touched(group, width, bank_bytes,
                  [&](int64_t word) { passes = std::max(passes, ++words[word % bank_count]); });
    conflicts += passes - 1;
  });
  return conflicts;
}

}  // namespace

Counter::Counter(const Bytecode& program, int64_t budget)
    : program_(program), budget_(budget > 0 ? budget : INT64_MAX / patience) {
  for (const Probe& probe : program.probes) {
    const Site& site = program.sites[probe.site];
    counts_.push_back({probe.kind, site.span, site.text, probe.width});
  }
}

void Counter::begin_launch(int region, const Geometry& geometry) {
  const auto [place, is_first] = regions_.try_emplace(region);
  current_ = &place->second;
  KernelCounts& kernel = current_->kernel;
  kernel.blocks += geometry.extent(0) * geometry.extent(1) * geometry.extent(2);
  if (!is_first) return;
  kernel.name = program_.regions[region].function;
  for (int axis = 0; axis < 3; ++axis) {
    kernel.grid[axis] = geometry.extent(axis);
    kernel.block[axis] = geometry.extent(3 + axis);
  }
}

bool Counter::has_room() {
  // A block that touches no memory still takes time.
  current_->work += counted_warp;
  return current_->work <= budget_ || current_->kernel.counted_blocks == 0;
}

void Counter::allocate(int storage, int64_t bytes) {
  if (current_->shared_storages.emplace(storage, bytes).second) current_->kernel.shared_bytes += bytes;
}

void Counter::record(int probe, const Lanes& active, std::span<const int64_t> values) {
  using enum Count::Kind;
  current_->work += static_cast<int64_t>(active.size());
  if (current_->work > budget_ * patience) {
    current_->kernel.is_complete = false;
    throw OutOfBudget{};
  }
  Count& count = counts_[probe];
  if (count.kind == barrier) return void(++count.executed);
  const bool is_shared = count.kind == shared_load || count.kind == shared_store;
  if (is_shared) count.bank_conflicts += bank_conflicts(active, values, count.width);
  for_each_group(active, values, counted_warp, [&](std::span<const int64_t> warp) {
    ++count.executed;
    if (count.kind == branch) return void(count.divergent += warp.front() != warp.back() ? 1 : 0);
    count.bytes += units_touched(warp, count.width, 1);
    if (!is_shared) count.sectors += units_touched(warp, count.width, sector_bytes);
  });
}

std::vector<KernelCounts> Counter::totals() const {
  std::vector<KernelCounts> kernels;
  for (const auto& [region, launched] : regions_) {
    KernelCounts& kernel = kernels.emplace_back(launched.kernel);
    kernel.is_complete &= kernel.counted_blocks == kernel.blocks;
    // One line may have many probes, such as the terms of a stencil or the trips of an unrolled loop.
    std::map<std::tuple<const void*, int, std::string_view, Count::Kind, int>, size_t> places;
    for (size_t probe = 0; probe < counts_.size(); ++probe) {
      const Count& count = counts_[probe];
      if (program_.probes[probe].region != region || count.executed == 0) continue;
      const auto [place, is_new] = places.try_emplace(
          {count.span.source.get(), count.span.line(), count.buffer, count.kind, count.width}, kernel.counts.size());
      if (is_new) kernel.counts.push_back({count.kind, count.span, count.buffer, count.width});
      Count& total = kernel.counts[place->second];
      for (const auto field :
           {&Count::executed, &Count::bytes, &Count::sectors, &Count::bank_conflicts, &Count::divergent}) {
        total.*field += count.*field;
      }
    }
  }
  return kernels;
}

}  // namespace stratir::sim
