#pragma once
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "support/span.h"

/// What kernels ask of the memory system, by NVIDIA's model: warps of 32 threads, global memory in sectors of 32 bytes,
/// and shared memory in 32 banks of 4 bytes. There are no caches in it, and no times.
namespace stratir::sim {

/// The totals of one line's accesses of one kind and width to one buffer, or of its barriers or branches.
struct Count {
  enum class Kind : uint8_t { global_load, global_store, shared_load, shared_store, barrier, branch };

  Kind kind{};
  Span span{};
  std::string buffer{};
  int width = 0;         ///< The bytes that one thread moves at once.
  int64_t executed = 0;  ///< Once for each warp, and for a barrier once for each block.
  int64_t bytes = 0;     ///< What the threads of a request share counts once.
  int64_t sectors = 0;
  int64_t bank_conflicts = 0;  ///< The passes beyond those that the width needs.
  int64_t divergent = 0;       ///< The times that the threads of a warp went different ways.
};

struct KernelCounts {
  std::string name;  ///< Of the function that holds the kernel.
  std::array<int64_t, 3> grid{};
  std::array<int64_t, 3> block{};
  int64_t shared_bytes = 0;    ///< These three are of the first launch.
  int64_t blocks = 0;          ///< Of all launches.
  int64_t counted_blocks = 0;  ///< Those that began.
  bool is_complete = true;     ///< False if the budget ran out.
  std::vector<Count> counts{};
};

}  // namespace stratir::sim
