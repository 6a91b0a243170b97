#pragma once
#include <vector>

#include "ir/function.h"

namespace stratir::memory {

struct CommonAncestor {
  ir::Buffer buffer;
  ir::Stmt stmt;  ///< A loop or a block. Null for the function itself, and for a buffer that is never accessed.
  bool is_used;
};

/// For each parameter and each buffer of a block, in that order: the lowest loop or block around all its accesses.
/// Passing on its pointer is an access, and so is matching a region of it. The answer is raised to the outermost
/// `blockIdx` loop for a global buffer, and above the loops of a block's axes that are not spatial, since those carry
/// its values. Level: any.
[[nodiscard]] std::vector<CommonAncestor> find_common_ancestors(const ir::Function& function);

}  // namespace stratir::memory
