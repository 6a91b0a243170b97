#include <algorithm>

#include "script/limits.h"
#include "script/syntax/reader.h"
#include "support/error.h"

namespace stratir::script {
namespace {

struct OperatorInfo {
  std::string_view symbol;
  int precedence;
};

/// In the order of `Operator`.
constexpr OperatorInfo operators[] = {
    {"or", 1}, {"and", 2}, {"not", 3},    {"==", 4}, {"!=", 4},     {"<", 4},  {"<=", 4},  {">", 4},
    {">=", 4}, {"is", 4},  {"is not", 4}, {"in", 4}, {"not in", 4}, {"|", 5},  {"^", 6},   {"&", 7},
    {"<<", 8}, {">>", 8},  {"+", 9},      {"-", 9},  {"*", 10},     {"/", 10}, {"//", 10}, {"%", 10},
    {"@", 10}, {"+", 11},  {"-", 11},     {"~", 11}, {"**", 12},
};

int precedence_of(Operator op) { return operators[static_cast<int>(op)].precedence; }

bool is_keyword(std::string_view word) {
  constexpr std::string_view keywords[] = {
      "and",      "as",     "assert",  "async", "await", "break",  "class", "continue", "def",  "del",   "elif",
      "else",     "except", "finally", "for",   "from",  "global", "if",    "import",   "in",   "is",    "lambda",
      "nonlocal", "not",    "or",      "pass",  "raise", "return", "try",   "while",    "with", "yield",
  };
  return word.size() > 1 && std::binary_search(std::begin(keywords), std::end(keywords), word);
}

Node after(Operator op, Node operand) {
  operand.op = op;
  return operand;
}

}  // namespace

std::string_view symbol_of(Operator op) { return operators[static_cast<int>(op)].symbol; }

Reader::Reader(const Ref<Source>& source, uint32_t offset)
    : source_(source), lexer_(source, offset), token_(lexer_.next()) {}

void Reader::Nesting::deepen() {
  if (++reader_.depth_ > max_nesting)
    reader_.fail(cat("this is nested too deeply: the limit is ", max_nesting, " levels"));
}

void Reader::advance() {
  if (!at_line_end()) taken_end_ = token_.end;
  token_ = lexer_.next();
}

bool Reader::accept(std::string_view text) {
  if (!at(text)) return false;
  advance();
  return true;
}

void Reader::expect(std::string_view text) {
  if (!accept(text)) fail_expecting(cat("'", text, "'"));
}

void Reader::fail(std::string cause) const { throw Error(Span{source_, token_.begin, token_.end}, std::move(cause)); }

void Reader::fail_expecting(std::string_view wanted) const {
  const std::string found = at_line_end() ? "the end of the line" : cat("'", token_.text.substr(0, 40), "'");
  fail(cat("invalid syntax: expected ", wanted, ", and found ", found));
}

Node Reader::take(Kind kind) {
  const uint32_t begin = token_.begin;
  advance();
  return make(kind, begin);
}

Node Reader::finished(Node node) const {
  node.end = taken_end_;
  return node;
}

bool Reader::at_expression() const {
  if (token_.kind == Token::Kind::symbol) {
    return at("(") || at("[") || at("{") || at("-") || at("+") || at("~") || at("*") || at("...");
  }
  return !at_line_end() && (!is_keyword(token_.text) || at("not") || at("lambda"));
}

std::optional<Operator> Reader::binary_operator() const {
  if (at_line_end() || at(",") || at(")") || at("]") || at("~")) return {};
  if (at("not")) return Operator::not_in;
  for (const OperatorInfo& info : operators) {
    if (at(info.symbol)) return static_cast<Operator>(&info - operators);
  }
  return {};
}

Node Reader::name() {
  if (token_.kind != Token::Kind::name || is_keyword(token_.text)) fail_expecting("a name");
  return take(Kind::name);
}

Node Reader::whole_expression() {
  advance();
  Node value = expression();
  if (!at_line_end() || token_.next_indent >= 0) fail_expecting("the end of the expression");
  return value;
}

Node Reader::tuple_of(Node (Reader::*item)()) {
  const uint32_t begin = token_.begin;
  Node first = (this->*item)();
  if (!at(",") && first.kind != Kind::starred) return first;
  Node tuple = make(Kind::tuple, begin, std::move(first));
  while (accept(",") && (at_expression() || (item == &Reader::index && at(":")))) {
    tuple.children.push_back((this->*item)());
  }
  return finished(std::move(tuple));
}

Node Reader::starred() { return at("*") ? target() : expression(); }

Node Reader::target() {
  const uint32_t begin = token_.begin;
  const bool star = accept("*");
  Node value = binary(precedence_of(Operator::bit_or));
  return star ? make(Kind::starred, begin, std::move(value)) : std::move(value);
}

Node Reader::expression() {
  const Nesting nesting(*this);
  if (at("lambda")) return lambda();
  const uint32_t begin = token_.begin;
  Node value = binary(0);
  if (!accept("if")) return value;
  Node condition = binary(0);
  expect("else");
  return make(Kind::conditional, begin, std::move(value), std::move(condition), expression());
}

Node Reader::lambda() {
  Node word = take(Kind::name);
  const uint32_t begin = word.begin;
  Node names = parameters(":");
  return make(Kind::lambda, begin, std::move(word), Node(), Node(), std::move(names), Node(), expression());
}

Node Reader::binary(int precedence) {
  const uint32_t begin = token_.begin;
  Node left = unary(precedence);
  for (auto op = binary_operator(); op && precedence_of(*op) >= precedence;) {
    const Nesting nesting(*this);
    const int level = precedence_of(*op);
    Node chain = make(level == precedence_of(Operator::eq) ? Kind::comparison : Kind::chain, begin, std::move(left));
    for (; op && precedence_of(*op) == level; op = binary_operator()) {
      advance();
      if (op == Operator::not_in) expect("in");
      if (op == Operator::is && accept("not")) op = Operator::is_not;
      chain.children.push_back(after(*op, binary(op == Operator::pow ? level - 1 : level + 1)));
    }
    left = finished(std::move(chain));
  }
  return left;
}

Node Reader::unary(int precedence) {
  for (const Operator op : {Operator::logical_not, Operator::plus, Operator::minus, Operator::invert}) {
    if (!at(symbol_of(op)) || precedence > precedence_of(op)) continue;
    const Nesting nesting(*this);
    const uint32_t begin = token_.begin;
    advance();
    return make(Kind::unary, begin, after(op, binary(precedence_of(op))));
  }
  return postfix();
}

Node Reader::postfix() {
  const uint32_t begin = token_.begin;
  Node value = atom();
  for (int count = 0;; ++count) {
    if (depth_ + count > max_nesting) fail(cat("this is nested too deeply: the limit is ", max_nesting, " levels"));
    if (accept(".")) {
      value = make(Kind::attribute, begin, std::move(value), name());
    } else if (accept("[")) {
      value = make(Kind::subscript, begin, std::move(value), tuple_of(&Reader::index));
      expect("]");
    } else if (accept("(")) {
      value = make(Kind::call, begin, std::move(value));
      while (!at(")")) {
        value.children.push_back(argument());
        if (!accept(",")) break;
      }
      expect(")");
    } else {
      return value;
    }
    value.end = taken_end_;
  }
}

Node Reader::atom() {
  if (token_.kind == Token::Kind::number) return take(Kind::number);
  if (token_.kind == Token::Kind::text) return texts();
  if (at("(")) return bracketed(Kind::tuple, ")");
  if (at("[")) return bracketed(Kind::list, "]");
  if (at("{")) return braces();
  if (at("True") || at("False") || at("None") || at("...")) return take(Kind::constant);
  if (token_.kind != Token::Kind::name || is_keyword(token_.text)) fail_expecting("an expression");
  return take(Kind::name);
}

Node Reader::texts() {
  Node joined = make(Kind::text, token_.begin);
  while (token_.kind == Token::Kind::text) {
    if (token_.text.find_first_of("fFbB") < token_.text.find_first_of("\"'")) joined.kind = Kind::host_only;
    joined.children.push_back(take(Kind::text));
  }
  return finished(std::move(joined));
}

Node Reader::bracketed(Kind kind, std::string_view closer) {
  Node group = take(kind);
  bool has_comma = false;
  while (!at(closer)) {
    group.children.push_back(starred());
    if (!accept(",")) break;
    has_comma = true;
  }
  if (group.children.size() == 1 && !has_comma && (at("for") || kind == Kind::tuple)) {
    Node inner = at("for") ? comprehension(std::move(group.children[0])) : std::move(group.children[0]);
    expect(closer);
    if (inner.children.empty()) return inner;  // The text of a name or a number is its value.
    inner.begin = group.begin;
    return finished(std::move(inner));
  }
  expect(closer);
  return finished(std::move(group));
}

Node Reader::braces() {
  Node dict = take(Kind::dict);
  while (!at("}")) {
    const uint32_t begin = token_.begin;
    const bool spread = accept("**");
    Node key = starred();
    if (spread) {
      dict.children.push_back(make(Kind::double_starred, begin, std::move(key)));
    } else if (accept(":")) {
      dict.children.push_back(make(Kind::tuple, begin, std::move(key), expression()));
    } else {
      dict.kind = Kind::host_only;
    }
    if (at("for")) {
      comprehension(Node());
      dict.kind = Kind::host_only;
    }
    if (!accept(",")) break;
  }
  expect("}");
  return finished(std::move(dict));
}

Node Reader::comprehension(Node item) {
  Nesting nesting(*this);
  const uint32_t begin = item.begin;
  Node result = make(Kind::comprehension, begin, std::move(item));
  while (at("for") || at("if")) {
    nesting.deepen();
    if (accept("if")) {
      result.children.push_back(binary(0));
      continue;
    }
    Node clause = take(Kind::for_loop);
    clause.children.push_back(targets());
    expect("in");
    clause.children.push_back(binary(0));
    result.children.push_back(finished(std::move(clause)));
  }
  return finished(std::move(result));
}

Node Reader::argument() {
  const uint32_t begin = token_.begin;
  if (accept("**")) return make(Kind::double_starred, begin, expression());
  if (accept("*")) return make(Kind::starred, begin, expression());
  Node value = expression();
  if (value.kind == Kind::name && accept("=")) return make(Kind::keyword, begin, std::move(value), expression());
  return at("for") ? comprehension(std::move(value)) : std::move(value);
}

Node Reader::index() {
  const uint32_t begin = token_.begin;
  Node start = at(":") ? Node() : starred();
  if (!accept(":")) return start;
  Node stop = at_expression() ? expression() : Node();
  Node step = accept(":") && at_expression() ? expression() : Node();
  return make(Kind::slice, begin, std::move(start), std::move(stop), std::move(step));
}

Node Reader::parameters(std::string_view closer) {
  Node list = make(Kind::list, token_.begin);
  while (!at(closer)) {
    const uint32_t begin = token_.begin;
    if (!accept("/")) {
      const Kind stars = accept("**") ? Kind::double_starred : accept("*") ? Kind::starred : Kind::name;
      Node word = stars == Kind::starred && at(",") ? Node() : name();
      if (stars != Kind::name) word = make(stars, begin, std::move(word));
      Node annotation = closer != ":" && accept(":") ? expression() : Node();
      Node fallback = accept("=") ? expression() : Node();
      list.children.push_back(
          make(Kind::parameter, begin, std::move(word), std::move(annotation), std::move(fallback)));
    }
    if (!accept(",")) break;
  }
  expect(closer);
  return finished(std::move(list));
}

}  // namespace stratir::script
