#pragma once
#include "script/syntax/lexer.h"
#include "script/syntax/tree.h"

namespace stratir::script {

/// The recursive descent behind `syntax/tree.h`.
class Reader {
 public:
  Reader(const Ref<Source>& source, uint32_t offset);

  Node whole_file();
  Node one_statement();
  Node whole_expression();

 private:
  using Kind = Node::Kind;

  /// Counts levels of nesting, until it goes out of scope.
  class Nesting {
   public:
    explicit Nesting(Reader& reader) : reader_(reader), before_(reader.depth_) { deepen(); }
    Nesting(const Nesting&) = delete;
    ~Nesting() { reader_.depth_ = before_; }
    void deepen();

   private:
    Reader& reader_;
    int before_;
  };

  void advance();
  [[nodiscard]] bool at(std::string_view text) const { return token_.text == text; }
  [[nodiscard]] bool at_line_end() const { return token_.kind == Token::Kind::line_end; }
  bool accept(std::string_view text);
  void expect(std::string_view text);
  [[noreturn]] void fail(std::string cause) const;
  [[noreturn]] void fail_expecting(std::string_view wanted) const;
  /// A node from `begin` to the last token that was taken.
  template <class... Children>
  Node make(Kind kind, uint32_t begin, Children... children) const {
    Node node{kind, {}, begin, taken_end_};
    node.children.reserve(sizeof...(children));
    (node.children.push_back(std::move(children)), ...);
    return node;
  }
  Node take(Kind kind);
  Node finished(Node node) const;

  [[nodiscard]] bool at_expression() const;
  [[nodiscard]] std::optional<Operator> binary_operator() const;
  Node name();
  /// Items with commas between them make a tuple.
  Node tuple_of(Node (Reader::*item)());
  Node expressions() { return tuple_of(&Reader::starred); }
  Node targets() { return tuple_of(&Reader::target); }
  Node starred();
  Node target();
  Node expression();
  Node lambda();
  Node binary(int precedence);
  Node unary(int precedence);
  Node postfix();
  Node atom();
  Node texts();
  Node bracketed(Kind kind, std::string_view closer);
  Node braces();
  Node comprehension(Node item);
  Node argument();
  Node index();
  Node parameters(std::string_view closer);

  void statements(int indent, Node& block);
  void statement(int indent, Node& block);
  void simple_statements(Node& block);
  void simple_statement(Node& block);
  Node assignment();
  void imports(Node& block);
  Node dotted_name();
  Node suite(int indent);
  bool continues_with(int indent, std::string_view word);
  Node branch(int indent);
  Node loop(int indent);
  Node with(int indent, bool bracketed);
  Node definition(int indent);
  Node skipped(int indent);

  Ref<Source> source_;
  Lexer lexer_;
  Token token_;
  uint32_t taken_end_ = 0;
  int depth_ = 0;
};

}  // namespace stratir::script
