#include "lower/lower_reductions.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "arith/reduction.h"
#include "arith/witness.h"
#include "ir/build.h"
#include "lower/reduction_nest.h"
#include "lower/reduction_steps.h"
#include "memory/kernels.h"
#include "support/error.h"

namespace stratir::lower {
namespace {

using namespace ir;

bool is_reduction(const Stmt& stmt) {
  const auto* block = stmt.as<Block>();
  return block && std::any_of(block->axes.begin(), block->axes.end(),
                              [](const BlockAxis& axis) { return axis.axis_kind == AxisKind::reduce; });
}

/// Whether each point of the spatial axes has elements of its own in all that the block writes. An axis that only loops
/// outside `anchor` move does not count, since each of their trips starts the reduction anew.
bool has_own_outputs(const Stmt& stmt, const ReductionNest& nest, size_t anchor, size_t depth) {
  const auto& block = stmt.get<Block>();
  const auto stands_still = [&](const BlockAxis& axis) {
    const Expr value = nest.seen_from(anchor, axis.value);
    for (size_t level = anchor; level < depth; ++level)
      if (nest.loop_at(level) && uses(value, nest.loop_at(level)->var)) return false;
    return !value.reads_memory();
  };
  std::unordered_map<Var, const Exprs*> places;
  bool is_own = block.buffers.empty() && block.matches.empty();
  for_each_access(stmt, [&](const Access& access) {
    if (access.kind != Access::Kind::load) places.emplace(access.buffer->data, &access.indices);
  });
  for_each_access(stmt, [&](const Access& access) {
    const auto place = places.find(access.buffer->data);
    if (place == places.end()) return;
    is_own = is_own && access.kind != Access::Kind::address && equal(*place->second, access.indices);
    for (const BlockAxis& axis : block.axes) {
      const auto is_axis = [&](const Expr& index) { return index.same_as(axis.var); };
      if (axis.axis_kind == AxisKind::reduce || is_integer(axis.domain.extent, 1) || stands_still(axis)) continue;
      is_own = is_own && std::any_of(access.indices.begin(), access.indices.end(), is_axis);
    }
  });
  const auto is_store_or_let = [](const Stmt& item) { return item.as<Store>() || item.as<Let>(); };
  return is_own && std::all_of(items_of(block.body).begin(), items_of(block.body).end(), is_store_or_let);
}

/// Whether the reduction starts only where the serial reduce loops from `anchor` inwards do.
bool starts_with_its_loops(const ReductionNest& nest, size_t depth, size_t anchor) {
  arith::Analyzer analyzer;
  Expr is_later;
  for (size_t level = 0; level < depth; ++level) {
    const For* loop = nest.loop_at(level);
    if (!loop) continue;
    analyzer.bind(loop->var, {loop->min, loop->extent});
    if (level >= anchor && nest.reduces(level)) is_later = logical_or(is_later, gt(loop->var, loop->min));
  }
  return is_later && !analyzer.may_hold({nest.at_start(anchor), is_later});
}

/// Whether, for some element, the block's predicate is proven to fail at the reduction's start and to hold later.
bool skips_its_start(const ReductionNest& nest, const std::vector<Surroundings::Level>& levels) {
  if (!nest.block().predicate || !nest.uses_reduce_loop(nest.block().predicate)) return false;
  const Substitution first = nest.first_trips(0, false);
  const Expr predicate = nest.seen_from(0, nest.block().predicate);
  Exprs conditions = nest.conditions_from(0);
  for (size_t level = 0; level < levels.size(); ++level) {
    const For* loop = nest.loop_at(level);
    if (!loop) continue;
    if (nest.reduces(level) && nest.is_spatial(level)) return false;
    conditions.push_back(
        nest.seen_from(0, logical_and(ge(loop->var, loop->min), lt(loop->var, loop->min + loop->extent))));
  }
  conditions.push_back(substitute(logical_and(nest.at_start(0), logical_not(predicate)), first));
  return arith::find_witness(conditions) && starts_with_its_loops(nest, levels.size() - 1, 0);
}

/// Gives the block without its init, if that could be moved.
Stmt hoist_init(const ReductionNest& nest, std::vector<Surroundings::Level>& levels) {
  const Stmt& stmt = levels.back().stmt;
  const size_t depth = levels.size() - 1, anchor = nest.find_anchor(0);
  if (anchor == depth || !has_own_outputs(stmt, nest, anchor, depth) || !starts_with_its_loops(nest, depth, anchor))
    return stmt;
  Exprs conditions = nest.conditions_from(anchor);
  for (size_t level = anchor; level < depth; ++level) {
    if (nest.reduces(level)) conditions.push_back(gt(nest.seen_from(anchor, nest.loop_at(level)->extent), 0));
  }
  conditions.push_back(nest.at_start(anchor));
  Substitution axes;
  bool reads_memory = all_of(conditions).reads_memory();
  for (const BlockAxis& axis : nest.block().axes) {
    reads_memory |= (axes[axis.var] = nest.seen_from(anchor, axis.var)).reads_memory();
  }
  if (reads_memory) return stmt;
  const Stmt init = guard(all_of(conditions), substitute(nest.block().init, axes), nest.block().init.span());
  levels[anchor].before.push_back(nest.in_spatial_loops(anchor, substitute(init, nest.first_trips(anchor, false))));
  Block update = nest.block();
  update.init = {};
  return Stmt(std::move(update), stmt.span());
}

/// The rewrite of one block that reduces across `threads`.
class ThreadReduction {
 public:
  ThreadReduction(const ReductionNest& nest, std::vector<Surroundings::Level>& levels, std::vector<const For*> threads)
      : nest_(nest), levels_(levels), threads_(std::move(threads)), span_(levels.back().stmt.span()) {
    size_t kernel = 0;
    while (!nest.loop_at(kernel) || !is_hardware_loop(*nest.loop_at(kernel))) ++kernel;
    anchor_ = nest.find_anchor(kernel + 1);
    check_conditions(kernel);
    auto reduction = arith::match_reduction(nest.block());
    if (!reduction || !nest.block().matches.empty() || !nest.block().buffers.empty()) {
      throw refusal("its update is not one whose steps can be regrouped")
          .help("write it as 'out = out + x', with +, *, T.min or T.max, or as an argmax; or keep the loop serial");
    }
    reduction_ = std::move(*reduction);
    for (Exprs* list : {&reduction_.outputs, &reduction_.values, &reduction_.initial}) {
      for (Expr& expr : *list) expr = nest.seen_from(anchor_, expr);
    }
    for (const Expr& output : reduction_.outputs) {
      if (nest.uses_reduce_loop(output)) throw refusal("the place of its result depends on a reduce axis");
    }
    for (const Expr& part : nest.conditions_from(anchor_)) {
      if (!nest.uses_reduce_loop(part)) spatial_condition_ = logical_and(spatial_condition_, part);
    }
  }

  /// Gives what stands in place of the block.
  Stmt lower() {
    const Exprs start = start_values();
    if (reduction_.reducer.identity.empty()) {
      for (const Expr& value : start) reduction_.reducer.identity.push_back(where_spatial(value));
    }
    const Expr predicate = nest_.block().predicate;
    if (anchor_ + 1 == levels_.size()) return finish(reduction_.values, predicate, start);
    Surroundings::Level& around = levels_[anchor_];
    const Exprs partial = declare_partial(around.before);
    around.before.push_back(nest_.in_spatial_loops(anchor_, assign(partial, reduction_.reducer.identity, span_)));
    around.after.push_back(nest_.in_spatial_loops(anchor_, finish(partial, {}, start)));
    return guard(predicate, assign_combined(partial, reduction_.reducer, partial, reduction_.values, span_));
  }

 private:
  [[nodiscard]] Error refusal(std::string_view reason) const {
    return {span_,
            cat("block '", nest_.block().name, "' reduces across ", name_of(threads_.front()->axis), ", but ", reason)};
  }

  /// All the threads must come to the `Allreduce`, and as often.
  void check_conditions(size_t kernel) const {
    for (size_t level = kernel; level < anchor_; ++level) {
      const For* loop = nest_.loop_at(level);
      const Expr control = nest_.seen_from(kernel, loop ? loop->extent : levels_[level].condition);
      for (const For* thread : threads_) {
        if (!uses(control, thread->var)) continue;
        throw refusal("only some of those threads reach it")
            .also(levels_[level].stmt.span(), "this depends on the thread")
            .help("put the condition in the block's T.where");
      }
    }
  }

  /// What the total is combined with: the initial value, or what the earlier trips of an outer loop have left.
  [[nodiscard]] Exprs start_values() const {
    if (reduction_.initial.empty()) return reduction_.outputs;
    const Substitution first = nest_.first_trips(anchor_, true);
    bool has_outer_loop = false;
    for (size_t level = 0; level < anchor_; ++level) {
      has_outer_loop |= nest_.reduces(level) && !is_hardware_loop(*nest_.loop_at(level));
    }
    Exprs values;
    for (size_t at = 0; at < reduction_.outputs.size(); ++at) {
      Expr value = reduction_.initial[at];
      if (has_outer_loop) value = if_then_else(nest_.at_start(anchor_), value, reduction_.outputs[at]);
      values.push_back(substitute(value, first));
    }
    return values;
  }

  /// A row beyond the edge takes part too, and must not read its initial value.
  [[nodiscard]] Expr where_spatial(const Expr& value) const {
    if (!spatial_condition_ || !value.reads_memory()) return value;
    return if_then_else(spatial_condition_, value, constant(value.dtype(), 0));
  }

  /// Each thread has a partial result for each trip of the spatial loops inside the anchor.
  Exprs declare_partial(Stmts& declarations) const {
    Exprs shape, indices, places;
    for (size_t level = anchor_; level < levels_.size(); ++level) {
      const For* loop = nest_.loop_at(level);
      if (!nest_.is_spatial(level) || is_hardware_loop(*loop)) continue;
      shape.push_back(loop->extent);
      indices.push_back(loop->var - loop->min);
    }
    if (shape.empty()) return declare_scalars("partial", reduction_.outputs, declarations, span_);
    for (const Expr& output : reduction_.outputs) {
      const Buffer buffer(
          {.name = "partial", .dtype = output.dtype(), .shape = shape, .scope = Scope::local, .span = span_});
      declarations.emplace_back(Allocate{buffer}, span_);
      places.push_back(load(buffer, indices, span_));
    }
    return places;
  }

  [[nodiscard]] Stmt finish(const Exprs& values, const Expr& condition, const Exprs& start) const {
    Stmts steps;
    const Exprs totals = declare_scalars("total", values, steps, span_);
    Exprs thread_vars;
    Expr is_first;
    for (const For* thread : threads_) {
      thread_vars.push_back(thread->var);
      is_first = logical_and(is_first, eq(thread->var, thread->min));
    }
    const Reducer& reducer = reduction_.reducer;
    steps.emplace_back(
        Allreduce{reducer, values, condition ? condition : boolean(true), addresses_of(totals), thread_vars}, span_);
    steps.push_back(guard(spatial_condition_, store_results(start, totals, is_first), span_));
    return sequence(std::move(steps));
  }

  /// Every thread stores a local result, and the first thread any other.
  [[nodiscard]] Stmt store_results(const Exprs& start, const Exprs& totals, const Expr& is_first) const {
    Stmts own, common;
    for (size_t at = 0; at < totals.size(); ++at) {
      const Expr& output = reduction_.outputs[at];
      (output.get<Load>().buffer->scope == Scope::local ? own : common)
          .push_back(assign({output}, {totals[at]}, span_));
    }
    if (!equal(start, reduction_.reducer.identity)) {
      Stmts& first = own.empty() ? common : own;
      first.insert(first.begin(), assign_combined(totals, reduction_.reducer, start, totals, span_));
    }
    if (!common.empty()) own.push_back(guard(is_first, sequence(std::move(common)), span_));
    return sequence(std::move(own));
  }

  const ReductionNest& nest_;
  std::vector<Surroundings::Level>& levels_;
  std::vector<const For*> threads_;
  Span span_;
  size_t anchor_ = 0;
  arith::Reduction reduction_;
  Expr spatial_condition_;
};

class ReductionLowerer final : public Rewriter {
 public:
  explicit ReductionLowerer(const Function& function) : function_(function) {}

 private:
  Expr visit(const Expr& expr) override { return expr; }

  Stmt visit(const Stmt& stmt) override {
    if (const auto* let = stmt.as<Let>()) around_.definitions[let->var] = {around_.levels.size(), let->value};
    const auto* block = stmt.as<Block>();
    if (!block && !stmt.as<For>() && !stmt.as<If>() && !stmt.as<While>()) return descend(stmt);
    around_.levels.push_back({stmt, block ? block->predicate : Expr()});
    Stmt result = is_reduction(stmt) ? lower(stmt) : descend(stmt);
    Surroundings::Level level = std::move(around_.levels.back());
    around_.levels.pop_back();
    if (level.in_order) result = memory::with_loop_kind(result.get<For>(), LoopKind::serial, stmt.span());
    if (level.before.empty()) return result;
    return sequence({sequence(std::move(level.before)), result, sequence(std::move(level.after))});
  }

  Stmt visit_under(const Stmt& body, const Expr& condition, bool holds) override {
    around_.levels.back().condition = holds ? condition : logical_not(condition);
    return visit(body);
  }

  Var define(const Var& var) override {
    around_.definitions.try_emplace(var, Surroundings::Definition{around_.levels.size()});
    return var;
  }

  Stmt lower(const Stmt& stmt) {
    const ReductionNest nest(around_);
    std::vector<const For*> threads = find_threads(nest, stmt);
    if (!threads.empty()) return ThreadReduction(nest, around_.levels, std::move(threads)).lower();
    if (nest.block().init && skips_its_start(nest, around_.levels)) refuse_lost_init(stmt);
    const Stmt update = nest.block().init ? hoist_init(nest, around_.levels) : stmt;
    return update.same_as(stmt) ? descend(stmt) : update;
  }

  /// Where another statement writes the result too, that one may have started it.
  void refuse_lost_init(const Stmt& stmt) const {
    const Activity all(function_.body), own(stmt);
    for (const auto& [data, counts] : own.by_data) {
      if (counts.writes > 0 && all.of(data).writes != counts.writes) return;
    }
    const auto& block = stmt.get<Block>();
    throw Error(block.init.span(), cat("the init of block '", block.name,
                                       "' does not run for every element, since its T.where skips the first step"))
        .also(block.predicate.span(), "this guards the init too")
        .help("put the condition in the block's body, as an 'if' around the update");
  }

  std::vector<const For*> find_threads(const ReductionNest& nest, const Stmt& stmt) {
    std::vector<const For*> threads;
    // A block that only calls an atomic has its own way to combine.
    if (!any_stmt(stmt, [](const Stmt& part) { return part.as<Store>() != nullptr; })) return threads;
    for (size_t level = 0; level < around_.levels.size(); ++level) {
      const For* loop = nest.loop_at(level);
      if (!nest.reduces(level)) continue;
      around_.levels[level].in_order |=
          loop->loop_kind == LoopKind::parallel || (loop->loop_kind == LoopKind::thread && is_virtual_axis(loop->axis));
      if (!is_hardware_loop(*loop)) continue;
      const std::string start = cat("block '", nest.block().name, "' reduces across ", name_of(loop->axis));
      if (is_block_axis(loop->axis)) {
        throw Error(stmt.span(), cat(start, ", but blocks of threads cannot wait for each other"))
            .help("bind the reduce loop to threadIdx, finish the reduction in a second kernel, or use T.atomic_add");
      }
      if (nest.is_spatial(level)) {
        throw Error(stmt.span(), cat(start, ", and a spatial axis is bound to the same loop"))
            .help("split the loop, and bind its parts to two thread axes");
      }
      threads.push_back(loop);
    }
    return threads;
  }

  const Function& function_;
  Surroundings around_;
};

}  // namespace

Function lower_reductions(const Function& function) {
  return any_stmt(function.body, &is_reduction) ? ReductionLowerer(function).rewrite(function) : function;
}

}  // namespace stratir::lower
