#include "memory/placement/shrink.h"

#include <algorithm>
#include <numeric>

#include "arith/scoped_rewriter.h"
#include "ir/build.h"
#include "memory/placement/footprint.h"
#include "memory/placement/placement.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// Runs of two elements that start closer than this leave less than half of a window unused.
constexpr int64_t least_gap = 4;

/// From `base` on, the new buffer has only the first `width` of every `step` elements. A null base leaves all alone.
struct Shift {
  Expr base;
  int64_t step = 1;
  int64_t width = 1;

  [[nodiscard]] Expr index_at(const Expr& offset) const {
    return width == 1 ? floordiv(offset, step) : floordiv(offset, step) * width + floormod(offset, step);
  }
};

struct Shrunk {
  Buffer buffer;
  std::vector<Shift> shifts;
};

/// A thread that touches every 32nd element of its window needs no registers for the others.
int64_t common_step(Footprints& footprints, const Temporary& temporary, size_t axis, const Expr& base) {
  int64_t step = 0;
  for (const Use& use : temporary.uses) {
    if (use.frame->var && !use.frame->loop) return 1;
    const arith::Stride stride = footprints.inside(*use.frame).stride(use.indices[axis] - base);
    step = std::gcd(step, std::gcd(stride.modulus, stride.remainder));
    if (step == 1) break;
  }
  return std::max<int64_t>(step, 1);
}

/// Nor does one that touches 4 neighbours in every 128. The distance between such runs is a stride of some use.
Shift without_gaps(Footprints& footprints, const Temporary& temporary, size_t axis, const Expr& base) {
  Shift shift{base, common_step(footprints, temporary, axis, base)};
  if (shift.step > 1) return shift;
  std::vector<int64_t> steps;
  for (const Use& use : temporary.uses) {
    if (use.frame->var && !use.frame->loop) return shift;
    for (const auto& term : footprints.inside(*use.frame).linear(use.indices[axis] - base).terms) {
      if (term.coefficient >= least_gap && std::count(steps.begin(), steps.end(), term.coefficient) == 0)
        steps.push_back(term.coefficient);
    }
  }
  for (const int64_t step : steps) {
    int64_t width = 1;
    for (auto use = temporary.uses.begin(); use != temporary.uses.end() && 2 * width <= step; ++use)
      width = std::max(width, footprints.inside(*use->frame).bounds(floormod(use->indices[axis] - base, step)).max + 1);
    if (2 * width <= step && width * shift.step < shift.width * step) shift = {base, step, width};
  }
  return shift;
}

Exprs padded_strides(const Exprs& shape, const Value& rules) {
  Exprs strides(shape.size());
  Expr stride = constant(shape.front().dtype(), 1);
  bool is_padded = false;
  for (size_t axis = shape.size(); axis-- > 0;) {
    for (const Value& rule : rules.list()) {
      const int64_t factor = rule.list()[1].integer(), offset = rule.list()[2].integer();
      if (rule.list()[0].integer() != static_cast<int64_t>(axis) || factor == 0) continue;
      const Expr padding = floormod(offset - stride, factor);
      is_padded |= !is_integer(padding, 0);
      stride = stride + padding;
    }
    strides[axis] = stride;
    stride = product({stride, shape[axis]});
  }
  return is_padded ? strides : Exprs();
}

Shrunk shrink(Footprints& footprints, const Temporary& temporary) {
  const Dict& annotations = temporary.allocate().annotations;
  const bool is_movable = annotations.find(movable_key) != nullptr;
  BufferFields fields = *temporary.buffer();
  std::vector<Shift> shifts(fields.shape.size());
  if (!fields.strides.empty() || !is_integer(fields.elem_offset, 0)) return {temporary.buffer(), shifts};
  const std::vector<Window> windows =
      footprints.windows(temporary, temporary.home_in(*temporary.frame, temporary.order));
  for (size_t axis = 0; axis < windows.size(); ++axis) {
    const auto& [base, extent] = windows[axis];
    if (!base || (!is_movable && as_integer(base))) continue;
    const bool may_skip = fields.scope == Scope::local && as_integer(extent) > 2;
    shifts[axis] = may_skip ? without_gaps(footprints, temporary, axis, base) : Shift{base};
    fields.shape[axis] = ceildiv(extent, integer(shifts[axis].step)) * shifts[axis].width;
  }
  if (const Value* rules = annotations.find(padding_key); rules && is_movable) {
    fields.strides = padded_strides(fields.shape, *rules);
  }
  const bool is_same = fields.strides.empty() && equal(fields.shape, temporary.buffer()->shape);
  return {is_same ? temporary.buffer() : Buffer(std::move(fields)), std::move(shifts)};
}

class Shrinker final : public arith::ScopedRewriter {
 public:
  Shrinker(const Function& function, arith::Analyzer& analyzer) : ScopedRewriter(analyzer), footprints_(function) {
    for (const Temporary& temporary : footprints_.temporaries()) {
      Shrunk shrunk = shrink(footprints_, temporary);
      if (shrunk.buffer != temporary.buffer()) shrunk_.emplace(temporary.buffer(), std::move(shrunk));
    }
  }

 private:
  Expr visit(const Expr& before) override {
    Expr expr = descend(before);
    if (expr.as<Load>()) return shifted<Load>(expr);
    return expr.as<Address>() ? shifted<Address>(expr) : expr;
  }

  Stmt visit(const Stmt& before) override {
    Stmt stmt = ScopedRewriter::visit(before);
    if (stmt.as<Store>()) return shifted<Store>(stmt);
    if (!stmt.as<Allocate>()) return stmt;
    Allocate allocate = stmt.get<Allocate>();
    if (const auto found = shrunk_.find(allocate.buffer); found != shrunk_.end()) {
      allocate.buffer = found->second.buffer;
    } else if (!allocate.annotations.find(movable_key)) {
      return stmt;
    }
    allocate.annotations.erase(movable_key);
    allocate.annotations.erase(padding_key);
    return Stmt(std::move(allocate), stmt.span());
  }

  using ScopedRewriter::visit_body;
  Stmt visit_body(const Stmt& body, const For& loop) override {
    if (loop.loop_kind != LoopKind::thread || loop.axis == ThreadAxis::virtual_any) {
      return ScopedRewriter::visit_body(body, loop);
    }
    const Var& axis = footprints_.axis_var(loop.var);
    if (const auto [outer, is_new] = threads_.emplace(axis, loop.var - loop.min); !is_new) {
      const arith::Analyzer::Scope scope(analyzer());
      analyzer().define(loop.var, cast(loop.var.dtype(), outer->second) + loop.min);
      return rewrite(body);
    }
    Stmt result = ScopedRewriter::visit_body(body, loop);
    threads_.erase(axis);
    return result;
  }

  template <class Fields, class Node>
  Node shifted(const Node& node) {
    const auto found = shrunk_.find(node.template get<Fields>().buffer);
    if (found == shrunk_.end()) return node;
    Fields access = node.template get<Fields>();
    access.buffer = found->second.buffer;
    for (size_t axis = 0; axis < access.indices.size(); ++axis) {
      const Shift& shift = found->second.shifts[axis];
      const Expr& base = shift.base;
      Expr& index = access.indices[axis];
      if (!base) continue;
      if (is_integer(access.buffer->shape[axis], 1) && !index.has_effect()) {
        index = constant(index.dtype(), 0);
      } else if (!is_integer(base, 0) || shift.step != 1) {
        index = analyzer().expand_index(shift.index_at(index - substitute(base, threads_)));
      }
    }
    return Node(std::move(access), node.span());
  }

  Footprints footprints_;
  std::unordered_map<Buffer, Shrunk> shrunk_;
  Substitution threads_;  ///< For each axis, which thread this is.
};

}  // namespace

Function shrink_buffers(const Function& function) {
  if (!any_stmt(function.body, [](const Stmt& stmt) { return stmt.as<Allocate>() != nullptr; })) return function;
  arith::Analyzer analyzer(function);
  return Shrinker(function, analyzer).rewrite(function);
}

}  // namespace stratir::memory
