#include "memory/context.h"

#include "arith/analyzer.h"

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

}  // namespace stratir::memory
