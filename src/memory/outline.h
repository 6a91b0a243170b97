#pragma once
#include <unordered_map>
#include <vector>

#include "ir/stmt.h"

namespace stratir::memory {

/// Stands for no step, and for no entry of an outline.
inline constexpr int none = -1;

/// A tree without blocks, laid out in program order, with every use of memory in it. All the planner's analyses read
/// this. Each statement but a sequence is one step, and comes before the statements inside it.
class Outline {
 public:
  struct Statement {
    ir::Stmt stmt;
    int parent;
    int last;        ///< The last step inside it, or its own.
    int else_step;   ///< Where the `else` of a branch starts. Otherwise `last + 1`.
    int loop;        ///< The innermost loop around it that goes round. Threads do not.
    int loop_depth;  ///< How many such loops are around it.
    int guard;       ///< The innermost condition that it runs under.
  };
  struct Guard {
    ir::Expr condition;
    int step;  ///< Where it is evaluated.
    int outer;
  };
  /// `mention` takes an address and does nothing with it yet. `unknown` may read and write.
  enum class Mode : uint8_t { read, write, atomic, unknown, mention };
  struct Use {
    Mode mode;
    int storage;
    int step;
    int guard;
    const ir::Buffer* buffer;  ///< Null for a bare pointer.
    const ir::Exprs* indices;  ///< Null where any byte of the storage may be touched.
    const Span* span;

    [[nodiscard]] bool may_write() const { return mode != Mode::read && mode != Mode::mention; }
  };
  /// The memory at one pointer.
  struct Storage {
    ir::Var data;
    ir::Scope scope;
    int step = none;  ///< Its `Allocate`, if that is in the tree.
    ir::Buffer buffer{};
    std::vector<int> uses{};
    std::vector<int> views{};  ///< The steps that declare them.
    bool is_written = false;
    bool escapes = false;  ///< Some use has no indices.
  };

  /// Where the asynchronous copy that is the use may take effect.
  struct Landing {
    int use;
    int step;
  };

  explicit Outline(ir::Stmt root);

  [[nodiscard]] const ir::Stmt& root() const { return root_; }
  [[nodiscard]] const Statement& operator[](int step) const { return statements_[step]; }
  [[nodiscard]] int steps() const { return static_cast<int>(statements_.size()); }
  [[nodiscard]] const std::vector<Guard>& guards() const { return guards_; }
  [[nodiscard]] const std::vector<Use>& uses() const { return uses_; }
  [[nodiscard]] const std::vector<Storage>& storages() const { return storages_; }
  /// In the order of their steps.
  [[nodiscard]] const std::vector<Landing>& landings() const { return landings_; }

  /// `none` for a pointer that is derived from others, or that is never used.
  [[nodiscard]] int storage_of(const ir::Var& data) const;
  /// The loop or the binding that defines it, or `none`.
  [[nodiscard]] int definition_of(const ir::Var& var) const;
  /// Whether `step` is `outer` or lies inside it. Everything lies inside `none`.
  [[nodiscard]] bool is_within(int step, int outer) const {
    return outer == none || (outer <= step && step <= statements_[outer].last);
  }
  /// The innermost loop on each of whose trips the step's own expressions are evaluated. For `while` that is itself.
  [[nodiscard]] int loop_of(int step) const;
  /// The loop that a `break` or a `continue` belongs to.
  [[nodiscard]] int target_of_jump(int step) const;
  /// `index` with the bindings that read no memory replaced by their values, as far as it stays small.
  [[nodiscard]] ir::Expr expand(const ir::Expr& index) const;

 private:
  class Builder;

  ir::Stmt root_;
  std::vector<Statement> statements_;
  std::vector<Guard> guards_;
  std::vector<Use> uses_;
  std::vector<Storage> storages_;
  std::vector<Landing> landings_;
  std::unordered_map<ir::Var, int> storage_of_;
  std::unordered_map<ir::Var, int> definitions_;
};

/// Whether the value can be worked out before the outline's tree runs.
[[nodiscard]] bool is_given(const Outline& outline, const ir::Expr& value);
/// Whether all uses of the storage are plain loads and stores of its own element type.
[[nodiscard]] bool has_one_type(const Outline& outline, const Outline::Storage& storage);

/// Whether it is a `while`, or a `for` that is not an axis of the hardware.
[[nodiscard]] bool goes_round(const ir::Stmt& stmt);

}  // namespace stratir::memory
