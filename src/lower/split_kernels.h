#pragma once
#include <vector>

#include "ir/function.h"

namespace stratir::lower {

struct DeviceKernel {
  /// Its parameters are the buffers that it touches and then the scalars that it uses, each in the order of first use.
  /// They are the host's own nodes. Each size in a parameter's shape is among the scalars. A view that the host
  /// declared is declared again inside. On a GPU the body is the unified nest of `ir/kernel.h`.
  ir::Function function;
  /// For each parameter, whether the kernel may write through it.
  std::vector<bool> writes;
};

struct SplitFunction {
  /// Has the parameters of the original. Each kernel has become an `Evaluate` of an `Intrinsic::launch` call, with
  /// the kernel's name, and each of its parameters' `var` as an argument. What stays around the launches: lets,
  /// assertions, temporaries, its own scalars, loops, branches, and a return. None of it touches a tensor.
  ir::Function host;
  /// In program order, named "<function>_kernel", "<function>_kernel_1" and so on.
  std::vector<DeviceKernel> kernels;
};

/// Parts a function of the level *kernels* into host code and kernels.
///
/// On a target without threads there is one kernel, with the function's `return_type`. The host only allocates the
/// outermost global temporaries, and returns the launch's value if it has one.
[[nodiscard]] SplitFunction split_kernels(const ir::Function& function, const Target& target);

}  // namespace stratir::lower
