#pragma once
#include <cstdint>

/// How compiled CPU code is called. Emitted C declares the same layouts for itself, with no #include.
/// Saved modules hold such code. So only append here, and raise `module_format` when new code needs what was appended.
namespace stratir::runtime {

/// One argument or result. A pointer fills it, an integer or bool is extended to 64 bits, and a float of any width
/// has its own bits in the low bytes. So on a little-endian host, `*(T*)&slot` reads a value of any type T.
using Slot = uint64_t;

/// 0 for success, `out_of_memory`, or n > 0 for the n-th of the failures, such as assertions, that the emitter listed.
using Status = int32_t;
inline constexpr Status out_of_memory = -1;

inline constexpr int workspace_alignment = 64;

struct HostServices;

/// Runs the iterations from `begin` up to `end` of a parallel loop.
using ParallelTask = Status (*)(int64_t begin, int64_t end, void* closure, const HostServices* host);

struct HostServices {
  /// Covers 0 up to `extent` with calls of `task`, and gives one of their failures if there is any.
  /// Inside another parallel loop it runs on the calling thread.
  Status (*parallel_for)(int64_t extent, ParallelTask task, void* closure);
  /// Memory from the calling thread's stack of workspace, or null if there is none or `bytes` is negative.
  void* (*allocate)(int64_t bytes);
  /// Frees `memory` and all that this thread allocated after it. What a function or a task still holds when it
  /// returns is freed for it, so a failure may simply return.
  void (*release)(void* memory);
};

/// `arguments` has a slot for each parameter. A tensor is its data pointer, aligned to its element type and no more.
/// A function that returns a value stores it in `*result` as its own type.
using KernelEntry = Status (*)(const Slot* arguments, Slot* result, const HostServices* host);

}  // namespace stratir::runtime
