#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "ir/function.h"
#include "sim/sample.h"

/// The sanitizer and checked builds. Both take the function that a module holds under `key`.
namespace stratir::driver {

struct CheckOptions {
  const Target* target = nullptr;
  const sim::Sample* sample = nullptr;  ///< Null to make one up.
  int64_t step_budget = 0;
  FunctionRef<void()> poll{};
};

/// Runs the function as it is written, and if that is clean and there is a target, as it is lowered for the target.
[[nodiscard]] std::vector<sim::Finding> check(const ir::Module& module, std::string_view key,
                                              const CheckOptions& options);

/// A function after some pass.
struct Stage {
  std::string pass;
  ir::Function function;
};

/// What each pass makes of the function, in order. Those that had nothing to do are left out.
[[nodiscard]] std::vector<Stage> stages_of(const ir::Module& module, std::string_view key, const Target* target);

/// Raises an `Error` that names the first stage to break an invariant of the IR, to give a finding, or to compute
/// something else than the function as it is written. A fault of that function itself is raised as its finding.
void verify_stages(const ir::Module& module, std::string_view key, const std::vector<Stage>& stages,
                   const CheckOptions& options);

}  // namespace stratir::driver
