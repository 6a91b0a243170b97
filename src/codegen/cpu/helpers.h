#pragma once
#include <string>
#include <vector>

#include "ir/operators.h"
#include "support/dtype.h"
#include "support/function_ref.h"

namespace stratir::codegen {

/// The types and small functions that C code with GNU vectors needs. Each method makes sure of a definition, and gives
/// its name. A function has a form for any compiler, and under `#if` faster ones for some instruction sets.
class CpuHelpers {
 public:
  /// `require` keeps a definition, and must outlive this.
  explicit CpuHelpers(FunctionRef<void(std::string)> require) : require_(require) {}

  /// A 16-bit float is held by its bits, and a bool in memory as a byte.
  std::string type(DType dtype);

  std::string splat(DType vector);
  /// Lane by lane, as C's cast does.
  std::string convert(DType to, DType from);
  std::string bit_cast(DType to, DType from);
  /// (mask, if true, if false). A mask has signed lanes of the values' width, each 0 or -1.
  std::string select(DType vector);
  /// (mask type, a, b, lanes...), for a result of the operands' type.
  std::string shuffle();
  /// The lanes of a longer vector from `first` on.
  std::string part(DType to, DType from, int first);
  /// `min` or `max`. It is quickest if `b` is the literal, and if `a` is what a loop carries.
  std::string extreme(ir::BinaryOp op, DType dtype);
  /// Gives a truth value back.
  std::string truth();
  /// (x, n), which gives x times 2^n for a whole n.
  std::string scale(DType vector);
  /// (16 float32, a float32), which rounds as a division does.
  std::string divide_by_scalar();
  /// (pointer, mask)
  std::string masked_load(DType vector);
  /// (pointer, value, mask)
  std::string masked_store(DType vector);
  std::string from_float16(int lanes);
  std::string to_float16(int lanes);
  /// Calls the scalar function `scalar` on each lane of `arity` operands.
  std::string lanewise(std::string_view name, const std::string& scalar, DType result, DType operand, int arity);
  /// (pointer, expected, value), which gives the old value.
  std::string compare_exchange(DType word);
  /// (host, count, size), which gives memory or null. `sr_release` frees it as the cleanup of an `sr_workspace`.
  std::string allocate();
  /// What `HostServices` of the runtime is.
  std::string host();

 private:
  struct Special {
    std::string condition;
    std::string body;
  };
  std::string define(const std::string& name, DType result, const std::string& parameters, const std::string& body,
                     const std::vector<Special>& specials = {});
  /// "(T){f(0), f(1), ...}"
  std::string each_lane(DType vector, FunctionRef<std::string(int)> lane);
  std::vector<Special> masked_forms(DType vector, bool stores);

  FunctionRef<void(std::string)> require_;
};

/// "f32x8", "u16"
[[nodiscard]] std::string short_name(DType dtype);
[[nodiscard]] constexpr DType mask_like(DType dtype) { return {DType::Code::signed_int, dtype.bits, dtype.lanes}; }

}  // namespace stratir::codegen
