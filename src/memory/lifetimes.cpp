#include "memory/lifetimes.h"

#include <algorithm>
#include <utility>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "memory/context.h"

namespace stratir::memory {

using namespace ir;

namespace {

bool is_scratch(const Outline& outline, int declared) {
  const auto* allocate = declared == none ? nullptr : outline[declared].stmt.as<Allocate>();
  return allocate && allocate->annotations.find(scratch_key);
}

/// The step that stores a reduction's result in shared memory, or else the last use of its scratch. The result is the
/// next shared buffer to be used, if that starts its life there and is no larger than the scratch.
int end_of_reduction(const Outline& outline, int last_use) {
  const std::vector<Outline::Use>& uses = outline.uses();
  const auto size_of = [&](const Outline::Use& use) {
    return as_integer(flat_size(outline.storages()[use.storage].buffer)).value_or(INT64_MAX);
  };
  const Outline::Use& last = uses[last_use];
  for (int next = last_use + 1; std::cmp_less(next, uses.size()); ++next) {
    const Outline::Storage& storage = outline.storages()[uses[next].storage];
    if (!is_shared(storage.scope) || storage.step == none) continue;
    const bool is_result =
        storage.uses.front() == next && !is_scratch(outline, storage.step) && size_of(uses[next]) <= size_of(last);
    return is_result ? uses[next].step : last.step;
  }
  return last.step;
}

}  // namespace

int carrying_loop(const Outline& outline, int declared, int step, Scope scope) {
  int loop = none;
  for (; step > declared; step = outline[step].parent) {
    const Stmt& stmt = outline[step].stmt;
    if (goes_round(stmt) || (stmt.as<For>() && scope == Scope::global)) loop = step;
  }
  return loop;
}

Lifetime lifetime_of(const Outline& outline, int declared, const std::vector<int>& uses) {
  if (is_scratch(outline, declared)) return {declared, end_of_reduction(outline, uses.back())};
  const Outline::Use &first = outline.uses()[uses.front()], &last = outline.uses()[uses.back()];
  const Scope scope = outline.storages()[first.storage].scope;
  const int opening = carrying_loop(outline, declared, first.step, scope);
  const int closing = carrying_loop(outline, declared, last.step, scope);
  Lifetime lifetime{opening == none ? first.step : opening, closing == none ? last.step : outline[closing].last};
  for (const auto& [use, step] : outline.landings()) {
    if (!std::binary_search(uses.begin(), uses.end(), use)) continue;
    lifetime.last = std::max(lifetime.last, step);
    // A copy that lands before it starts, or outside its loop, has been in flight over the back edge.
    const int start = outline.uses()[use].step;
    for (int loop = outline[start].loop; loop != none; loop = outline[loop].loop) {
      if (step >= start && outline.is_within(step, loop)) break;
      lifetime = {std::min(lifetime.first, loop), std::max(lifetime.last, outline[loop].last)};
      if (outline.is_within(step, loop)) break;
    }
  }
  return lifetime;
}

Expr most_elements(const Outline& outline, int declared, const Buffer& buffer) {
  Expr count = outline.expand(flat_size(buffer));
  if (!is_given(outline, count)) {
    arith::Analyzer analyzer;
    assume_context(analyzer, outline, declared);
    count = analyzer.relax(count, [&](const Var& var) { return !is_given(outline, var); }).max;
  }
  return is_given(outline, count) ? cast(dtypes::i64, count) : Expr();
}

}  // namespace stratir::memory
