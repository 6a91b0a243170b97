#pragma once
#include "arith/analyzer.h"
#include "ir/stmt.h"

namespace stratir::arith {

/// The body of `loop` as vector statements, with one lane for each of its constant number of trips. The lanes must be
/// independent. Null if the body holds something that has no vector form.
[[nodiscard]] ir::Stmt widen(const ir::For& loop, Analyzer& analyzer);

}  // namespace stratir::arith
