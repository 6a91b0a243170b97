#pragma once
#include <cstddef>
#include <cstdint>

/// Each thread has a stack of workspace. Its blocks are kept, so that a call in a loop allocates nothing.
namespace stratir::runtime {

/// Memory for `std::free`, or null if there is not enough or `bytes` is negative.
[[nodiscard]] void* allocate_aligned(int64_t bytes) noexcept;

[[nodiscard]] void* allocate_workspace(int64_t bytes) noexcept;
/// Also releases all that the thread allocated after `memory`.
void release_workspace(void* memory) noexcept;
/// Gives released blocks back to the system, as far as the thread keeps too many bytes.
void trim_workspace() noexcept;

/// Releases whatever the thread allocates while this lasts. It then trims.
class WorkspaceScope {
 public:
  WorkspaceScope() noexcept;
  WorkspaceScope(const WorkspaceScope&) = delete;
  WorkspaceScope& operator=(const WorkspaceScope&) = delete;
  ~WorkspaceScope();

 private:
  size_t depth_;
};

}  // namespace stratir::runtime
