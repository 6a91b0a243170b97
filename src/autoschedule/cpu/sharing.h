#pragma once
#include "autoschedule/cpu/nest.h"

/// When and how work is shared among threads.
namespace stratir::autoschedule::cpu {

/// Fewer tasks than this would leave threads idle. It allows for more threads at run time than there are cores now.
[[nodiscard]] double enough_tasks(const Scheduler& sch);

/// Whether this much work is worth waking threads for. Work of a symbolic size is, and the kernel decides at run time.
[[nodiscard]] bool pays_for_threads(Scheduler& sch, const Handle& block, double cycles, bool is_constant);

/// Whether the order of a block's runs is free as far as can be seen. Primitives take the word `spatial` for it, but a
/// scatter, or a call with effects, works unscheduled whatever its axes are called.
[[nodiscard]] bool has_free_order(const ir::Block& block);

/// Fuses as many of the first of `loops`, which are one nest, as give plenty of tasks, and makes them parallel.
bool share_among_threads(Scheduler& sch, const Handles& loops);

/// Gives threads to the outermost loops of what no rule has taken, where those are proven independent.
void share_remaining_loops(Scheduler& sch, const Handles& blocks);

[[nodiscard]] std::vector<schedule::Place> find_parallel_loops(const Scheduler& sch);
/// In a function with symbolic sizes, lets each call decide whether a parallel loop is worth its threads. The author's
/// own loops stay as they are.
void decide_threads_at_run_time(Scheduler& sch, const std::vector<schedule::Place>& authors);

}  // namespace stratir::autoschedule::cpu
