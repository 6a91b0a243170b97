#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "ir/expr.h"

/// Reads the plan back from a planned kernel, so it also serves a build that resumes at the kernels level.
/// `kernel` is one of `ir::find_kernels`. Sizes are int64 literals, or expressions over variables of the host.
namespace stratir::memory {

struct SharedBytes {
  int64_t static_bytes = 0;
  ir::Expr dynamic_bytes;  ///< What the launch asks for. Zero without a dynamic arena.
};

[[nodiscard]] SharedBytes shared_bytes_of(const ir::Stmt& kernel, const Target& target);

struct KernelMemory {
  struct Buffer {
    std::string name;
    DType dtype;
    ir::Scope scope;
    ir::Expr offset;  ///< In bytes. Where a kernel has several arenas, they count as laid end to end.
    ir::Expr bytes;
    int first_step;  ///< The lifetime, both ends included, in the kernel's linear order of statements.
    int last_step;
    Span declared;
    Span first_use;
    Span last_use;
    std::string layout;  ///< In words. Empty where the elements lie as they were declared.
  };
  struct Barrier {
    std::string reason;  ///< Empty for the author's own.
    int step;
    Span span;
    Span earlier;  ///< The two accesses that need it.
    Span later;
  };
  ir::Expr shared_bytes;  ///< Static and dynamic together.
  ir::Expr lower_bound;   ///< The most bytes that are live at once.
  std::vector<Buffer> buffers;
  std::vector<Barrier> barriers;
};

/// Costs more than `shared_bytes_of`, so a build leaves it until somebody asks.
[[nodiscard]] KernelMemory describe_memory(const ir::Stmt& kernel, const Target& target);

}  // namespace stratir::memory
