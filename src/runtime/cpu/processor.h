#pragma once
#include <string>
#include <string_view>
#include <vector>

/// Facts about the host's CPU. None of them starts a process.
namespace stratir::runtime {

/// STRATIR_NUM_THREADS, or else TVM_NUM_THREADS, or else the cores that this process may use.
[[nodiscard]] int thread_count();

[[nodiscard]] std::string processor_name();
/// Differs between any two CPUs for which `-march=native` would.
[[nodiscard]] std::string processor_identity();

/// "x86_64" or "aarch64".
[[nodiscard]] std::string_view processor_architecture();

/// The instruction sets that compilers use unasked. A compiler announces one as the macro __NAME__, or as
/// __ARM_FEATURE_NAME.
[[nodiscard]] std::vector<std::string_view> instruction_sets();
/// False for a name that is not among them.
[[nodiscard]] bool has_instruction_set(std::string_view name);

}  // namespace stratir::runtime
