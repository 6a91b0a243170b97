#include "codegen/cpu/optimize.h"
#include "codegen/legalize/slices.h"
#include "ir/build.h"
#include "ir/rewrite.h"

namespace stratir::codegen {

using namespace ir;

Function narrow_lane_tests(const Function& kernel) {
  return kernel.with_body(rewrite_exprs(kernel.body, [](const Expr& expr) -> Expr {
    const auto* test = expr.as<Binary>();
    if (!test || (test->op != BinaryOp::lt && test->op != BinaryOp::le) || test->a.dtype().scalar() != dtypes::i64 ||
        expr.reads_memory())
      return expr;
    const bool lanes_are_left = test->a.as<Ramp>() != nullptr;
    const Expr base = contiguous_base(lanes_are_left ? test->a : test->b);
    const auto* bound = (lanes_are_left ? test->b : test->a).as<Broadcast>();
    if (!base || !bound) return expr;
    const int count = expr.dtype().lanes;
    const Expr place = broadcast(cast(dtypes::i32, min(max(bound->value, base - 1), base + count) - base), count);
    const Expr lanes = ramp(integer(0), integer(1), count);
    return Expr(Binary{test->op, lanes_are_left ? lanes : place, lanes_are_left ? place : lanes}, expr.span());
  }));
}

}  // namespace stratir::codegen
