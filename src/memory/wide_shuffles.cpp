#include "memory/wide_shuffles.h"

#include "ir/build.h"
#include "memory/kernels.h"
#include "memory/warp_plan.h"
#include "support/error.h"
#include "target/target.h"

namespace stratir::memory {
namespace {

using namespace ir;

bool is_out_of_reach(const Expr& expr, const Target& target) {
  const auto* call = expr.as<Call>();
  if (!call || info_of(call->intrinsic).group != IntrinsicInfo::Group::warp) return false;
  if (target.warp_size == 1) return true;
  // A width that is not a constant is at most the warp size that the author gave.
  return call->intrinsic != Intrinsic::active_mask &&
         as_integer(call->args[3]).value_or(as_integer(call->args[4]).value_or(0)) > target.warp_size;
}

/// The thread whose value arrives. One that would lie beyond the group gives the thread its own.
Expr source_of(Intrinsic kind, const Expr& thread, const Expr& operand, const Expr& width) {
  const Expr lane = floormod(thread, width), first = thread - lane;
  if (kind == Intrinsic::shuffle) return first + floormod(operand, width);
  if (kind == Intrinsic::shuffle_up) return select(ge(lane, operand), thread - operand, thread);
  const Expr other = kind == Intrinsic::shuffle_down ? thread + operand : apply(BinaryOp::bit_xor, thread, operand);
  return select(lt(other, first + width), other, thread);
}

class Exchanger final : public HoistingRewriter {
 public:
  Exchanger(const Outline& outline, const Target& target) : outline_(outline), target_(target) {}

 private:
  Expr visit(const Expr& given) override {
    const Expr expr = descend(given);
    if (!is_out_of_reach(expr, target_)) return expr;
    const auto& call = expr.get<Call>();
    const Span& span = expr.span();
    if (call.intrinsic == Intrinsic::active_mask) return constant(call.dtype, -1, span);
    if (outline_[step()].stmt.as<While>() || lazy_condition().has_effect()) {
      throw Error(span, cat("this shuffle is wider than the warps of ", target_.name,
                            ", and cannot go through shared memory where it stands"))
          .help("give its result a name in a statement of its own");
    }
    const Expr lanes = axis_extent(outline_, ThreadAxis::thread_x);
    const Expr threads =
        lanes * axis_extent(outline_, ThreadAxis::thread_y) * axis_extent(outline_, ThreadAxis::thread_z);
    const Expr thread = row_at(outline_, step()) * lanes + lane_at(outline_, step());
    const Buffer exchange(
        {.name = "exchange", .dtype = call.dtype, .shape = {threads}, .scope = Scope::shared, .span = span});
    hoist(Stmt(Allocate{exchange}, span));
    hoist(guard(lazy_condition(), store(exchange, {thread}, call.args[1], span), span));
    const Expr source =
        source_of(call.intrinsic, thread, cast(thread.dtype(), call.args[2]), cast(thread.dtype(), call.args[3]));
    return load(exchange, {min(source, threads - 1)}, span);
  }

  const Outline& outline_;
  const Target& target_;
};

}  // namespace

Function exchange_wide_shuffles(const Function& function, const Target& target) {
  return rewrite_kernels(function, [&](const Stmt& kernel) {
    if (!any_expr(kernel, [&](const Expr& expr) { return is_out_of_reach(expr, target); })) return kernel;
    const Outline outline(kernel);
    return Exchanger(outline, target).rewrite(kernel);
  });
}

}  // namespace stratir::memory
