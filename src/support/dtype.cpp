#include "support/dtype.h"

#include <charconv>

#include "support/error.h"

namespace stratir {
namespace {

struct Named {
  std::string_view name;
  DType dtype;
};

constexpr Named scalars[] = {
    {"float32", dtypes::f32},
    {"int32", dtypes::i32},
    {"int64", dtypes::i64},
    {"float16", dtypes::f16},
    {"bfloat16", dtypes::bf16},
    {"float64", dtypes::f64},
    {"bool", dtypes::boolean},
    {"int8", dtypes::i8},
    {"int16", dtypes::i16},
    {"uint8", dtypes::u8},
    {"uint16", dtypes::u16},
    {"uint32", dtypes::u32},
    {"uint64", dtypes::u64},
    {"handle", dtypes::handle},
    {"void", dtypes::none},
    // Other spellings come last, so that they are read and never written.
    {"uint1", dtypes::boolean},
    {"int1", dtypes::boolean},
    {"float", dtypes::f32},
    {"int", dtypes::i32},
    {"uint", dtypes::u32},
    {"", dtypes::none},
};

}  // namespace

std::string DType::name() const {
  for (const Named& named : scalars) {
    if (named.dtype == scalar()) return is_vector() ? cat(named.name, 'x', lanes) : std::string(named.name);
  }
  STRATIR_UNREACHABLE();
}

std::optional<DType> DType::find(std::string_view name) {
  int lanes = 1;
  if (const size_t cross = name.find('x'); cross != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto [stop, problem] = std::from_chars(name.data() + cross + 1, end, lanes);
    if (problem != std::errc() || stop != end || lanes < 1 || lanes > max_lanes) return std::nullopt;
    name = name.substr(0, cross);
  }
  for (const Named& named : scalars) {
    if (named.name != name) continue;
    if (lanes > 1 && (named.dtype.is_void() || named.dtype.is_handle())) return std::nullopt;
    return named.dtype.with_lanes(lanes);
  }
  return std::nullopt;
}

DType DType::parse(std::string_view name) {
  if (const std::optional<DType> dtype = find(name)) return *dtype;
  throw Error(cat("unknown dtype ", quote(name)))
      .help(
          "use bool, int8 to int64, uint8 to uint64, float16, bfloat16, float32, float64, or a vector like float32x4");
}

void append_text(std::string& out, DType dtype) { out += dtype.name(); }

}  // namespace stratir
