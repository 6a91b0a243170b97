#include "memory/shared/layouts.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <utility>

#include "ir/build.h"
#include "ir/visit.h"
#include "memory/in_place.h"
#include "memory/lifetimes.h"
#include "memory/shared/packing.h"
#include "support/error.h"
#include "target/target.h"

namespace stratir::memory {
namespace {

using namespace ir;
using Pairs = std::vector<std::pair<int, int>>;

/// What a callee may assume of a pointer.
constexpr int pointer_alignment = 16;
/// No sum of sizes below this overflows, and no device comes near it.
constexpr int64_t max_buffer_bytes = int64_t{1} << 48;
/// The layouts that are tried for fewer barriers, times the uses of shared memory in the kernel.
constexpr int search_budget = 4000;
constexpr int max_layouts = 200;

/// The lanes that the access will have once its loop is vectorised.
int64_t lanes_of(const Outline& outline, const Outline::Use& use) {
  if (use.indices->empty()) return 1;
  const Expr& index = use.indices->back();
  for (int at = outline[use.step].loop; at != none; at = outline[at].loop) {
    const auto* loop = outline[at].stmt.as<For>();
    if (loop && loop->loop_kind == LoopKind::vectorized && uses(outline.expand(index), loop->var)) {
      return std::clamp<int64_t>(as_integer(loop->extent).value_or(1), 1, max_lanes);
    }
  }
  return index.dtype().lanes;
}

int64_t alignment_of(const Outline& outline, const Outline::Storage& storage, const Target& target) {
  int64_t alignment = std::lcm(storage.buffer->dtype.bytes(), std::max(storage.buffer->alignment, 1));
  for (const int view : storage.views)
    alignment = std::lcm(alignment, outline[view].stmt.get<View>().buffer->dtype.bytes());
  for (const int number : storage.uses) {
    const Outline::Use& use = outline.uses()[number];
    const int64_t width = use.indices ? lanes_of(outline, use) * (*use.buffer)->dtype.bytes() : pointer_alignment;
    alignment = std::lcm(alignment, std::bit_floor<uint64_t>(std::min<int64_t>(width, target.vector_bytes)));
  }
  return alignment;
}

/// No barrier can stand in a ragged loop, so buffers cannot take turns in one.
Lifetime over_ragged_loops(const Outline& outline, const Uniformity& uniformity, Lifetime lifetime) {
  for (int loop = outline[lifetime.first].loop; loop != none; loop = outline[loop].loop) {
    if (uniformity.is_ragged(loop)) lifetime.first = loop;
  }
  for (int loop = outline[lifetime.last].loop; loop != none; loop = outline[loop].loop) {
    if (uniformity.is_ragged(loop)) lifetime.last = outline[loop].last;
  }
  return lifetime;
}

/// Buffers of symbolic size that take turns.
struct SymbolicSlot {
  std::vector<int> storages;
  Expr bytes;
  int64_t alignment;
  int busy_until;
};

/// The buffers that may lie in one arena.
struct Group {
  DType dtype;
  bool is_open;  ///< Other buffers may join it.
  bool is_dynamic = false;
  std::map<int, int> item_of{};  ///< For each storage of constant size. One that is made in place shares its source's.
  std::vector<Item> items{};
  std::vector<SymbolicSlot> slots{};
};

void add_to_slot(Group& group, int storage, const Expr& bytes, const Item& item) {
  SymbolicSlot* best = nullptr;
  for (SymbolicSlot& slot : group.slots) {
    if (slot.busy_until < item.first && (!best || equal(slot.bytes, bytes))) best = &slot;
  }
  if (!best) return group.slots.push_back({{storage}, bytes, item.alignment, item.last});
  best->storages.push_back(storage);
  if (!equal(best->bytes, bytes)) best->bytes = max(best->bytes, bytes);
  best->alignment = std::lcm(best->alignment, item.alignment);
  best->busy_until = item.last;
}

Group& group_for(std::vector<Group>& groups, const Outline& outline, const Outline::Storage& storage,
                 const Target& target) {
  const DType dtype = target.typed_storage ? storage.buffer->dtype : dtypes::u8;
  // The type of a variable that atomics work on is a type of its own.
  const bool is_open = !target.typed_storage || has_one_type(outline, storage);
  for (Group& group : groups) {
    if (is_open && group.is_open && group.dtype == dtype) return group;
  }
  return groups.emplace_back(Group{dtype, is_open});
}

std::vector<Group> find_groups(const Outline& outline, const Uniformity& uniformity, const Target& target) {
  std::vector<std::pair<Lifetime, int>> shared;
  for (size_t number = 0; number < outline.storages().size(); ++number) {
    const Outline::Storage& storage = outline.storages()[number];
    if (!is_shared(storage.scope) || storage.step == none || storage.uses.empty()) continue;
    shared.emplace_back(over_ragged_loops(outline, uniformity, lifetime_of(outline, storage.step, storage.uses)),
                        number);
  }
  std::stable_sort(shared.begin(), shared.end(),
                   [](const auto& a, const auto& b) { return a.first.first < b.first.first; });
  std::vector<Group> groups;
  for (const auto& [lifetime, number] : shared) {
    const Outline::Storage& storage = outline.storages()[number];
    const Buffer& buffer = storage.buffer;
    const Expr count = most_elements(outline, storage.step, buffer);
    if (!count || as_integer(count).value_or(0) > max_buffer_bytes / buffer->dtype.bytes()) {
      throw Error(outline[storage.step].stmt.span(), cat("the size of the shared buffer '", buffer->name,
                                                         count ? "' is beyond any device" : "' is not known at launch"))
          .help("size it by a constant, or by the function's scalars and sizes");
    }
    const Expr bytes = (count + buffer->elem_offset) * buffer->dtype.bytes();
    const Item item{as_integer(bytes).value_or(0), alignment_of(outline, storage, target), lifetime.first,
                    lifetime.last};
    Group& group = group_for(groups, outline, storage, target);
    group.is_dynamic = group.is_dynamic || storage.scope == Scope::shared_dynamic || !as_integer(bytes);
    if (as_integer(bytes)) {
      group.item_of[number] = static_cast<int>(group.items.size());
      group.items.push_back(item);
    } else {
      add_to_slot(group, number, bytes, item);
    }
  }
  return groups;
}

/// Joins the item of each buffer that can be made in place to that of its source. Gives whether there was any.
bool join_in_place(const Outline& outline, Group& group) {
  std::vector<int> storages(group.items.size());
  for (const auto& [storage, item] : group.item_of) storages[item] = storage;
  const std::vector<Item> separate = std::exchange(group.items, {});
  std::vector<int> tenants;
  for (size_t at = 0; at < separate.size(); ++at) {
    const Outline::Storage& storage = outline.storages()[storages[at]];
    const auto is_source = [&](int tenant) { return is_made_in_place(outline, storage, outline.storages()[tenant]); };
    const size_t item = std::find_if(tenants.begin(), tenants.end(), is_source) - tenants.begin();
    group.item_of[storages[at]] = static_cast<int>(item);
    if (item == tenants.size()) {
      tenants.push_back(storages[at]);
      group.items.push_back(separate[at]);
      continue;
    }
    tenants[item] = storages[at];
    Item& joined = group.items[item];
    joined = {std::max(joined.bytes, separate[at].bytes), std::lcm(joined.alignment, separate[at].alignment),
              joined.first, std::max(joined.last, separate[at].last)};
  }
  return group.items.size() < separate.size();
}

Sites sites_of(const Outline& outline, const std::vector<Group>& groups, const std::vector<Packing>& packings) {
  Sites sites(outline.storages().size());
  int space = 0;
  for (size_t number = 0; number < groups.size(); ++number, ++space) {
    const Group& group = groups[number];
    for (const auto& [storage, item] : group.item_of) {
      sites[storage] = {space, packings[number].offsets[item], group.items[item].bytes};
    }
    for (const SymbolicSlot& slot : group.slots) {
      ++space;
      for (const int storage : slot.storages) sites[storage].space = space;
    }
  }
  return sites;
}

/// Looks among the packings of the least bytes for the one with the fewest barriers. Each hazard between two buffers
/// either goes away because they are kept apart, or is accepted, which raises the least number of barriers.
class LayoutSearch {
 public:
  LayoutSearch(const Outline& outline, BarrierPlanner& planner, const std::vector<Group>& groups)
      : outline_(outline), planner_(planner), groups_(groups), unshared_(planner.plan({})) {
    size_t uses = 1;
    for (const Group& group : groups) {
      packings.push_back(pack(group.items));
      for (const auto& member : group.item_of) uses += outline.storages()[member.first].uses.size();
    }
    budget_ = std::clamp(static_cast<int>(search_budget / uses), 2, max_layouts);
    barriers = plan_for(packings);
    const BarrierPlan first_plan = barriers;
    keep_all_apart({}, first_plan);
    branch({}, unshared_.hazards, first_plan);
  }

  using Packings = std::vector<Packing>;
  Packings packings;
  BarrierPlan barriers;

 private:
  [[nodiscard]] bool is_done() const { return budget_ <= 0 || barriers.gaps.size() <= unshared_.gaps.size(); }

  [[nodiscard]] std::pair<int, int> storages_of(const Hazard& hazard) const {
    return std::minmax(outline_.uses()[hazard.first].storage, outline_.uses()[hazard.second].storage);
  }

  [[nodiscard]] Pairs clashing_pairs(const std::vector<Hazard>& hazards) const {
    Pairs pairs;
    for (const Hazard& hazard : hazards) {
      const auto pair = storages_of(hazard);
      if (pair.first != pair.second && std::find(pairs.begin(), pairs.end(), pair) == pairs.end())
        pairs.push_back(pair);
    }
    return pairs;
  }

  BarrierPlan plan_for(const Packings& candidate) {
    const auto overlaps = [](const Group& group) {
      const auto lives_on = [&](const Item& item) { return item.last >= group.items.back().first; };
      return !group.slots.empty() || group.items.size() < group.item_of.size() ||
             !std::all_of(group.items.begin(), group.items.end(), lives_on);
    };
    if (std::none_of(groups_.begin(), groups_.end(), overlaps)) return unshared_;
    return planner_.plan(sites_of(outline_, groups_, candidate), unshared_);
  }

  /// The barriers for a packing of the least bytes that keeps these storages apart, if there is one.
  std::optional<BarrierPlan> attempt(const Pairs& apart) {
    --budget_;
    Packings candidate = packings;
    size_t placed = 0;
    for (size_t number = 0; number < groups_.size(); ++number) {
      const std::map<int, int>& item_of = groups_[number].item_of;
      Pairs items;
      for (const auto& [a, b] : apart) {
        if (item_of.contains(a) && item_of.contains(b) && item_of.at(a) != item_of.at(b))
          items.emplace_back(item_of.at(a), item_of.at(b));
      }
      placed += items.size();
      auto packing = pack_within(groups_[number].items, items, packings[number].bytes);
      if (!packing && !items.empty()) return std::nullopt;
      if (packing) candidate[number] = *std::move(packing);
    }
    if (placed < apart.size()) return std::nullopt;
    BarrierPlan plan = plan_for(candidate);
    if (plan.gaps.size() < barriers.gaps.size()) {
      packings = std::move(candidate);
      barriers = plan;
    }
    return plan;
  }

  /// A quick try for large kernels, where deciding one pair at a time would spend the budget.
  void keep_all_apart(Pairs apart, const BarrierPlan& plan) {
    const Pairs clashes = clashing_pairs(plan.hazards);
    if (is_done() || apart.size() + clashes.size() < 2) return;
    apart.insert(apart.end(), clashes.begin(), clashes.end());
    if (const auto next = attempt(apart)) keep_all_apart(std::move(apart), *next);
  }

  void branch(Pairs apart, std::vector<Hazard> accepted, const BarrierPlan& plan) {
    const Pairs settled = clashing_pairs(accepted);
    for (const auto& pair : clashing_pairs(plan.hazards)) {
      if (is_done()) return;
      if (std::find(settled.begin(), settled.end(), pair) != settled.end()) continue;
      apart.push_back(pair);
      if (const auto next = attempt(apart)) branch(apart, accepted, *next);
      apart.pop_back();
      for (const Hazard& hazard : plan.hazards) {
        if (storages_of(hazard) == pair) accepted.push_back(hazard);
      }
      if (planner_.fewest_gaps(accepted).size() >= barriers.gaps.size()) return;
    }
  }

  const Outline& outline_;
  BarrierPlanner& planner_;
  const std::vector<Group>& groups_;
  BarrierPlan unshared_;  ///< What the buffers need even if none overlap.
  int budget_ = 0;
};

Arena make_arena(const Group& group, const Packing& packing) {
  Arena arena{group.dtype,
              group.is_dynamic ? Scope::shared_dynamic : Scope::shared,
              constant(dtypes::i64, packing.bytes),
              1,
              {}};
  int64_t alignment = 1;
  for (const auto& [storage, item] : group.item_of) {
    arena.members.push_back({storage, constant(dtypes::i64, packing.offsets[item])});
    alignment = std::max(alignment, group.items[item].alignment);
  }
  arith::Analyzer analyzer;
  for (const SymbolicSlot& slot : group.slots) {
    const Expr offset =
        analyzer.simplify_index(ceildiv(arena.bytes, constant(dtypes::i64, slot.alignment)) * slot.alignment);
    for (const int storage : slot.storages) arena.members.push_back({storage, offset});
    arena.bytes = offset + slot.bytes;
    alignment = std::max(alignment, slot.alignment);
  }
  arena.alignment = static_cast<int>(alignment & -alignment);
  return arena;
}

/// Gives the bytes of constant size too.
std::pair<Layout, int64_t> lay_out(const Outline& outline, BarrierPlanner& planner, const std::vector<Group>& groups,
                                   const Target& target) {
  LayoutSearch search(outline, planner, groups);
  Layout layout{{}, std::move(search.barriers), sites_of(outline, groups, search.packings)};
  int64_t total = 0;
  for (size_t number = 0; number < groups.size(); ++number) {
    const int64_t bytes = search.packings[number].bytes;
    Arena& arena = layout.arenas.emplace_back(make_arena(groups[number], search.packings[number]));
    if (bytes > target.max_static_shared_bytes && target.max_shared_bytes > target.max_static_shared_bytes) {
      arena.scope = Scope::shared_dynamic;
    }
    total += bytes;
  }
  return {std::move(layout), total};
}

}  // namespace

Layout choose_layout(const Outline& outline, const Uniformity& uniformity, BarrierPlanner& planner,
                     const Target& target) {
  std::vector<Group> groups = find_groups(outline, uniformity, target);
  auto [layout, bytes] = lay_out(outline, planner, groups, target);
  bool has_joined = false;
  for (Group& group : groups) has_joined = join_in_place(outline, group) || has_joined;
  if (!has_joined) return layout;
  // Working in place ties two buffers to one offset, which can cost bytes elsewhere, or a barrier.
  auto [in_place, fewer_bytes] = lay_out(outline, planner, groups, target);
  return fewer_bytes < bytes && in_place.barriers.gaps.size() <= layout.barriers.gaps.size() ? in_place : layout;
}

}  // namespace stratir::memory
