#pragma once
#include "te/signature.h"

/// A scan fills its outputs along their first axis: the first rows from its inits, and each later row from its updates,
/// which read earlier rows through placeholders, the states. Its *cell* is the updates and all that depends on a state.
namespace stratir::te {

/// Checks a scan's inputs, and derives its outputs and its `time`.
void complete_scan(Definition& scan);

[[nodiscard]] Tensor init_of(const Definition& scan, size_t output);
[[nodiscard]] Tensor update_of(const Definition& scan, size_t output);
[[nodiscard]] Tensor state_of(const Definition& scan, size_t output);

/// Gives each operation of a cell its scan. `ops` has producers first, each with the definition that now holds.
/// A cell that feeds anything but its own scan is refused.
class Cells {
 public:
  Cells(const std::vector<std::pair<Operation, const Definition*>>& ops, FunctionRef<bool(const Operation&)> is_result);

  /// Null outside every cell. A state counts as a part of its scan's.
  [[nodiscard]] const Definition* scan_of(const Operation& op) const;

 private:
  void enter(const Operation& op, const Definition* scan);

  std::map<const void*, const Definition*> scans_;
};

/// Makes the init, the update and the state of one output live in `buffer`.
void share_memory(const Definition& scan, size_t output, const ir::Buffer& buffer, Storage& storage);

[[nodiscard]] ir::Stmt loop_over_time(const Definition& scan, ir::Stmt step);

}  // namespace stratir::te
