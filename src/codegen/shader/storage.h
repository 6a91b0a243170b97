#pragma once
#include <climits>
#include <unordered_map>
#include <vector>

#include "codegen/shader/held_values.h"

namespace stratir::codegen {

/// One variable of a shader, and the ways in which the program looks at it. It is an array of cells, or of vectors of
/// `group` cells. The buffer of the second kind has two axes, and a ramp over the last stands for a whole vector.
struct Storage {
  std::vector<DType> accessed;
  bool has_atomics = false;
  int narrowest_store = INT_MAX;  ///< In bits, as the next two.
  int narrowest_access = INT_MAX;
  int widest_vector = 0;

  ir::Buffer array;
  int cell_bits = 32;  ///< How many of the program's bits one cell holds.
  int group = 1;

  /// Neighbours in a word may belong to different threads.
  [[nodiscard]] bool is_atomic() const { return has_atomics || narrowest_store < cell_bits; }
  /// Chooses the cells and makes `array`, for the buffer that owns the memory.
  void lay_out(const ir::Buffer& root, const HeldValues& held);
  /// The indices of one cell in `array`.
  [[nodiscard]] ir::Exprs cell_at(const ir::Expr& index) const;
  /// The indices of the vector whose first cell is `index`, or of a later one.
  [[nodiscard]] ir::Exprs vector_at(const ir::Expr& index, int later) const;
};

/// By the `data` of the buffers.
[[nodiscard]] std::unordered_map<ir::Var, Storage> survey_storage(const ir::Stmt& body);

}  // namespace stratir::codegen
