#pragma once
#include <optional>
#include <string>
#include <vector>

#include "driver/build.h"
#include "driver/check.h"
#include "memory/shared/report.h"
#include "runtime/cuda/resources.h"
#include "sim/counts.h"
#include "target/occupancy.h"

namespace stratir::driver {

struct KernelExplanation {
  size_t index;                 ///< Among the module's kernels.
  std::vector<Span> lines{};    ///< The statements and accesses that it came from.
  memory::KernelMemory memory;  ///< With each symbolic size replaced by its value in the counted call, if it has one.
  std::optional<sim::KernelCounts> counts{};
  std::optional<runtime::CudaResources> resources{};
  std::optional<Occupancy> occupancy{};
};

struct Explanation {
  std::vector<std::pair<std::string, int64_t>> sizes;  ///< The symbolic sizes of the counted call.
  std::vector<KernelExplanation> kernels;
  std::vector<std::string> notes;  ///< What could not be found out, and why.
};

struct ExplainOptions {
  const sim::Sample* sample = nullptr;  ///< Null to make one up.
  int64_t count_budget = 0;             ///< As the simulator's.
  bool asks_compiler = true;            ///< For registers and spills.
  FunctionRef<void()> poll{};
};

/// The function of a plan, at the level *kernels*. A module that was loaded from a file has none, which is an `Error`.
[[nodiscard]] const ir::Function& planned_function(const BuiltModule& built, size_t plan);

[[nodiscard]] Explanation explain(const BuiltModule& built, size_t plan, const ExplainOptions& options);

/// Lowers the function of a plan again, and shows it as it was written, and then after each pass.
void show_stages(const BuiltModule& built, size_t plan, FunctionRef<void(std::string_view, const ir::Function&)> show);

}  // namespace stratir::driver
