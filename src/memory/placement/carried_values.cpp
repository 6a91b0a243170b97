#include "memory/placement/carried_values.h"

#include <algorithm>
#include <map>
#include <optional>

#include "ir/build.h"
#include "ir/rewrite.h"
#include "memory/placement/dense_write.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// Each read is held against the first few writes and the last few before it, so that the time stays linear.
constexpr size_t writes_tried_at_each_end = 3;

bool lies_in(arith::Analyzer& analyzer, const Use& read, const Buffer& buffer, const DenseWrite& box) {
  const arith::Analyzer::Scope scope(analyzer);
  Exprs claims = box.conditions;
  for (size_t axis = 0; axis < read.indices.size(); ++axis) {
    const Expr& index = read.indices[axis];
    const auto& [min, extent] = box.ranges[axis];
    if (is_integer(min, 0) && equal(extent, buffer->shape[axis])) continue;
    if (!index) return false;
    analyzer.assume(logical_and(ge(index, 0), lt(index, buffer->shape[axis])));
    claims.push_back(ge(index - min, 0));
    claims.push_back(lt(index - min, extent));
  }
  return std::all_of(claims.begin(), claims.end(), [&](const Expr& claim) { return analyzer.prove(claim); });
}

class Coverage {
 public:
  Coverage(Footprints& footprints, const Temporary& temporary, AxisSet owner_axes)
      : footprints_(footprints), temporary_(temporary), owner_axes_(owner_axes) {}

  int depth() {
    int depth = INT32_MAX;
    std::vector<const Use*> writes;
    for (const Use& use : temporary_.uses) {
      if (use.reads) depth = std::min(depth, depth_for(use, writes, depth));
      if (depth < 0) break;
      if (!use.writes || !use.is_sure) continue;
      if (writes.size() == 2 * writes_tried_at_each_end) writes.erase(writes.begin() + writes_tried_at_each_end);
      writes.push_back(&use);
    }
    return depth;
  }

 private:
  int depth_for(const Use& read, const std::vector<const Use*>& writes, int enough) {
    int best = -1;
    for (const Use* write : writes) {
      const Frame& common = common_frame(*write->frame, *read.frame);
      if (common.depth > best && covers(*write, common, read)) best = common.depth;
      if (best >= enough) break;
    }
    return best;
  }

  bool covers(const Use& write, const Frame& common, const Use& read) {
    const auto is_plain = [](const Expr& index) { return index && !index.reads_memory(); };
    if (write.frame == &common && std::all_of(read.indices.begin(), read.indices.end(), is_plain) &&
        equal(write.indices, read.indices)) {
      return true;
    }
    auto [entry, is_new] = boxes_.try_emplace({&write, &common});
    if (is_new) entry->second = find_dense_write(footprints_, temporary_, write, {common.order, owner_axes_}, common);
    return entry->second && lies_in(footprints_.inside(*read.frame), read, temporary_.buffer(), *entry->second);
  }

  Footprints& footprints_;
  const Temporary& temporary_;
  AxisSet owner_axes_;
  std::map<std::pair<const Use*, const Frame*>, std::optional<DenseWrite>> boxes_;
};

}  // namespace

bool trips_are_disjoint(Footprints& footprints, const Temporary& temporary, const Frame& loop) {
  if (temporary.escapes || !loop.var) return false;
  const std::vector<Window> windows = footprints.windows(temporary, temporary.home_in(loop, loop.order));
  arith::Analyzer& analyzer = footprints.inside(loop);
  const arith::Analyzer::Scope scope(analyzer);
  const Var later(loop.var->name, loop.var.dtype());
  Exprs overlap{lt(loop.var, later)};
  for (const auto& [base, extent] : windows) {
    if (!base || !uses(base, loop.var)) continue;
    const Expr step = analyzer.simplify_index(substitute(base, {{loop.var, loop.var + 1}}) - base);
    if (!uses(step, loop.var) && analyzer.prove_quickly(ge(step, extent))) return true;
    const Expr distance = substitute(base, {{loop.var, later}}) - base;
    overlap.push_back(lt(distance, extent));
    overlap.push_back(gt(distance + extent, 0));
  }
  analyzer.bind(later, loop.range);
  return overlap.size() > 1 && !analyzer.may_hold(overlap);
}

int depth_of_self_contained_trips(Footprints& footprints, const Temporary& temporary, AxisSet owner_axes) {
  return temporary.escapes ? -1 : Coverage(footprints, temporary, owner_axes).depth();
}

}  // namespace stratir::memory
