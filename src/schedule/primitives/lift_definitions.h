#pragma once
#include "ir/stmt.h"

namespace stratir::schedule {

/// Clears the outermost statements of `root` of the definitions that would tie them together. Allocations become its
/// buffers, or sink into the one loop that uses them. Bindings give way to their values, or to buffers if they load or
/// are large.
void lift_definitions(ir::Block& root);
/// The last statement of `body` with the names before it written out, or null if more than that would be left.
[[nodiscard]] ir::Stmt without_definitions(const ir::Stmt& body);

/// Whether a loop's bounds, a condition or another expression of the statement itself does so.
[[nodiscard]] bool header_reads_memory(const ir::Stmt& stmt);

}  // namespace stratir::schedule
