#include "bindings/signatures.h"

#include "bindings/convert.h"

namespace stratir::bindings {
namespace {

using TermOp = runtime::Term::Op;

constexpr std::pair<TermOp, const char*> size_operators[] = {
    {TermOp::add, "+"},       {TermOp::sub, "-"},         {TermOp::mul, "*"},          {TermOp::floor_div, "//"},
    {TermOp::floor_mod, "%"}, {TermOp::div, "//"},        {TermOp::mod, "%"},          {TermOp::min, "min"},
    {TermOp::max, "max"},     {TermOp::shift_left, "<<"}, {TermOp::shift_right, ">>"},
};

nb::object formula_to_python(const runtime::Plan& plan, runtime::Formula formula) {
  const runtime::Term& term = plan.terms[formula];
  if (!term.dtype.is_integer()) return nb::make_tuple("?");
  if (term.op == TermOp::constant) return nb::int_(term.value.integer);
  if (term.op == TermOp::variable) return nb::make_tuple("variable", term.value.integer);
  if (term.op == TermOp::cast) return formula_to_python(plan, term.a);
  for (const auto& [op, name] : size_operators) {
    if (op == term.op) return nb::make_tuple(name, formula_to_python(plan, term.a), formula_to_python(plan, term.b));
  }
  return nb::make_tuple("?");
}

}  // namespace

nb::object describe_signature(const runtime::Plan& plan) {
  const nb::module_ types = nb::module_::import_("stratir._signature");
  const auto sizes_of = [&](const std::vector<runtime::Size>& sizes) {
    nb::list items;
    for (const runtime::Size& size : sizes)
      items.append(types.attr("Size")(to_str(size.text), formula_to_python(plan, size.formula)));
    return nb::tuple(items);
  };
  const auto dtype_name = [](DType dtype) { return to_str(dtype.is_void() ? "" : dtype.name()); };
  constexpr const char* kinds[] = {"scalar", "pointer", "tensor"};
  nb::list parameters;
  for (const runtime::Parameter& parameter : plan.parameters) {
    parameters.append(types.attr("Parameter")(to_str(parameter.name), kinds[static_cast<size_t>(parameter.kind)],
                                              dtype_name(parameter.dtype), sizes_of(parameter.shape),
                                              sizes_of(parameter.strides), parameter.is_written));
  }
  return types.attr("Signature")(to_str(plan.name), nb::tuple(parameters), dtype_name(plan.return_type));
}

}  // namespace stratir::bindings
