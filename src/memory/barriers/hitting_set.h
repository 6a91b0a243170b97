#pragma once
#include <vector>

namespace stratir::memory {

/// The fewest points, in rising order, such that each set holds one. Each set is sorted and not empty.
/// The search is exact within a step budget, and takes linear time on intervals. Where points can stand in for each
/// other, it takes the one of least cost.
[[nodiscard]] std::vector<int> smallest_hitting_set(std::vector<const std::vector<int>*> sets,
                                                    const std::vector<int>& costs);

}  // namespace stratir::memory
