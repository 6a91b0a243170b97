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

/// The instruction sets that compilers use unasked and that this CPU lacks, by the macros that stand for them.
[[nodiscard]] std::vector<std::string_view> missing_instruction_sets();

}  // namespace stratir::runtime
