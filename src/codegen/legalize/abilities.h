#pragma once
#include "ir/expr.h"

namespace stratir::codegen {

/// What an emitter's language can say, beside what its `Target` has. Legalisation rewrites all the rest.
struct Abilities {
  enum class Vectors : uint8_t {
    none,       ///< No vector is left, and no predicate.
    accesses,   ///< Only aligned loads and stores outside local memory, with lets, and shuffles to and from scalars.
    registers,  ///< Arithmetic too, and contiguous accesses of any alignment, with predicates.
  };
  Vectors vectors = Vectors::none;

  bool signed_overflow_wraps = false;
  bool min_and_max_pass_nan = false;
  bool has_lazy_operators = true;   ///< `?:`, `&&` and `||`. Without them, those that guard a load become branches.
  bool has_bfloat16_casts = false;  ///< To and from float32. Those of float16 are always the emitter's.
  bool has_scaling = false;         ///< `scale_function` is one instruction, where registers have 64 bytes.

  /// Whether a math function, a bit function or an atomic is there for the types of this call. Every emitter needs
  /// sqrt, floor, ceil, trunc, pow, log2, the trigonometric and hyperbolic functions, `abs` of floats,
  /// `bit_not`, `reinterpret`, and a compare-and-exchange that compares bits.
  bool (*has_call)(const ir::Call& call, const Target& target) = nullptr;
};

}  // namespace stratir::codegen
