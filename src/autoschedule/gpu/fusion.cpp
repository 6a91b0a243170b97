#include "autoschedule/gpu/fusion.h"

#include <algorithm>

#include "autoschedule/stages.h"
#include "schedule/analysis/dataflow.h"

namespace stratir::autoschedule::gpu {
namespace {

/// A tile's copy is repeated for each row of tiles, so what it computes must cost little beside the products.
constexpr int64_t most_cost_in_a_copy = 32;

Sites sites_of(const Scheduler& sch, const Handles& blocks) {
  Sites sites;
  for (const Handle& block : blocks) sites.push_back(&sch.site(block));
  return sites;
}

bool is_only_among(const Site& root, const ir::Buffer& buffer, const Sites& blocks) {
  const auto is_among = [&](const Site* user) { return std::ranges::count(blocks, user) > 0; };
  return schedule::allocates(root, buffer) && std::ranges::all_of(schedule::readers_of(root, buffer), is_among) &&
         std::ranges::all_of(schedule::writers_of(root, buffer), is_among);
}

bool is_free_elementwise(const Site& block) { return kind_of(block) == StageKind::elementwise && is_untouched(block); }

}  // namespace

bool is_private(const Scheduler& sch, const ir::Buffer& buffer, const Handles& blocks) {
  return is_only_among(*sch.root(), buffer, sites_of(sch, blocks));
}

bool fits_one_kernel(const Scheduler& sch, const Sites& blocks) {
  if (sch.target().max_buffers_per_kernel == INT64_MAX || blocks.size() == 1) return true;
  std::vector<ir::Buffer> bound;
  for (const Site* block : blocks) {
    for (const auto* regions : {&block->reads(), &block->writes()}) {
      for (const ir::Region& region : *regions) {
        if (std::ranges::count(bound, region.buffer) == 0 && !is_only_among(*sch.root(), region.buffer, blocks))
          bound.push_back(region.buffer);
      }
    }
  }
  return std::ssize(bound) <= sch.target().max_buffers_per_kernel;
}

bool fits_one_kernel(const Scheduler& sch, const Handles& blocks) {
  return fits_one_kernel(sch, sites_of(sch, blocks));
}

void fuse_producers(Scheduler& sch, const Handle& copy, Handles kernel, const ir::Buffer& only) {
  kernel.push_back(copy);
  for (const Handle& producer : sch.producers(copy)) {
    const Site& site = sch.site(producer);
    if (only && !schedule::find_region(site.writes(), only)) continue;
    if (!is_free_elementwise(site) || schedule::is_output(site) || cost_of(site.block()->body) > most_cost_in_a_copy)
      continue;
    kernel.push_back(producer);
    const bool fits = schedule::consumers_of(site).size() == 1 && fits_one_kernel(sch, kernel);
    kernel.pop_back();
    if (fits) sch.attempt([&] { sch.compute_inline(producer); });
  }
}

void fuse_epilogue(Scheduler& sch, const Handle& copy, Handles kernel) {
  kernel.push_back(copy);
  while (true) {
    const Handles consumers = sch.consumers(copy);
    if (consumers.size() != 1 || schedule::is_output(sch.site(copy)) || !is_free_elementwise(sch.site(consumers[0])))
      return;
    kernel.push_back(consumers[0]);
    const bool fits = fits_one_kernel(sch, kernel);
    kernel.pop_back();
    if (!fits || !sch.attempt([&] { sch.apply("inline_into_producer", {consumers[0], copy}); })) return;
  }
}

}  // namespace stratir::autoschedule::gpu
