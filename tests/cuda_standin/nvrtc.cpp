// Stands in for NVRTC: it compiles CUDA source for the host. The runtime caches the result, as it does a cubin.
#include <fcntl.h>
#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "embedded.h"
#include "image.h"
#include "translate.h"

struct _nvrtcProgram {
  std::string source;
  std::string log;
  std::string image;
};

namespace {

/// The files of one compilation, in a folder that goes when this does.
class Scratch {
 public:
  Scratch() : folder_(std::string(std::getenv("TMPDIR") ? std::getenv("TMPDIR") : "/tmp") + "/standin-XXXXXX") {
    if (!mkdtemp(folder_.data())) std::perror("the stand-in for NVRTC has no folder");
  }
  ~Scratch() {
    for (const std::string& file : {source(), library(), log()}) unlink(file.c_str());
    rmdir(folder_.c_str());
  }
  [[nodiscard]] std::string source() const { return folder_ + "/kernel.cpp"; }
  [[nodiscard]] std::string library() const { return folder_ + "/kernel.so"; }
  [[nodiscard]] std::string log() const { return folder_ + "/log"; }

 private:
  std::string folder_;
};

std::string read_file(const std::string& path) {
  std::string text;
  if (FILE* file = std::fopen(path.c_str(), "rb")) {
    char chunk[1 << 14];
    while (const size_t count = std::fread(chunk, 1, sizeof chunk, file)) text.append(chunk, count);
    std::fclose(file);
  }
  return text;
}

bool compile(const std::string& text, const Scratch& files) {
  FILE* file = std::fopen(files.source().c_str(), "wb");
  if (!file) return false;
  std::fwrite(text.data(), 1, text.size(), file);
  std::fclose(file);

  const std::string source = files.source();
  const std::string library = files.library();
  const char* const words[] = {host_compiler,
                               "-std=c++17",
                               "-O0",
                               "-w",
                               "-pipe",
                               "-fPIC",
                               "-shared",
                               "-nostdlib",
                               "-fvisibility=hidden",
                               "-fno-exceptions",
                               "-fno-asynchronous-unwind-tables",
                               "-fsanitize=alignment,bounds,signed-integer-overflow,integer-divide-by-zero",
                               source.c_str(),
                               "-o",
                               library.c_str(),
                               "-lgcc",
                               nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, files.log().c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  int status = posix_spawn(&child, host_compiler, &actions, nullptr, const_cast<char* const*>(words), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status != 0) return false;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return false;
  }
  return status == 0;
}

nvrtcResult give(const std::string& text, char* out) {
  std::memcpy(out, text.data(), text.size());
  return NVRTC_SUCCESS;
}

}  // namespace

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/, int /*headers*/,
                               const char* const* /*texts*/, const char* const* /*names*/) {
  if (!program || !source) return NVRTC_ERROR_INVALID_INPUT;
  *program = new _nvrtcProgram{source, std::string(1, '\0'), ""};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  *program = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  standin::ImageHeader header;
  for (int i = 0; i < count; ++i) {
    const char* real = std::strstr(options[i], "=sm_");
    if (real) header.architecture = std::strtoul(real + 4, nullptr, 10);
  }
  const Scratch files;
  const bool is_compiled = compile(standin::translate(program->source), files);
  program->log = read_file(files.log()) + '\0';
  if (!is_compiled) return NVRTC_ERROR_COMPILATION;
  // There is no cubin for a virtual architecture.
  if (header.architecture == 0) return NVRTC_SUCCESS;
  const std::string library = read_file(files.library());
  header.bytes = library.size();
  program->image = std::string(reinterpret_cast<const char*>(&header), sizeof header) + library;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  *size = program->log.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program->image.size();
  return NVRTC_SUCCESS;
}

/// The stand-in has no PTX.
nvrtcResult nvrtcGetPTXSize(nvrtcProgram /*program*/, size_t* size) {
  *size = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram /*program*/, char* /*ptx*/) { return NVRTC_SUCCESS; }

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return give(program->log, log); }

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) { return give(program->image, cubin); }
