#include "lower/reduction_nest.h"

#include <algorithm>

#include "ir/build.h"

namespace stratir::lower {

using namespace ir;

Activity::Activity(const Stmt& stmt) {
  for_each_access(stmt, [&](const Access& access) {
    Counts& counts = by_data[access.buffer->data];
    ++counts.accesses;
    counts.writes += access.kind == Access::Kind::load ? 0 : 1;
  });
  for_each_stmt(stmt, [&](const Stmt& part) {
    const bool has_matches = part.as<Block>() && !part.get<Block>().matches.empty();
    unknowns += has_matches || part.as<Evaluate>() || part.as<Jump>() || part.as<Return>() ? 1 : 0;
  });
}

Activity::Counts Activity::of(const Var& data) const {
  const auto found = by_data.find(data);
  return found == by_data.end() ? Counts{} : found->second;
}

ReductionNest::ReductionNest(const Surroundings& surroundings)
    : surroundings_(surroundings), levels_(surroundings.levels), block_(levels_.back().stmt.get<Block>()) {
  for (const BlockAxis& axis : block_.axes) {
    collect_sources(axis.value, axis.axis_kind == AxisKind::reduce ? reduce_sources_ : spatial_sources_);
  }
  for_each_access(levels_.back().stmt, [&](const Access& access) {
    if (access.kind != Access::Kind::load) outputs_.insert(access.buffer->data);
  });
  for_each_access(block_.init, [&](const Access& access) { init_inputs_.insert(access.buffer->data); });
}

/// The variables in `expr`, and in the bindings that it uses.
void ReductionNest::collect_sources(const Expr& expr, std::unordered_set<Var>& sources) const {
  for (const Var& var : variables_of(expr)) {
    const auto found = surroundings_.definitions.find(var);
    if (sources.insert(var).second && found != surroundings_.definitions.end()) {
      collect_sources(found->second.value, sources);
    }
  }
}

bool ReductionNest::reduces(size_t level) const {
  const For* loop = loop_at(level);
  return loop && reduce_sources_.contains(loop->var) && !is_integer(loop->extent, 1);
}

bool ReductionNest::is_spatial(size_t level) const {
  const For* loop = loop_at(level);
  return loop && spatial_sources_.contains(loop->var) && !is_integer(loop->extent, 1);
}

bool ReductionNest::is_serial_reduce(size_t level) const {
  return reduces(level) && !is_hardware_loop(*loop_at(level));
}

bool ReductionNest::uses_reduce_loop(const Expr& expr) const {
  std::unordered_set<Var> sources;
  collect_sources(expr, sources);
  for (size_t level = 0; level < levels_.size(); ++level) {
    if (reduces(level) && sources.contains(loop_at(level)->var)) return true;
  }
  return false;
}

size_t ReductionNest::find_anchor(size_t first) const {
  size_t anchor = levels_.size() - 1;
  for (size_t level = anchor; level-- > first && can_copy(level);) {
    if (!is_serial_reduce(level) && !uses_reduce_loop(levels_[level].condition)) continue;
    if (!can_anchor(level)) break;
    anchor = level;
  }
  return anchor;
}

bool ReductionNest::can_copy(size_t level) const {
  const Stmt& stmt = levels_[level].stmt;
  if (const auto* block = stmt.as<Block>()) return block->axes.empty() && block->matches.empty() && !block->init;
  const For* loop = loop_at(level);
  if (!loop) return !stmt.as<While>();
  if (reduces(level)) return !is_spatial(level);
  return is_spatial(level) || is_hardware_loop(*loop) || is_integer(loop->extent, 1);
}

bool ReductionNest::can_anchor(size_t level) const {
  const auto is_inside = [&](const Var& var) {
    const auto found = surroundings_.definitions.find(var);
    return found != surroundings_.definitions.end() && found->second.depth > level;
  };
  const auto is_unknown = [&](const Expr& part) { return part.as<Load>() || is_inside(part.as_var()); };
  for (size_t inner = level + 1; inner < levels_.size(); ++inner) {
    const For* loop = loop_at(inner);
    if (!loop) continue;
    if (any_expr(loop->min, is_unknown) || (!is_serial_reduce(inner) && any_expr(loop->extent, is_unknown)))
      return false;
  }
  if (std::any_of(outputs_.begin(), outputs_.end(), is_inside) ||
      std::any_of(init_inputs_.begin(), init_inputs_.end(), is_inside)) {
    return false;
  }
  const Activity &all = activity_at(level), &own = activity_at(levels_.size() - 1);
  const auto is_only_touched_here = [&](const Var& data) { return all.of(data) == own.of(data); };
  const auto is_only_written_here = [&](const Var& data) { return all.of(data).writes == own.of(data).writes; };
  return all.unknowns == 0 && std::all_of(outputs_.begin(), outputs_.end(), is_only_touched_here) &&
         std::all_of(init_inputs_.begin(), init_inputs_.end(), is_only_written_here);
}

const Activity& ReductionNest::activity_at(size_t level) const {
  const Surroundings::Level& at = levels_[level];
  return at.activity ? *at.activity : at.activity.emplace(at.stmt);
}

Expr ReductionNest::seen_from(size_t anchor, const Expr& expr) const {
  return rewrite_exprs(expr, [&](const Expr& part) -> Expr {
    const Var var = part.as_var();
    if (!var) return part;
    for (const BlockAxis& axis : block_.axes) {
      if (axis.var == var) return cast(var.dtype(), seen_from(anchor, axis.value));
    }
    const auto found = surroundings_.definitions.find(var);
    const bool is_inner = found != surroundings_.definitions.end() && found->second.depth > anchor;
    return is_inner && found->second.value ? seen_from(anchor, found->second.value) : part;
  });
}

Exprs ReductionNest::conditions_from(size_t anchor) const {
  Exprs conditions;
  for (size_t level = anchor; level < levels_.size(); ++level) {
    for (const Expr& part : conjuncts(levels_[level].condition)) conditions.push_back(seen_from(anchor, part));
  }
  return conditions;
}

Expr ReductionNest::at_start(size_t anchor) const {
  Exprs parts;
  for (const BlockAxis& axis : block_.axes) {
    if (axis.axis_kind == AxisKind::reduce) parts.push_back(seen_from(anchor, eq(axis.var, axis.domain.min)));
  }
  return all_of(parts);
}

Substitution ReductionNest::first_trips(size_t anchor, bool threads) const {
  Substitution values;
  for (size_t level = 0; level < levels_.size(); ++level) {
    if (is_serial_reduce(level) ? level >= anchor : threads && reduces(level)) {
      values[loop_at(level)->var] = loop_at(level)->min;
    }
  }
  return values;
}

Stmt ReductionNest::in_spatial_loops(size_t anchor, Stmt body) const {
  for (size_t level = levels_.size(); level-- > anchor;) {
    if (!loop_at(level) || is_serial_reduce(level)) continue;
    For loop = *loop_at(level);
    loop.body = std::move(body);
    body = Stmt(std::move(loop), levels_[level].stmt.span());
  }
  return renew_definitions(body);
}

}  // namespace stratir::lower
