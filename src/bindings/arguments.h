#pragma once
#include <span>
#include <vector>

#include "bindings/areas.h"
#include "runtime/arguments.h"
#include "runtime/dlpack.h"
#include "runtime/small_array.h"

namespace stratir::bindings {

/// Python objects as the runtime's arguments, without a copy. The objects must outlive this, and it needs the GIL.
/// An object that is no argument gets the kind `other`, so that the runtime can refuse it by its parameter's name.
class CallArguments {
 public:
  /// Arrays that are used beyond one call must be taken with `outlast_call`, so that no work on them is pending.
  explicit CallArguments(std::span<PyObject* const> objects, bool outlast_call = false);

  [[nodiscard]] std::span<runtime::Argument> span() const { return arguments_.span(); }
  /// What the arguments' memory needs besides the objects themselves.
  [[nodiscard]] const std::vector<nb::object>& kept() const { return kept_; }

 private:
  void read(PyObject* object, runtime::Argument& argument);
  void read_integer(PyObject* object, runtime::Argument& argument);
  void read_unusual(nb::handle object, runtime::Argument& argument);
  void read_shared(nb::handle object, runtime::Argument& argument);
  [[nodiscard]] bool borrow(nb::handle object, const runtime::dlpack::DLPackExchangeAPI& api,
                            runtime::Argument& argument);
  void read_capsule(nb::handle capsule, runtime::Argument& argument);
  void read_buffer(nb::handle object, runtime::Argument& argument);
  /// Keeps `text` for as long as the arguments last.
  const char* keep(const std::string& text);

  runtime::SmallArray<runtime::Argument, 8> arguments_;
  std::vector<nb::object> kept_;
  bool outlast_call_;
  std::optional<void*> stream_;
};

[[nodiscard]] nb::object to_python(DType dtype, runtime::Number value);

/// Raises Python's pending signal, such as Ctrl-C. It takes the GIL itself.
void check_signals();

}  // namespace stratir::bindings
