#include "runtime/saved/consistency.h"

#include "support/error.h"
#include "support/numbers.h"

namespace stratir::runtime {
namespace {

void demand(bool holds) {
  if (!holds) throw Error("its parts do not fit together");
}

void demand_index(int64_t index, size_t count) { demand(index >= 0 && static_cast<size_t>(index) < count); }

class PlanChecker {
 public:
  PlanChecker(const ModuleData& data, const Plan& plan) : data_(data), plan_(plan) {}

  void check() const {
    demand(plan_.parameters.size() <= plan_.variables.size() &&
           plan_.symbolic_sizes <= plan_.variables.size() - plan_.parameters.size());
    for (size_t i = 0; i < plan_.terms.size(); ++i) check_term(plan_.terms[i], i);
    for (const Parameter& parameter : plan_.parameters) check_parameter(parameter);
    for (const Launch& launch : plan_.launches) check_launch(launch);
    check_steps(plan_.steps);
  }

 private:
  void formula(Formula formula) const { demand_index(formula, plan_.terms.size()); }
  void variable(int64_t index) const { demand_index(index, plan_.variables.size()); }

  void array(int64_t first, Formula count) const {
    formula(count);
    const Term& term = plan_.terms[count];
    demand(first >= 0 && first <= std::ssize(plan_.variables) && term.op == Term::Op::constant &&
           term.value.integer <= std::ssize(plan_.variables) - first);
  }

  void check_term(const Term& term, size_t position) const {
    using enum Term::Op;
    const Term::Op op = term.op;
    const bool is_unary = op == cast || op == reinterpret || op == math || op == leading_zeros || op == count_ones;
    const int operands = op == constant || op == variable ? 0 : is_unary ? 1 : op == select ? 3 : 2;
    int index = 0;
    for (const Formula operand : {term.a, term.b, term.c}) {
      if (index++ < operands || operand != no_formula) demand_index(operand, position);
    }
    if (op == variable) this->variable(term.value.integer);
    if (op == element) array(term.value.integer, term.b);
  }

  void check_size(const Size& size) const {
    formula(size.formula);
    const Term& term = plan_.terms[size.formula];
    if (term.op == Term::Op::variable) demand_index(term.value.integer, plan_.parameters.size() + plan_.symbolic_sizes);
  }

  void check_parameter(const Parameter& parameter) const {
    demand(is_power_of_two(parameter.alignment));
    demand(parameter.strides.empty() || parameter.strides.size() == parameter.shape.size());
    demand(parameter.kind == Parameter::Kind::tensor || parameter.shape.empty());
    for (const Size& size : parameter.shape) check_size(size);
    for (const Size& size : parameter.strides) check_size(size);
    if (parameter.offset.formula != no_formula) check_size(parameter.offset);
  }

  void check_launch(const Launch& launch) const {
    demand(launch.kernel < data_.programs.front().kernels.size());
    const Kernel& kernel = data_.programs.front().kernels[launch.kernel];
    demand(launch.arguments.size() <= kernel.parameters.size());
    demand(launch.shared_counts.size() == kernel.shared_arrays.size());
    for (const auto* formulas : {&launch.arguments, &launch.shared_counts, &launch.index_bounds}) {
      for (const Formula each : *formulas) formula(each);
    }
    for (size_t axis = 0; axis < 3 && launch.grid[axis] != no_formula; ++axis) {
      formula(launch.grid[axis]);
      formula(launch.block[axis]);
    }
    for (const size_t form : {launch.wide_program, launch.aliasing_program}) {
      demand(form < data_.programs.size() && !data_.programs[form].kernels.empty());
    }
  }

  void check_steps(const std::vector<Step>& steps) const {
    for (const Step& step : steps) {
      check_step(step);
      check_steps(step.body);
      check_steps(step.otherwise);
    }
  }

  void check_step(const Step& step) const {
    switch (step.kind) {
      case Step::Kind::assign_element:
        array(step.variable, step.c);
        formula(step.b);
        return formula(step.a);
      case Step::Kind::loop:
        formula(step.b);
        [[fallthrough]];
      case Step::Kind::assign:
      case Step::Kind::allocate:
        variable(step.variable);
        [[fallthrough]];
      case Step::Kind::require:
      case Step::Kind::branch:
      case Step::Kind::while_loop:
        return formula(step.a);
      case Step::Kind::finish:
        if (step.a != no_formula) formula(step.a);
        return;
      case Step::Kind::launch:
        if (step.variable >= 0) variable(step.variable);
        return demand_index(step.a, plan_.launches.size());
      case Step::Kind::break_loop:
      case Step::Kind::continue_loop:
        return;
    }
  }

  const ModuleData& data_;
  const Plan& plan_;
};

}  // namespace

void require_consistency(const ModuleData& data) {
  demand(!data.plans.empty() && !data.programs.empty());
  for (const Plan& plan : data.plans) PlanChecker(data, plan).check();
}

}  // namespace stratir::runtime
