#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stratir {

/// The type of a scalar or a vector. A bool takes one byte in memory.
struct DType {
  enum class Code : uint8_t { none, boolean, signed_int, unsigned_int, floating, bfloat, handle };

  Code code = Code::none;
  uint8_t bits = 0;
  uint16_t lanes = 1;

  [[nodiscard]] constexpr bool is_void() const { return code == Code::none; }
  [[nodiscard]] constexpr bool is_bool() const { return code == Code::boolean; }
  [[nodiscard]] constexpr bool is_signed() const { return code == Code::signed_int; }
  [[nodiscard]] constexpr bool is_unsigned() const { return code == Code::unsigned_int; }
  /// Signed or unsigned, and not bool.
  [[nodiscard]] constexpr bool is_integer() const { return is_signed() || is_unsigned(); }
  /// bfloat16 too.
  [[nodiscard]] constexpr bool is_float() const { return code == Code::floating || code == Code::bfloat; }
  [[nodiscard]] constexpr bool is_handle() const { return code == Code::handle; }
  [[nodiscard]] constexpr bool is_vector() const { return lanes > 1; }
  /// Of all lanes together.
  [[nodiscard]] constexpr int bytes() const { return bits / 8 * lanes; }
  [[nodiscard]] constexpr DType scalar() const { return {code, bits, 1}; }
  [[nodiscard]] constexpr DType with_lanes(int count) const { return {code, bits, static_cast<uint16_t>(count)}; }
  [[nodiscard]] constexpr DType with_bits(int count) const { return {code, static_cast<uint8_t>(count), lanes}; }
  constexpr bool operator==(const DType&) const = default;

  /// "float32x4", "bool", "handle", "void".
  [[nodiscard]] std::string name() const;
  [[nodiscard]] static std::optional<DType> find(std::string_view name);
  /// As `find`, but an unknown name is an error that lists the known ones.
  [[nodiscard]] static DType parse(std::string_view name);
};

inline constexpr int max_lanes = UINT16_MAX;

namespace dtypes {
inline constexpr DType none{};
inline constexpr DType boolean{DType::Code::boolean, 8};
inline constexpr DType i8{DType::Code::signed_int, 8};
inline constexpr DType i16{DType::Code::signed_int, 16};
inline constexpr DType i32{DType::Code::signed_int, 32};
inline constexpr DType i64{DType::Code::signed_int, 64};
inline constexpr DType u8{DType::Code::unsigned_int, 8};
inline constexpr DType u16{DType::Code::unsigned_int, 16};
inline constexpr DType u32{DType::Code::unsigned_int, 32};
inline constexpr DType u64{DType::Code::unsigned_int, 64};
inline constexpr DType f16{DType::Code::floating, 16};
inline constexpr DType bf16{DType::Code::bfloat, 16};
inline constexpr DType f32{DType::Code::floating, 32};
inline constexpr DType f64{DType::Code::floating, 64};
inline constexpr DType handle{DType::Code::handle, 64};
}  // namespace dtypes

void append_text(std::string& out, DType dtype);

}  // namespace stratir
