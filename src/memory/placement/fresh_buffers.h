#pragma once
#include "ir/fwd.h"
#include "memory/outline.h"
#include "support/function_ref.h"

namespace stratir::memory {

/// Moves the declaration of a shared buffer into the loop that holds all its uses, if each trip writes whatever it
/// reads. The buffer then no longer lives for the whole loop. Gives the outline's kernel back unless that could save
/// bytes.
[[nodiscard]] ir::Stmt sink_fresh_buffers(const ir::Function& function, const Outline& outline);

/// Moves the declaration of any buffer into the innermost loop that is `wanted`, holds all its uses, and carries none
/// of its values from trip to trip.
[[nodiscard]] ir::Function sink_into_loops(const ir::Function& function, FunctionRef<bool(const ir::Stmt&)> wanted);

}  // namespace stratir::memory
