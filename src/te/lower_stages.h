#pragma once
#include "te/signature.h"
#include "te/stage_graph.h"

namespace stratir::te {

/// The loops that a classic schedule describes. Each tensor that is no argument is allocated where it is computed,
/// with the size of the part that is computed there. Loops that overshoot a tensor are guarded.
[[nodiscard]] ir::Function lower_stages(const StageGraph& graph, const std::vector<Argument>& arguments);

/// Each loop and each axis of the stages that are computed, with the range that it has in `lower_stages`.
[[nodiscard]] std::vector<Axis> infer_bounds(const StageGraph& graph);

}  // namespace stratir::te
