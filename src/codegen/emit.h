#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "ir/function.h"

namespace stratir::codegen {

/// One argument of a kernel. They come in the order of the function's parameters.
struct KernelParameter {
  DType dtype;        ///< Of a scalar, as it is passed: a bool as one byte, a 16-bit float by its bits. Or `handle`.
  int alignment = 1;  ///< The bytes that a pointer must be aligned to.
  bool is_written = false;
};

/// An assertion that a kernel can report.
struct Failure {
  std::string message;
  Span span;
};

/// Shared memory whose size the launch gives.
struct DynamicArray {
  int element_bytes;
  ir::Expr count;  ///< Over the scalar parameters.
};

struct EmittedKernel {
  std::string entry;            ///< The symbol to look up, which is a legal name of the target's language.
  std::string source;           ///< Compiles alone. For SPIR-V it is a listing, to be read.
  std::vector<uint32_t> words;  ///< SPIR-V.
  std::vector<KernelParameter> parameters;
  int64_t static_shared_bytes = 0;
  std::vector<DynamicArray> dynamic_shared;  ///< In the order of their allocations.
  /// A kernel reports `failures[i]` as the number i + 1. On the CPU it returns that. On a GPU, a kernel that has any
  /// takes one more argument after `parameters`: a zeroed int32 in device memory, where it stores the number.
  std::vector<Failure> failures;

  /// `source` counts in 32 bits. It is right only while each of these is at most 2^31 - 1. They are int64 expressions
  /// over the scalar parameters, of +, *, // by a constant, min, max and casts. Empty where that is proven.
  ir::Exprs index_bounds;
  /// The same entry with 64-bit indices, for a launch beyond `index_bounds`. Where the target has no such indices it is
  /// empty, and the launch must be refused.
  std::string wide_source;
  /// The same entry for a call in which a written argument overlaps another. Empty if `source` serves such a call too,
  /// or if the function is `noalias`.
  std::string aliasing_source;
};

struct EmittedModule {
  std::vector<EmittedKernel> kernels;  ///< One for each function, in order.
  std::string source;                  ///< All the kernels in one text, which compiles as a whole.
  /// For the target's compiler. Those for the CPU's `cc` lack only the input, the output and the libraries.
  std::vector<std::string> compiler_options;
};

/// Legalises `kernels` and writes them in the target's language. Level: kernels or legal in.
/// For a GPU each body is one kernel in the form of `ir/kernel.h`. For the CPU it is any code without thread loops.
/// Every variable that a body uses is a parameter, or is defined in it.
[[nodiscard]] EmittedModule emit(const std::vector<ir::Function>& kernels, const Target& target);

/// The program that `emit` prints for `kernel`, at the level *legal*.
[[nodiscard]] ir::Function legal_form(const ir::Function& kernel, const Target& target);

}  // namespace stratir::codegen
