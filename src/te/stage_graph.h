#pragma once
#include <list>
#include <unordered_map>

#include "te/stage.h"

namespace stratir::te {

/// A classic schedule: a stage for each operation that the outputs depend on.
class StageGraph {
 public:
  explicit StageGraph(std::vector<Operation> outputs);
  StageGraph(const StageGraph&) = delete;
  StageGraph& operator=(const StageGraph&) = delete;

  /// Takes a stage's first operation, or any that it has had since.
  [[nodiscard]] Stage& stage_of(const Operation& op) const;
  /// As `stage_of`, but null for an operation that is not in the schedule.
  [[nodiscard]] Stage* find(const Operation& op) const;
  /// Producers first.
  [[nodiscard]] const std::list<Stage>& stages() const { return stages_; }
  [[nodiscard]] const std::vector<Operation>& outputs() const { return outputs_; }

  /// Makes `readers` read a copy of `tensor` in `scope`, and gives the copy.
  Operation cache_read(const Tensor& tensor, ir::Scope scope, const std::vector<Operation>& readers);
  /// Moves the work of `op` to a new stage in `scope`, which has an axis for each of the spatial loops that `op` has
  /// now. What is left of `op` copies the result, with plain loops.
  Operation cache_write(const Operation& op, ir::Scope scope);
  /// Moves the reduction of `op` to a new stage that keeps a result for each value of `axis`, along its dimension
  /// `position`. What is left of `op` combines those, with plain loops.
  Operation rfactor(const Operation& op, const ir::Var& axis, int64_t position);

 private:
  Stage& insert_beside(const Stage& neighbour, bool after, const Operation& op);
  void redefine(Stage& stage, Definition definition, bool keeps_loops);

  std::vector<Operation> outputs_;
  std::list<Stage> stages_;
  std::vector<Operation> former_ops_;  ///< Keeps the keys of `stage_of_` alive.
  std::unordered_map<const void*, Stage*> stage_of_;
};

}  // namespace stratir::te
