#pragma once
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "support/dtype.h"
#include "support/value.h"

namespace stratir {

enum class TargetKind : uint8_t { cpu, cuda, vulkan, webgpu, opencl };

/// What a device has. Passes ask for these facts, and only the choice of an emitter asks for the kind.
struct Target {
  TargetKind kind = TargetKind::cpu;
  std::string name;  ///< For messages: "cuda sm_80".
  std::string arch;  ///< "sm_80", or a CPU's name for the C compiler. Empty for the host's CPU.
  Dict options;      ///< What the user gave.

  int64_t max_threads_per_block = 1;
  std::array<int64_t, 3> max_block_extent{1, 1, 1};
  std::array<int64_t, 3> max_grid_extent{1, 1, 1};
  int64_t max_shared_bytes = 0;         ///< Static and dynamic together.
  int64_t max_static_shared_bytes = 0;  ///< More than this must be asked for at launch.
  int64_t max_local_bytes = 0;          ///< Of one thread.
  int64_t max_buffer_bytes = INT64_MAX;
  int64_t max_buffers_per_kernel = INT64_MAX;

  int warp_size = 1;      ///< The lanes that a shuffle reaches. 1 where there are no shuffles.
  int vector_bytes = 16;  ///< The widest load or register.
  int max_vector_lanes = 16;
  /// Loops of up to this many stores are written out unasked, for a compiler that keeps a looped-over array in memory.
  int unrolled_steps = 0;

  int shared_banks = 0;  ///< Of 4 bytes each. 0 where shared memory has none.
  /// The compute capability whose tensor cores the device has, such as 80. 0 where it has none.
  int tensor_cores = 0;

  bool has_threads = false;    ///< Programs run as kernels on a grid.
  bool typed_storage = false;  ///< Buffers may share storage only if their element types are equal.
  bool has_int8 = true;        ///< Arithmetic and storage alike.
  bool has_int16 = true;
  bool has_int64 = true;
  bool has_float16 = true;  ///< Arithmetic. Every target can store float16.
  bool has_float64 = true;
  bool has_async_copy = false;
  bool fast_math = false;
};

[[nodiscard]] std::string_view name_of(TargetKind kind);

/// Takes a kind, a kind with options ("cuda -arch=sm_80", "llvm -mcpu=znver3"), or a tag ("nvidia/nvidia-a100").
[[nodiscard]] Dict parse_target_options(std::string_view text);
/// `options` holds "kind" and TVM's names for the rest. What it leaves out has the kind's documented default.
[[nodiscard]] Target make_target(const Dict& options);
[[nodiscard]] Target parse_target(std::string_view text);

}  // namespace stratir
