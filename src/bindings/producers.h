#pragma once
#include "bindings/areas.h"
#include "runtime/dlpack.h"

/// What must be known of the libraries whose arrays come through DLPack. None of them is imported for it.
namespace stratir::bindings {

struct Producer {
  /// Gives a tensor and its stream with no call of Python code. Null if the library has no such table.
  const runtime::dlpack::DLPackExchangeAPI* exchange = nullptr;
  bool is_torch = false;
  bool is_immutable = false;  ///< Its arrays must never change, though DLPack does not say so.
};

[[nodiscard]] Producer producer_of(nb::handle object);

/// For a torch tensor that is more than the numbers in its memory: what it is, and the way out. Otherwise null.
[[nodiscard]] const char* torch_obstacle(nb::handle tensor);

}  // namespace stratir::bindings
