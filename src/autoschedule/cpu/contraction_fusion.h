#pragma once
#include "autoschedule/contraction.h"
#include "autoschedule/scheduler.h"

/// What a contraction on a CPU takes in of the blocks around it.
namespace stratir::autoschedule::cpu {

/// Inlines the producers that packing can do on the way, and gives a grouped axis two. It gives the contraction as it
/// then stands.
[[nodiscard]] Contraction prepare_contraction(Scheduler& sch, const Handle& block, Contraction contraction);

/// The untouched elementwise block that computes `operand` for this block alone, as a padding does. Otherwise null.
[[nodiscard]] const Site* find_own_producer(const Site& block, const Contraction::Operand& operand);

/// The only consumer of the block, if it is elementwise and keeps `axis` contiguous. Otherwise null.
[[nodiscard]] Handle find_epilogue(Scheduler& sch, const Handle& block, const Contraction& contraction, int axis);

}  // namespace stratir::autoschedule::cpu
