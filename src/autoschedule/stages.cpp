#include "autoschedule/stages.h"

#include <algorithm>
#include <unordered_set>

#include "autoschedule/contraction.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "schedule/analysis/dataflow.h"

namespace stratir::autoschedule {
namespace {

using namespace ir;

class CostCounter {
 public:
  void add(const Expr& expr, bool is_index = false) {
    if (!seen_.insert(expr).second) return;
    total_ += own_cost(expr, is_index);
    for_each_child(expr, [&](const Expr& child) { add(child, is_index || expr.as<Load>()); });
  }
  void add(const Stmt& stmt) {
    const auto* store = stmt.as<Store>();
    if (store) return add(store->value);
    for_each_child(stmt, [&](const Expr& child) { add(child); }, [&](const Stmt& child) { add(child); });
  }
  [[nodiscard]] int64_t total() const { return total_; }

 private:
  static int64_t own_cost(const Expr& expr, bool is_index) {
    if (const auto* call = expr.as<Call>()) {
      if (call->intrinsic <= Intrinsic::pow || call->intrinsic >= Intrinsic::call_extern) return 16;
      return call->intrinsic == Intrinsic::fmod || call->intrinsic == Intrinsic::hypot ? 16 : 1;
    }
    if (const auto* pair = expr.as<Binary>()) {
      if (is_division(pair->op)) return is_index ? 2 : 10;
      return is_index ? 0 : 1;
    }
    return expr.as<Load>() || (!is_index && (expr.as<Select>() || expr.as<Cast>() || expr.as<Not>())) ? 1 : 0;
  }

  std::unordered_set<Expr, ExprHash, ExprEqual> seen_;
  int64_t total_ = 0;
};

/// The `i` of `i`, of `i + 3`, and of a cast of these.
Var shifted_variable(const Expr& value) {
  if (const auto* converted = value.as<Cast>()) return shifted_variable(converted->value);
  const auto* sum = value.as<Binary>();
  if (!sum || sum->op != BinaryOp::add) return value.as_var();
  return as_integer(sum->b) ? shifted_variable(sum->a) : as_integer(sum->a) ? shifted_variable(sum->b) : Var();
}

bool same_size(const Expr& a, const Expr& b) { return as_integer(a) ? as_integer(a) == as_integer(b) : equal(a, b); }

}  // namespace

StageKind kind_of(const Site& leaf) {
  const Block* block = leaf.block();
  if (!block || !leaf.children().empty()) return StageKind::other;
  if (schedule::has_axis(*block, AxisKind::scan) || schedule::has_axis(*block, AxisKind::opaque))
    return StageKind::other;
  if (!schedule::has_axis(*block, AxisKind::reduce)) {
    const bool is_scalar = block->body.as<Store>() && leaf.loops().empty();
    return (block->axes.empty() && !is_scalar) || block->init ? StageKind::other : StageKind::elementwise;
  }
  if (!schedule::is_accumulation(leaf)) return StageKind::other;
  return match_contraction(*block) ? StageKind::contraction : StageKind::reduction;
}

Sites loop_sites_of_axes(const Site& block) {
  const Sites loops = block.loops();
  Sites found;
  for (const BlockAxis& axis : block.block()->axes) {
    const Var var = shifted_variable(axis.value);
    const auto own = std::find_if(loops.begin(), loops.end(), [&](const Site* one) { return one->loop()->var == var; });
    found.push_back(own == loops.end() ? nullptr : *own);
  }
  return found;
}

Handles loops_of_axes(Scheduler& sch, const Handle& block) {
  Handles found;
  for (const Site* loop : loop_sites_of_axes(sch.site(block))) found.push_back(loop ? sch.handle(*loop) : Handle());
  return found;
}

bool is_untouched(const Site& leaf) {
  const Block* block = leaf.block();
  if (!block || !leaf.parent || leaf.scope().parent || leaf.guarded || block->predicate) return false;
  const Sites own = loop_sites_of_axes(leaf);
  for (const Site* loop : leaf.loops()) {
    const For& header = *loop->loop();
    const bool is_plain = header.loop_kind == LoopKind::serial && header.annotations.empty();
    const auto axes = std::count(own.begin(), own.end(), loop);
    const bool is_spare = axes == 0 && is_integer(header.extent, 1);
    if (!is_plain || !loop->holds_only(leaf.below(*loop)) || (axes != 1 && !is_spare)) return false;
  }
  for (size_t i = 0; i < own.size(); ++i) {
    const BlockAxis& axis = block->axes[i];
    const bool fits = own[i] ? same_size(own[i]->loop()->extent, axis.domain.extent)
                             : is_integer(axis.domain.extent, 1) && as_integer(axis.value);
    if (!fits) return false;
  }
  return true;
}

int64_t size_of(const Expr& extent) {
  if (const auto size = as_integer(extent)) return *size;
  const Expr guess = rewrite_exprs(extent, [](const Expr& part) {
    if (const auto* pair = part.as<Binary>()) return binary(pair->op, pair->a, pair->b);
    if (const auto* converted = part.as<Cast>()) return cast(converted->dtype, converted->value);
    return part.as<Variable>() && part.dtype().is_integer() ? constant(part.dtype(), assumed_size) : part;
  });
  const int64_t size = as_integer(guess).value_or(0);
  return size > 0 ? size : assumed_size;
}

double instances_of(const Block& block) {
  double count = 1;
  for (const BlockAxis& axis : block.axes) count *= static_cast<double>(size_of(axis.domain.extent));
  return count;
}

int64_t cost_of(const Expr& value) {
  CostCounter counter;
  counter.add(value);
  return counter.total();
}

int64_t cost_of(const Stmt& body) {
  CostCounter counter;
  counter.add(body);
  return counter.total();
}

Exprs loads_in(const Stmt& body) {
  Exprs loads;
  std::unordered_set<Expr, ExprHash, ExprEqual> seen;
  for_each_expr(body, [&](const Expr& expr) {
    if (expr.as<Load>() && seen.insert(expr).second) loads.push_back(expr);
  });
  return loads;
}

}  // namespace stratir::autoschedule
