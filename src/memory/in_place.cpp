#include "memory/in_place.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "memory/lifetimes.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// Whether no two iterations of these `for` loops, outermost first, give the same indices.
bool is_injective(const Outline& outline, const Exprs& indices, const std::vector<int>& loops) {
  if (loops.empty()) return true;
  // What is left of the bindings inside the loops could be anything in either iteration. So could a loop with a start.
  const auto is_known = [&](const Expr& value) {
    return !value.reads_memory() && !value.dtype().is_vector() && !any_expr(value, [&](const Expr& part) {
      const int step = part.as<Variable>() ? outline.definition_of(part.as_var()) : none;
      const auto* loop = step > loops.front() ? outline[step].stmt.as<For>() : nullptr;
      return step > loops.front() && !(loop && is_given(outline, loop->min));
    });
  };
  arith::Analyzer analyzer;
  Substitution twins;
  Expr differ = boolean(false), row_major = integer(0);
  for (const int step : loops) {
    const auto& loop = outline[step].stmt.get<For>();
    const Range range{outline.expand(loop.min), outline.expand(loop.extent)};
    if (!is_known(range.min) || !is_known(range.extent)) return false;
    const Var twin(loop.var->name, loop.var.dtype());
    const Range other{substitute(range.min, twins), substitute(range.extent, twins)};
    analyzer.bind(loop.var, range);
    analyzer.bind(twin, other);
    twins.emplace(loop.var, twin);
    differ = logical_or(differ, lt(loop.var, twin));
    const bool is_box = row_major && is_integer(range.min, 0) && other.extent.same_as(range.extent);
    row_major = is_box ? row_major * range.extent + loop.var : Expr();
  }
  Exprs collision{differ};
  for (const Expr& index : indices) {
    const Expr expanded = outline.expand(index);
    if (!is_known(expanded)) return false;
    // With symbolic extents this is beyond the solver.
    if (row_major && is_integer(analyzer.simplify_index(expanded - row_major), 0)) return true;
    collision.push_back(eq(expanded, substitute(expanded, twins)));
  }
  return !analyzer.may_hold(collision);
}

}  // namespace

bool is_made_in_place(const Outline& outline, const Outline::Storage& to, const Outline::Storage& from) {
  const Outline::Use& store = outline.uses()[to.uses.front()];
  if (outline.uses()[from.uses.back()].step != store.step || store.mode != Outline::Mode::write || to.escapes ||
      from.escapes || (*store.buffer)->dtype != to.buffer->dtype || to.buffer->dtype != from.buffer->dtype) {
    return false;
  }
  const int nest = carrying_loop(outline, to.step, store.step, to.scope);
  if (nest != carrying_loop(outline, from.step, store.step, from.scope)) return false;
  const int start = nest == none ? store.step : nest;
  if (to.uses.size() > 1 && outline.is_within(outline.uses()[to.uses[1]].step, start)) return false;
  const auto is_safe = [&](int number) {
    const Outline::Use& use = outline.uses()[number];
    const BufferFields &source = **use.buffer, &result = **store.buffer;
    return use.step < start ||
           (use.step == store.step && use.mode == Outline::Mode::read && equal(*use.indices, *store.indices) &&
            source.dtype == result.dtype && equal(source.shape, result.shape) &&
            equal(source.strides, result.strides) && equal(source.elem_offset, result.elem_offset));
  };
  if (!std::all_of(from.uses.begin(), from.uses.end(), is_safe)) return false;
  std::vector<int> loops;
  for (int step = outline[store.step].parent; step != none; step = outline[step].parent) {
    const auto* loop = outline[step].stmt.as<For>();
    if (step >= start && outline[step].stmt.as<While>()) return false;
    const bool is_thread = loop && loop->loop_kind == LoopKind::thread && is_thread_axis(loop->axis);
    if ((loop && step >= start) || (is_thread && is_shared(to.scope))) loops.insert(loops.begin(), step);
  }
  return is_injective(outline, *store.indices, loops);
}

}  // namespace stratir::memory
