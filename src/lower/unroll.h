#pragma once
#include <cstdint>

#include "ir/fwd.h"

namespace stratir::lower {

/// Marks as unrolled the loops that a `pragma_auto_unroll_max_step` around them covers, and drops attributes and other
/// hints, which mean nothing to the later passes. Level: no blocks.
[[nodiscard]] ir::Function apply_hints(const ir::Function& function);

/// Writes out the trips of unrolled loops, innermost first, while the result stays small. The others keep their mark,
/// for the target's compiler. So do those that `pragma_unroll_explicit` leaves to it. Level: loops or later.
[[nodiscard]] ir::Function unroll_loops(const ir::Function& function, const Target& target);

/// The statements that the target's compiler will see, once it has unrolled what is marked.
[[nodiscard]] int64_t unrolled_size(const ir::Stmt& stmt);

}  // namespace stratir::lower
