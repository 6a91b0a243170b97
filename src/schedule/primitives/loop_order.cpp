#include <algorithm>

#include "schedule/analysis/dataflow.h"
#include "schedule/analysis/dependence.h"
#include "schedule/analysis/iter_map.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// Whether the block's predicate holds in the first trip alone, as when a loop of extent one was split.
bool runs_in_one_trip(const Site& block, const Site& loop, Facts& facts) {
  if (!block.block()->predicate) return false;
  const Facts::Scope scope(facts);
  facts.bind(iterators_of(block.loops()));
  return !facts.may_hold({block.block()->predicate, gt(loop.loop()->var, loop.loop()->min)});
}

bool contains(const Sites& sites, const Site* site) {
  return std::find(sites.begin(), sites.end(), site) != sites.end();
}

void require_distinct(const Sites& loops) {
  for (const Site* loop : loops) {
    if (std::count(loops.begin(), loops.end(), loop) > 1) refuse(*loop, cat(*loop, " is named twice"));
  }
}

/// Whether the trip `a` runs before the trip `b`.
Expr comes_before(const Exprs& a, const Exprs& b) {
  Expr before = boolean(false);
  for (size_t i = a.size(); i-- > 0;) before = logical_or(lt(a[i], b[i]), logical_and(eq(a[i], b[i]), before));
  return before;
}

Exprs trip_of(const Sites& loops, const Substitution& values = {}) {
  return substitute(vars_of(iterators_of(loops)), values);
}

/// The loops from the outermost to the innermost of `loops`, each of which must hold only the next.
Sites find_chain(const Sites& loops) {
  const auto by_order = [](const Site* a, const Site* b) { return a->order < b->order; };
  const Site& top = **std::min_element(loops.begin(), loops.end(), by_order);
  const Site& bottom = **std::max_element(loops.begin(), loops.end(), by_order);
  for (const Site* loop : loops) {
    if (!loop->holds(bottom)) refuse(*loop, cat(*loop, " and ", bottom, " are not in one nest"));
  }
  if (&top.scope() != &bottom.scope())
    refuse(bottom.scope(), cat(bottom.scope(), " stands between ", top, " and ", bottom));
  Sites chain = bottom.loops(top.parent);
  chain.push_back(&bottom);
  for (size_t i = 1; i < chain.size(); ++i) {
    if (!chain[i - 1]->holds_only(*chain[i])) refuse(*chain[i - 1], cat(*chain[i - 1], " holds more than ", *chain[i]));
  }
  return chain;
}

void require_free_order(const Site& block, const Sites& chain, Facts& facts) {
  for (const BlockAxis& axis : block.block()->axes) {
    if (axis.axis_kind == AxisKind::scan || axis.axis_kind == AxisKind::opaque) {
      refuse(block, cat("the axis '", axis.var->name, "' of ", block, " is neither spatial nor reduce"));
    }
  }
  if (block.block()->axes.empty()) {
    for (const Site* inner : block.leaves()) {
      if (inner->block() && !inner->block()->axes.empty()) require_free_order(*inner, chain, facts);
    }
    return;
  }
  const Iterators within = iterators_of(block.loops(chain[0]->parent));
  auto map = map_bindings(*block.block(), within, facts);
  if (!map || !map->is_dense()) {
    require_affine(block, facts);
    map = map_bindings(*block.block(), iterators_of(block.loops()), facts);
  }
  const auto reduces = [&](const Site* loop) { return runs_over(*block.block(), AxisKind::reduce, *loop); };
  if (std::none_of(chain.begin(), chain.end(), reduces)) return;
  for (const Site* loop : chain) {
    if (!map->determines(loop->loop()->var) && !runs_in_one_trip(block, *loop, facts)) {
      refuse(*loop, cat(*loop, " repeats parts of the reduction of ", block, ", which would then be counted twice"));
    }
  }
}

/// Where one loop serves spatial and reduce axes, the first trip need not be the start of each reduction.
void require_init_first(const Tree& tree, const Site& block, const Sites& chain, const Sites& ordered) {
  const Block& fields = *block.block();
  const auto is_mixed = [&](const Site* loop) {
    return runs_over(fields, AxisKind::reduce, *loop) && runs_over(fields, AxisKind::spatial, *loop);
  };
  if (!fields.init || std::none_of(chain.begin(), chain.end(), is_mixed)) return;
  const auto conflict = find_conflict(tree, *chain[0]->parent, block, block, [&](const Substitution& second) {
    Expr overtakes = comes_before(trip_of(ordered, second), trip_of(ordered));
    for (const BlockAxis& axis : fields.axes) {
      if (axis.axis_kind == AxisKind::reduce) overtakes = logical_and(overtakes, eq(axis.value, axis.domain.min));
    }
    return overtakes;
  });
  if (conflict)
    refuse(block, cat(block, " could add a term to '", conflict->buffer->name, "' before its init has run"));
}

/// The loops from just below `top` down to `loop`.
Sites nest_below(const Site& top, const Site& loop) {
  Sites nest = loop.loops(&top);
  nest.push_back(&loop);
  for (size_t i = 0; i < nest.size(); ++i) {
    require_plain_loop(*nest[i]);
    if (nest[i]->guarded != (top.guarded && top.loop())) refuse(*nest[i], cat(*nest[i], " stands under a condition"));
    if (i > 0 && !nest[i - 1]->holds_only(*nest[i]))
      refuse(*nest[i - 1], cat(*nest[i - 1], " holds more than ", *nest[i]));
  }
  return nest;
}

Sites leaves_at(const Site& site) { return site.loop() ? site.leaves() : Sites{&site}; }

void require_no_conflict(const Tree& tree, const Site& top, const Site& a, const Site& b, Relation relation) {
  for (const Site* first : leaves_at(a)) {
    for (const Site* second : leaves_at(b)) {
      if (const auto conflict = find_conflict(tree, top, *first, *second, relation)) {
        refuse(*conflict->second, cat(*conflict, ", and would change their order"));
      }
    }
  }
}

/// The nests are joined where the last of them stands, and their bodies run in the order in which they are given.
void require_mergeable(const Tree& tree, const Site& top, const std::vector<Sites>& nests) {
  Sites roots;
  for (const Sites& nest : nests) roots.push_back(nest[0]);
  for (size_t i = 0; i + 1 < nests.size(); ++i) {
    const Sites& a = nests[i];
    for (size_t j = i + 1; j < nests.size(); ++j) {
      const Sites& b = nests[j];
      require_no_conflict(tree, top, *a[0], *b[0], [&](const Substitution& second) {
        const Expr b_first = comes_before(trip_of(b, second), trip_of(a));
        return a[0]->order < b[0]->order ? b_first : logical_not(b_first);
      });
    }
    const auto [from, to] = std::minmax(a[0]->order, roots.back()->order);
    for (const Site* passed : top.children()) {
      if (passed->order < from || passed->order > to || contains(roots, passed)) continue;
      require_no_conflict(tree, top, *a[0], *passed, [](const Substitution&) { return boolean(true); });
    }
  }
}

/// A buffer that only the loop's body touches gets a copy for each of its trips.
bool is_private(const Site& loop, const Buffer& buffer) {
  const Site& scope = loop.scope();
  const Sites leaves = scope.leaves();
  return allocates(scope, buffer) && std::all_of(leaves.begin(), leaves.end(), [&](const Site* leaf) {
           return loop.holds(*leaf) || (!find_region(leaf->reads(), buffer) && !find_region(leaf->writes(), buffer));
         });
}

void require_parallel_axes(const Site& loop, const Site& block, bool across_threads) {
  for (const BlockAxis& axis : block.block()->axes) {
    if (axis.axis_kind == AxisKind::spatial || !uses(axis.value, loop.loop()->var)) continue;
    if (axis.axis_kind != AxisKind::reduce) {
      refuse(block, cat("the axis '", axis.var->name, "' of ", block, " runs over it, and is not spatial"));
    }
    if (!across_threads) {
      refuse(block, cat("the reduce axis '", axis.var->name, "' of ", block, " runs over it"),
             "rfactor the loop first, or bind it to threadIdx");
    }
    if (!block.block()->init) refuse(block, cat(block, " has no init, which a reduction across threads needs"));
  }
}

/// Trips that run at once may not repeat the work of a block, unless each has its own copy of the result.
/// The threads of one block may store one value twice, which is how they fetch together.
void require_separate_results(const Tree& tree, const Site& loop, const Site& block, bool is_in_step) {
  if (is_integer(loop.loop()->extent, 1)) return;
  const bool adds = is_accumulation(block);
  const auto is_common = [&](const Region& write) {
    return write.buffer->scope == Scope::global && !is_private(loop, write.buffer);
  };
  if (!adds && (is_in_step || block.block()->axes.empty())) return;
  const auto common = std::find_if(block.writes().begin(), block.writes().end(), is_common);
  if (common == block.writes().end()) return;
  Facts facts(tree, loop.scope());
  const auto map = map_bindings(*block.block(), iterators_of(block.loops()), facts);
  if (adds && (!map || !map->is_dense())) require_affine(block, facts);
  if (map && !map->determines(loop.loop()->var) && !runs_in_one_trip(block, loop, facts)) {
    refuse(block, cat("several of its trips run ", block, " for one element of '", common->buffer->name, "'"));
  }
}

}  // namespace

void reorder(Program& program, const Sites& loops) {
  require_distinct(loops);
  if (loops.size() < 2) return;
  const Sites chain = find_chain(loops);
  const Site& top = *chain.front();
  require_no_jumps(*chain.back());
  Sites ordered = chain;
  size_t next = 0;
  for (const Site*& loop : ordered) {
    if (contains(loops, loop)) loop = loops[next++];
  }
  std::vector<For> headers;
  for (size_t i = 0; i < ordered.size(); ++i) {
    if (ordered[i] != chain[i]) require_steady_bounds(*ordered[i], top);
    const For& header = headers.emplace_back(*ordered[i]->loop());
    const Iterators inner = iterators_of(Sites(ordered.begin() + static_cast<ptrdiff_t>(i), ordered.end()));
    if (uses_any(header.min, inner) || uses_any(header.extent, inner)) {
      refuse(*ordered[i], cat("the bounds of ", *ordered[i], " depend on a loop that would be inside it"));
    }
  }
  Facts facts(program.tree(), *top.parent);
  for (const Site* leaf : top.leaves()) {
    if (!leaf->block()) continue;
    require_free_order(*leaf, chain, facts);
    require_init_first(program.tree(), *leaf, chain, ordered);
  }
  const auto conflict = find_carried_conflict(program, top, [&](const Substitution& second) {
    const auto swaps = [&](const Substitution& a, const Substitution& b) {
      return logical_and(comes_before(trip_of(chain, a), trip_of(chain, b)),
                         comes_before(trip_of(ordered, b), trip_of(ordered, a)));
    };
    return logical_or(swaps({}, second), swaps(second, {}));
  });
  if (conflict) refuse(*conflict->second, cat(*conflict, " in trips that would change their order"));
  program.replace(top, nest(std::move(headers), chain.back()->loop()->body));
}

Place merge(Program& program, const Sites& loops) {
  if (loops.size() < 2) refuse("it takes two loops or more");
  require_distinct(loops);
  const Site* top = loops[0];
  for (const Site* loop : loops) {
    if (&loop->scope() != &loops[0]->scope()) refuse(*loop, cat(*loop, " and ", *loops[0], " are in different blocks"));
    top = &top->common_ancestor(*loop);
  }
  if (contains(loops, top)) refuse(*top, cat(*top, " holds the others"));
  std::vector<Sites> nests;
  for (const Site* loop : loops) nests.push_back(nest_below(*top, *loop));

  Facts facts(program.tree(), *top);
  std::vector<For> headers;
  Substitution values;
  for (const Site* loop : nests[0])
    headers.push_back(copy_header(*loop->loop(), loop->loop()->var->name + "_m", values));
  Stmts bodies;
  for (const Sites& nest : nests) {
    if (nest.size() != headers.size())
      refuse(*nest.back(), cat(*nest.back(), " and ", *loops[0], " are at different depths"));
    for (size_t i = 0; i < nest.size(); ++i) {
      const For& old = *nest[i]->loop();
      if (old.extent.reads_memory() || !facts.same(substitute(old.extent, values), headers[i].extent)) {
        refuse(*nest[i],
               cat(*nest[i], " has the extent ", old.extent, ", and ", *nests[0][i], " has ", headers[i].extent));
      }
      values[old.var] = headers[i].var;
      headers[i].loop_kind = LoopKind::serial;
    }
    bodies.push_back(substitute(nest.back()->loop()->body, values));
  }
  require_mergeable(program.tree(), *top, nests);
  const Place merged{0, headers.back().var};
  for (size_t i = 0; i + 1 < nests.size(); ++i) program.replace(*nests[i][0], nothing());
  program.replace(*nests.back()[0], nest(std::move(headers), sequence(std::move(bodies))));
  return merged;
}

void set_loop_kind(Program& program, const Site& loop, LoopKind kind, ThreadAxis axis) {
  // A `return` ends the one thread that runs all the rest of the function.
  const bool is_last_and_alone =
      is_integer(loop.loop()->extent, 1) && !loop.parent->parent && loop.end == loop.parent->end;
  if (kind != LoopKind::unrolled) {
    if (!is_last_and_alone) require_no_jumps(loop);
    const bool across_threads = kind == LoopKind::thread && is_thread_axis(axis);
    for (size_t i = loop.order; i < loop.end; ++i) {
      const Site& site = program.tree().sites()[i];
      if (site.block()) require_parallel_axes(loop, site, across_threads);
    }
    const bool is_in_step = kind == LoopKind::vectorized || (kind == LoopKind::thread && !is_block_axis(axis));
    for (const Site* leaf : loop.leaves()) {
      if (leaf->block()) require_separate_results(program.tree(), loop, *leaf, is_in_step);
    }
    const Var& var = loop.loop()->var;
    const auto conflict =
        find_carried_conflict(program, loop, [&](const Substitution& second) { return ne(var, second.at(var)); });
    if (conflict) refuse(*conflict->second, cat(*conflict, " in different trips"));
  }
  For header = *loop.loop();
  header.loop_kind = kind;
  header.axis = axis;
  program.replace(loop, Stmt(std::move(header), loop.stmt.span()));
}

}  // namespace stratir::schedule
