#include "te/operation.h"

#include <algorithm>
#include <unordered_set>

#include "arith/reduction.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "ir/printer.h"
#include "ir/rewrite.h"
#include "support/error.h"
#include "te/scan.h"

namespace stratir::te {
namespace {

struct Producer final : RefCounted {
  explicit Producer(Tensor given) : tensor(std::move(given)) {}
  Tensor tensor;
};

void check_extent(const Definition& definition, const ir::Expr& extent) {
  if (extent.reads_memory() || !extent.dtype().is_integer() || extent.dtype().is_vector() ||
      ir::as_integer(extent).value_or(0) < 0) {
    throw Error(definition.span, cat("'", definition.name, "' has ", extent, " as an extent"))
        .help("an extent is an integer that is not negative, and is not read from a tensor");
  }
}

void check_reduction(Definition& definition) {
  const ir::Reducer& reducer = definition.reducer;
  const size_t count = definition.values.size();
  if (reducer.lhs.size() != count || reducer.rhs.size() != count || reducer.results.size() != count ||
      reducer.identity.size() != count || (!definition.init.empty() && definition.init.size() != count)) {
    throw Error(definition.span, cat("'", definition.name, "' reduces ", count,
                                     " values, and needs as many results, identities and initial values"));
  }
  for (size_t i = 0; i < definition.init.size(); ++i) {
    definition.init[i] = ir::cast(definition.values[i].dtype(), definition.init[i]);
  }
  std::unordered_set<ir::Var> seen;
  for (const Axis& axis : definition.reduce_axes) {
    if (!axis.reduces || !axis.domain.extent || !seen.insert(axis.var).second) {
      throw Error(definition.span, cat("'", definition.name, "' cannot reduce over '", axis.var->name, "'"))
          .help("make each axis with te.reduce_axis, and name it once");
    }
  }
  if (definition.condition && definition.condition.dtype() != dtypes::boolean) {
    throw Error(definition.span, cat("the condition of '", definition.name, "' is not a bool"));
  }
}

Definition checked(Definition definition) {
  if (definition.kind == Definition::Kind::compute) {
    if (definition.is_reduction()) check_reduction(definition);
    ir::Exprs shape;
    for (const Axis& axis : definition.axes) shape.push_back(axis.domain.extent);
    definition.outputs.clear();
    for (const ir::Expr& value : definition.values) definition.outputs.push_back({value.dtype(), shape});
  }
  if (definition.kind == Definition::Kind::scan) complete_scan(definition);
  if (definition.outputs.empty()) throw Error(definition.span, cat("'", definition.name, "' has no output"));
  for (const Definition::Output& output : definition.outputs) {
    if (output.dtype.is_void() || output.dtype.is_handle()) {
      throw Error(definition.span, cat("the elements of '", definition.name, "' are not numbers"));
    }
    for (const ir::Expr& extent : output.shape) check_extent(definition, extent);
  }
  if (definition.kind == Definition::Kind::external &&
      definition.stand_ins.size() != definition.inputs.size() + definition.outputs.size()) {
    throw Error(definition.span, cat("'", definition.name, "' needs one buffer for each input and each output"));
  }
  return definition;
}

/// Gives the variables in the layout of `stand_in` their values for `buffer`.
void bind_layout(const ir::Buffer& stand_in, const ir::Buffer& buffer, ir::Rewriter& rewriter) {
  const auto bind = [&](const ir::Expr& declared, const ir::Expr& actual) {
    const ir::Var var = declared.as_var();
    if (var && !var.same_as(actual)) rewriter.replace(var, ir::cast(var.dtype(), actual));
  };
  bind(stand_in->elem_offset, buffer->elem_offset);
  const ir::Exprs strides = ir::strides_of(buffer);
  for (size_t i = 0; i < strides.size(); ++i) {
    if (!stand_in->strides.empty()) bind(stand_in->strides[i], strides[i]);
    bind(stand_in->shape[i], buffer->shape[i]);
  }
}

}  // namespace

Operation::Operation(Definition definition) : node_(new Node(checked(std::move(definition)))) {}

std::string Tensor::name() const { return op->outputs.size() == 1 ? op->name : cat(op->name, ".v", index); }

ir::Buffer Tensor::handle() const {
  const Definition::Output& output = op->outputs[index];
  return ir::Buffer({.name = name(),
                     .dtype = output.dtype,
                     .shape = output.shape,
                     .span = op->span,
                     .producer = Ref<RefCounted>(new Producer(*this))});
}

ir::Buffer Tensor::new_buffer(std::string name) const {
  const Definition::Output& output = op->outputs[index];
  return ir::Buffer({.name = std::move(name), .dtype = output.dtype, .shape = output.shape, .span = op->span});
}

const Tensor* tensor_of(const ir::Buffer& buffer) {
  return buffer->producer ? &static_cast<const Producer&>(*buffer->producer).tensor : nullptr;
}

void for_each_part(Definition& definition, FunctionRef<void(ir::Expr&)> callback) {
  for (Axis& axis : definition.reduce_axes) {
    callback(axis.domain.min);
    callback(axis.domain.extent);
  }
  for (ir::Expr& value : definition.values) callback(value);
  for (ir::Expr& value : definition.init) callback(value);
  if (definition.condition) callback(definition.condition);
}

std::vector<Tensor> inputs_of(const Definition& definition) {
  std::vector<Tensor> inputs;
  const auto add = [&](const ir::Buffer& buffer) {
    const Tensor* tensor = tensor_of(buffer);
    if (tensor != nullptr && std::ranges::find(inputs, *tensor) == inputs.end()) inputs.push_back(*tensor);
  };
  for (const ir::Buffer& input : definition.inputs) add(input);
  Definition parts = definition;
  for_each_part(parts, [&](const ir::Expr& part) {
    ir::for_each_access(part, [&](const ir::Access& access) { add(access.buffer); });
  });
  return inputs;
}

std::vector<Operation> in_dependency_order(const std::vector<Operation>& roots) {
  struct Visit {
    Operation op;
    bool inputs_done;
  };
  std::vector<Operation> order;
  std::unordered_set<const void*> seen;
  std::vector<Visit> stack;
  for (size_t i = roots.size(); i-- > 0;) stack.push_back({roots[i], false});
  while (!stack.empty()) {
    const Visit visit = std::move(stack.back());
    stack.pop_back();
    if (visit.inputs_done) {
      order.push_back(visit.op);
    } else if (seen.insert(visit.op.node()).second) {
      stack.push_back({visit.op, true});
      const std::vector<Tensor> inputs = inputs_of(*visit.op);
      for (size_t i = inputs.size(); i-- > 0;) stack.push_back({inputs[i].op, false});
    }
  }
  return order;
}

ir::Stmt accumulate(const ir::Reducer& reducer, const std::vector<ir::Buffer>& buffers, const ir::Exprs& indices,
                    const ir::Exprs& terms, const Span& span) {
  ir::Exprs current;
  for (const ir::Buffer& buffer : buffers) current.push_back(ir::load(buffer, indices, span));
  ir::Exprs results = arith::combine(reducer, current, terms);
  ir::Stmts steps;
  for (size_t i = 0; results.size() > 1 && i < results.size(); ++i) {
    const ir::Var value(cat("v_", buffers[i]->name), results[i].dtype(), span);
    steps.emplace_back(ir::Let{value, results[i]}, span);
    results[i] = value;
  }
  steps.push_back(store_all(buffers, indices, results, span));
  return ir::sequence(std::move(steps));
}

ir::Stmt store_all(const std::vector<ir::Buffer>& buffers, const ir::Exprs& indices, const ir::Exprs& values,
                   const Span& span) {
  ir::Stmts stores;
  for (size_t i = 0; i < buffers.size(); ++i) stores.push_back(ir::store(buffers[i], indices, values[i], span));
  return ir::sequence(std::move(stores));
}

ir::Stmt external_body(const Definition& definition, const std::vector<ir::Buffer>& buffers) {
  ir::Rewriter rewriter;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const ir::Buffer& stand_in = definition.stand_ins[i];
    if (stand_in->dtype != buffers[i]->dtype || stand_in->shape.size() != buffers[i]->shape.size()) {
      throw Error(definition.span, cat("in '", definition.name, "', the buffer '", stand_in->name,
                                       "' does not have the dtype and the axes of '", buffers[i]->name, "'"));
    }
    if (stand_in == buffers[i]) continue;
    rewriter.replace(stand_in, buffers[i]);
    bind_layout(stand_in, buffers[i], rewriter);
  }
  return ir::renew_definitions(rewriter.rewrite(definition.body));
}

}  // namespace stratir::te
