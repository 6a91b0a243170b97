#pragma once
#include <cstdint>
#include <vector>

namespace stratir::arith {

/// Linear constraints on integers. A row holds a constant, and then a coefficient for each unknown.
struct LinearSystem {
  using Row = std::vector<int64_t>;
  std::vector<Row> zero;
  std::vector<Row> nonnegative;
};

/// Pugh's Omega test. False only if no integers satisfy the system. It gives up, with true, when `steps` runs out.
[[nodiscard]] bool may_have_solution(LinearSystem system, int64_t& steps);

}  // namespace stratir::arith
