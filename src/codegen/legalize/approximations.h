#pragma once
#include "codegen/legalize/binder.h"

/// float32 functions without branches or tables, so that they serve any number of lanes. `x` must be cheap to repeat.
/// They are right on NaN, infinities, signed zeros and denormals. docs/cpu.md gives their measured errors.
namespace stratir::codegen {

[[nodiscard]] ir::Expr approximate_exp(Binder& binder, const ir::Expr& x);
[[nodiscard]] ir::Expr approximate_exp2(Binder& binder, const ir::Expr& x);
[[nodiscard]] ir::Expr approximate_log(Binder& binder, const ir::Expr& x);
[[nodiscard]] ir::Expr approximate_tanh(Binder& binder, const ir::Expr& x);
[[nodiscard]] ir::Expr approximate_erf(Binder& binder, const ir::Expr& x);

}  // namespace stratir::codegen
