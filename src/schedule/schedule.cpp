#include "schedule/schedule.h"

#include "ir/rewrite.h"
#include "schedule/refusal.h"
#include "schedule/step.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// Runs `work`, and says in any refusal what was asked for.
void attempt(std::string_view name, Step& step, FunctionRef<void()> work) {
  try {
    work();
  } catch (const Refusal& refusal) {
    const std::string subjects = step.subjects();
    throw refusal.to_error(cat(name, subjects.empty() ? "" : " of ", subjects), step.span());
  } catch (Error& error) {
    error.locate(step.span());
    throw std::move(error).of_kind(Error::Kind::schedule);
  }
}

Argument renamed(Argument argument, const Substitution& handles) {
  argument.expr = substitute(argument.expr, handles);
  for (Argument& item : argument.items) item = renamed(std::move(item), handles);
  return argument;
}

/// A trace must not hold what only this process knows, so a buffer goes into it by its name.
void name_buffers(Arguments& arguments, const State& state) {
  for (Argument& argument : arguments) {
    if (!argument.expr.as<Variable>() || !argument.expr.dtype().is_handle()) continue;
    if (!state.meanings.contains(argument.expr.as_var())) argument = Value(argument.expr.as_var()->name);
  }
}

}  // namespace

Schedule::Schedule(const Module& module, uint64_t seed) : state_(std::make_unique<State>()) {
  state_->module = module;
  for (const Module::Entry& entry : module.functions) state_->programs.emplace_back(entry.function);
  if (module.find("main")) state_->working_on = "main";
  if (module.functions.size() == 1) state_->working_on = module.functions[0].key;
  this->seed(seed);
}

Schedule::Schedule(const Schedule& other) : state_(std::make_unique<State>(*other.state_)) {}

Schedule& Schedule::operator=(const Schedule& other) {
  *state_ = *other.state_;
  return *this;
}

Schedule::~Schedule() = default;

Handles Schedule::apply(std::string_view name, Arguments arguments) {
  const Primitive& primitive = find_primitive(name);
  const size_t given = arguments.size();
  while (arguments.size() < primitive.params.size() && primitive.params[arguments.size()].fallback) {
    arguments.emplace_back(*primitive.params[arguments.size()].fallback);
  }
  const bool fits = arguments.size() == primitive.params.size();
  Step step(*state_, std::move(arguments));
  Handles results;
  attempt(name, step, [&] {
    if (!fits) refuse(cat("it takes ", primitive.params.size(), " arguments, and got ", given));
    primitive.run(step);
    results = step.commit(*state_, name);
  });
  name_buffers(state_->trace.back().arguments, *state_);
  return results;
}

void Schedule::replay(const Trace& trace) {
  Schedule next = *this;
  Substitution handles;
  for (const Instruction& instruction : trace) {
    const Handles results = next.apply(instruction.name, renamed(instruction.arguments, handles).items);
    if (results.size() != instruction.results.size()) {
      throw Error(cat("the trace does not fit this program: ", to_python(instruction), " gives ", results.size(),
                      " results here"))
          .of_kind(Error::Kind::schedule);
    }
    for (size_t i = 0; i < results.size(); ++i) handles[instruction.results[i]] = results[i];
  }
  state_ = std::move(next.state_);
}

void Schedule::use_intrinsics(IntrinsicSource source) { state_->intrinsics = source; }

void Schedule::seed(uint64_t seed) { state_->random = Random(seed); }

uint64_t Schedule::fork_seed() { return state_->random.next() % INT32_MAX + 1; }

Module Schedule::module() {
  Module module = state_->module;
  for (size_t i = 0; i < module.functions.size(); ++i) module.functions[i].function = state_->programs[i].published();
  return module;
}

const Trace& Schedule::trace() const { return state_->trace; }

const std::string& Schedule::working_on() const { return state_->working_on; }

Stmt Schedule::statement(const Argument& handle) {
  Step step(*state_, {});
  Stmt stmt;
  attempt("get", step, [&] {
    const Site& site = step.site(handle);
    stmt = state_->programs[step.function()].published(site);
  });
  return stmt;
}

Handle Schedule::parent(const Argument& handle) {
  Step step(*state_, {});
  const Site* parent = nullptr;
  attempt("get", step, [&] { parent = step.site(handle).parent; });
  if (!parent) return {};
  const Handle result(parent->loop() ? "loop" : "block", dtypes::handle);
  state_->meanings.emplace(
      result, Meaning{parent->loop() ? Meaning::Kind::loop : Meaning::Kind::block, step.function(), parent->place});
  return result;
}

int64_t Schedule::value(const Argument& expr) {
  Step step(*state_, {});
  int64_t value = 0;
  attempt("get", step, [&] { value = step.integer(expr); });
  return value;
}

Buffer Schedule::buffer(const Argument& block, const Argument& which) {
  Step step(*state_, {});
  Buffer buffer;
  attempt("the look-up of a buffer", step, [&] { buffer = step.buffer(step.block(block), which).first; });
  return buffer;
}

const Tree& Schedule::tree() const { return state_->programs[Step(*state_, {}).function()].tree(); }

const Site* Schedule::find(const Handle& handle) const {
  const auto found = state_->meanings.find(handle);
  if (found == state_->meanings.end() || found->second.place == Place()) return nullptr;
  return state_->programs[found->second.function].tree().find(found->second.place);
}

Handle Schedule::handle_of(const Site& site) const {
  if (site.place == Place()) return {};
  const size_t function = Step(*state_, {}).function();
  for (const Instruction& instruction : state_->trace) {
    for (const Handle& result : instruction.results) {
      const Meaning& meaning = state_->meanings.at(result);
      if (meaning.function == function && meaning.place == site.place) return result;
    }
  }
  return {};
}

Schedule::Mark Schedule::mark() const {
  return {std::make_shared<const State>(
              State{{}, state_->programs, state_->working_on, {}, state_->traced_handles, {}, state_->random}),
          state_->trace.size()};
}

void Schedule::roll_back(const Mark& mark) {
  for (; state_->trace.size() > mark.instructions; state_->trace.pop_back()) {
    for (const Handle& result : state_->trace.back().results) state_->meanings.erase(result);
  }
  state_->programs = mark.state->programs;
  state_->working_on = mark.state->working_on;
  state_->traced_handles = mark.state->traced_handles;
  state_->random = mark.state->random;
}

}  // namespace stratir::schedule
