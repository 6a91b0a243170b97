#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "support/span.h"

namespace stratir::script {

/// A script's text as the lexer wants it: without a byte order mark, and with "\n" at the end of each line.
[[nodiscard]] Ref<Source> make_source(std::string file_name, std::string text);

/// `line` is counted from 1. One past the last gives the end of the text.
[[nodiscard]] uint32_t offset_of_line(const Source& source, int line);

struct Token {
  enum class Kind : uint8_t { name, number, text, symbol, line_end };

  Kind kind = Kind::line_end;
  std::string_view text{};
  uint32_t begin = 0;
  uint32_t end = 0;
  int next_indent = 0;  ///< For the end of a line: the column at which the next one starts, or -1 if none follows.
};

/// Splits Python text into tokens, on demand, so that one function can be read from the middle of a file.
class Lexer {
 public:
  /// `offset` is the start of a line. The first token is the end of the line before it.
  Lexer(Ref<Source> source, uint32_t offset);

  Token next();

 private:
  struct Indentation {
    int column = 0;
    int characters = 0;
  };

  [[nodiscard]] char peek(uint32_t ahead = 0) const;
  [[noreturn]] void fail(uint32_t at, std::string cause) const;
  [[nodiscard]] Token token(Token::Kind kind, uint32_t begin) const;
  void skip_comment();
  void skip_blanks();
  Token line_end();
  void check_tabs(Indentation indentation);
  Token number();
  Token quoted(uint32_t begin);
  Token symbol();

  Ref<Source> source_;
  std::string_view text_;
  uint32_t at_;
  bool started_ = false;
  std::vector<uint32_t> open_brackets_;
  std::vector<Indentation> open_indentations_;
};

/// A remark on a character in `line` that a word processor or a web page puts in the place of Python's, or nothing.
[[nodiscard]] std::string remark_on_look_alike(std::string_view line);

/// The value of a quoted token, with its escapes undone.
[[nodiscard]] std::string decode_text(const Span& token);

}  // namespace stratir::script
