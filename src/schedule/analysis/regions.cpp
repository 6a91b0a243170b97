#include "schedule/analysis/regions.h"

#include <algorithm>
#include <utility>

#include "ir/build.h"
#include "schedule/analysis/iter_map.h"

namespace stratir::schedule {
namespace {

using namespace ir;

bool is_shared_by(const For& loop, Scope scope) {
  if (loop.loop_kind != LoopKind::thread) return false;
  if (scope == Scope::warp) return loop.axis == ThreadAxis::thread_x;
  return is_shared(scope) && !is_block_axis(loop.axis);
}

Range between(const Expr& first, const Expr& last, Facts& facts) {
  const Expr begin = facts.tidy(first);
  return {begin, facts.tidy(last + 1 - begin)};
}

/// The usual index: terms that do not vary, and small multiples of iterators from zero to a constant, or of their
/// digits.
struct PlainSum {
  const Iterators& iterators;
  Expr fixed;
  int64_t reach = 0;

  bool add(const Expr& expr, int64_t scale) {
    if (!uses_any(expr, iterators)) {
      fixed = fixed ? fixed + expr * scale : expr * scale;
      return true;
    }
    const auto* node = expr.as<Binary>();
    if (node && node->op == BinaryOp::add) return add(node->a, scale) && add(node->b, scale);
    if (node && node->op == BinaryOp::mul) {
      const int64_t factor = as_integer(node->b).value_or(0);
      return factor > 0 && factor <= INT32_MAX / scale && add(node->a, scale * factor);
    }
    const int64_t count = count_values(expr);
    return count > 0 && count <= INT32_MAX && (reach += (count - 1) * scale) < INT32_MAX;
  }

  /// Of an iterator or of a whole digit of one, or else 0. All digits are least in the first trip and greatest in the
  /// last.
  [[nodiscard]] int64_t count_values(const Expr& expr) const {
    if (const auto* node = expr.as<Binary>()) {
      const bool divides = node->op == BinaryOp::floor_div || node->op == BinaryOp::floor_mod;
      const int64_t divisor = divides ? as_integer(node->b).value_or(0) : 0;
      const int64_t count = divisor > 0 ? count_values(node->a) : 0;
      if (count <= 0 || count % divisor != 0) return 0;
      return node->op == BinaryOp::floor_div ? count / divisor : divisor;
    }
    for (const auto& [var, range] : iterators) {
      if (var.same_as(expr) && is_integer(range.min, 0)) return as_integer(range.extent).value_or(0);
    }
    return 0;
  }
};

std::optional<Range> relax_plain_sum(const Range& range, const Iterators& iterators, Facts& facts) {
  PlainSum sum{iterators, {}};
  if (!as_integer(range.extent) || !uses_any(range.min, iterators) || !sum.add(range.min, 1)) return std::nullopt;
  return Range{sum.fixed ? facts.tidy(sum.fixed) : constant(range.min.dtype(), 0),
               cast(range.min.dtype(), range.extent) + sum.reach};
}

std::optional<Box> dense_box(const Box& touched, const Iterators& loops, const Expr& predicate, Facts& facts) {
  const auto map = IterMap::detect(first_corner(touched), loops, predicate, facts);
  if (!map || !map->is_exact()) return std::nullopt;
  Box box;
  for (size_t axis = 0; axis < touched.size(); ++axis) {
    const IterMap::Sum& sum = map->sums()[axis];
    Range range{sum.base, touched[axis].extent};
    if (uses_any(range.extent, loops)) return std::nullopt;
    if (!sum.digits.empty() && !is_integer(sum.digits[0].extent, 1)) {
      const IterMap::Digit& digit = sum.digits[0];
      const bool descends = as_integer(digit.scale).value_or(0) < 0;
      const Expr step = descends ? negate(digit.scale) : digit.scale;
      if (!facts.at_most(step, range.extent)) return std::nullopt;
      const Expr reach = (digit.extent - 1) * step;
      range = {descends ? range.min - reach : range.min, reach + range.extent};
    }
    box.push_back(facts.tidy(range));
  }
  return box;
}

/// Whether `condition` holds wherever the box and its bounds meet.
bool only_guards_bounds(const Expr& condition, const Box& touched, const Box& bounds, const Iterators& loops,
                        const Expr& others, Facts& facts) {
  const Facts::Scope scope(facts);
  facts.bind(loops);
  Exprs conditions = conjuncts(others);
  conditions.push_back(logical_not(condition));
  for (size_t axis = 0; axis < touched.size(); ++axis) {
    conditions.push_back(lt(touched[axis].min, bounds[axis].min + bounds[axis].extent));
    conditions.push_back(lt(bounds[axis].min, touched[axis].min + touched[axis].extent));
  }
  return !facts.may_hold(conditions);
}

}  // namespace

Box box_of(const Exprs& point) {
  Box box;
  box.reserve(point.size());
  for (const Expr& index : point) box.push_back({index, constant(index.dtype(), 1)});
  return box;
}

Box box_of(const Buffer& buffer) { return arith::whole_region(buffer).ranges; }

Box substitute(Box box, const Substitution& values) {
  for (Range& range : box) range = {substitute(range.min, values), substitute(range.extent, values)};
  return box;
}

Exprs substitute(Exprs exprs, const Substitution& values) {
  for (Expr& expr : exprs) expr = substitute(expr, values);
  return exprs;
}

Exprs first_corner(const Box& box) {
  Exprs point;
  point.reserve(box.size());
  for (const Range& range : box) point.push_back(range.min);
  return point;
}

Expr is_inside(const Exprs& point, const Box& box) {
  Exprs conditions;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    conditions.push_back(le(box[axis].min, point[axis]));
    conditions.push_back(lt(point[axis], box[axis].min + box[axis].extent));
  }
  return all_of(conditions);
}

bool is_point(const Box& box) {
  return std::all_of(box.begin(), box.end(), [](const Range& range) { return is_integer(range.extent, 1); });
}

Range hull(const Range& a, const Range& b, Facts& facts) {
  if (facts.same(a, b)) return a;
  return between(min(a.min, b.min), facts.tidy(max(a.min + a.extent, b.min + b.extent)) - 1, facts);
}

Range relax(const Range& range, const Iterators& iterators, Facts& facts) {
  if (!uses_any(range.min, iterators) && !uses_any(range.extent, iterators)) return facts.tidy(range);
  if (auto plain = relax_plain_sum(range, iterators, facts)) return std::move(*plain);
  const auto varies = [&](const Var& var) { return uses_any(var, iterators); };
  arith::Extremes ends = facts.relax(range.min, varies);
  if (!is_integer(range.extent, 1)) ends.max = facts.relax(range.min + range.extent - 1, varies).max;
  return ends.min && ends.max ? between(ends.min, ends.max, facts) : Range{};
}

Range clip(const Range& range, const Range& bounds, Facts& facts) {
  const bool is_shorter = as_integer(range.extent).value_or(INT64_MAX) < as_integer(bounds.extent).value_or(0);
  if (is_shorter && !as_integer(range.min)) return range;
  if (facts.same(range, bounds)) return bounds;
  const Expr end = range.min + range.extent, limit = bounds.min + bounds.extent;
  const bool starts_before = facts.at_most(range.min, bounds.min), ends_after = facts.at_most(limit, end);
  if (starts_before && ends_after) return bounds;
  if (!starts_before && !ends_after) return range;
  const Range cut = between(starts_before ? bounds.min : range.min, (ends_after ? limit : end) - 1, facts);
  return as_integer(cut.extent).value_or(0) > 0 ? cut : range;
}

bool Trip::Exact::is_whole(const Buffer& buffer, Facts& facts) const {
  const Box whole = box_of(buffer);
  return !condition && std::equal(whole.begin(), whole.end(), box.begin(),
                                  [&](const Range& a, const Range& b) { return facts.same(a, b); });
}

Iterators Trip::varying(const Site& leaf, Scope scope) const {
  Sites loops;
  for (const Site* site = &top; site && all_threads; site = site->parent) {
    if (site->loop() && is_shared_by(*site->loop(), scope)) loops.insert(loops.begin(), site);
  }
  for (const Site* site : leaf.loops(&top)) loops.push_back(site);
  return iterators_of(loops);
}

bool is_opaque_within(const Expr& expr, const Tree& tree, const Site& top) {
  if (expr.reads_memory()) return true;
  return tree.has_loose_definitions() && any_expr(expr, [&](const Expr& part) {
           return part.as<Variable>() && tree.defines_within(part.as_var(), top);
         });
}

Box Trip::upper_bound(const Site& leaf, const Region& region) const {
  const Iterators loops = varying(leaf, region.buffer->scope);
  Box box = substitute(region.ranges, bindings_of(leaf));
  {
    const Facts::Scope scope(facts);
    bool is_bound = false;  // Most indices are plain sums, which need no facts about the inner loops.
    for (Range& range : box) {
      if (has_unknowns(range.min) || has_unknowns(range.extent)) {
        range = {};
      } else if (auto plain = relax_plain_sum(range, loops, facts)) {
        range = std::move(*plain);
      } else {
        if (!std::exchange(is_bound, true)) facts.bind(iterators_of(leaf.loops(&top)));
        range = relax(range, loops, facts);
      }
    }
  }
  for (size_t axis = 0; axis < box.size(); ++axis) {
    if (!box[axis].min || has_unknowns(box[axis].min) || has_unknowns(box[axis].extent))
      box[axis] = box_of(region.buffer)[axis];
  }
  return box;
}

std::optional<Trip::Exact> Trip::exactly(const Site& leaf, const Region& region) const {
  return exactly(leaf, substitute(region.ranges, bindings_of(leaf)), box_of(region.buffer), region.buffer->scope);
}

std::optional<Trip::Exact> Trip::instances(const Site& block) const {
  Box domain;
  for (const BlockAxis& axis : block.block()->axes) domain.push_back(axis.domain);
  return exactly(block, box_of(values_of(*block.block())), domain, Scope::global);
}

std::optional<Trip::Exact> Trip::exactly(const Site& leaf, const Box& touched, const Box& bounds, Scope scope) const {
  const auto is_unknown = [&](const Range& range) { return has_unknowns(range.min) || has_unknowns(range.extent); };
  if (leaf.guarded != (top.guarded && top.loop()) || std::any_of(touched.begin(), touched.end(), is_unknown)) {
    return std::nullopt;
  }
  // A loop that no index depends on only repeats the access, so its first trip stands for all.
  Iterators loops, repeats;
  for (const Iterator& loop : varying(leaf, scope)) {
    const auto uses_it = [&](const Range& range) { return uses(range.min, loop.var) || uses(range.extent, loop.var); };
    if (is_unknown(loop.range)) return std::nullopt;
    (std::any_of(touched.begin(), touched.end(), uses_it) ? loops : repeats).push_back(loop);
  }
  Expr predicate = predicate_of(leaf);
  if (uses_any(predicate, repeats)) {
    const Expr at_first = substitute(predicate, at_start(repeats));
    const Facts::Scope inside(facts);
    facts.bind(iterators_of(leaf.loops(&top)));
    if (facts.may_hold({predicate, logical_not(at_first)})) return std::nullopt;
    predicate = at_first;
  }
  const Exprs parts = conjuncts(predicate);
  if (std::any_of(parts.begin(), parts.end(), [&](const Expr& part) { return has_unknowns(part); }))
    return std::nullopt;

  // Parts of the predicate over the inner loops alone shape the box. Those that only keep it within its bounds do not.
  const auto is_inner = [&](const Expr& part) {
    return uses_any(part, loops) && !any_expr(part, [&](const Expr& node) {
             return node.as<Variable>() && tree.find({0, node.as_var()}) && !uses_any(node, loops);
           });
  };
  Expr shaping, outer;
  for (const Expr& part : parts) {
    if (is_inner(part)) shaping = logical_and(shaping, part);
  }
  const Expr inner = shaping;
  for (const Expr& part : parts) {
    if (is_inner(part) || only_guards_bounds(part, touched, bounds, loops, inner, facts)) continue;
    Expr& kept = uses_any(part, loops) ? shaping : outer;
    kept = logical_and(kept, part);
  }
  std::optional<Box> box = dense_box(touched, loops, shaping, facts);
  if (!box) {
    Box simple;
    {
      const Facts::Scope inside(facts);
      facts.bind(loops);
      for (const Range& range : touched) simple.push_back(facts.tidy(range));
    }
    box = dense_box(simple, loops, shaping, facts);
  }
  return box ? std::optional(Exact{std::move(*box), outer ? facts.simplify(outer) : outer}) : std::nullopt;
}

}  // namespace stratir::schedule
