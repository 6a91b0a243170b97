#include <algorithm>

#include "schedule/analysis/dataflow.h"
#include "schedule/analysis/iter_map.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// An axis as `outer * inner_extent + inner`, where only `inner` depends on the loops that go into the new block.
struct Division {
  Expr outer;
  Expr outer_extent;
  Expr inner;
  Expr inner_extent;
};

/// Sorts the terms of a sum by whether they use `inner`.
void separate(const Expr& expr, const Expr& scale, const Iterators& inner, Expr& outside, Expr& inside) {
  const auto* node = expr.as<Binary>();
  if (node && node->op == BinaryOp::add) {
    separate(node->a, scale, inner, outside, inside);
    return separate(node->b, scale, inner, outside, inside);
  }
  if (node && node->op == BinaryOp::mul && as_integer(node->b))
    return separate(node->a, node->b * scale, inner, outside, inside);
  Expr& side = uses_any(expr, inner) ? inside : outside;
  side = side + expr * scale;
}

class Divider {
 public:
  Divider(const Tree& tree, const Site& block, const Site& top, bool keep_units)
      : block_(block), top_(top), facts_(tree, *block.parent), keep_units_(keep_units) {
    if (top.loop()) inner_ = iterators_of(block.loops(top.parent));
    outer_ = iterators_of(top.loops());
    require_self_contained(block);
    for (const Expr& part : conjuncts(block.block()->predicate)) {
      if (uses_any(part, inner_) && uses_any(part, outer_)) {
        refuse(block, cat("the predicate ", part, " of ", block, " spans the loops outside and inside ", top),
               "pad the loop, or split it evenly");
      }
      Expr& side = uses_any(part, inner_) ? inner_predicate_ : outer_predicate_;
      side = logical_and(side, part);
    }
    for (const BlockAxis& axis : block.block()->axes) divisions_.push_back(divide(axis));
  }

  /// The outer block's axes, without a body.
  [[nodiscard]] Block outer_block() const {
    Block block{.name = block_.block()->name + "_o", .predicate = outer_predicate_};
    for (size_t i = 0; i < divisions_.size(); ++i) {
      const BlockAxis& old = block_.block()->axes[i];
      block.axes.push_back({Var(old.var->name + "_o", old.var.dtype()), old.axis_kind,
                            from_zero(divisions_[i].outer_extent), divisions_[i].outer});
    }
    return block;
  }

  [[nodiscard]] Block inner_block(const Block& outer) {
    Block block = *block_.block();
    block.axes.clear();
    block.predicate = inner_predicate_;
    Substitution values;
    for (size_t i = 0; i < divisions_.size(); ++i) {
      const BlockAxis& old = block_.block()->axes[i];
      const auto& [outside, outer_extent, inside, inner_extent] = divisions_[i];
      const bool has_inner = !is_integer(inner_extent, 1);
      const bool has_outer = !is_integer(outer_extent, 1) || (!has_inner && keep_units_);
      Expr value = has_outer ? outer.axes[i].var * inner_extent : constant(old.var.dtype(), 0);
      if (has_inner) {
        block.axes.push_back(
            {Var(old.var->name + "_i", old.var.dtype()), old.axis_kind, from_zero(inner_extent), inside});
        value = value + block.axes.back().var;
      }
      values[old.var] = value;
    }
    return substitute(Stmt(std::move(block)), values).get<Block>();
  }

 private:
  Division divide(const BlockAxis& axis) {
    const DType dtype = axis.var.dtype();
    const Expr zero = constant(dtype, 0), one = constant(dtype, 1);
    Expr outside = zero, inside = zero;
    separate(axis.value, one, inner_, outside, inside);
    if (uses_any(inside, outer_)) {
      outside = inside = zero;
      separate(facts_.tidy(axis.value), one, inner_, outside, inside);
    }
    const auto inner = uses_any(inside, outer_) ? std::nullopt : map_index(inside, inner_, inner_predicate_);
    Expr quotient;
    if (inner) quotient = is_integer(inner->second, 1) ? outside : facts_.quotient(outside, inner->second);
    if (!quotient || !is_integer(axis.domain.min, 0)) {
      refuse(block_, cat("the axis '", axis.var->name, "' = ", axis.value, " of ", block_,
                         " does not divide into tiles at ", top_));
    }
    const auto outer = map_index(quotient, outer_, outer_predicate_);
    if (outer)
      return {cast(dtype, outer->first), cast(dtype, outer->second), cast(dtype, inner->first),
              cast(dtype, inner->second)};
    return {cast(dtype, quotient), facts_.tidy(ceildiv(axis.domain.extent, inner->second)), cast(dtype, inner->first),
            cast(dtype, inner->second)};
  }

  /// The normal form and the extent of an index that takes all values from zero on.
  std::optional<std::pair<Expr, Expr>> map_index(const Expr& index, const Iterators& loops, const Expr& predicate) {
    const auto map = IterMap::detect({index}, loops, predicate, facts_, keep_units_);
    if (!map || !map->is_dense() || !is_integer(map->sums()[0].base, 0)) return std::nullopt;
    const IterMap::Sum& sum = map->sums()[0];
    return std::pair(map->to_expr(sum), sum.digits.empty() ? constant(index.dtype(), 1) : sum.digits[0].extent);
  }

  const Site& block_;
  const Site& top_;
  Facts facts_;
  bool keep_units_;
  Iterators outer_;
  Iterators inner_;
  Expr outer_predicate_;
  Expr inner_predicate_;
  std::vector<Division> divisions_;
};

/// The init of `inner`, as a block of its own in copies of the spatial loops.
Stmt make_init(Program& program, const Block& inner, const Sites& loops, const Span& span) {
  Block init{.name = inner.name + "_init", .body = inner.init};
  Substitution values = at_start(iterators_of(inner, AxisKind::reduce));
  for (BlockAxis axis : inner.axes) {
    if (axis.axis_kind != AxisKind::spatial) continue;
    const Var old = axis.var;
    values[old] = axis.var = Var(old->name + "_init", old.dtype());
    init.axes.push_back(axis);
  }
  std::vector<For> headers;
  for (const Site* loop : loops) {
    const For& header = *loop->loop();
    if (std::any_of(init.axes.begin(), init.axes.end(),
                    [&](const BlockAxis& axis) { return uses(axis.value, header.var); })) {
      headers.push_back(copy_header(header, header.var->name, values));
    } else {
      values[header.var] = header.min;
    }
  }
  init.predicate = inner.predicate;
  init = program.tree().with_inferred_regions(substitute(Stmt(std::move(init)), values).get<Block>());
  program.number(init);
  return nest(std::move(headers), Stmt(std::move(init), span));
}

Stmt with_block(const Site& top, const Site& block, const Block& inner) {
  return rewrite_stmts(top.stmt, [&](const Stmt& stmt) {
    return Place::of(stmt) == block.place ? Stmt(inner, block.stmt.span()) : stmt;
  });
}

void require_closed(const Tree& tree, const Site& top, const Stmt& stmt) {
  const Iterators outer = iterators_of(top.loops(&tree.sites().front()));
  if (any_expr(stmt, [&](const Expr& expr) { return expr.as<Variable>() && uses_any(expr, outer); })) {
    refuse(top, cat("the bounds or the body of ", top, " use a loop outside it, and not an axis"));
  }
}

}  // namespace

Place blockize(Program& program, const Site& loop, bool keep_units) {
  const Sites leaves = loop.leaves();
  if (leaves.size() != 1)
    refuse(loop, cat("it holds ", leaves.size(), " blocks or statements, and must hold one block"),
           "give blockize the list of blocks");
  const Site& block = *leaves[0];
  Divider divider(program.tree(), block, loop, keep_units);
  Block outer = divider.outer_block(), inner = divider.inner_block(outer);
  if (inner.init && has_axis(outer, AxisKind::reduce)) {
    if (!inner.matches.empty() || !inner.buffers.empty())
      refuse(block, cat("the init of ", block, " may need its views or buffers"));
    Facts facts(program.tree(), *loop.parent);
    const auto map = map_bindings(inner, iterators_of(block.loops(loop.parent)), facts);
    if (!map || !map->is_injective())
      refuse(loop, cat("several of its trips may run the reduction of ", block, " for one element"));
    outer.init = make_init(program, inner, block.loops(loop.parent), block.stmt.span());
    inner.init = {};
    read_own_results(inner);
  }
  outer.body = with_block(loop, block, inner);
  require_closed(program.tree(), loop, outer.body);
  outer = program.tree().with_inferred_regions(std::move(outer));
  const Place place = program.number(outer);
  program.replace(loop, Stmt(std::move(outer), block.stmt.span()));
  return place;
}

Place blockize(Program& program, const Sites& blocks, bool keep_units) {
  if (blocks.empty()) refuse("there are no blocks");
  const Site* parent = blocks[0]->parent;
  for (const Site* block : blocks) {
    if (&block->scope() != &blocks[0]->scope())
      refuse(*block, cat(*block, " and ", *blocks[0], " are in different blocks"));
    parent = &parent->common_ancestor(*block);
  }
  Block outer;
  std::string name = "outer_";
  Stmts items;
  const size_t first = blocks[0]->below(*parent).slot;
  for (const Site* block : blocks) {
    const Site& top = block->below(*parent);
    const auto siblings = items_of(parent->loop() ? parent->loop()->body : parent->block()->body);
    if (top.slot != first + items.size() || !siblings[top.slot].same_as(top.stmt) ||
        (top.loop() && top.leaves().size() != 1)) {
      refuse(*block, "the blocks must follow one another, each alone in its loops");
    }
    Divider divider(program.tree(), *block, top, keep_units);
    const Block own = divider.outer_block();
    if (items.empty()) outer = own;
    if (!equal(values_of(own), values_of(outer)) || !equal(own.predicate, outer.predicate)) {
      refuse(*block, cat(*block, " and ", *blocks[0], " are bound differently to the loops around them"));
    }
    for (size_t i = 0; i < own.axes.size(); ++i) {
      if (own.axes[i].axis_kind == AxisKind::spatial) continue;
      if (!is_integer(own.axes[i].domain.extent, 1))
        refuse(*block, cat(*block, " reduces over the loops around the blocks"));
      outer.axes[i].axis_kind = AxisKind::spatial;
    }
    items.push_back(with_block(top, *block, divider.inner_block(outer)));
    require_closed(program.tree(), top, items.back());
    append(name, block->block()->name, "_");
  }
  outer.name = name;
  outer.body = sequence(std::move(items));
  outer = program.tree().with_inferred_regions(std::move(outer));
  const Place place = program.number(outer);
  for (size_t i = 1; i < blocks.size(); ++i) program.replace(blocks[i]->below(*parent), nothing());
  program.replace(blocks[0]->below(*parent), Stmt(std::move(outer), blocks[0]->stmt.span()));
  return place;
}

}  // namespace stratir::schedule
