#pragma once
#include <memory>
#include <string_view>

#include "ir/function.h"
#include "schedule/tensor_intrinsic.h"
#include "schedule/trace.h"

namespace stratir::schedule {

class Tree;
struct Site;
struct State;

/// A module, and the primitives that have been applied to it. A copy is cheap, and takes the same handles.
///
///     const Handles loops = schedule.apply("get_loops", {"C"});
///     const Handles parts = schedule.apply("split", {loops[0], Arguments{{}, 32}});
class Schedule {
 public:
  explicit Schedule(const ir::Module& module, uint64_t seed = 1);
  Schedule(const Schedule& other);
  Schedule& operator=(const Schedule& other);
  ~Schedule();

  /// The names, the order of the arguments and their defaults are those of docs/schedules.md. A primitive that would
  /// change what the program computes raises an `Error` of the kind `schedule`, and leaves all as it was.
  Handles apply(std::string_view name, Arguments arguments);
  /// Applies all of a trace, or none of it.
  void replay(const Trace& trace);
  /// Where `tensorize` looks a name up, before it tries the built-in ones.
  void use_intrinsics(IntrinsicSource source);
  void seed(uint64_t seed);
  /// Draws a seed for another schedule.
  [[nodiscard]] uint64_t fork_seed();

  [[nodiscard]] ir::Module module();
  [[nodiscard]] const Trace& trace() const;
  /// The key of the function in which names are looked up, or an empty string.
  [[nodiscard]] const std::string& working_on() const;

  /// The loop or block as it now stands in `module()`. A block may be given by its name.
  [[nodiscard]] ir::Stmt statement(const Argument& handle);
  /// A handle, which no trace can use, to the loop or block around one. It is null for the root.
  [[nodiscard]] Handle parent(const Argument& handle);
  /// The value of an expression over sampled numbers.
  [[nodiscard]] int64_t value(const Argument& expr);
  /// A buffer of a block, given as the primitives take it.
  [[nodiscard]] ir::Buffer buffer(const Argument& block, const Argument& which);

  // For rules in C++, which look at the function that is worked on. A site lasts until the next edit.
  [[nodiscard]] const Tree& tree() const;
  /// Null if it is gone.
  [[nodiscard]] const Site* find(const Handle& handle) const;
  /// The first handle that the trace gives for a site, or null.
  [[nodiscard]] Handle handle_of(const Site& site) const;

  /// A point in the trace. It is cheaper than a copy.
  struct Mark {
    std::shared_ptr<const State> state;  ///< Without handles and trace, which only grow.
    size_t instructions;
  };
  [[nodiscard]] Mark mark() const;
  /// Undoes all since `mark`, and forgets the handles that were given since.
  void roll_back(const Mark& mark);

 private:
  std::unique_ptr<State> state_;
};

}  // namespace stratir::schedule
