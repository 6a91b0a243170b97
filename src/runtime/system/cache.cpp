#include "runtime/system/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>

#include "runtime/system/files.h"
#include "runtime/system/sha256.h"
#include "support/text.h"

namespace stratir::runtime {
namespace {

constexpr int64_t most_bytes = int64_t{1} << 30;

std::string root_path() {
  if (std::string chosen = environment("STRATIR_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const std::string caches = environment("XDG_CACHE_HOME"); !caches.empty()) return caches + "/stratir";
  const std::string home = environment("HOME");
  return home.empty() ? home : home + "/.cache/stratir";
}

bool is_private(const File& file, mode_t type) {
  struct stat facts{};
  return fstat(file.descriptor(), &facts) == 0 && (facts.st_mode & S_IFMT) == type && facts.st_uid == geteuid() &&
         (facts.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

int open_folder(const std::string& path) {
  const auto try_to_open = [&] { return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC); };
  if (const int folder = try_to_open(); folder >= 0) return folder;
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), 0700);
  }
  return try_to_open();
}

/// One user's entries. Each is a file of its contents and then their checksum. All access goes through the open
/// folder, so that nobody can put another in its place once it is checked.
class Shelf {
 public:
  explicit Shelf(const std::string& root)
      : path_(cat(root, "/code-", geteuid())), folder_(root.empty() ? -1 : open_folder(path_)) {}

  [[nodiscard]] bool is_usable() const { return is_private(folder_, S_IFDIR); }

  [[nodiscard]] std::optional<std::string> find(const std::string& name) const {
    const File file(openat(folder_.descriptor(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    std::optional<std::string> bytes = is_private(file, S_IFREG) ? file.read_all() : std::nullopt;
    if (!bytes || bytes->size() < sha256_digits) return std::nullopt;
    const std::string stored = bytes->substr(bytes->size() - sha256_digits);
    bytes->resize(bytes->size() - sha256_digits);
    if (stored != checksum(name, *bytes)) return std::nullopt;
    futimens(file.descriptor(), nullptr);
    return bytes;
  }

  void store(const std::string& name, const std::string& bytes) const {
    static std::atomic<unsigned> drafts{0};
    const int folder = folder_.descriptor();
    const std::string draft = cat(name, ".", getpid(), ".", drafts++);
    const File file(openat(folder, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) return;
    if (!file.write_all(bytes + checksum(name, bytes)) || renameat(folder, draft.c_str(), folder, name.c_str()) != 0) {
      unlinkat(folder, draft.c_str(), 0);
    }
    // Names are evenly spread, so this is one store in 256.
    if (name.starts_with("00")) evict();
  }

 private:
  static std::string checksum(const std::string& name, const std::string& bytes) { return sha256(name + bytes); }

  /// Removes the entries that were used longest ago, until the rest fit.
  void evict() const {
    struct Entry {
      std::string name;
      struct stat facts{};
    };
    std::vector<Entry> entries;
    for (std::string& name : list_folder(path_)) {
      Entry entry{std::move(name)};
      if (fstatat(folder_.descriptor(), entry.name.c_str(), &entry.facts, AT_SYMLINK_NOFOLLOW) == 0) {
        entries.push_back(std::move(entry));
      }
    }
    std::sort(entries.begin(), entries.end(),
              [](const Entry& a, const Entry& b) { return a.facts.st_mtime > b.facts.st_mtime; });
    int64_t bytes = 0;
    for (const Entry& entry : entries) {
      bytes += entry.facts.st_size;
      if (bytes > most_bytes) unlinkat(folder_.descriptor(), entry.name.c_str(), 0);
    }
  }

  std::string path_;
  File folder_;
};

}  // namespace

std::string cached(const std::vector<std::string>& key, FunctionRef<std::string()> make) {
  const Shelf shelf(root_path());
  if (!shelf.is_usable()) return make();
  std::string joined;
  for (const std::string& part : key) append(joined, part.size(), ":", part);
  const std::string name = sha256(joined);
  if (std::optional<std::string> found = shelf.find(name)) return *std::move(found);
  std::string made = make();
  shelf.store(name, made);
  return made;
}

}  // namespace stratir::runtime
