#pragma once
#include <span>
#include <string>
#include <vector>

#include "ir/expr.h"
#include "support/value.h"

namespace stratir::ir {

enum class StmtKind : uint8_t {
  sequence,
  store,
  let,
  allocate,
  view,
  branch,
  loop,
  while_loop,
  jump,
  return_value,
  evaluate,
  assertion,
  attribute,
  block,
  barrier,
  allreduce,
};

struct StmtNode : RefCounted {
  StmtKind kind{};
  Span span;
};

template <class Fields>
struct StmtNodeOf final : StmtNode {
  explicit StmtNodeOf(Fields given) : fields(std::move(given)) {}
  Fields fields;
};

template <class Fields>
concept StmtFields = std::is_same_v<decltype(Fields::kind), const StmtKind>;

/// An immutable statement, or null. It is read and made as an `Expr` is:
///
///     For changed = *stmt.as<For>();
///     changed.body = body;
///     return Stmt(std::move(changed), stmt.span());
class Stmt {
 public:
  Stmt() = default;
  template <StmtFields Fields>
  explicit Stmt(Fields fields, Span span = {});

  explicit operator bool() const { return static_cast<bool>(node_); }
  [[nodiscard]] StmtKind kind() const { return node_->kind; }
  [[nodiscard]] const Span& span() const { return node_->span; }
  [[nodiscard]] const StmtNode* node() const { return node_.get(); }
  [[nodiscard]] bool same_as(const Stmt& other) const { return node() == other.node(); }

  template <StmtFields Fields>
  [[nodiscard]] const Fields* as() const {
    return node_ && node_->kind == Fields::kind ? &get<Fields>() : nullptr;
  }
  template <StmtFields Fields>
  [[nodiscard]] const Fields& get() const {
    return static_cast<const StmtNodeOf<Fields>&>(*node_).fields;
  }

 private:
  Ref<StmtNode> node_;
};

using Stmts = std::vector<Stmt>;

/// Made by `sequence` alone, so it never holds another sequence, nor exactly one statement.
/// What a `Let`, an `Allocate` or a `View` defines lasts for the rest of its sequence.
struct Sequence {
  static constexpr StmtKind kind = StmtKind::sequence;
  Stmts items;
};

/// Joins statements into one flat list, and leaves out null ones.
[[nodiscard]] Stmt sequence(Stmts items);
/// The statement that does nothing: an empty sequence.
[[nodiscard]] Stmt nothing();
[[nodiscard]] bool is_nothing(const Stmt& stmt);
/// The items of a sequence, or the statement alone, or none for null. It points into `stmt`.
[[nodiscard]] std::span<const Stmt> items_of(const Stmt& stmt);
std::span<const Stmt> items_of(Stmt&&) = delete;

/// The value has the type that a `Load` of the same place has.
struct Store {
  static constexpr StmtKind kind = StmtKind::store;
  Buffer buffer;
  Exprs indices;
  Expr value;
  Expr predicate{};  ///< Null, or a bool for each lane.
};

/// An immutable binding. A mutable scalar is a local buffer of shape (1,).
struct Let {
  static constexpr StmtKind kind = StmtKind::let;
  Var var;
  Expr value;
};

/// New memory, where it stands. It defines the buffer and its `data`.
struct Allocate {
  static constexpr StmtKind kind = StmtKind::allocate;
  Buffer buffer;
  Dict annotations{};
};

/// Declares a buffer over a pointer that exists: `T.decl_buffer(..., data=...)`.
struct View {
  static constexpr StmtKind kind = StmtKind::view;
  Buffer buffer;
};

/// Whether it is one of the three above, whose name lasts for the rest of its sequence.
[[nodiscard]] inline bool is_declaration(const Stmt& stmt) {
  return stmt.as<Let>() || stmt.as<Allocate>() || stmt.as<View>();
}

struct If {
  static constexpr StmtKind kind = StmtKind::branch;
  Expr condition;
  Stmt then_body;
  Stmt else_body{};  ///< May be null.
};

enum class LoopKind : uint8_t { serial, parallel, vectorized, unrolled, thread };

/// Counts up by one. The bounds have the variable's type, and are evaluated once.
/// `T.thread_binding` and `T.launch_thread` both give a loop of the kind `thread`.
struct For {
  static constexpr StmtKind kind = StmtKind::loop;
  Var var;
  Expr min;
  Expr extent;
  Stmt body;
  LoopKind loop_kind = LoopKind::serial;
  ThreadAxis axis = ThreadAxis::block_x;  ///< Counts for thread loops only.
  Dict annotations{};
};

/// Whether each trip ends before the next begins.
[[nodiscard]] inline bool runs_in_order(const For& loop) {
  return loop.loop_kind == LoopKind::serial || loop.loop_kind == LoopKind::unrolled;
}

struct While {
  static constexpr StmtKind kind = StmtKind::while_loop;
  Expr condition;
  Stmt body;
};

/// `break` or `continue`, of the nearest loop.
struct Jump {
  static constexpr StmtKind kind = StmtKind::jump;
  bool leaves_loop;
};

/// Ends the function, or in a kernel the thread.
struct Return {
  static constexpr StmtKind kind = StmtKind::return_value;
  Expr value{};  ///< May be null.
};

struct Evaluate {
  static constexpr StmtKind kind = StmtKind::evaluate;
  Expr value;
};

struct Assert {
  static constexpr StmtKind kind = StmtKind::assertion;
  Expr condition;
  std::string message;
};

/// `T.attr(node, key, value)`. The node is `subject` if that is not null, or else `buffer`, or else `constant`.
struct Attribute {
  static constexpr StmtKind kind = StmtKind::attribute;
  std::string key;
  Expr value;
  Stmt body;
  Expr subject{};
  Buffer buffer{};
  Value constant{};
};

enum class AxisKind : uint8_t { spatial, reduce, scan, opaque };

struct BlockAxis {
  Var var;
  AxisKind axis_kind;
  Range domain;
  Expr value;  ///< Over the loops around the block.
};

/// A view of a region. It defines the buffer's `data`, and any new variables in its shape, strides and offset.
struct Match {
  Buffer buffer;
  Region source;
};

struct Block {
  static constexpr StmtKind kind = StmtKind::block;
  std::string name;
  std::vector<BlockAxis> axes{};
  Expr predicate{};  ///< Null, or over the loops around the block.
  std::vector<Region> reads{};
  std::vector<Region> writes{};
  std::vector<Buffer> buffers{};  ///< The compiler places and shrinks these.
  std::vector<Match> matches{};
  Stmt init{};  ///< May be null.
  Stmt body{};
  Dict annotations{};
};

/// All threads of a block meet, or of a warp for `Scope::warp`. It orders their accesses to `scope`.
/// A barrier of `Scope::global` orders a block's accesses to shared memory as well.
struct Barrier {
  static constexpr StmtKind kind = StmtKind::barrier;
  Scope scope = Scope::shared;
  std::string reason{};  ///< Why the compiler put it here. Empty for the author's own. Like a span, it is not compared.
  Span earlier{};        ///< The two accesses that the reason speaks of.
  Span later{};
};

/// Combines two tuples into one: `results` is written over `lhs` and `rhs`.
struct Reducer {
  std::vector<Var> lhs;
  std::vector<Var> rhs;
  Exprs results;
  Exprs identity;
};

/// Reduces `values` across the threads that differ in `threads` alone. Each of them receives the result.
struct Allreduce {
  static constexpr StmtKind kind = StmtKind::allreduce;
  Reducer reducer;
  Exprs values;
  Expr condition;      ///< A thread where this is false gives the identity, and its values are not evaluated.
  Exprs destinations;  ///< An `Address` for each value.
  Exprs threads;       ///< Variables of thread loops.
};

}  // namespace stratir::ir
