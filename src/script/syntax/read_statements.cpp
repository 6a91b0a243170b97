#include <algorithm>

#include "script/syntax/reader.h"
#include "support/error.h"

namespace stratir::script {

Node Reader::whole_file() {
  Node block{Kind::block};
  if (token_.next_indent >= 0) statements(token_.next_indent, block);
  if (token_.next_indent >= 0) {
    advance();
    fail("this line is indented less than the first one");
  }
  return block;
}

Node Reader::one_statement() {
  Node block{Kind::block};
  if (token_.next_indent >= 0) statement(token_.next_indent, block);
  return block.children.empty() ? Node() : std::move(block.children[0]);
}

void Reader::statements(int indent, Node& block) {
  while (token_.next_indent == indent) statement(indent, block);
  if (token_.next_indent > indent) {
    advance();
    fail("the indentation of this line matches that of no line above it");
  }
}

/// Starts at the end of the line before, and stops at the end of the statement's last line.
void Reader::statement(int indent, Node& block) {
  advance();
  if (at("if")) {
    block.children.push_back(branch(indent));
  } else if (at("for") || at("while")) {
    block.children.push_back(loop(indent));
  } else if (accept("with")) {
    block.children.push_back(with(indent, false));
  } else if (at("def") || at("class") || at("@")) {
    block.children.push_back(definition(indent));
  } else if (at("try") || at("except") || at("finally") || at("else") || at("async") || at("raise") || at("del") ||
             at("yield") || at("global")) {
    block.children.push_back(skipped(indent));
  } else {
    simple_statements(block);
  }
}

Node Reader::skipped(int indent) {
  Node word = take(Kind::other);
  while (!at_line_end() || token_.next_indent > indent) advance();
  return word;
}

void Reader::simple_statements(Node& block) {
  do {
    simple_statement(block);
  } while (accept(";") && !at_line_end());
  if (!at_line_end()) fail_expecting("the end of the line");
}

void Reader::simple_statement(Node& block) {
  const uint32_t begin = token_.begin;
  if (accept("pass")) return;
  if (at("import") || at("from")) return imports(block);
  if (at("break") || at("continue")) {
    block.children.push_back(take(Kind::jump));
  } else if (at("raise") || at("nonlocal")) {
    block.children.push_back(take(Kind::other));
    while (!at_line_end()) advance();
  } else if (accept("return")) {
    block.children.push_back(make(Kind::returns, begin, at_expression() ? expressions() : Node()));
  } else if (accept("assert")) {
    Node condition = expression();
    block.children.push_back(make(Kind::assertion, begin, std::move(condition), accept(",") ? expression() : Node()));
  } else {
    block.children.push_back(assignment());
  }
}

/// Or an expression alone.
Node Reader::assignment() {
  const uint32_t begin = token_.begin;
  Node first = expressions();
  if (accept(":")) {
    Node annotation = expression();
    return make(Kind::annotated, begin, std::move(first), std::move(annotation), accept("=") ? expressions() : Node());
  }
  if (at("=")) {
    Node assign = make(Kind::assign, begin, std::move(first));
    while (accept("=")) assign.children.push_back(expressions());
    return finished(std::move(assign));
  }
  if (token_.kind != Token::Kind::symbol || !token_.text.ends_with('=')) return first;
  token_.text.remove_suffix(1);
  const std::optional<Operator> op = binary_operator();
  if (!op) fail("invalid syntax");
  advance();
  Node value = expressions();
  value.op = *op;
  return make(Kind::augmented, begin, std::move(first), std::move(value));
}

Node Reader::dotted_name() {
  const uint32_t begin = token_.begin;
  while (accept(".") || accept("...")) continue;
  if (!at("import")) name();
  while (accept(".")) name();
  return make(Kind::name, begin);
}

void Reader::imports(Node& block) {
  const uint32_t begin = token_.begin;
  const Node module = accept("from") ? dotted_name() : Node();
  expect("import");
  const bool bracketed = accept("(");
  do {
    if (bracketed && at(")")) break;
    Node imported = module && at("*") ? take(Kind::name) : dotted_name();
    Node alias = accept("as") ? name() : Node();
    block.children.push_back(module ? make(Kind::import, begin, module, std::move(imported), std::move(alias))
                                    : make(Kind::import, begin, std::move(imported), Node(), std::move(alias)));
  } while (accept(","));
  if (bracketed) expect(")");
}

/// The colon and the body after it.
Node Reader::suite(int indent) {
  const Nesting nesting(*this);
  expect(":");
  Node block = make(Kind::block, taken_end_);
  if (!at_line_end()) {
    simple_statements(block);
  } else if (token_.next_indent > indent) {
    statements(token_.next_indent, block);
  } else {
    fail("an indented block must follow this line");
  }
  return block;
}

/// Whether the next line goes on with this statement, as `else` does. If so, it stops at that word.
bool Reader::continues_with(int indent, std::string_view word) {
  if (token_.next_indent != indent || Lexer(lexer_).next().text != word) return false;
  advance();
  return true;
}

Node Reader::branch(int indent) {
  const uint32_t begin = take(Kind::branch).begin;
  Node result = make(Kind::branch, begin, expression());
  result.children.push_back(suite(indent));
  Node otherwise;
  if (continues_with(indent, "elif")) {
    const Nesting nesting(*this);
    const uint32_t word = token_.begin;
    otherwise = make(Kind::block, word, branch(indent));
  } else if (continues_with(indent, "else")) {
    advance();
    otherwise = suite(indent);
  }
  result.children.push_back(std::move(otherwise));
  return result;
}

Node Reader::loop(int indent) {
  Node result = take(at("for") ? Kind::for_loop : Kind::while_loop);
  if (result.kind == Kind::for_loop) {
    result.children.push_back(targets());
    expect("in");
  }
  result.children.push_back(expressions());
  result.end = taken_end_;
  result.children.push_back(suite(indent));
  return result;
}

/// One context, with those after it as its body.
Node Reader::with(int indent, bool bracketed) {
  const Nesting nesting(*this);
  bracketed = bracketed || accept("(");
  const uint32_t begin = token_.begin;
  Node context = expression();
  Node alias = accept("as") ? target() : Node();
  Node result = make(Kind::with, begin, std::move(context), std::move(alias));
  if (accept(",") && !at(")")) {
    result.children.push_back(make(Kind::block, begin, with(indent, bracketed)));
    return result;
  }
  if (bracketed) expect(")");
  result.children.push_back(suite(indent));
  return result;
}

Node Reader::definition(int indent) {
  Node decorators = make(Kind::list, token_.begin);
  while (accept("@")) {
    decorators.children.push_back(expression());
    if (!at_line_end() || token_.next_indent != indent) fail_expecting("a function or a class under this decorator");
    advance();
  }
  decorators.end = std::max(decorators.begin, taken_end_);
  const uint32_t begin = token_.begin;
  const bool is_class = accept("class");
  if (!is_class) expect("def");
  Node result = make(is_class ? Kind::class_def : Kind::def, begin, name(), std::move(decorators));
  if (!is_class) {
    result.children.push_back(accept("[") ? parameters("]") : Node());
    expect("(");
    result.children.push_back(parameters(")"));
    result.children.push_back(accept("->") ? expression() : Node());
  } else if (accept("(")) {
    while (!accept(")")) {
      argument();
      accept(",");
    }
  }
  result.children.push_back(suite(indent));
  return result;
}

Ref<Tree> read_file(const Ref<Source>& source) { return Ref<Tree>(new Tree(source, Reader(source, 0).whole_file())); }

Ref<Tree> read_statement(const Ref<Source>& source, int line) {
  return Ref<Tree>(new Tree(source, Reader(source, offset_of_line(*source, line)).one_statement()));
}

Ref<Tree> read_quoted(std::string text, const Span& place) {
  const Ref<Source> source = make_source("<quoted>", std::move(text));
  try {
    return Ref<Tree>(new Tree(source, Reader(source, 0).whole_expression()));
  } catch (const Error& error) {
    throw Error(place, cat(quote(source->text()), " cannot be read as an expression: ", error.cause()));
  }
}

}  // namespace stratir::script
