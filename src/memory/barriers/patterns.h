#pragma once
#include <cstdint>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "arith/analyzer.h"
#include "memory/uniformity.h"

namespace stratir::memory {

/// The places that one thread touches at a use. It is written over symbols that all uses of a kernel share, such as one
/// trip counter for each depth of loops, so that uses which look alike have one pattern and share their proofs.
struct Pattern {
  struct Counter {
    ir::Var var;
    ir::Expr extent;
    int depth;
  };

  int element_bytes = 0;  ///< 0 where any byte may be touched.
  ir::Exprs indices;
  ir::Exprs shape;
  ir::Exprs strides;
  ir::Expr offset;  ///< The buffer's, unless that is a constant.
  ir::Exprs guards;
  std::vector<Counter> counters;  ///< Those that it depends on, the innermost first.
  bool has_exact_guards = true;   ///< None of them depends on data.

  // These follow from the above.
  ir::Exprs conditions;  ///< The guards, and what keeps the indices within their axes.
  std::vector<arith::Interval> ranges;
  arith::Interval bytes;  ///< From the buffer's first element.
  uint64_t depths = 0;    ///< A bit for each depth of loops on whose trip it depends.
};

/// Stands for the loops at that depth, and the last bit for all deeper ones.
[[nodiscard]] constexpr uint64_t depth_bit(int depth) { return uint64_t{1} << (depth < 63 ? depth : 63); }

/// Finds the patterns of a kernel's uses, each when it is first asked for.
class Patterns {
 public:
  /// Binds the threads' symbols, and their twins, in `analyzer`.
  Patterns(const Outline& outline, const Uniformity& uniformity, arith::Analyzer& analyzer);

  /// Equal for equal patterns. Without its guards a use touches more, and is like more others.
  int number_of(int use, bool with_guards);
  /// The reference lasts until the next call of `number_of`.
  [[nodiscard]] const Pattern& operator[](int number) const { return patterns_[number]; }
  /// What a store writes, over the same symbols. Null if that depends on memory which the kernel changes.
  ir::Expr stored_value(int use);

  /// What `value` is for another thread that is on the same trips of the outer `same_trips` loops.
  ir::Expr for_other_thread(const ir::Expr& value, int same_trips);
  /// That the other thread is not this one.
  [[nodiscard]] const ir::Expr& threads_differ() const { return threads_differ_; }
  /// Whether it is a load, or a symbol that stands for something read from memory.
  [[nodiscard]] bool is_data(const ir::Expr& expr) const;
  /// Whether it is a variable that the kernel is given.
  [[nodiscard]] bool is_argument(const ir::Expr& expr) const;

 private:
  class Normalizer;
  struct Symbol {
    ir::Var twin;
    int depth;  ///< Two threads share it if they are on the same trips of this many loops.
    bool is_data;
  };
  static constexpr int never_shared = INT32_MAX;

  ir::Var add_symbol(const ir::Var& var, int depth, bool is_data);
  /// The same variable for the same arguments.
  ir::Var numbered_symbol(int number, DType dtype, bool is_counter);
  void bind_axis(const ir::For& loop);
  Pattern trace(const Outline::Use& use, bool with_guards);
  void add_counters(Pattern& pattern, int step, Normalizer& normalizer);
  void add_bounds(Pattern& pattern);

  const Outline& outline_;
  const Uniformity& uniformity_;
  arith::Analyzer& analyzer_;
  ir::Var axes_[6];
  ir::Var lane_{"lane"};
  ir::Expr threads_differ_;
  std::unordered_map<ir::Var, Symbol> symbols_;
  std::unordered_set<ir::Var> twins_;
  std::unordered_map<int64_t, ir::Var> numbered_;
  std::vector<int> numbers_;  ///< Two for each use.
  std::vector<Pattern> patterns_;
  std::unordered_map<uint64_t, std::vector<int>> by_hash_;
};

}  // namespace stratir::memory
