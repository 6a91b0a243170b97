#include "te/stage_graph.h"

#include <algorithm>
#include <unordered_set>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "support/error.h"
#include "support/numbers.h"

namespace stratir::te {
namespace {

Axis axis_over(std::string name, const ir::Expr& extent, bool reduces = false) {
  return {ir::Var(std::move(name), extent.dtype()), {ir::constant(extent.dtype(), 0), extent}, reduces};
}

ir::Exprs variables_of(const std::vector<Axis>& axes) {
  ir::Exprs variables;
  for (const Axis& axis : axes) variables.push_back(axis.var);
  return variables;
}

ir::Exprs load_outputs(const Operation& op, const ir::Exprs& indices) {
  ir::Exprs loads;
  for (size_t i = 0; i < op->outputs.size(); ++i) loads.push_back(ir::load(Tensor{op, i}.handle(), indices, op->span));
  return loads;
}

/// The extent of every axis of a stage that computes its whole tensor.
ir::Substitution whole_extents(const Stage& stage) {
  ir::Substitution extents;
  for (const Axis& axis : stage.op->axes) extents[axis.var] = axis.domain.extent;
  for (const Axis& axis : stage.op->reduce_axes) extents[axis.var] = axis.domain.extent;
  for (const Axis& axis : stage.units) extents[axis.var] = axis.domain.extent;
  derive_extents(stage.relations, extents);
  return extents;
}

/// Writes `definition` over some of the loops of `stage`, whose values are in `offsets`. Gives the condition under
/// which they name a point of the operation's domain, or null if they always do.
ir::Expr rewrite_over_loops(Definition& definition, const Stage& stage, const ir::Substitution& extents,
                            ir::Substitution offsets) {
  derive_offsets(stage.relations, extents, offsets);
  arith::Analyzer analyzer;
  ir::Expr in_domain;
  for (const Relation& relation : stage.relations) {
    if (relation.kind == Relation::Kind::fuse || !offsets.contains(relation.whole)) continue;
    const ir::Expr& extent = extents.at(relation.whole);
    if (analyzer.prove_equal(extents.at(relation.outer) * extents.at(relation.inner), extent)) continue;
    in_domain = ir::logical_and(in_domain, ir::lt(offsets.at(relation.whole), extent));
  }
  ir::Substitution values;
  for (const std::vector<Axis>* axes : {&stage.op->axes, &stage.op->reduce_axes}) {
    for (const Axis& axis : *axes) {
      if (offsets.contains(axis.var)) values[axis.var] = axis.domain.min + offsets.at(axis.var);
    }
  }
  for_each_part(definition, [&](ir::Expr& part) { part = ir::substitute(part, values); });
  return in_domain;
}

/// The axes that `axis` is tied to by splits and fusions, and itself.
std::unordered_set<ir::Var> relatives_of(const Stage& stage, const ir::Var& axis) {
  std::unordered_set<ir::Var> family{axis};
  for (size_t before = 0; before != family.size();) {
    before = family.size();
    for (const Relation& relation : stage.relations) {
      if (family.contains(relation.whole) || family.contains(relation.outer) || family.contains(relation.inner)) {
        family.insert({relation.whole, relation.outer, relation.inner});
      }
    }
  }
  return family;
}

}  // namespace

StageGraph::StageGraph(std::vector<Operation> outputs) : outputs_(std::move(outputs)) {
  for (const Operation& op : in_dependency_order(outputs_)) stage_of_[op.node()] = &stages_.emplace_back(op);
}

Stage* StageGraph::find(const Operation& op) const {
  const auto found = stage_of_.find(op.node());
  return found == stage_of_.end() ? nullptr : found->second;
}

Stage& StageGraph::stage_of(const Operation& op) const {
  Stage* stage = find(op);
  if (stage == nullptr) {
    refuse(cat("'", op->name, "' is not in this schedule"), "create the schedule from an output that depends on it");
  }
  return *stage;
}

Stage& StageGraph::insert_beside(const Stage& neighbour, bool after, const Operation& op) {
  auto place = std::ranges::find_if(stages_, [&](const Stage& stage) { return &stage == &neighbour; });
  if (after) ++place;
  return *(stage_of_[op.node()] = &*stages_.emplace(place, op));
}

void StageGraph::redefine(Stage& stage, Definition definition, bool keeps_loops) {
  const Operation op(std::move(definition));
  former_ops_.push_back(stage.op);
  stage_of_[op.node()] = &stage;
  stage.op = op;
  if (!keeps_loops) stage.restart(op);
}

Operation StageGraph::cache_read(const Tensor& tensor, ir::Scope scope, const std::vector<Operation>& readers) {
  const Stage& source = stage_of(tensor.op);
  const Tensor read{source.origin, tensor.index};
  for (const Operation& reader : readers) {
    if (reader->kind == Definition::Kind::scan) {
      refuse(cat("the scan '", reader->name, "' reads nothing itself"), "name its updates as the readers");
    }
    if (std::ranges::count(inputs_of(*stage_of(reader).op), read) == 0) {
      refuse(cat("'", reader->name, "' does not read '", read.name(), "'"),
             "after cache_write or rfactor, the new stage is the reader");
    }
  }
  Definition copy{
      .kind = Definition::Kind::compute, .name = cat(read.name(), ".", ir::name_of(scope)), .span = read.op->span};
  for (const ir::Expr& extent : read.op->outputs[read.index].shape) {
    copy.axes.push_back(axis_over(cat("ax", copy.axes.size()), extent));
  }
  copy.values = {ir::load(read.handle(), variables_of(copy.axes), copy.span)};
  Operation cache(std::move(copy));
  insert_beside(source, true, cache).scope = scope;

  const ir::Buffer cached = Tensor{cache}.handle();
  const auto redirect = [&](ir::Buffer& buffer) {
    if (const Tensor* input = tensor_of(buffer); input != nullptr && *input == read) buffer = cached;
  };
  for (const Operation& reader : readers) {
    Definition definition = *stage_of(reader).op;
    for (ir::Buffer& input : definition.inputs) redirect(input);
    for_each_part(definition, [&](ir::Expr& part) {
      part = ir::rewrite_accesses(part, [&](ir::Buffer& buffer, ir::Exprs& /*indices*/) { redirect(buffer); });
    });
    redefine(stage_of(reader), std::move(definition), true);
  }
  return cache;
}

Operation StageGraph::cache_write(const Operation& op, ir::Scope scope) {
  Stage& stage = stage_of(op);
  if (op->kind != Definition::Kind::compute)
    refuse(cat("'", op->name, "' is not a compute, so it has no write to cache"));
  const ir::Substitution extents = whole_extents(stage);
  Definition work = *stage.op;
  work.name = cat(work.name, ".", ir::name_of(scope));
  work.axes.clear();
  ir::Substitution offsets;
  for (const Leaf& leaf : stage.leaves) {
    if (leaf.axis.reduces) continue;
    work.axes.push_back(axis_over(cat(leaf.axis.var->name, ".c"), extents.at(leaf.axis.var)));
    offsets[leaf.axis.var] = work.axes.back().var;
  }
  if (const ir::Expr in_domain = rewrite_over_loops(work, stage, extents, std::move(offsets))) {
    if (work.is_reduction()) work.condition = ir::logical_and(in_domain, work.condition);
    for (ir::Expr& value : work.is_reduction() ? work.init : work.values) {
      value = ir::if_then_else(in_domain, value, ir::constant(value.dtype(), 0));
    }
  }
  Operation cache(std::move(work));

  ir::Substitution places;
  for (const Axis& axis : stage.op->axes) places[axis.var] = axis.var;
  for (const Axis& axis : stage.units) places[axis.var] = axis.domain.min;
  for (const Relation& relation : stage.relations) {
    const ir::Expr& size = extents.at(relation.inner);
    if (relation.kind == Relation::Kind::fuse && places.contains(relation.outer)) {
      places[relation.whole] = places.at(relation.outer) * size + places.at(relation.inner);
    } else if (relation.kind != Relation::Kind::fuse && places.contains(relation.whole)) {
      places[relation.outer] = ir::floordiv(places.at(relation.whole), size);
      places[relation.inner] = ir::floormod(places.at(relation.whole), size);
    }
  }
  ir::Exprs indices;
  for (const Leaf& leaf : stage.leaves) {
    if (!leaf.axis.reduces) indices.push_back(places.at(leaf.axis.var));
  }
  insert_beside(stage, false, cache).scope = scope;
  redefine(stage,
           {.kind = Definition::Kind::compute,
            .name = op->name,
            .tag = op->tag,
            .attrs = op->attrs,
            .span = op->span,
            .axes = stage.op->axes,
            .values = load_outputs(cache, indices)},
           false);
  return cache;
}

Operation StageGraph::rfactor(const Operation& op, const ir::Var& axis, int64_t position) {
  Stage& stage = stage_of(op);
  if (!stage.leaves[stage.position_of(axis)].axis.reduces) {
    refuse(cat("'", op->name, "' does not reduce over '", axis->name, "', so it cannot be factored there"));
  }
  const auto rank = static_cast<int64_t>(stage.op->axes.size());
  if (position < -rank - 1 || position > rank) {
    refuse(cat("factor_axis is ", position, ", and must lie from ", -rank - 1, " to ", rank));
  }
  if (position < 0) position += rank + 1;
  const ir::Substitution extents = whole_extents(stage);
  const ir::Expr& parts = extents.at(axis);
  if (parts.reads_memory() ||
      std::ranges::any_of(stage.op->axes, [&](const Axis& spatial) { return ir::uses(parts, spatial.var); })) {
    refuse(cat("the extent of '", axis->name, "' differs between the elements of '", op->name, "'"),
           "split it, and factor the loop of constant extent");
  }

  const std::unordered_set<ir::Var> family = relatives_of(stage, axis);
  Definition partial = *stage.op;
  partial.name += ".rf";
  partial.init.clear();
  std::erase_if(partial.reduce_axes, [&](const Axis& reduced) { return family.contains(reduced.var); });
  ir::Substitution offsets;
  std::vector<Axis> remaining;
  for (const Leaf& leaf : stage.leaves) {
    const ir::Var& var = leaf.axis.var;
    if (!family.contains(var)) continue;
    if (ir::as_integer(extents.at(var)).value_or(0) > highest_integer(var.dtype())) {
      refuse(cat("'", var->name, "' has more trips than ", var.dtype(), " holds"), "give the reduce axes int64 bounds");
    }
    offsets[var] = var;
    const Axis loop{var, {ir::constant(var.dtype(), 0), ir::cast(var.dtype(), extents.at(var))}, var != axis};
    if (loop.reduces) remaining.push_back(loop);
    if (!loop.reduces) partial.axes.insert(partial.axes.begin() + position, loop);
  }
  const ir::Expr in_domain = rewrite_over_loops(partial, stage, extents, std::move(offsets));
  partial.condition = ir::logical_and(in_domain, partial.condition);
  partial.reduce_axes.insert(partial.reduce_axes.end(), remaining.begin(), remaining.end());
  Operation factored(std::move(partial));

  Definition total = *stage.op;
  total.reduce_axes = {axis_over(cat(axis->name, ".v"), parts, true)};
  total.condition = {};
  ir::Exprs indices = variables_of(total.axes);
  indices.insert(indices.begin() + position, total.reduce_axes.front().var);
  total.values = load_outputs(factored, indices);
  insert_beside(stage, false, factored);
  redefine(stage, std::move(total), false);
  return factored;
}

}  // namespace stratir::te
