#pragma once
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "support/dtype.h"
#include "support/span.h"

namespace stratir::runtime {

/// What a device, or a target, allows one launch.
struct Limits {
  int64_t threads_per_block = INT64_MAX;
  std::array<int64_t, 3> block{INT64_MAX, INT64_MAX, INT64_MAX};
  std::array<int64_t, 3> grid{INT64_MAX, INT64_MAX, INT64_MAX};
  int64_t blocks = INT64_MAX;  ///< Of the whole grid.
  int64_t shared_bytes = INT64_MAX;
  int64_t buffer_bytes = INT64_MAX;
  int64_t buffers = INT64_MAX;
};

struct Kernel {
  struct Parameter {
    DType dtype;  ///< `handle` for a buffer.
    bool is_written = false;
  };
  struct Failure {
    std::string message;
    Span span;
  };
  /// Shared memory whose size is given at launch.
  struct SharedArray {
    int element_bytes = 1;
    bool is_symbolic = false;
  };

  std::string name;
  std::string entry;
  std::string source;           ///< Compiles alone.
  std::vector<uint32_t> words;  ///< SPIR-V, in place of `source`.
  /// On a GPU, a kernel that has `failures` ends with one more buffer: an int32 that takes its `Status`.
  std::vector<Parameter> parameters;
  std::vector<Failure> failures;
  std::vector<SharedArray> shared_arrays;
  int64_t static_shared_bytes = 0;
  std::array<bool, 3> block_is_symbolic{};
  Span span;
};

/// What a program was made from. Only a device that runs IR can read it.
struct ProgramOrigin {
  virtual ~ProgramOrigin() = default;
};

/// A program's compiled code.
struct Image {
  /// For the CPU, an architecture and the instruction sets in use: "x86_64 AVX2 FMA". For CUDA, "sm_80" stands for a
  /// cubin and "compute_80" for PTX.
  std::string machine;
  std::string bytes;
};

/// Kernels that are compiled together.
struct Program {
  std::vector<Kernel> kernels;
  std::string source;  ///< Of all the kernels.
  std::vector<std::string> compiler_options;
  int warp_size = 1;  ///< The lanes that its shuffles count on.
  std::shared_ptr<const ProgramOrigin> origin;
  std::vector<Image> images{};  ///< Only of a module that was saved. They stand in for the compiler.
};

}  // namespace stratir::runtime
