#include "runtime/cuda/compiler.h"

#include "runtime/cuda/api.h"
#include "runtime/system/cache.h"
#include "runtime/system/files.h"
#include "runtime/system/once.h"
#include "support/error.h"

namespace stratir::runtime {
namespace {

using cuda::Nvrtc;

constexpr const char* nvrtc_variable = "STRATIR_NVRTC";

std::vector<std::string> toolkit_folders() {
  std::vector<std::string> folders;
  for (const std::string& folder :
       {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    if (!folder.empty()) folders.push_back(folder);
  }
  return folders;
}

/// The paths that exist of any of `in_wheels`, and then of any of `in_toolkit`.
std::vector<std::string> find_files(std::initializer_list<const char*> in_wheels,
                                    std::initializer_list<const char*> in_toolkit) {
  std::vector<std::string> paths;
  for (const char* relative : in_wheels) {
    for (std::string& path : find_in_packages(relative)) paths.push_back(std::move(path));
  }
  for (const std::string& folder : toolkit_folders()) {
    for (const char* relative : in_toolkit) {
      if (file_exists(cat(folder, "/", relative))) paths.push_back(cat(folder, "/", relative));
    }
  }
  return paths;
}

/// The compiler, known by its file. Opening it takes longer than a build, so a hit in the cache does without.
struct Installation {
  std::vector<std::string> libraries =
      find_files({"nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"},
                 {"lib64/libnvrtc.so.13", "lib64/libnvrtc.so.12"});
  std::vector<std::string> headers = find_files({"nvidia/cu13/include", "nvidia/cuda_runtime/include"}, {"include"});
  std::string chosen = environment(nvrtc_variable);

  [[nodiscard]] std::string identity() const {
    if (!chosen.empty()) return file_identity(chosen);
    return libraries.empty() ? "" : file_identity(libraries.front());
  }

  [[nodiscard]] Nvrtc open() const {
    std::vector<std::string> candidates = libraries;
    candidates.insert(candidates.end(), {"libnvrtc.so.13", "libnvrtc.so.12"});
    try {
      return {Library::open(nvrtc_variable, candidates, "install it with: pip install 'stratir[cuda]'")};
    } catch (const Error& error) {
      throw Error(cat("compiling CUDA needs NVRTC: ", error.cause()));
    }
  }
};

std::string run_nvrtc(const Nvrtc& nvrtc, const std::string& source, const std::vector<std::string>& options,
                      bool wants_log) {
  std::vector<const char*> words;
  for (const std::string& option : options) words.push_back(option.c_str());
  cuda::Handle unit = nullptr;
  if (nvrtc.nvrtcCreateProgram(&unit, source.c_str(), "kernel.cu", 0, nullptr, nullptr) != cuda::NVRTC_SUCCESS) {
    throw Error("NVRTC is out of memory");
  }
  const bool is_compiled =
      nvrtc.nvrtcCompileProgram(unit, static_cast<int>(words.size()), words.data()) == cuda::NVRTC_SUCCESS;
  const bool is_ptx = options.front().find("=compute_") != std::string::npos;
  size_t size = 0;
  const bool gives_code = is_compiled && !wants_log;
  (!gives_code ? nvrtc.nvrtcGetProgramLogSize : is_ptx ? nvrtc.nvrtcGetPTXSize : nvrtc.nvrtcGetCUBINSize)(unit, &size);
  std::string output(size, '\0');
  (!gives_code ? nvrtc.nvrtcGetProgramLog : is_ptx ? nvrtc.nvrtcGetPTX : nvrtc.nvrtcGetCUBIN)(unit, output.data());
  nvrtc.nvrtcDestroyProgram(&unit);
  if (is_compiled) return output;
  const bool lacks_header = output.find("open source file") != std::string::npos;
  throw Error(cat("NVRTC failed with ", options.front(), ":\n", output.c_str()))
      .help(lacks_header ? "install CUDA's headers with: pip install 'stratir[cuda]'" : "");
}

const Installation& found_installation() {
  static Once<Installation> found;
  return found.get([] { return Installation(); });
}

const Nvrtc& opened_nvrtc() {
  static Once<Nvrtc> opened;
  return opened.get([] { return found_installation().open(); });
}

bool has_nvrtc() {
  if (!found_installation().identity().empty()) return true;
  try {
    opened_nvrtc();
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::string cached_nvrtc(const Program& program, std::string_view arch, bool wants_log) {
  const Installation& installation = found_installation();
  std::vector<std::string> options{cat("--gpu-architecture=", arch)};
  options.insert(options.end(), program.compiler_options.begin(), program.compiler_options.end());
  for (const std::string& folder : installation.headers) options.push_back("-I" + folder);
  if (wants_log) options.emplace_back("--ptxas-options=-v");

  const auto compile = [&] { return run_nvrtc(opened_nvrtc(), program.source, options, wants_log); };
  const std::string identity = installation.identity();
  if (identity.empty()) return compile();
  std::vector<std::string> key{"cuda", identity, program.source};
  key.insert(key.end(), options.begin(), options.end());
  return cached(key, compile);
}

}  // namespace

std::string compile_for_cuda(const Program& program, std::string_view arch) {
  return cached_nvrtc(program, arch, false);
}

std::string assembler_log_for_cuda(const Program& program, std::string_view arch) {
  return cached_nvrtc(program, arch, true);
}

std::vector<Image> images_for_cuda(const Program& program, std::string_view arch) {
  std::vector<Image> images;
  if (!has_nvrtc()) return images;
  for (const std::string& machine : {std::string(arch), cat("compute", arch.substr(arch.find('_')))}) {
    std::string bytes = compile_for_cuda(program, machine);
    if (!bytes.empty()) images.push_back({machine, std::move(bytes)});
  }
  return images;
}

}  // namespace stratir::runtime
