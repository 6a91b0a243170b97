#pragma once
#include "autoschedule/contraction.h"
#include "autoschedule/scheduler.h"

namespace stratir::autoschedule::gpu {

/// Runs a contraction as a matrix product of its fused batch, row, column and sum axes, so a convolution too. Tiles of
/// both operands pass through shared memory, and each thread sums a tile of the result in registers. Cheap producers
/// and the epilogue join the kernel. It gives false where one side is too thin for tiles.
bool schedule_matmul(Scheduler& sch, const Handle& block, const Contraction& contraction);

}  // namespace stratir::autoschedule::gpu
