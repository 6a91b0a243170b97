#include "runtime/system/library.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <atomic>

#include "runtime/system/files.h"
#include "support/error.h"

namespace stratir::runtime {
namespace {

std::vector<std::string> package_folders;

void* try_to_open(const std::string& path) { return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL); }

/// The loader takes a path that it has seen for the library that it saw there, and descriptors are reused.
/// So each path spells a new number, in steps that lead nowhere.
std::string fresh_path(const File& file) {
  static std::atomic<uint64_t> count{0};
  std::string path = "/proc/self/fd";
  for (uint64_t bits = ++count; bits != 0; bits /= 2) path += bits % 2 != 0 ? "/." : "//.";
  return cat(path, "/", file.descriptor());
}

}  // namespace

Library Library::open(const char* variable, const std::vector<std::string>& candidates, std::string_view remedy) {
  if (const std::string chosen = environment(variable); !chosen.empty()) {
    if (void* handle = try_to_open(chosen)) return {handle, chosen};
    throw Error(cat(variable, " names a library that cannot be opened (", dlerror(), ")"));
  }
  std::string reason;
  for (const std::string& candidate : candidates) {
    if (void* handle = try_to_open(candidate)) return {handle, candidate};
    if (reason.empty()) reason = dlerror();
  }
  throw Error(cat("its library cannot be opened (", reason, "); ", remedy));
}

std::optional<Library> Library::of_process_with(const char* symbol) {
  void* const process = dlopen(nullptr, RTLD_NOW);
  if (!dlsym(process, symbol)) return std::nullopt;
  return Library(process, "this process");
}

Library Library::from_bytes(std::string_view bytes) {
  const File file(memfd_create("stratir", MFD_CLOEXEC));
  void* handle = file && file.write_all(bytes) ? try_to_open(fresh_path(file)) : nullptr;
  // A sandbox may lack /proc, or forbid running code from such a file.
  if (!handle) handle = try_to_open(ScratchFolder().write("kernel.so", bytes));
  if (handle) return {handle, "the compiled code"};
  const std::string_view reason = dlerror();
  constexpr std::string_view undefined = "undefined symbol: ";
  const size_t at = reason.find(undefined);
  if (at == std::string_view::npos) throw Error(cat("the compiled code cannot be loaded: ", reason));
  throw Error(cat("the program calls the external function '", reason.substr(at + undefined.size()),
                  "', which this process does not have"))
      .help("load its library first, as with ctypes.CDLL(path, ctypes.RTLD_GLOBAL)");
}

void Library::close() { dlclose(handle_); }

void* Library::find(const char* symbol) const {
  if (void* address = dlsym(handle_, symbol)) return address;
  throw Error(cat(name_, " has no ", symbol, ", so it may be too old"));
}

void set_package_folders(std::vector<std::string> folders) { package_folders = std::move(folders); }

std::vector<std::string> find_in_packages(std::string_view relative) {
  std::vector<std::string> paths;
  for (const std::string& folder : package_folders) {
    std::string path = cat(folder, "/", relative);
    if (file_exists(path)) paths.push_back(std::move(path));
  }
  return paths;
}

}  // namespace stratir::runtime
