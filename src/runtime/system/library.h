#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stratir::runtime {

/// A shared library. It stays open until `close`, which is never right for a driver.
class Library {
 public:
  /// Opens the path in the environment variable `variable` if that is set, or else the first of `candidates` that can
  /// be opened. If none can, the `Error` ends with `remedy`.
  [[nodiscard]] static Library open(const char* variable, const std::vector<std::string>& candidates,
                                    std::string_view remedy);
  /// All that the process has loaded for everyone's use, if `symbol` is among it.
  [[nodiscard]] static std::optional<Library> of_process_with(const char* symbol);
  /// Opens a library from its bytes. Nothing that later happens to a file can harm it.
  [[nodiscard]] static Library from_bytes(std::string_view bytes);
  void close();

  /// A missing symbol is an `Error`.
  [[nodiscard]] void* find(const char* symbol) const;

 private:
  Library(void* handle, std::string name) : handle_(handle), name_(std::move(name)) {}

  void* handle_;
  std::string name_;
};

/// Declares a member that points to a function of the `library` which the struct holds before it.
#define STRATIR_IMPORT(Result, name, ...) \
  Result (*const name)(__VA_ARGS__) = reinterpret_cast<Result (*)(__VA_ARGS__)>(library.find(#name))

/// Says where Python's packages lie, since some drivers come as wheels. Call it before any driver is opened.
void set_package_folders(std::vector<std::string> folders);
/// The paths that exist of `relative` under those folders.
[[nodiscard]] std::vector<std::string> find_in_packages(std::string_view relative);

}  // namespace stratir::runtime
