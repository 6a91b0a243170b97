#pragma once
#include "ir/fwd.h"

namespace stratir::lower {

/// `body` with branches in place of its returns, so that other statements can follow it. A returned value is stored in
/// the scalar `result`, if that is not null. A return inside a thread loop ends only its thread, and stays.
[[nodiscard]] ir::Stmt remove_returns(const ir::Stmt& body, const ir::Buffer& result);

}  // namespace stratir::lower
