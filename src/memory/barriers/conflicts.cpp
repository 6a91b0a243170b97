#include "memory/barriers/conflicts.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/rewrite.h"

namespace stratir::memory {
namespace {

using namespace ir;
using Mode = Outline::Mode;

/// Stands in for a symbolic size. It is a prime above any block's extent, so that nothing collides by chance.
constexpr int64_t sample_size = 4099;

bool are_apart(arith::Interval a, arith::Interval b) { return a.max < b.min || b.max < a.min; }

/// Whether equal indices are equal places, and other indices other places.
bool are_congruent(const Pattern& a, const Pattern& b, int64_t shift) {
  return shift == 0 && a.element_bytes == b.element_bytes && !a.offset && !b.offset && equal(a.shape, b.shape) &&
         equal(a.strides, b.strides);
}

bool are_plainly_apart(const Pattern& a, const Pattern& b, int64_t shift) {
  if (are_apart(a.bytes, b.bytes + arith::Interval{shift, shift})) return true;
  for (size_t axis = 0; axis < std::min(a.ranges.size(), b.ranges.size()); ++axis) {
    if (are_apart(a.ranges[axis], b.ranges[axis])) return are_congruent(a, b, shift);
  }
  return false;
}

int64_t constant_offset(const Outline::Use& use) {
  return use.indices ? as_integer((*use.buffer)->elem_offset).value_or(0) * (*use.buffer)->dtype.bytes() : 0;
}

Expr element_of(const Pattern& pattern) {
  Expr element = pattern.offset ? pattern.offset : integer(0);
  for (size_t axis = 0; axis < pattern.indices.size(); ++axis)
    element = element + pattern.indices[axis] * pattern.strides[axis];
  return element;
}

bool is_nonlinear(const Expr& expr) {
  const auto* node = expr.as<Binary>();
  if (!node || node->op < BinaryOp::mul || node->op > BinaryOp::floor_mod || node->b.as<IntLiteral>()) return false;
  return node->op != BinaryOp::mul || !node->a.as<IntLiteral>();
}

/// A condition that holds at least where the two values differ.
Expr may_differ(const Expr& a, const Expr& b) {
  if (equal(a, b)) return boolean(false);
  if (a.dtype() != b.dtype()) return boolean(true);
  if (a.dtype().is_integer() && !a.reads_memory() && !b.reads_memory()) return ne(a, b);
  const bool same_head = a.kind() == b.kind() && (a.as<Cast>() || a.as<Select>() || a.as<Not>() ||
                                                  (a.as<Load>() && a.get<Load>().buffer == b.get<Load>().buffer) ||
                                                  (a.as<Binary>() && a.get<Binary>().op == b.get<Binary>().op) ||
                                                  (a.as<Call>() && a.get<Call>().intrinsic == b.get<Call>().intrinsic));
  Exprs left, right;
  for_each_child(a, [&](const Expr& child) { left.push_back(child); });
  for_each_child(b, [&](const Expr& child) { right.push_back(child); });
  if (!same_head || left.size() != right.size()) return boolean(true);
  Expr differ = boolean(false);
  for (size_t at = 0; at < left.size(); ++at) differ = logical_or(differ, may_differ(left[at], right[at]));
  return differ;
}

}  // namespace

size_t Conflicts::QuestionHash::operator()(const Question& question) const {
  const Timing& timing = question.timing;
  size_t hash = question.first;
  for (const uint64_t part : {uint64_t(question.second), uint64_t(question.shift), uint64_t(timing.same_trips),
                              uint64_t(timing.trip), timing.last_trips, timing.first_trips}) {
    hash = hash * 1'000'003 + part;
  }
  return hash;
}

Conflicts::Conflicts(const Function& function, const Outline& outline, const Uniformity& uniformity)
    : outline_(outline),
      analyzer_(function),
      patterns_(outline, uniformity, analyzer_),
      is_parameter_(outline.storages().size()) {
  for (const Param& param : function.params) {
    if (const int storage = outline.storage_of(param.var); storage != none) is_parameter_[storage] = true;
  }
}

bool Conflicts::is_parameter(int use) const {
  const int storage = outline_.uses()[use].storage;
  return is_parameter_[storage] && outline_.storages()[storage].scope == Scope::global;
}

Conflicts::Question Conflicts::question_about(int first, int second, int64_t shift, bool with_guards) {
  shift += constant_offset(outline_.uses()[second]) - constant_offset(outline_.uses()[first]);
  return {patterns_.number_of(first, with_guards), patterns_.number_of(second, with_guards), shift, {}, false};
}

bool Conflicts::may_ever_conflict(int first, int second, int64_t shift) {
  const Outline::Use &a = outline_.uses()[first], &b = outline_.uses()[second];
  if (!a.may_write() && !b.may_write()) return false;
  if (a.mode == Mode::atomic && b.mode == Mode::atomic && a.storage == b.storage) return false;
  Question question = question_about(first, second, shift, false);
  if (question.first > question.second) question = question_about(second, first, -shift, false);
  return !are_plainly_apart(patterns_[question.first], patterns_[question.second], question.shift) && recall(question);
}

bool Conflicts::may_conflict(int first, int second, int64_t shift, Timing timing) {
  const Outline::Use &a = outline_.uses()[first], &b = outline_.uses()[second];
  Question question = question_about(first, second, shift, true);
  question.needs_proof = is_parameter(first);
  const Pattern &x = patterns_[question.first], &y = patterns_[question.second];
  timing.last_trips &= x.depths;
  timing.first_trips &= y.depths;
  const uint64_t fixed = depth_bit(timing.same_trips + (timing.trip == Timing::Trip::any ? 0 : 1)) - 1;
  const bool depends_on_time = (((x.depths | y.depths) & fixed) | timing.last_trips | timing.first_trips) != 0;
  if (depends_on_time) question.timing = timing;
  if ((depends_on_time || question.needs_proof || a.guard != none || b.guard != none) && !recall(question))
    return false;
  question.timing = timing;
  return a.mode != Mode::write || b.mode != Mode::write || may_store_different_values(first, second, question);
}

bool Conflicts::may_store_different_values(int first, int second, const Question& question) {
  const Outline::Use &a = outline_.uses()[first], &b = outline_.uses()[second];
  if (!a.indices || !b.indices || *a.buffer != *b.buffer) return true;
  const Expr mine = patterns_.stored_value(first), theirs = patterns_.stored_value(second);
  if (!mine || !theirs) return true;
  const Expr differ = may_differ(mine, patterns_.for_other_thread(theirs, question.timing.same_trips));
  return is_integer(differ, 1) || (!is_integer(differ, 0) && solve(question, differ));
}

bool Conflicts::recall(const Question& question) {
  const auto [answer, is_new] = answers_.emplace(question, false);
  if (is_new) answer->second = (!question.needs_proof || is_provable(question)) && solve(question, {});
  return answer->second;
}

Exprs Conflicts::data_in(const Pattern& pattern) const {
  Exprs found;
  for_each_expr(element_of(pattern), [&](const Expr& part) {
    if (patterns_.is_data(part)) found.push_back(part);
  });
  return found;
}

bool Conflicts::is_provable(const Question& question) {
  const Pattern &a = patterns_[question.first], &b = patterns_[question.second];
  if (a.element_bytes == 0 || b.element_bytes == 0) return false;
  // Data may stand in both indices only if both threads see the very same. A gather or a scatter on one side alone
  // is taken to reach what it can.
  const Exprs mine = data_in(a);
  Exprs theirs = data_in(b);
  for (Expr& part : theirs) part = patterns_.for_other_thread(part, question.timing.same_trips);
  return mine.empty() || theirs.empty() || equal(mine, theirs);
}

void Conflicts::add_counters(const Question& question, Exprs& conditions) {
  const Timing& timing = question.timing;
  const auto other = [&](const Expr& value) { return patterns_.for_other_thread(value, timing.same_trips); };
  std::vector<Var> bound;
  const auto add = [&](const Var& counter, const Expr& extent) {
    if (as_integer(extent).value_or(0) <= 0)
      return conditions.push_back(logical_and(ge(counter, 0), lt(counter, extent)));
    if (std::find(bound.begin(), bound.end(), counter) != bound.end()) return;
    bound.push_back(counter);
    analyzer_.bind(counter, {constant(counter.dtype(), 0), extent});
  };
  const Pattern::Counter* carrier = nullptr;
  for (const Pattern::Counter& counter : patterns_[question.first].counters) {
    add(counter.var, counter.extent);
    if ((timing.last_trips & depth_bit(counter.depth)) != 0) conditions.push_back(eq(counter.var, counter.extent - 1));
    if (counter.depth == timing.same_trips) carrier = &counter;
  }
  for (const Pattern::Counter& counter : patterns_[question.second].counters) {
    const Var twin = other(counter.var).as_var();
    add(twin, other(counter.extent));
    if ((timing.first_trips & depth_bit(counter.depth)) != 0) conditions.push_back(eq(twin, 0));
    if (counter.depth == timing.same_trips) carrier = &counter;
  }
  if (!carrier || timing.trip == Timing::Trip::any) return;
  const Expr later = other(carrier->var);
  add(carrier->var, carrier->extent);
  add(later.as_var(), other(carrier->extent));
  conditions.push_back(timing.trip == Timing::Trip::next ? eq(later, carrier->var + 1) : gt(later, carrier->var));
}

Exprs Conflicts::same_place(const Question& question) {
  const Pattern &a = patterns_[question.first], &b = patterns_[question.second];
  const auto other = [&](const Expr& value) { return patterns_.for_other_thread(value, question.timing.same_trips); };
  if (a.element_bytes == 0 || b.element_bytes == 0) return {};
  const auto is_common = [&](const Exprs& mine, const Exprs& theirs) {
    return std::equal(mine.begin(), mine.end(), theirs.begin(), theirs.end(),
                      [&](const Expr& x, const Expr& y) { return equal(x, other(y)); });
  };
  if (question.shift == 0 && a.element_bytes == b.element_bytes && is_common(a.shape, b.shape) &&
      is_common(a.strides, b.strides) && equal(a.offset, b.offset ? other(b.offset) : Expr())) {
    Exprs conditions;
    for (size_t axis = 0; axis < a.indices.size(); ++axis)
      conditions.push_back(eq(a.indices[axis], other(b.indices[axis])));
    return conditions;
  }
  const Expr mine = element_of(a), theirs = other(element_of(b));
  if (a.element_bytes == b.element_bytes && question.shift % a.element_bytes == 0) {
    return {eq(mine, theirs + question.shift / a.element_bytes)};
  }
  const Expr distance = theirs * b.element_bytes + question.shift - mine * a.element_bytes;
  return {lt(distance, a.element_bytes), gt(distance, -b.element_bytes)};
}

/// A fused and split copy has quotients and remainders on each axis, which cost the solver dearly. In the flat index
/// they cancel.
bool Conflicts::is_plainly_one_to_one(const Question& question) {
  const Pattern& pattern = patterns_[question.first];
  if (question.first != question.second || question.shift != 0 || pattern.indices.size() < 2) return false;
  const auto divides = [](const Expr& part) { return part.as<Binary>() && is_division(part.get<Binary>().op); };
  const Expr element = element_of(pattern);
  if (!any_expr(element, divides)) return false;
  const arith::Analyzer::Scope scope(analyzer_);
  Exprs conditions{patterns_.threads_differ()};
  add_counters(question, conditions);
  const Expr flat = analyzer_.simplify_index(element);
  conditions.push_back(eq(flat, patterns_.for_other_thread(flat, question.timing.same_trips)));
  return !any_expr(flat, divides) && !analyzer_.may_hold(conditions);
}

bool Conflicts::solve(const Question& question, const Expr& also) {
  if (!also && is_plainly_one_to_one(question)) return false;
  const arith::Analyzer::Scope scope(analyzer_);
  Exprs conditions = same_place(question);
  add_counters(question, conditions);
  for (const Expr& condition : patterns_[question.first].conditions) conditions.push_back(condition);
  for (const Expr& condition : patterns_[question.second].conditions) {
    conditions.push_back(patterns_.for_other_thread(condition, question.timing.same_trips));
  }
  conditions.push_back(patterns_.threads_differ());
  if (also) conditions.push_back(also);
  return analyzer_.may_hold(conditions) && (!question.needs_proof || holds_for_sample_sizes(std::move(conditions)));
}

/// The solver cannot refute a collision in `row * n + column`. With a number for `n` it can.
bool Conflicts::holds_for_sample_sizes(Exprs conditions) {
  const auto is_size = [&](const Var& var) { return patterns_.is_argument(var) && var.dtype().is_integer(); };
  const auto is_of_sizes = [&](const Expr& factor) { return std::ranges::all_of(variables_of(factor), is_size); };
  bool has_samples = false;
  // Strides go first, so that `n` stays free in `(n - 1 - row) * m`.
  for (const bool only_strides : {true, false}) {
    Substitution samples;
    for (const Expr& condition : conditions) {
      for_each_expr(condition, [&](const Expr& part) {
        if (!is_nonlinear(part)) return;
        const auto& product = part.get<Binary>();
        if (only_strides && is_of_sizes(product.a) == is_of_sizes(product.b)) return;
        for (const Var& var : variables_of(!only_strides ? part : is_of_sizes(product.a) ? product.a : product.b)) {
          if (is_size(var)) samples.emplace(var, constant(var.dtype(), sample_size));
        }
      });
    }
    if (samples.empty()) continue;
    has_samples = true;
    for (Expr& condition : conditions) condition = substitute(condition, samples);
  }
  return !has_samples || analyzer_.may_hold(conditions);
}

Conflicts::Reach Conflicts::reach_of(int use, size_t axis) {
  const Pattern& pattern = patterns_[patterns_.number_of(use, false)];
  if (pattern.element_bytes == 0 || pattern.offset) return {};
  return {pattern.ranges[axis], analyzer_.stride(pattern.indices[axis])};
}

bool Conflicts::is_private(int storage) {
  constexpr size_t many_uses = 32, few_kinds = 8;
  const std::vector<int>& uses = outline_.storages()[storage].uses;
  if (uses.size() < many_uses) return false;
  std::vector<int> kinds;
  for (const int use : uses) {
    const auto is_alike = [&](int kind) {
      const Outline::Use &a = outline_.uses()[kind], &b = outline_.uses()[use];
      return a.mode == b.mode && constant_offset(a) == constant_offset(b) &&
             patterns_.number_of(kind, false) == patterns_.number_of(use, false);
    };
    if (std::none_of(kinds.begin(), kinds.end(), is_alike)) kinds.push_back(use);
    if (kinds.size() > few_kinds) return false;
  }
  for (const int first : kinds) {
    for (const int second : kinds) {
      if (may_ever_conflict(first, second, 0)) return false;
    }
  }
  return true;
}

bool Conflicts::is_speculative(int first, int second) {
  const Question question = question_about(first, second, 0, true);
  if (first == second && !is_provable(question)) return true;
  const Pattern &a = patterns_[question.first], &b = patterns_[question.second];
  return is_parameter(first) &&
         (!a.has_exact_guards || !b.has_exact_guards || data_in(a).empty() != data_in(b).empty());
}

}  // namespace stratir::memory
