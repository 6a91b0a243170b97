#pragma once
#include "autoschedule/scheduler.h"
#include "support/numbers.h"

/// How rules share loops out among threads.
namespace stratir::autoschedule::gpu {

/// A launch with this many threads fills the largest devices: 128 multiprocessors of 2,048 threads.
inline constexpr int64_t threads_to_fill_device = int64_t{1} << 18;

/// The powers of two from `least` to `most`.
[[nodiscard]] std::vector<int64_t> powers_of_two(int64_t least, int64_t most);
/// The largest power of two that a block may have for its threads, whichever of x and y they lie along.
[[nodiscard]] int64_t most_threads(const Target& target);

/// Makes a kernel of a nest of independent loops, with one thread for each trip.
void bind_to_grid(Scheduler& sch, const Handles& loops, int64_t threads);

/// The threads of a block: `x` by `y`, where a `y` of 0 leaves that axis out.
struct BlockShape {
  int64_t x;
  int64_t y = 0;
};
/// Has the threads of a block run a nest of independent loops together. Neighbours take neighbouring vectors.
void share_among_threads(Scheduler& sch, const Handles& loops, BlockShape shape, int64_t lanes);

/// The innermost `count` loops of a block.
[[nodiscard]] Handles inner_loops(Scheduler& sch, const Handle& block, size_t count);
/// The loops between `outer` and a block within it.
[[nodiscard]] Handles loops_below(Scheduler& sch, const Handle& block, const Handle& outer);
/// For a copy to or from registers: the last loop becomes a vector, and the others are unrolled.
void write_out(Scheduler& sch, const Handles& loops);

}  // namespace stratir::autoschedule::gpu
