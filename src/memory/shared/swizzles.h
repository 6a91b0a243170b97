#pragma once
#include <string_view>
#include <vector>

#include "ir/fwd.h"
#include "memory/outline.h"

/// A swizzle spreads a column over the banks and adds no byte. The buffer is cut into pieces and into rows, and piece
/// `p` of row `r` lies at `p ^ (r % rows)`. The planner chooses one, and it is applied last, since no proof sees
/// through it.
namespace stratir::memory {

/// These annotate an allocation with an entry for each such buffer in it, under the buffer's `layout_label`: first with
/// lists of [piece, row, rows], and once those are applied with a description.
inline constexpr std::string_view swizzles_key = "stratir.swizzles";
inline constexpr std::string_view layouts_key = "stratir.layouts";
[[nodiscard]] std::string layout_label(const ir::Buffer& buffer);

struct Swizzle {
  /// In bytes. `piece * rows` is a power of two that divides both `row` and the buffer's size.
  struct Exchange {
    int64_t piece;
    int64_t row;
    int64_t rows;
  };
  int storage;
  std::vector<Exchange> exchanges;  ///< Accesses from two directions may need two.
};

/// A swizzle for each shared buffer of a unified kernel that has bank conflicts which one would remove. It leaves out a
/// buffer with views or strides, one whose address is passed on, and one with a vector that it could not keep whole.
[[nodiscard]] std::vector<Swizzle> choose_swizzles(const Outline& outline, const Target& target);

/// Sends every access to the buffers that are annotated through their swizzles. Level: flat buffers, vectorised.
///
///     S[ramp(row * 64 + piece * 8, 1, 8)]    ->    S[ramp(row * 64 + (piece ^ row % 8) * 8, 1, 8)]
[[nodiscard]] ir::Function apply_swizzles(const ir::Function& function, const Target& target);

}  // namespace stratir::memory
