#include "schedule/analysis/dependence.h"

#include <algorithm>

#include "ir/build.h"
#include "schedule/analysis/dataflow.h"
#include "schedule/analysis/regions.h"
#include "support/text.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// The leaf's predicate, and the condition of a branch that is the whole of a block's body.
Expr guard_of(const Site& leaf) {
  const Block* block = leaf.block();
  const auto* branch = block && !block->init ? block->body.as<If>() : nullptr;
  if (!branch || branch->else_body || branch->condition.reads_memory()) return predicate_of(leaf);
  return conjoin(predicate_of(leaf), substitute(branch->condition, bindings_of(leaf)));
}

bool is_product_with(const Expr& value, const Expr& factor) {
  const auto* pair = value.as<Binary>();
  return equal(value, factor) ||
         (pair && pair->op == BinaryOp::mul && (is_product_with(pair->a, factor) || is_product_with(pair->b, factor)));
}

/// Asks about pairs of regions of two leaves.
class Pair {
 public:
  Pair(const Tree& tree, const Site& top, const Site& first, const Site& second, Relation relation)
      : tree_(tree), top_(top), first_(first), second_(second), facts_(tree, *first.parent) {
    for (const auto& [var, range] : iterators_of(second.loops(&top))) {
      const Var twin(var->name, var.dtype());
      facts_.bind(twin, substitute(Box{range}, twins_)[0]);
      twins_[var] = twin;
    }
    conditions_.push_back(relation(twins_));
    for (const Expr& part : conjuncts(guard_of(first))) {
      if (is_known(part)) conditions_.push_back(part);
    }
    for (const Expr& part : conjuncts(guard_of(second))) {
      if (is_known(part)) conditions_.push_back(substitute(part, twins_));
    }
  }

  bool may_meet(const Region& of_first, const Region& of_second) {
    if (of_first.buffer->data != of_second.buffer->data) return false;
    Exprs conditions = conditions_;
    Equalities same;
    const Box a = substitute(of_first.ranges, bindings_of(first_));
    const Box b = substitute(of_second.ranges, bindings_of(second_));
    for (size_t axis = 0; axis < a.size() && of_first.buffer == of_second.buffer; ++axis) {
      if (!is_known(a[axis].min + a[axis].extent) || !is_known(b[axis].min + b[axis].extent)) continue;
      const Range other = substitute(Box{b[axis]}, twins_)[0];
      if (is_integer(a[axis].extent, 1) && is_integer(other.extent, 1)) {
        same.emplace_back(a[axis].min, other.min);
      } else {
        conditions.push_back(lt(a[axis].min, other.min + other.extent));
        conditions.push_back(lt(other.min, a[axis].min + a[axis].extent));
      }
    }
    add_equal_dividends(same);
    for (const auto& [ours, theirs] : same) conditions.push_back(eq(ours, theirs));
    return facts_.may_hold(conditions);
  }

 private:
  using Equalities = std::vector<std::pair<Expr, Expr>>;

  /// Whether `rest` is what the division leaves. Of `x % (c * b) // c` that is `x % c`.
  bool is_remainder(const Expr& rest, const Binary& division) {
    const auto* inner = division.a.as<Binary>();
    const bool looks_through = inner && inner->op == BinaryOp::floor_mod && is_product_with(inner->b, division.b);
    return facts_.prove_equal(rest, floormod(division.a, division.b)) ||
           (looks_through && facts_.prove_equal(rest, floormod(inner->a, division.b)));
  }

  /// Numbers with the same quotient and remainder are equal. The analyzer knows that only of constant divisors, and
  /// fused loops of symbolic extents have others.
  void add_equal_dividends(Equalities& same) {
    for (size_t i = 0; i < same.size(); ++i) {
      for (const auto& [ours, theirs] : Equalities(same)) {
        const auto *a = ours.as<Binary>(), *b = theirs.as<Binary>();
        if (!a || !b || a->op != BinaryOp::floor_div || b->op != a->op || as_integer(a->b) || !equal(a->b, b->b))
          continue;
        const auto is_known_already = [&](const auto& pair) { return pair.first.same_as(a->a); };
        if (std::ranges::none_of(same, is_known_already) && is_remainder(same[i].first, *a) &&
            is_remainder(same[i].second, *b))
          same.emplace_back(a->a, b->a);
      }
    }
  }

  /// A load or a binding can have another value in the other trip.
  bool is_known(const Expr& expr) const { return !is_opaque_within(expr, tree_, top_); }

  const Tree& tree_;
  const Site& top_;
  const Site& first_;
  const Site& second_;
  Facts facts_;
  Substitution twins_;
  Exprs conditions_;
};

std::optional<Conflict> find_conflict_on(const Tree& tree, const Site& top, const Site& first, const Site& second,
                                         Relation relation, FunctionRef<bool(const Region&, const Region&)> matters) {
  std::optional<Pair> pair;
  for (const auto& [ours, theirs] :
       {std::pair(&first.writes(), &second.reads()), std::pair(&first.writes(), &second.writes()),
        std::pair(&first.reads(), &second.writes())}) {
    for (const Region& a : *ours) {
      for (const Region& b : *theirs) {
        if (a.buffer->data != b.buffer->data || !matters(a, b)) continue;
        if (!pair) pair.emplace(tree, top, first, second, relation);
        if (pair->may_meet(a, b)) return Conflict{&first, &second, a.buffer};
      }
    }
  }
  return std::nullopt;
}

bool speaks_for_itself(const Site& leaf) {
  return (is_elementwise(leaf) && !leaf.block()->axes.empty()) || is_accumulation(leaf);
}

}  // namespace

void append_text(std::string& out, const Conflict& conflict) {
  append(out, *conflict.first);
  if (conflict.second != conflict.first) append(out, " and ", *conflict.second);
  append(out, " may touch the same element of '", conflict.buffer->name, "'");
}

std::optional<Conflict> find_conflict(const Tree& tree, const Site& top, const Site& first, const Site& second,
                                      Relation relation) {
  return find_conflict_on(tree, top, first, second, relation, [](const Region&, const Region&) { return true; });
}

std::optional<Conflict> find_carried_conflict(Program& program, const Site& loop, Relation relation) {
  const Sites leaves = loop.leaves();
  for (size_t i = 0; i < leaves.size(); ++i) {
    const Site& first = *leaves[i];
    for (size_t j = speaks_for_itself(first) ? i + 1 : i; j < leaves.size(); ++j) {
      const Site& second = *leaves[j];
      const auto matters = [&](const Region& a, const Region& b) {
        const bool feeds = i != j && find_region(first.writes(), a.buffer) && !find_region(second.writes(), b.buffer);
        return !feeds || !(program.was_covered(loop.scope()) || is_covered(program.tree(), second, b));
      };
      if (auto conflict = find_conflict_on(program.tree(), *loop.parent, first, second, relation, matters))
        return conflict;
    }
  }
  return std::nullopt;
}

}  // namespace stratir::schedule
