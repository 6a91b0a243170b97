#include "runtime/cpu/processor.h"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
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
  for (const std::string& line : split_text(text_of("/proc/self/cgroup"), "\n")) {
    if (line.starts_with("0::/")) group = line.substr(3);
  }
  for (;; group.resize(group.rfind('/'))) {
    const std::vector<std::string> words = split_text(text_of(cat(root, group, "/cpu.max")), " ");
    if (words.size() == 2) cores = std::min(cores, cores_for(leading_number(words[0]), leading_number(words[1])));
    if (group.empty()) return cores;
  }
}

int64_t cores_by_affinity() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::thread::hardware_concurrency();
}

#if defined(__x86_64__)

/// The bit by which CPUID announces an instruction set, and the registers that the system must save for it.
struct InstructionSet {
  enum Word : uint8_t { eax, ebx, ecx, edx };

  std::string_view name;
  unsigned leaf;
  unsigned subleaf;
  Word word;
  int bit;
  unsigned registers = 0;
};

using enum InstructionSet::Word;
constexpr unsigned extended = 0x80000001;
constexpr unsigned ymm = 0x06;
constexpr unsigned zmm = 0xe6;

constexpr InstructionSet x86_sets[] = {
    {"SSE3", 1, 0, ecx, 0},
    {"SSSE3", 1, 0, ecx, 9},
    {"SSE4_1", 1, 0, ecx, 19},
    {"SSE4_2", 1, 0, ecx, 20},
    {"MOVBE", 1, 0, ecx, 22},
    {"POPCNT", 1, 0, ecx, 23},
    {"AVX", 1, 0, ecx, 28, ymm},
    {"F16C", 1, 0, ecx, 29, ymm},
    {"FMA", 1, 0, ecx, 12, ymm},
    {"AVX2", 7, 0, ebx, 5, ymm},
    {"BMI", 7, 0, ebx, 3},
    {"BMI2", 7, 0, ebx, 8},
    {"LZCNT", extended, 0, ecx, 5},
    {"SSE4A", extended, 0, ecx, 6},
    {"XOP", extended, 0, ecx, 11, ymm},
    {"FMA4", extended, 0, ecx, 16, ymm},
    {"TBM", extended, 0, ecx, 21},
    {"GFNI", 7, 0, ecx, 8},
    {"AVXVNNI", 7, 1, eax, 4, ymm},
    {"AVXVNNIINT8", 7, 1, edx, 4, ymm},
    {"AVXNECONVERT", 7, 1, edx, 5, ymm},
    {"AVX512F", 7, 0, ebx, 16, zmm},
    {"AVX512DQ", 7, 0, ebx, 17, zmm},
    {"AVX512CD", 7, 0, ebx, 28, zmm},
    {"AVX512BW", 7, 0, ebx, 30, zmm},
    {"AVX512VL", 7, 0, ebx, 31, zmm},
    {"AVX512VBMI", 7, 0, ecx, 1, zmm},
    {"AVX512VBMI2", 7, 0, ecx, 6, zmm},
    {"AVX512VNNI", 7, 0, ecx, 11, zmm},
    {"AVX512BITALG", 7, 0, ecx, 12, zmm},
    {"AVX512VPOPCNTDQ", 7, 0, ecx, 14, zmm},
    {"AVX512BF16", 7, 1, eax, 5, zmm},
    {"AVX512FP16", 7, 0, edx, 23, zmm},
    {"APX_F", 7, 1, edx, 21, 1U << 19},
};

/// A bit for each of `x86_sets`.
uint64_t present_sets() {
  const auto has_bit = [](const InstructionSet& set) {
    unsigned words[4] = {};
    __get_cpuid_count(set.leaf, set.subleaf, &words[eax], &words[ebx], &words[ecx], &words[edx]);
    return (words[set.word] >> set.bit & 1) != 0;
  };
  unsigned saved = 0;
  if (has_bit({"OSXSAVE", 1, 0, ecx, 27})) __asm__("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  uint64_t present = 0;
  for (size_t i = 0; i < std::size(x86_sets); ++i) {
    const InstructionSet& set = x86_sets[i];
    if ((saved & set.registers) == set.registers && has_bit(set)) present |= uint64_t{1} << i;
  }
  return present;
}

#endif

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
  return join(split_text(reinterpret_cast<const char*>(words), " "), " ");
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

std::string_view processor_architecture() { return "x86_64"; }

std::vector<std::string_view> instruction_sets() {
  std::vector<std::string_view> names;
  for (const InstructionSet& set : x86_sets) names.push_back(set.name);
  return names;
}

bool has_instruction_set(std::string_view name) {
  // A virtual machine takes microseconds to answer each question.
  static const uint64_t present = present_sets();
  for (size_t i = 0; i < std::size(x86_sets); ++i) {
    if (x86_sets[i].name == name) return (present >> i & 1) != 0;
  }
  return false;
}

#else

std::string processor_name() { return "host"; }

std::string processor_identity() {
  return cat(getauxval(AT_HWCAP), " ", getauxval(AT_HWCAP2), " ",
             text_of("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1"));
}

std::string_view processor_architecture() {
  static const std::string name = [] {
    utsname system{};
    uname(&system);
    return std::string(system.machine);
  }();
  return name;
}

#if defined(__aarch64__)
std::vector<std::string_view> instruction_sets() {
  return {"SVE", "SVE2", "DOTPROD", "ATOMICS", "FP16_VECTOR_ARITHMETIC"};
}

bool has_instruction_set(std::string_view name) {
  if (name == "SVE2") return (getauxval(AT_HWCAP2) & HWCAP2_SVE2) != 0;
  const unsigned long bit = name == "SVE"                      ? HWCAP_SVE
                            : name == "DOTPROD"                ? HWCAP_ASIMDDP
                            : name == "ATOMICS"                ? HWCAP_ATOMICS
                            : name == "FP16_VECTOR_ARITHMETIC" ? HWCAP_ASIMDHP
                                                               : 0;
  return (getauxval(AT_HWCAP) & bit) != 0;
}
#else
std::vector<std::string_view> instruction_sets() { return {}; }
bool has_instruction_set(std::string_view /*name*/) { return false; }
#endif

#endif

}  // namespace stratir::runtime
