#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/fwd.h"
#include "ir/hierarchy.h"
#include "ir/operators.h"
#include "support/dtype.h"
#include "support/span.h"

namespace stratir::ir {

enum class ExprKind : uint8_t {
  int_literal,
  float_literal,
  string_literal,
  variable,
  cast,
  logical_not,
  binary,
  select,
  load,
  address,
  ramp,
  broadcast,
  shuffle,
  call,
};

/// What is known of a whole tree without walking it.
struct ExprNode : RefCounted {
  ExprKind kind{};
  bool reads_memory = false;
  bool has_effect = false;
  DType dtype;
  uint32_t depth = 1;
  uint64_t hash = 0;
  Span span;
};

template <class Fields>
struct ExprNodeOf final : ExprNode {
  explicit ExprNodeOf(Fields given) : fields(std::move(given)) {}
  Fields fields;
};

template <class Fields>
concept ExprFields = std::is_same_v<decltype(Fields::kind), const ExprKind>;

/// An immutable expression, or null. To change one, copy its fields and make another:
///
///     if (const auto* load = expr.as<Load>()) return Expr(Load{other, load->indices}, expr.span());
///
/// The operands' types must already fit. `ir/build.h` promotes and folds as a script does.
class Expr {
 public:
  Expr() = default;
  template <ExprFields Fields>
  explicit Expr(Fields fields, Span span = {});

  explicit operator bool() const { return static_cast<bool>(node_); }
  [[nodiscard]] ExprKind kind() const { return node_->kind; }
  [[nodiscard]] DType dtype() const { return node_->dtype; }
  [[nodiscard]] const Span& span() const { return node_->span; }
  /// Whether there is a load or a call with effects in it, so that its value depends on where it stands.
  [[nodiscard]] bool reads_memory() const { return node_->reads_memory; }
  [[nodiscard]] bool has_effect() const { return node_->has_effect; }
  /// Agrees with `ir::equal`. It differs from run to run, so no order may depend on it.
  [[nodiscard]] uint64_t hash() const { return node_->hash; }
  [[nodiscard]] const ExprNode* node() const { return node_.get(); }
  [[nodiscard]] bool same_as(const Expr& other) const { return node() == other.node(); }

  /// The fields if the expression is of that kind, or else null.
  template <ExprFields Fields>
  [[nodiscard]] const Fields* as() const {
    return node_ && node_->kind == Fields::kind ? &get<Fields>() : nullptr;
  }
  /// The fields, where the kind is known.
  template <ExprFields Fields>
  [[nodiscard]] const Fields& get() const {
    return static_cast<const ExprNodeOf<Fields>&>(*node_).fields;
  }
  /// The variable that this is, or a null one.
  [[nodiscard]] Var as_var() const;

 private:
  Ref<ExprNode> node_;
};

using Exprs = std::vector<Expr>;

struct Variable {
  static constexpr ExprKind kind = ExprKind::variable;
  std::string name;
  DType dtype;
  DType pointee{};              ///< For a handle, what it points to. Void if it is untyped.
  Scope scope = Scope::global;  ///< For a handle.
};

/// A variable is its node: two of one name are two variables. Each is defined once in a function.
class Var : public Expr {
 public:
  Var() = default;
  explicit Var(std::string name, DType dtype = dtypes::i32, Span span = {});
  explicit Var(Variable fields, Span span = {});

  const Variable* operator->() const { return &get<Variable>(); }
  bool operator==(const Var& other) const { return same_as(other); }
};

struct BufferFields {
  std::string name;
  DType dtype;
  Exprs shape;
  Scope scope = Scope::global;
  Var data{};             ///< Buffers with one `data` share memory. Left null, it becomes a new pointer.
  Exprs strides{};        ///< In elements. Empty for dense rows.
  Expr elem_offset{};     ///< From `data`, in elements of `dtype`. Left null, it becomes zero.
  int alignment = 0;      ///< Bytes that `data` is known to be aligned to, or 0 if nothing was said.
  int offset_factor = 0;  ///< What `elem_offset` is a multiple of, or 0 if nothing was said.
  Span span{};
  Ref<RefCounted> producer{};  ///< Set only where the buffer stands for a tensor of a tensor expression.
};

/// A shaped view of memory, or null. Like a variable it is its node, and is declared once.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(BufferFields fields);

  explicit operator bool() const { return static_cast<bool>(node_); }
  const BufferFields* operator->() const { return &node_->fields; }
  const BufferFields& operator*() const { return node_->fields; }
  bool operator==(const Buffer& other) const { return node() == other.node(); }
  [[nodiscard]] const void* node() const { return node_.get(); }

  /// Another shape over the same `data`, with dense rows.
  [[nodiscard]] Buffer with_shape(Exprs shape) const;
  /// A buffer like this one, with memory of its own.
  [[nodiscard]] Buffer with_new_data(Scope scope) const;

 private:
  struct Node final : RefCounted {
    explicit Node(BufferFields given) : fields(std::move(given)) {}
    BufferFields fields;
  };
  Ref<Node> node_;
};

/// An integer or a bool. A uint64 is held by its bits.
struct IntLiteral {
  static constexpr ExprKind kind = ExprKind::int_literal;
  DType dtype;
  int64_t value;
};

/// The value as it was written. `round_to` gives what the type holds of it.
struct FloatLiteral {
  static constexpr ExprKind kind = ExprKind::float_literal;
  DType dtype;
  double value;
};

struct StringLiteral {
  static constexpr ExprKind kind = ExprKind::string_literal;
  std::string value;
};

struct Cast {
  static constexpr ExprKind kind = ExprKind::cast;
  DType dtype;
  Expr value;
};

struct Not {
  static constexpr ExprKind kind = ExprKind::logical_not;
  Expr value;
};

/// Both sides have one type.
struct Binary {
  static constexpr ExprKind kind = ExprKind::binary;
  BinaryOp op;
  Expr a;
  Expr b;
};

/// The condition is a scalar, or has the lanes of the two values.
struct Select {
  static constexpr ExprKind kind = ExprKind::select;
  Expr condition;
  Expr if_true;
  Expr if_false;
  bool lazy = false;  ///< `if_then_else`: only the chosen side is evaluated, lane by lane.
};

/// Only the last index may be a vector.
struct Load {
  static constexpr ExprKind kind = ExprKind::load;
  Buffer buffer;
  Exprs indices;
  Expr predicate{};  ///< Null, or a bool for each lane. The other lanes touch no memory, and give zero.
};

/// A pointer to an element. Whoever receives it may read and write the buffer.
struct Address {
  static constexpr ExprKind kind = ExprKind::address;
  Buffer buffer;
  Exprs indices;
};

struct Ramp {
  static constexpr ExprKind kind = ExprKind::ramp;
  Expr base;
  Expr stride;
  int lanes;
};

/// A scalar in every lane.
struct Broadcast {
  static constexpr ExprKind kind = ExprKind::broadcast;
  Expr value;
  int lanes;
};

/// Picks lanes from the concatenation of vectors and scalars.
struct Shuffle {
  static constexpr ExprKind kind = ExprKind::shuffle;
  Exprs vectors;
  std::vector<int> indices;
};

struct Call {
  static constexpr ExprKind kind = ExprKind::call;
  DType dtype;
  Intrinsic intrinsic;
  Exprs args;
  std::string name{};
};

/// `extent` values from `min` on.
struct Range {
  Expr min;
  Expr extent;
};

struct Region {
  Buffer buffer;
  std::vector<Range> ranges;
};

/// Deeper expressions are refused, so that no walk can exhaust the stack.
inline constexpr uint32_t max_expression_depth = 2000;

[[nodiscard]] bool is_call_of(const Expr& expr, Intrinsic intrinsic);

/// The same tree over the very same variables and buffers. Spans do not count. Null equals null.
[[nodiscard]] bool equal(const Expr& a, const Expr& b);
[[nodiscard]] bool equal(const Exprs& a, const Exprs& b);

/// For containers that are keyed by the structure of expressions.
struct ExprHash {
  size_t operator()(const Expr& expr) const { return expr.hash(); }
};
struct ExprEqual {
  bool operator()(const Expr& a, const Expr& b) const { return equal(a, b); }
};

}  // namespace stratir::ir

template <>
struct std::hash<stratir::ir::Var> {
  size_t operator()(const stratir::ir::Var& var) const noexcept { return std::hash<const void*>()(var.node()); }
};
template <>
struct std::hash<stratir::ir::Buffer> {
  size_t operator()(const stratir::ir::Buffer& buffer) const noexcept {
    return std::hash<const void*>()(buffer.node());
  }
};
