#pragma once
#include "autoschedule/knobs.h"
#include "ir/fwd.h"
#include "schedule/schedule.h"

namespace stratir::autoschedule {

/// Schedules every function of `module` for `target`, by primitives alone, so that the trace replays on `module`.
/// The same module, target and choices give the same trace. What no rule handles is left as it was.
[[nodiscard]] schedule::Schedule autoschedule(const ir::Module& module, const Target& target, Knobs& knobs);

}  // namespace stratir::autoschedule
