#include "autoschedule/row_groups.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "autoschedule/stages.h"
#include "ir/build.h"
#include "ir/visit.h"
#include "schedule/analysis/dataflow.h"

namespace stratir::autoschedule {
namespace {

using namespace ir;
using Member = RowGroup::Member;

/// Proving that blocks can share a loop takes time for each pair of them, and a longer chain gains little more.
constexpr size_t most_members = 20;
constexpr int no_axis = -1;
constexpr int any_axis = -2;

int spatial_axis_at(const Block& block, const Range& index) {
  for (size_t i = 0; i < block.axes.size() && is_integer(index.extent, 1); ++i) {
    if (block.axes[i].axis_kind == AxisKind::spatial && block.axes[i].var.same_as(index.min))
      return static_cast<int>(i);
  }
  return no_axis;
}

bool same_domain(const Range& a, const Range& b) {
  const auto same = [](const Expr& x, const Expr& y) {
    return as_integer(x) ? as_integer(x) == as_integer(y) : equal(x, y);
  };
  return same(a.min, b.min) && same(a.extent, b.extent);
}

/// The axis of `block` that indexes `ours` where `axis` of `other` indexes `theirs`.
int matching_axis(const Block& block, const Region& ours, const Block& other, const Region& theirs, int axis) {
  for (size_t i = 0; i < theirs.ranges.size() && ours.buffer == theirs.buffer; ++i) {
    if (spatial_axis_at(other, theirs.ranges[i]) != axis) continue;
    const int own = spatial_axis_at(block, ours.ranges[i]);
    if (own != no_axis && same_domain(block.axes[own].domain, other.axes[axis].domain)) return own;
  }
  return no_axis;
}

class GroupFinder {
 public:
  explicit GroupFinder(Scheduler& sch) : sch_(sch) {}

  void add(const Handle& block) {
    sites_[block] = &sch_.site(block);
    RowGroup group = alone(block);
    for (size_t i = groups_.size(); i-- > 0;) {
      const auto joined = join(groups_[i], group);
      if (!joined) continue;
      group = *joined;
      groups_.erase(groups_.begin() + static_cast<ptrdiff_t>(i));
    }
    groups_.push_back(std::move(group));
  }

  std::vector<RowGroup> finish() { return std::move(groups_); }

 private:
  [[nodiscard]] const Site& site(const Handle& block) const { return *sites_.at(block); }
  [[nodiscard]] const Block& block_of(const Handle& block) const { return *site(block).block(); }

  [[nodiscard]] RowGroup alone(const Handle& handle) const {
    RowGroup group{{{handle, {}}}, {}};
    const std::vector<BlockAxis>& axes = block_of(handle).axes;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (axes[i].axis_kind != AxisKind::spatial || is_integer(axes[i].domain.extent, 1)) continue;
      group.members[0].axes.push_back(static_cast<int>(i));
      group.rows.push_back(axes[i].domain.extent);
    }
    return group;
  }

  [[nodiscard]] bool holds(const RowGroup& group, const Site& leaf) const {
    return std::any_of(group.members.begin(), group.members.end(),
                       [&](const Member& member) { return &site(member.block) == &leaf; });
  }

  [[nodiscard]] bool reduces(const RowGroup& group) const {
    return std::any_of(group.members.begin(), group.members.end(), [&](const Member& member) {
      return schedule::has_axis(block_of(member.block), AxisKind::reduce);
    });
  }

  [[nodiscard]] bool has_full_reduction(const RowGroup& group) const {
    return std::any_of(group.members.begin(), group.members.end(), [&](const Member& member) {
      return schedule::has_axis(block_of(member.block), AxisKind::reduce) && alone(member.block).rows.empty();
    });
  }

  /// The joined group runs where its last member stands, so nothing that the others would pass may depend on them.
  [[nodiscard]] bool can_move_down(const RowGroup& early, const RowGroup& late) const {
    const size_t end = site(late.members.back().block).order;
    for (const Site* leaf : sch_.root()->leaves()) {
      if (leaf->order > end || holds(early, *leaf) || holds(late, *leaf)) continue;
      for (const Member& member : early.members) {
        const Site& moved = site(member.block);
        if (moved.order < leaf->order && (writes_into(moved, *leaf) || writes_into(*leaf, moved))) return false;
      }
    }
    return true;
  }

  static bool writes_into(const Site& writer, const Site& other) {
    return std::any_of(writer.writes().begin(), writer.writes().end(), [&](const Region& write) {
      return schedule::find_region(other.reads(), write.buffer) || schedule::find_region(other.writes(), write.buffer);
    });
  }

  /// For each row axis of one group, its place among those of another, as far as the accesses so far agree.
  struct Pairing {
    std::vector<int> places;
    bool is_linked = false;
  };

  void pair_up(Pairing& pairing, const Member& early, const std::vector<Region>& theirs, const Member& late,
               const std::vector<Region>& ours, bool needs_rows = false) const {
    const Block &other = block_of(early.block), &block = block_of(late.block);
    for (const Region& their : theirs) {
      for (const Region& our : ours) {
        if (our.buffer->data != their.buffer->data) continue;
        if (needs_rows && our.ranges.size() != block.axes.size()) continue;
        pairing.is_linked = true;
        for (size_t row = 0; row < early.axes.size(); ++row) {
          const int axis = matching_axis(block, our, other, their, early.axes[row]);
          const auto at = std::find(late.axes.begin(), late.axes.end(), axis);
          const int place = at == late.axes.end() ? no_axis : static_cast<int>(at - late.axes.begin());
          int& known = pairing.places[row];
          known = known == any_axis || known == place ? place : no_axis;
        }
      }
    }
  }

  [[nodiscard]] Pairing pair_rows(const RowGroup& early, const RowGroup& late) const {
    Pairing pairing{std::vector<int>(early.rows.size(), any_axis)};
    const auto for_each_pair = [&](FunctionRef<void(const Member&, const Block&, const Member&, const Block&)> visit) {
      for (const Member& a : early.members) {
        for (const Member& b : late.members) visit(a, block_of(a.block), b, block_of(b.block));
      }
    };
    for_each_pair([&](const Member& a, const Block& first, const Member& b, const Block& second) {
      pair_up(pairing, a, first.writes, b, second.reads);
      pair_up(pairing, a, first.writes, b, second.writes);
      pair_up(pairing, a, first.reads, b, second.writes);
    });
    if (pairing.is_linked) return pairing;
    for_each_pair([&](const Member& a, const Block& first, const Member& b, const Block& second) {
      if (first.init && second.init) pair_up(pairing, a, first.reads, b, second.reads, true);
    });
    // Siblings gain little, so they join only where neither loses a row axis.
    const bool keeps_all = early.rows.size() == late.rows.size() &&
                           std::none_of(pairing.places.begin(), pairing.places.end(), [](int at) { return at < 0; });
    pairing.is_linked = pairing.is_linked && keeps_all;
    return pairing;
  }

  [[nodiscard]] std::optional<RowGroup> join(const RowGroup& early, const RowGroup& late) const {
    if (early.members.size() + late.members.size() > most_members) return std::nullopt;
    const Pairing pairing = pair_rows(early, late);
    if (!pairing.is_linked || !can_move_down(early, late)) return std::nullopt;
    RowGroup joined;
    std::vector<int> kept, places;
    for (size_t row = 0; row < early.rows.size(); ++row) {
      const int place = pairing.places[row];
      if (place < 0 || std::find(places.begin(), places.end(), place) != places.end()) continue;
      kept.push_back(static_cast<int>(row));
      places.push_back(place);
      joined.rows.push_back(early.rows[row]);
    }
    // A vector of scales that is broadcast would force its axis on the group as the rows.
    const bool is_broadcast = !reduces(early) && kept.size() == early.rows.size() && kept.size() < late.rows.size();
    if (is_broadcast) return std::nullopt;
    const auto can_lose_rows = [&](const RowGroup& group) { return group.rows.empty() || !reduces(group); };
    const bool is_one_row = has_full_reduction(early) || has_full_reduction(late);
    if (kept.empty() && !(is_one_row && can_lose_rows(early) && can_lose_rows(late))) return std::nullopt;

    const auto take = [&](const RowGroup& from, const std::vector<int>& rows) {
      for (const Member& member : from.members) {
        Member& copy = joined.members.emplace_back(Member{member.block, {}});
        for (const int row : rows) copy.axes.push_back(member.axes[row]);
      }
    };
    take(early, kept);
    take(late, places);
    std::sort(joined.members.begin(), joined.members.end(),
              [&](const Member& a, const Member& b) { return site(a.block).order < site(b.block).order; });
    return joined;
  }

  Scheduler& sch_;
  std::unordered_map<Handle, const Site*> sites_;
  std::vector<RowGroup> groups_;
};

}  // namespace

std::vector<RowGroup> find_row_groups(Scheduler& sch, const Handles& blocks) {
  GroupFinder finder(sch);
  for (const Handle& block : blocks) finder.add(block);
  return finder.finish();
}

}  // namespace stratir::autoschedule
