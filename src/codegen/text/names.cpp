#include "codegen/text/names.h"

#include <algorithm>

#include "support/text.h"

namespace stratir::codegen {

namespace {

constexpr size_t max_name_length = 120;

constexpr std::string_view words_of_c =
    "asm auto bool break case char const continue default defined do double else enum extern false float for goto i386 "
    "if inline int linux long main register restrict return short signed sizeof static struct switch true typedef "
    "typeof union unix unsigned void volatile while EOF INFINITY MAXFLOAT NAN NULL";

bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_alphanumeric(char letter) { return is_digit(letter) || is_upper(letter) || is_lower(letter); }

/// As M_PI and FLT_MAX do. Headers have too many to list.
bool looks_like_macro(std::string_view name) {
  const size_t bar = name.find('_');
  return bar != std::string_view::npos && std::none_of(name.begin(), name.end(), is_lower) &&
         std::any_of(name.begin() + static_cast<std::ptrdiff_t>(bar), name.end(), is_upper);
}

/// Letters and digits, with single underscores between them. Other underscores are reserved in one language or another.
std::string plain(std::string_view text) {
  std::string name;
  for (const char letter : text.substr(0, max_name_length)) {
    if (is_alphanumeric(letter)) {
      name += letter;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  if (name.empty() || is_digit(name[0]) || name == "sr" || name.starts_with("sr_")) name = cat("v", name);
  return name;
}

}  // namespace

bool is_among(std::string_view word, std::string_view words) {
  for (size_t at = words.find(word); at != std::string_view::npos; at = words.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' ')) return true;
  }
  return false;
}

bool is_identifier(std::string_view text) {
  const auto is_legal = [](char letter) { return is_alphanumeric(letter) || letter == '_'; };
  return !text.empty() && !is_digit(text[0]) && std::all_of(text.begin(), text.end(), is_legal);
}

std::string Names::claim(std::string_view wanted) {
  const std::string stem = plain(wanted);
  const auto legal = [&](std::string name) {
    if (is_among(name, words_of_c) || looks_like_macro(name) || is_reserved_(name)) name += '_';
    return name;
  };
  const std::string first = legal(stem);
  const auto [entry, is_free] = suffixes_.emplace(first, 0);
  int& suffix = entry->second;
  Claim claim{first, first, suffix};
  if (!is_free) {
    do claim.name = legal(cat(stem, '_', ++suffix));
    while (!suffixes_.emplace(claim.name, 0).second);
  }
  return claims_.emplace_back(std::move(claim)).name;
}

void Names::release(size_t mark) {
  for (; claims_.size() > mark; claims_.pop_back()) {
    suffixes_[claims_.back().stem] = claims_.back().earlier_suffix;
    suffixes_.erase(claims_.back().name);
  }
}

}  // namespace stratir::codegen
