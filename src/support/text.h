#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace stratir {

/// `cat` takes any type for which an `append_text` is found.
void append_text(std::string& out, std::string_view text);
inline void append_text(std::string& out, const char* text) { out += text; }
inline void append_text(std::string& out, const std::string& text) { out += text; }
void append_text(std::string& out, char letter);
void append_text(std::string& out, int64_t number);
void append_text(std::string& out, uint64_t number);
/// The shortest digits that read back to the same double.
void append_text(std::string& out, double number);

template <class T>
  requires std::is_integral_v<T>
void append_text(std::string& out, T number) {
  append_text(out, static_cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(number));
}

template <class... Parts>
void append(std::string& out, const Parts&... parts) {
  (append_text(out, parts), ...);
}

template <class... Parts>
[[nodiscard]] std::string cat(const Parts&... parts) {
  std::string out;
  append(out, parts...);
  return out;
}

template <class Items>
[[nodiscard]] std::string join(const Items& items, std::string_view separator = ", ") {
  std::string out;
  std::string_view before;
  for (const auto& item : items) {
    append(out, before, item);
    before = separator;
  }
  return out;
}

/// The parts between any of the `separators`. Empty ones are left out.
[[nodiscard]] std::vector<std::string> split_text(std::string_view text, std::string_view separators);

[[nodiscard]] constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// `text` in double quotes, escaped so that both Python and JSON read it back.
[[nodiscard]] std::string quote(std::string_view text);

/// The candidate that `word` is most likely a slip for, or an empty string if none is near.
[[nodiscard]] std::string nearest_word(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace stratir
