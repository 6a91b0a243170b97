#pragma once
#include <array>
#include <cstdint>
#include <vector>

#include "ir/fwd.h"
#include "memory/outline.h"

/// Tries a kernel's accesses to shared memory on a few warps and trips, to see which banks they meet in. This only
/// guides the choice of a layout: no result depends on it.
namespace stratir::memory {

inline constexpr int bank_bytes = 4;
inline constexpr int lanes_of_request = 32;

/// What one warp asks of shared memory at one time.
struct BankRequest {
  std::array<int64_t, lanes_of_request> bytes;  ///< Where each lane starts, in its buffer. Negative for an idle lane.
  int width;                                    ///< The bytes of each lane.
  int64_t weight;                               ///< About how often such a request is made.
};

struct BankTraffic {
  std::vector<BankRequest> requests;  ///< Without the accesses whose indices depend on data.
  int64_t widest_vector = 0;          ///< The most bytes that one instruction of a thread may move.
};

/// `outline` is that of a unified kernel, and every use of `storage` has indices.
[[nodiscard]] BankTraffic sample_traffic(const Outline& outline, const Outline::Storage& storage, const Target& target);

struct BankConflicts {
  int passes = 0;        ///< Those beyond what the request would need without conflicts.
  int64_t distance = 0;  ///< The least bytes between two words that meet in a bank, or 0.
};

[[nodiscard]] BankConflicts conflicts_of(const BankRequest& request, int banks);

}  // namespace stratir::memory
