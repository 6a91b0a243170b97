#include "schedule/primitives/building.h"

#include <algorithm>

#include "ir/jumps.h"
#include "schedule/analysis/dataflow.h"
#include "schedule/analysis/iter_map.h"
#include "schedule/outline.h"

namespace stratir::schedule {
namespace {

using namespace ir;

class Redirector final : public Rewriter {
 public:
  Redirector(const Buffer& from, const Buffer& to, const Exprs& origin, Facts* facts)
      : to_(to),
        origin_(origin),
        facts_(facts),
        shifts_(std::any_of(origin.begin(), origin.end(), [](const Expr& start) { return !is_integer(start, 0); })) {
    replace(from, to);
  }

  Stmt run(const Stmt& stmt) {
    Stmt result = rewrite(stmt);
    if (!shifts_) return result;
    return rewrite_accesses(result, [&](Buffer& buffer, Exprs& indices) {
      for (size_t axis = 0; axis < indices.size() && buffer == to_; ++axis)
        indices[axis] = shifted(indices[axis], axis);
    });
  }

 private:
  using Rewriter::visit;
  Stmt visit(const Stmt& stmt) override {
    if (!stmt.as<Block>()) return descend(stmt);
    for (const Match& match : stmt.get<Block>().matches) {
      const Scope scope = current(match.source.buffer)->scope;
      if (scope != match.buffer->scope) replace(match.buffer, match.buffer.with_new_data(scope));
    }
    Stmt result = descend(stmt);
    if (!shifts_) return result;
    Block block = result.get<Block>();
    for (Region& region : block.reads) shift(region);
    for (Region& region : block.writes) shift(region);
    for (Match& match : block.matches) shift(match.source);
    return Stmt(std::move(block), stmt.span());
  }

  void shift(Region& region) {
    for (size_t axis = 0; axis < region.ranges.size() && region.buffer == to_; ++axis) {
      region.ranges[axis].min = shifted(region.ranges[axis].min, axis);
    }
  }

  Expr shifted(const Expr& index, size_t axis) {
    return is_integer(origin_[axis], 0) ? index : facts_->tidy(index - origin_[axis]);
  }

  const Buffer& to_;
  const Exprs& origin_;
  Facts* facts_;
  bool shifts_;
};

class BindingNormalizer final : public OutlineRewriter {
 public:
  BindingNormalizer(const Tree& tree, const Site& site, bool keep_units)
      : facts_(tree, site.scope()), loops_(iterators_of(site.loops())), keep_units_(keep_units) {}

 private:
  using OutlineRewriter::visit;
  Stmt visit(const Stmt& stmt) override {
    const auto* old = stmt.as<Block>();
    if (!old || old->axes.empty()) return descend_outline(stmt);
    const auto map = map_bindings(*old, loops_, facts_, keep_units_);
    if (!map) return stmt;
    std::optional<Block> block;
    for (size_t i = 0; i < old->axes.size(); ++i) {
      Expr value = cast(old->axes[i].value.dtype(), map->to_expr(map->sums()[i]));
      if (equal(value, old->axes[i].value)) continue;
      if (!block) block = *old;
      block->axes[i].value = std::move(value);
    }
    return block ? Stmt(std::move(*block), stmt.span()) : stmt;
  }

  using Rewriter::visit_body;
  Stmt visit_body(const Stmt& body, const For& loop) override {
    loops_.push_back({loop.var, {loop.min, loop.extent}});
    Stmt result = visit(body);
    loops_.pop_back();
    return result;
  }

  Facts facts_;
  Iterators loops_;
  bool keep_units_;
};

/// `M[i]` comes before `A[M[i]]`.
void put_indices_first(std::vector<Region>& reads) {
  for (auto read = reads.begin(); read != reads.end(); ++read) {
    const auto is_indexed_by_it = [&](const Region& earlier) {
      return std::any_of(earlier.ranges.begin(), earlier.ranges.end(), [&](const Range& range) {
        return range.min.reads_memory() && touches(Stmt(Evaluate{range.min}), read->buffer);
      });
    };
    std::rotate(std::find_if(reads.begin(), read, is_indexed_by_it), read, read + 1);
  }
}

}  // namespace

Exprs IndexMap::operator()(const Exprs& indices) const {
  if (indices.size() != params.size()) {
    refuse(cat("the index map takes ", params.size(), " indices, and there are ", indices.size()));
  }
  Rewriter rewriter;
  DType widest = dtypes::i32;
  for (size_t i = 0; i < params.size(); ++i) {
    rewriter.replace(params[i], indices[i]);
    if (indices[i].dtype().bits > widest.bits) widest = indices[i].dtype().scalar();
  }
  Exprs mapped = rewriter.rewrite(results);
  for (Expr& index : mapped) {
    if (index.as<IntLiteral>() && index.dtype() == dtypes::i32) index = cast(widest, index);
  }
  return mapped;
}

Iterator make_iterator(std::string name, const Range& range) {
  Expr min = range.min, extent = range.extent;
  promote(min, extent);
  return {Var(std::move(name), min.dtype()), {min, extent}};
}

Iterators make_iterators(std::string_view prefix, const Exprs& extents) {
  Iterators iterators;
  iterators.reserve(extents.size());
  for (const Expr& extent : extents)
    iterators.push_back(make_iterator(cat(prefix, iterators.size()), from_zero(extent)));
  return iterators;
}

Range from_zero(const Expr& extent) { return {constant(extent.dtype(), 0), extent}; }

Exprs vars_of(const Iterators& iterators) {
  Exprs vars;
  vars.reserve(iterators.size());
  for (const Iterator& iterator : iterators) vars.push_back(iterator.var);
  return vars;
}

Exprs extents_of(const Box& box) {
  Exprs extents;
  extents.reserve(box.size());
  for (const Range& range : box) extents.push_back(range.extent);
  return extents;
}

Stmt nest(const Iterators& loops, Stmt body) {
  std::vector<For> headers;
  headers.reserve(loops.size());
  for (const auto& [var, range] : loops) headers.push_back({var, range.min, range.extent, {}});
  return nest(std::move(headers), std::move(body));
}

For copy_header(const For& model, const std::string& name, Substitution& values) {
  For loop = model;
  loop.var = Var(name, model.var.dtype(), model.var.span());
  loop.min = substitute(model.min, values);
  loop.extent = substitute(model.extent, values);
  values[model.var] = loop.var;
  return loop;
}

Stmt nest(std::vector<For> loops, Stmt body) {
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    const Span span = loop->var.span() ? loop->var.span() : body.span();
    loop->body = std::move(body);
    body = Stmt(std::move(*loop), span);
  }
  return body;
}

std::pair<Stmt, Place> make_stage(Program& program, Stage stage, const Span& span) {
  if (stage.values.empty()) stage.values = vars_of(stage.loops);
  Block block{.name = std::move(stage.name), .predicate = stage.predicate, .body = stage.body};
  for (size_t i = 0; i < stage.axes.size(); ++i) {
    const auto& [var, domain] = stage.axes[i];
    block.axes.push_back({var, AxisKind::spatial, domain, cast(var.dtype(), stage.values[i])});
  }
  const Place place = program.number(block);
  return {nest(stage.loops, Stmt(program.tree().with_inferred_regions(std::move(block)), span)), place};
}

void insert_before(Program& program, const Site& site, const Stmt& stmt) {
  program.update(site, [&](const Stmt& old) { return sequence({stmt, old}); });
}

void insert_after(Program& program, const Site& site, const Stmt& stmt) {
  program.update(site, [&](const Stmt& old) { return sequence({old, stmt}); });
}

Buffer buffer_like(const Buffer& model, std::string name, Exprs shape, Scope scope) {
  return Buffer(
      {.name = std::move(name), .dtype = model->dtype, .shape = std::move(shape), .scope = scope, .span = model->span});
}

std::string name_in(const Buffer& buffer, Scope scope) {
  std::string name = cat(buffer->name, "_", name_of(scope));
  std::replace(name.begin(), name.end(), '.', '_');
  return name;
}

Stmt redirect(const Stmt& stmt, const Buffer& from, const Buffer& to, const Exprs& origin, Facts* facts) {
  return Redirector(from, to, origin, facts).run(stmt);
}

bool uses_pointer(const Stmt& stmt, const Buffer& buffer) {
  const auto is_pointer = [&](const Expr& expr) {
    return expr.same_as(buffer->data) || (expr.as<Address>() && expr.get<Address>().buffer == buffer);
  };
  const auto is_view = [&](const Stmt& part) {
    return part.as<View>() && part.get<View>().buffer->data == buffer->data;
  };
  return any_expr(stmt, is_pointer) || any_stmt(stmt, is_view);
}

bool is_matched(const Stmt& stmt, const Buffer& buffer) {
  return any_stmt(stmt, [&](const Stmt& part) {
    const auto* block = part.as<Block>();
    return block && std::any_of(block->matches.begin(), block->matches.end(),
                                [&](const Match& match) { return match.source.buffer == buffer; });
  });
}

Stmt infer_again(const Tree& tree, const Stmt& root, const Buffer& buffer) {
  return rewrite_stmts(root, [&](const Stmt& stmt) {
    const auto* block = stmt.as<Block>();
    if (!block || (!find_region(block->reads, buffer) && !find_region(block->writes, buffer))) return stmt;
    Block inferred = tree.with_inferred_regions(*block);
    put_indices_first(inferred.reads);
    return Stmt(std::move(inferred), stmt.span());
  });
}

bool touches(const Stmt& stmt, const Buffer& buffer) {
  bool found = uses_pointer(stmt, buffer) || is_matched(stmt, buffer);
  for_each_access(stmt, [&](const Access& access) { found = found || access.buffer == buffer; });
  return found;
}

void read_own_results(Block& block) {
  std::vector<Region> results = block.writes;
  std::erase_if(results, [&](const Region& write) { return find_region(block.reads, write.buffer); });
  block.reads.insert(block.reads.begin(), results.begin(), results.end());
}

Exprs only_indices(const Site& block, const Buffer& buffer) {
  if (uses_pointer(block.stmt, buffer) || is_matched(block.stmt, buffer)) {
    refuse(block, cat(block, " reaches '", buffer->name, "' through a pointer or a view"));
  }
  std::optional<Exprs> found;
  for_each_access(block.stmt, [&](const Access& access) {
    if (access.buffer != buffer) return;
    if (found && !equal(*found, access.indices)) {
      refuse(block,
             cat(block, " touches '", buffer->name, "' at both [", join(*found), "] and [", join(access.indices), "]"));
    }
    found = access.indices;
  });
  if (!found) refuse(block, cat(block, " does not touch an element of '", buffer->name, "'"));
  for (const Expr& index : *found) {
    const auto is_inner = [&](const Stmt& part) {
      return (part.as<For>() && uses(index, part.get<For>().var)) ||
             (part.as<Let>() && uses(index, part.get<Let>().var)) ||
             (part.as<Block>() && uses_any(index, iterators_of(part.get<Block>())));
    };
    if (index.dtype().is_vector() || any_stmt(block.block()->body, is_inner) ||
        any_stmt(block.block()->init, is_inner)) {
      refuse(block, cat(block, " touches more than one element of '", buffer->name, "' each time it runs"));
    }
  }
  return *found;
}

const Site* find_owner(const Site& user, const Buffer& buffer) {
  for (const Site* site = &user; site; site = site->parent) {
    if (site->block() && allocates(*site, buffer)) return site;
  }
  return nullptr;
}

Stmt normalize_bindings(const Tree& tree, const Site& site, const Stmt& stmt, bool keep_units) {
  return BindingNormalizer(tree, site, keep_units).rewrite(stmt);
}

bool runs_over(const Block& block, AxisKind kind, const Site& loop) {
  return std::any_of(block.axes.begin(), block.axes.end(), [&](const BlockAxis& axis) {
    return axis.axis_kind == kind && uses(axis.value, loop.loop()->var);
  });
}

bool runs_at_once(const Site& loop) { return !runs_in_order(*loop.loop()); }

void require_no_jumps(const Site& loop) {
  if (is_left_early(*loop.loop())) refuse(loop, cat(loop, " holds a break, a continue or a return"));
}

void require_steady_bounds(const Site& loop, const Site& top) {
  for (const Expr& bound : {loop.loop()->min, loop.loop()->extent}) {
    if (bound.has_effect() || may_change_within(bound, top))
      refuse(loop, cat("the bound ", bound, " of ", loop, " may change while it runs"), "bind it to a name first");
  }
}

void require_plain_loop(const Site& loop) {
  const For& header = *loop.loop();
  if (header.loop_kind == LoopKind::thread) {
    refuse(loop, cat(loop, " is bound to ", name_of(header.axis)), "bind loops after they have their final shape");
  }
  if (!header.annotations.empty())
    refuse(loop, cat(loop, " has annotations"), "annotate loops after they have their final shape");
  if (!is_integer(header.min, 0)) refuse(loop, cat(loop, " starts at ", header.min, ", not at 0"));
  require_no_jumps(loop);
}

void require_all_instances(const Tree& tree, const Site& block) {
  Facts facts(tree, block.scope());
  const auto instances = Trip{tree, block.scope(), facts}.instances(block);
  bool all = instances && !instances->condition;
  for (size_t i = 0; all && i < instances->box.size(); ++i) {
    const Range& domain = block.block()->axes[i].domain;
    all = facts.same(clip(instances->box[i], domain, facts), domain);
  }
  if (!all)
    refuse(block, cat(block, " may not run for all values of its axes, so the copy could touch other elements"));
}

const Store& require_single_store(const Site& block) {
  const auto* store = block.block()->body.as<Store>();
  if (!store || store->predicate) refuse(block, cat("the body of ", block, " is not a single store"));
  if (!block.block()->matches.empty()) refuse(block, cat(block, " must use no views"));
  if (has_effects(block.block()->body)) refuse(block, cat(block, " makes a call that has effects"));
  return *store;
}

void require_affine(const Site& block, Facts& facts) {
  if (is_affine(*block.block(), iterators_of(block.loops()), facts)) return;
  refuse(block, cat("the axes of ", block, " are bound to (", join(values_of(*block.block())),
                    "), which splitting and fusing its loops cannot give"));
}

}  // namespace stratir::schedule
