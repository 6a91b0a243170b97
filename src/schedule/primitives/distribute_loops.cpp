#include "schedule/primitives/distribute_loops.h"

#include <algorithm>

#include "ir/layout.h"
#include "schedule/primitives/building.h"
#include "schedule/primitives/lift_definitions.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// The buffer of the one store within loops and branches, or null.
Buffer only_stored(const Stmt& stmt) {
  if (const auto* loop = stmt.as<For>()) return only_stored(loop->body);
  if (const auto* branch = stmt.as<If>()) return branch->else_body ? Buffer() : only_stored(branch->then_body);
  if (const Stmt last = items_of(stmt).size() > 1 ? without_definitions(stmt) : Stmt()) return only_stored(last);
  const auto* store = stmt.as<Block>() ? stmt.get<Block>().body.as<Store>() : stmt.as<Store>();
  return store ? store->buffer : Buffer();
}

bool is_assigned_once(const Buffer& scalar, const Stmt& body) {
  const auto items = items_of(body);
  const auto writes_it = [&](const Stmt& item) { return only_stored(item) == scalar; };
  const auto is_assignment = [&](const Stmt& item) { return item.as<Store>() && writes_it(item); };
  return std::ranges::count_if(items, is_assignment) == 1 && std::ranges::count_if(items, writes_it) <= 2;
}

/// Writes out the values of the bindings and scalars of a loop's body, as far as the loop cannot change them.
Stmt without_temporaries(const Stmt& body) {
  const auto items = items_of(body);
  for (auto item = items.begin(); item != items.end(); ++item) {
    const auto* declared = item->as<Allocate>();
    const auto* start = declared && item + 1 != items.end() ? item[1].as<Store>() : nullptr;
    if (start && (start->buffer != declared->buffer || start->predicate || !is_integer(flat_size(start->buffer), 1)))
      break;
    if (!start && !item->as<Let>()) continue;
    const Expr& value = start ? start->value : item->get<Let>().value;
    const Stmt before = sequence(Stmts(items.begin(), item));
    const Stmt rest = sequence(Stmts(item + (start ? 2 : 1), items.end()));
    const auto changes_it = [&](const Stmt& stmt) {
      const auto* store = stmt.as<Store>();
      return store && ((start && store->buffer == start->buffer) || touches(Stmt(Evaluate{value}), store->buffer));
    };
    if (value.dtype().is_handle() || any_stmt(rest, changes_it) ||
        (start && (uses_pointer(rest, start->buffer) || touches(Stmt(Evaluate{value}), start->buffer))))
      break;
    const auto written_out = [&](const Expr& expr) {
      const bool is_use =
          start ? expr.as<Load>() && expr.get<Load>().buffer == start->buffer : expr.same_as(item->get<Let>().var);
      return is_use ? value : expr;
    };
    return without_temporaries(sequence({before, rewrite_exprs(rest, written_out)}));
  }
  return body;
}

/// A loop for each store, if none depends on another but through the element that an earlier one gives its trip.
Stmt part_stores(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  if (!loop || header_reads_memory(stmt) || has_block(stmt) || has_effects(stmt)) return stmt;
  const Stmt body = without_temporaries(loop->body);
  const auto items = items_of(body);
  if (!std::ranges::all_of(items, [](const Stmt& item) { return item.as<Store>() != nullptr; })) return stmt;
  bool is_tied = false;
  Stmts loops;
  for (const Stmt& writer : items) {
    const Store& store = writer.get<Store>();
    const bool moves =
        std::ranges::any_of(store.indices, [&](const Expr& index) { return index.same_as(loop->var); }) &&
        std::ranges::none_of(store.indices, &Expr::reads_memory);
    for (const Stmt& other : items) {
      for_each_access(other, [&](const Access& access) {
        if (&other == &writer || access.buffer->data != store.buffer->data) return;
        is_tied |= !moves || &other < &writer || access.kind != Access::Kind::load || access.buffer != store.buffer ||
                   !equal(access.indices, store.indices);
      });
    }
    loops.push_back(nest(std::vector{*loop}, writer));
  }
  return is_tied ? stmt : sequence(std::move(loops));
}

/// Moves a scalar's constant start to just before its next use, where it can become the init of a reduction.
Stmt with_late_start(const Buffer& scalar, const Stmt& body) {
  Stmts items(items_of(body).begin(), items_of(body).end());
  const auto is_user = [&](const Stmt& item) { return touches(item, scalar); };
  const auto first = std::ranges::find_if(items, is_user);
  if (!first->as<Store>() || first->get<Store>().buffer != scalar || header_reads_memory(*first)) return body;
  std::rotate(first, first + 1, std::find_if(first + 1, items.end(), is_user));
  return sequence(std::move(items));
}

}  // namespace

std::optional<DistributedLoops> distribute_loops(const std::vector<For>& loops, const Stmt& body) {
  Stmts parts;
  for (const Stmt& item : items_of(body)) parts.push_back(part_stores(item));
  Block trip{.name = "", .body = sequence(std::move(parts))};
  lift_definitions(trip);
  const auto is_plain = [](const Stmt& item) { return static_cast<bool>(only_stored(item)); };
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
    trip.body = rewrite_accesses(with_late_start(scalar, trip.body), [&](Buffer& buffer, Exprs& indices) {
      if (buffer == scalar) std::tie(buffer, indices) = std::tie(all, place);
    });
  }
  Stmts nests;
  for (const Stmt& item : items_of(trip.body)) nests.push_back(renew_definitions(nest(loops, item)));
  result.nests = sequence(std::move(nests));
  return result;
}

}  // namespace stratir::schedule
