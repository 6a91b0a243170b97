#pragma once
#include <string>
#include <string_view>

#include "runtime/module.h"
#include "support/value.h"

/// The file of a saved module, as docs/deployment.md describes it.
namespace stratir::runtime {

/// Grows when an older release would run a newer file wrongly. Every version stays readable.
inline constexpr int module_format = 1;

struct SavedModule {
  ModuleData data;
  /// What only the compiler reads: the target's options and the IR.
  Dict origin;
};

/// The bytes of the file. Programs for the CPU and for CUDA are compiled here.
[[nodiscard]] std::string pack_module(SavedModule module);

/// Refuses bytes that are damaged or too new, and code that this CPU cannot run. `name` is for messages.
[[nodiscard]] SavedModule unpack_module(std::string_view bytes, std::string_view name);
[[nodiscard]] SavedModule read_module(const std::string& path);

}  // namespace stratir::runtime
