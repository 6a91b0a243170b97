#include <cstdio>
#include <cstdlib>

#include "ir/printer.h"
#include "ir/structural_equal.h"
#include "script/parse.h"
#include "support/error.h"

namespace {

[[noreturn]] void report(const std::string& fault) {
  std::fprintf(stderr, "%s\n", fault.c_str());
  std::abort();
}

}  // namespace

/// Any text is read or refused, with no internal error, and what is read prints as text that gives it again.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace stratir;
  std::string printed;
  try {
    const ir::Module module = script::parse_module({reinterpret_cast<const char*>(data), size});
    printed = ir::to_script(module);
    const auto difference = ir::first_difference(module, script::parse_module(printed), {.map_free_variables = true});
    if (difference) report(cat(printed, "\n", difference->describe()));
  } catch (const Error& error) {
    const bool is_limit = error.cause().find("the limit") != std::string::npos;
    if (error.cause().starts_with("internal error") || (!printed.empty() && !is_limit))
      report(cat(printed, "\n", error.what()));
  }
  return 0;
}
