#pragma once
#include <span>

#include "codegen/emit.h"
#include "lower/split_kernels.h"
#include "runtime/module.h"

namespace stratir::driver {

/// Adds one function to `module`: its plan, its kernels to the first program, and a program for each other form of
/// them. `emitted` has the code of each of `split.kernels`.
void add_function(runtime::ModuleData& module, const lower::SplitFunction& split,
                  std::span<const codegen::EmittedKernel> emitted, const Target& target);

}  // namespace stratir::driver
