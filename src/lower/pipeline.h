#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "ir/fwd.h"
#include "support/function_ref.h"

namespace stratir::lower {

struct Options {
  /// The name of the last pass to run. Empty for all of them.
  std::string stop_after{};
  /// Passes to leave out. Only those that a program is right without may be named.
  std::vector<std::string> disabled{};
  /// Called after each pass with its name and its result, which is the pass's input itself if it had nothing to do.
  FunctionRef<void(std::string_view pass, const ir::Function& result)> observer{};
  /// Gives what stands for a pass's result. Tests plant faults with it, to see that the checks catch them.
  FunctionRef<ir::Function(std::string_view pass, const ir::Function& result)> tamper{};
};

/// Lowers `function`, which may call the functions of `module`, from whatever level it has to the level *kernels*.
/// With a null target it stops at *loops*. A name in `options` that is no pass is an error that lists the passes.
[[nodiscard]] ir::Function lower(const ir::Function& function, const ir::Module& module, const Target* target,
                                 const Options& options = {});

/// Runs one pass alone, on a function that has the form which the passes before it leave.
[[nodiscard]] ir::Function run_pass(std::string_view name, const ir::Function& function, const ir::Module& module,
                                    const Target* target);

/// The passes that `lower` runs for this target on a function of the level *blocks*, in order.
[[nodiscard]] std::vector<std::string_view> pass_names(const Target* target);

/// The simulator knows no fragments, so a function with TVM's calls for tensor cores is lowered until they are gone.
[[nodiscard]] ir::Module with_tensor_cores_lowered(ir::Module module);

}  // namespace stratir::lower
