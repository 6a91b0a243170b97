#pragma once
#include <string>

/// The device functions through which a CUDA kernel makes asynchronous copies.
namespace stratir::codegen {

struct DeviceFunction {
  std::string name;
  std::string definition;
};

/// Takes (to, from), and with `zero_fills` whether to read at all. It copies 4, 8 or 16 bytes.
[[nodiscard]] DeviceFunction copy_function(int bytes, bool zero_fills);
[[nodiscard]] DeviceFunction commit_function();
/// A template over the number of groups that stay in flight.
[[nodiscard]] DeviceFunction wait_function();
/// Takes that number as an argument, and needs `wait_function`.
[[nodiscard]] DeviceFunction variable_wait_function();

}  // namespace stratir::codegen
