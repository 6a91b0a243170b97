#pragma once
#include <unordered_map>
#include <vector>

#include "memory/outline.h"

namespace stratir::memory {

inline constexpr const char* ragged_loop_help =
    "give the loop a bound that is the same for all threads and test the rest in an 'if', or wrap a condition that "
    "they do agree on in T.tvm_thread_invariant";

/// Which values and which statements of a kernel are the same for a group of threads.
class Uniformity {
 public:
  enum class Group : uint8_t {
    row,       ///< The threads that differ in `threadIdx.x` alone.
    block,     ///< They advance together, so they all read one value from one place.
    arrivals,  ///< As `block`, as if all of them took each branch and no jump.
  };

  Uniformity(const Outline& outline, Group group);

  [[nodiscard]] bool varies(const ir::Expr& value) const;
  /// Whether only some threads may get to the step.
  [[nodiscard]] bool is_partial(int step) const { return flags_[step].is_partial; }
  [[nodiscard]] bool has_partial_steps() const;
  /// Whether the threads may disagree on a branch's condition or a loop's bounds, or cannot all evaluate them.
  [[nodiscard]] bool diverges(int step) const { return flags_[step].diverges; }
  /// For a `for` that diverges: a bound on its trips that all threads agree on, or null.
  [[nodiscard]] ir::Expr most_trips(int loop) const;
  /// Whether it is a loop that the threads cannot be made to go round together.
  [[nodiscard]] bool is_ragged(int step) const;

 private:
  struct Flags {
    bool is_partial = false;
    bool diverges = false;
    bool defines_varying = false;
    bool is_left_early = false;  ///< By some threads, with `break` or `return`.
  };

  void visit(int step, int& partial_until);
  void visit_jump(int step, int& partial_until);
  [[nodiscard]] bool varies_at(const ir::Expr& value, int step) const;
  [[nodiscard]] bool load_varies(const ir::Load& load) const;
  template <class Flag>
  void raise(Flag&& flag, bool value);

  const Outline& outline_;
  Group group_;
  std::vector<Flags> flags_;
  std::vector<bool> storage_varies_;
  bool has_changed_ = false;
  mutable std::unordered_map<int, ir::Expr> most_trips_;
};

}  // namespace stratir::memory
