#pragma once
#include <unordered_map>

#include "arith/interval.h"
#include "ir/function.h"

namespace stratir::codegen {

/// What an integer is computed from, and the interval that it lies in. Conditions are not used, so whatever follows
/// from these facts stays true when a term is moved out of a branch.
class ValueRanges {
 public:
  enum class Source : uint8_t {
    constants,  ///< Literals, and loops with constant bounds.
    sizes,      ///< Also scalars that are known at launch. Arithmetic on these is exact.
    data,
  };
  struct Facts {
    arith::Interval range;  ///< Of all lanes, as the expression's own type holds them.
    Source source = Source::data;
    bool wraps = false;  ///< Some step may overflow its type.

    /// Whether it has the same value in any type that is wide enough.
    [[nodiscard]] bool counts() const { return source != Source::data && !wraps; }
  };

  struct Options {
    /// Each int64 parameter is taken for a size, and not only those in shapes, bounds and divided indices.
    bool int64_scalars_count;
    /// An int32 loop whose bounds come from data counts, over the whole range of its type.
    bool data_loops_count;
  };
  explicit ValueRanges(const ir::Function& function, Options options = {false, true});

  [[nodiscard]] Facts of(const ir::Expr& expr);
  /// An int64 expression over the parameters that is at least the absolute value. `expr` must not come from data.
  [[nodiscard]] ir::Expr magnitude(const ir::Expr& expr);

 private:
  void add_size(const ir::Var& var, arith::Interval range);
  void add_loop(const ir::For& loop, bool data_counts);
  Facts compute(const ir::Expr& expr);
  ir::Expr magnitude_of_binary(const ir::Binary& binary);

  struct Entry {
    ir::Expr held;  ///< Keeps the node's address from being used again.
    Facts facts;
  };
  std::unordered_map<const ir::ExprNode*, Entry> known_;
  std::unordered_map<ir::Var, ir::Expr> limits_;  ///< For a variable, an expression that is no smaller in size.
};

[[nodiscard]] constexpr bool is_ring_operator(ir::BinaryOp op) { return op <= ir::BinaryOp::mul; }

}  // namespace stratir::codegen
