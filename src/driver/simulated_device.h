#pragma once
#include <optional>
#include <string_view>
#include <vector>

#include "ir/function.h"
#include "runtime/device.h"
#include "target/target.h"

namespace stratir::driver {

/// What the simulator runs in place of a module's compiled code.
struct LoweredFunctions final : runtime::ProgramOrigin {
  struct Function {
    /// At the level *loops*, unless the build began below it. It is run first and undone, because a user's fault shows
    /// best there: buffers still have their axes, and nothing is optimised away.
    std::optional<ir::Function> shaped;
    /// At the level *kernels*. The results come from this one.
    ir::Function planned;
  };
  Target target;
  std::vector<size_t> first_kernels;  ///< For each plan, where its kernels start among the module's.
  ir::Module program;                 ///< As it was given, so that its lowering can be shown again.
  std::vector<std::string> disabled;  ///< The passes that were left out.
  Dict fitted_options;                ///< From which `make_target` makes it again.
  std::vector<Function> functions;    ///< One for each plan, or none in a saved module whose IR cannot be read.
};

/// The simulator, in the place of a device of this kind. Of the kind "sim", it runs modules of any target.
[[nodiscard]] runtime::Device& simulated_device(std::string_view kind);

}  // namespace stratir::driver
