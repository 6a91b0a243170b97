#include <bit>

#include "arith/lane_hazards.h"
#include "arith/scoped_rewriter.h"
#include "arith/simplify.h"
#include "arith/widen.h"
#include "codegen/cpu/loop_plan.h"
#include "codegen/cpu/optimize.h"
#include "codegen/legalize/slices.h"
#include "ir/build.h"
#include "support/numbers.h"

namespace stratir::codegen {

using namespace ir;

namespace {

class LoopVectorizer {
 public:
  LoopVectorizer(const For& loop, const LoopPlan& plan, arith::Analyzer& analyzer)
      : loop_(loop), plan_(plan), analyzer_(analyzer) {}

  /// Null if the loop is best left as it is, or must be.
  Stmt run() {
    Stmts updates;
    for (const Stmt& item : items_of(loop_.body)) updates.push_back(reduce_by_lane(item));
    body_ = sequence(std::move(updates));
    const Expr whole = analyzer_.simplify_index(floordiv(loop_.extent, plan_.lanes));
    const Expr rest = analyzer_.simplify_index(floormod(loop_.extent, plan_.lanes));
    const LoopKind kind = loop_.loop_kind == LoopKind::parallel ? LoopKind::parallel : LoopKind::serial;
    if (!add_trips(loop_.min, whole, plan_.lanes, false, kind) || !add_tail(loop_.min + whole * plan_.lanes, rest))
      return {};
    for (size_t at = 0; at < partials_.size(); ++at) finish(plan_.reductions[at], partials_[at]);
    return guard(as_integer(loop_.extent) ? Expr() : gt(loop_.extent, 0), sequence(std::move(items_)));
  }

 private:
  [[nodiscard]] Expr all_lanes() const { return ramp(integer(0), integer(1), plan_.lanes); }

  /// Gives a reduction a partial result for each lane.
  Stmt reduce_by_lane(const Stmt& stmt) {
    if (partials_.size() == plan_.reductions.size() || !plan_.reductions[partials_.size()].store.same_as(stmt))
      return stmt;
    const LoopPlan::Reduction& reduction = plan_.reductions[partials_.size()];
    const DType dtype = reduction.cell.dtype();
    const std::string name = reduction.cell.get<Load>().buffer->name + "_partial";
    const Buffer& partial = partials_.emplace_back(BufferFields{name, dtype, {integer(plan_.lanes)}, Scope::local});
    // For the other operators the cell may count more than once.
    Expr identity = reduction.cell;
    if (reduction.op == BinaryOp::add || reduction.op == BinaryOp::bit_xor) identity = float_constant(dtype, -0.0);
    if (reduction.op == BinaryOp::mul) identity = constant(dtype, 1);
    items_.emplace_back(Allocate{partial});
    items_.push_back(store(partial, {all_lanes()}, broadcast(identity, plan_.lanes)));
    return store(partial, {lane_}, binary(reduction.op, load(partial, {lane_}), reduction.term), stmt.span());
  }

  bool add_tail(const Expr& first, const Expr& rest) {
    const std::optional<int64_t> count = as_integer(rest);
    // Strided loads have no masked form.
    if (!count) {
      return add_trips(first, ceildiv(rest, integer(plan_.register_lanes)), plan_.register_lanes, true) ||
             add_trips(first, rest, 1, false);
    }
    if (*count == 0) return true;
    const auto lanes = static_cast<int>(*count);
    const int last = lanes % plan_.register_lanes;
    // Partial results stay in registers only if all that touch them have one width.
    const bool has_partials = !plan_.reductions.empty();
    if (!plan_.masks_tail || last == 0 || (is_power_of_two(last) && !has_partials))
      return add_trips(first, integer(1), lanes, false);
    if (lanes > last && !add_trips(first, integer(1), lanes - last, false)) return false;
    const int masked =
        has_partials ? plan_.register_lanes : static_cast<int>(std::bit_ceil(static_cast<unsigned>(last)));
    const Expr start = first + (lanes - last);
    return add_trips(start, integer(1), masked, true) || add_trips(start, integer(1), last, false);
  }

  bool add_trips(const Expr& first, const Expr& count, int lanes, bool is_masked, LoopKind kind = LoopKind::serial) {
    if (is_integer(count, 0)) return true;
    const arith::Analyzer::Scope scope(analyzer_);
    const Var step(loop_.var->name, loop_.var.dtype(), loop_.var.span());
    const bool is_loop = !is_integer(count, 1);
    if (is_loop) analyzer_.bind(step, {constant(step.dtype(), 0), cast(step.dtype(), count)});
    const Var lane("lane", loop_.var.dtype());
    const Expr trip = (is_loop ? first + step * lanes : first) + lane;
    Stmt body = renew_definitions(body_, {{loop_.var, trip}, {lane_, lane}});
    if (is_masked) body = guard(lt(trip, loop_.min + loop_.extent), body);
    if (lanes == 1) {
      body = substitute(body, {{lane, integer(0)}});
    } else {
      const Stmt together = loop(lane, integer(lanes), body);
      body = arith::widen(together.get<For>(), analyzer_);
      if (!body || !pays(body) || !arith::lanes_are_independent(together.get<For>(), analyzer_)) return false;
      body = arith::simplify(body, analyzer_);
    }
    if (is_loop) {
      For steps = loop(step, count, body, kind).get<For>();
      if (kind == LoopKind::parallel) steps.annotations = loop_.annotations;
      body = Stmt(std::move(steps), body.span());
    }
    items_.push_back(body);
    return true;
  }

  /// Filling a vector lane by lane pays only where much is then done with it, and emptying one never does.
  [[nodiscard]] bool pays(const Stmt& body) const {
    const auto scatters = [](const Stmt& stmt) {
      return stmt.as<Store>() && !contiguous_base(stmt.get<Store>().indices[0]);
    };
    const auto gathers = [](const Expr& expr) {
      const auto* read = expr.as<Load>();
      if (!read || !expr.dtype().is_vector()) return false;
      return read->predicate ? !contiguous_base(read->indices[0]) : !has_short_stride(read->indices[0]);
    };
    return !any_stmt(body, scatters) && (plan_.is_heavy || plan_.has_inner_loop || !any_expr(body, gathers));
  }

  void finish(const LoopPlan::Reduction& reduction, const Buffer& partial) {
    Expr value = load(partial, {all_lanes()});
    while (value.dtype().is_vector()) {
      const Var halves(partial->name, value.dtype());
      items_.emplace_back(Let{halves, value});
      const int half = value.dtype().lanes / 2;
      if (half == 2 && value.dtype().bits == 32) {
        // Two lanes are no register, so the last steps keep four.
        const Var pairs(partial->name, value.dtype()), all(partial->name, value.dtype());
        items_.emplace_back(Let{pairs, binary(reduction.op, halves, Expr(Shuffle{{halves}, {2, 3, 0, 1}}))});
        items_.emplace_back(Let{all, binary(reduction.op, pairs, Expr(Shuffle{{pairs}, {1, 0, 3, 2}}))});
        value = lane_of(all, 0);
        break;
      }
      value = binary(reduction.op, shuffle_range({halves}, {0, half}), shuffle_range({halves}, {half, half}));
    }
    const auto& cell = reduction.cell.get<Load>();
    items_.push_back(
        store(cell.buffer, cell.indices, binary(reduction.op, reduction.cell, value), reduction.store.span()));
  }

  const For& loop_;
  const LoopPlan& plan_;
  arith::Analyzer& analyzer_;
  const Var lane_{"lane"};  ///< Stands in `body_` for the lane that runs a trip.
  Stmt body_;
  std::vector<Buffer> partials_;
  Stmts items_;
};

class PlainLoopRewriter final : public arith::ScopedRewriter {
 public:
  PlainLoopRewriter(const Function& kernel, const Target& target, arith::Analyzer& analyzer)
      : ScopedRewriter(analyzer), memory_(kernel), target_(target) {}

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    Stmt result = ScopedRewriter::visit(stmt);
    if (!result.as<For>()) return result;
    For loop = result.get<For>();
    loop.body = with_direct_values(loop.body, memory_);
    const std::optional<LoopPlan> plan = plan_loop(loop, memory_, target_);
    const Stmt vectorized = plan ? LoopVectorizer(loop, *plan, analyzer()).run() : Stmt();
    return vectorized ? vectorized : result;
  }

  MemoryUse memory_;
  const Target& target_;
};

}  // namespace

Function vectorize_plain_loops(const Function& kernel, const Target& target) {
  arith::Analyzer analyzer(kernel);
  return PlainLoopRewriter(kernel, target, analyzer).rewrite(kernel);
}

}  // namespace stratir::codegen
