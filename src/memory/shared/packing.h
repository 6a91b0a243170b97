#pragma once
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

/// Lays blocks of bytes into one arena so that those which live at the same time do not overlap.
namespace stratir::memory {

struct Item {
  int64_t bytes;
  int64_t alignment;
  int first;  ///< The lifetime, both ends included.
  int last;
};

struct Packing {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

/// The most bytes that are live at once.
[[nodiscard]] int64_t peak_bytes(const std::vector<Item>& items);

/// The smallest arena. The search is exact within a step budget, so the result does not depend on the machine.
[[nodiscard]] Packing pack(const std::vector<Item>& items);

/// A packing of at most `capacity` bytes in which the pairs `apart` do not overlap either, if one is found.
[[nodiscard]] std::optional<Packing> pack_within(const std::vector<Item>& items,
                                                 const std::vector<std::pair<int, int>>& apart, int64_t capacity);

}  // namespace stratir::memory
