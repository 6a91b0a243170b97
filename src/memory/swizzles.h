#pragma once
#include <string_view>
#include <vector>

#include "ir/fwd.h"
#include "memory/outline.h"

namespace stratir::memory {

/// Annotates an allocation with a description of each swizzled buffer in it, under that buffer's `layout_label`.
inline constexpr std::string_view layouts_key = "stratir.layouts";
[[nodiscard]] std::string layout_label(const ir::Buffer& buffer);

/// A layout that spreads a column over the banks and adds no byte. The buffer is cut into pieces and into rows, and
/// piece `p` of row `r` lies at `p ^ (r % rows)`. Accesses from two directions may need two such exchanges.
struct Swizzle {
  /// In bytes. `piece * rows` is a power of two that divides both `row` and the buffer's size.
  struct Exchange {
    int64_t piece;
    int64_t row;
    int64_t rows;
  };
  int storage;
  ir::Buffer buffer;
  std::vector<Exchange> exchanges;
};

/// A swizzle for each shared buffer of a unified kernel that has bank conflicts which one would remove. It leaves out a
/// buffer with views or strides, one whose address is passed on, and one with a vector that it could not keep whole.
[[nodiscard]] std::vector<Swizzle> choose_swizzles(const Outline& outline, const Target& target);

/// Makes each of the buffers one row, and sends every access to it through its swizzle. Barriers must be planned first,
/// since no proof sees through one.
[[nodiscard]] ir::Stmt apply_swizzles(const ir::Function& function, const ir::Stmt& kernel,
                                      const std::vector<Swizzle>& swizzles, const Target& target);

}  // namespace stratir::memory
