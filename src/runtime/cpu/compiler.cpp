#include "runtime/cpu/compiler.h"

#include "runtime/cpu/processor.h"
#include "runtime/system/cache.h"
#include "runtime/system/files.h"
#include "runtime/system/process.h"
#include "support/error.h"

namespace stratir::runtime {
namespace {

constexpr size_t longest_shown_log = 2000;

std::string find_compiler() {
  const std::string chosen = environment("STRATIR_CC");
  for (const std::string& name :
       chosen.empty() ? std::vector<std::string>{"gcc", "cc", "clang"} : std::vector{chosen}) {
    std::string path = find_program(name);
    if (!path.empty()) return path;
  }
  throw Error(cat("building for the CPU needs a C compiler, and ",
                  chosen.empty() ? "there is no gcc, cc or clang on PATH"
                                 : cat("STRATIR_CC names ", quote(chosen), ", which is no program")))
      .help("install gcc, as with 'apt-get install gcc', or set STRATIR_CC to a compiler's path");
}

/// Only the compiler knows which instructions its options stand for, so it is made to say.
std::string missing_instructions_definition() {
  std::string text =
      cat("\n__attribute__((visibility(\"default\"))) const char ", missing_instructions_symbol, "[] = \"\"\n");
  for (const std::string_view macro : missing_instruction_sets()) {
    append(text, "#ifdef ", macro, "\n\" ", macro.substr(2, macro.size() - 4), "\"\n#endif\n");
  }
  return text + ";\n";
}

std::string run_compiler(const std::string& compiler, const std::string& text, const Program& program) {
  const ScratchFolder folder;
  const std::string source = folder.write("kernel.c", text);
  const std::string output = folder.path("kernel.so");
  const std::string log = folder.path("log");
  std::vector<std::string> words{compiler};
  words.insert(words.end(), program.compiler_options.begin(), program.compiler_options.end());
  words.insert(words.end(), {source, "-o", output, "-lm", "-lgcc"});
  if (run_program(words, log)) {
    if (std::optional<std::string> library = read_file(output)) return *std::move(library);
  }
  throw Error(cat("the C compiler ", compiler, " failed with the options ", join(program.compiler_options, " "), ":\n",
                  read_file(log).value_or("").substr(0, longest_shown_log)));
}

}  // namespace

std::string compile_for_cpu(const Program& program) {
  const std::string compiler = find_compiler();
  const std::string text = program.source + missing_instructions_definition();
  std::vector<std::string> key{"cpu", file_identity(compiler), processor_identity(), text};
  key.insert(key.end(), program.compiler_options.begin(), program.compiler_options.end());
  return cached(key, [&] { return run_compiler(compiler, text, program); });
}

}  // namespace stratir::runtime
