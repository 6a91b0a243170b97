#pragma once
#include "codegen/legalize/legalize.h"
#include "target/target.h"

/// The steps of `legalize`, in their order. Each gives a program that computes the same.
namespace stratir::codegen {

/// Gives loop variables, indices and arithmetic on sizes the type `index_type`, and data keeps its own.
[[nodiscard]] LegalKernel set_index_type(const ir::Function& kernel, const Target& target, DType index_type);

/// Refuses, by name, a type that the target cannot hold. Without int64 that is any tensor or shared buffer of it.
void check_types(const ir::Function& kernel, const Target& target);

/// Splits vectors into pieces that the target has, down to single lanes.
///
///     Y[ramp(i, 1, 7)] = x    ->    Y[ramp(i, 1, 4)] = ...; Y[ramp(i + 4, 1, 2)] = ...; Y[i + 6] = ...
[[nodiscard]] ir::Function split_vectors(const ir::Function& kernel, const Target& target, const Abilities& abilities);

/// An atomic that the target lacks becomes a loop around a compare-and-exchange.
[[nodiscard]] ir::Function expand_atomics(const ir::Function& kernel, const Target& target, const Abilities& abilities);

/// Computes on 16-bit floats in float32, and rounds after each step.
[[nodiscard]] ir::Function widen_halves(const ir::Function& kernel, const Target& target, const Abilities& abilities);

/// Moves signed arithmetic on data that may overflow into unsigned types, where it wraps.
[[nodiscard]] ir::Function wrap_signed_overflow(const ir::Function& kernel);

/// Writes out the functions that the target lacks, and `min` and `max` of floats.
[[nodiscard]] ir::Function expand_math(const ir::Function& kernel, const Target& target, const Abilities& abilities);

/// Makes division round towards zero, keeps it and shifts from trapping, and widens bools and narrow scalars.
[[nodiscard]] ir::Function lower_integers(const ir::Function& kernel);

/// `if_then_else`, `and` and `or` become branches where a side that may be skipped touches memory.
[[nodiscard]] ir::Function expand_lazy_operators(const ir::Function& kernel);

/// On a target without 64-bit integers, computes those that are left in two words each. Needs no lazy operators.
[[nodiscard]] ir::Function split_into_word_pairs(const ir::Function& kernel, const Target& target);

/// Names integer terms and masks that are repeated, and divisions that do not change in their loop, as far out as they
/// can stand.
[[nodiscard]] ir::Function name_common_terms(const ir::Function& kernel);

}  // namespace stratir::codegen
