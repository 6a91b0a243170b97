#include "script/syntax/lexer.h"

#include <algorithm>
#include <charconv>
#include <compare>

#include "script/limits.h"
#include "support/error.h"

namespace stratir::script {
namespace {

constexpr int tab_stop = 8;

bool is_quote(char c) { return c == '"' || c == '\''; }
bool is_name_part(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c) || (c & 0x80) != 0;
}
bool is_one_of(char c, std::string_view letters) { return letters.find(c) != std::string_view::npos; }

void append_utf8(std::string& out, uint32_t code) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr uint32_t leads[] = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(leads[more] | code >> (6 * more));
  for (int part = more - 1; part >= 0; --part) out += static_cast<char>(0x80 | ((code >> (6 * part)) & 0x3F));
}

/// Appends the character that the escape at the start of `rest` stands for, and gives the escape's length.
size_t decode_escape(std::string_view rest, std::string& out, const Span& token) {
  constexpr std::string_view letters = "\\'\"abfnrtv";
  constexpr std::string_view meanings = "\\'\"\a\b\f\n\r\t\v";
  const char letter = rest[1];
  if (letter == '\n') return 2;
  if (const size_t index = letters.find(letter); index != std::string_view::npos) {
    out += meanings[index];
    return 2;
  }
  const bool octal = letter >= '0' && letter <= '7';
  if (!octal && !is_one_of(letter, "xuUN")) {
    out += '\\';
    return 1;
  }
  const size_t width = octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
  const std::string_view digits = rest.substr(octal ? 1 : 2, width);
  uint32_t code = 0;
  const char* stop = std::from_chars(digits.data(), digits.data() + digits.size(), code, octal ? 8 : 16).ptr;
  if ((!octal && stop != digits.data() + width) || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
    throw Error(token, cat("the escape '\\", letter, "' in this text cannot be read"));
  }
  append_utf8(out, code);
  return static_cast<size_t>(stop - rest.data());
}

}  // namespace

Ref<Source> make_source(std::string file_name, std::string text) {
  if (text.size() > max_source_bytes) {
    throw Error(cat("'", file_name, "' has ", text.size(), " bytes, and the limit for a script is ", max_source_bytes))
        .help("split it into several files");
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw Error(cat("'", file_name, "' is saved as UTF-16")).help("save it as UTF-8");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (size_t kept = text.find('\r'); kept != std::string::npos) {
    for (size_t at = kept; at < text.size(); ++at) {
      if (text[at] == '\r' && text[at + 1] == '\n') continue;
      text[kept++] = text[at] == '\r' ? '\n' : text[at];
    }
    text.resize(kept);
  }
  return Ref<Source>(new Source(std::move(file_name), std::move(text)));
}

uint32_t offset_of_line(const Source& source, int line) {
  uint32_t low = 0;
  for (auto high = static_cast<uint32_t>(source.text().size()); low < high;) {
    const uint32_t middle = low + (high - low) / 2;
    if (source.line_at(middle) < line) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

Lexer::Lexer(Ref<Source> source, uint32_t offset) : source_(std::move(source)), text_(source_->text()), at_(offset) {}

char Lexer::peek(uint32_t ahead) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }

void Lexer::fail(uint32_t at, std::string cause) const { throw Error(Span{source_, at, at + 1}, std::move(cause)); }

Token Lexer::token(Token::Kind kind, uint32_t begin) const {
  return {kind, text_.substr(begin, at_ - begin), begin, at_};
}

void Lexer::skip_comment() {
  if (peek() == '#') at_ = static_cast<uint32_t>(std::min(text_.find('\n', at_), text_.size()));
}

void Lexer::skip_blanks() {
  while (true) {
    skip_comment();
    const char c = peek();
    if (c == '\\' && peek(1) == '\n') {
      at_ += 2;
    } else if (c == ' ' || c == '\t' || c == '\f' || (c == '\n' && !open_brackets_.empty())) {
      ++at_;
    } else {
      return;
    }
  }
}

Token Lexer::next() {
  if (!std::exchange(started_, true)) return line_end();
  skip_blanks();
  if (at_ == text_.size() && !open_brackets_.empty()) fail(open_brackets_.back(), "this bracket is never closed");
  const char c = peek();
  if (at_ == text_.size() || c == '\n') return line_end();
  if (is_digit(c) || (c == '.' && is_digit(peek(1)))) return number();
  const uint32_t begin = at_;
  while (is_name_part(peek())) ++at_;
  const Token word = token(Token::Kind::name, begin);
  const bool is_prefix = word.text.size() <= 2 && word.text.find_first_not_of("rRbBfFuU") == std::string_view::npos;
  if (is_prefix && is_quote(peek())) return quoted(begin);
  return word.text.empty() ? symbol() : word;
}

Token Lexer::line_end() {
  Token result = token(Token::Kind::line_end, at_);
  Indentation indentation;
  auto& [column, characters] = indentation;
  for (skip_comment(); at_ < text_.size() && is_one_of(peek(), " \t\f\n"); skip_comment()) {
    const char c = text_[at_++];
    column = c == ' ' ? column + 1 : c == '\t' ? (column / tab_stop + 1) * tab_stop : 0;
    characters = column == 0 ? 0 : characters + 1;
  }
  result.next_indent = at_ == text_.size() ? -1 : column;
  if (result.next_indent >= 0) check_tabs(indentation);
  return result;
}

/// As in Python, the nesting must be the same however wide a tab is.
void Lexer::check_tabs(Indentation indentation) {
  while (!open_indentations_.empty() && open_indentations_.back().column > indentation.column) {
    open_indentations_.pop_back();
  }
  if (!open_indentations_.empty()) {
    const Indentation& outer = open_indentations_.back();
    if ((indentation.column <=> outer.column) != (indentation.characters <=> outer.characters)) {
      throw Error(Span{source_, at_, at_ + 1}, "tabs and spaces are mixed, so the nesting of this line is ambiguous")
          .help("indent all lines with spaces, or all with tabs");
    }
    if (indentation.column == outer.column) return;
  }
  open_indentations_.push_back(indentation);
}

Token Lexer::number() {
  const uint32_t begin = at_;
  const bool has_base = peek() == '0' && is_one_of(peek(1), "xXoObB");
  while (is_name_part(peek()) || peek() == '.') {
    const bool signed_exponent = !has_base && is_one_of(peek(), "eE") && is_one_of(peek(1), "+-");
    at_ += signed_exponent ? 2 : 1;
  }
  return token(Token::Kind::number, begin);
}

Token Lexer::quoted(uint32_t begin) {
  const char mark = peek();
  const uint32_t marks = peek(1) == mark && peek(2) == mark ? 3 : 1;
  at_ += marks;
  while (peek() != mark || (marks == 3 && (peek(1) != mark || peek(2) != mark))) {
    if (at_ >= text_.size() || (marks == 1 && peek() == '\n')) fail(begin, "this quoted text is never closed");
    at_ += peek() == '\\' ? 2 : 1;
  }
  at_ += marks;
  return token(Token::Kind::text, begin);
}

Token Lexer::symbol() {
  constexpr std::string_view openers = "([{";
  constexpr std::string_view closers = ")]}";
  const uint32_t begin = at_;
  const char c = text_[at_++];
  if (is_one_of(c, openers)) {
    open_brackets_.push_back(begin);
  } else if (is_one_of(c, closers)) {
    if (open_brackets_.empty() || openers.find(text_[open_brackets_.back()]) != closers.find(c)) {
      fail(begin, cat("this '", c, "' closes no bracket of its kind"));
    }
    open_brackets_.pop_back();
  } else if (c == '.' && peek() == '.' && peek(1) == '.') {
    at_ += 2;
  } else if (c == '-' && peek() == '>') {
    ++at_;
  } else if (is_one_of(c, "+-*/%@&|^<>=!")) {
    if (is_one_of(c, "*/<>") && peek() == c) ++at_;
    if (peek() == '=') ++at_;
  } else if (c == '\\') {
    fail(begin, "a backslash that continues a line must be its last character");
  } else if (!is_one_of(c, ",:;.~")) {
    fail(begin, cat("the character ", quote(text_.substr(begin, 1)), " has no meaning here"));
  }
  return token(Token::Kind::symbol, begin);
}

std::string remark_on_look_alike(std::string_view line) {
  constexpr std::pair<std::string_view, std::string_view> look_alikes[] = {
      {"\u00A0", "a no-break space"},
      {"\u3000", "a full-width space"},
      {"\u200B", "a zero-width space"},
      {"\uFEFF", "a byte order mark"},
      {"\u2018", "a curly quote"},
      {"\u201C", "a curly quote"},
      {"\u2013", "a dash"},
      {"\u2212", "a typographic minus sign"},
      {"\uFF08", "a full-width bracket"},
      {"\uFF0C", "a full-width comma"},
      {"\uFF1A", "a full-width colon"},
  };
  const std::string_view code = line.substr(0, line.find('#'));
  for (const auto& [character, name] : look_alikes) {
    if (code.find(character) != std::string_view::npos) return cat("this line holds ", name, ": retype it in ASCII");
  }
  return {};
}

std::string decode_text(const Span& token) {
  std::string_view rest = token.text();
  const size_t start = rest.find_first_of("\"'");
  const bool raw = rest.find_first_of("rR") < start;
  rest.remove_prefix(start);
  const size_t marks = rest.size() >= 6 && rest[1] == rest[0] && rest[2] == rest[0] ? 3 : 1;
  rest = rest.substr(marks, rest.size() - 2 * marks);
  std::string out;
  while (!raw) {
    const size_t escape = rest.find('\\');
    if (escape == std::string_view::npos) break;
    out += rest.substr(0, escape);
    rest.remove_prefix(escape + decode_escape(rest.substr(escape), out, token));
  }
  return out += rest;
}

}  // namespace stratir::script
