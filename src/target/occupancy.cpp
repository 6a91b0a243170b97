#include "target/occupancy.h"

#include <algorithm>

#include "support/numbers.h"

namespace stratir {
namespace {

struct Multiprocessor {
  std::string_view arch;
  int64_t warps;
  int64_t blocks;
  int64_t shared_kib;
  int64_t reserved_bytes;  ///< What the driver keeps of each block's shared memory.
  int64_t shared_unit;
};

constexpr Multiprocessor multiprocessors[] = {
    {"sm_70", 64, 32, 96, 0, 256},      {"sm_75", 32, 16, 64, 0, 256},      {"sm_80", 64, 32, 164, 1024, 128},
    {"sm_86", 48, 16, 100, 1024, 128},  {"sm_87", 48, 16, 164, 1024, 128},  {"sm_89", 48, 24, 100, 1024, 128},
    {"sm_90", 64, 32, 228, 1024, 128},  {"sm_100", 64, 32, 228, 1024, 128}, {"sm_103", 64, 32, 228, 1024, 128},
    {"sm_120", 48, 24, 100, 1024, 128}, {"sm_121", 48, 24, 100, 1024, 128},
};

// The registers are split among four schedulers, and a warp takes its share from one of them.
constexpr int64_t schedulers = 4;
constexpr int64_t registers_of_scheduler = 16384;
constexpr int64_t register_unit = 256;
constexpr int64_t threads_of_warp = 32;

}  // namespace

std::optional<Occupancy> cuda_occupancy(std::string_view arch, int64_t threads, int64_t registers,
                                        int64_t shared_bytes) {
  arch = arch.substr(0, arch.find_last_of("0123456789") + 1);
  const auto* found = std::find_if(std::begin(multiprocessors), std::end(multiprocessors),
                                   [&](const Multiprocessor& each) { return each.arch == arch; });
  if (found == std::end(multiprocessors) || threads <= 0) return std::nullopt;
  const int64_t warps = ceil_div(threads, threads_of_warp);
  Occupancy result{.blocks = found->warps / warps, .max_warps = found->warps, .limited_by = "threads"};
  const auto limit = [&](int64_t blocks, std::string_view cause) {
    if (blocks >= result.blocks) return;
    result.blocks = blocks;
    result.limited_by = cause;
  };
  limit(found->blocks, "blocks");
  if (registers > 0) {
    limit(registers_of_scheduler / round_up(registers * threads_of_warp, register_unit) * schedulers / warps,
          "registers");
  }
  if (const int64_t bytes = round_up(shared_bytes + found->reserved_bytes, found->shared_unit); bytes > 0) {
    limit(found->shared_kib * 1024 / bytes, "shared memory");
  }
  result.warps = result.blocks * warps;
  return result;
}

}  // namespace stratir
