#pragma once
#include "codegen/legalize/binder.h"

namespace stratir::codegen {

/// How a shader holds values of the types that its target lacks: a small integer in 32 bits, extended by its sign, and
/// a 16-bit float as a uint16 of its bits. Each `dtype` below is the type that a value has in the program.
class HeldValues {
 public:
  explicit HeldValues(const Target& target) : target_(target) {}

  [[nodiscard]] DType type_of(DType dtype) const;
  [[nodiscard]] ir::Expr literal(const ir::Expr& literal) const;
  /// A uint64 for a 64-bit type, and otherwise a uint32 whose upper bits are zero.
  [[nodiscard]] ir::Expr to_bits(const ir::Expr& value, DType dtype) const;
  /// The upper bits may be anything.
  [[nodiscard]] ir::Expr from_bits(const ir::Expr& bits, DType dtype) const;
  [[nodiscard]] ir::Expr convert(Binder& binder, const ir::Expr& value, DType from, DType to) const;

 private:
  const Target& target_;
};

[[nodiscard]] ir::Expr call_builtin(DType dtype, std::string_view name, ir::Exprs args);

}  // namespace stratir::codegen
