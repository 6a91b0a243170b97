#include "memory/placement/footprint.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/visit.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// A bound beyond this comes from the range of a type, and says nothing about the program.
constexpr int64_t largest_useful_bound = int64_t{1} << 26;

AxisSet axes_of_owner(Scope scope) {
  switch (owner_of(scope)) {
    case Owner::block:
      return block_axes;
    case Owner::warp:
      return ~axis_bit(ThreadAxis::thread_x);
    case Owner::grid:
    case Owner::thread:
      break;
  }
  return all_axes;
}

}  // namespace

std::vector<const Frame*> Temporary::frames_around_uses() const {
  const Frame* common = uses.front().frame;
  for (const Use& use : uses) common = &common_frame(*common, *use.frame);
  return frames_between(*frame, *common);
}

Home Temporary::home_in(const Frame& place, int at) const {
  if (buffer()->scope == Scope::global || place.axes == 0) return {at, place.axes};
  // An access outside an axis's loop cannot say where that thread's part starts.
  AxisSet axes = axes_of_owner(buffer()->scope);
  for (const Use& use : uses) axes &= use.frame->axes;
  return {at, axes};
}

bool Footprints::varies(const Var& var, const Home& home) const {
  const auto found = definitions_.find(var);
  if (found == definitions_.end()) return false;
  return found->second.order > home.order || (found->second.axes & ~home.owner_axes) != 0;
}

bool Footprints::varies(const Expr& expr, const Home& home) const {
  return expr.reads_memory() ||
         any_expr(expr, [&](const Expr& part) { return part.as<Variable>() && varies(part.as_var(), home); });
}

arith::Analyzer& Footprints::inside(const Frame& frame) {
  const Frame& common = entered_.empty() ? frames_.front() : common_frame(*entered_.back().frame, frame);
  while (entered_.size() > static_cast<size_t>(common.depth)) entered_.pop_back();
  for (const Frame* next : frames_between(common, frame)) {
    entered_.emplace_back(*next, analyzer_);
    if (next->var) analyzer_.bind(next->var, next->range);
    if (next->condition && !next->condition.dtype().is_vector()) analyzer_.assume(next->condition);
    for (const Let& let : next->bindings) analyzer_.define(let.var, let.value);
  }
  return analyzer_;
}

std::vector<Window> Footprints::windows(const Temporary& temporary, const Home& home) {
  std::vector<Window> result;
  for (size_t axis = 0; axis < temporary.buffer()->shape.size(); ++axis)
    result.push_back(window(temporary, axis, home));
  return result;
}

Window Footprints::window(const Temporary& temporary, size_t axis, const Home& home) {
  if (is_integer(temporary.buffer()->shape[axis], 1) || temporary.uses.empty()) return {};
  std::vector<arith::Extremes> extremes;
  const Use* previous = nullptr;
  for (const Use& use : temporary.uses) {
    if (!use.indices[axis]) return {};
    if (previous && previous->frame == use.frame && equal(previous->indices[axis], use.indices[axis])) {
      extremes.push_back(extremes.back());
      continue;
    }
    extremes.push_back(inside(*use.frame).relax(use.indices[axis], [&](const Var& var) { return varies(var, home); }));
    if (!extremes.back().min || !extremes.back().max) return {};
    previous = &use;
  }
  // Any base is right. A condition around one use may have spoilt its minimum for the others, so there are two tries.
  const Expr &first = extremes.front().min, &last = extremes.back().min;
  Window found = window_from(first, temporary, axis, extremes);
  if (equal(first, last)) return found;
  const Window other = window_from(last, temporary, axis, extremes);
  const auto size = [](const Window& window) {
    return as_integer(window.extent).value_or(INT64_MAX - (window.base ? 1 : 0));
  };
  return size(other) < size(found) ? other : found;
}

Window Footprints::window_from(const Expr& base, const Temporary& temporary, size_t axis,
                               const std::vector<arith::Extremes>& extremes) {
  const Expr& whole = temporary.buffer()->shape[axis];
  arith::Interval reach{arith::Interval::no_max, arith::Interval::no_min};
  bool are_alike = true;
  for (size_t at = 0; at < extremes.size(); ++at) {
    const auto& [min, max] = extremes[at];
    const bool repeats = at > 0 && equal(min, extremes[at - 1].min) && equal(max, extremes[at - 1].max);
    are_alike = are_alike && (at == 0 || repeats);
    if (repeats && temporary.uses[at].frame == temporary.uses[at - 1].frame) continue;
    arith::Analyzer& analyzer = inside(*temporary.uses[at].frame);
    reach.min = std::min(reach.min, equal(min, base) ? 0 : analyzer.bounds(min - base).min);
    reach.max = std::max(reach.max, equal(max, base) ? 0 : analyzer.bounds(max - base).max);
  }
  const auto start = as_integer(base), size = as_integer(whole);
  // An index that may leave the axis is reported against the shape that the user wrote.
  if (start && !reach.within(-*start, size ? *size - 1 - *start : largest_useful_bound)) return {};
  if (reach.min <= reach.max && reach.within(-largest_useful_bound, largest_useful_bound)) {
    const int64_t extent = reach.max - reach.min + 1;
    if (size && extent >= *size) return {};
    return {base + reach.min, constant(whole.dtype(), extent)};
  }
  if (start || size || !are_alike) return {};
  const Expr extent = inside(*temporary.frame).simplify_index(max(extremes.front().max - base + 1, 0));
  return varies(extent, {0, 0}) ? Window{} : Window{base, cast(whole.dtype(), extent)};
}

const Frame& common_frame(const Frame& a, const Frame& b) {
  const Frame *x = &a, *y = &b;
  while (x != y) {
    const Frame*& deeper = x->depth > y->depth ? x : y;
    deeper = deeper->parent;
  }
  return *x;
}

std::vector<const Frame*> frames_between(const Frame& outer, const Frame& inner) {
  std::vector<const Frame*> frames;
  for (const Frame* frame = &inner; frame != &outer; frame = frame->parent) frames.push_back(frame);
  std::reverse(frames.begin(), frames.end());
  return frames;
}

}  // namespace stratir::memory
