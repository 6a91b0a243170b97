#include "memory/lifetimes.h"

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "memory/context.h"

namespace stratir::memory {

using namespace ir;

int carrying_loop(const Outline& outline, int declared, int step, Scope scope) {
  int loop = none;
  for (; step > declared; step = outline[step].parent) {
    const Stmt& stmt = outline[step].stmt;
    if (goes_round(stmt) || (stmt.as<For>() && scope == Scope::global)) loop = step;
  }
  return loop;
}

Lifetime lifetime_of(const Outline& outline, int declared, const std::vector<int>& uses) {
  const Outline::Use &first = outline.uses()[uses.front()], &last = outline.uses()[uses.back()];
  const Scope scope = outline.storages()[first.storage].scope;
  const int opening = carrying_loop(outline, declared, first.step, scope);
  const int closing = carrying_loop(outline, declared, last.step, scope);
  return {opening == none ? first.step : opening, closing == none ? last.step : outline[closing].last};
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
