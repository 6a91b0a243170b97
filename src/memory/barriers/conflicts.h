#pragma once
#include <cstdint>
#include <unordered_map>

#include "memory/barriers/patterns.h"

namespace stratir::memory {

/// How the times of two uses relate. The default stands for any two times.
struct Timing {
  enum class Trip : uint8_t { any, later, next };

  int same_trips = 0;        ///< Both are on the same trips of this many loops, from the outside.
  Trip trip = Trip::any;     ///< Of the second use against the first, in the next loop.
  uint64_t last_trips = 0;   ///< The first use is on the last trip of its loops at these depths.
  uint64_t first_trips = 0;  ///< The second use is on the first trip of its loops at these.

  bool operator==(const Timing&) const = default;
};

/// Answers whether two threads of a block can touch one byte at two uses, and remembers the answers.
class Conflicts {
 public:
  Conflicts(const ir::Function& function, const Outline& outline, const Uniformity& uniformity);

  /// `shift` is how many bytes the second use's storage starts after that of the first.
  /// It holds for any times and leaves out the guards, so that many pairs share one answer.
  [[nodiscard]] bool may_ever_conflict(int first, int second, int64_t shift);
  /// For uses that may ever conflict. On a parameter, two indices that both depend on data are the author's affair.
  [[nodiscard]] bool may_conflict(int first, int second, int64_t shift, Timing timing);
  /// Whether the storage has many uses, and yet plainly no thread touches what another writes.
  [[nodiscard]] bool is_private(int storage);
  /// Whether the language leaves a conflict of these to the author, where no barrier can stand between them.
  [[nodiscard]] bool is_speculative(int first, int second);

  /// The values that an index takes, in any thread and at any time. The default stands for all.
  struct Reach {
    arith::Interval range{};
    arith::Stride stride{};
  };
  [[nodiscard]] Reach reach_of(int use, size_t axis);

 private:
  struct Question {
    int first;  ///< Patterns.
    int second;
    int64_t shift;  ///< Between the buffers' first elements.
    Timing timing;
    bool needs_proof;
    bool operator==(const Question&) const = default;
  };
  struct QuestionHash {
    size_t operator()(const Question& question) const;
  };

  Question question_about(int first, int second, int64_t shift, bool with_guards);
  bool recall(const Question& question);
  bool is_plainly_one_to_one(const Question& question);
  /// `also` may be null.
  bool solve(const Question& question, const ir::Expr& also);
  void add_counters(const Question& question, ir::Exprs& conditions);
  ir::Exprs same_place(const Question& question);
  /// What the place depends on that is read from memory.
  [[nodiscard]] ir::Exprs data_in(const Pattern& pattern) const;
  bool is_provable(const Question& question);
  bool holds_for_sample_sizes(ir::Exprs conditions);
  bool may_store_different_values(int first, int second, const Question& question);
  [[nodiscard]] bool is_parameter(int use) const;

  const Outline& outline_;
  arith::Analyzer analyzer_;
  Patterns patterns_;
  std::vector<bool> is_parameter_;
  std::unordered_map<Question, bool, QuestionHash> answers_;
};

}  // namespace stratir::memory
