#pragma once
#include <string>

#include "codegen/cuda/copies.h"
#include "ir/expr.h"
#include "support/function_ref.h"

namespace stratir::codegen {

/// The type under which those functions take and give a vector. NVRTC would keep narrow lanes in a register each.
[[nodiscard]] DType in_words(DType dtype);
/// A template that gives the bits of its operand as another type.
[[nodiscard]] DeviceFunction bits_function();

/// The function around the PTX of a `warp_mma` or a `warp_load_matrix`. The first takes a, b and c, and the second the
/// address of the thread's row. `type` names a type in CUDA. `generation` is the target's compute capability.
[[nodiscard]] DeviceFunction matrix_function(const ir::Call& call, int generation,
                                             FunctionRef<std::string(DType)> type);

}  // namespace stratir::codegen
