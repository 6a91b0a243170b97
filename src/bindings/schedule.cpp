#include "schedule/schedule.h"

#include "bindings/convert.h"
#include "ir/build.h"
#include "schedule/marked_loops.h"
#include "support/error.h"

namespace stratir::bindings {
namespace {

using schedule::Argument;
using schedule::Arguments;
using schedule::Schedule;

struct Trace {
  schedule::Trace instructions;
};

Argument to_argument(nb::handle object, int depth = 0);

Arguments to_arguments(nb::handle items, int depth) {
  if (depth > 32) throw Error("an argument of a schedule is nested too deeply");
  Arguments arguments;
  if (is_sequence(items)) arguments.reserve(nb::len(items));
  for (const nb::handle item : items) arguments.push_back(to_argument(item, depth + 1));
  return arguments;
}

/// What a Python handle wraps, or null. Most arguments are handles, and this spares each a call into Python.
ir::Expr token_of(nb::handle object) {
  static const nb::handle name = PyUnicode_InternFromString("_token");
  const nb::object token = nb::getattr(object, name, nb::none());
  return nb::isinstance<ir::Var>(token) ? nb::cast<const ir::Expr&>(token) : ir::Expr();
}

Argument to_argument(nb::handle object, int depth) {
  if (object.is_none() || nb::isinstance<nb::str>(object) || nb::isinstance<nb::int_>(object) ||
      nb::isinstance<nb::float_>(object) || nb::isinstance<nb::dict>(object)) {
    return to_value(object);
  }
  if (is_sequence(object)) return to_arguments(object, depth);
  if (ir::Expr token = token_of(object)) return token;
  if (nb::isinstance<ir::Buffer>(object)) return to_buffer(object)->data;
  if (const ir::Expr expr = try_expr(object)) {
    if (const auto* text = expr.as<ir::StringLiteral>()) return Value(text->value);
    return expr;
  }
  if (!nb::hasattr(object, "final_indices")) return to_value(object);
  std::vector<ir::Var> params;
  for (const nb::handle param : object.attr("initial_indices")) params.push_back(to_var(param));
  return {std::move(params), to_arguments(object.attr("final_indices"), depth)};
}

nb::object decision_of(const Argument& argument) {
  if (argument.kind != Argument::Kind::list) return argument.expr ? to_python(argument.expr) : to_python(argument.data);
  nb::list items;
  for (const Argument& item : argument.items) items.append(decision_of(item));
  return items;
}

nb::list describe_instructions(const Trace& trace) {
  nb::list rows;
  for (const schedule::Instruction& one : trace.instructions) {
    rows.append(nb::make_tuple(to_str(one.name), to_str(to_python(one)),
                               one.has_decision() ? decision_of(one.arguments.back()) : nb::none()));
  }
  return rows;
}

Trace with_decision(Trace trace, size_t index, nb::handle decision) {
  if (index >= trace.instructions.size() || !trace.instructions[index].has_decision()) {
    throw Error(cat("instruction ", index, " of the trace is no sample_ call")).of_kind(Error::Kind::schedule);
  }
  trace.instructions[index].arguments.back() = to_argument(decision);
  return trace;
}

std::optional<schedule::TensorIntrinsic> registered_intrinsic(std::string_view name) {
  const nb::object found = nb::module_::import_("stratir._tensor_intrin").attr("_registered").attr("get")(to_str(name));
  if (found.is_none()) return std::nullopt;
  return schedule::TensorIntrinsic{nb::cast<ir::Function>(found[0]), nb::cast<ir::Function>(found[1])};
}

nb::object built_in_intrinsic(nb::handle name) {
  const auto found = schedule::built_in_intrinsic(to_text(name));
  return found ? nb::object(nb::make_tuple(found->description, found->implementation)) : nb::none();
}

ir::Function tensorize_marked_loops(const ir::Function& function, const nb::list& given) {
  const auto part = [](nb::handle one) {
    return one.is_none() ? std::nullopt : std::optional(nb::cast<ir::Function>(one));
  };
  std::vector<schedule::StageIntrinsic> intrinsics;
  for (const nb::handle parts : given)
    intrinsics.push_back(
        {nb::cast<ir::Function>(parts[0]), nb::cast<ir::Function>(parts[1]), part(parts[2]), part(parts[3])});
  return schedule::tensorize_marked_loops(function, intrinsics);
}

void replay(Schedule& self, const Trace& trace) {
  self.use_intrinsics(registered_intrinsic);
  self.replay(trace.instructions);
}

nb::list apply(Schedule& self, nb::handle name, nb::handle arguments) {
  self.use_intrinsics(registered_intrinsic);
  const schedule::Handles results = self.apply(to_text(name), to_arguments(arguments, 0));
  return to_python(ir::Exprs(results.begin(), results.end()));
}

}  // namespace

void bind_schedule(nb::module_& module) {
  module.def("tensorize_marked_loops", tensorize_marked_loops);
  module.def("built_in_intrinsic", built_in_intrinsic, nb::arg().none());
  module.def("check_intrinsic", [](const ir::Function& description, const ir::Function& implementation) {
    schedule::check_intrinsic({description, implementation});
  });
  nb::class_<Trace>(module, "Trace")
      .def_static(
          "from_json", [](nb::handle json) { return Trace{schedule::trace_from_json(to_value(json))}; },
          nb::arg().none())
      .def("to_json", [](const Trace& self) { return to_python(schedule::to_json(self.instructions)); })
      .def("describe", describe_instructions)
      .def("with_decision", with_decision, nb::arg(), nb::arg().none());

  nb::class_<Schedule>(module, "Schedule")
      .def(nb::init<const ir::Module&>())
      .def("copy", [](const Schedule& self) { return self; })
      .def("apply", apply)
      .def("replay", replay)
      .def("seed", &Schedule::seed)
      .def("fork_seed", &Schedule::fork_seed)
      .def("module", &Schedule::module)
      .def("trace", [](const Schedule& self) { return Trace{self.trace()}; })
      .def("working_on", [](const Schedule& self) { return to_str(self.working_on()); })
      .def("statement",
           [](Schedule& self, nb::handle handle) { return to_python(self.statement(to_argument(handle))); })
      .def("parent", [](Schedule& self, nb::handle handle) { return to_python(self.parent(to_argument(handle))); })
      .def(
          "value", [](Schedule& self, nb::handle expr) { return self.value(to_argument(expr)); }, nb::arg().none())
      .def(
          "axis_count",
          [](Schedule& self, nb::handle block) {
            const ir::Stmt stmt = self.statement(to_argument(block));
            return stmt.as<ir::Block>() ? stmt.get<ir::Block>().axes.size() : 0;
          },
          nb::arg().none())
      .def(
          "buffer",
          [](Schedule& self, nb::handle block, nb::handle which) {
            return to_python(self.buffer(to_argument(block), to_argument(which)));
          },
          nb::arg().none(), nb::arg().none());
}

}  // namespace stratir::bindings
