#pragma once
#include <cstdint>
#include <optional>
#include <string_view>

namespace stratir {

/// How many blocks of a kernel one multiprocessor of an NVIDIA GPU holds at once.
struct Occupancy {
  int64_t blocks = 0;
  int64_t warps = 0;
  int64_t max_warps = 0;
  std::string_view limited_by;  ///< "threads", "registers", "shared memory" or "blocks".
};

/// `registers` are those of one thread, or 0 if they are not known. Empty for an architecture that is not in the table.
[[nodiscard]] std::optional<Occupancy> cuda_occupancy(std::string_view arch, int64_t threads, int64_t registers,
                                                      int64_t shared_bytes);

}  // namespace stratir
