#include "runtime/cpu/processor.h"

#include <sched.h>
#include <sys/auxv.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <thread>

#include "runtime/system/files.h"
#include "support/numbers.h"
#include "support/text.h"

namespace stratir::runtime {
namespace {

constexpr int64_t most_threads = 1024;

/// 0 for text that does not start with a number.
int64_t leading_number(const std::string& text) { return std::strtoll(text.c_str(), nullptr, 10); }

std::string text_of(const std::string& path) { return read_file(path).value_or(""); }

int64_t cores_for(int64_t quota, int64_t period) { return quota > 0 && period > 0 ? ceil_div(quota, period) : INT_MAX; }

/// The least quota of this process's control group and of those above it.
int64_t cores_by_quota() {
  const std::string root = "/sys/fs/cgroup";
  int64_t cores = cores_for(leading_number(text_of(root + "/cpu/cpu.cfs_quota_us")),
                            leading_number(text_of(root + "/cpu/cpu.cfs_period_us")));
  std::string group;
  for (const std::string& line : split(text_of("/proc/self/cgroup"), '\n')) {
    if (line.starts_with("0::/")) group = line.substr(3);
  }
  for (;; group.resize(group.rfind('/'))) {
    const std::vector<std::string> words = split(text_of(cat(root, group, "/cpu.max")), ' ');
    if (words.size() == 2) cores = std::min(cores, cores_for(leading_number(words[0]), leading_number(words[1])));
    if (group.empty()) return cores;
  }
}

int64_t cores_by_affinity() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::thread::hardware_concurrency();
}

}  // namespace

int thread_count() {
  int64_t count = leading_number(environment("STRATIR_NUM_THREADS"));
  if (count <= 0) count = leading_number(environment("TVM_NUM_THREADS"));
  if (count <= 0) count = std::min(cores_by_affinity(), cores_by_quota());
  return static_cast<int>(std::clamp<int64_t>(count, 1, most_threads));
}

#if defined(__x86_64__)

std::string processor_name() {
  unsigned words[13] = {};
  for (unsigned i = 0; i < 3; ++i) {
    __get_cpuid(0x80000002 + i, &words[4 * i], &words[4 * i + 1], &words[4 * i + 2], &words[4 * i + 3]);
  }
  return join(split(reinterpret_cast<const char*>(words), ' '), " ");
}

std::string processor_identity() {
  std::string identity;
  for (const auto& [leaf, subleaf] : {std::pair{0U, 0U}, {1, 0}, {7, 0}, {7, 1}, {0xd, 0}, {0x80000001, 0}}) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    __get_cpuid_count(leaf, subleaf, &a, &b, &c, &d);
    // In leaf 1 that word numbers the core that happens to answer.
    append(identity, a, " ", leaf == 1 ? 0 : b, " ", c, " ", d, " ");
  }
  return identity;
}

std::vector<std::string_view> missing_instruction_sets() {
  const std::pair<std::string_view, bool> sets[] = {
      {"__SSE4_2__", __builtin_cpu_supports("sse4.2")},
      {"__AVX__", __builtin_cpu_supports("avx")},
      {"__AVX2__", __builtin_cpu_supports("avx2")},
      {"__FMA__", __builtin_cpu_supports("fma")},
      {"__FMA4__", __builtin_cpu_supports("fma4")},
      {"__BMI2__", __builtin_cpu_supports("bmi2")},
      {"__AVX512F__", __builtin_cpu_supports("avx512f")},
      {"__AVX512BW__", __builtin_cpu_supports("avx512bw")},
      {"__AVX512VBMI__", __builtin_cpu_supports("avx512vbmi")},
      {"__AVX512VNNI__", __builtin_cpu_supports("avx512vnni")},
  };
  std::vector<std::string_view> missing;
  for (const auto& [macro, is_present] : sets) {
    if (!is_present) missing.push_back(macro);
  }
  return missing;
}

#else

std::string processor_name() { return "host"; }

std::string processor_identity() {
  return cat(getauxval(AT_HWCAP), " ", getauxval(AT_HWCAP2), " ",
             text_of("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1"));
}

std::vector<std::string_view> missing_instruction_sets() { return {}; }

#endif

}  // namespace stratir::runtime
