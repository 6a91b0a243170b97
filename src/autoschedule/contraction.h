#pragma once
#include <optional>
#include <vector>

#include "ir/stmt.h"

namespace stratir::autoschedule {

/// A block read as `output[batch, rows, columns] += left[batch, rows, sums] * right[batch, columns, sums]`.
///
/// Left and right are not as written: `right` is the operand that has the output's last axis, unless both have it. So a
/// matrix times a vector has columns and no rows, and in a convolution over NCHW the image is on the right.
struct Contraction {
  enum class Role : uint8_t { batch, row, column, sum };

  struct Axis {
    ir::Var var;
    ir::Expr extent;
    std::optional<int64_t> size;  ///< The extent, if it is a constant.
    Role role;
    /// In an operand it shares an index with another axis, as `y` and `ry` do in `X[y * 2 + ry]`.
    bool slides = false;
    /// Above 1 for a batch axis that one operand has only as `axis // group`: a grouped convolution's channels.
    int64_t group = 1;
  };

  /// How an access moves when one axis goes up by one.
  struct Step {
    bool moves = false;
    int dimension = -1;                 ///< The last index of the access that has the axis.
    std::optional<int64_t> elements{};  ///< In memory. None if it is symbolic or irregular, as under `//`.
    bool is_regular = true;             ///< False under `//`, `%` or a load.
    /// The `n` of an operand that is stored in panels, as `W[j // n, k, j % n]` is along `j`. Otherwise 0.
    int64_t panel = 0;
  };

  struct Operand {
    ir::Expr value;     ///< Over the block's axes, with its casts, padding and scales.
    ir::Buffer buffer;  ///< Of the load in `value` that has the most axes.
    ir::Exprs indices;
    std::vector<Step> steps;  ///< One for each axis of the block.
    int contiguous = -1;      ///< The axis that steps by one element, or -1. One of extent 1 does not count.
    bool is_plain = true;     ///< A load and casts, with no padding or dequantisation written in place.
    bool is_direct = true;    ///< Each index is a constant or one axis, and no axis comes twice.
  };

  std::vector<Axis> axes;  ///< In the block's order.
  Operand left;
  Operand right;
  Operand output;    ///< Its type is that of the sum.
  ir::Expr scale{};  ///< Factors that neither operand has and that no sum axis changes, or null.
  bool starts_at_zero = false;

  /// The positions in `axes` of those that have the role.
  [[nodiscard]] std::vector<int> axes_of(Role role) const;
  /// The product of their extents, with `symbolic` in the place of each extent that is not a constant.
  [[nodiscard]] int64_t size_of(Role role, int64_t symbolic) const;
  [[nodiscard]] bool is_convolution() const;
};

/// None unless the block sums products of two operands into one output, and some spatial axis is missing from one of
/// them. So a row's sum of squares is none. The block needs no init. A producer that pads or dequantises an operand
/// may stand before the block, or be inlined into it.
[[nodiscard]] std::optional<Contraction> match_contraction(const ir::Block& block);

}  // namespace stratir::autoschedule
