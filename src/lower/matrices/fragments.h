#pragma once
#include <unordered_map>

#include "ir/matrix.h"
#include "lower/matrices/places.h"

namespace stratir::lower {

/// A `wmma` fragment is a grid of the tiles of one `warp_mma`, and a thread holds its lanes of one tile after
/// another's.
struct FragmentLayout {
  ir::MmaShape whole;
  ir::MmaShape tile;
  ir::MatrixOperand operand;  ///< Of the tiles.
  DType dtype;
  bool is_swapped;  ///< It has fewer rows than a tile, so the product is computed transposed.

  [[nodiscard]] int lanes() const { return whole.lanes(operand); }
  /// The first lane of a tile.
  [[nodiscard]] int start_of(int row, int column) const;
  /// In the matrix that the user means.
  [[nodiscard]] ir::MatrixPlace place(int thread, int lane) const;
};

/// Gives each `wmma` buffer that TVM's calls use a local buffer, and writes the calls over those.
class Fragments {
 public:
  explicit Fragments(const ir::Function& function);

  /// Null for a buffer that no call uses.
  [[nodiscard]] ir::Buffer registers_of(const ir::Var& data) const;
  /// What the thread at `lane` of its warp does for a call of one of the four `wmma` intrinsics.
  [[nodiscard]] ir::Stmt lower(const ir::Expr& call, const ir::Expr& lane, PointerTable& pointers) const;

 private:
  struct Home {
    ir::Buffer declared;
    std::optional<ir::MmaShape> shape{};
    bool is_numbered = false;
    std::vector<int64_t> steps{};  ///< For each axis, what the corners are multiples of. Empty if it is numbered.
    FragmentLayout layout{};
    ir::Buffer registers{};
  };
  struct Fragment {
    FragmentLayout layout;
    ElementPlace first;
  };

  void note(const ir::Expr& data, std::optional<ir::MmaShape> shape, const Span& span);
  static void settle(Home& home);
  [[nodiscard]] Fragment find(const ir::Expr& data, const ir::Expr& index) const;
  [[nodiscard]] ir::Stmt multiply(const ir::Exprs& args, const Span& span) const;

  std::unordered_map<ir::Var, Home> homes_;
};

}  // namespace stratir::lower
