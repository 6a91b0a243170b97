#include "runtime/saved/cbor.h"

#include <algorithm>
#include <bit>

#include "support/error.h"

namespace stratir::runtime {
namespace {

enum class Major : uint8_t { natural, negative, bytes, text, list, dict, tag, simple };

constexpr uint8_t simple_false = 20;
constexpr uint8_t simple_true = 21;
constexpr uint8_t simple_null = 22;
/// From this on, the low bits of an item's first byte say that 1, 2, 4 or 8 bytes follow.
constexpr uint8_t one_byte_follows = 24;
constexpr uint8_t eight_bytes_follow = 27;
constexpr int deepest_nesting = 2000;

void append_first_byte(std::string& out, Major major, uint64_t low_bits) {
  out += static_cast<char>(static_cast<uint64_t>(major) << 5 | low_bits);
}

void append_head(std::string& out, Major major, uint64_t number) {
  if (number < one_byte_follows) return append_first_byte(out, major, number);
  const size_t count = std::bit_ceil(static_cast<size_t>(std::bit_width(number) + 7) / 8);
  append_first_byte(out, major, one_byte_follows + std::countr_zero(count));
  append_big_endian(out, number, count);
}

void append_string(std::string& out, const std::string& text) {
  const bool is_ascii = std::all_of(text.begin(), text.end(), [](unsigned char byte) { return byte < 0x80; });
  append_head(out, is_ascii ? Major::text : Major::bytes, text.size());
  out += text;
}

void append_item(std::string& out, const Value& value) {
  switch (value.kind()) {
    case Value::Kind::none:
      return append_head(out, Major::simple, simple_null);
    case Value::Kind::boolean:
      return append_head(out, Major::simple, value.truthy() ? simple_true : simple_false);
    case Value::Kind::integer:
      if (value.integer() < 0) return append_head(out, Major::negative, ~value.integer());
      return append_head(out, Major::natural, value.integer());
    case Value::Kind::real:
      append_first_byte(out, Major::simple, eight_bytes_follow);
      return append_big_endian(out, std::bit_cast<uint64_t>(value.real()), sizeof(double));
    case Value::Kind::text:
      return append_string(out, value.text());
    case Value::Kind::list:
      append_head(out, Major::list, value.list().size());
      for (const Value& item : value.list()) append_item(out, item);
      return;
    case Value::Kind::dict:
      append_head(out, Major::dict, value.dict().end() - value.dict().begin());
      for (const Dict::Entry& entry : value.dict()) {
        append_string(out, entry.key);
        append_item(out, entry.value);
      }
  }
}

class CborReader {
 public:
  explicit CborReader(std::string_view bytes) : rest_(bytes) {}

  Value item(int depth) {
    const uint64_t first = read_big_endian(take(1));
    const uint64_t low_bits = first & 31;
    if (low_bits > eight_bytes_follow || depth > deepest_nesting) refuse();
    const uint64_t number =
        low_bits < one_byte_follows ? low_bits : read_big_endian(take(size_t{1} << (low_bits - one_byte_follows)));
    switch (static_cast<Major>(first >> 5)) {
      case Major::natural:
        return static_cast<int64_t>(number);
      case Major::negative:
        return static_cast<int64_t>(~number);
      case Major::bytes:
      case Major::text:
        return std::string(take(number));
      case Major::list:
        return list(number, depth + 1);
      case Major::dict:
        return dict(number, depth + 1);
      case Major::simple:
        if (low_bits == eight_bytes_follow) return std::bit_cast<double>(number);
        if (low_bits == simple_false || low_bits == simple_true) return low_bits == simple_true;
        if (low_bits == simple_null) return {};
        break;
      case Major::tag:
        break;
    }
    refuse();
  }

 private:
  Value list(uint64_t count, int depth) {
    std::vector<Value> items;
    for (; count > 0; --count) items.push_back(item(depth));
    return items;
  }

  Value dict(uint64_t count, int depth) {
    Dict entries;
    for (; count > 0; --count) {
      const Value key = item(depth);
      entries.set(key.text(), item(depth));
    }
    return entries;
  }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) refuse();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  [[noreturn]] static void refuse() { throw Error("its contents are malformed"); }

  std::string_view rest_;
};

}  // namespace

std::string to_cbor(const Value& value) {
  std::string out;
  append_item(out, value);
  return out;
}

Value from_cbor(std::string_view bytes) { return CborReader(bytes).item(0); }

void append_big_endian(std::string& out, uint64_t number, size_t count) {
  while (count-- > 0) out += static_cast<char>(number >> (8 * count));
}

uint64_t read_big_endian(std::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<unsigned char>(byte);
  return number;
}

}  // namespace stratir::runtime
