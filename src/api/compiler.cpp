#include "api/call.h"
#include "autoschedule/autoschedule.h"
#include "driver/devices.h"
#include "driver/saving.h"
#include "ir/printer.h"
#include "runtime/system/files.h"
#include "schedule/step.h"
#include "script/parse.h"
#include "stratir/stratir.h"
#include "support/error.h"

namespace stratir {

/// The public classes hold untyped pointers, so that their header needs none of the compiler's.
struct Internals {
  static Program wrap(ir::Module module) {
    Program program;
    program.module_ = std::make_shared<const ir::Module>(std::move(module));
    return program;
  }

  static Operand wrap(schedule::Argument argument) {
    return Operand(std::shared_ptr<const void>(std::make_shared<const schedule::Argument>(std::move(argument))));
  }

  static Schedule wrap(const schedule::Schedule& native) {
    Schedule wrapped;
    wrapped.schedule_ = std::make_shared<schedule::Schedule>(native);
    return wrapped;
  }

  static Module wrap(const std::shared_ptr<const driver::BuiltModule>& built) {
    Module module;
    module.built_ = built;
    module.handle_ = std::make_shared<const StratirModule>(StratirModule{{built, &built->module}});
    return module;
  }

  static const ir::Module& of(const Program& program) { return held<const ir::Module>(program.module_); }
  static schedule::Schedule& of(const Schedule& wrapped) { return held<schedule::Schedule>(wrapped.schedule_); }
  static const driver::BuiltModule& of(const Module& module) { return held<const driver::BuiltModule>(module.built_); }

  static schedule::Arguments of(std::span<const Operand> operands) {
    schedule::Arguments arguments;
    for (const Operand& operand : operands) arguments.push_back(held<const schedule::Argument>(operand.argument_));
    return arguments;
  }

  template <class T, class Pointer>
  static T& held(const Pointer& pointer) {
    if (!pointer) throw Error("an object of Stratir's is used after it was moved from");
    return *static_cast<T*>(pointer.get());
  }
};

namespace {

runtime::Device* chosen_device(std::string_view kind, int index) {
  return index < 0 ? nullptr : &driver::find_device(kind, index);
}

/// Python's `reorder(i, j)` and `fuse(i, j, True)` stand for a list of loops and then the rest.
void gather_spread(std::string_view primitive, schedule::Arguments& arguments) {
  const std::vector<schedule::Parameter>& params = schedule::find_primitive(primitive).params;
  if (params.empty() || !params.front().is_spread) return;
  auto end = arguments.begin();
  while (end != arguments.end() && end->kind == schedule::Argument::Kind::expr) ++end;
  if (end == arguments.begin()) return;
  schedule::Arguments items(arguments.begin(), end);
  arguments.insert(arguments.erase(arguments.begin(), end), std::move(items));
}

}  // namespace

Program Program::parse(std::string_view script, std::string_view file_name) {
  return Internals::wrap(script::parse_module(std::string(script), std::string(file_name)));
}

std::string Program::script() const { return ir::to_script(Internals::of(*this)); }

Operand::Operand(std::nullopt_t /*none*/) : Operand(Internals::wrap(schedule::Argument())) {}
Operand::Operand(bool flag) : Operand(Internals::wrap(schedule::Argument(flag))) {}
Operand::Operand(double number) : Operand(Internals::wrap(schedule::Argument(Value(number)))) {}
Operand::Operand(const char* text) : Operand(Internals::wrap(text ? schedule::Argument(text) : schedule::Argument())) {}
Operand::Operand(const std::string& text) : Operand(Internals::wrap(schedule::Argument(Value(text)))) {}
Operand::Operand(std::initializer_list<Operand> items) : Operand(std::vector<Operand>(items)) {}
Operand::Operand(const std::vector<Operand>& items)
    : Operand(Internals::wrap(schedule::Argument(Internals::of(items)))) {}
Operand Operand::integer(int64_t number) { return Internals::wrap(schedule::Argument(number)); }

Operand Operand::index_map(std::string_view parameters, std::string_view results) {
  std::string text = "@T.prim_func\ndef index_map(";
  for (const std::string& name : split_text(parameters, ",")) append(text, name, ": T.int32, ");
  append(text, "):\n    T.call_extern(\"int32\", \"results\", ", results, ")\n");
  const ir::Function function = script::parse_function(std::move(text), "<index map>");
  const auto* statement = function.body.as<ir::Evaluate>();
  const auto* call = statement ? statement->value.as<ir::Call>() : nullptr;
  if (!call) throw Error(cat(quote(results), " is no list of indices"));
  std::vector<ir::Var> variables;
  for (const ir::Param& param : function.params) variables.push_back(param.var);
  return Internals::wrap(schedule::Argument(variables, schedule::Arguments(call->args.begin(), call->args.end())));
}

Schedule::Schedule(const Program& program) : Schedule(Internals::wrap(schedule::Schedule(Internals::of(program)))) {}

Schedule Schedule::automatic(const Program& program, std::string_view target) {
  autoschedule::Knobs knobs;
  const Target fitted = driver::target_for_schedules(parse_target(target));
  return Internals::wrap(autoschedule::autoschedule(Internals::of(program), fitted, knobs));
}

std::vector<Operand> Schedule::apply(std::string_view primitive, const std::vector<Operand>& arguments) {
  if (schedule_.use_count() > 1) *this = Internals::wrap(Internals::of(*this));
  schedule::Arguments given = Internals::of(arguments);
  gather_spread(primitive, given);
  std::vector<Operand> results;
  for (const schedule::Handle& handle : Internals::of(*this).apply(primitive, std::move(given))) {
    results.push_back(Internals::wrap(schedule::Argument(handle)));
  }
  return results;
}

// Asking for the module brings the schedule's own up to date, which copies that share it must not see.
Program Schedule::program() const { return Internals::wrap(schedule::Schedule(Internals::of(*this)).module()); }

std::string Schedule::trace() const {
  std::string lines;
  for (const schedule::Instruction& one : Internals::of(*this).trace()) append(lines, schedule::to_python(one), '\n');
  return lines;
}

Module Module::build(const Program& program, std::string_view target, int device) {
  const Target parsed = parse_target(target);
  return Internals::wrap(
      driver::build(Internals::of(program), parsed, {.device = chosen_device(name_of(parsed.kind), device)}));
}

Module Module::load(const std::string& path, int device) {
  runtime::SavedModule saved = runtime::read_module(path);
  runtime::Device* chosen = chosen_device(saved.data.kind, device);
  return Internals::wrap(driver::restore(std::move(saved), chosen));
}

void Module::save(const std::string& path) const { driver::save(Internals::of(*this), path); }

std::string Module::source() const { return Internals::of(*this).module.data().programs.front().source; }

const StratirModule* Module::handle() const { return handle_.get(); }

StratirValue Module::invoke(const char* function, std::initializer_list<StratirValue> arguments) const {
  return api::call(Internals::of(*this).module, function, arguments);
}

}  // namespace stratir
