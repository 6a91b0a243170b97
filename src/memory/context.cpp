#include "memory/context.h"

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/rewrite.h"

namespace stratir::memory {

using namespace ir;

void assume_context(arith::Analyzer& analyzer, const Outline& outline, int step) {
  for (int at = 0; at < step; at = outline.is_within(step, at) ? at + 1 : outline[at].last + 1) {
    const auto* loop = outline[at].stmt.as<For>();
    const auto* let = outline[at].stmt.as<Let>();
    if (loop && outline.is_within(step, at)) analyzer.bind(loop->var, {loop->min, loop->extent});
    if (let) analyzer.define(let->var, let->value);
  }
  for (int guard = outline[step].guard; guard != none; guard = outline.guards()[guard].outer) {
    analyzer.assume(outline.guards()[guard].condition);
  }
}

bool is_injective(const Outline& outline, const Exprs& indices, const std::vector<int>& loops) {
  if (loops.empty()) return true;
  // What is left of the bindings inside the loops could be anything in either iteration.
  const auto is_known = [&](const Expr& value) {
    return !value.reads_memory() && !value.dtype().is_vector() && !any_expr(value, [&](const Expr& part) {
      const int step = part.as<Variable>() ? outline.definition_of(part.as_var()) : none;
      return step > loops.front() && outline[step].stmt.as<Let>();
    });
  };
  arith::Analyzer analyzer;
  Substitution twins;
  Expr differ = boolean(false);
  for (const int step : loops) {
    const auto& loop = outline[step].stmt.get<For>();
    const Range range{outline.expand(loop.min), outline.expand(loop.extent)};
    if (!is_known(range.min) || !is_known(range.extent)) return false;
    const Var twin(loop.var->name, loop.var.dtype());
    analyzer.bind(loop.var, range);
    analyzer.bind(twin, {substitute(range.min, twins), substitute(range.extent, twins)});
    twins.emplace(loop.var, twin);
    differ = logical_or(differ, lt(loop.var, twin));
  }
  Exprs collision{differ};
  for (const Expr& index : indices) {
    const Expr expanded = outline.expand(index);
    if (!is_known(expanded)) return false;
    collision.push_back(eq(expanded, substitute(expanded, twins)));
  }
  return !analyzer.may_hold(collision);
}

}  // namespace stratir::memory
