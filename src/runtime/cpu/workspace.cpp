#include "runtime/cpu/workspace.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "runtime/kernel_abi.h"

namespace stratir::runtime {
namespace {

constexpr int64_t most_kept_bytes = int64_t{1} << 28;
constexpr int64_t huge_page_bytes = int64_t{2} << 20;

struct Block {
  void* memory = nullptr;
  int64_t bytes = -1;
};

struct Stack {
  std::vector<Block> blocks;
  int64_t bytes = 0;

  ~Stack() {
    for (const Block& block : blocks) std::free(block.memory);
  }

  void empty(Block& block) {
    std::free(block.memory);
    bytes -= std::max<int64_t>(block.bytes, 0);
    block = {};
  }
};

thread_local Stack stack;
/// Apart from the stack, so that reading them needs no constructor.
thread_local size_t depth = 0;
thread_local bool has_excess = false;

}  // namespace

void* allocate_aligned(int64_t bytes) noexcept {
  void* memory = nullptr;
  // Large arrays stream faster from huge pages, which many systems give only on request.
  const bool is_large = bytes >= huge_page_bytes;
  const size_t alignment = is_large ? huge_page_bytes : workspace_alignment;
  if (bytes < 0 || posix_memalign(&memory, alignment, std::max<int64_t>(bytes, 1)) != 0) return nullptr;
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

void* allocate_workspace(int64_t bytes) noexcept {
  if (bytes < 0) return nullptr;
  if (depth == stack.blocks.size()) stack.blocks.emplace_back();
  Block& block = stack.blocks[depth];
  if (block.bytes < bytes) {
    stack.empty(block);
    block.memory = allocate_aligned(bytes);
    if (!block.memory) return nullptr;
    block.bytes = bytes;
    stack.bytes += bytes;
    has_excess = stack.bytes > most_kept_bytes;
  }
  ++depth;
  return block.memory;
}

void release_workspace(void* memory) noexcept {
  while (depth > 0 && stack.blocks[--depth].memory != memory) {
  }
}

// Apart from `release_workspace`, so that a kernel's loop does not get its memory from the system in each trip.
void trim_workspace() noexcept {
  if (!has_excess) return;
  for (size_t i = stack.blocks.size(); i > depth && stack.bytes > most_kept_bytes; --i)
    stack.empty(stack.blocks[i - 1]);
  has_excess = stack.bytes > most_kept_bytes;
}

WorkspaceScope::WorkspaceScope() noexcept : depth_(depth) {}

WorkspaceScope::~WorkspaceScope() {
  depth = depth_;
  trim_workspace();
}

}  // namespace stratir::runtime
