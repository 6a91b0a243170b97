#pragma once
#include <cstdint>

#include "ir/fwd.h"

/// What several emitters ask of a program. Each raises an `Error` with the line where it is not met.
namespace stratir::codegen {

/// The length of an array that a kernel declares, and at least 1.
[[nodiscard]] int64_t constant_length(const ir::Buffer& buffer);
/// The lanes that a shuffle spans must be a constant, and no more than the target's warps have.
void check_shuffle_width(const ir::Expr& shuffle, const Target& target);

}  // namespace stratir::codegen
