#pragma once
#include <cstddef>

/// Past these a script is refused, so that no input can exhaust the stack, the memory or the user's patience.
namespace stratir::script {

inline constexpr size_t max_source_bytes = size_t{16} << 20;
/// Of brackets, indented blocks, loops and macro calls within one another.
inline constexpr int max_nesting = 1000;
/// Of a list, a dict or a text that is built while parsing, with all that it holds.
inline constexpr size_t max_items = size_t{1} << 20;
/// Of the work on code that runs more than once: macros, lambdas and comprehensions.
inline constexpr size_t max_repeated_steps = size_t{1} << 22;

}  // namespace stratir::script
