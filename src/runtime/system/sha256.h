#pragma once
#include <string>
#include <string_view>

namespace stratir::runtime {

inline constexpr size_t sha256_digits = 64;

/// The SHA-256 of `bytes`, in hexadecimal.
[[nodiscard]] std::string sha256(std::string_view bytes);

}  // namespace stratir::runtime
