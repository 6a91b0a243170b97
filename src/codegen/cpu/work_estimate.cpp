#include "codegen/cpu/work_estimate.h"

#include <unordered_set>

#include "codegen/legalize/approximations.h"
#include "codegen/memory_use.h"
#include "ir/build.h"
#include "ir/loop_hints.h"
#include "ir/rewrite.h"

namespace stratir::codegen {

using namespace ir;

namespace {

/// About 8 microseconds.
constexpr double least_parallel_instructions = 50'000;
constexpr int instructions_of_an_access = 3;
constexpr int instructions_of_a_library_call = 40;

class WorkEstimator {
 public:
  /// A float32. An inner loop whose extent varies counts as it is in the middle trip of the loops around it.
  Expr of_loop(const For& loop) {
    const Expr first = outside(loop.min), trips = outside(loop.extent);
    if (is_unknown_) return real(0);
    is_symbolic_ |= !as_integer(trips);
    values_[loop.var] = first + apply(BinaryOp::shift_right, trips - 1, 1);
    double straight = 1;
    Expr loops = real(0);
    add(loop.body, straight, loops);
    // The extent of a loop over a ragged edge may be negative, which must not cancel the work of others.
    return cast(dtypes::f32, max(trips, 0)) * (loops + real(straight));
  }

  [[nodiscard]] bool is_useful() const { return is_symbolic_ && !is_unknown_; }

 private:
  [[nodiscard]] bool is_known(const Expr& value) const {
    return !value.reads_memory() &&
           !any_expr(value, [&](const Expr& part) { return unknown_.contains(part.as_var()); });
  }

  Expr outside(const Expr& value) {
    is_unknown_ |= !is_known(value);
    return substitute(value, values_);
  }

  void add(const Stmt& stmt, double& straight, Expr& loops) {
    if (const auto* loop = stmt.as<For>()) {
      loops = loops + of_loop(*loop);
      return;
    }
    // The other side is mostly the ragged edge of a tile.
    if (const auto* branch = stmt.as<If>()) return add(branch->then_body, straight, loops);
    is_unknown_ |= stmt.as<While>() != nullptr;
    if (stmt.as<Store>()) straight += instructions_of_an_access;
    if (const auto* let = stmt.as<Let>()) {
      if (let->var.dtype().is_integer() && !let->var.dtype().is_vector() && is_known(let->value)) {
        values_[let->var] = substitute(let->value, values_);
      } else {
        unknown_.insert(let->var);
      }
    }
    for_each_child(
        stmt, [&](const Expr& child) { straight += instructions_in(child); },
        [&](const Stmt& child) { add(child, straight, loops); });
  }

  double instructions_in(const Expr& expr) {
    if (const auto* read = expr.as<Load>()) return read->buffer->scope == Scope::local ? 0 : instructions_of_an_access;
    double count = expr.as<Binary>() || expr.as<Select>() || expr.as<Cast>() ? 0.5 : 0;
    if (const auto* function = expr.as<Call>();
        function && function->name != scale_function && function->name != prefetch_function) {
      is_unknown_ |= !is_lanewise(function->intrinsic);
      count = function->intrinsic <= Intrinsic::pow ? instructions_of_a_library_call * expr.dtype().lanes : 1;
    }
    for_each_child(expr, [&](const Expr& child) { count += instructions_in(child); });
    return count;
  }

  Substitution values_;  ///< Of what the loop defines, over what stands outside it.
  std::unordered_set<Var> unknown_;
  bool is_symbolic_ = false;
  bool is_unknown_ = false;
};

}  // namespace

Expr is_too_small_for_threads(const For& loop) {
  const Value* is_wanted = loop.annotations.find(parallel_if_large_key);
  if (!is_wanted || !is_wanted->truthy()) return {};
  WorkEstimator estimator;
  const Expr work = estimator.of_loop(loop);
  return estimator.is_useful() ? lt(work, real(least_parallel_instructions)) : Expr();
}

}  // namespace stratir::codegen
