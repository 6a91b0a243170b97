#include "te/scan.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "support/error.h"

namespace stratir::te {
namespace {

void check_scan_shapes(const Definition& scan, size_t output, arith::Analyzer& analyzer) {
  const Tensor state = state_of(scan, output);
  const Definition::Output& whole = state.op->outputs[state.index];
  if (state.op->kind != Definition::Kind::placeholder || whole.shape.empty()) {
    throw Error(scan.span, cat("the state '", state.name(), "' is not a placeholder with an axis for time"));
  }
  const auto shape_of = [](const Tensor& tensor) -> const ir::Exprs& { return tensor.op->outputs[tensor.index].shape; };
  for (const auto part : {init_of, update_of}) {
    const Tensor tensor = part(scan, output);
    const ir::Exprs& shape = shape_of(tensor);
    bool fits = tensor.op->outputs[tensor.index].dtype == whole.dtype && shape.size() == whole.shape.size();
    for (size_t axis = part == init_of ? 1 : 0; fits && axis < shape.size(); ++axis) {
      fits = analyzer.prove_equal(shape[axis], whole.shape[axis]);
    }
    if (!fits) {
      throw Error(scan.span,
                  cat("'", tensor.name(), "' does not have the dtype and the shape of the state '", state.name(), "'"))
          .help("only an init may differ, in its first extent");
    }
    if (tensor.op->kind != Definition::Kind::compute) {
      throw Error(scan.span, cat("'", tensor.name(), "' must be a te.compute, to be a part of a scan"));
    }
    if (!analyzer.prove_equal(shape[0], shape_of(part(scan, 0))[0])) {
      throw Error(scan.span, cat("the states of '", scan.name, "' differ in their first or their last step"));
    }
  }
}

/// A step may read the states at earlier steps, and the rest of the cell at its own.
void check_step_reads(const Definition& scan, const Operation& op, const Cells& cells) {
  if (op->kind != Definition::Kind::compute || op->axes.empty()) {
    throw Error(op->span, cat("'", op->name, "' depends on a state of '", scan.name,
                              "', so it must be a te.compute whose first axis is time"));
  }
  const ir::Var& step = op->axes.front().var;
  arith::Analyzer analyzer;
  analyzer.bind(step, scan.time.domain);
  for (const Axis& axis : std::span(op->axes).subspan(1)) analyzer.bind(axis.var, axis.domain);
  for (const Axis& axis : op->reduce_axes) analyzer.bind(axis.var, axis.domain);
  Definition parts = *op;
  for_each_part(parts, [&](const ir::Expr& part) {
    ir::for_each_access(part, [&](const ir::Access& access) {
      const Tensor* read = tensor_of(access.buffer);
      if (!read || cells.scan_of(read->op) != &scan) return;
      const ir::Expr& index = access.indices.front();
      const bool is_state = read->op->kind == Definition::Kind::placeholder;
      if (is_state ? analyzer.prove(ir::lt(index, step)) : analyzer.prove_equal(index, step)) return;
      throw Error(access.span ? access.span : op->span,
                  cat("at step ", step->name, ", '", op->name, "' reads '", read->name(), "' at step ", index))
          .help("read a state at an earlier step, and what depends on a state at the same step");
    });
  });
}

}  // namespace

Tensor init_of(const Definition& scan, size_t output) { return *tensor_of(scan.inputs[3 * output]); }
Tensor update_of(const Definition& scan, size_t output) { return *tensor_of(scan.inputs[3 * output + 1]); }
Tensor state_of(const Definition& scan, size_t output) { return *tensor_of(scan.inputs[3 * output + 2]); }

void complete_scan(Definition& scan) {
  if (inputs_of(scan).size() != scan.inputs.size()) {
    throw Error(scan.span, cat("each init, update and state of '", scan.name, "' must be a tensor of its own"));
  }
  arith::Analyzer analyzer;
  std::vector<Operation> roots;
  for (const Tensor& input : inputs_of(scan)) roots.push_back(input.op);
  scan.outputs.clear();
  for (size_t i = 0; i < scan.inputs.size() / 3; ++i) {
    check_scan_shapes(scan, i, analyzer);
    scan.outputs.push_back(state_of(scan, i).op->outputs.front());
  }
  if (scan.outputs.empty()) return;
  const ir::Expr& end = scan.outputs.front().shape.front();
  const ir::Expr first = ir::cast(end.dtype(), scan.inputs.front()->shape.front());
  if (analyzer.prove(ir::gt(first, end))) {
    throw Error(scan.span, cat("the init of '", scan.name, "' has ", first, " steps, and its state has only ", end));
  }
  scan.time = {ir::Var("t", end.dtype(), scan.span), {first, end - first}};

  std::vector<std::pair<Operation, const Definition*>> ops;
  for (const Operation& op : in_dependency_order(roots)) ops.emplace_back(op, &*op);
  ops.emplace_back(Operation(), &scan);
  const Cells cells(ops, [](const Operation&) { return false; });
  for (const auto& [op, definition] : ops) {
    if (cells.scan_of(op) == &scan && op->kind != Definition::Kind::placeholder) check_step_reads(scan, op, cells);
  }
}

Cells::Cells(const std::vector<std::pair<Operation, const Definition*>>& ops,
             FunctionRef<bool(const Operation&)> is_result) {
  for (const auto& [op, scan] : ops) {
    for (size_t i = 0; scan->kind == Definition::Kind::scan && i < scan->outputs.size(); ++i) {
      enter(state_of(*scan, i).op, scan);
      enter(update_of(*scan, i).op, scan);
    }
  }
  if (scans_.empty()) return;
  for (const auto& [op, definition] : ops) {
    const bool is_scan = definition->kind == Definition::Kind::scan;
    for (const Tensor& input : inputs_of(*definition)) {
      const Definition* scan = scan_of(input.op);
      if (scan && !is_scan) enter(op, scan);
    }
    for (size_t i = 0; is_scan && i < definition->outputs.size(); ++i) {
      if (!scan_of(init_of(*definition, i).op)) continue;
      throw Error(definition->span, cat("the init of '", definition->name, "' depends on a scan's state"));
    }
    if (const Definition* scan = scan_of(op); scan && is_result(op)) {
      throw Error(definition->span, cat("'", definition->name, "' is a state of '", scan->name,
                                        "' or depends on one, so it exists only within a step"))
          .help("outside the scan, use the tensor that te.scan gives");
    }
  }
}

const Definition* Cells::scan_of(const Operation& op) const {
  const auto found = scans_.find(op.node());
  return found == scans_.end() ? nullptr : found->second;
}

void Cells::enter(const Operation& op, const Definition* scan) {
  const Definition* first = scans_.try_emplace(op.node(), scan).first->second;
  if (first == scan) return;
  throw Error(op->span, cat("'", op->name, "' is a part of two scans, '", first->name, "' and '", scan->name, "'"))
      .help("give one te.scan a list of states");
}

ir::Stmt loop_over_time(const Definition& scan, ir::Stmt step) {
  return ir::Stmt(ir::For{scan.time.var, scan.time.domain.min, scan.time.domain.extent, std::move(step)}, scan.span);
}

void share_memory(const Definition& scan, size_t output, const ir::Buffer& buffer, Storage& storage) {
  for (const auto part : {init_of, update_of, state_of}) {
    const Tensor tensor = part(scan, output);
    if (storage.find(tensor)) {
      throw Error(scan.span, cat("'", tensor.name(), "' lives in the result of '", scan.name,
                                 "', so it can be neither an argument nor a part of another scan"));
    }
    storage.set(tensor, buffer);
  }
}

}  // namespace stratir::te
