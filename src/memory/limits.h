#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "ir/expr.h"
#include "support/error.h"
#include "support/value.h"

namespace stratir::memory {

/// What a kernel violates if it gives one thread axis two extents.
inline constexpr const char* extents_constraint = "thread_extents";

struct Violation {
  std::string constraint;  ///< TVM's name for it, such as "max_shared_memory_per_block".
  int64_t used = 0;
  int64_t allowed = 0;
  std::vector<ir::Buffer> buffers;  ///< The largest first.
  std::vector<Span> spans;
  Error error;
};

/// Holds the kernels, as they stand and at any level, to what the target has. A size that is known only at launch
/// counts as the least that it can be, and the launch checks the rest.
[[nodiscard]] std::vector<Violation> find_violations(const ir::Function& function, const Target& target);
/// The same for TVM's constraints: "max_shared_memory_per_block", "max_local_memory_per_block",
/// "max_threads_per_block", "max_thread_x" to "_z", "max_vthread", "max_vector_bytes" and "max_kernels".
[[nodiscard]] std::vector<Violation> find_violations(const ir::Function& function, const Dict& constraints);

/// Raises the first violation.
void check_limits(const ir::Function& function, const Target& target);

}  // namespace stratir::memory
