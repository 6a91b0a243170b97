#pragma once
#include <unordered_set>

#include "ir/stmt.h"

namespace stratir::lower {

/// What differs between the threads of one axis, within a statement in which `thread` is their variable.
/// The loops of the axis are still there, and say which statements stand inside it.
class ThreadDependence {
 public:
  ThreadDependence(const ir::Stmt& root, const ir::Var& thread, std::unordered_set<ir::Var> loops);

  [[nodiscard]] bool is_axis_loop(const ir::Stmt& stmt) const;
  /// A binding, or the `data` of a buffer of which each thread needs its own copy.
  [[nodiscard]] bool varies(const ir::Var& var) const { return varying_.contains(var); }
  [[nodiscard]] bool varies(const ir::Expr& expr) const;
  /// Whether it must run once for each thread.
  [[nodiscard]] bool varies(const ir::Stmt& stmt) const { return varying_stmts_.contains(stmt.node()); }
  /// Whether a loop's trips are not the same in all the threads.
  [[nodiscard]] bool diverges(const ir::Stmt& loop) const { return divergent_loops_.contains(loop.node()); }
  /// Whether the memory has views, or its pointer is passed on.
  [[nodiscard]] bool escapes(const ir::Var& data) const { return escaping_.contains(data); }
  /// Whether `stmt` has a barrier, or writes memory that the threads have in common and touches it again.
  [[nodiscard]] bool may_communicate(const ir::Stmt& stmt) const { return meets(stmt, false); }
  /// Whether it has a barrier, or writes shared memory and touches it at another index. One thread then cannot run
  /// all of it before the next starts.
  [[nodiscard]] bool communicates(const ir::Stmt& stmt) const { return meets(stmt, true); }

 private:
  struct Context {
    bool is_inside = false;  ///< In a loop of the axis.
    bool is_chosen = false;  ///< Under a condition that varies.
    const void* loop = nullptr;
  };
  void find_private_buffers(const ir::Stmt& stmt, bool is_inside);
  bool spread(const ir::Stmt& stmt, Context context);
  [[nodiscard]] bool meets(const ir::Stmt& stmt, bool only_exchanges) const;
  void mark_written(const ir::Expr& expr);

  std::unordered_set<ir::Var> loops_;
  std::unordered_set<ir::Var> private_;  ///< Buffers that each thread may have a copy of.
  std::unordered_set<ir::Var> inner_;    ///< Those of them that are declared inside the axis.
  std::unordered_set<ir::Var> escaping_;
  std::unordered_set<ir::Var> varying_;
  std::unordered_set<ir::Buffer> varying_views_;
  std::unordered_set<const void*> varying_stmts_;
  std::unordered_set<const void*> divergent_loops_;
};

}  // namespace stratir::lower
