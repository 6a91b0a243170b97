#include "target/cpu_features.h"

namespace stratir {
namespace {

constexpr std::string_view with_avx512[] = {
    "x86-64-v4",  "skylake-avx512", "cascadelake",   "cooperlake",    "cannonlake", "icelake", "tigerlake",
    "rocketlake", "sapphirerapids", "emeraldrapids", "graniterapids", "znver4",     "znver5"};
constexpr std::string_view with_avx2[] = {"x86-64-v3", "core-avx2",  "haswell",    "broadwell", "skylake",
                                          "alderlake", "raptorlake", "meteorlake", "znver"};

int host_vector_bytes() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) return 64;
  if (__builtin_cpu_supports("avx2")) return 32;
#endif
  return 16;
}

}  // namespace

int vector_bytes_of(std::string_view cpu) {
  if (cpu.empty()) return host_vector_bytes();
  for (const std::string_view family : with_avx512) {
    if (cpu.starts_with(family)) return 64;
  }
  for (const std::string_view family : with_avx2) {
    if (cpu.starts_with(family)) return 32;
  }
  return 16;
}

}  // namespace stratir
