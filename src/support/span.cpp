#include "support/span.h"

#include <algorithm>

#include "support/text.h"

namespace stratir {

Source::Source(std::string name, std::string text, int first_line)
    : name_(std::move(name)), text_(std::move(text)), first_line_(first_line), line_starts_{0} {
  for (size_t at = text_.find('\n'); at != std::string::npos; at = text_.find('\n', at + 1)) {
    line_starts_.push_back(static_cast<uint32_t>(at + 1));
  }
}

size_t Source::line_index(uint32_t offset) const {
  return std::upper_bound(line_starts_.begin(), line_starts_.end(), offset) - line_starts_.begin() - 1;
}

int Source::line_at(uint32_t offset) const { return first_line_ + static_cast<int>(line_index(offset)); }
uint32_t Source::line_start(uint32_t offset) const { return line_starts_[line_index(offset)]; }

int Span::line() const { return source ? source->line_at(begin) : 0; }
int Span::column() const { return source ? static_cast<int>(begin - source->line_start(begin)) + 1 : 0; }

std::string_view Span::text() const {
  if (!source || begin > source->text().size()) return {};
  return std::string_view(source->text()).substr(begin, end - begin);
}

std::string_view Span::line_text() const {
  if (!source) return {};
  const std::string_view rest = std::string_view(source->text()).substr(source->line_start(begin));
  return rest.substr(0, rest.find_first_of("\r\n"));
}

std::string Span::location() const { return source ? cat(source->name(), ':', line(), ':', column()) : "<unknown>"; }

}  // namespace stratir
