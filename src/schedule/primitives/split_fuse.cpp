#include <algorithm>

#include "ir/jumps.h"
#include "schedule/primitives/building.h"
#include "support/numbers.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// Gives the factors the loop's type, and the place of the one that is to be inferred.
std::optional<size_t> check_factors(const Site& loop, Exprs& factors) {
  if (factors.empty()) refuse(loop, "there are no factors");
  const DType dtype = loop.loop()->var.dtype();
  std::optional<size_t> unknown;
  for (size_t i = 0; i < factors.size(); ++i) {
    if (!factors[i]) {
      if (unknown) refuse(loop, "only one factor can be None");
      unknown = i;
      continue;
    }
    const int64_t value = as_integer(factors[i]).value_or(1);
    if (value <= 0) refuse(loop, cat("the factors must be positive, and one is ", value));
    if (value > highest_integer(dtype)) refuse(loop, cat("the factor ", value, " does not fit ", dtype));
    factors[i] = cast(dtype, factors[i]);
  }
  return unknown;
}

Expr checked_product(const Site& loop, const Exprs& factors, DType dtype) {
  Expr result = constant(dtype, 1);
  int64_t known = 1;
  for (const Expr& factor : factors) {
    if (!factor) continue;
    if (__builtin_mul_overflow(known, as_integer(factor).value_or(1), &known) || known > highest_integer(dtype)) {
      refuse(loop, cat("the number of trips would not fit ", dtype), "give the loops int64 extents");
    }
    result = result * factor;
  }
  return result;
}

Expr tiles_of(const Expr& extent, const Expr& tile, Facts& facts) {
  const auto size = as_integer(tile);
  if (size && as_integer(extent)) return constant(tile.dtype(), ceil_div(*as_integer(extent), *size));
  const Expr count = facts.tidy(floordiv(extent + tile - 1, tile));
  // (n * 48 + 31) // 32 shows the tile's size, which (n * 3 + 1) // 2 does not.
  const auto* division = count.as<Binary>();
  const bool hides_size =
      size && division && division->op == BinaryOp::floor_div && as_integer(division->b).value_or(*size) < *size;
  return hides_size ? floordiv(facts.tidy(extent + tile - 1), tile) : count;
}

/// Blocks take the condition as a predicate. Plain statements cannot, so with them it becomes a branch.
Stmt add_predicate(const Site& loop, const Stmt& body, const Expr& condition) {
  struct Appender final : Rewriter {
    Expr condition;
    Expr visit(const Expr& expr) override { return expr; }
    Stmt visit(const Stmt& stmt) override {
      if (!stmt.as<Block>()) return descend(stmt);
      Block block = stmt.get<Block>();
      // A predicate that loads must not be evaluated beyond the loop's end.
      const bool loads = block.predicate && block.predicate.reads_memory();
      block.predicate = loads ? logical_and(condition, block.predicate) : logical_and(block.predicate, condition);
      return Stmt(std::move(block), stmt.span());
    }
  } appender;
  const Sites leaves = loop.leaves();
  if (!std::all_of(leaves.begin(), leaves.end(), [](const Site* leaf) { return leaf->block(); })) {
    return guard(condition, body, loop.stmt.span());
  }
  appender.condition = condition;
  return appender.rewrite(body);
}

Places places_of(const Iterators& loops) {
  Places places;
  for (const Iterator& loop : loops) places.push_back({0, loop.var});
  return places;
}

/// One part of a partition, in a block of its own. Its blocks declare all that they touch in the whole part.
Stmt make_part(Program& program, const Site& loop, const Iterator& part, const std::string& name) {
  const Tree& tree = program.tree();
  const Stmt body = renew_definitions(loop.loop()->body, {{loop.loop()->var, part.var}});
  Iterators loops = iterators_of(loop.loops(&tree.sites().front()));
  loops.push_back(part);
  for_each_stmt(body, [&](const Stmt& stmt) {
    if (const auto* inner = stmt.as<For>()) loops.push_back({inner->var, {inner->min, inner->extent}});
  });
  const Sites leaves = loop.leaves();
  const Stmt renamed = rewrite_stmts(body, [&](const Stmt& stmt) {
    if (!stmt.as<Block>()) return stmt;
    const bool is_leaf =
        std::any_of(leaves.begin(), leaves.end(), [&](const Site* leaf) { return leaf->place == Place::of(stmt); });
    Block block = stmt.get<Block>();
    program.number(block);
    block.name = cat(block.name, "_", part.var->name);
    Substitution values;
    for (const BlockAxis& axis : block.axes) values[axis.var] = axis.value;
    Facts facts(tree, loop.scope());
    facts.bind(loops);
    for (auto* regions : {&block.reads, &block.writes}) {
      for (Region& region : *regions) {
        for (size_t axis = 0; axis < region.ranges.size() && is_leaf; ++axis) {
          const Range all = relax(substitute(Box{region.ranges[axis]}, values)[0], loops, facts);
          region.ranges[axis] = all.min ? all : box_of(region.buffer)[axis];
        }
      }
    }
    for (BlockAxis& axis : block.axes) {
      const auto runs_it = [&](const Iterator& one) { return one.var.same_as(axis.value); };
      const auto own = std::find_if(loops.begin(), loops.end(), runs_it);
      // A reduce axis keeps its start, where the init runs.
      if (is_leaf && axis.axis_kind == AxisKind::spatial && own != loops.end() && !block.predicate &&
          as_integer(own->range.extent)) {
        axis.domain = own->range;
      }
    }
    return Stmt(std::move(block), stmt.span());
  });
  Block holder{.name = cat(name, "_", part.var->name, "_partition"), .body = nest({part}, renamed)};
  program.number(holder);
  return Stmt(std::move(holder), loop.stmt.span());
}

}  // namespace

Places split(Program& program, const Site& loop, Exprs factors, bool keep_units, bool without_predicate) {
  require_plain_loop(loop);
  require_steady_bounds(loop, loop);
  const For& old = *loop.loop();
  const std::optional<size_t> unknown = check_factors(loop, factors);
  Facts facts(program.tree(), as_integer(old.extent) ? loop.scope() : *loop.parent);
  const Expr given = checked_product(loop, factors, old.var.dtype());
  if (unknown) {
    factors[*unknown] = tiles_of(old.extent, given, facts);
  } else if (!facts.at_most(old.extent, given)) {
    refuse(loop, cat("the product of the factors, ", given, ", may be less than its extent, ", old.extent),
           "make one factor None to have it inferred");
  }
  const Expr total = checked_product(loop, factors, old.var.dtype());

  Iterators loops;
  Expr index = constant(old.var.dtype(), 0);
  for (const Expr& factor : factors) {
    loops.push_back({Var(cat(old.var->name, "_", loops.size()), old.var.dtype(), old.var.span()), from_zero(factor)});
    index = index * factor + loops.back().var;
  }
  Stmt body = substitute(old.body, {{old.var, index}});
  if (!facts.at_most(total, old.extent)) {
    if (!without_predicate) {
      body = add_predicate(loop, body, lt(index, old.extent));
    } else if (as_integer(total) && as_integer(old.extent)) {
      refuse(loop, cat("without a predicate it would run ", total, " trips in place of ", old.extent));
    }
  }
  program.replace(loop, normalize_bindings(program.tree(), loop, nest(loops, body), keep_units));
  return places_of(loops);
}

Place fuse(Program& program, const Sites& loops, bool keep_units) {
  if (loops.empty()) refuse("there are no loops");
  const Iterators old = iterators_of(loops);
  std::string name;
  Exprs extents;
  DType dtype = dtypes::i32;
  for (size_t i = 0; i < loops.size(); ++i) {
    const Site& loop = *loops[i];
    require_plain_loop(loop);
    if (i > 0 && loop.parent != loops[i - 1]) refuse(loop, cat(loop, " is not directly inside ", *loops[i - 1]));
    if (i > 0 && !loop.parent->holds_only(loop)) refuse(*loop.parent, cat(*loop.parent, " holds more than ", loop));
    if (uses_any(old[i].range.extent, old) || (i > 0 && old[i].range.extent.reads_memory())) {
      refuse(loop, cat("the extent of ", loop, ", ", old[i].range.extent, ", changes with the loops around it"));
    }
    append(name, old[i].var->name, "_");
    if (old[i].var.dtype().bits > dtype.bits) dtype = old[i].var.dtype();
  }
  for (const Iterator& loop : old) extents.push_back(cast(dtype, loop.range.extent));
  const bool is_constant =
      std::all_of(extents.begin(), extents.end(), [](const Expr& extent) { return as_integer(extent); });
  Facts facts(program.tree(), is_constant ? loops[0]->scope() : *loops[0]->parent);
  // Two negative extents, which run no trips, must not make a positive one.
  size_t negatives = 0;
  for (Expr& extent : extents) {
    if (!facts.at_most(constant(dtype, 0), extent) && ++negatives > 1) extent = max(extent, 0);
  }
  const Iterator fused{Var(name + "fused", dtype, old[0].var.span()),
                       from_zero(facts.tidy(checked_product(*loops[0], extents, dtype)))};

  Substitution values;
  Expr lower = constant(dtype, 1);
  for (size_t i = old.size(); i-- > 0;) {
    const Expr upper = lower * extents[i];
    const bool is_unit = is_integer(extents[i], 1) || is_integer(upper, 0);
    values[old[i].var] =
        is_unit ? constant(dtype, 0) : floordiv(i == 0 ? Expr(fused.var) : floormod(fused.var, upper), lower);
    lower = upper;
  }
  const Stmt result = nest({fused}, substitute(loops.back()->loop()->body, values));
  program.replace(*loops[0], normalize_bindings(program.tree(), *loops[0], result, keep_units));
  return {0, fused.var};
}

Places loop_partition(Program& program, const Site& loop, Exprs factors, bool keep_units) {
  require_plain_loop(loop);
  const For& old = *loop.loop();
  if (!as_integer(old.extent)) refuse(loop, cat("its extent, ", old.extent, ", is not a constant"));
  const std::optional<size_t> unknown = check_factors(loop, factors);
  int64_t rest = *as_integer(old.extent);
  for (const Expr& factor : factors) {
    if (factor && !as_integer(factor)) refuse(loop, cat("the factor ", factor, " is not a constant"));
    rest -= as_integer(factor).value_or(0);
    if (rest <= 0) refuse(loop, cat("the factors must add up to less than its extent, ", old.extent));
  }
  (unknown ? factors[*unknown] : factors.emplace_back()) = constant(old.var.dtype(), rest);

  const Sites leaves = loop.leaves();
  for (const Site* leaf : leaves) {
    for (const Site* inner : leaf->loops(&loop)) {
      if (!runs_at_once(*inner) || inner->leaves().size() == 1) continue;
      refuse(*inner, cat("the trips of ", *inner, " run at once, and its copies would share their temporaries"),
             "partition first");
    }
  }
  const Site& first = **std::find_if(leaves.begin(), leaves.end(), [](const Site* leaf) { return leaf->block(); });
  Iterators parts;
  Stmts items;
  Expr start = old.min;
  for (const Expr& factor : factors) {
    parts.push_back({Var(cat(old.var->name, parts.size()), old.var.dtype(), old.var.span()), {start, factor}});
    items.push_back(make_part(program, loop, parts.back(), first.block()->name));
    start = start + factor;
  }
  Block common{.name = cat(first.block()->name, "_", old.var->name, "_common"), .body = sequence(std::move(items))};
  program.number(common);
  program.replace(loop,
                  normalize_bindings(program.tree(), loop, Stmt(std::move(common), loop.stmt.span()), keep_units));
  return places_of(parts);
}

Place add_unit_loop(Program& program, const Site& site) {
  if (!site.parent) refuse(site, "it is the function's outermost block");
  const Iterator unit = make_iterator("u", from_zero(integer(1)));
  if (site.block() && jumps_out(site.stmt)) {
    refuse(site, "it holds a break or a continue");
  }
  program.replace(site, nest({unit}, site.stmt));
  return {0, unit.var};
}

}  // namespace stratir::schedule
