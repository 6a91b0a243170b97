#include "support/text.h"

#include <algorithm>
#include <charconv>

namespace stratir {
namespace {

template <class Number>
void append_number(std::string& out, Number number) {
  char digits[32];
  out.append(digits, std::to_chars(digits, digits + sizeof digits, number).ptr);
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  for (size_t j = 0; j <= b.size(); ++j) row[j] = j;
  for (size_t i = 0; i < a.size(); ++i) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (a[i] == b[j] ? 0 : 1)});
      diagonal = row[j + 1];
      row[j + 1] = best;
    }
  }
  return row.back();
}

}  // namespace

void append_text(std::string& out, std::string_view text) { out += text; }
void append_text(std::string& out, char letter) { out += letter; }
void append_text(std::string& out, int64_t number) { append_number(out, number); }
void append_text(std::string& out, uint64_t number) { append_number(out, number); }
void append_text(std::string& out, double number) { append_number(out, number); }

std::vector<std::string> split_text(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(separators), text.size());
    if (end > 0) parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string quote(std::string_view text) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string out = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (letter == '"' || letter == '\\') {
      append(out, '\\', letter);
    } else if (letter == '\n') {
      out += "\\n";
    } else if (letter == '\t') {
      out += "\\t";
    } else if (code < 0x20 || code == 0x7f) {
      append(out, "\\u00", hex[code / 16], hex[code % 16]);
    } else {
      out += letter;
    }
  }
  return out + '"';
}

std::string nearest_word(std::string_view word, const std::vector<std::string>& candidates) {
  std::string nearest;
  size_t limit = word.size() / 3 + 2;
  for (const std::string& candidate : candidates) {
    if (candidate.size() + limit <= word.size() || word.size() + limit <= candidate.size()) continue;
    if (const size_t distance = edit_distance(word, candidate); distance < limit) {
      limit = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

}  // namespace stratir
