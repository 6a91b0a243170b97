#include "arith/access_regions.h"

#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "ir/sharing.h"

namespace stratir::arith {
namespace {

using namespace ir;

/// The part of a match's source that `ranges` of its buffer stand for.
Region source_region(const Match& match, const std::vector<Range>& ranges) {
  Region region = match.source;
  if (ranges.size() > region.ranges.size()) return region;
  const size_t dropped = region.ranges.size() - ranges.size();
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    Range& range = region.ranges[dropped + axis];
    range = {range.min + ranges[axis].min, ranges[axis].extent};
  }
  return region;
}

class RegionFinder {
 public:
  RegionFinder(const Block& block, BufferOfData buffer_of) : block_(block), buffer_of_(buffer_of) {
    for (const Buffer& buffer : block.buffers) own_.insert(buffer->data);
  }

  AccessRegions run() {
    visit(block_.init);
    visit(block_.body);
    if (block_.init)
      std::erase_if(reads_.regions, [&](const Region& read) { return writes_.at.contains(read.buffer); });
    for (const Buffer& buffer : opaque_) touch_whole(buffer, true, true);
    return {std::move(reads_.regions), std::move(writes_.regions)};
  }

 private:
  struct Found {
    std::vector<Region> regions;
    std::unordered_map<Buffer, size_t> at;
  };

  // Most blocks are one store, and never need it.
  Analyzer& analyzer() { return analyzer_ ? *analyzer_ : analyzer_.emplace(); }

  void visit(const Stmt& stmt) {
    if (!stmt) return;
    if (const auto* loop = stmt.as<For>()) return visit_loop(*loop);
    if (const auto* block = stmt.as<Block>()) return visit_block(*block);
    if (const auto* branch = stmt.as<If>()) {
      visit(branch->condition);
      under(branch->condition, true, [&] { visit(branch->then_body); });
      under(branch->condition, false, [&] { visit(branch->else_body); });
      return;
    }
    if (const auto* store = stmt.as<Store>()) {
      touch(writes_, store->buffer, store->indices);
      visit(store->value);
      for (const Expr& index : store->indices) visit(index);
      return visit(store->predicate);
    }
    if (const auto* reduce = stmt.as<Allreduce>()) {
      for (const Expr& value : reduce->values) visit(value);
      visit(reduce->condition);
      for (const Expr& place : reduce->destinations) visit_element(place, false);
      return;
    }
    if (const auto* view = stmt.as<View>()) return void(views_.insert(view->buffer));
    if (const auto* allocate = stmt.as<Allocate>()) own_.insert(allocate->buffer->data);
    if (const auto* let = stmt.as<Let>()) define(*let);
    for_each_child(stmt, [&](const Expr& child) { visit(child); }, [&](const Stmt& child) { visit(child); });
  }

  /// A name that is not written out counts as a loop of unknown range.
  void define(const Let& let) {
    const Expr value = expand(let.value);
    if (is_too_large_to_inline(value)) {
      loops_.insert(let.var);
    } else {
      lets_[let.var] = value;
    }
  }

  void visit_loop(const For& loop) {
    visit(loop.min);
    visit(loop.extent);
    const Analyzer::Scope scope(analyzer());
    analyzer().bind(loop.var, {expand(loop.min), expand(loop.extent)});
    loops_.insert(loop.var);
    visit(loop.body);
    loops_.erase(loop.var);
  }

  void visit_block(const Block& block) {
    Substitution values;
    for (const BlockAxis& axis : block.axes) values[axis.var] = axis.value;
    for (const auto& [regions, found] : {std::pair(&block.reads, &reads_), std::pair(&block.writes, &writes_)}) {
      for (Region region : *regions) {
        for (Range& range : region.ranges) range = {substitute(range.min, values), substitute(range.extent, values)};
        touch(*found, std::move(region));
      }
    }
  }

  void visit(const Expr& expr) {
    if (!expr) return;
    if (const auto* load = expr.as<Load>()) touch(reads_, load->buffer, load->indices);
    if (const auto* address = expr.as<Address>()) opaque_.push_back(address->buffer);
    if (const Buffer buffer = buffer_behind(expr)) opaque_.push_back(buffer);
    if (const auto* select = expr.as<Select>(); select && select->lazy) {
      visit(select->condition);
      under(select->condition, true, [&] { visit(select->if_true); });
      under(select->condition, false, [&] { visit(select->if_false); });
      return;
    }
    if (const auto* call = expr.as<Call>(); call && visit_pointer_call(*call)) return;
    for_each_child(expr, [&](const Expr& child) { visit(child); });
  }

  /// Handles the calls that say what they do with their pointer.
  bool visit_pointer_call(const Call& call) {
    size_t pointer = 0;
    if (info_of(call.intrinsic).group == IntrinsicInfo::Group::atomic && call.args[0].as<Address>()) {
      visit_element(call.args[0], true);
    } else if (call.intrinsic == Intrinsic::access_ptr && buffer_behind(call.args[1])) {
      pointer = 1;
      const int64_t mask = as_integer(call.args[4]).value_or(3);
      touch_whole(buffer_behind(call.args[1]), (mask & 1) != 0, (mask & 2) != 0);
    } else {
      return false;
    }
    for (size_t i = pointer + 1; i < call.args.size(); ++i) visit(call.args[i]);
    return true;
  }

  void visit_element(const Expr& place, bool is_read) {
    const auto& address = place.get<Address>();
    if (is_read) touch(reads_, address.buffer, address.indices);
    touch(writes_, address.buffer, address.indices);
    for (const Expr& index : address.indices) visit(index);
  }

  void under(const Expr& condition, bool holds, FunctionRef<void()> walk) {
    if (loops_.empty() || condition.dtype().is_vector()) return walk();
    const Analyzer::Scope scope(analyzer());
    analyzer().assume(holds ? expand(condition) : logical_not(expand(condition)));
    walk();
  }

  Buffer buffer_behind(const Expr& pointer) const {
    if (!pointer.as<Variable>() || !pointer.dtype().is_handle()) return {};
    for (const Match& match : block_.matches) {
      if (match.buffer->data.same_as(pointer)) return match.buffer;
    }
    return buffer_of_ ? buffer_of_(pointer.as_var()) : Buffer();
  }

  Expr expand(const Expr& expr) const { return lets_.empty() ? expr : substitute(expr, lets_); }

  void touch_whole(const Buffer& buffer, bool is_read, bool is_written) {
    if (is_read) touch(reads_, whole_region(buffer));
    if (is_written) touch(writes_, whole_region(buffer));
  }

  void touch(Found& found, const Buffer& buffer, const Exprs& indices) {
    Region region{buffer, {}};
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const Expr& index = indices[axis];
      const auto* ramp = index.as<Ramp>();
      const int64_t stride = ramp ? as_integer(ramp->stride).value_or(0) : 0;
      if (!index.dtype().is_vector()) {
        region.ranges.push_back({index, constant(index.dtype(), 1)});
      } else if (stride > 0) {
        region.ranges.push_back({ramp->base, constant(ramp->base.dtype(), stride * (ramp->lanes - 1) + 1)});
      } else {
        region.ranges.push_back(whole_region(buffer).ranges[axis]);
      }
    }
    touch(found, std::move(region));
  }

  void touch(Found& found, Region region) {
    if (views_.contains(region.buffer)) {
      const Buffer behind = buffer_behind(region.buffer->data);
      if (!behind || behind == region.buffer) return;
      region = whole_region(behind);
    }
    for (size_t i = block_.matches.size(); i-- > 0;) {
      if (block_.matches[i].buffer == region.buffer) region = source_region(block_.matches[i], region.ranges);
    }
    if (own_.contains(region.buffer->data)) return;
    const auto [entry, is_new] = found.at.try_emplace(region.buffer, found.regions.size());
    for (size_t axis = 0; axis < region.ranges.size(); ++axis) {
      Range& range = region.ranges[axis];
      range = relax({expand(range.min), expand(range.extent)}, region.buffer->shape[axis]);
      if (!is_new) range = unite(found.regions[entry->second].ranges[axis], range, region.buffer->shape[axis]);
    }
    if (is_new) found.regions.emplace_back();
    found.regions[entry->second] = std::move(region);
  }

  bool varies(const Expr& expr) const {
    if (loops_.empty() && !expr.reads_memory()) return false;
    return expr.has_effect() || any_expr(expr, [&](const Expr& part) {
             const auto* load = part.as<Load>();
             if (!load) return part.as<Variable>() && loops_.contains(part.as_var());
             return own_.contains(load->buffer->data) || views_.contains(load->buffer);
           });
  }

  Range relax(const Range& range, const Expr& size) {
    if (!varies(range.min) && !varies(range.extent)) return range;
    const auto is_inner = [&](const Var& var) { return loops_.contains(var); };
    Extremes ends = analyzer().relax(range.min, is_inner);
    if (!is_integer(range.extent, 1)) ends.max = analyzer().relax(range.min + range.extent - 1, is_inner).max;
    if (!ends.min || !ends.max || varies(ends.min) || varies(ends.max)) return {constant(size.dtype(), 0), size};
    return between(ends.min, ends.max + 1);
  }

  Range unite(const Range& a, const Range& b, const Expr& size) {
    if (equal(a.min, b.min) && equal(a.extent, b.extent)) return a;
    if (is_integer(a.min, 0) && equal(a.extent, size)) return a;
    if (is_integer(b.min, 0) && equal(b.extent, size)) return b;
    const Expr last = analyzer().simplify_index(max(a.min + a.extent - 1, b.min + b.extent - 1));
    return between(min(a.min, b.min), last + 1);
  }

  Range between(const Expr& begin, const Expr& end) {
    const Expr first = analyzer().simplify_index(begin);
    return {first, cast(first.dtype(), analyzer().simplify_index(end - first))};
  }

  const Block& block_;
  BufferOfData buffer_of_;
  std::optional<Analyzer> analyzer_;
  std::unordered_set<Var> loops_;
  std::unordered_set<Var> own_;
  std::unordered_set<Buffer> views_;
  Substitution lets_;
  std::vector<Buffer> opaque_;
  Found reads_;
  Found writes_;
};

}  // namespace

AccessRegions infer_regions(const Block& block, BufferOfData buffer_of) { return RegionFinder(block, buffer_of).run(); }

Region whole_region(const Buffer& buffer) {
  Region region{buffer, {}};
  for (const Expr& size : buffer->shape) region.ranges.push_back({constant(size.dtype(), 0), size});
  return region;
}

}  // namespace stratir::arith
