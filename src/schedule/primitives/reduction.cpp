#include "arith/reduction.h"

#include <algorithm>

#include "arith/witness.h"
#include "schedule/analysis/dataflow.h"
#include "schedule/analysis/iter_map.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// The init runs where the reduce axes are at their start. Refuses a block for which that is not just once for each
/// result, in the first trip of the loops that reduce.
void require_one_start(const Site& block, const Sites& loops, Facts& facts) {
  const auto map = map_bindings(*block.block(), iterators_of(loops), facts);
  const auto whole =
      map && map->is_injective() ? map : map_bindings(*block.block(), iterators_of(block.loops()), facts);
  for (const Site* loop : loops) {
    if (!whole || !whole->determines(loop->loop()->var)) {
      refuse(*loop, cat("several trips of ", *loop, " may run the reduction of ", block, " for one element"));
    }
  }
}

/// Whether `condition`, where it holds, also holds in the first trip of `loops`.
bool holds_from_the_start(const Expr& condition, const Iterators& loops, Facts& facts) {
  if (!condition || !uses_any(condition, loops)) return true;
  return !facts.may_hold({condition, logical_not(substitute(condition, at_start(loops)))});
}

/// An init that is moved out keeps the predicate of the first trip, and would be lost where only later trips run.
void require_first_term(const Site& block, const Sites& loops) {
  const Block& fields = *block.block();
  Iterators reducing;
  for (const Site* loop : loops) {
    if (runs_over(fields, AxisKind::spatial, *loop)) continue;
    reducing.push_back({loop->loop()->var, {loop->loop()->min, loop->loop()->extent}});
  }
  if (!fields.predicate || !uses_any(fields.predicate, reducing)) return;
  Exprs conditions{fields.predicate, logical_not(substitute(fields.predicate, at_start(reducing)))};
  for (const auto& [var, range] : iterators_of(block.loops())) {
    conditions.push_back(logical_and(ge(var, range.min), lt(var, range.min + range.extent)));
  }
  if (arith::find_witness(conditions)) {
    refuse(block, cat("the predicate of ", block, " skips the first term, and the init with it"),
           "put the condition in the block's body, as an 'if' around the update");
  }
}

/// The two blocks that a reduction is factored into.
class Factoring {
 public:
  Factoring(Program& program, const Site& loop, const Site& block)
      : program_(program),
        loop_(loop),
        site_(block),
        block_(*block.block()),
        loops_(block.loops()),
        facts_(program.tree(), *block.parent) {
    check_loops();
    const auto reduction = arith::match_reduction(block_);
    if (!reduction || !block_.matches.empty() || !block_.buffers.empty()) {
      refuse(block, cat("the body of ", block,
                        " does not combine its results with an operation that is known to be associative"));
    }
    reduction_ = *reduction;
    check_form();
    follow_the_bindings();
    start_of_parts_ = start_of_parts();
  }

  Place apply(int64_t factor_axis) {
    const auto rank = static_cast<int64_t>(reduction_.outputs[0].get<Load>().indices.size());
    for (const Expr& output : reduction_.outputs) {
      const Buffer& buffer = output.get<Load>().buffer;
      if (std::cmp_not_equal(buffer->shape.size(), rank))
        refuse(site_, cat("the results of ", site_, " differ in their number of axes"));
      if (factor_axis < -rank - 1 || factor_axis > rank) {
        refuse(site_, cat("the factor axis must lie from ", -rank - 1, " to ", rank, " for '", buffer->name,
                          "', and is ", factor_axis));
      }
      position_ = factor_axis < 0 ? factor_axis + rank + 1 : factor_axis;
      parts_.push_back(
          buffer_like(buffer, buffer->name + "_rf", with_part(buffer->shape, loop_.loop()->extent), buffer->scope));
      program_.allocate(site_.scope(), parts_.back());
    }
    Block partial = partial_block();
    const Place place = program_.number(partial);
    const Sites copied(loops_.begin() + static_cast<ptrdiff_t>(shared_loops()), loops_.end());
    Substitution values;
    std::vector<For> headers;
    for (const Site* loop : copied) headers.push_back(copy_header(*loop->loop(), loop->loop()->var->name, values));
    const Stmt first = nest(std::move(headers), substitute(Stmt(std::move(partial), site_.stmt.span()), values));
    insert_before(program_, *copied[0], first);
    program_.replace(*reducing_[0], final_nest());
    return place;
  }

 private:
  void check_loops() {
    for (const Site* loop : loops_) {
      const bool reduces = runs_over(block_, AxisKind::reduce, *loop),
                 is_spatial = runs_over(block_, AxisKind::spatial, *loop);
      if (is_spatial && (reduces || loop == &loop_))
        refuse(*loop, cat("a spatial axis of ", site_, " runs over ", *loop));
      if (reduces || loop == &loop_) reducing_.push_back(loop);
      if (!reducing_.empty() && !loop->holds_only(site_.below(*loop)))
        refuse(*loop, cat(*loop, " holds more than ", site_));
      if ((reduces || loop == &loop_) && loop != &loop_) others_.push_back(iterators_of(Sites{loop})[0]);
    }
    Facts outside(program_.tree(), site_.scope());
    require_affine(site_, outside);
    require_one_start(site_, site_.loops(reducing_[0]->parent), outside);
    if (uses_any(loop_.loop()->extent, iterators_of(loops_)) || !is_integer(loop_.loop()->min, 0)) {
      refuse(loop_, "it must start at 0, and its extent must not depend on other loops");
    }
    const Iterators all = iterators_of(reducing_);
    for (const BlockAxis& axis : block_.axes) {
      if (axis.axis_kind == AxisKind::reduce && !facts_.same(substitute(axis.value, at_start(all)), axis.domain.min)) {
        refuse(site_, cat("the reduce axis '", axis.var->name, "' of ", site_,
                          " does not start in the first trip of its loops"));
      }
    }
    if (!holds_from_the_start(block_.predicate, others_, facts_) ||
        !holds_from_the_start(block_.predicate, all, facts_)) {
      refuse(site_, cat("the predicate of ", site_, " may skip the first term of a part"));
    }
  }

  /// Several results are bound first and stored after, each from a binding of its own.
  void check_form() const {
    const size_t count = reduction_.outputs.size();
    const auto items = items_of(block_.body);
    bool fits = count == 1 || items.size() == 2 * count;
    for (size_t i = 0; fits && count > 1 && i < count; ++i) {
      fits = items[i].as<Let>() && items[count + i].as<Store>() && items[count + i].get<Store>().value.as<Variable>();
    }
    if (!fits || items_of(block_.init).size() != count) {
      refuse(site_, cat(site_, " must store each start in its init, and bind each new result before it stores any"));
    }
    const auto* update = items[0].as<Store>() ? items[0].get<Store>().value.as<Binary>() : nullptr;
    if (update && update->op == BinaryOp::sub)
      refuse(site_, cat(site_, " subtracts its terms"), "add the negated terms");
  }

  /// Puts the results in the order in which they are bound.
  void follow_the_bindings() {
    const auto items = items_of(block_.body);
    const size_t count = reduction_.outputs.size();
    const arith::Reduction stored = reduction_;
    for (size_t to = 0; to < count && count > 1; ++to) {
      size_t from = 0;
      while (from < count && !items[count + from].get<Store>().value.same_as(items[to].get<Let>().var)) ++from;
      if (from == count) refuse(site_, cat(site_, " does not store '", items[to].get<Let>().var->name, "'"));
      reduction_.outputs[to] = stored.outputs[from];
      reduction_.values[to] = stored.values[from];
      reduction_.initial[to] = stored.initial[from];
      reduction_.reducer.lhs[to] = stored.reducer.lhs[from];
      reduction_.reducer.rhs[to] = stored.reducer.rhs[from];
      reduction_.reducer.results[to] = stored.reducer.results[from];
      if (!stored.reducer.identity.empty()) reduction_.reducer.identity[to] = stored.reducer.identity[from];
    }
  }

  /// The block's own start where counting it again does no harm, and else the identity.
  Exprs start_of_parts() const {
    const bool is_loaded = std::any_of(reduction_.initial.begin(), reduction_.initial.end(),
                                       [](const Expr& start) { return start.reads_memory(); });
    if (reduction_.is_idempotent && !is_loaded) return reduction_.initial;
    if (reduction_.reducer.identity.empty()) {
      refuse(site_, cat(site_, " starts from a value that it loads, and its update has no known identity"),
             "bring the start in with a block of its own");
    }
    return reduction_.reducer.identity;
  }

  /// How many of the outer loops must stay around the new block, because its inputs are made or declared in them.
  size_t shared_loops() const {
    size_t count = 0;
    for (size_t i = 0; loops_[i] != reducing_[0]; ++i) {
      for (const Site* leaf : loops_[i]->leaves()) {
        const bool matters = !leaf->block() ||
                             std::any_of(leaf->writes().begin(), leaf->writes().end(),
                                         [&](const Region& write) { return find_region(site_.reads(), write.buffer); });
        if (leaf != &site_ && matters) count = i + 1;
      }
    }
    return count;
  }

  Exprs with_part(Exprs indices, const Expr& part) const {
    indices.insert(indices.begin() + position_, part);
    return indices;
  }

  BlockAxis axis_for(const Site& loop, AxisKind kind) const {
    const For& header = *loop.loop();
    return {Var("v" + header.var->name, header.var.dtype()), kind, {header.min, header.extent}, header.var};
  }

  Exprs loads_of_parts(const Var& part, const Substitution& values) const {
    Exprs loads;
    for (size_t i = 0; i < parts_.size(); ++i) {
      const Exprs indices = with_part(reduction_.outputs[i].get<Load>().indices, part);
      loads.push_back(substitute(load(parts_[i], indices, reduction_.outputs[i].span()), values));
    }
    return loads;
  }

  Stmt assign(const Exprs& places, Exprs values, bool binds_first) const {
    Stmts items;
    const Span& span = block_.body.span();
    for (size_t i = 0; i < places.size() && binds_first && places.size() > 1; ++i) {
      const Var result("v_" + places[i].get<Load>().buffer->name, values[i].dtype());
      items.emplace_back(Let{result, values[i]}, span);
      values[i] = result;
    }
    for (size_t i = 0; i < places.size(); ++i) {
      items.push_back(store(places[i].get<Load>().buffer, places[i].get<Load>().indices, values[i], span));
    }
    return sequence(std::move(items));
  }

  static std::vector<Region> regions_of(const Exprs& loads) {
    std::vector<Region> regions;
    for (const Expr& one : loads) regions.push_back({one.get<Load>().buffer, box_of(one.get<Load>().indices)});
    return regions;
  }

  Block partial_block() const {
    Block block{.name = block_.name + "_rf", .predicate = block_.predicate, .annotations = block_.annotations};
    block.axes.push_back(axis_for(loop_, AxisKind::spatial));
    Substitution values, axis_of_loop{{loop_.loop()->var, block.axes[0].var}};
    for (const BlockAxis& axis : block_.axes) {
      if (!uses(axis.value, loop_.loop()->var)) {
        block.axes.push_back(axis);
        values[axis.var] = block.axes.back().var = Var(axis.var.get<Variable>(), axis.var.span());
        continue;
      }
      for (const Var& var : variables_of(axis.value)) {
        const Site* loop = program_.tree().find({0, var});
        if (axis_of_loop.contains(var) || std::find(loops_.begin(), loops_.end(), loop) == loops_.end()) continue;
        block.axes.push_back(axis_for(*loop, AxisKind::reduce));
        axis_of_loop[var] = block.axes.back().var;
      }
      values[axis.var] = substitute(axis.value, axis_of_loop);
    }
    const Exprs parts = loads_of_parts(block.axes[0].var, values);
    const Exprs terms = substitute(reduction_.values, values);
    if (has_axis(block, AxisKind::reduce)) {
      block.init = assign(parts, substitute(start_of_parts_, values), false);
      block.body = assign(parts, arith::combine(reduction_.reducer, parts, terms), true);
    } else {
      block.body = assign(parts, terms, false);
    }
    for (const Region& read : block_.reads) {
      const bool is_for_start = touches(block_.init, read.buffer) && !touches(block_.body, read.buffer);
      if (!find_region(block_.writes, read.buffer) && !is_for_start)
        block.reads.push_back({read.buffer, substitute(read.ranges, values)});
    }
    block.writes = regions_of(parts);
    return block;
  }

  /// A part that got no term was never written, so it is left out.
  Stmt final_nest() {
    Block block{.name = block_.name, .annotations = block_.annotations};
    block.predicate = facts_.unless_proven(substitute(block_.predicate, at_start(others_)));
    if (block.predicate) block.predicate = facts_.simplify(block.predicate);
    block.axes.push_back(axis_for(loop_, AxisKind::reduce));
    for (const BlockAxis& axis : block_.axes) {
      if (axis.axis_kind == AxisKind::spatial) block.axes.push_back(axis);
    }
    const Exprs parts = loads_of_parts(block.axes[0].var, {});
    block.init = assign(reduction_.outputs, substitute(reduction_.initial, reduce_axes_at_start()), false);
    block.body = assign(reduction_.outputs, arith::combine(reduction_.reducer, reduction_.outputs, parts), true);
    block.reads = regions_of(parts);
    for (const Region& read : block_.reads) {
      if (touches(block_.init, read.buffer) && !find_region(block_.writes, read.buffer))
        block.reads.push_back({read.buffer, substitute(read.ranges, reduce_axes_at_start())});
    }
    block.writes = regions_of(reduction_.outputs);
    std::vector<For> headers;
    for (const Site* loop : site_.loops(reducing_[0]->parent)) {
      if (!uses_any(loop->loop()->var, others_)) headers.push_back(*loop->loop());
    }
    return nest(std::move(headers), Stmt(std::move(block), site_.stmt.span()));
  }

  Substitution reduce_axes_at_start() const { return at_start(iterators_of(block_, AxisKind::reduce)); }

  Program& program_;
  const Site& loop_;
  const Site& site_;
  const Block& block_;
  Sites loops_;
  Facts facts_;
  Sites reducing_;
  Iterators others_;  ///< The loops that reduce, but for the one that is factored.
  arith::Reduction reduction_;
  Exprs start_of_parts_;
  std::vector<Buffer> parts_;
  int64_t position_ = 0;
};

}  // namespace

Place decompose_reduction(Program& program, const Site& block, const Site& loop) {
  if (!loop.holds(block) || &loop.scope() != &block.scope())
    refuse(loop, cat(loop, " is not one of the loops of ", block));
  require_self_contained(block);
  if (!block.block()->init || !is_accumulation(block)) require_reduction(block);
  for (const Region& write : block.writes()) {
    for (const Site* other : loop.leaves()) {
      const bool comes_before = other->order < block.order && find_region(other->reads(), write.buffer);
      if (other != &block && (comes_before || find_region(other->writes(), write.buffer))) {
        refuse(*other,
               cat(*other, " touches '", write.buffer->name, "' inside ", loop, ", and would see the init too early"));
      }
    }
  }
  const Block& old = *block.block();
  for (const Site* outer : loop.loops()) {
    if (runs_over(old, AxisKind::reduce, *outer)) {
      refuse(*outer, cat("a reduce axis of ", block, " runs over ", *outer, ", which is outside ", loop),
             cat("decompose at ", *outer));
    }
  }
  const Sites loops = block.loops(loop.parent);
  Facts facts(program.tree(), *loop.parent);
  require_one_start(block, loops, facts);

  Substitution values;
  std::vector<For> headers;
  for (const Site* inner : loops) {
    const For& header = *inner->loop();
    if (inner->loop()->loop_kind == LoopKind::thread && runs_over(old, AxisKind::reduce, *inner)) {
      refuse(*inner, cat(block, " reduces across the threads of ", *inner, ", and needs its init for that"));
    }
    if (runs_over(old, AxisKind::spatial, *inner)) {
      headers.push_back(copy_header(header, header.var->name + "_init", values));
      for (const char* key : {"software_pipeline_stage", "software_pipeline_order", "software_pipeline_async_stages"}) {
        headers.back().annotations.erase(key);
      }
    } else {
      values[header.var] = substitute(header.min, values);
    }
  }
  for (const For& header : headers) facts.bind(header.var, {header.min, header.extent});
  Block init{.name = old.name + "_init", .matches = old.matches, .body = old.init, .annotations = old.annotations};
  Expr predicate = substitute(old.predicate, values);
  require_first_term(block, loops);
  for (const BlockAxis& axis : old.axes) {
    if (axis.axis_kind == AxisKind::spatial) {
      init.axes.push_back(axis);
      continue;
    }
    // A loop that is spatial too repeats the init, which does no harm unless that reads the result.
    const Expr start = substitute(axis.value, at_start(iterators_of(loops)));
    if (!facts.same(start, axis.domain.min) || init_keeps_result(old))
      predicate = logical_and(predicate, eq(substitute(axis.value, values), axis.domain.min));
    values[axis.var] = axis.domain.min;
  }
  std::erase_if(init.matches, [&](const Match& match) { return !touches(old.init, match.buffer); });
  init.predicate = facts.unless_proven(predicate);
  init = program.tree().with_inferred_regions(std::move(init));
  init.writes = old.writes;
  for (const Region& read : init.reads) {
    for (const Site* writer : writers_of(loop, read.buffer)) {
      if (writer != &block)
        refuse(*writer, cat("the init reads '", read.buffer->name, "', which ", *writer, " writes inside ", loop));
    }
  }
  const Place place = program.number(init);
  const Stmt first = nest(std::move(headers), renew_definitions(Stmt(std::move(init), block.stmt.span()), values));
  program.update_block(block, [](Block& update) {
    update.name += "_update";
    update.init = {};
    read_own_results(update);
  });
  insert_before(program, loop, first);
  return place;
}

Place rfactor(Program& program, const Site& loop, int64_t factor_axis) {
  const Sites leaves = loop.leaves();
  if (leaves.size() != 1)
    refuse(loop, cat("it holds ", leaves.size(), " blocks or statements, and must hold one block"));
  const Site& block = *leaves[0];
  if (loop.loop()->loop_kind != LoopKind::serial) refuse(loop, "it is not a serial loop");
  require_pipeline(program, block.scope());
  require_reduction(block);
  require_self_contained(block);
  for (const Region& write : block.writes()) require_lasting(block, write.buffer);
  return Factoring(program, loop, block).apply(factor_axis);
}

}  // namespace stratir::schedule
