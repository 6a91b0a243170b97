#include "codegen/cpu/helpers.h"

#include <bit>

#include "codegen/text/printer.h"

namespace stratir::codegen {

namespace {

constexpr std::string_view avx512 = "defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)";

/// A longer function on scalars is inlined only if the compiler sees fit, since each copy costs time to compile.
constexpr size_t max_inlined_letters = 150;

/// How C holds a value of this type.
DType held(DType dtype) {
  const bool is_bits = dtype.is_bool() || (dtype.is_float() && dtype.bits == 16);
  return is_bits ? DType{DType::Code::unsigned_int, dtype.bits, dtype.lanes} : dtype;
}

bool fills_register(DType vector) { return vector.bytes() >= 16; }

}  // namespace

std::string short_name(DType dtype) {
  dtype = held(dtype);
  if (dtype.is_handle() || dtype.is_void()) return dtype.name();
  const char kind = dtype.is_float() ? 'f' : dtype.is_signed() ? 'i' : 'u';
  return cat(kind, dtype.bits, dtype.is_vector() ? cat('x', dtype.lanes) : "");
}

std::string CpuHelpers::type(DType dtype) {
  dtype = held(dtype);
  if (!dtype.is_vector()) return std::string(c_type_of(dtype));
  // The builtins of x86 insist on this spelling.
  std::string lane(dtype.scalar() == dtypes::i64 ? "long long" : c_type_of(dtype.scalar()));
  require_(cat("typedef ", lane, ' ', short_name(dtype), " __attribute__((vector_size(", dtype.bytes(), "), aligned(",
               dtype.bits / 8, ")));"));
  return short_name(dtype);
}

std::string CpuHelpers::define(const std::string& name, DType result, const std::string& parameters,
                               const std::string& body, const std::vector<Special>& specials) {
  std::string text =
      cat("static inline ",
          body.size() < max_inlined_letters || result.is_vector() ? "__attribute__((always_inline)) " : "",
          type(result), ' ', name, '(', parameters, ") {\n");
  bool has_special = false;
  for (const Special& special : specials) {
    append(text, has_special ? "#elif " : "#if ", special.condition, "\n  ", special.body, '\n');
    has_special = true;
  }
  append(text, has_special ? "#else\n" : "", "  ", body, has_special ? "\n#endif" : "", "\n}");
  require_(std::move(text));
  return name;
}

std::string CpuHelpers::each_lane(DType vector, FunctionRef<std::string(int)> lane) {
  std::string text = cat('(', type(vector), "){");
  for (int at = 0; at < vector.lanes; ++at) append(text, at > 0 ? ", " : "", lane(at));
  return text + '}';
}

std::string CpuHelpers::splat(DType vector) {
  const std::string lanes = each_lane(vector, [](int) { return std::string("x"); });
  return define("sr_splat_" + short_name(vector), vector, type(vector.scalar()) + " x", cat("return ", lanes, ';'));
}

std::string CpuHelpers::convert(DType to, DType from) {
  // gcc 12 makes one instruction of the lanes written out, and many of the builtin, where the width changes.
  std::string value = "x";
  if (to.is_vector()) {
    value = to.bits == from.bits ? cat("__builtin_convertvector(x, ", type(to), ')')
                                 : each_lane(to, [](int at) { return cat("x[", at, ']'); });
  }
  std::vector<Special> specials;
  if (to.scalar() == dtypes::f32 && from.scalar() == dtypes::f64) {
    // Its vectoriser drops this rounding where the result is widened again, unless it cannot see through.
    specials.push_back({"defined(__x86_64__) && !defined(__clang__)",
                        cat(type(to), " y = ", value, ";\n  __asm__(\"\" : \"+v\"(y));\n  return y;")});
  }
  return define(cat("sr_", short_name(to), "_from_", short_name(from)), to, type(from) + " x",
                cat("return ", value, ';'), specials);
}

std::string CpuHelpers::bit_cast(DType to, DType from) {
  return define(cat("sr_", short_name(from), "_as_", short_name(to)), to, type(from) + " x",
                cat("return (union { ", type(from), " from; ", type(to), " to; }){x}.to;"));
}

std::string CpuHelpers::select(DType vector) {
  const std::string value = type(vector);
  const std::string mask = type(mask_like(vector));
  return define("sr_select_" + short_name(vector), vector, cat(mask, " mask, ", value, " a, ", value, " b"),
                cat("return (", value, ")((mask & (", mask, ")a) | (~mask & (", mask, ")b));"));
}

std::string CpuHelpers::shuffle() {
  require_(R"(#if defined(__clang__)
#define sr_shuffle(mask, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define sr_shuffle(mask, a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})
#endif)");
  return "sr_shuffle";
}

std::string CpuHelpers::part(DType to, DType from, int first) {
  std::string picks;
  for (int lane = 0; lane < to.lanes; ++lane) append(picks, ", ", first + lane);
  return define(cat("sr_", short_name(to), "_at_", first, "_of_", short_name(from)), to, type(from) + " x",
                cat("return ", each_lane(to, [&](int lane) { return cat("x[", first + lane, ']'); }), ';'),
                {{"defined(__clang__) || __GNUC__ >= 12", cat("return __builtin_shufflevector(x, x", picks, ");")}});
}

std::string CpuHelpers::extreme(ir::BinaryOp op, DType dtype) {
  const std::string name = cat("sr_", symbol_of(op), '_', short_name(dtype));
  const std::string value = type(dtype);
  const std::string parameters = cat(value, " a, ", value, " b");
  const std::string wins = op == ir::BinaryOp::min ? "b < a" : "b > a";
  if (!dtype.is_vector()) {
    const std::string plain = wins + " ? b : a";
    return define(name, dtype, parameters,
                  dtype.is_float() ? cat("const ", value, " best = ", plain, ";\n  return b != b ? b : best;")
                                   : cat("return ", plain, ';'));
  }
  const std::string mask = type(mask_like(dtype));
  const std::string plain = cat(select(dtype), "((", mask, ")(", wins, "), b, a)");
  if (!dtype.is_float()) return define(name, dtype, parameters, cat("return ", plain, ';'));

  // All of these give `a` if either is NaN. A lane of ones is a NaN too.
  const auto passing_nan = [&](const std::string& best) {
    return cat("return (", value, ")((", mask, ')', best, " | (", mask, ")(b != b));");
  };
  const std::string builtin = cat("__builtin_ia32_", symbol_of(op), dtype.bits == 32 ? "ps" : "pd");
  std::vector<Special> specials;
  if (fills_register(dtype)) {
    const bool is_widest = dtype.bytes() == 64;
    const std::string width = dtype.bytes() == 16 ? "" : cat(dtype.bytes() * 8);
    const std::string is_number = cat("__builtin_ia32_cmp", dtype.bits == 32 ? "ps" : "pd", dtype.bytes() * 8,
                                      "_mask(b, b, 7, -1", is_widest ? ", 4)" : ")");
    specials.push_back({cat(avx512, " && !defined(__clang__)"),
                        cat("return ", builtin, width, "_mask(b, a, b, ", is_number, is_widest ? ", 4);" : ");")});
    if (!is_widest)
      specials.push_back(
          {width.empty() ? "defined(__SSE2__)" : "defined(__AVX__)", passing_nan(builtin + width + "(b, a)")});
  }
  return define(name, dtype, parameters, passing_nan(plain), specials);
}

std::vector<CpuHelpers::Special> CpuHelpers::masked_forms(DType vector, bool stores) {
  if (!fills_register(vector)) return {};
  const int size = std::countr_zero(static_cast<unsigned>(vector.bits / 8));
  const int bits = vector.bytes() * 8;
  // The builtins take bytes as plain char.
  const std::string lanes =
      size == 0 ? cat("char __attribute__((vector_size(", vector.bytes(), ")))") : type(mask_like(vector));
  const std::string head = stores ? "" : cat("return (", type(vector), ')');
  const std::string value = stores ? cat('(', lanes, ")value") : cat('(', lanes, "){0}");
  std::vector<Special> forms{
      {std::string(avx512),
       cat(head, "__builtin_ia32_", stores ? "store" : "load", "dqu", "qhsd"[size], 'i', bits, "_mask((void*)p, ",
           value, ", __builtin_ia32_cvt", "bwdq"[size], "2mask", bits, "((", lanes, ")mask));")}};
  if (size >= 2 && bits <= 256) {
    forms.push_back(
        {"defined(__AVX2__)", cat(head, "__builtin_ia32_mask", stores ? "store" : "load", "bwdq"[size],
                                  bits == 256 ? "256" : "", "((void*)p, mask", stores ? ", " + value : "", ");")});
  }
  return forms;
}

std::string CpuHelpers::truth() { return define("sr_truth", dtypes::i32, "int holds", "return holds;"); }

std::string CpuHelpers::masked_load(DType vector) {
  return define("sr_load_" + short_name(vector), vector,
                cat("const ", type(vector.scalar()), "* p, ", type(mask_like(vector)), " mask"),
                cat(type(vector), " value = {0};\n  for (int i = 0; i < ", vector.lanes,
                    "; i++) if (mask[i]) value[i] = p[i];\n  return value;"),
                masked_forms(vector, false));
}

std::string CpuHelpers::masked_store(DType vector) {
  return define("sr_store_" + short_name(vector), dtypes::none,
                cat(type(vector.scalar()), "* p, ", type(vector), " value, ", type(mask_like(vector)), " mask"),
                cat("for (int i = 0; i < ", vector.lanes, "; i++) if (mask[i]) p[i] = value[i];"),
                masked_forms(vector, true));
}

std::string CpuHelpers::from_float16(int lanes) {
  const DType single = dtypes::f32.with_lanes(lanes);
  const DType half = dtypes::u16.with_lanes(lanes);
  const std::string name = "sr_widen_half_" + short_name(single);
  const std::string eight = type(dtypes::i16.with_lanes(8));
  if (lanes == 1) {
    const std::string as_float = bit_cast(dtypes::f32, dtypes::u32);
    const std::string as_bits = bit_cast(dtypes::u32, dtypes::f32);
    return define(
        name, single, "unsigned short x",
        cat("const unsigned size = (x & 0x7fff) << 13;\n  const unsigned bits = size >= 0x0f800000 ? size | 0x7f800000 "
            ": ",
            as_bits, '(', as_float, "(size) * 0x1p112f);\n  return ", as_float, "(bits | (x & 0x8000u) << 16);"),
        {{"defined(__F16C__)", cat("return __builtin_ia32_vcvtph2ps((", eight, "){x})[0];")},
         {"defined(__aarch64__)", "return (union { unsigned short from; __fp16 to; }){x}.to;"}});
  }
  std::vector<Special> specials;
  if (lanes == 4)
    specials.push_back(
        {"defined(__F16C__)", cat("return __builtin_ia32_vcvtph2ps((", eight, "){x[0], x[1], x[2], x[3]});")});
  if (lanes == 8) specials.push_back({"defined(__F16C__)", cat("return __builtin_ia32_vcvtph2ps256((", eight, ")x);")});
  if (lanes == 16) {
    specials.push_back({"defined(__AVX512F__)", cat("return __builtin_ia32_vcvtph2ps512_mask((", type(mask_like(half)),
                                                    ")x, (", type(single), "){0}, -1, 4);")});
  }
  const std::string scalar = from_float16(1);
  return define(name, single, type(half) + " x",
                cat("return ", each_lane(single, [&](int at) { return cat(scalar, "(x[", at, "])"); }), ';'), specials);
}

std::string CpuHelpers::to_float16(int lanes) {
  const DType single = dtypes::f32.with_lanes(lanes);
  const DType half = dtypes::u16.with_lanes(lanes);
  const std::string name = "sr_round_to_half_" + short_name(single);
  if (lanes == 1) {
    const std::string as_float = bit_cast(dtypes::f32, dtypes::u32);
    const std::string as_bits = bit_cast(dtypes::u32, dtypes::f32);
    // Adding 0.5 leaves a float32 with the spacing of float16's denormals, so the addition does the rounding.
    return define(
        name, half, "float x",
        cat("const unsigned size = ", as_bits, "(x) & 0x7fffffff, sign = ", as_bits, "(x) >> 16 & 0x8000;\n",
            "  if (size >= 0x47800000) return sign | (size > 0x7f800000 ? 0x7e00 : 0x7c00);\n",
            "  if (size < 0x38800000) return sign | (", as_bits, '(', as_float, "(size) + 0.5f) & 0x7ff);\n",
            "  return sign | (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;"),
        {{"defined(__F16C__)", cat("return __builtin_ia32_vcvtps2ph((", type(single.with_lanes(4)), "){x}, 0)[0];")},
         {"defined(__aarch64__)", "return (union { __fp16 from; unsigned short to; }){x}.to;"}});
  }
  const std::string head = cat("return (", type(half), ')');
  std::vector<Special> specials;
  if (lanes == 4)
    specials.push_back({"defined(__F16C__)",
                        cat(head, "((", type(dtypes::i64.with_lanes(2)), ")__builtin_ia32_vcvtps2ph(x, 0))[0];")});
  if (lanes == 8) specials.push_back({"defined(__F16C__)", head + "__builtin_ia32_vcvtps2ph256(x, 0);"});
  if (lanes == 16) {
    specials.push_back({"defined(__AVX512F__)",
                        cat(head, "__builtin_ia32_vcvtps2ph512_mask(x, 0, (", type(mask_like(half)), "){0}, -1);")});
  }
  const std::string scalar = to_float16(1);
  return define(name, half, type(single) + " x",
                cat("return ", each_lane(half, [&](int at) { return cat(scalar, "(x[", at, "])"); }), ';'), specials);
}

std::string CpuHelpers::lanewise(std::string_view name, const std::string& scalar, DType result, DType operand,
                                 int arity) {
  std::string parameters;
  for (int at = 0; at < arity; ++at) append(parameters, at > 0 ? ", " : "", type(operand), ' ', "abc"[at]);
  const std::string lanes = each_lane(result, [&](int lane) {
    std::string text = scalar + '(';
    for (int at = 0; at < arity; ++at) append(text, at > 0 ? ", " : "", "abc"[at], '[', lane, ']');
    return text + ')';
  });
  return define(cat("sr_", name, '_', short_name(operand)), result, parameters, cat("return ", lanes, ';'));
}

std::string CpuHelpers::compare_exchange(DType word) {
  const std::string value = type(word);
  return define(
      "sr_compare_exchange_" + short_name(word), word, cat(value, "* p, ", value, " expected, ", value, " value"),
      "__atomic_compare_exchange_n(p, &expected, value, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);\n  return expected;");
}

std::string CpuHelpers::host() {
  // That pass keeps a convolution's inputs from one trip to the next, in registers that its tile needs.
  require_(R"(#if __GNUC__ >= 12 && !defined(__clang__)
#pragma GCC optimize("no-predictive-commoning")
#endif
typedef struct sr_host {
  int (*parallel_for)(long extent, int (*task)(long, long, void*, const struct sr_host*), void* closure);
  void* (*allocate)(long bytes);
  void (*release)(void* memory);
} sr_host;)");
  return "sr_host";
}

std::string CpuHelpers::allocate() {
  host();
  require_(R"(typedef struct { const sr_host* host; void* memory; } sr_workspace;
static __attribute__((malloc, noinline, assume_aligned(64))) void* sr_allocate(const sr_host* host, long count, long size) {
  long bytes;
  return __builtin_mul_overflow(count, size, &bytes) ? 0 : host->allocate(bytes);
}
static inline void sr_release(sr_workspace* workspace) {
  if (workspace->memory) workspace->host->release(workspace->memory);
})");
  return "sr_allocate";
}

}  // namespace stratir::codegen
