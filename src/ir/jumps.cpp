#include "ir/jumps.h"

#include "ir/visit.h"

namespace stratir::ir {

bool jumps_out(const Stmt& body) {
  if (body.as<For>() || body.as<While>()) return false;
  bool found = body.as<Jump>() != nullptr;
  for_each_child(body, {}, [&](const Stmt& child) { found = found || jumps_out(child); });
  return found;
}

bool is_left_early(const For& loop) {
  return jumps_out(loop.body) || any_stmt(loop.body, [](const Stmt& stmt) { return stmt.as<Return>() != nullptr; });
}

}  // namespace stratir::ir
