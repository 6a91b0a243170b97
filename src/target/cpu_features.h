#pragma once
#include <string_view>

namespace stratir {

/// The width of the widest vector register of a CPU, named as C compilers name it. An empty name is the host.
[[nodiscard]] int vector_bytes_of(std::string_view cpu);

}  // namespace stratir
