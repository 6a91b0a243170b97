#pragma once
#include <optional>
#include <string_view>

#include "codegen/emit.h"
#include "codegen/legalize/abilities.h"

namespace stratir::codegen {

struct PrintedKernel {
  std::vector<std::string> helpers;  ///< What must come before `code`, in order. A module holds equal ones once.
  std::string code;
  std::vector<uint32_t> words;
  std::vector<Failure> failures;
  /// Given by a language that lays shared memory out anew.
  std::optional<std::vector<DynamicArray>> dynamic_shared;
};

/// One target language.
struct Emitter {
  Abilities abilities;
  /// The words that this language keeps for itself, beyond those of C.
  bool (*is_reserved)(std::string_view name) = nullptr;
  /// Takes what `legalize` made under `abilities`.
  PrintedKernel (*print)(const ir::Function& kernel, const std::string& entry, const Target& target) = nullptr;
  std::vector<std::string> (*compiler_options)(const Target& target) = nullptr;
  /// Runs before legalisation, on a kernel without hints. May be null.
  ir::Function (*optimize)(const ir::Function& kernel, const Target& target) = nullptr;
};

[[nodiscard]] Emitter cpu_emitter();
[[nodiscard]] Emitter cuda_emitter();
[[nodiscard]] Emitter opencl_emitter();
[[nodiscard]] Emitter spirv_emitter();
[[nodiscard]] Emitter wgsl_emitter();

}  // namespace stratir::codegen
