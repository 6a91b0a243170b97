#include "runtime/cuda/resources.h"

#include <charconv>

#include "runtime/cuda/compiler.h"
#include "support/error.h"

namespace stratir::runtime {
namespace {

/// The number that stands before the first `words` of the text.
int64_t number_before(std::string_view text, std::string_view words) {
  const size_t end = text.find(words);
  if (end == std::string_view::npos || end == 0) throw Error(cat("NVRTC's log does not give the", words));
  int64_t number = 0;
  std::from_chars(text.data() + text.find_last_not_of("0123456789", end - 1) + 1, text.data() + end, number);
  return number;
}

}  // namespace

std::vector<CudaResources> cuda_resources(const Program& program, std::string_view arch) {
  constexpr std::string_view opening = "Compiling entry function '";
  const std::string log = assembler_log_for_cuda(program, arch);
  std::vector<CudaResources> kernels;
  for (size_t at = log.find(opening); at != std::string::npos; at = log.find(opening, at + 1)) {
    const std::string_view rest = std::string_view(log).substr(at + opening.size());
    kernels.push_back({std::string(rest.substr(0, rest.find('\''))), number_before(rest, " registers"),
                       number_before(rest, " bytes stack frame"), number_before(rest, " bytes spill stores")});
  }
  if (kernels.empty()) throw Error("NVRTC's log names no kernel");
  return kernels;
}

}  // namespace stratir::runtime
