#pragma once
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "schedule/primitives/primitives.h"
#include "schedule/tensor_intrinsic.h"
#include "schedule/trace.h"

namespace stratir::schedule {

/// The same numbers on every machine.
class Random {
 public:
  explicit Random(uint64_t seed = 1) : state_(seed) {}
  uint64_t next();
  size_t below(size_t count) { return next() % count; }
  /// From 0 up to 1.
  double fraction();

 private:
  uint64_t state_;
};

/// What a handle stands for.
struct Meaning {
  enum class Kind : uint8_t { block, loop, number };
  Kind kind;
  size_t function = 0;
  Place place{};  ///< Empty for the two loops that `sample_compute_location` makes up, which have a `number`.
  int64_t number = 0;
};

struct State {
  ir::Module module;  ///< Its functions are out of date.
  std::vector<Program> programs;
  std::string working_on;
  std::unordered_map<Handle, Meaning> meanings;
  size_t traced_handles = 0;
  Trace trace;
  Random random;
  IntrinsicSource intrinsics = nullptr;
};

/// One call of a primitive. It reads the arguments, and holds what the call makes until that is known to be right.
class Step {
 public:
  Step(const State& state, Arguments arguments);

  /// A copy of the function that the arguments so far name, or else of the one that is worked on.
  [[nodiscard]] Program& program();
  /// Names the function by its key. `None` stands for the one that is worked on.
  void choose_function(const Argument& key);

  [[nodiscard]] const Argument& operator[](size_t index) const { return arguments_[index]; }
  [[nodiscard]] const Site& site(const Argument& argument);
  [[nodiscard]] const Site& block(const Argument& argument);
  [[nodiscard]] const Site& loop(const Argument& argument);
  /// These take `None` for an empty list.
  [[nodiscard]] Sites blocks(const Argument& argument);
  [[nodiscard]] Sites loops(const Argument& argument);
  [[nodiscard]] const Arguments& list(const Argument& argument) const;
  /// Null for anything but a handle of this schedule.
  [[nodiscard]] const Meaning* meaning(const Argument& argument) const;

  /// Takes a position, a name or the buffer's `data`.
  [[nodiscard]] ir::Buffer buffer(const Site& block, const Argument& argument, bool is_write);
  /// Also takes ("read", position) and ("write", position), and says whether the buffer is meant as a result.
  [[nodiscard]] std::pair<ir::Buffer, bool> buffer(const Site& block, const Argument& argument);

  /// Sampled numbers are replaced by their values, and other variables by the function's sizes of their names.
  [[nodiscard]] ir::Expr expr(const Argument& argument, const std::vector<ir::Var>& params = {});
  [[nodiscard]] int64_t integer(const Argument& argument);
  [[nodiscard]] std::vector<int64_t> integers(const Argument& argument);
  [[nodiscard]] bool flag(const Argument& argument) const;
  [[nodiscard]] const std::string& text(const Argument& argument) const;
  [[nodiscard]] Value data(const Argument& argument);
  /// Anything but a lambda becomes one with no parameters.
  [[nodiscard]] IndexMap index_map(const Argument& argument);

  void give(const Place& place);
  void give(const Places& places);
  void give(const Sites& sites);
  void give(Meaning::Kind kind, int64_t number);
  /// Records what a `sample_` call chose.
  void decide(Argument decision) { arguments_.back() = std::move(decision); }
  [[nodiscard]] Random& random() { return random_; }
  [[nodiscard]] IntrinsicSource intrinsics() const { return state_.intrinsics; }
  void work_on_chosen_function() { moves_work_ = true; }

  /// "loop 'i' of block 'C'", for all that the arguments have named so far.
  [[nodiscard]] std::string subjects() const;
  [[nodiscard]] Span span() const;
  [[nodiscard]] size_t function();
  /// Makes the call a part of `state`, or raises before it changes anything.
  Handles commit(State& state, std::string_view name);

 private:
  void choose_function(size_t index);
  [[nodiscard]] const Tree& tree();
  [[nodiscard]] const Site& find_block(const std::string& name);
  [[nodiscard]] ir::Expr resolve(const ir::Var& var);

  const State& state_;
  Arguments arguments_;
  std::optional<size_t> function_;
  std::optional<Program> program_;
  Random random_;
  Sites subjects_;
  std::vector<Meaning> results_;
  bool moves_work_ = false;
};

struct Parameter {
  std::string_view name;
  std::optional<Value> fallback{};  ///< None if it must be given.
  bool is_spread = false;           ///< Python takes the list's items as separate arguments.
};

struct Primitive {
  std::string_view name;
  std::vector<Parameter> params;
  void (*run)(Step& step);
  bool gives_list = false;
};

/// Refuses an unknown name.
[[nodiscard]] const Primitive& find_primitive(std::string_view name);

}  // namespace stratir::schedule
