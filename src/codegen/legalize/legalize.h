#pragma once
#include "codegen/legalize/abilities.h"
#include "ir/function.h"

namespace stratir::codegen {

struct LegalKernel {
  ir::Function function;   ///< Has the parameters that it had.
  ir::Exprs index_bounds;  ///< As in `EmittedKernel`.
};

/// Drops attributes, `likely`, `thread_invariant` and `assume`. An `undef` becomes zero.
[[nodiscard]] ir::Function remove_hints(const ir::Function& kernel, const Target& target);

/// Rewrites a kernel so that each node is one operation of the target, with C's meaning. Level: kernels in, legal out.
/// The kernel has no hints, and `index_type` is int32 or int64. The result has:
/// - no `floor_div` or `floor_mod`;
/// - no division that can trap, and no shift by the type's width or more;
/// - no scalar arithmetic on 8- and 16-bit integers or on bools, and no cast to bool;
/// - bfloat16, and float16 without `has_float16`, only moved, chosen, reinterpreted, and cast to and from float32;
/// - only vectors of 2, 4, 8... lanes that fit `vector_bytes`.
/// The extents of thread loops are the launch's business, and stay as they are.
[[nodiscard]] LegalKernel legalize(const ir::Function& kernel, const Target& target, const Abilities& abilities,
                                   DType index_type);

/// int64 on the CPU and for a kernel whose constant sizes need it, and otherwise int32.
[[nodiscard]] DType choose_index_type(const ir::Function& kernel, const Target& target);

}  // namespace stratir::codegen
