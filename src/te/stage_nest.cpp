#include "te/stage_nest.h"

#include <algorithm>

#include "arith/reduction.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "support/error.h"

namespace stratir::te {
namespace {

struct Guard {
  ir::Expr condition;
  bool on_terms;     ///< It leaves out terms of the reduction, and no element.
  size_t depth = 0;  ///< How many loops are around it.
};

class NestBuilder {
 public:
  NestBuilder(const StagePlan& plan, const std::vector<Attached>& attached, arith::Analyzer& analyzer)
      : plan_(plan), attached_(attached), definition_(plan.definition), span_(definition_.span), loops_(plan.loops) {
    const ir::Substitution offsets = plan.offsets();
    values_ = plan.values(offsets);
    for_each_part(definition_, [&](ir::Expr& part) { part = ir::substitute(part, values_); });
    for (const Axis& axis : definition_.axes) indices_.push_back(values_.at(axis.var));
    for (size_t i = 0; i < definition_.outputs.size(); ++i) outputs_.push_back(Tensor{plan.stage->origin, i}.handle());
    find_guards(offsets, analyzer);
  }

  ir::Stmt build() {
    if (plan_.reduces_across_threads()) return across_threads();
    if (definition_.is_reduction()) return reduction();
    place_guards(plan_.depth);
    return nest(plan_.depth, loops_.size(), store(definition_.values));
  }

 private:
  void find_guards(const ir::Substitution& offsets, arith::Analyzer& analyzer) {
    const arith::Analyzer::Scope scope(analyzer);
    bind_loops(loops_, loops_.size(), analyzer);
    const auto require = [&](const ir::Expr& condition, bool on_terms) {
      const ir::Expr over_loops = ir::substitute(condition, values_);
      if (!analyzer.prove(over_loops)) guards_.push_back({over_loops, on_terms});
    };
    std::unordered_map<ir::Var, bool> reduces;
    for (size_t i = plan_.depth; i < loops_.size(); ++i) {
      const Loop& loop = loops_[i];
      if (loop.leaf == nullptr) continue;
      reduces[loop.leaf->axis.var] = loop.reduces();
      if (loop.is_hardware()) require(ir::lt(loop.var, plan_.extents.at(loop.leaf->axis.var)), loop.reduces());
    }
    const std::vector<Relation>& relations = plan_.stage->relations;
    for (size_t i = relations.size(); i-- > 0;) {
      const Relation& relation = relations[i];
      if (relation.kind == Relation::Kind::fuse) {
        reduces[relation.outer] = reduces[relation.inner] = reduces[relation.whole];
      } else {
        const bool on_terms = reduces[relation.whole] = reduces[relation.outer];
        require(ir::lt(offsets.at(relation.whole), plan_.extents.at(relation.whole)), on_terms);
      }
    }
    for (size_t i = 0; i < indices_.size(); ++i) {
      const ir::Range& range = plan_.region[i];
      const ir::Expr& size = definition_.axes[i].domain.extent;
      if (!analyzer.prove(ir::le(0, range.min))) require(ir::le(0, indices_[i]), false);
      if (!analyzer.prove(ir::le(range.min + range.extent, size))) require(ir::lt(indices_[i], size), false);
    }
    // A bound that is read from a tensor may be read only for an element that exists.
    const ir::Expr exists = guards_on(false);
    for (size_t i = plan_.depth; exists && i < loops_.size(); ++i) {
      ir::Expr& extent = loops_[i].extent;
      if (extent.reads_memory()) extent = ir::if_then_else(guards_over(i), extent, ir::constant(extent.dtype(), 0));
    }
    std::ranges::stable_sort(guards_, {}, &Guard::on_terms);
  }

  [[nodiscard]] ir::Expr guards_on(bool terms) const {
    ir::Expr all;
    for (const Guard& guard : guards_) {
      if (guard.on_terms == terms) all = ir::logical_and(all, guard.condition);
    }
    return all;
  }

  /// The guards on elements that the first `count` loops decide.
  [[nodiscard]] ir::Expr guards_over(size_t count) const {
    ir::Exprs decided;
    for (const Guard& guard : guards_) {
      if (!guard.on_terms && depth_of(guard.condition) <= count) decided.push_back(guard.condition);
    }
    return ir::all_of(decided);
  }

  [[nodiscard]] size_t depth_of(const ir::Expr& condition) const {
    if (condition.reads_memory()) return loops_.size();
    size_t depth = loops_.size();
    while (depth > plan_.depth && !ir::uses(condition, loops_[depth - 1].var)) --depth;
    return depth;
  }

  /// A guard stands as far out as it can, but never around an attached stage, which may need every thread.
  void place_guards(size_t least) {
    for (size_t i = least; i < loops_.size(); ++i) {
      if (!attached_[i].inside.empty() || loops_[i].is_hardware()) least = i + 1;
    }
    for (Guard& guard : guards_) guard.depth = std::max(least, depth_of(guard.condition));
  }

  [[nodiscard]] ir::Stmt guarded_at(size_t depth, ir::Stmt body) const {
    ir::Expr all;
    for (const Guard& guard : guards_) {
      if (guard.depth == depth) all = ir::logical_and(all, guard.condition);
    }
    return ir::guard(all, std::move(body), span_);
  }

  [[nodiscard]] ir::Stmt loop_around(const Loop& loop, ir::Stmt body) const {
    return ir::Stmt(ir::For{loop.var, ir::constant(loop.var.dtype(), 0), loop.extent, std::move(body), loop.kind,
                            loop.thread, loop.leaf != nullptr ? loop.leaf->annotations : Dict()},
                    span_);
  }

  /// The loops from `begin` up to `end` around `body`, with what is attached to them and the guards within them.
  [[nodiscard]] ir::Stmt nest(size_t begin, size_t end, ir::Stmt body) const {
    for (size_t i = end; i-- > begin;) {
      ir::Stmts inside = attached_[i].inside;
      inside.push_back(guarded_at(i + 1, std::move(body)));
      ir::Stmts around = attached_[i].before;
      around.push_back(loop_around(loops_[i], ir::sequence(std::move(inside))));
      body = ir::sequence(std::move(around));
    }
    return begin == plan_.depth ? guarded_at(begin, std::move(body)) : body;
  }

  [[nodiscard]] size_t first_serial_reduce_loop() const {
    size_t first = plan_.depth;
    while (first < loops_.size() && (!loops_[first].reduces() || loops_[first].is_hardware())) ++first;
    return first;
  }

  /// Threads that share the result, and have no part of their own in it, would each add every term.
  void leave_to_one_thread() {
    for (const Loop& loop : loops_) {
      const auto is_own = [&](const Loop& other) { return other.var == loop.var && other.leaf != nullptr; };
      if (plan_.is_shared_by(loop) &&
          std::none_of(loops_.begin() + static_cast<ptrdiff_t>(plan_.depth), loops_.end(), is_own)) {
        guards_.push_back({ir::eq(loop.var, 0), false});
      }
    }
  }

  ir::Stmt reduction() {
    leave_to_one_thread();
    place_guards(plan_.depth);
    const size_t first = first_serial_reduce_loop();
    ir::Expr exists;
    for (Guard& guard : guards_) {
      if (guard.on_terms) guard.depth = std::max(guard.depth, first + 1);
      if (!guard.on_terms && guard.depth > first) exists = ir::logical_and(exists, guard.condition);
    }
    const ir::Exprs& start = definition_.init.empty() ? definition_.reducer.identity : definition_.init;
    ir::Stmt init = ir::guard(exists, store(start), span_);
    for (size_t i = loops_.size(); i-- > first;) {
      if (!loops_[i].reduces()) init = loop_around(loops_[i], std::move(init));
    }
    return nest(plan_.depth, first, ir::sequence({init, add_terms(first, predicated(update(outputs_, indices_)))}));
  }

  [[nodiscard]] ir::Stmt update(const std::vector<ir::Buffer>& sums, const ir::Exprs& indices) const {
    const ir::Stmt step = accumulate(definition_.reducer, sums, indices, definition_.values, span_);
    return ir::guard(definition_.condition, step, span_);
  }

  [[nodiscard]] ir::Stmt add_terms(size_t first, const ir::Stmt& update) const {
    return first == loops_.size() ? update : nest(first, loops_.size(), update);
  }

  /// The store predicate may name a thread axis that only another stage of the kernel binds.
  [[nodiscard]] ir::Stmt predicated(ir::Stmt stores) const {
    const ir::Expr predicate = ir::substitute(plan_.stage->store_predicate, values_);
    stores = ir::guard(predicate, std::move(stores), span_);
    for (const Loop& loop : *plan_.launch) {
      if (loop.var && !plan_.has_loop(loop.var) && ir::uses(predicate, loop.var)) stores = loop_around(loop, stores);
    }
    return stores;
  }

  [[nodiscard]] ir::Stmt store(const ir::Exprs& values) const {
    return predicated(store_all(outputs_, indices_, values, span_));
  }

  std::vector<ir::Buffer> allocate_scalars(std::string_view suffix, ir::Stmts& steps) const {
    std::vector<ir::Buffer> scalars;
    for (const ir::Buffer& output : outputs_) {
      scalars.push_back(ir::scalar_buffer(cat(plain_name(output->name), suffix), output->dtype, span_));
      steps.emplace_back(ir::Allocate{scalars.back()}, span_);
    }
    return scalars;
  }

  /// Every thread must reach the reduction, so the guards go into its condition and around the store.
  ir::Stmt across_threads() {
    const size_t first = first_serial_reduce_loop();
    const ir::Exprs zero{ir::integer(0)};
    const ir::Expr exists = guards_on(false);
    ir::Allreduce allreduce{definition_.reducer, definition_.values, ir::boolean(true), {}, {}};
    ir::Stmts steps;
    if (first == loops_.size()) {
      const ir::Expr counts = ir::logical_and(ir::logical_and(exists, guards_on(true)), definition_.condition);
      if (counts) allreduce.condition = counts;
    } else {
      const std::vector<ir::Buffer> parts = allocate_scalars("_part", steps);
      place_guards(first + 1);
      steps.push_back(store_all(parts, zero, definition_.reducer.identity, span_));
      steps.push_back(add_terms(first, update(parts, zero)));
      for (size_t i = 0; i < parts.size(); ++i) allreduce.values[i] = ir::load(parts[i], zero, span_);
    }
    guards_.clear();

    ir::Exprs totals;
    for (const ir::Buffer& total : allocate_scalars("_total", steps)) {
      allreduce.destinations.push_back(ir::address_of(total, zero, span_));
      totals.push_back(ir::load(total, zero, span_));
    }
    ir::Expr stores = exists;
    for (size_t i = plan_.depth; i < first; ++i) {
      if (!loops_[i].reduces()) continue;
      allreduce.threads.push_back(loops_[i].var);
      if (!plan_.stage->store_predicate && plan_.is_shared_by(loops_[i])) {
        stores = ir::logical_and(stores, ir::eq(loops_[i].var, 0));
      }
    }
    steps.emplace_back(std::move(allreduce), span_);
    if (!definition_.init.empty()) totals = arith::combine(definition_.reducer, definition_.init, totals);
    steps.push_back(ir::guard(stores, store(totals), span_));
    return nest(plan_.depth, first, ir::sequence(std::move(steps)));
  }

  const StagePlan& plan_;
  const std::vector<Attached>& attached_;
  Definition definition_;
  Span span_;
  std::vector<Loop> loops_;
  ir::Substitution values_;
  ir::Exprs indices_;
  std::vector<ir::Buffer> outputs_;
  std::vector<Guard> guards_;
};

}  // namespace

ir::Stmt stage_nest(const StagePlan& plan, const std::vector<Attached>& attached, arith::Analyzer& analyzer) {
  return NestBuilder(plan, attached, analyzer).build();
}

}  // namespace stratir::te
