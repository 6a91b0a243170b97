#pragma once
#include <string>

#include "runtime/module.h"

namespace stratir::runtime {

/// One self-contained ES module: the WGSL and the launch plans of a module for WebGPU, and the code that runs them.
[[nodiscard]] std::string to_es_module(const ModuleData& data);

}  // namespace stratir::runtime
