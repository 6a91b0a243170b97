#pragma once
#include "autoschedule/contraction.h"
#include "autoschedule/scheduler.h"

namespace stratir::autoschedule::cpu {

/// Gives an untouched contraction register tiles, packed panels, blocks for the caches, and threads. It takes in the
/// producers that only move or convert an operand, and an elementwise consumer. If it gives false it has changed
/// nothing.
bool schedule_contraction(Scheduler& sch, const Handle& block, const Contraction& contraction);

}  // namespace stratir::autoschedule::cpu
