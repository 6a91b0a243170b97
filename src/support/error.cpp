#include "support/error.h"

#include <algorithm>

namespace stratir {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

/// One `filler` for each character of `text`. Tabs stay, so that marks line up under them.
std::string blank_out(std::string_view text, char filler) {
  std::string out;
  for (const char byte : text) {
    if (!continues_character(byte)) out += byte == '\t' && filler == ' ' ? '\t' : filler;
  }
  return out;
}

void show_line(std::string& out, const Span& span, const std::string& label) {
  // A generated script may hold a whole program on one line, so only a window of it is shown.
  constexpr size_t context = 160;
  const std::string_view whole = span.line_text();
  const size_t column = std::min<size_t>(span.column() - 1, whole.size());
  const size_t skipped = column > context ? column - context / 2 : 0;
  const std::string_view line = whole.substr(skipped, column - skipped + context);
  const std::string number = cat(span.line());
  const std::string marks = blank_out(line.substr(column - skipped, span.end - span.begin), '^');

  append(out, "\n  ", span.location(), "\n    ", number, " | ", line);
  if (skipped + line.size() < whole.size()) out += " ...";
  append(out, "\n    ", std::string(number.size(), ' '), " | ", blank_out(line.substr(0, column - skipped), ' '),
         marks.empty() ? "^" : marks);
  if (!label.empty()) append(out, ' ', label);
}

}  // namespace

Error::Error(std::string cause) : Error(Span{}, std::move(cause)) {}

Error::Error(Span span, std::string cause) : cause_(std::move(cause)), marks_{{std::move(span), ""}} { rendered(); }

Error&& Error::label(std::string text) && {
  marks_.back().label = std::move(text);
  return rendered();
}

Error&& Error::also(Span span, std::string label) && {
  marks_.push_back({std::move(span), std::move(label)});
  return rendered();
}

Error&& Error::help(std::string text) && {
  help_ = std::move(text);
  return rendered();
}

Error&& Error::of_kind(Kind kind) && {
  kind_ = kind;
  return std::move(*this);
}

void Error::locate(const Span& span) {
  if (marks_.front().span) return;
  marks_.front().span = span;
  rendered();
}

Error&& Error::rendered() {
  message_ = cause_;
  for (const Mark& mark : marks_) {
    if (mark.span) {
      show_line(message_, mark.span, mark.label);
    } else if (!mark.label.empty()) {
      append(message_, "\n  note: ", mark.label);
    }
  }
  if (!help_.empty()) append(message_, "\n  help: ", help_);
  // `what` gives a C string, which a zero byte in the user's text would cut short.
  std::replace(message_.begin(), message_.end(), '\0', '?');
  return std::move(*this);
}

void fail_internally(const char* what, const char* file, int line) {
  const std::string_view path = file;
  throw Error(cat("internal error at ", path.substr(path.rfind('/') + 1), ':', line, ": ", what))
      .help("this is a fault in Stratir; please report it with the program that shows it");
}

}  // namespace stratir
