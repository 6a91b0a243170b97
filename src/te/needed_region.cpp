#include "te/needed_region.h"

#include <algorithm>
#include <unordered_set>

#include "ir/build.h"

namespace stratir::te {
namespace {

using Variables = std::unordered_set<ir::Var>;
using Box = std::vector<arith::Extremes>;

bool uses_any(const ir::Expr& expr, const Variables& variables) {
  return ir::any_expr(expr, [&](const ir::Expr& part) { return variables.contains(part.as_var()); });
}

/// The loops of `reader` whose iterations all use one computed region of `producer`.
Variables varying_loops(const StagePlan& producer, const StagePlan& reader) {
  Variables varying;
  for (size_t i = 0; i < reader.loops.size(); ++i) {
    const Loop& loop = reader.loops[i];
    const bool is_inside = i >= producer.depth;
    const bool stays_apart = loop.is_hardware() && producer.in_kernel;
    if ((is_inside && !stays_apart) || producer.is_shared_by(loop)) varying.insert(loop.var);
  }
  return varying;
}

/// The axes of `reader` that run over all their values. Asking for their own ranges is exact, where the ranges of the
/// loops that they were split into may overshoot.
std::vector<ir::Var> fully_varying_axes(const StagePlan& reader, const Variables& varying) {
  std::vector<ir::Var> axes;
  for (size_t i = reader.depth; i < reader.loops.size(); ++i) {
    const Loop& loop = reader.loops[i];
    if (loop.leaf != nullptr && varying.contains(loop.var)) axes.push_back(loop.leaf->axis.var);
  }
  const auto is_full = [&](const ir::Var& axis) { return std::ranges::count(axes, axis) != 0; };
  const std::vector<Relation>& relations = reader.stage->relations;
  for (size_t i = relations.size(); i-- > 0;) {
    const Relation& relation = relations[i];
    if (relation.kind != Relation::Kind::fuse) {
      if (is_full(relation.outer) && is_full(relation.inner)) axes.push_back(relation.whole);
    } else if (is_full(relation.whole)) {
      axes.insert(axes.end(), {relation.inner, relation.outer});
    }
  }
  return axes;
}

void add_boxes(const StagePlan& producer, const StagePlan& reader, arith::Analyzer& analyzer, std::vector<Box>& boxes) {
  const arith::Analyzer::Scope scope(analyzer);
  bind_loops(reader.loops, reader.loops.size(), analyzer);
  Variables varying = varying_loops(producer, reader);
  const std::vector<ir::Var> axes = fully_varying_axes(reader, varying);
  ir::Substitution runners;
  for (const ir::Var& axis : axes) runners[axis] = ir::Var(axis->name, reader.extents.at(axis).dtype());
  const ir::Substitution values = reader.values(reader.offsets(runners));
  const ir::Substitution loop_values = reader.values(reader.offsets());
  for (const ir::Var& axis : axes) {
    const ir::Var runner = runners.at(axis).as_var();
    analyzer.bind(runner, {ir::constant(runner.dtype(), 0), ir::substitute(reader.extents.at(axis), loop_values)});
    varying.insert(runner);
  }
  const auto varies = [&](const ir::Var& var) { return varying.contains(var); };
  Definition parts = reader.definition;
  for_each_part(parts, [&](const ir::Expr& part) {
    ir::for_each_access(part, [&](const ir::Access& access) {
      const Tensor* tensor = tensor_of(access.buffer);
      if (tensor == nullptr || tensor->op != producer.stage->origin) return;
      Box& box = boxes.emplace_back();
      for (const ir::Expr& index : access.indices) {
        const bool is_plain = !index.dtype().is_vector();
        box.push_back(is_plain ? analyzer.relax(ir::substitute(index, values), varies) : arith::Extremes{});
      }
    });
  });
}

class Hull {
 public:
  Hull(const StagePlan& producer, arith::Analyzer& analyzer) : analyzer_(analyzer) {
    const auto add = [&](const Loop& loop) {
      loop_variables_.insert(loop.var);
      const auto lacks = [&](const StagePlan* reader) { return !reader->has_loop(loop.var); };
      if (std::ranges::any_of(producer.readers, lacks)) unusable_.insert(loop.var);
    };
    for (const Loop& loop : producer.loops) add(loop);
    for (const Loop& loop : *producer.launch) {
      if (!loop.var) continue;
      add(loop);
      if (!producer.has_loop(loop.var)) analyzer.bind(loop.var, {ir::constant(loop.var.dtype(), 0), loop.extent});
    }
  }

  ir::Range along(size_t dimension, const std::vector<Box>& boxes, const ir::Range& whole) {
    ir::Expr low = usable(boxes.front()[dimension].min);
    ir::Expr high = usable(boxes.front()[dimension].max);
    for (const Box& box : boxes) {
      low = outermost(low, usable(box[dimension].min), ir::BinaryOp::le);
      high = outermost(high, usable(box[dimension].max), ir::BinaryOp::ge);
    }
    const ir::Expr last = whole.extent - 1;
    if (!low || (!moves(low) && !analyzer_.prove(ir::ge(low, 0)))) low = whole.min;
    if (!high || (!moves(high) && analyzer_.prove(ir::ge(high, last)))) high = last;
    const ir::Expr extent = steady_bound(analyzer_.simplify_index(high - low + 1));
    if (!extent || analyzer_.prove(ir::ge(extent, whole.extent))) return whole;
    const bool is_constant = ir::as_integer(extent).has_value();
    if (!is_constant && !moves(low) && !analyzer_.prove(ir::le(high, last))) return whole;
    const DType dtype = whole.extent.dtype();
    return {
        analyzer_.simplify_index(ir::cast(dtype, low)),
        analyzer_.simplify_index(ir::cast(dtype, analyzer_.prove(ir::ge(extent, 0)) ? extent : ir::max(extent, 0)))};
  }

 private:
  [[nodiscard]] bool moves(const ir::Expr& expr) const { return uses_any(expr, loop_variables_); }

  [[nodiscard]] ir::Expr usable(const ir::Expr& bound) const {
    return bound && !bound.reads_memory() && !uses_any(bound, unusable_) ? bound : ir::Expr();
  }

  /// Whichever of the two is always on that side of the other, or null.
  ir::Expr outermost(const ir::Expr& a, const ir::Expr& b, ir::BinaryOp side) {
    if (!a || !b) return {};
    if (a.same_as(b) || analyzer_.prove(ir::apply(side, a, b))) return a;
    return analyzer_.prove(ir::apply(side, b, a)) ? b : ir::Expr();
  }

  /// An upper bound that is the same in every iteration, or null.
  ir::Expr steady_bound(const ir::Expr& extent) {
    if (!moves(extent)) return extent;
    const ir::Expr loose =
        analyzer_.relax(extent, [&](const ir::Var& var) { return loop_variables_.contains(var); }).max;
    // The ends of a fused and split range, such as (4 * i + 3) // 10 and 4 * i // 10, move together.
    for (int64_t guess = 1; guess <= max_guess; guess += 1 + guess / 8) {
      if (loose && ir::as_integer(loose).value_or(INT64_MAX) <= guess) break;
      if (analyzer_.prove(ir::le(extent, guess))) return ir::constant(extent.dtype(), guess);
    }
    return loose && !loose.reads_memory() ? loose : ir::Expr();
  }

  static constexpr int64_t max_guess = 64;
  arith::Analyzer& analyzer_;
  Variables loop_variables_;
  Variables unusable_;  ///< Thread variables that some reader does not have.
};

}  // namespace

std::vector<ir::Range> whole_tensor(const Definition& definition) {
  std::vector<ir::Range> ranges;
  for (const ir::Expr& extent : definition.outputs.front().shape) {
    ranges.push_back({ir::constant(extent.dtype(), 0), extent});
  }
  return ranges;
}

std::vector<ir::Range> needed_region(const StagePlan& producer, arith::Analyzer& analyzer) {
  std::vector<ir::Range> region = whole_tensor(producer.definition);
  const auto is_external = [](const StagePlan* plan) { return plan->definition.kind != Definition::Kind::compute; };
  if (is_external(&producer) || std::ranges::any_of(producer.readers, is_external)) return region;
  std::vector<Box> boxes;
  for (const StagePlan* reader : producer.readers) add_boxes(producer, *reader, analyzer, boxes);
  const arith::Analyzer::Scope scope(analyzer);
  bind_loops(producer.loops, producer.depth, analyzer);
  Hull hull(producer, analyzer);
  for (size_t i = 0; i < region.size(); ++i) region[i] = hull.along(i, boxes, region[i]);
  return region;
}

}  // namespace stratir::te
