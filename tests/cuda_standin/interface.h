#pragma once

/// What the stand-in driver and a compiled module know of each other. The text of this file starts each module.
namespace standin {

using Bits = unsigned long long;

struct Index {
  unsigned x, y, z;
};

enum class Fault { misaligned_address, illegal_address, other };

/// The driver's side. The indices are those of the thread that is running.
struct Services {
  Index thread_index, block_index, block_size, grid_size;
  /// Waits for the block. All threads that have not ended must come by the same line.
  void (*synchronize)(int line);
  /// Waits for the lanes of `mask`, and gives the value of lane `source`, or poison if that lane takes no part.
  Bits (*exchange)(unsigned mask, Bits value, unsigned source);
  unsigned (*active_mask)(int line);
  /// The block's array for one line of the source. It is no better aligned than was asked.
  void* (*shared_array)(int line, Bits bytes, Bits alignment);
  void* (*dynamic_shared)();
  /// Ends the launch, and does not return.
  void (*fail)(Fault fault, const char* what, int line);
  const char* (*run_matrix_instruction)(const char* text, void** const* operands, Bits shared_window);
  unsigned short (*narrow)(double value, bool bfloat);
  float (*widen)(unsigned short bits, bool bfloat);
};

/// A module exports one as "standin_" and the kernel's name.
struct Kernel {
  Services** services;
  void (*run)(void** arguments);
  Bits static_shared_bytes;
  int max_threads;
};

}  // namespace standin
