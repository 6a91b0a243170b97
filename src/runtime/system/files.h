#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stratir::runtime {

/// An environment variable, or an empty string if it is not set.
[[nodiscard]] std::string environment(const char* name);

/// Owns a file descriptor, which may be -1.
class File {
 public:
  explicit File(int descriptor = -1) : descriptor_(descriptor) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  explicit operator bool() const { return descriptor_ >= 0; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] std::optional<std::string> read_all() const;
  [[nodiscard]] bool write_all(std::string_view bytes) const;

 private:
  int descriptor_;
};

[[nodiscard]] std::optional<std::string> read_file(const std::string& path);
/// Refuses a path with a zero byte, at which the system would cut it short.
void require_plain_path(const std::string& path);
/// Whatever happens, the path has either its old contents or all of the new.
void replace_file(const std::string& path, std::string_view bytes);
[[nodiscard]] bool file_exists(const std::string& path);
/// The names in a folder, sorted.
[[nodiscard]] std::vector<std::string> list_folder(const std::string& path);
/// Changes when the file is replaced or rewritten: its real path, size and time.
[[nodiscard]] std::string file_identity(const std::string& path);

/// A private folder for temporary files, which goes with them when this does.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] std::string path(std::string_view name) const;
  /// Gives the file's path.
  [[nodiscard]] std::string write(std::string_view name, std::string_view bytes) const;

 private:
  std::string path_;
};

}  // namespace stratir::runtime
