#include <algorithm>

#include "schedule/analysis/dataflow.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// The loop nests of the blocks, as they stand in the body of their scope.
Stmts require_neighbours(const Sites& blocks) {
  const Site& scope = blocks[0]->scope();
  const auto items = items_of(scope.block()->body);
  Stmts nests;
  for (const Site* block : blocks) {
    if (&block->scope() != &scope) refuse(*block, cat(*block, " and ", *blocks[0], " are in different blocks"));
    const Site& top = block->below(scope);
    if (top.slot != blocks[0]->below(scope).slot + nests.size() || !items[top.slot].same_as(top.stmt) ||
        !block->children().empty() || (top.loop() && top.leaves().size() != 1))
      refuse(*block, "the blocks must follow one another, each alone in its loops and with no blocks inside");
    nests.push_back(top.stmt);
  }
  return nests;
}

Expr product_of_extents(const Site& block, const std::vector<int64_t>& axes) {
  if (axes.empty()) refuse(block, "there are no axes");
  Expr size;
  for (const int64_t axis : axes) {
    if (axis < 0 || axis >= std::ssize(block.block()->axes)) refuse(block, cat(block, " has no axis ", axis));
    const Expr& extent = block.block()->axes[axis].domain.extent;
    if (extent.reads_memory() || uses_any(extent, iterators_of(block.loops())) ||
        uses_any(extent, iterators_of(*block.block())))
      refuse(block, cat("the extent ", extent, " is not known before the loops of ", block));
    size = size ? size * cast(dtypes::i64, extent) : cast(dtypes::i64, extent);
  }
  return size;
}

}  // namespace

Place copy_loop_for(Program& program, const Site& loop, const Expr& condition) {
  require_plain_loop(loop);
  if (condition.dtype() != dtypes::boolean || condition.has_effect())
    refuse(loop, cat(condition, " is not a condition on sizes"));
  const Stmt copy = rewrite_stmts(renew_definitions(loop.stmt), [&](const Stmt& stmt) {
    if (!stmt.as<Block>()) return stmt;
    Block block = stmt.get<Block>();
    program.number(block);
    block.name += "_case";
    return Stmt(std::move(block), stmt.span());
  });
  program.replace(loop, Stmt(If{condition, copy, loop.stmt}, loop.stmt.span()));
  return Place::of(copy);
}

Places branch_on_size(Program& program, const Sites& blocks, const std::vector<int64_t>& axes,
                      const std::vector<int64_t>& limits) {
  if (blocks.empty()) refuse("there are no blocks");
  if (limits.empty() || std::ranges::adjacent_find(limits, std::greater_equal()) != limits.end())
    refuse("there must be one limit or more, in rising order");
  const Stmts nests = require_neighbours(blocks);
  const Expr size = product_of_extents(*blocks[0], axes);
  const Site& scope = blocks[0]->scope();
  const Span& span = blocks[0]->stmt.span();
  const std::string& name = blocks[0]->block()->name;
  // The originals may be branched on again.
  const auto fresh = [&](const std::string& stem) {
    std::string found = stem;
    const auto has_it = [&](const Site& site) { return site.block() && site.block()->name == found; };
    for (int count = 1; std::ranges::any_of(program.tree().sites(), has_it); ++count) found = cat(stem, "_", count);
    return found;
  };

  Block outer = *scope.block();
  const auto old_items = items_of(outer.body);
  Stmts items(old_items.begin(), old_items.end());
  const auto first = items.begin() + static_cast<ptrdiff_t>(blocks[0]->below(scope).slot);
  const auto slot = items.erase(first, first + std::ssize(nests));

  // Each case gets its own of the temporaries that nothing else touches, so that it can inline them.
  Block last{.name = fresh(name + "_larger"), .body = sequence(nests)};
  const Stmt others = sequence(items);
  std::erase_if(outer.buffers, [&](const Buffer& buffer) {
    const bool moves =
        touches(last.body, buffer) && !touches(others, buffer) && !(outer.init && touches(outer.init, buffer));
    if (moves) last.buffers.push_back(buffer);
    return moves;
  });
  last = program.tree().with_inferred_regions(std::move(last));
  program.number(last);
  const Stmt original(std::move(last), span);

  Places places;
  Stmts copies;
  for (const int64_t limit : limits) {
    copies.push_back(rewrite_stmts(renew_definitions(original), [&](const Stmt& stmt) {
      if (!stmt.as<Block>()) return stmt;
      const bool is_case = Place::of(stmt) == Place::of(original);
      const bool is_asked_for =
          std::ranges::any_of(blocks, [&](const Site* block) { return block->place == Place::of(stmt); });
      Block block = stmt.get<Block>();
      block.name = fresh(is_case ? cat(name, "_case_", limit) : cat(block.name, "_up_to_", limit));
      const Place place = program.number(block);
      if (is_asked_for) places.push_back(place);
      return Stmt(std::move(block), stmt.span());
    }));
  }
  Block cases{.name = fresh(name + "_cases"), .body = original};
  for (size_t i = limits.size(); i-- > 0;)
    cases.body = Stmt(If{le(size, constant(dtypes::i64, limits[i])), copies[i], cases.body}, span);
  std::tie(cases.reads, cases.writes) = std::tie(original.get<Block>().reads, original.get<Block>().writes);
  program.number(cases);
  items.insert(slot, Stmt(std::move(cases), span));
  outer.body = sequence(std::move(items));
  program.replace(scope, Stmt(std::move(outer), scope.stmt.span()));
  return places;
}

}  // namespace stratir::schedule
