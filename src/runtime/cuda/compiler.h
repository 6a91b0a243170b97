#pragma once
#include <string>
#include <string_view>

#include "runtime/program.h"

namespace stratir::runtime {

/// A cubin for `arch`, such as "sm_80", or PTX for "compute_80", from the cache or else from NVRTC. It needs no device.
[[nodiscard]] std::string compile_for_cuda(const Program& program, std::string_view arch);
/// What ptxas says of the same compilation when it is asked to be verbose.
[[nodiscard]] std::string assembler_log_for_cuda(const Program& program, std::string_view arch);

/// A cubin for `arch`, and PTX for later GPUs. There are none where NVRTC is not installed.
[[nodiscard]] std::vector<Image> images_for_cuda(const Program& program, std::string_view arch);

}  // namespace stratir::runtime
