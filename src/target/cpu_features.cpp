#include "target/cpu_features.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "target/target.h"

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

/// Each question is slow in a virtual machine, so they are asked once.
CpuFacts host_caches() {
  static const CpuFacts facts = [] {
    CpuFacts found;
#if defined(_SC_LEVEL2_CACHE_SIZE)
    if (const long bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) found.l1_bytes = static_cast<double>(bytes);
    if (const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) found.l2_bytes = static_cast<double>(bytes);
#endif
    return found;
  }();
  return facts;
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

CpuFacts cpu_facts_of(const Target& target) {
  CpuFacts facts = target.arch.empty() ? host_caches() : CpuFacts();
#if defined(__aarch64__)
  facts.vector_registers = 32;
#else
  facts.vector_registers = target.vector_bytes == 64 ? 32 : 16;
  facts.has_multiply_add = target.vector_bytes > 16;
#endif
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) facts.cores = CPU_COUNT(&allowed);
  if (const Value* cores = target.options.find("num-cores"); cores && cores->kind() == Value::Kind::integer)
    facts.cores = static_cast<int>(std::clamp<int64_t>(cores->integer(), 1, 1024));
  return facts;
}

}  // namespace stratir
