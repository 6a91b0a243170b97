#pragma once
#include <optional>
#include <string_view>
#include <vector>

#include "support/span.h"

namespace stratir::script {

enum class Operator : uint8_t {
  logical_or,
  logical_and,
  logical_not,
  eq,
  ne,
  lt,
  le,
  gt,
  ge,
  is,
  is_not,
  in,
  not_in,
  bit_or,
  bit_xor,
  bit_and,
  shift_left,
  shift_right,
  add,
  sub,
  mul,
  div,
  floor_div,
  mod,
  matmul,
  plus,
  minus,
  invert,
  pow,
};

[[nodiscard]] std::string_view symbol_of(Operator op);

/// A piece of Python syntax. Beside each kind stand its children.
struct Node {
  enum class Kind : uint8_t {
    absent,
    name,
    constant,  ///< True, False, None or "..."
    number,
    text,            ///< one `text` without children for each quoted part
    host_only,       ///< An expression that only Python evaluates, such as an f-string or a set.
    attribute,       ///< object, name
    subscript,       ///< object, index
    slice,           ///< start, stop, step
    call,            ///< callee, arguments...
    keyword,         ///< name, value
    starred,         ///< value
    double_starred,  ///< value
    tuple,           ///< items...
    list,            ///< items...
    dict,            ///< a `tuple` of a key and a value, or a `double_starred`, for each entry
    unary,           ///< operand
    chain,           ///< operands..., joined from the left
    comparison,      ///< operands...
    conditional,     ///< value if true, condition, value if false
    lambda,          ///< as `def`
    comprehension,   ///< item, then for each clause a `for_loop` of a target and an iterable, or a condition

    block,       ///< statements...
    assign,      ///< targets..., value
    augmented,   ///< target, value
    annotated,   ///< target, annotation, value
    for_loop,    ///< target, iterable, body
    while_loop,  ///< condition, body
    branch,      ///< condition, body, else
    with,        ///< context, target, body
    assertion,   ///< condition, message
    returns,     ///< value
    jump,        ///< break or continue
    def,         ///< see `Def`
    parameter,   ///< name, `starred` name or `double_starred` name; annotation; default
    class_def,   ///< name, decorators, body
    import,      ///< module, member, alias
    other,       ///< A statement that no script can hold, such as `try`.
  };

  Kind kind = Kind::absent;
  Operator op{};  ///< In an operand: the operator before it.
  uint32_t begin = 0;
  uint32_t end = 0;
  std::vector<Node> children{};

  explicit operator bool() const { return kind != Kind::absent; }
  const Node& operator[](size_t index) const { return children[index]; }
};

/// The children of a `def` or a `lambda`.
struct Def {
  explicit Def(const Node& node)
      : name(node[0]), decorators(node[1]), sizes(node[2]), parameters(node[3]), result(node[4]), body(node[5]) {}
  const Node& name;
  const Node& decorators;
  const Node& sizes;  ///< `def main[n, m](...)`
  const Node& parameters;
  const Node& result;
  const Node& body;
};

/// Syntax with the text that it was read from.
struct Tree : RefCounted {
  Tree(Ref<Source> given, Node read) : source(std::move(given)), root(std::move(read)) {}

  [[nodiscard]] std::string_view text(const Node& node) const {
    return std::string_view(source->text()).substr(node.begin, node.end - node.begin);
  }
  [[nodiscard]] Span span(const Node& node) const { return {source, node.begin, node.end}; }

  Ref<Source> source;
  Node root;
};

/// All statements of the text, as a `block`. They may be indented as a whole.
[[nodiscard]] Ref<Tree> read_file(const Ref<Source>& source);
/// The one statement that starts on `line`, which is counted from 1. Nothing after it is looked at.
[[nodiscard]] Ref<Tree> read_statement(const Ref<Source>& source, int line);
/// An expression that stands in quotes at `place`.
[[nodiscard]] Ref<Tree> read_quoted(std::string text, const Span& place);

}  // namespace stratir::script
