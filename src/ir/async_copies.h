#pragma once
#include <optional>

#include "ir/function.h"

/// A copy from global to shared memory may land later than it starts. It is an ordinary store whose value is marked,
/// `S[i] = async_copy(A[j])`, so every pass sees what it touches, and to drop the mark is always right. A thread
/// commits the copies that it has started as a group, and waits until at most some number of its groups are in flight.
namespace stratir::ir {

/// What a copy reads. It gives zeros where the condition, which may be null, does not hold.
struct CopySource {
  Expr load;
  Expr condition;
};

[[nodiscard]] bool is_async_copy(const Stmt& stmt);
[[nodiscard]] bool is_commit(const Stmt& stmt);
/// How many groups the statement leaves in flight, or null if it is no wait.
[[nodiscard]] Expr groups_left_by(const Stmt& stmt);
[[nodiscard]] bool has_async_copies(const Stmt& root);

/// None unless the store, marked or not, moves elements unchanged from global to shared memory.
[[nodiscard]] std::optional<CopySource> source_of_copy(const Store& store);
/// The store with or without the mark.
[[nodiscard]] Stmt with_async_mark(const Stmt& store, bool is_marked);
[[nodiscard]] Stmt commit_copies(const Span& span);
[[nodiscard]] Stmt wait_for_copies(const Expr& groups_left, const Span& span);

/// Writes TVM's other spellings in the form above: `T.ptx_cp_async`, and the attributes `async_scope`,
/// `async_commit_queue_scope` and `async_wait_inflight_count`. Level: any.
[[nodiscard]] Function expand_async_copies(const Function& function);

}  // namespace stratir::ir
