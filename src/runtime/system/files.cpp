#include "runtime/system/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "support/error.h"

namespace stratir::runtime {
namespace {

[[noreturn]] void fail_to_write(std::string_view path) {
  throw Error(cat("cannot write the temporary file ", path, ": ", std::strerror(errno)))
      .help("set TMPDIR to a writable folder with free space");
}

void remove_tree(const std::string& path) {
  // This removes a link itself, so none is followed.
  if (unlink(path.c_str()) == 0) return;
  for (const std::string& name : list_folder(path)) remove_tree(cat(path, "/", name));
  rmdir(path.c_str());
}

}  // namespace

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::optional<std::string> File::read_all() const {
  std::string bytes;
  char chunk[1 << 14];
  while (true) {
    const ssize_t count = read(descriptor_, chunk, sizeof chunk);
    if (count == 0) return bytes;
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) bytes.append(chunk, count);
  }
}

bool File::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

std::optional<std::string> read_file(const std::string& path) {
  return File(open(path.c_str(), O_RDONLY | O_CLOEXEC)).read_all();
}

void require_plain_path(const std::string& path) {
  if (path.find('\0') != std::string::npos) throw Error(cat("the path ", quote(path), " holds a zero byte"));
}

void replace_file(const std::string& path, std::string_view bytes) {
  static std::atomic<unsigned> drafts{0};
  require_plain_path(path);
  const auto failure = [&] { return cat("cannot write '", path, "': ", std::strerror(errno)); };
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    // A pipe or a device has no contents to lose, and must not be replaced.
    const File file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file || !file.write_all(bytes)) throw Error(failure());
    return;
  }
  char real[PATH_MAX];
  const std::string place = realpath(path.c_str(), real) ? real : path;
  std::string draft;
  int descriptor = -1;
  do {
    draft = cat(place.substr(0, place.rfind('/') + 1), ".stratir-", getpid(), "-", drafts++);
    descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor < 0 && errno == EEXIST);
  const File file(descriptor);
  if (!file) throw Error(failure());
  if (exists) fchmod(descriptor, old.st_mode & ACCESSPERMS);
  if (file.write_all(bytes) && fsync(descriptor) == 0 && rename(draft.c_str(), place.c_str()) == 0) return;
  const std::string message = failure();
  unlink(draft.c_str());
  throw Error(message);
}

bool file_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  DIR* folder = opendir(path.c_str());
  if (!folder) return names;
  while (const dirent* entry = readdir(folder)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  closedir(folder);
  std::sort(names.begin(), names.end());
  return names;
}

std::string file_identity(const std::string& path) {
  char real[PATH_MAX];
  struct stat facts{};
  if (!realpath(path.c_str(), real) || stat(real, &facts) != 0) return path;
  return cat(std::string_view(real), " ", facts.st_size, " ", facts.st_mtim.tv_sec, ".", facts.st_mtim.tv_nsec);
}

ScratchFolder::ScratchFolder() {
  for (const std::string& parent : {environment("TMPDIR"), std::string("/tmp")}) {
    path_ = parent + "/stratir-XXXXXX";
    if (!parent.empty() && mkdtemp(path_.data())) return;
  }
  fail_to_write(path_);
}

ScratchFolder::~ScratchFolder() { remove_tree(path_); }

std::string ScratchFolder::path(std::string_view name) const { return cat(path_, "/", name); }

std::string ScratchFolder::write(std::string_view name, std::string_view bytes) const {
  std::string written = path(name);
  const File file(open(written.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || !file.write_all(bytes)) fail_to_write(written);
  return written;
}

}  // namespace stratir::runtime
