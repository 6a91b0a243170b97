#pragma once
#include "memory/outline.h"

namespace stratir::memory {

/// Moves the declaration of a shared buffer into the loop that holds all its uses, if each trip writes whatever it
/// reads. The buffer then no longer lives for the whole loop. Gives the outline's kernel back unless that could save
/// bytes.
[[nodiscard]] ir::Stmt sink_fresh_buffers(const ir::Function& function, const Outline& outline);

}  // namespace stratir::memory
