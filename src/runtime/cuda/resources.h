#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "runtime/program.h"

namespace stratir::runtime {

/// What NVIDIA's assembler gave one thread of a kernel.
struct CudaResources {
  std::string entry;
  int64_t registers = 0;
  int64_t stack_bytes = 0;  ///< Arrays and spills that live in memory.
  int64_t spill_bytes = 0;  ///< Of the stores that spill.
};

/// Compiles for `arch`, and reads the log. It needs NVRTC, and no device.
[[nodiscard]] std::vector<CudaResources> cuda_resources(const Program& program, std::string_view arch);

}  // namespace stratir::runtime
