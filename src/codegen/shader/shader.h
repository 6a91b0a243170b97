#pragma once
#include <array>
#include <string_view>

#include "codegen/emitter.h"
#include "ir/rewrite.h"

/// What SPIR-V and WGSL have in common: typed variables, no pointers, and few types. docs/targets.md gives the
/// interface between a shader and its launch.
namespace stratir::codegen {

/// A kernel as the two shader emitters take it. The body has no view, no assertion and no pointer but those of
/// atomics. Each array is accessed under one type, and no value has a type that the target lacks.
struct Shader {
  struct Array {
    ir::Buffer buffer;
    bool is_written = false;
    bool is_atomic = false;  ///< Every access to it must be an atomic one.
    int size_id = -1;        ///< The constant that gives its length at launch, if that is symbolic.

    /// A vector if the buffer has a second axis. Its last index is then one component, or a ramp over all.
    [[nodiscard]] DType element() const;
  };
  using Triple = std::array<ir::Var, 3>;

  std::vector<Array> bindings;
  std::vector<Array> shared;
  /// The launch's 32-bit words: the grid, and then the scalars. Null where the body reads none.
  std::vector<ir::Var> words;
  std::array<ir::Expr, 3> block;
  /// The device's own numbers, as uint32. A block that uses shuffles is one row, so that it fills whole subgroups.
  Triple thread_id, group_id, group_count;
  bool uses_shuffles = false;
  ir::Stmt body;

  std::vector<Failure> failures;
  std::vector<DynamicArray> dynamic_shared;

  /// Null for a local buffer.
  [[nodiscard]] const Array* find(const ir::Buffer& buffer) const;
};

/// Operations that a shader's body calls as external functions, and that both emitters know.
namespace builtin {
inline constexpr std::string_view atomic_and = "sr_atomic_and";
inline constexpr std::string_view atomic_or = "sr_atomic_or";
inline constexpr std::string_view unpack_half = "sr_unpack_half";  ///< The low bits of a uint32 as a float32.
inline constexpr std::string_view half_bits = "sr_half_bits";      ///< Of a native float16, as a uint32.
inline constexpr std::string_view half_from_bits = "sr_half_from_bits";
inline constexpr std::string_view uniform = "sr_uniform";  ///< A bool or an int32 that all threads of the block share.
}  // namespace builtin

[[nodiscard]] Abilities shader_abilities();

/// `kernel` is legal under `shader_abilities`. A scalar takes `words_per_scalar` of the launch's words.
[[nodiscard]] Shader make_shader(const ir::Function& kernel, const Target& target, int words_per_scalar);

/// Gives each array one element type, packs small elements into words, and holds narrow values in types that exist.
/// `narrowed` gives the int32 that stands for each int64 scalar, on a target that has no int64.
void settle_types(Shader& shader, const Target& target, const ir::Substitution& narrowed);

}  // namespace stratir::codegen
