#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "ir/function.h"
#include "lower/split_kernels.h"
#include "runtime/arguments.h"
#include "sim/sample.h"

/// The sanitizer and checked builds. Both take the function that a module holds under `key`.
namespace stratir::driver {

struct CheckOptions {
  const Target* target = nullptr;
  const sim::Sample* sample = nullptr;  ///< Null to make one up.
  int64_t step_budget = 0;
  FunctionRef<void()> poll{};
};

struct SimulatedCall {
  sim::Sample before;
  sim::Sample after;
  sim::Outcome outcome;
};

/// Runs the function as it is written, and if that is clean and there is a target, as it is lowered for the target.
/// What a build for the target would refuse is an `Error`.
[[nodiscard]] std::vector<sim::Finding> check(const ir::Module& module, std::string_view key,
                                              const CheckOptions& options);

/// Runs a function after each pass. It raises an `Error` that names the first pass to break an invariant of the IR, to
/// bring in a finding, or to compute something else than the function as it is written.
class Verifier {
 public:
  /// A fault of the function itself is raised as its finding. The module and the options' target must outlive this.
  Verifier(const ir::Module& module, std::string_view key, const CheckOptions& options);

  void after(std::string_view pass, const ir::Function& result);
  /// The split into host code and kernels, and then the kernels in their legal form.
  void after_split(const lower::SplitFunction& split);

 private:
  void compare(std::string_view pass, const ir::Module& module, const sim::Options& options) const;

  const ir::Module& module_;
  std::string key_;
  const Target* target_;
  sim::Options options_;
  ir::Function last_;
  SimulatedCall reference_;
};

/// Checks arguments as a call of a built module does, and gives them as the simulator takes them.
[[nodiscard]] std::vector<sim::Argument> bind_for_simulator(const ir::Function& function,
                                                            std::span<runtime::Argument> arguments);

}  // namespace stratir::driver
