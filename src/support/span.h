#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/ref.h"

namespace stratir {

/// Text that a user wrote: a whole file, or a part of one that starts at `first_line`.
class Source : public RefCounted {
 public:
  Source(std::string name, std::string text, int first_line = 1);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] int line_at(uint32_t offset) const;
  [[nodiscard]] uint32_t line_start(uint32_t offset) const;

 private:
  [[nodiscard]] size_t line_index(uint32_t offset) const;

  std::string name_;
  std::string text_;
  int first_line_;
  std::vector<uint32_t> line_starts_;
};

/// The bytes from `begin` up to `end` of a source. What the compiler makes up has no source.
struct Span {
  Ref<Source> source;
  uint32_t begin = 0;
  uint32_t end = 0;

  explicit operator bool() const { return static_cast<bool>(source); }
  /// Counted from 1, and 0 without a source.
  [[nodiscard]] int line() const;
  [[nodiscard]] int column() const;
  [[nodiscard]] std::string_view text() const;
  /// The whole line on which the span starts.
  [[nodiscard]] std::string_view line_text() const;
  /// "file:line:column".
  [[nodiscard]] std::string location() const;
};

}  // namespace stratir
