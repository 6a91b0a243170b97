#pragma once
#include <string>
#include <string_view>

namespace standin {

/// CUDA source as C++ for the host, with its lines where they were. Each declaration of shared memory, and each
/// kernel's name, must stand on one line.
[[nodiscard]] std::string translate(std::string_view cuda);

}  // namespace standin
