#include "memory/placement/dense_write.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/visit.h"
#include "support/numbers.h"

namespace stratir::memory {
namespace {

using namespace ir;

constexpr int64_t max_enumerated_points = 1 << 17;

/// Integer expressions over a few variables, compiled to run at many points.
class Formulas {
 public:
  explicit Formulas(const std::vector<const Frame*>& loops) : values_(loops.size()) {
    for (const Frame* loop : loops) slots_.emplace(loop->var, slots_.size());
  }

  /// Where its value will be. None if it has a part that cannot be computed.
  std::optional<size_t> add(const Expr& expr) {
    if (const auto known = slots_.find(expr); known != slots_.end()) return known->second;
    if (const auto* cast = expr.as<Cast>()) return cast->dtype.bits >= 32 ? add(cast->value) : std::nullopt;
    if (const auto* pair = expr.as<Binary>()) {
      const auto a = add(pair->a), b = add(pair->b);
      const bool divides = pair->op == BinaryOp::floor_div || pair->op == BinaryOp::floor_mod;
      const bool is_known = pair->op <= BinaryOp::mul || (pair->op >= BinaryOp::eq && pair->op <= BinaryOp::ge) ||
                            (divides && as_integer(pair->b) > 0);
      if (!a || !b || !is_known) return std::nullopt;
      steps_.push_back({pair->op, *a, *b, values_.size()});
    } else if (!as_integer(expr)) {
      return std::nullopt;
    }
    values_.push_back(as_integer(expr).value_or(0));
    return slots_[expr] = values_.size() - 1;
  }

  /// The first values are those of the loops' variables.
  int64_t& operator[](size_t slot) { return values_[slot]; }

  void run() {
    for (const Step& step : steps_) values_[step.result] = apply(step.op, values_[step.a], values_[step.b]);
  }

 private:
  struct Step {
    BinaryOp op;
    size_t a, b, result;
  };

  static int64_t apply(BinaryOp op, int64_t a, int64_t b) {
    const auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
    if (op <= BinaryOp::mul)
      return static_cast<int64_t>(op == BinaryOp::add ? x + y : op == BinaryOp::sub ? x - y : x * y);
    if (op < BinaryOp::eq) return op == BinaryOp::floor_div ? floor_div(a, b) : floor_mod(a, b);
    const bool if_less = op == BinaryOp::ne || op == BinaryOp::lt || op == BinaryOp::le;
    const bool if_more = op == BinaryOp::ne || op == BinaryOp::gt || op == BinaryOp::ge;
    return a < b ? if_less : a > b ? if_more : op == BinaryOp::eq || op == BinaryOp::le || op == BinaryOp::ge;
  }

  std::unordered_map<Expr, size_t, ExprHash, ExprEqual> slots_;
  std::vector<int64_t> values_;
  std::vector<Step> steps_;
};

class DenseWriteFinder {
 public:
  DenseWriteFinder(Footprints& footprints, const Temporary& temporary, const Use& write, const Home& home)
      : footprints_(footprints), temporary_(temporary), write_(write), home_(home) {}

  std::optional<DenseWrite> find(const Frame& outer) {
    const Frame* known = read_frames(outer);
    if (!known) return std::nullopt;
    arith::Analyzer& analyzer = footprints_.inside(*known);
    const arith::Analyzer::Scope scope(analyzer);
    for (const Frame* frame : frames_between(*known, *write_.frame)) {
      if (frame->var) analyzer.bind(frame->var, frame->range);
      for (const Let& let : frame->bindings) analyzer.define(let.var, let.value);
    }
    for (const Expr& index : write_.indices) {
      if (!index || index.reads_memory()) return std::nullopt;
      indices_.push_back(analyzer.linear(index));
    }
    drop_bounds_checks(analyzer);
    box_.ranges.resize(indices_.size());
    std::vector<size_t> tangled;
    for (size_t axis = 0; axis < indices_.size(); ++axis) {
      if (!fill_by_strides(axis)) tangled.push_back(axis);
    }
    if ((!tangled.empty() || !filters_.empty()) && !fill_by_counting(tangled)) return std::nullopt;
    return std::move(box_);
  }

 private:
  /// Sorts the frames into the loops that vary and their conditions. Gives the last frame above those, or null.
  const Frame* read_frames(const Frame& outer) {
    const Frame* known = nullptr;
    const Frame* root = &outer;
    while (root->parent) root = root->parent;
    for (const Frame* frame : frames_between(*root, *write_.frame)) {
      const bool is_own = frame->depth > outer.depth || (frame->var && footprints_.varies(frame->var, home_)) ||
                          (frame->condition && is_threads_choice(frame->condition));
      if (!is_own) continue;
      if (!known) known = frame->parent;
      if (frame->is_left_early || frame->loop.as<While>()) return nullptr;
      for (const Expr& part : conjuncts(frame->condition)) filters_.push_back(part);
      const auto is_same = [&](const Frame* loop) { return loop->var == frame->var; };
      if (!frame->var || std::any_of(loops_.begin(), loops_.end(), is_same)) continue;
      if (varies(frame->range.min) || varies(frame->range.extent)) return nullptr;
      box_.conditions.push_back(gt(frame->range.extent, 0));
      if (footprints_.varies(frame->var, home_)) loops_.push_back(frame);
    }
    return known ? known : write_.frame;
  }

  [[nodiscard]] bool varies(const Expr& expr) const { return footprints_.varies(expr, home_); }

  [[nodiscard]] bool is_threads_choice(const Expr& condition) const {
    if (condition.reads_memory()) return (write_.frame->axes & ~home_.owner_axes) != 0;
    return varies(condition);
  }

  /// A read stays inside the buffer, so a condition that only keeps the write inside leaves no hole for it.
  void drop_bounds_checks(arith::Analyzer& analyzer) {
    Exprs inside;
    for (size_t axis = 0; axis < indices_.size(); ++axis) {
      inside.push_back(ge(write_.indices[axis], 0));
      inside.push_back(lt(write_.indices[axis], temporary_.buffer()->shape[axis]));
    }
    Exprs kept;
    for (const Expr& filter : filters_) {
      if (filter.reads_memory() || filter.dtype().is_vector()) {
        kept.push_back(filter);
      } else if (!varies(filter)) {
        box_.conditions.push_back(filter);
      } else {
        inside.push_back(logical_not(filter));
        if (analyzer.may_hold(inside)) kept.push_back(analyzer.expand_index(filter));
        inside.pop_back();
      }
    }
    filters_ = std::move(kept);
  }

  /// Parts an index into what stands still and what varies.
  [[nodiscard]] arith::Linear part_of(size_t axis, bool varying) const {
    arith::Linear part{{}, varying ? 0 : indices_[axis].constant};
    for (const auto& term : indices_[axis].terms) {
      if (varies(term.atom) == varying) part.terms.push_back(term);
    }
    return part;
  }

  [[nodiscard]] bool is_used_elsewhere(const Var& var, size_t own_axis) const {
    for (size_t axis = 0; axis < indices_.size(); ++axis) {
      for (const auto& term : indices_[axis].terms) {
        if (uses(term.atom, var) && (axis != own_axis || !term.atom.same_as(var))) return true;
      }
    }
    return std::any_of(filters_.begin(), filters_.end(), [&](const Expr& filter) { return uses(filter, var); });
  }

  /// An index of loops of its own, in which no stride is longer than what the smaller ones fill.
  bool fill_by_strides(size_t axis) {
    std::vector<arith::Linear::Term> terms = part_of(axis, true).terms;
    std::stable_sort(terms.begin(), terms.end(),
                     [](const auto& a, const auto& b) { return std::abs(a.coefficient) < std::abs(b.coefficient); });
    const DType dtype = write_.indices[axis].dtype();
    Range range{part_of(axis, false).to_expr(dtype), constant(dtype, 1)};
    for (const auto& term : terms) {
      const auto loop =
          std::find_if(loops_.begin(), loops_.end(), [&](const Frame* frame) { return term.atom.same_as(frame->var); });
      const int64_t stride = std::abs(term.coefficient);
      if (loop == loops_.end() || is_used_elsewhere((*loop)->var, axis) || as_integer(range.extent) < stride)
        return false;
      const auto& [min, extent] = (*loop)->range;
      range.min = range.min + (term.coefficient > 0 ? min : min + extent - 1) * term.coefficient;
      range.extent = range.extent + (extent - 1) * stride;
    }
    box_.ranges[axis] = std::move(range);
    return true;
  }

  /// Fused and split loops leave quotients and remainders in the indices. Their points are few enough to list.
  bool fill_by_counting(const std::vector<size_t>& axes) {
    Exprs formulas;
    for (const size_t axis : axes) formulas.push_back(part_of(axis, true).to_expr(dtypes::i64));
    formulas.insert(formulas.end(), filters_.begin(), filters_.end());
    const auto points = list_points(formulas, axes.size());
    if (!points || points->count == 0) return false;
    const size_t rank = axes.size(), count = points->count;
    std::vector<int64_t> cells(count, 0);
    int64_t volume = 1;
    for (size_t at = 0; at < rank; ++at) {
      int64_t low = INT64_MAX, high = INT64_MIN;
      const auto value = [&](size_t point) { return points->values[point * rank + at]; };
      for (size_t point = 0; point < count; ++point)
        low = std::min(low, value(point)), high = std::max(high, value(point));
      if (low < INT32_MIN || high > INT32_MAX || (volume *= high - low + 1) > static_cast<int64_t>(count)) return false;
      for (size_t point = 0; point < count; ++point)
        cells[point] = cells[point] * (high - low + 1) + value(point) - low;
      const DType dtype = write_.indices[axes[at]].dtype();
      box_.ranges[axes[at]] = {part_of(axes[at], false).to_expr(dtype) + low, constant(dtype, high - low + 1)};
    }
    std::vector<bool> is_written(volume);
    for (const int64_t cell : cells) is_written[cell] = true;
    return std::find(is_written.begin(), is_written.end(), false) == is_written.end();
  }

  struct Points {
    size_t count = 0;
    std::vector<int64_t> values;
  };

  /// For each point at which the formulas after the first `rank` hold, the values of those first ones.
  [[nodiscard]] std::optional<Points> list_points(const Exprs& exprs, size_t rank) const {
    std::vector<const Frame*> loops;
    int64_t count = 1;
    for (const Frame* loop : loops_) {
      if (std::none_of(exprs.begin(), exprs.end(), [&](const Expr& expr) { return uses(expr, loop->var); })) continue;
      const int64_t extent = as_integer(loop->range.extent).value_or(0);
      if (!as_integer(loop->range.min) || extent <= 0 || extent > max_enumerated_points / count) return std::nullopt;
      count *= extent;
      loops.push_back(loop);
    }
    Formulas formulas(loops);
    std::vector<size_t> slots;
    for (const Expr& expr : exprs) {
      const auto slot = formulas.add(expr);
      if (!slot) return std::nullopt;
      slots.push_back(*slot);
    }
    Points points;
    for (int64_t point = 0; point < count; ++point) {
      for (int64_t rest = point, at = 0; const Frame* loop : loops) {
        const int64_t extent = loop->range.extent.get<IntLiteral>().value;
        formulas[at++] = loop->range.min.get<IntLiteral>().value + rest % extent;
        rest /= extent;
      }
      formulas.run();
      if (!std::all_of(slots.begin() + rank, slots.end(), [&](size_t slot) { return formulas[slot] != 0; })) continue;
      for (size_t at = 0; at < rank; ++at) points.values.push_back(formulas[slots[at]]);
      ++points.count;
    }
    return points;
  }

  Footprints& footprints_;
  const Temporary& temporary_;
  const Use& write_;
  Home home_;
  std::vector<const Frame*> loops_;
  Exprs filters_;
  std::vector<arith::Linear> indices_;
  DenseWrite box_;
};

}  // namespace

std::optional<DenseWrite> find_dense_write(Footprints& footprints, const Temporary& temporary, const Use& write,
                                           const Home& home, const Frame& outer) {
  return DenseWriteFinder(footprints, temporary, write, home).find(outer);
}

}  // namespace stratir::memory
