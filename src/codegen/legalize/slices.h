#pragma once
#include <unordered_map>

#include "ir/expr.h"

namespace stratir::codegen {

/// `count` lanes of a vector, from `first` on.
struct Lanes {
  int first;
  int count;
};

/// Covers `lanes` with powers of two, from `widest` down.
[[nodiscard]] std::vector<Lanes> partition(int lanes, int widest);
/// Some lanes of `vectors` laid end to end.
[[nodiscard]] ir::Expr shuffle_range(ir::Exprs vectors, Lanes lanes);
/// The first element of a contiguous index, or null.
[[nodiscard]] ir::Expr contiguous_base(const ir::Expr& index);
/// The contiguous indices of one length that `index` is, end to end. None if it is anything else.
[[nodiscard]] ir::Exprs contiguous_runs(const ir::Expr& index);
/// Whether the elements at a vector index lie so close that whole vectors and shuffles fetch them.
[[nodiscard]] bool has_short_stride(const ir::Expr& index);
/// Whether `expr` is an `if_then_else`, `and` or `or` with a side that must not run in every case.
[[nodiscard]] bool guards_memory(const ir::Expr& expr);

/// Writes some lanes of a vector expression as an expression that computes no others. In the result every vector load
/// is contiguous, no scalar load has a predicate, and no operator is lazy lane by lane.
class Slicer {
 public:
  /// From here on the lanes of `var` are those of `pieces`, laid end to end.
  void define(const ir::Var& var, ir::Exprs pieces) { pieces_[var] = std::move(pieces); }

  [[nodiscard]] ir::Expr slice(const ir::Expr& vector, Lanes lanes);
  /// As `slice`, with each lane computed as a scalar.
  [[nodiscard]] ir::Expr lane_by_lane(const ir::Expr& vector, Lanes lanes);
  /// The scalar with every vector inside it sliced.
  [[nodiscard]] ir::Expr scalar(const ir::Expr& value);

 private:
  ir::Expr slice_call(const ir::Expr& vector, Lanes lanes);
  ir::Expr slice_load(const ir::Expr& vector, Lanes lanes);
  ir::Expr slice_guarded(const ir::Expr& vector, Lanes lanes);
  ir::Expr slice_shuffle(const ir::Expr& vector, Lanes lanes);
  ir::Expr regroup_bits(const ir::Expr& source, DType element, int lane);

  std::unordered_map<ir::Var, ir::Exprs> pieces_;
};

}  // namespace stratir::codegen
