#pragma once
#include <vector>

#include "memory/outline.h"

namespace stratir::memory {

/// The waits at which each asynchronous copy of the outline may land, in the order of their steps. A copy that may
/// still be in flight when the tree ends also lands at the last step.
[[nodiscard]] std::vector<Outline::Landing> find_landings(const Outline& outline);

}  // namespace stratir::memory
