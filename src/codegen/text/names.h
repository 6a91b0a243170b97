#pragma once
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace stratir::codegen {

/// Turns any text into an identifier that is legal in C and its kin, and that hides nothing in scope.
class Names {
 public:
  /// C's keywords, names that look like macros, and names that start with "sr_" (the emitters' own) are never given.
  explicit Names(bool (*is_reserved)(std::string_view name)) : is_reserved_(is_reserved) {}

  [[nodiscard]] std::string claim(std::string_view wanted);
  /// Keeps `name`, as it is, from all later claims.
  void reserve(const std::string& name) { suffixes_.emplace(name, 0); }

  /// The names claimed since a mark can be released, so that a later scope uses them again.
  [[nodiscard]] size_t mark() const { return claims_.size(); }
  void release(size_t mark);

 private:
  struct Claim {
    std::string name;
    std::string stem;
    int earlier_suffix;
  };

  bool (*is_reserved_)(std::string_view name);
  std::unordered_map<std::string, int> suffixes_;  ///< For each name in use, the last number that was put after it.
  std::vector<Claim> claims_;
};

/// Whether `word` is one of `words`, which have one space between them.
[[nodiscard]] bool is_among(std::string_view word, std::string_view words);
[[nodiscard]] bool is_identifier(std::string_view text);

}  // namespace stratir::codegen
