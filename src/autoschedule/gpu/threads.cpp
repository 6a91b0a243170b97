#include "autoschedule/gpu/threads.h"

#include <algorithm>

#include "ir/build.h"

namespace stratir::autoschedule::gpu {

std::vector<int64_t> powers_of_two(int64_t least, int64_t most) {
  std::vector<int64_t> powers;
  for (int64_t power = least; power <= most; power *= 2) powers.push_back(power);
  return powers;
}

int64_t most_threads(const Target& target) {
  return power_of_two_below(
      std::min({target.max_threads_per_block, target.max_block_extent[0], target.max_block_extent[1]}));
}

void bind_to_grid(Scheduler& sch, const Handles& loops, int64_t threads) {
  const Handle all = sch.fuse(loops);
  threads = std::min(threads, most_threads(sch.target()));
  const auto [block, thread] =
      sch.split(all, std::clamp<int64_t>(ir::as_integer(sch.extent(all)).value_or(threads), 1, threads));
  sch.bind(block, "blockIdx.x");
  sch.bind(thread, "threadIdx.x");
}

void share_among_threads(Scheduler& sch, const Handles& loops, BlockShape shape, int64_t lanes) {
  Arguments factors{Argument()};
  if (shape.y > 0) factors.emplace_back(shape.y);
  factors.emplace_back(shape.x);
  if (lanes > 1) factors.emplace_back(lanes);
  const Handles parts = sch.split_into(sch.fuse(loops), std::move(factors));
  if (!ir::is_integer(sch.extent(parts[0]), 1)) sch.unroll(parts[0]);
  if (shape.y > 0) sch.bind(parts[1], "threadIdx.y");
  sch.bind(parts[shape.y > 0 ? 2 : 1], "threadIdx.x");
  if (lanes > 1) sch.vectorize(parts.back());
}

Handles inner_loops(Scheduler& sch, const Handle& block, size_t count) {
  const Handles loops = sch.loops(block);
  return {loops.end() - static_cast<ptrdiff_t>(count), loops.end()};
}

Handles loops_below(Scheduler& sch, const Handle& block, const Handle& outer) {
  return sch.handles(sch.site(block).loops(&sch.site(outer)));
}

void write_out(Scheduler& sch, const Handles& loops) {
  for (const Handle& loop : loops) {
    if (ir::is_integer(sch.extent(loop), 1)) continue;
    loop == loops.back() ? sch.vectorize(loop) : sch.unroll(loop);
  }
}

}  // namespace stratir::autoschedule::gpu
