#pragma once
#include <string_view>
#include <vector>

#include "memory/outline.h"

namespace stratir::memory {

/// Annotates the few bytes in which the warps of a reduction meet. They are declared where the reduction starts.
inline constexpr std::string_view scratch_key = "stratir.scratch";

/// Steps of an outline, both included.
struct Lifetime {
  int first;
  int last;
};

/// The outermost loop that repeats `step` but not the declaration at `declared`, or `none`. Thread loops repeat it only
/// for global memory, since blocks run in any order.
[[nodiscard]] int carrying_loop(const Outline& outline, int declared, int step, ir::Scope scope);

/// From the first of the uses, of which there is at least one, to the last. A value that may cross the back edge of a
/// loop lives for the whole loop, and a copy in flight until it lands. Scratch lives for its whole reduction, since to
/// share bytes with an operand or with the result would cost a barrier.
[[nodiscard]] Lifetime lifetime_of(const Outline& outline, int declared, const std::vector<int>& uses);

/// The most elements, as an int64, that the buffer which is declared at the step can have, written over variables from
/// outside the outline. Null if there is no such bound.
[[nodiscard]] ir::Expr most_elements(const Outline& outline, int declared, const ir::Buffer& buffer);

}  // namespace stratir::memory
