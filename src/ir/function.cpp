#include "ir/function.h"

namespace stratir::ir {

Function Function::with_body(Stmt new_body) const {
  Function changed = *this;
  changed.body = std::move(new_body);
  return changed;
}

bool Function::noalias() const {
  const Value* value = attrs.find("tirx.noalias");
  return value && value->truthy();
}

const Function* Module::find(std::string_view key) const {
  for (const Entry& entry : functions) {
    if (entry.key == key) return &entry.function;
  }
  return nullptr;
}

std::string_view name_of(Level level) {
  constexpr std::string_view names[] = {"blocks", "loops", "kernels", "legal"};
  return names[static_cast<size_t>(level)];
}

}  // namespace stratir::ir
