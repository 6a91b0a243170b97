#include "te/create_function.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "arith/access_regions.h"
#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "support/error.h"
#include "te/scan.h"

namespace stratir::te {
namespace {

/// TVM prints `a >= b` as `b <= a`.
ir::Expr with_lesser_side_first(const ir::Expr& expr) {
  const auto* test = expr.as<ir::Binary>();
  if (test == nullptr || (test->op != ir::BinaryOp::ge && test->op != ir::BinaryOp::gt)) return expr;
  if (!test->a.dtype().is_integer()) return expr;
  const ir::BinaryOp mirrored = test->op == ir::BinaryOp::ge ? ir::BinaryOp::le : ir::BinaryOp::lt;
  return ir::Expr(ir::Binary{mirrored, test->b, test->a}, expr.span());
}

/// A block's init runs with its first term. So a range that may be empty for some elements gets one trip at least,
/// whose term is left out. Ranges over sizes alone stay plain, for schedules.
Definition with_a_trip_for_each_element(Definition definition) {
  if (!definition.is_reduction()) return definition;
  arith::Analyzer analyzer;
  std::unordered_set<ir::Var> axes;
  for (const Axis& axis : definition.axes) {
    analyzer.bind(axis.var, axis.domain);
    axes.insert(axis.var);
  }
  ir::Expr is_term;
  for (Axis& axis : definition.reduce_axes) {
    ir::Range& range = axis.domain;
    for (ir::Expr* bound : {&range.min, &range.extent}) {
      if (is_term && bound->reads_memory()) *bound = ir::if_then_else(is_term, *bound, ir::constant(bound->dtype(), 0));
    }
    const bool varies = ir::any_expr(
        range.extent, [&](const ir::Expr& part) { return part.as<ir::Load>() || axes.contains(part.as_var()); });
    if (ir::is_integer(range.extent, 0) || (varies && !analyzer.prove(ir::gt(range.extent, 0)))) {
      is_term = ir::logical_and(is_term, ir::lt(0, range.extent));
      range.extent = ir::max(range.extent, 1);
    }
    analyzer.bind(axis.var, range);
    axes.insert(axis.var);
  }
  definition.condition = ir::logical_and(is_term, definition.condition);
  return definition;
}

class Builder {
 public:
  ir::Function build(const std::vector<Argument>& arguments) {
    ir::Function function = declare_function(arguments, storage_);
    std::vector<Operation> roots;
    for (const Argument& argument : arguments) {
      if (argument.tensor.op.node() != nullptr) roots.push_back(argument.tensor.op);
    }
    std::vector<std::pair<Operation, const Definition*>> ops;
    for (const Operation& op : in_dependency_order(roots)) ops.emplace_back(op, &*op);
    const Cells cells(ops, [&](const Operation& op) { return std::ranges::count(roots, op) != 0; });
    for (const auto& [op, definition] : ops) {
      for (size_t i = 0; op->kind == Definition::Kind::scan && i < op->outputs.size(); ++i) {
        share_memory(*op, i, outputs_of(op)[i], storage_);
      }
    }
    ir::Stmts nests;
    std::unordered_map<const Definition*, ir::Stmts> steps;
    for (const auto& [op, definition] : ops) {
      const Definition* scan = cells.scan_of(op);
      switch (op->kind) {
        case Definition::Kind::placeholder:
          storage_.check_given(op);
          break;
        case Definition::Kind::compute:
          (scan ? steps[scan] : nests).push_back(compute_nest(op, scan));
          break;
        case Definition::Kind::external:
          nests.push_back(external_block(op));
          break;
        case Definition::Kind::scan:
          nests.push_back(loop_over_time(*op, ir::sequence(steps[definition])));
          break;
      }
    }
    function.body = ir::Stmt(ir::Block{.name = "root", .buffers = temporaries_, .body = ir::sequence(nests)});
    return function;
  }

 private:
  std::vector<ir::Buffer> outputs_of(const Operation& op) {
    std::vector<ir::Buffer> buffers;
    for (size_t i = 0; i < op->outputs.size(); ++i) {
      if (!storage_.find({op, i})) temporaries_.push_back(storage_.add({op, i}));
      buffers.push_back(storage_.find({op, i}));
    }
    return buffers;
  }

  ir::Stmt finish(ir::Block block, const Definition& definition, ir::Stmt body) {
    const std::string wanted = block.name;
    while (!block_names_.insert(block.name).second) block.name = cat(wanted, "_", ++last_suffix_[wanted]);
    block.body = std::move(body);
    block.annotations = definition.attrs;
    arith::AccessRegions regions = arith::infer_regions(block, [&](const ir::Var& data) {
      const auto found = buffer_of_data_.find(data);
      return found == buffer_of_data_.end() ? ir::Buffer() : found->second;
    });
    block.reads = std::move(regions.reads);
    block.writes = std::move(regions.writes);
    return ir::Stmt(std::move(block), definition.span);
  }

  ir::Stmt external_block(const Operation& op) {
    std::vector<ir::Buffer> buffers;
    for (const ir::Buffer& input : op->inputs) buffers.push_back(storage_.find(*tensor_of(input)));
    for (const ir::Buffer& output : outputs_of(op)) buffers.push_back(output);
    for (const ir::Buffer& buffer : buffers) buffer_of_data_[buffer->data] = buffer;
    return finish({.name = op->name}, *op, external_body(*op, buffers));
  }

  Definition over_buffers(Definition definition) const {
    for_each_part(definition, [&](ir::Expr& part) {
      part = ir::rewrite_accesses(ir::rewrite_exprs(part, [](const ir::Expr& e) { return with_lesser_side_first(e); }),
                                  [&](ir::Buffer& buffer, ir::Exprs& /*indices*/) {
                                    if (const Tensor* tensor = tensor_of(buffer)) buffer = storage_.find(*tensor);
                                  });
    });
    return definition;
  }

  /// Gives `block` an axis for each of `axes`, bound to the loop of that axis, and renames them in `definition`.
  static void open_axes(ir::Block& block, const std::vector<Axis>& axes, const ir::Substitution& loops,
                        Definition& definition) {
    ir::Substitution renamed;
    for (const Axis& axis : axes) {
      const ir::Var var(cat("v_", plain_name(axis.var->name)), axis.var.dtype(), axis.var.span());
      const ir::Range domain{ir::substitute(axis.domain.min, renamed), ir::substitute(axis.domain.extent, renamed)};
      block.axes.push_back(
          {var, axis.reduces ? ir::AxisKind::reduce : ir::AxisKind::spatial, domain, loops.at(axis.var)});
      renamed[axis.var] = var;
    }
    if (axes.empty()) {
      block.axes.push_back({ir::Var("vi"), ir::AxisKind::spatial, {ir::integer(0), ir::integer(1)}, ir::integer(0)});
    }
    for_each_part(definition, [&](ir::Expr& part) { part = ir::substitute(part, renamed); });
  }

  /// A reduction writes all of `outputs`. Any other block writes the one at `index`.
  ir::Stmt compute_block(Definition definition, const std::vector<Axis>& axes, const ir::Substitution& loops,
                         const std::vector<ir::Buffer>& outputs, size_t index, bool is_step) {
    const Span& span = definition.span;
    ir::Block block{.name = definition.name};
    open_axes(block, axes, loops, definition);
    if (is_step) block.axes.front().axis_kind = ir::AxisKind::scan;
    ir::Exprs indices;
    for (size_t i = 0; i < definition.axes.size(); ++i) indices.push_back(block.axes[i].var);
    if (!definition.is_reduction()) {
      if (outputs.size() > 1) block.name = cat(definition.name, "_v", index);
      return finish(block, definition, ir::store(outputs[index], indices, definition.values[index], span));
    }
    const ir::Reducer& reducer = definition.reducer;
    ir::Exprs terms = definition.values;
    for (size_t i = 0; definition.condition && i < terms.size(); ++i) {
      terms[i] = ir::if_then_else(definition.condition, terms[i], reducer.identity[i], span);
    }
    block.init = store_all(outputs, indices, definition.init.empty() ? reducer.identity : definition.init, span);
    return finish(block, definition, accumulate(reducer, outputs, indices, terms, span));
  }

  /// In the cell of a scan, the first axis is that scan's step and has no loop here.
  ir::Stmt compute_nest(const Operation& op, const Definition* scan) {
    const Definition definition = with_a_trip_for_each_element(over_buffers(*op));
    const std::vector<ir::Buffer> outputs = outputs_of(op);
    std::vector<Axis> axes = definition.axes;
    axes.insert(axes.end(), definition.reduce_axes.begin(), definition.reduce_axes.end());
    ir::Substitution loops;
    for (const Axis& axis : axes) loops[axis.var] = ir::Var(plain_name(axis.var->name), axis.var.dtype(), op->span);
    if (scan) loops[axes.front().var] = ir::cast(axes.front().var.dtype(), scan->time.var);
    ir::Stmts blocks;
    for (size_t i = 0; i < (definition.is_reduction() ? 1 : outputs.size()); ++i) {
      blocks.push_back(compute_block(definition, axes, loops, outputs, i, scan != nullptr));
    }
    ir::Stmt nest = ir::sequence(std::move(blocks));
    for (size_t i = axes.size(); i-- > (scan ? 1 : 0);) {
      const ir::Range& domain = axes[i].domain;
      nest = ir::Stmt(ir::For{loops.at(axes[i].var).as_var(), ir::substitute(domain.min, loops),
                              ir::substitute(domain.extent, loops), nest},
                      op->span);
    }
    return nest;
  }

  Storage storage_;
  std::vector<ir::Buffer> temporaries_;
  std::unordered_map<ir::Var, ir::Buffer> buffer_of_data_;
  std::unordered_set<std::string> block_names_{"root"};
  std::unordered_map<std::string, int> last_suffix_;
};

}  // namespace

ir::Function create_function(const std::vector<Argument>& arguments) { return Builder().build(arguments); }

}  // namespace stratir::te
