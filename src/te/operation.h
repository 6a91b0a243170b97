#pragma once
#include <string>
#include <vector>

#include "ir/stmt.h"
#include "support/function_ref.h"

/// Tensor expressions: operations that each define whole tensors from others.
namespace stratir::te {

struct Axis {
  ir::Var var;
  ir::Range domain{};  ///< Null for an axis that a schedule made, whose extent is inferred.
  bool reduces = false;
};

struct Tensor;

struct Definition {
  enum class Kind : uint8_t { placeholder, compute, external, scan };
  struct Output {
    DType dtype;
    ir::Exprs shape;
  };

  Kind kind = Kind::placeholder;
  std::string name;
  std::string tag{};
  Dict attrs{};
  std::vector<Output> outputs{};
  Span span{};

  // Of a compute.
  std::vector<Axis> axes{};
  ir::Exprs values{};  ///< For each output its element, or the term that is reduced.
  std::vector<Axis> reduce_axes{};
  ir::Reducer reducer{};  ///< Empty if nothing is reduced.
  ir::Expr condition{};   ///< Null, or which terms count.
  ir::Exprs init{};       ///< Empty, or what the reduction starts from in place of the identity.

  // Of an external operation.
  std::vector<ir::Buffer> inputs{};     ///< The handles of the tensors that it reads.
  std::vector<ir::Buffer> stand_ins{};  ///< What `body` calls the inputs, and then the outputs.
  ir::Stmt body{};

  // Of a scan, whose `inputs` are the init, the update and the state of each output in turn.
  Axis time{};  ///< The steps that the updates compute.

  [[nodiscard]] bool is_reduction() const { return !reducer.results.empty(); }
};

/// An immutable definition, or null. Like a variable it is its node.
class Operation {
 public:
  Operation() = default;
  /// Checks the definition. The outputs of a compute are derived from its axes and values.
  explicit Operation(Definition definition);

  const Definition* operator->() const { return &node_->definition; }
  const Definition& operator*() const { return node_->definition; }
  bool operator==(const Operation& other) const { return node() == other.node(); }
  [[nodiscard]] const void* node() const { return node_.get(); }

 private:
  struct Node final : RefCounted {
    explicit Node(Definition given) : definition(std::move(given)) {}
    Definition definition;
  };
  Ref<Node> node_;
};

struct Tensor {
  Operation op;
  size_t index = 0;

  bool operator==(const Tensor& other) const = default;
  [[nodiscard]] std::string name() const;
  /// A buffer that expressions load from to read this tensor. It keeps the operation alive.
  [[nodiscard]] ir::Buffer handle() const;
  /// New memory of the tensor's name and shape.
  [[nodiscard]] ir::Buffer new_buffer(std::string name) const;
};

/// The tensor that `buffer` is a handle of, or null.
[[nodiscard]] const Tensor* tensor_of(const ir::Buffer& buffer);

/// Calls back with each expression of a compute that may read a tensor, to read or to replace it.
void for_each_part(Definition& definition, FunctionRef<void(ir::Expr&)> callback);
/// Each once, in the order of first use.
[[nodiscard]] std::vector<Tensor> inputs_of(const Definition& definition);
/// `roots` and all that they depend on, producers first.
[[nodiscard]] std::vector<Operation> in_dependency_order(const std::vector<Operation>& roots);

/// Combines the elements of `buffers` at `indices` with `terms`. All new values are computed before any is stored.
[[nodiscard]] ir::Stmt accumulate(const ir::Reducer& reducer, const std::vector<ir::Buffer>& buffers,
                                  const ir::Exprs& indices, const ir::Exprs& terms, const Span& span);
[[nodiscard]] ir::Stmt store_all(const std::vector<ir::Buffer>& buffers, const ir::Exprs& indices,
                                 const ir::Exprs& values, const Span& span);
/// The body of an external operation over `buffers`: one for each input, and then one for each output.
[[nodiscard]] ir::Stmt external_body(const Definition& definition, const std::vector<ir::Buffer>& buffers);

}  // namespace stratir::te
