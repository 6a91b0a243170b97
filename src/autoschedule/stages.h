#pragma once
#include <vector>

#include "autoschedule/scheduler.h"

/// What the rules of all targets ask about one block.
namespace stratir::autoschedule {

enum class StageKind : uint8_t {
  elementwise,  ///< Spatial axes alone: a map, a broadcast, a stencil, a permutation or a gather. It may be in place.
  reduction,    ///< Spatial and reduce axes, with one result or several.
  contraction,  ///< A reduction that `match_contraction` accepts.
  other,        ///< A scan, a block without axes or with blocks inside, or a plain statement.
};
[[nodiscard]] StageKind kind_of(const Site& leaf);

/// Whether a block stands as `te` leaves it: alone in plain loops just below the root, with one loop for each axis in
/// any order, over the axis's whole domain, and with no predicate. An axis of extent 1 need have no loop.
[[nodiscard]] bool is_untouched(const Site& leaf);

/// For each axis of a block, the loop whose variable it is bound to, or null. A constant may be added to the variable.
[[nodiscard]] Sites loop_sites_of_axes(const Site& block);
[[nodiscard]] Handles loops_of_axes(Scheduler& sch, const Handle& block);

/// What estimates take a symbolic size for.
inline constexpr int64_t assumed_size = 1024;
[[nodiscard]] int64_t size_of(const ir::Expr& extent);
/// How often the block's body runs, by its axes.
[[nodiscard]] double instances_of(const ir::Block& block);

/// About how many simple instructions one evaluation takes. A load is 1, `exp` is 16, and equal parts count once.
[[nodiscard]] int64_t cost_of(const ir::Expr& value);
[[nodiscard]] int64_t cost_of(const ir::Stmt& body);

/// The distinct loads in `body`, in program order.
[[nodiscard]] ir::Exprs loads_in(const ir::Stmt& body);

}  // namespace stratir::autoschedule
