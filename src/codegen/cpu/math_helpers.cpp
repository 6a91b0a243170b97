#include "codegen/cpu/helpers.h"
#include "support/text.h"

namespace stratir::codegen {

std::string CpuHelpers::scale(DType vector) {
  const std::string value = type(vector), kind = cat(vector.bits == 32 ? "ps" : "pd", vector.bytes() * 8, "_mask(");
  const char* end = vector.bytes() == 64 ? ", 4)" : ")";
  // A lane that underflows would take a hundred cycles, unless it is masked.
  const std::string counts =
      cat("__builtin_ia32_cmp", kind, "n, ", splat(vector), vector.bits == 32 ? "(-151)" : "(-1076)", ", 6, -1", end);
  return define("sr_scale_" + short_name(vector), vector, cat(value, " x, ", value, " n"),
                cat("for (int i = 0; i < ", vector.lanes,
                    "; i++) x[i] = x[i] == x[i] ? __builtin_ldexp(x[i], (int)n[i]) : x[i];\n  return x;"),
                {{"defined(__AVX512VL__)",
                  cat("return __builtin_ia32_scalef", kind, "x, n, (", value, "){0}, ", counts, end, ';')}});
}

// A product with the rounded reciprocal, corrected once by its exact remainder, is the rounded quotient unless a step
// overflows or underflows. It takes a third of the time of a division. Zeros skip the correction, to keep their signs.
std::string CpuHelpers::divide_by_scalar() {
  const DType vector = dtypes::f32.with_lanes(16);
  const std::string bits = type(mask_like(vector)), lanes = splat(vector);
  const std::string quick =
      cat("const f32x16 zero = {0}, inverse = ", lanes, "(1 / by), guess = x * inverse;\n",
          "  const unsigned short counts = __builtin_ia32_cmpps512_mask(x, zero, 4, -1, 4);\n",
          "  const f32x16 rest = __builtin_ia32_vfmaddps512_mask(guess, ", lanes, "(-by), x, -1, 4);\n",
          "  const f32x16 result = __builtin_ia32_vfmaddps512_mask3(rest, inverse, guess, counts, 4);\n",
          "  const f32x16 size = (f32x16)((", bits, ")result & 0x7fffffff);\n", "  const int is_ordinary = (",
          bit_cast(dtypes::u32, dtypes::f32), "(by) << 1) - (97u << 24) < 60u << 24;\n",
          "  const unsigned short is_tiny = __builtin_ia32_cmpps512_mask(size, ", lanes, "(0x1p-60f), 9, counts, 4);\n",
          "  return __builtin_expect(is_ordinary && !is_tiny, 1) ? result : x / by;");
  return define("sr_divide_f32x16", vector, "f32x16 x, float by", "return x / by;", {{"defined(__AVX512F__)", quick}});
}

}  // namespace stratir::codegen
