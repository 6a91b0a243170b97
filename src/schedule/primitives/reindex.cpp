#include <algorithm>

#include "schedule/analysis/dataflow.h"
#include "schedule/analysis/iter_map.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

bool any_uses(const Exprs& exprs, const Var& var) {
  return std::any_of(exprs.begin(), exprs.end(), [&](const Expr& expr) { return uses(expr, var); });
}

/// A buffer that stands between a block and the one element of another that it touches each time it runs.
struct Detour {
  const Site& block;
  Buffer source;
  bool is_write;
  Exprs indices;   ///< Into `source`.
  Iterators axes;  ///< Those of the block that the indices use.

  Detour(const Tree& tree, const Site& site, Buffer buffer, bool writes)
      : block(site), source(std::move(buffer)), is_write(writes), indices(only_indices(site, source)) {
    for (const Iterator& axis : iterators_of(*block.block())) {
      if (any_uses(indices, axis.var)) axes.push_back(axis);
    }
    require_self_contained(block);
    const Site& nest = block.below(block.scope());
    for (const Site* other : nest.leaves()) {
      if (other != &block && nest.loop() &&
          (find_region(other->writes(), source) || (is_write && find_region(other->reads(), source)))) {
        refuse(*other, cat(*other, " touches '", source->name, "' within the loops of ", block));
      }
    }
    if (is_write ? reads_old_value(tree, block, source) : find_region(block.writes(), source) != nullptr) {
      refuse(block, cat(block, " both reads and writes '", source->name, "'"));
    }
    if (is_write && any_stmt(block.stmt, [](const Stmt& stmt) { return stmt.as<If>() != nullptr; })) {
      refuse(block, cat(block, " may write '", source->name, "' only under a condition"));
    }
  }

  /// Copies between the two buffers in `stage`, whose axes stand for `axes`, before or after the block's loops.
  Place add(Program& program, const Buffer& buffer, const Exprs& layout, Stage stage) const {
    Substitution values;
    for (size_t i = 0; i < axes.size(); ++i) values[axes[i].var] = stage.axes[i].var;
    const Exprs original = substitute(indices, values), cached = substitute(layout, values);
    const Span& span = block.stmt.span();
    stage.body = is_write ? store(source, original, load(buffer, cached, span), span)
                          : store(buffer, cached, load(source, original, span), span);
    stage.predicate = logical_and(stage.predicate, within_source(program.tree(), stage));

    Block changed = rewrite_accesses(block.stmt, [&](Buffer& accessed, Exprs& at) {
                      if (accessed == source) std::tie(accessed, at) = std::tie(buffer, layout);
                    }).get<Block>();
    for (auto* regions : {&changed.reads, &changed.writes}) {
      for (Region& region : *regions) {
        if (region.buffer == source) region = {buffer, box_of(layout)};
      }
    }
    const Site& scope = block.scope();
    program.replace(block, Stmt(std::move(changed), span));
    program.allocate(scope, buffer);
    const auto [stmt, place] = make_stage(program, std::move(stage), span);
    (is_write ? insert_after : insert_before)(program, block.below(scope), stmt);
    return place;
  }

  /// The block may read under a condition that keeps the indices in bounds.
  Expr within_source(const Tree& tree, const Stage& stage) const {
    if (!any_expr(block.stmt, [](const Expr& expr) { return expr.as<Select>() != nullptr; }) &&
        !block.block()->predicate && !any_stmt(block.stmt, [](const Stmt& stmt) { return stmt.as<If>() != nullptr; })) {
      return {};
    }
    Facts facts(tree, block.scope());
    facts.bind(stage.loops);
    for (const Expr& part : conjuncts(stage.predicate)) facts.assume(part);
    Substitution values;
    for (size_t i = 0; i < axes.size(); ++i) values[axes[i].var] = stage.values[i];
    Expr condition;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      if (indices[axis].reads_memory())
        refuse(block, cat("it indexes '", source->name, "' by a load, under a condition"));
      condition = logical_and(
          condition, facts.unless_proven_within(substitute(indices[axis], values), from_zero(source->shape[axis])));
    }
    return condition;
  }
};

/// The first of the largest parts of `value` that `is_term` accepts, among those that are always evaluated.
Expr find_term(const Expr& value, FunctionRef<bool(const Expr&)> is_term) {
  if (is_term(value)) return value;
  const bool is_lazy =
      (value.as<Select>() && value.get<Select>().lazy) || (value.as<Binary>() && is_logical(value.get<Binary>().op));
  Expr found;
  for_each_child(value, [&](const Expr& child) {
    if (!found && !is_lazy) found = find_term(child, is_term);
  });
  return found;
}

}  // namespace

Place cache_term(Program& program, const Site& block, const std::vector<int64_t>& positions, bool strips_casts) {
  require_self_contained(block);
  const Block& old = *block.block();
  const Store& update = require_single_store(block);
  Iterators chosen, others = iterators_of(old);
  for (const int64_t position : positions) {
    if (position < 0 || position >= std::ssize(old.axes) ||
        std::count(positions.begin(), positions.end(), position) > 1)
      refuse(block, cat("[", join(positions), "] is not a choice from its ", old.axes.size(), " axes"));
    const BlockAxis& axis = old.axes[position];
    if (!is_integer(axis.domain.min, 0))
      refuse(block, cat("the axis '", axis.var->name, "' of ", block, " does not start at 0"));
    chosen.push_back({axis.var, axis.domain});
    std::erase_if(others, [&](const Iterator& other) { return other.var == axis.var; });
  }
  require_all_instances(program.tree(), block);
  const Site& scope = block.scope();
  const Site& top = block.below(scope);
  Expr term = find_term(update.value, [&](const Expr& part) {
    const auto is_used = [&](const Iterator& axis) { return uses(part, axis.var); };
    const auto may_change = [&](const Expr& inner) {
      if (const auto* load = inner.as<Load>())
        return top.loop() ? !writers_of(top, load->buffer).empty() : load->buffer->data == update.buffer->data;
      return inner.dtype().is_handle() || (inner.as_var() && program.tree().defines_within(inner.as_var(), top));
    };
    return part.reads_memory() && !uses_any(part, others) && std::all_of(chosen.begin(), chosen.end(), is_used) &&
           !any_expr(part, may_change);
  });
  if (!term) refuse(block, cat("no part of what ", block, " stores depends on just these axes"));
  while (strips_casts && term.as<Cast>() && term.get<Cast>().value.dtype().bits < term.dtype().bits)
    term = Expr(term.get<Cast>().value);

  Exprs shape;
  for (const Iterator& axis : chosen) shape.push_back(axis.range.extent);
  std::string name;
  for_each_access(term, [&](const Access& access) { name = name.empty() ? access.buffer->name : name; });
  const auto is_taken = [&](const Buffer& other) { return other->name.starts_with(name + "_term"); };
  const auto taken = std::count_if(scope.block()->buffers.begin(), scope.block()->buffers.end(), is_taken);
  const Span& span = block.stmt.span();
  const Buffer cached({.name = taken > 0 ? cat(name, "_term", taken) : name + "_term",
                       .dtype = term.dtype(),
                       .shape = shape,
                       .span = span});
  Stage stage{cached->name, make_iterators("ax", shape), make_iterators("v", shape), {}, {}, {}};
  Substitution values;
  for (size_t i = 0; i < chosen.size(); ++i) values[chosen[i].var] = stage.axes[i].var;
  stage.body = store(cached, vars_of(stage.axes), substitute(term, values), span);
  Block changed = old;
  changed.body = rewrite_exprs(old.body, [&](const Expr& part) {
    return equal(part, term) ? load(cached, vars_of(chosen), part.span()) : part;
  });
  program.replace(block, Stmt(program.tree().with_inferred_regions(std::move(changed)), span));
  program.allocate(scope, cached);
  const auto [stmt, place] = make_stage(program, std::move(stage), span);
  insert_before(program, top, stmt);
  return place;
}

Place reindex(Program& program, const Site& block, const Buffer& buffer, bool is_write) {
  const Detour detour(program.tree(), block, buffer, is_write);
  if (is_write) require_all_instances(program.tree(), block);
  Exprs shape, layout;
  for (const auto& [var, domain] : detour.axes) {
    if (!is_integer(domain.min, 0)) refuse(block, cat("the axis '", var->name, "' of ", block, " does not start at 0"));
    shape.push_back(domain.extent);
    layout.push_back(var);
  }
  const Buffer copy = buffer_like(buffer, buffer->name + "_reindex", shape, buffer->scope);
  const Iterators loops = make_iterators("ax", shape);
  const std::string name = (is_write ? buffer : copy)->name + "_reindex";
  return detour.add(program, copy, layout, {name, loops, make_iterators("v", shape), vars_of(loops), {}, {}});
}

Place reindex_cache(Program& program, const Site& block, const Buffer& buffer, bool is_write, Scope scope,
                    const IndexMap& layout) {
  const Detour detour(program.tree(), block, buffer, is_write);
  const Block& old = *block.block();
  const Iterators all_axes = iterators_of(old);
  const Exprs mapped = layout(vars_of(all_axes));
  for (const Iterator& axis : all_axes) {
    if (any_uses(mapped, axis.var) != any_uses(detour.indices, axis.var)) {
      refuse(block, cat("the index map must use just the axes that index '", buffer->name, "', and differs in '",
                        axis.var->name, "'"));
    }
  }
  Facts facts(program.tree(), block);
  const auto map = IterMap::detect(mapped, detour.axes, {}, facts);
  if (!map || !map->is_injective()) refuse(block, "the index map is not known to keep different elements apart");
  Exprs shape;
  for (const Expr& index : mapped) {
    const Range range = relax(box_of({index})[0], all_axes, facts);
    if (!range.min || !facts.at_most(integer(0), range.min))
      refuse(block, cat("the index ", index, " may be negative"));
    shape.push_back(facts.tidy(range.min + range.extent));
  }

  Stage stage{cat(buffer->name, "_", name_of(scope)), {}, {}, {}, {}, {}};
  const Substitution bindings = bindings_of(block);
  for (const auto& [var, domain] : detour.axes) {
    stage.axes.push_back(make_iterator(var->name, domain));
    stage.values.push_back(bindings.at(var));
  }
  Substitution values;
  for (const auto& [var, range] : iterators_of(block.loops())) {
    const Range renamed = substitute(Box{range}, values)[0];
    if (any_uses(stage.values, var)) stage.loops.push_back(make_iterator(var->name, renamed));
    values[var] = any_uses(stage.values, var) ? stage.loops.back().var : renamed.min;
  }
  stage.values = substitute(stage.values, values);
  facts.bind(stage.loops);
  stage.predicate = facts.unless_proven(substitute(old.predicate, values));
  return detour.add(program, buffer_like(buffer, name_in(buffer, scope), shape, scope), mapped, std::move(stage));
}

}  // namespace stratir::schedule
