#pragma once
#include <span>

#include "lower/split_kernels.h"
#include "runtime/module.h"

namespace stratir::driver {

/// The code and the launch plans of `functions`. Whatever the target's language or the host's plan lacks is an `Error`.
[[nodiscard]] runtime::ModuleData emit_module(std::span<const lower::SplitFunction> functions, const Target& target);

}  // namespace stratir::driver
