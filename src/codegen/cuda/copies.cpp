#include "codegen/cuda/copies.h"

#include "support/text.h"

namespace stratir::codegen {

DeviceFunction copy_function(int bytes, bool zero_fills) {
  const std::string name = cat("sr_copy_", bytes, zero_fills ? "_or_zero" : "");
  // Only a copy of 16 bytes can pass the L1 cache by.
  return {name, cat("static __device__ void ", name, "(void* to, const void* from", zero_fills ? ", bool wanted" : "",
                    ") {\n  const unsigned place = __cvta_generic_to_shared(to);\n  asm volatile(\"cp.async.",
                    bytes == 16 ? "cg" : "ca", ".shared.global [%0], [%1], ", bytes, zero_fills ? ", %2" : "",
                    ";\" :: \"r\"(place), \"l\"(from)", zero_fills ? cat(", \"r\"(wanted ? ", bytes, " : 0)") : "",
                    " : \"memory\");\n}")};
}

DeviceFunction commit_function() {
  return {"sr_commit_copies", R"(static __device__ void sr_commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
})"};
}

DeviceFunction wait_function() {
  return {"sr_wait_for_copies", R"(template <int groups_left>
static __device__ void sr_wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" :: "n"(groups_left) : "memory");
})"};
}

DeviceFunction variable_wait_function() {
  return {"sr_wait_for_copies", R"(template <int most = 7>
static __device__ void sr_wait_for_copies(int groups_left) {  // the instruction takes a constant
  if (most == 0 || groups_left >= most) return sr_wait_for_copies<most>();
  sr_wait_for_copies<(most > 0 ? most - 1 : 0)>(groups_left);
})"};
}

}  // namespace stratir::codegen
