#pragma once
#include <cstdint>

namespace standin {

/// What stands in for a cubin: this, and then a shared library for the host.
struct ImageHeader {
  static constexpr uint64_t expected_magic = 0x6e69'646e'6174'7353;
  uint64_t magic = expected_magic;
  uint64_t architecture = 0;  ///< 80 for sm_80.
  uint64_t bytes = 0;
};

}  // namespace standin
