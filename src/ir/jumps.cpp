#include "ir/jumps.h"

#include "ir/visit.h"

namespace stratir::ir {

bool jumps_out(const Stmt& body) {
  if (body.as<For>() || body.as<While>()) return false;
  bool found = body.as<Jump>() != nullptr;
  for_each_child(body, {}, [&](const Stmt& child) { found = found || jumps_out(child); });
  return found;
}

}  // namespace stratir::ir
