#pragma once
#include <algorithm>
#include <cstdint>
#include <vector>

namespace standin {

/// Memory that starts as poison, between margins that show a store past either end.
class GuardedMemory {
 public:
  /// The data is aligned to `alignment`, and not to twice that.
  GuardedMemory(size_t bytes, size_t alignment) : storage_(bytes + 2 * (margin + alignment), poison), bytes_(bytes) {
    const auto start = reinterpret_cast<uintptr_t>(storage_.data()) + margin;
    offset_ = margin + (3 * alignment - start % (2 * alignment)) % (2 * alignment);
  }

  [[nodiscard]] unsigned char* data() { return storage_.data() + offset_; }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] bool margins_are_intact() {
    const auto is_poison = [](unsigned char byte) { return byte == poison; };
    return std::all_of(data() - margin, data(), is_poison) &&
           std::all_of(data() + bytes_, data() + bytes_ + margin, is_poison);
  }

 private:
  static constexpr size_t margin = 256;
  static constexpr unsigned char poison = 0xff;  ///< A NaN in every float type.

  std::vector<unsigned char> storage_;
  size_t bytes_;
  size_t offset_;
};

}  // namespace standin
