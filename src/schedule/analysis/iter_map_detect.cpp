#include <algorithm>

#include "ir/build.h"
#include "schedule/analysis/iter_map.h"

namespace stratir::schedule {

using namespace ir;

class IterMap::Detector {
 public:
  Detector(IterMap& map, const Iterators& iterators, bool keep_units)
      : facts_(*map.facts_), sources_(map.sources_), iterators_(iterators), keep_units_(keep_units) {
    sources_.reserve(iterators.size() + 4);
    for (const auto& [var, range] : iterators) sources_.push_back({var, {}, range.min, range.extent});
  }

  /// Inner bounds come first, since the outer ones are written with them.
  bool apply(const Expr& predicate) {
    if (!predicate) return true;
    std::vector<std::pair<size_t, Expr>> parts;
    for (const Expr& part : conjuncts(predicate)) {
      size_t size = 0;
      for_each_expr(part, [&](const Expr& node) { size += node.as<Variable>() ? 1 : 0; });
      const auto after = std::find_if(parts.begin(), parts.end(), [&](const auto& one) { return one.first > size; });
      if (varies(part)) parts.emplace(after, size, part);
    }
    return std::all_of(parts.begin(), parts.end(), [&](const auto& part) { return apply_bound(part.second); });
  }

  std::optional<Sum> read_fused(const Expr& index) {
    std::optional<Sum> sum = read(index);
    return sum ? fuse(std::move(*sum)) : sum;
  }

 private:
  bool varies(const Expr& expr) const { return uses_any(expr, iterators_); }
  static Expr one(const Expr& like) { return constant(like.dtype(), 1); }
  Digit whole(size_t source, Expr scale) const {
    return {source, one(scale), sources_[source].extent, std::move(scale)};
  }

  /// With room for the digits that are likely to be added to it.
  static Sum single(Digit digit, const Expr& base) {
    Sum sum{{}, base};
    sum.digits.reserve(4);
    sum.digits.push_back(std::move(digit));
    return sum;
  }

  std::optional<Sum> read(const Expr& expr) {
    if (!varies(expr)) return Sum{{}, expr};
    for (size_t i = 0; i < iterators_.size() && expr.as<Variable>(); ++i) {
      if (!iterators_[i].var.same_as(expr)) continue;
      if (!keep_units_ && is_integer(sources_[i].extent, 1)) return Sum{{}, sources_[i].start};
      return single(whole(i, one(expr)), sources_[i].start);
    }
    if (const auto* widened = expr.as<Cast>()) {
      const DType from = widened->value.dtype();
      return from.is_signed() && expr.dtype().is_signed() && expr.dtype().bits >= 32 ? read(widened->value)
                                                                                     : std::nullopt;
    }
    const auto* node = expr.as<Binary>();
    if (!node) return std::nullopt;
    switch (node->op) {
      case BinaryOp::add:
      case BinaryOp::sub:
        return read_sum(*node);
      case BinaryOp::mul:
        if (!varies(node->b)) return scaled(read(node->a), node->b);
        return varies(node->a) ? std::nullopt : scaled(read(node->b), node->a);
      case BinaryOp::floor_div:
      case BinaryOp::floor_mod:
        return read_division(*node);
      default:
        return std::nullopt;
    }
  }

  static std::optional<Sum> scaled(std::optional<Sum> sum, const Expr& factor) {
    if (!sum) return sum;
    for (Digit& digit : sum->digits) digit.scale = times(digit.scale, factor);
    if (!is_integer(sum->base, 0)) sum->base = sum->base * factor;
    if (is_integer(factor, 0)) sum->digits.clear();
    return sum;
  }

  std::optional<Sum> read_sum(const Binary& node) {
    std::optional<Sum> a = read(node.a), b = read(node.b);
    if (!a || !b) return std::nullopt;
    if (!is_integer(b->base, 0)) a->base = binary(node.op, a->base, b->base);
    for (Digit& digit : b->digits) {
      if (node.op == BinaryOp::sub) digit.scale = negate(digit.scale);
      const auto twin =
          std::find_if(a->digits.begin(), a->digits.end(), [&](const Digit& other) { return same(digit, other); });
      if (twin == a->digits.end()) {
        a->digits.push_back(std::move(digit));
      } else {
        twin->scale = twin->scale + digit.scale;
      }
    }
    std::erase_if(a->digits, [](const Digit& digit) { return is_integer(digit.scale, 0); });
    return a;
  }

  std::optional<Sum> read_division(const Binary& node) {
    if (varies(node.b) || as_integer(node.b).value_or(1) <= 0) return std::nullopt;
    const bool is_div = node.op == BinaryOp::floor_div;
    std::optional<Sum> sum = is_integer(node.b, 1) ? read(node.a) : read_fused(node.a);
    if (!sum) return sum;
    if (sum->digits.empty()) return Sum{{}, binary(node.op, sum->base, node.b)};
    if (is_integer(node.b, 1)) return is_div ? sum : Sum{{}, constant(node.b.dtype(), 0)};
    const Expr base = facts_.quotient(sum->base, node.b);
    if (!base) return std::nullopt;
    sum->base = is_div ? base : constant(base.dtype(), 0);
    Digit& digit = sum->digits[0];
    if (const Expr scale = facts_.quotient(digit.scale, node.b)) {
      digit.scale = scale;
      if (!is_div) sum->digits.clear();
      return sum;
    }
    const Expr divisor = facts_.quotient(node.b, digit.scale);
    if (!divisor || as_integer(divisor).value_or(1) <= 0) return std::nullopt;
    Expr rest = facts_.quotient(digit.extent, divisor);
    if (!rest && as_integer(digit.extent) && facts_.at_most(digit.extent, divisor)) {
      if (is_div) sum->digits.clear();
      return sum;
    }
    if (!rest) {
      rest = facts_.tidy(ceildiv(digit.extent, divisor));
      if (!facts_.at_most(sources_[digit.source].extent, digit.lower * digit.extent)) {
        digit =
            whole(source_of({{digit.source, digit.lower, digit.extent, one(rest)}}, digit.extent, false), digit.scale);
      }
    }
    digit = is_div ? Digit{digit.source, times(digit.lower, divisor), rest, one(rest)}
                   : Digit{digit.source, digit.lower, divisor, digit.scale};
    return sum;
  }

  bool same(const Digit& a, const Digit& b) const {
    return a.source == b.source && facts_.same(a.lower, b.lower) && facts_.same(a.extent, b.extent);
  }

  size_t source_of(std::vector<Digit> digits, const Expr& extent, bool overlaps) {
    const auto identical = [&](const Digit& a, const Digit& b) { return same(a, b) && facts_.same(a.scale, b.scale); };
    for (size_t i = iterators_.size(); i < sources_.size(); ++i) {
      const auto& other = sources_[i].digits;
      if (sources_[i].bounded.empty() &&
          std::equal(digits.begin(), digits.end(), other.begin(), other.end(), identical)) {
        return i;
      }
    }
    sources_.push_back({Var(), std::move(digits), constant(extent.dtype(), 0), extent, overlaps});
    return sources_.size() - 1;
  }

  /// `x // 4 * 4 + x % 4` is `x`.
  void join_neighbours(std::vector<Digit>& digits) const {
    for (size_t low = 0; low < digits.size(); ++low) {
      for (size_t high = 0; high < digits.size(); ++high) {
        Digit& a = digits[low];
        const Digit& b = digits[high];
        if (low == high || a.source != b.source || !facts_.same(times(a.lower, a.extent), b.lower) ||
            !facts_.same(times(a.scale, a.extent), b.scale)) {
          continue;
        }
        a.extent = b.extent * a.extent;
        digits.erase(digits.begin() + static_cast<ptrdiff_t>(high));
        return join_neighbours(digits);
      }
    }
  }

  /// Of digits with one scale, those that have one value are the less significant, and then those that come later.
  static bool is_better_tie(const Digit& digit, const Digit* best) {
    return !best || is_integer(digit.extent, 1) || !is_integer(best->extent, 1);
  }

  const Digit* least_significant(const std::vector<Digit>& digits) const {
    const Digit* best = nullptr;
    for (const Digit& digit : digits) {
      if (best && facts_.same(digit.scale, best->scale)) {
        if (is_better_tie(digit, best)) best = &digit;
      } else if (!best || is_smaller_scale(digit.scale, best->scale)) {
        best = &digit;
      }
    }
    return best;
  }

  bool is_smaller_scale(const Expr& a, const Expr& b) const {
    if (as_integer(a) && as_integer(b)) return *as_integer(a) < *as_integer(b);
    return as_integer(a) || (!as_integer(b) && facts_.quotient(b, a));
  }

  /// Takes `first` out of `digits`, with the others of the widest bounded source that starts with it.
  /// Adds the source's start to `base`.
  std::optional<Digit> take(const Digit first, std::vector<Digit>& digits, Expr& base) const {
    std::optional<size_t> widest;
    for (size_t i = iterators_.size(); i < sources_.size(); ++i) {
      const auto& bounded = sources_[i].bounded;
      if (bounded.empty() || !same(bounded.back(), first)) continue;
      if (!widest || bounded.size() >= sources_[*widest].bounded.size()) widest = i;
    }
    const auto erase = [&](const Digit& wanted, const Expr& scale) {
      return std::erase_if(digits, [&](const Digit& d) { return same(d, wanted) && facts_.same(d.scale, scale); }) > 0;
    };
    if (!widest) return erase(first, first.scale) ? std::optional(first) : std::nullopt;
    for (const Digit& wanted : sources_[*widest].bounded) {
      if (!erase(wanted, wanted.scale * first.scale)) return std::nullopt;
    }
    base = base + sources_[*widest].start * first.scale;
    return whole(*widest, first.scale);
  }

  /// The same sum with one digit.
  std::optional<Sum> fuse(Sum sum) {
    join_neighbours(sum.digits);
    const bool has_bounds =
        std::any_of(sources_.begin(), sources_.end(), [](const Source& one) { return !one.bounded.empty(); });
    if (sum.digits.empty() || (sum.digits.size() == 1 && !has_bounds)) return sum;
    const Expr unit = least_significant(sum.digits)->scale;
    std::vector<Digit> fused;
    fused.reserve(sum.digits.size());
    Expr reach = one(unit);
    bool overlaps = false;
    while (!sum.digits.empty()) {
      std::optional<Digit> digit = take(*least_significant(sum.digits), sum.digits, sum.base);
      if (!digit || !(digit->scale = facts_.quotient(digit->scale, unit))) return std::nullopt;
      if (facts_.same(digit->scale, reach)) {
        reach = times(digit->extent, digit->scale);
      } else if (as_integer(digit->scale).value_or(0) > 0 && facts_.at_most(digit->scale, reach)) {
        overlaps = overlaps || !is_integer(digit->extent, 1);
        reach = reach + (digit->extent - 1) * digit->scale;
      } else if (!is_integer(digit->extent, 1)) {
        return std::nullopt;
      }
      fused.insert(fused.begin(), std::move(*digit));
    }
    Digit digit = fused.size() == 1 ? fused[0] : whole(source_of(std::move(fused), reach, overlaps), unit);
    digit.scale = unit;
    sum.digits.push_back(std::move(digit));
    return sum;
  }

  bool apply_bound(const Expr& condition) {
    const auto* test = condition.as<Binary>();
    if (!test || test->op < BinaryOp::lt || test->op > BinaryOp::ge || !test->a.dtype().is_integer()) return false;
    const bool is_less = test->op <= BinaryOp::le;
    const bool is_strict = test->op == BinaryOp::lt || test->op == BinaryOp::gt;
    const Expr& small = is_less ? test->a : test->b;
    const Expr& large = is_less ? test->b : test->a;
    if (!varies(small)) return bound(large, is_strict ? small + 1 : small, {});
    if (!varies(large)) return bound(small, {}, is_strict ? large : large + 1);
    return bound(small - large, {}, constant(small.dtype(), is_strict ? 0 : 1));
  }

  /// Makes a source of `index`, which lies from `begin` up to `end`. One of the two is null.
  bool bound(const Expr& index, const Expr& begin, const Expr& end) {
    std::optional<Sum> flat = read(index);
    if (!flat) return false;
    join_neighbours(flat->digits);
    if (flat->digits.empty()) return true;
    const std::optional<Sum> sum = fuse(*flat);
    if (!sum || !is_integer(sum->digits[0].scale, 1)) return false;
    const Digit& digit = sum->digits[0];
    Expr first = constant(digit.extent.dtype(), 0), last = digit.extent;
    if (begin) first = greater(first, facts_.tidy(begin - sum->base));
    if (end) last = lesser(last, facts_.tidy(end - sum->base));
    const Digit* lowest = least_significant(flat->digits);
    std::swap(flat->digits[lowest - flat->digits.data()], flat->digits.back());
    // A source that was bounded before has its start taken off already.
    const Expr earlier = facts_.tidy(sum->base - flat->base);
    Source source{Var(), {digit}, first + earlier, facts_.tidy(last - first), false, std::move(flat->digits)};
    if (!is_integer(earlier, 0)) {
      const Source& inner = sources_[digit.source];
      if (inner.bounded.size() != source.bounded.size()) return false;
      source.digits = inner.digits;
    }
    sources_.push_back(std::move(source));
    return true;
  }

  Expr lesser(const Expr& a, const Expr& b) const {
    return facts_.at_most(b, a) ? b : facts_.at_most(a, b) ? a : min(a, b);
  }
  Expr greater(const Expr& a, const Expr& b) const {
    return facts_.at_most(a, b) ? b : facts_.at_most(b, a) ? a : max(a, b);
  }

  Facts& facts_;
  std::vector<Source>& sources_;
  const Iterators& iterators_;
  bool keep_units_;
};

std::optional<IterMap> IterMap::detect(const Exprs& indices, const Iterators& iterators, const Expr& predicate,
                                       Facts& facts, bool keep_units) {
  for (const Iterator& iterator : iterators) {
    if (uses_any(iterator.range.min, iterators) || uses_any(iterator.range.extent, iterators)) return std::nullopt;
  }
  IterMap map(facts);
  Detector detector(map, iterators, keep_units);
  if (!detector.apply(predicate)) return std::nullopt;
  map.sums_.reserve(indices.size());
  for (const Expr& index : indices) {
    std::optional<Sum> sum = detector.read_fused(index);
    if (!sum) return std::nullopt;
    map.sums_.push_back(std::move(*sum));
  }
  if (!map.check_digits()) return std::nullopt;
  return map;
}

}  // namespace stratir::schedule
