#include "driver/planner.h"

#include <algorithm>
#include <unordered_set>

#include "driver/formulas.h"
#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/layout.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "support/error.h"
#include "target/target.h"

namespace stratir::driver {
namespace {

using runtime::Parameter;
using runtime::Step;
using Steps = std::vector<Step>;

ir::ThreadAxis axis_after(ir::ThreadAxis first, size_t dimension) {
  return static_cast<ir::ThreadAxis>(static_cast<size_t>(first) + dimension);
}

std::string failure_text(const std::string& message) {
  return cat("assertion failed", message.empty() ? "" : ": ", message);
}

runtime::Kernel describe_kernel(const lower::DeviceKernel& kernel, const codegen::EmittedKernel& emitted,
                                const Target& target) {
  runtime::Kernel described{
      .name = kernel.function.name, .entry = emitted.entry, .source = emitted.source, .words = emitted.words};
  described.span = kernel.function.body.span() ? kernel.function.body.span() : kernel.function.span;
  for (const codegen::KernelParameter& parameter : emitted.parameters) {
    described.parameters.push_back({parameter.dtype, parameter.is_written});
  }
  for (const codegen::Failure& failure : emitted.failures)
    described.failures.push_back({failure_text(failure.message), failure.span});
  if (target.has_threads && !emitted.failures.empty()) described.parameters.push_back({dtypes::handle, true});
  return described;
}

/// A size is told from an argument only where it stands alone.
void require_bound_sizes(const ir::Function& function, const std::vector<ir::Var>& sizes) {
  std::unordered_set<ir::Var> alone;
  for (const ir::Param& param : function.params) {
    if (!param.buffer) continue;
    for (const ir::Expr& extent : param.buffer->shape) alone.insert(extent.as_var());
    for (const ir::Expr& stride : param.buffer->strides) alone.insert(stride.as_var());
    alone.insert(param.buffer->elem_offset.as_var());
  }
  for (const ir::Var& size : sizes) {
    if (alone.contains(size)) continue;
    throw Error(size.span() ? size.span() : function.span,
                cat("the symbolic size '", size->name, "' cannot be told from the arguments of '", function.name, "'"))
        .help(cat("give a parameter a dimension that is just '", size->name, "', or pass it as a scalar"));
  }
}

class Planner {
 public:
  Planner(runtime::ModuleData& module, const lower::SplitFunction& split,
          std::span<const codegen::EmittedKernel> emitted, const Target& target)
      : module_(module),
        split_(split),
        emitted_(emitted),
        target_(target),
        plan_(module.plans.emplace_back()),
        formulas_(plan_) {}

  void plan() {
    const ir::Function& host = split_.host;
    plan_.name = host.name;
    plan_.return_type = host.return_type;
    plan_.noalias = host.noalias();
    plan_.span = host.span;
    if (host.return_type.is_vector())
      throw Error(host.span, cat("'", host.name, "' returns a vector, which a call cannot give back"));
    for (const ir::Param& param : host.params) origins_[param.var] = formulas_.define(param.var);
    const std::vector<ir::Var> sizes = ir::symbolic_sizes(host);
    require_bound_sizes(host, sizes);
    for (const ir::Var& size : sizes) formulas_.define(size);
    plan_.symbolic_sizes = sizes.size();
    choose_names(sizes);
    for (const ir::Param& param : host.params) {
      plan_.parameters.push_back(param.buffer ? tensor(param.buffer) : scalar_or_pointer(param.var));
      plan_.parameters.back().name = names_.at(param.var);
    }
    for (size_t i = 0; i < split_.kernels.size(); ++i) kernels_[split_.kernels[i].function.name] = i;
    first_kernel_ = program().kernels.size();
    for (size_t i = 0; i < split_.kernels.size(); ++i)
      program().kernels.push_back(describe_kernel(split_.kernels[i], emitted_[i], target_));
    plan_.steps = steps_of(host.body);
  }

 private:
  runtime::Program& program() { return module_.programs.front(); }

  /// Arguments and sizes are given by name too, and tensor expressions call many of them the same.
  void choose_names(const std::vector<ir::Var>& sizes) {
    std::vector<std::pair<ir::Var, std::string>> wanted;
    for (const ir::Param& param : split_.host.params)
      wanted.emplace_back(param.var, param.buffer ? param.buffer->name : param.var->name);
    for (const ir::Var& size : sizes) wanted.emplace_back(size, size->name);
    std::unordered_set<std::string> taken;
    for (const auto& [var, name] : wanted) {
      if (taken.insert(name).second) names_[var] = name;
    }
    for (const auto& [var, name] : wanted) {
      for (int copy = 1; !names_.contains(var); ++copy) {
        if (const auto [place, is_new] = taken.insert(cat(name, "_", copy)); is_new) names_[var] = *place;
      }
    }
  }

  runtime::Size size(const ir::Expr& expr) {
    const std::optional<int64_t> number = ir::as_integer(expr);
    const auto named = names_.find(expr.as_var());
    return {formulas_.size(expr), number ? cat(*number) : named != names_.end() ? named->second : ir::to_script(expr)};
  }

  /// The lanes of a vector dtype are one more axis of the argument.
  Parameter tensor(const ir::Buffer& buffer) {
    Parameter parameter{.kind = Parameter::Kind::tensor, .dtype = buffer->dtype.scalar(), .span = buffer->span};
    const int lanes = buffer->dtype.lanes;
    const auto in_scalars = [&](const ir::Expr& count) {
      if (lanes == 1) return size(count);
      if (ir::as_integer(count)) return size(count * lanes);
      throw Error(buffer->span,
                  cat("parameter '", buffer->name, "' holds vectors, so its strides and offset must be constants"));
    };
    for (const ir::Expr& extent : buffer->shape) parameter.shape.push_back(size(extent));
    for (const ir::Expr& stride : buffer->strides) parameter.strides.push_back(in_scalars(stride));
    if (!ir::is_integer(buffer->elem_offset, 0)) parameter.offset = in_scalars(buffer->elem_offset);
    if (lanes > 1) parameter.shape.push_back(size(ir::integer(lanes)));
    if (lanes > 1 && !parameter.strides.empty()) parameter.strides.push_back(size(ir::integer(1)));
    parameter.alignment = parameter.dtype.bytes();
    return parameter;
  }

  static Parameter scalar_or_pointer(const ir::Var& var) {
    if (var.dtype().is_vector())
      throw Error(var.span(), cat("parameter '", var->name, "' is a vector, which a call cannot pass"));
    if (!var.dtype().is_handle()) return {.dtype = var.dtype(), .span = var.span()};
    return {.kind = Parameter::Kind::pointer, .dtype = var->pointee.scalar(), .span = var.span()};
  }

  Steps steps_of(const ir::Stmt& body) {
    Steps steps;
    for (const ir::Stmt& stmt : ir::items_of(body)) add_steps(steps, stmt);
    return steps;
  }

  void add_steps(Steps& steps, const ir::Stmt& stmt) {
    const auto add = [&](Step step) {
      step.span = stmt.span();
      steps.push_back(std::move(step));
    };
    switch (stmt.kind()) {
      case ir::StmtKind::let:
        return add_let(steps, stmt.get<ir::Let>());
      case ir::StmtKind::allocate:
        return add_allocation(steps, stmt.get<ir::Allocate>().buffer);
      case ir::StmtKind::store: {
        const auto& store = stmt.get<ir::Store>();
        const FormulaWriter::Element place = formulas_.element(store.buffer, store.indices, stmt.span());
        return add({Step::Kind::assign_element,
                    place.first,
                    formulas_.value(store.value),
                    place.index,
                    place.count,
                    {},
                    {},
                    store.buffer->name});
      }
      case ir::StmtKind::branch: {
        const auto& branch = stmt.get<ir::If>();
        return add({.kind = Step::Kind::branch,
                    .a = formulas_.value(branch.condition),
                    .body = steps_of(branch.then_body),
                    .otherwise = steps_of(branch.else_body)});
      }
      case ir::StmtKind::loop: {
        const auto& loop = stmt.get<ir::For>();
        return add({.kind = Step::Kind::loop,
                    .variable = formulas_.define(loop.var),
                    .a = formulas_.size(loop.min),
                    .b = formulas_.size(loop.extent),
                    .body = steps_of(loop.body)});
      }
      case ir::StmtKind::while_loop: {
        const auto& loop = stmt.get<ir::While>();
        return add({.kind = Step::Kind::while_loop, .a = formulas_.value(loop.condition), .body = steps_of(loop.body)});
      }
      case ir::StmtKind::jump:
        return add({stmt.get<ir::Jump>().leaves_loop ? Step::Kind::break_loop : Step::Kind::continue_loop});
      case ir::StmtKind::return_value: {
        const ir::Expr& value = stmt.get<ir::Return>().value;
        const runtime::Formula result = value ? value_of(steps, value) : runtime::no_formula;
        return add({.kind = Step::Kind::finish, .a = result});
      }
      case ir::StmtKind::evaluate: {
        const ir::Expr& value = stmt.get<ir::Evaluate>().value;
        const auto* call = value.as<ir::Call>();
        if (value.has_effect() && !(call && call->intrinsic == ir::Intrinsic::assume)) value_of(steps, value);
        return;
      }
      case ir::StmtKind::assertion: {
        const auto& assertion = stmt.get<ir::Assert>();
        return add({.kind = Step::Kind::require,
                    .a = formulas_.value(assertion.condition),
                    .text = failure_text(assertion.message)});
      }
      case ir::StmtKind::attribute:
        for (const ir::Stmt& item : ir::items_of(stmt.get<ir::Attribute>().body)) add_steps(steps, item);
        return;
      case ir::StmtKind::view:
      case ir::StmtKind::barrier:
        return;
      case ir::StmtKind::allreduce:
        refuse_on_host(stmt.span(), "a reduction across threads");
      case ir::StmtKind::sequence:
      case ir::StmtKind::block:
        STRATIR_UNREACHABLE();
    }
  }

  void add_let(Steps& steps, const ir::Let& let) {
    const runtime::Formula value = value_of(steps, let.value);
    steps.push_back({Step::Kind::assign, formulas_.define(let.var), value});
  }

  void add_allocation(Steps& steps, const ir::Buffer& buffer) {
    if (buffer->scope != ir::Scope::global) return formulas_.define_array(buffer);
    const runtime::Formula bytes = formulas_.size(ir::cast(dtypes::i64, ir::flat_size(buffer)) * buffer->dtype.bytes());
    steps.push_back({.kind = Step::Kind::allocate,
                     .variable = formulas_.define(buffer->data),
                     .a = bytes,
                     .text = buffer->name,
                     .span = buffer->span});
  }

  /// Takes a launch as well as any other expression.
  runtime::Formula value_of(Steps& steps, const ir::Expr& expr) {
    const auto* call = expr.as<ir::Call>();
    if (!call || call->intrinsic != ir::Intrinsic::launch) return formulas_.value(expr);
    const auto kernel = kernels_.find(call->name);
    if (kernel == kernels_.end()) throw Error(expr.span(), cat("there is no kernel '", call->name, "' to launch"));
    add_launch(steps, kernel->second, call->args);
    if (call->dtype.is_void()) return runtime::no_formula;
    const ir::Var result("result", call->dtype);
    steps.back().variable = formulas_.define(result);
    return formulas_.value(result);
  }

  void add_launch(Steps& steps, size_t index, const ir::Exprs& arguments) {
    const codegen::EmittedKernel& emitted = emitted_[index];
    runtime::Launch launch{.kernel = first_kernel_ + index};
    for (size_t i = 0; i < arguments.size(); ++i) {
      const codegen::KernelParameter& passed = emitted.parameters[i];
      launch.arguments.push_back(formulas_.value(arguments[i]));
      require_fit(steps, arguments[i], passed.dtype);
      const auto origin = origins_.find(arguments[i].as_var());
      if (origin == origins_.end()) continue;
      Parameter& parameter = plan_.parameters[origin->second];
      parameter.is_used = true;
      parameter.is_written |= split_.kernels[index].writes[i];
      parameter.alignment = std::max(parameter.alignment, passed.alignment);
    }
    for (const ir::Expr& bound : emitted.index_bounds) launch.index_bounds.push_back(formulas_.size(bound));
    if (target_.has_threads) add_grid(launch, split_.kernels[index].function.body, emitted);
    launch.wide_program = add_form(launch.kernel, emitted.wide_source);
    launch.aliasing_program = add_form(launch.kernel, emitted.aliasing_source);
    steps.push_back({.kind = Step::Kind::launch, .a = static_cast<runtime::Formula>(plan_.launches.size())});
    plan_.launches.push_back(std::move(launch));
  }

  /// A target without 64-bit integers takes them in 32 bits.
  void require_fit(Steps& steps, const ir::Expr& argument, DType passed) {
    if (!argument.dtype().is_integer() || passed.bits >= argument.dtype().bits) return;
    const ir::Expr fits = ir::eq(ir::cast(argument.dtype(), ir::cast(passed, argument)), argument);
    steps.push_back({.kind = Step::Kind::require,
                     .a = formulas_.value(fits),
                     .text = cat("the value of '", argument, "' is beyond ", passed, ", the widest integer that ",
                                 target_.name, " has"),
                     .span = argument.span()});
  }

  void add_grid(runtime::Launch& launch, const ir::Stmt& body, const codegen::EmittedKernel& emitted) {
    runtime::Kernel& described = program().kernels[launch.kernel];
    const ir::Kernel kernel = ir::as_kernel(body);
    for (size_t i = 0; i < 3; ++i) {
      const ir::Expr threads = kernel.extent(axis_after(ir::ThreadAxis::thread_x, i));
      launch.grid[i] = formulas_.size(kernel.extent(axis_after(ir::ThreadAxis::block_x, i)));
      launch.block[i] = formulas_.size(threads);
      described.block_is_symbolic[i] = !ir::as_integer(threads);
    }
    described.static_shared_bytes = emitted.static_shared_bytes;
    for (const auto& array : emitted.dynamic_shared) {
      described.shared_arrays.push_back({array.element_bytes, !ir::as_integer(array.count)});
      launch.shared_counts.push_back(formulas_.size(array.count));
    }
  }

  size_t add_form(size_t kernel, const std::string& source) {
    if (source.empty()) return 0;
    runtime::Program form{{program().kernels[kernel]}, source, program().compiler_options, program().warp_size};
    form.kernels.front().source = source;
    module_.programs.push_back(std::move(form));
    return module_.programs.size() - 1;
  }

  runtime::ModuleData& module_;
  const lower::SplitFunction& split_;
  std::span<const codegen::EmittedKernel> emitted_;
  const Target& target_;
  runtime::Plan& plan_;
  FormulaWriter formulas_;
  std::unordered_map<ir::Var, size_t> origins_;  ///< The parameter that a variable stands for.
  std::unordered_map<ir::Var, std::string> names_;
  std::unordered_map<std::string, size_t> kernels_;
  size_t first_kernel_ = 0;
};

}  // namespace

void add_function(runtime::ModuleData& module, const lower::SplitFunction& split,
                  std::span<const codegen::EmittedKernel> emitted, const Target& target) {
  Planner(module, split, emitted, target).plan();
}

}  // namespace stratir::driver
