#include "schedule/primitives/distribute_loops.h"

#include <algorithm>

#include "ir/layout.h"
#include "schedule/primitives/building.h"
#include "schedule/primitives/lift_definitions.h"

namespace stratir::schedule {
namespace {

using namespace ir;

const Store* store_in_loops(const Stmt& stmt) {
  if (const auto* block = stmt.as<Block>()) return block->body.as<Store>();
  return stmt.as<For>() ? store_in_loops(stmt.get<For>().body) : stmt.as<Store>();
}

bool is_assigned_once(const Buffer& scalar, const Stmt& body) {
  const auto items = items_of(body);
  const auto writes_it = [&](const Stmt& item) { return store_in_loops(item)->buffer == scalar; };
  const auto is_assignment = [&](const Stmt& item) { return item.as<Store>() && writes_it(item); };
  return std::ranges::count_if(items, is_assignment) == 1 && std::ranges::count_if(items, writes_it) <= 2;
}

}  // namespace

std::optional<DistributedLoops> distribute_loops(const std::vector<For>& loops, const Stmt& body) {
  Block trip{.name = "", .body = body};
  lift_definitions(trip);
  const auto is_plain = [](const Stmt& item) { return store_in_loops(item) != nullptr; };
  if (items_of(trip.body).size() < 2 || !std::ranges::all_of(items_of(trip.body), is_plain)) return std::nullopt;
  if (!trip.buffers.empty() && has_block(body)) return std::nullopt;

  Exprs extents, place;
  for (const For& loop : loops) {
    extents.push_back(loop.extent);
    place.push_back(loop.var - loop.min);
  }
  DistributedLoops result;
  for (const Buffer& scalar : trip.buffers) {
    if (!is_integer(flat_size(scalar), 1) || !is_assigned_once(scalar, trip.body)) return std::nullopt;
    const Buffer& all = result.buffers.emplace_back(buffer_like(scalar, scalar->name, extents, Scope::global));
    trip.body = rewrite_accesses(trip.body, [&](Buffer& buffer, Exprs& indices) {
      if (buffer == scalar) std::tie(buffer, indices) = std::tie(all, place);
    });
  }
  Stmts nests;
  for (const Stmt& item : items_of(trip.body)) nests.push_back(renew_definitions(nest(loops, item)));
  result.nests = sequence(std::move(nests));
  return result;
}

}  // namespace stratir::schedule
