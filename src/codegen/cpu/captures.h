#pragma once
#include <vector>

#include "ir/stmt.h"

namespace stratir::codegen {

/// Something that a statement uses and does not define.
struct Capture {
  ir::Var var;        ///< A value, or the `data` of `buffer`.
  ir::Buffer buffer;  ///< Null for a value, and for a pointer that is not accessed as a buffer.
};

/// Each once, in the order of first use.
[[nodiscard]] std::vector<Capture> find_captures(const ir::Stmt& stmt);

}  // namespace stratir::codegen
