#pragma once
#include "autoschedule/contraction.h"
#include "autoschedule/scheduler.h"

namespace stratir::autoschedule::cpu {

/// Gives an untouched contraction register tiles, packed panels, blocks for the caches, and threads. It takes in the
/// producers that only move or convert an operand, and an elementwise consumer. If it gives false it has changed
/// nothing.
bool schedule_contraction(Scheduler& sch, const Handle& block, const Contraction& contraction);

/// The same for a part of a larger loop nest, with no threads. The loops of the spatial `axes` come outermost in that
/// order, and the last of them counts blocks of `rows` values.
void schedule_contraction_by_rows(Scheduler& sch, const Handle& block, const std::vector<int>& axes, int64_t rows);

}  // namespace stratir::autoschedule::cpu
