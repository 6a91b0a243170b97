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

/// Declines a block that is no contraction.
[[nodiscard]] Contraction rematch(Scheduler& sch, const Handle& block);

/// The untouched elementwise block that alone reads the result, or null.
[[nodiscard]] Handle find_own_consumer(Scheduler& sch, const Handle& block);
/// Whether such a block can be done in the tile: it reads each result in place, and its last index is that of `axis`.
[[nodiscard]] bool is_epilogue(const ir::Block& consumer, const Contraction& contraction, int axis);

}  // namespace stratir::autoschedule::cpu
