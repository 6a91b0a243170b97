#pragma once
#include "ir/fwd.h"

namespace stratir::arith {

class Analyzer;

/// Simplifies every expression where it stands. Removes branches that are decided, statements that do nothing, loops
/// of no trips, and loops of one trip that are not thread loops. Works at any level.
[[nodiscard]] ir::Function simplify(const ir::Function& function);
[[nodiscard]] ir::Stmt simplify(const ir::Stmt& stmt, Analyzer& analyzer);

}  // namespace stratir::arith
