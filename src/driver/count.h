#pragma once
#include <vector>

#include "driver/check.h"
#include "sim/counts.h"

namespace stratir::driver {

struct CountedCall {
  sim::Sample arguments;  ///< As they were given or made up.
  std::vector<sim::KernelCounts> kernels;
};

/// Runs a function of the level *kernels* as the emitter of `options.target` gets it, and counts what its kernels do.
/// `budget` is as `sim::Options::count_budget`. Faults are not reported, since a run in part has some of its own.
[[nodiscard]] CountedCall count(const ir::Function& planned, const CheckOptions& options, int64_t budget);

}  // namespace stratir::driver
