#include "memory/barriers/patterns.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/build.h"
#include "ir/layout.h"
#include "ir/rewrite.h"
#include "support/text.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// Bindings that one use may look through. Beyond that they stand for unknown values.
constexpr int max_bindings_seen = 100;

/// Every expression that tells patterns apart.
Exprs parts_of(const Pattern& pattern) {
  Exprs parts;
  for (const Exprs* list : {&pattern.indices, &pattern.shape, &pattern.strides, &pattern.guards}) {
    parts.insert(parts.end(), list->begin(), list->end());
  }
  if (pattern.offset) parts.push_back(pattern.offset);
  for (const Pattern::Counter& counter : pattern.counters) parts.insert(parts.end(), {counter.var, counter.extent});
  return parts;
}

bool same(const Pattern& a, const Pattern& b) {
  return a.element_bytes == b.element_bytes && a.has_exact_guards == b.has_exact_guards &&
         a.indices.size() == b.indices.size() && a.counters.size() == b.counters.size() &&
         equal(parts_of(a), parts_of(b));
}

/// The constant that a store adds to the scalar at `data`, if that is all it does.
std::optional<int64_t> increment_of(const Store& store) {
  const auto* sum = store.value.as<Binary>();
  if (!sum || (sum->op != BinaryOp::add && sum->op != BinaryOp::sub)) return std::nullopt;
  const auto* old = sum->a.as<Load>();
  return old && old->buffer == store.buffer ? as_integer(sum->b) : std::nullopt;
}

}  // namespace

/// Writes the expressions of one use over the kernel's symbols, as scalars.
class Patterns::Normalizer final : public Rewriter {
 public:
  explicit Normalizer(Patterns& owner) : owner_(owner), outline_(owner.outline_) {}

  /// Loads at different steps may give different values.
  Expr at(int step, const Expr& value) {
    const int outer = std::exchange(step_, step);
    Expr result = rewrite(value);
    step_ = outer;
    return result;
  }
  Exprs at(int step, const Exprs& values) {
    Exprs results;
    for (const Expr& value : values) results.push_back(at(step, value));
    return results;
  }
  [[nodiscard]] bool has_unknowns() const { return !unknowns_.empty() || lane_; }
  /// That the lane lies in the vector, or null if there was no ramp.
  [[nodiscard]] Expr lane_condition() const { return lane_ ? logical_and(ge(lane_, 0), lt(lane_, lanes_)) : Expr(); }

 private:
  struct Unknown {
    Expr source;
    int step;
    Var var;
  };

  Var unknown(const Expr& source, DType dtype) {
    for (const Unknown& known : unknowns_) {
      if (known.step == step_ && source && equal(known.source, source)) return known.var;
    }
    unknowns_.push_back(
        {source, step_, owner_.numbered_symbol(static_cast<int>(unknowns_.size()), dtype.scalar(), false)});
    return unknowns_.back().var;
  }

  [[nodiscard]] bool is_constant_memory(const Load& load) const {
    const int storage = outline_.storage_of(load.buffer->data);
    return storage != none && load.buffer->scope == Scope::global && !outline_.storages()[storage].is_written &&
           outline_.storages()[storage].views.empty();
  }

  Expr visit(const Expr& expr) override {
    if (expr.as<Variable>()) return visit_variable(expr.as_var());
    if (const auto* same = expr.as<Broadcast>()) return visit(same->value);
    if (const auto* ramp = expr.as<Ramp>(); ramp && (!lane_ || lanes_ == ramp->lanes)) {
      lane_ = owner_.lane_;
      lanes_ = ramp->lanes;
      const Expr base = visit(ramp->base);
      return base + visit(ramp->stride) * cast(base.dtype(), lane_);
    }
    if (const auto* load = expr.as<Load>()) {
      if (is_constant_memory(*load) && !expr.dtype().is_vector()) return descend(expr);
      const Expr stepped = stepped_scalar(expr);
      return stepped ? stepped : unknown(expr, expr.dtype());
    }
    const auto* call = expr.as<Call>();
    if (call && (call->intrinsic == Intrinsic::likely || call->intrinsic == Intrinsic::thread_invariant ||
                 call->intrinsic == Intrinsic::async_copy)) {
      return visit(call->args[0]);
    }
    if (call ? !is_lanewise(call->intrinsic) || expr.dtype().is_vector() : expr.as<Shuffle>() || expr.as<Ramp>()) {
      return unknown({}, expr.dtype());
    }
    return descend(expr);
  }

  Expr visit_variable(const Var& var) {
    const int step = outline_.definition_of(var);
    if (step == none) return var.dtype().is_vector() ? unknown(var, var.dtype()) : var;
    const Outline::Statement& definition = outline_[step];
    if (const auto* loop = definition.stmt.as<For>()) {
      const Var counter = goes_round(definition.stmt) ? owner_.numbered_symbol(definition.loop_depth, var.dtype(), true)
                                                      : owner_.axes_[static_cast<int>(loop->axis)];
      return at(step, loop->min) + cast(var.dtype(), counter);
    }
    const Expr& value = definition.stmt.get<Let>().value;
    // Arithmetic in an index is exact, while that of a narrow or unsigned name has wrapped.
    const bool wraps = var.dtype().is_integer() && (var.dtype().is_unsigned() || var.dtype().bits < 32);
    const bool changes = value.has_effect() || any_expr(value, [&](const Expr& part) {
                           return part.as<Load>() && !is_constant_memory(part.get<Load>());
                         });
    if (!wraps && !var.dtype().is_handle() && (!changes || owner_.uniformity_.varies(var)) && budget_-- > 0) {
      return at(step, value);
    }
    if (var.dtype().is_vector()) return unknown(var, var.dtype());
    return owner_.add_symbol(var, owner_.uniformity_.varies(var) ? never_shared : definition.loop_depth, true);
  }

  /// A local scalar that is set once, and then only stepped by constants, is its start and a multiple of them.
  Expr stepped_scalar(const Expr& expr) {
    const Buffer& buffer = expr.get<Load>().buffer;
    const int number = outline_.storage_of(buffer->data);
    if (number == none || buffer->scope != Scope::local || !expr.dtype().is_signed() || expr.dtype().bits < 32 ||
        expr.dtype().is_vector() || buffer->shape.size() != 1 || !is_integer(buffer->shape[0], 1)) {
      return {};
    }
    const Outline::Storage& storage = outline_.storages()[number];
    if (storage.step == none || storage.escapes || !storage.views.empty()) return {};
    int start = none;
    int64_t stride = 0;
    for (const int use : storage.uses) {
      const Outline::Use& access = outline_.uses()[use];
      if (access.mode == Outline::Mode::read) continue;
      if (access.mode != Outline::Mode::write) return {};
      const auto& store = outline_[access.step].stmt.get<Store>();
      if (const auto increment = increment_of(store); increment && *increment != INT64_MIN) {
        stride = std::gcd(stride, *increment);
      } else if (start == none && outline_[access.step].loop == outline_[storage.step].loop) {
        start = access.step;
      } else {
        return {};
      }
    }
    if (start == none || start >= step_ || budget_-- <= 0) return {};
    const Expr first = at(start, outline_[start].stmt.get<Store>().value);
    return first + unknown(expr, expr.dtype()) * stride;
  }

  Patterns& owner_;
  const Outline& outline_;
  int step_ = none;
  int budget_ = max_bindings_seen;
  std::vector<Unknown> unknowns_;
  Var lane_;
  int lanes_ = 0;
};

Patterns::Patterns(const Outline& outline, const Uniformity& uniformity, arith::Analyzer& analyzer)
    : outline_(outline),
      uniformity_(uniformity),
      analyzer_(analyzer),
      threads_differ_(boolean(false)),
      numbers_(2 * outline.uses().size(), none) {
  add_symbol(lane_, never_shared, false);
  for (int step = 0; step < outline.steps(); ++step) {
    const auto* loop = outline[step].stmt.as<For>();
    if (loop && !goes_round(outline[step].stmt) && !axes_[static_cast<int>(loop->axis)]) bind_axis(*loop);
  }
}

void Patterns::bind_axis(const For& loop) {
  const Var var(std::string(name_of(loop.axis)), loop.var.dtype());
  const Range range{constant(var.dtype(), 0), outline_.expand(loop.extent)};
  axes_[static_cast<int>(loop.axis)] = var;
  const bool differs = is_thread_axis(loop.axis) && !is_integer(loop.extent, 1);
  add_symbol(var, differs ? never_shared : 0, false);
  analyzer_.bind(var, range);
  if (!differs) return;
  const Var& twin = symbols_.at(var).twin;
  analyzer_.bind(twin, range);
  threads_differ_ = logical_or(threads_differ_, ne(var, twin));
}

Var Patterns::add_symbol(const Var& var, int depth, bool is_data) {
  if (symbols_.contains(var)) return var;
  const Var twin(var->name + "_other", var.dtype());
  symbols_.emplace(var, Symbol{twin, depth, is_data});
  twins_.insert(twin);
  return var;
}

Var Patterns::numbered_symbol(int number, DType dtype, bool is_counter) {
  Var& var =
      numbered_[int64_t{number} << 24 | static_cast<int>(dtype.code) << 16 | dtype.bits << 8 | (is_counter ? 1 : 0)];
  if (!var) {
    var = Var(cat(is_counter ? "trip" : "unknown", number), dtype);
    add_symbol(var, is_counter ? number + 1 : never_shared, !is_counter);
  }
  return var;
}

Expr Patterns::for_other_thread(const Expr& value, int same_trips) {
  return rewrite_exprs(value, [&](const Expr& expr) -> Expr {
    const auto symbol = expr.as<Variable>() ? symbols_.find(expr.as_var()) : symbols_.end();
    return symbol != symbols_.end() && symbol->second.depth > same_trips ? symbol->second.twin : expr;
  });
}

bool Patterns::is_data(const Expr& expr) const {
  const auto symbol = expr.as<Variable>() ? symbols_.find(expr.as_var()) : symbols_.end();
  return expr.as<Load>() || (symbol != symbols_.end() && symbol->second.is_data);
}

bool Patterns::is_argument(const Expr& expr) const {
  return expr.as<Variable>() && !symbols_.contains(expr.as_var()) && !twins_.contains(expr.as_var());
}

Pattern Patterns::trace(const Outline::Use& use, bool with_guards) {
  Pattern pattern;
  Normalizer normalizer(*this);
  if (use.indices) {
    const Buffer& buffer = *use.buffer;
    pattern.element_bytes = buffer->dtype.bytes();
    pattern.indices = normalizer.at(use.step, *use.indices);
    pattern.shape = normalizer.at(none, buffer->shape);
    pattern.strides = normalizer.at(none, strides_of(buffer));
    if (!as_integer(buffer->elem_offset)) pattern.offset = normalizer.at(none, buffer->elem_offset);
  }
  for (int at = with_guards ? use.guard : none; at != none; at = outline_.guards()[at].outer) {
    const Outline::Guard& guard = outline_.guards()[at];
    // A vector condition speaks of the lanes of its own select, which need not be those of this access.
    if (guard.condition.dtype().is_vector() &&
        (!use.indices || use.indices->empty() || use.indices->back().dtype().lanes != guard.condition.dtype().lanes)) {
      pattern.has_exact_guards = false;
      continue;
    }
    pattern.guards.push_back(normalizer.at(guard.step, guard.condition));
    if (any_expr(pattern.guards.back(), [&](const Expr& part) { return is_data(part); }))
      pattern.has_exact_guards = false;
  }
  add_counters(pattern, use.step, normalizer);
  if (const Expr lane = normalizer.lane_condition()) pattern.guards.push_back(lane);
  return pattern;
}

void Patterns::add_counters(Pattern& pattern, int step, Normalizer& normalizer) {
  Exprs parts = parts_of(pattern);
  for (int at = outline_[step].loop; at != none; at = outline_[at].loop) {
    const auto* loop = outline_[at].stmt.as<For>();
    if (!loop) continue;
    const Var counter = numbered_symbol(outline_[at].loop_depth, loop->var.dtype(), true);
    const auto uses_counter = [&](const Expr& part) { return uses(part, counter); };
    if (!uniformity_.diverges(at) && std::none_of(parts.begin(), parts.end(), uses_counter)) continue;
    parts.push_back(normalizer.at(at, loop->extent));
    pattern.counters.push_back({counter, parts.back(), outline_[at].loop_depth});
  }
}

void Patterns::add_bounds(Pattern& pattern) {
  for (const Expr& part : parts_of(pattern)) {
    for_each_expr(part, [&](const Expr& expr) {
      const auto symbol = expr.as<Variable>() ? symbols_.find(expr.as_var()) : symbols_.end();
      const int depth = symbol == symbols_.end() ? 0 : symbol->second.depth;
      if (depth != 0 && depth != never_shared) pattern.depths |= depth_bit(depth - 1);
    });
  }
  const arith::Analyzer::Scope scope(analyzer_);
  for (const Pattern::Counter& counter : pattern.counters) {
    if (as_integer(counter.extent).value_or(0) > 0)
      analyzer_.bind(counter.var, {constant(counter.var.dtype(), 0), counter.extent});
  }
  pattern.conditions = pattern.guards;
  arith::Interval flat{0, 0};
  for (size_t axis = 0; axis < pattern.indices.size(); ++axis) {
    const Expr &index = pattern.indices[axis], &extent = pattern.shape[axis];
    const arith::Interval range = analyzer_.bounds(index), size = analyzer_.bounds(extent);
    if (range.min < 0) pattern.conditions.push_back(ge(index, 0));
    if (range.max >= size.min) pattern.conditions.push_back(lt(index, extent));
    pattern.ranges.push_back(intersect(range, {0, size.has_max() ? size.max - 1 : size.max}));
    flat = flat + pattern.ranges.back() * analyzer_.bounds(pattern.strides[axis]);
  }
  const int64_t width = pattern.element_bytes;
  if (width != 0 && !pattern.offset)
    pattern.bytes = flat * arith::Interval{width, width} + arith::Interval{0, width - 1};
}

int Patterns::number_of(int use, bool with_guards) {
  int& known = numbers_[2 * use + (with_guards && outline_.uses()[use].guard != none ? 1 : 0)];
  if (known != none) return known;
  Pattern pattern = trace(outline_.uses()[use], with_guards);
  uint64_t hash = pattern.element_bytes;
  for (const Expr& part : parts_of(pattern)) hash = hash * 1'000'003 + part.hash();
  std::vector<int>& alike = by_hash_[hash];
  for (const int number : alike) {
    if (same(patterns_[number], pattern)) return known = number;
  }
  add_bounds(pattern);
  alike.push_back(static_cast<int>(patterns_.size()));
  patterns_.push_back(std::move(pattern));
  return known = alike.back();
}

Expr Patterns::stored_value(int use) {
  const int step = outline_.uses()[use].step;
  Normalizer normalizer(*this);
  const Expr value = normalizer.at(step, outline_[step].stmt.get<Store>().value);
  return normalizer.has_unknowns() ? Expr() : value;
}

}  // namespace stratir::memory
