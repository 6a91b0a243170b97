#pragma once
#include <string>
#include <string_view>

#include "support/value.h"

/// The part of CBOR (RFC 8949) that a `Value` needs. Text that is not ASCII is written as a string of bytes.
namespace stratir::runtime {

[[nodiscard]] std::string to_cbor(const Value& value);
[[nodiscard]] Value from_cbor(std::string_view bytes);

/// The low `count` bytes of `number`, the highest first.
void append_big_endian(std::string& out, uint64_t number, size_t count);
[[nodiscard]] uint64_t read_big_endian(std::string_view bytes);

}  // namespace stratir::runtime
