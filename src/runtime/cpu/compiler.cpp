#include "runtime/cpu/compiler.h"

#include "runtime/cpu/processor.h"
#include "runtime/system/cache.h"
#include "runtime/system/files.h"
#include "runtime/system/process.h"
#include "support/error.h"

namespace stratir::runtime {
namespace {

constexpr size_t longest_shown_log = 2000;
constexpr std::string_view note_heading = "Stratir compiled this for:";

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
std::string instructions_note() {
  std::string text =
      cat("\n__attribute__((visibility(\"default\"))) const char stratir_instructions[] = \"", note_heading, "\"\n");
  for (const std::string_view name : instruction_sets()) {
    append(text, "#if defined(__", name, "__) || defined(__ARM_FEATURE_", name, ")\n\" ", name, "\"\n#endif\n");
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

Image image_for_cpu(const Program& program) {
  if (!program.images.empty()) return program.images.front();
  const std::string compiler = find_compiler();
  const std::string text = program.source + instructions_note();
  std::vector<std::string> key{"cpu", file_identity(compiler), processor_identity(), text};
  key.insert(key.end(), program.compiler_options.begin(), program.compiler_options.end());
  std::string library = cached(key, [&] { return run_compiler(compiler, text, program); });
  const size_t note = library.find(note_heading);
  if (note == std::string::npos) throw Error(cat("the C compiler ", compiler, " gave no shared library"));
  return {cat(processor_architecture(), library.c_str() + note + note_heading.size()), std::move(library)};
}

std::string misfit_with_cpu(const Image& image) {
  const std::string architecture = image.machine.substr(0, image.machine.find(' '));
  if (architecture != processor_architecture()) {
    return cat("built for the architecture ", architecture, ", and this CPU's is ", processor_architecture());
  }
  std::vector<std::string> missing = split_text(std::string_view(image.machine).substr(architecture.size()), " ");
  std::erase_if(missing, has_instruction_set);
  return missing.empty() ? "" : cat("built for instructions that this CPU lacks: ", join(missing, " "));
}

}  // namespace stratir::runtime
