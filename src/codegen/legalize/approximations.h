#pragma once
#include "codegen/legalize/binder.h"

/// Math functions without branches or tables, so that they serve any number of lanes. `x` must be cheap to repeat.
/// They are right on NaN, infinities, signed zeros and denormals. docs/cpu.md gives their measured errors.
namespace stratir::codegen {

/// The name of a pure call (x, n) that gives x times 2^n for a whole n.
inline constexpr std::string_view scale_function = "sr_scale_by_power_of_two";

/// With `has_scaling` these two use that call. The results are the same.
[[nodiscard]] ir::Expr approximate_exp(Binder& binder, const ir::Expr& x, bool has_scaling);
[[nodiscard]] ir::Expr approximate_exp2(Binder& binder, const ir::Expr& x, bool has_scaling);
/// For float64. All the others take float32.
[[nodiscard]] ir::Expr approximate_exp64(Binder& binder, const ir::Expr& x, bool has_scaling);
[[nodiscard]] ir::Expr approximate_log(Binder& binder, const ir::Expr& x);
/// With `has_exp` these two call the target's own powers. Those above round by adding a large number and taking it away
/// again, and a shader's compiler may cancel the two.
[[nodiscard]] ir::Expr approximate_tanh(Binder& binder, const ir::Expr& x, bool has_exp);
[[nodiscard]] ir::Expr approximate_erf(Binder& binder, const ir::Expr& x, bool has_exp);

}  // namespace stratir::codegen
