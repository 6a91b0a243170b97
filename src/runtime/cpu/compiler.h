#pragma once
#include <string>

#include "runtime/program.h"

namespace stratir::runtime {

/// The symbol of a string in each compiled library: the instruction sets that it needs and the host lacks.
inline constexpr const char* missing_instructions_symbol = "stratir_missing_instructions";

/// The bytes of a shared library, from the cache or else from the system's C compiler.
[[nodiscard]] std::string compile_for_cpu(const Program& program);

}  // namespace stratir::runtime
