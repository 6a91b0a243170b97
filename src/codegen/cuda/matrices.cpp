#include "codegen/cuda/matrices.h"

#include "ir/build.h"
#include "ir/matrix.h"
#include "support/text.h"

namespace stratir::codegen {
namespace {

using namespace ir;

std::string ptx_type(DType dtype) {
  if (dtype.scalar() == dtypes::bf16) return "bf16";
  return cat(dtype.is_float() ? 'f' : dtype.is_signed() ? 's' : 'u', dtype.bits);
}

/// The operands of one `asm` statement.
class AsmOperands {
 public:
  /// Adds `count` registers of the array `name`, and gives their list in PTX.
  std::string add(std::string_view constraint, std::string_view name, int first, int count) {
    std::vector<std::string> numbers;
    for (int at = first; at < first + count; ++at) {
      (constraint.size() > 1 ? outputs_ : inputs_).push_back(cat('"', constraint, "\"(", name, '[', at, "])"));
      numbers.push_back(cat('%', count_++));
    }
    return cat('{', join(numbers), '}');
  }

  [[nodiscard]] std::string outputs() const { return join(outputs_); }
  [[nodiscard]] std::string inputs() const { return join(inputs_); }

 private:
  std::vector<std::string> outputs_;
  std::vector<std::string> inputs_;
  int count_ = 0;
};

std::string registers_of(std::string_view word, std::string_view name, std::string_view value) {
  return cat("  ", word, "* const ", name, " = (", word, "*)&", value, ";\n");
}

DeviceFunction mma_function(const Call& call, int generation, FunctionRef<std::string(DType)> type) {
  const DType a = call.args[0].dtype(), b = call.args[1].dtype(), c = call.dtype;
  const MmaShape whole = *find_mma_shape(a, b, c);
  // Turing has only the smallest shape of each type.
  const MmaShape step = generation >= 80 ? whole : mma_shapes(a.scalar(), b.scalar(), c.scalar()).back();
  const bool saturates = is_integer(call.args[3], 1), is_double = c.bits == 64;
  const auto factor = [](DType dtype) { return dtype.scalar() == dtypes::f32 ? "tf32" : ptx_type(dtype); };
  const std::string name =
      cat("sr_mma_", whole.name(), '_', factor(a), '_', factor(b), '_', ptx_type(c), saturates ? "_sat" : "");
  const std::string_view word = is_double ? "double" : "unsigned",
                         sum_word = c.scalar() == dtypes::f32 ? "float" : word;
  const std::string_view input = is_double ? "d" : "r", sum = sum_word == "float" ? "+f" : is_double ? "+d" : "+r";
  const int word_bytes = is_double ? 8 : 4;
  const int a_count = step.lanes(MatrixOperand::a) * a.bits / 8 / word_bytes;
  const int b_count = step.lanes(MatrixOperand::b) * b.bits / 8 / word_bytes;
  const int c_count = step.lanes(MatrixOperand::c) * c.bits / 8 / word_bytes;

  std::string text =
      cat("static __device__ __forceinline__ ", type(c), ' ', name, '(', type(a), " a, ", type(b), " b, ", type(c),
          " c) {\n", registers_of(word, "A", "a"), registers_of(word, "B", "b"), registers_of(sum_word, "C", "c"));
  for (int k = 0; k < whole.k / step.k; ++k) {
    for (int m = 0; m < whole.m / step.m; ++m) {
      AsmOperands operands;
      const std::string sums = operands.add(sum, "C", m * c_count, c_count);
      const std::string left = operands.add(input, "A", (k * (whole.m / step.m) + m) * a_count, a_count);
      const std::string right = operands.add(input, "B", k * b_count, b_count);
      append(text, "  asm volatile(\"mma.sync.aligned.", step.name(), ".row.col", saturates ? ".satfinite." : ".",
             ptx_type(c), '.', factor(a), '.', factor(b), '.', ptx_type(c), ' ', sums, ", ", left, ", ", right, ", ",
             sums, ";\"\n               : ", operands.outputs(), "\n               : ", operands.inputs(), ");\n");
    }
  }
  return {name, text + "  return c;\n}"};
}

DeviceFunction load_function(const Call& call, FunctionRef<std::string(DType)> type) {
  const auto count = static_cast<int>(*as_integer(call.args[1]));
  const bool is_transposed = is_integer(call.args[2], 1);
  const std::string name = cat("sr_ldmatrix_x", count, is_transposed ? "_trans_" : "_", ptx_type(call.dtype));
  AsmOperands operands;
  const std::string results = operands.add("=r", "R", 0, count);
  return {name, cat("static __device__ __forceinline__ ", type(call.dtype), ' ', name, "(const void* row) {\n  ",
                    type(call.dtype), " result;\n", registers_of("unsigned", "R", "result"),
                    "  asm volatile(\"ldmatrix.sync.aligned.m8n8.x", count, is_transposed ? ".trans" : "",
                    ".shared.b16 ", results, ", [%", count, "];\"\n               : ", operands.outputs(),
                    "\n               : \"r\"((unsigned)__cvta_generic_to_shared(row))\n               : "
                    "\"memory\");\n  return result;\n}")};
}

}  // namespace

DType in_words(DType dtype) { return dtype.bits < 32 ? dtypes::u32.with_lanes(dtype.bytes() / 4) : dtype; }

DeviceFunction bits_function() {
  return {"sr_bits",
          "template <class To, class From>\nstatic __device__ __forceinline__ To sr_bits(From bits) { return "
          "*(To*)&bits; }"};
}

DeviceFunction matrix_function(const Call& call, int generation, FunctionRef<std::string(DType)> type) {
  const auto words = [&](DType dtype) { return type(in_words(dtype)); };
  return call.intrinsic == Intrinsic::warp_mma ? mma_function(call, generation, words) : load_function(call, words);
}

}  // namespace stratir::codegen
