#pragma once
#include "runtime/module.h"

namespace stratir::runtime {

/// Refuses a module in which a plan names a term, a variable, a launch, a kernel or a program that is not there.
void require_consistency(const ModuleData& data);

}  // namespace stratir::runtime
