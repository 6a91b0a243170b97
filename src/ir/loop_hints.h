#pragma once
#include <string_view>

namespace stratir::ir {

/// An annotation of a parallel loop of symbolic size: a call that gives it little work runs it on the calling thread.
inline constexpr std::string_view parallel_if_large_key = "parallel_if_large";

/// Marks a loop of a classic schedule with the position of the intrinsic that is to replace it.
inline constexpr std::string_view tensorize_key = "stratir.tensorize";

}  // namespace stratir::ir
