#include "schedule/step.h"

#include <algorithm>

#include "ir/build.h"
#include "schedule/refusal.h"

namespace stratir::schedule {
namespace {

using namespace ir;

[[noreturn]] void refuse_argument(const char* wanted, const Argument& argument) {
  refuse(cat("expected ", wanted, ", and got ", argument));
}

std::string suggestion(std::string_view name, const std::vector<std::string>& names, const char* what) {
  const std::string nearest = nearest_word(name, names);
  if (!nearest.empty()) return cat("did you mean '", nearest, "'?");
  return names.empty() ? "" : cat("the ", what, " are ", join(names));
}

bool is_named(const Buffer& buffer, const Argument& argument) {
  return argument.is_text() ? buffer->name == argument.data.text() : buffer->data.same_as(argument.expr);
}

}  // namespace

uint64_t Random::next() {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

double Random::fraction() { return static_cast<double>(next() >> 11) / static_cast<double>(uint64_t{1} << 53); }

Step::Step(const State& state, Arguments arguments)
    : state_(state), arguments_(std::move(arguments)), random_(state.random) {}

void Step::choose_function(size_t index) {
  if (function_ && *function_ != index) refuse("the arguments belong to different functions");
  function_ = index;
}

void Step::choose_function(const Argument& key) {
  const std::string& name = key.is_none() ? state_.working_on : text(key);
  std::vector<std::string> names;
  for (const Module::Entry& entry : state_.module.functions) {
    if (entry.key == name) return choose_function(names.size());
    names.push_back(entry.key);
  }
  if (key.is_none()) refuse("the module has no function 'main', and no single other one", "choose one with work_on");
  refuse(cat("the module has no function '", name, "'"), suggestion(name, names, "functions"));
}

size_t Step::function() {
  if (!function_) choose_function(Argument());
  return *function_;
}

const Tree& Step::tree() { return state_.programs[function()].tree(); }

Program& Step::program() { return program_ ? *program_ : program_.emplace(state_.programs[function()]); }

const Meaning* Step::meaning(const Argument& argument) const {
  const auto found = state_.meanings.find(argument.expr.as<Variable>() ? argument.expr.as_var() : Var());
  return found == state_.meanings.end() ? nullptr : &found->second;
}

const Site& Step::find_block(const std::string& name) {
  const Site* found = nullptr;
  for (const Site& site : tree().sites()) {
    if (!site.block() || site.block()->name != name) continue;
    if (found)
      refuse(site, cat("several blocks are named '", name, "'"),
             "reach one with get_child_blocks, get_producers or get_consumers");
    found = &site;
  }
  if (found) return *found;
  std::vector<std::string> names;
  for (const Site& site : tree().sites()) {
    if (site.block()) names.push_back(site.block()->name);
  }
  refuse(cat("no block is named '", name, "'"), suggestion(name, names, "blocks"));
}

const Site& Step::site(const Argument& argument) {
  if (argument.is_text()) return *subjects_.emplace_back(&find_block(argument.data.text()));
  const Meaning* known = meaning(argument);
  if (!known || known->kind == Meaning::Kind::number) refuse_argument("a block or a loop of this schedule", argument);
  if (known->place == Place()) refuse(cat(argument, " stands for no loop, and only compute_at takes it"));
  choose_function(known->function);
  const Site* found = tree().find(known->place);
  if (!found) {
    refuse(known->place.loop ? cat("loop '", known->place.loop->name, "' no longer exists")
                             : cat("the block ", argument, " no longer exists"),
           "use the results of the primitive that replaced it");
  }
  return *subjects_.emplace_back(found);
}

const Site& Step::block(const Argument& argument) {
  const Site& found = site(argument);
  if (!found.block()) refuse(found, "expected a block, and got a loop");
  return found;
}

const Site& Step::loop(const Argument& argument) {
  const Site& found = site(argument);
  if (!found.loop()) refuse(found, "expected a loop, and got a block");
  return found;
}

const Arguments& Step::list(const Argument& argument) const {
  if (argument.kind != Argument::Kind::list && !argument.is_none()) refuse_argument("a list", argument);
  return argument.items;
}

Sites Step::blocks(const Argument& argument) {
  Sites sites;
  for (const Argument& item : list(argument)) sites.push_back(&block(item));
  return sites;
}

Sites Step::loops(const Argument& argument) {
  Sites sites;
  for (const Argument& item : list(argument)) sites.push_back(&loop(item));
  return sites;
}

Buffer Step::buffer(const Site& block, const Argument& argument, bool is_write) {
  const std::vector<Region>& regions = is_write ? block.block()->writes : block.block()->reads;
  std::vector<std::string> names;
  for (const Region& region : regions) {
    if (is_named(region.buffer, argument)) return region.buffer;
    names.push_back(region.buffer->name);
  }
  const bool is_position = !argument.is_text() && !(argument.expr && argument.expr.dtype().is_handle());
  const int64_t position = is_position ? integer(argument) : -1;
  if (position >= 0 && static_cast<size_t>(position) < regions.size()) return regions[position].buffer;
  refuse(block, cat(block, is_write ? " writes [" : " reads [", join(names), "], and none of them is ", argument));
}

std::pair<Buffer, bool> Step::buffer(const Site& block, const Argument& argument) {
  if (argument.kind == Argument::Kind::list) {
    const Arguments& items = argument.items;
    if (items.size() != 2 || !items[0].is_text() || (items[0].data != "read" && items[0].data != "write")) {
      refuse_argument(R"(("read", position) or ("write", position))", argument);
    }
    const bool is_write = items[0].data == "write";
    return {buffer(block, items[1], is_write), is_write};
  }
  for (const bool is_write : {false, true}) {
    for (const Region& region : is_write ? block.block()->writes : block.block()->reads) {
      if (is_named(region.buffer, argument)) return {region.buffer, is_write};
    }
  }
  refuse(block, cat(block, " neither reads nor writes a buffer ", argument));
}

Expr Step::resolve(const Var& var) {
  const Meaning* known = meaning(var);
  if (known && known->kind == Meaning::Kind::number) return ir::integer(known->number);
  if (known) refuse_argument("a number", var);
  const Function& owner = tree().function();
  std::vector<Var> sizes = symbolic_sizes(owner);
  for (const Param& param : owner.params) {
    if (param.var.dtype().is_integer()) sizes.push_back(param.var);
  }
  if (std::find(sizes.begin(), sizes.end(), var) != sizes.end()) return var;
  for (const Var& size : sizes) {
    if (size->name == var->name) return size;
  }
  refuse(cat("'", var->name, "' is neither a size of the function nor a number that this schedule sampled"));
}

Expr Step::expr(const Argument& argument, const std::vector<Var>& params) {
  if (argument.kind == Argument::Kind::data && argument.data.kind() == Value::Kind::real)
    return real(argument.data.real());
  if (argument.kind == Argument::Kind::data && argument.data.kind() == Value::Kind::boolean)
    return boolean(argument.data.truthy());
  if (argument.kind == Argument::Kind::data && argument.data.kind() == Value::Kind::integer)
    return ir::integer(argument.data.integer());
  if (argument.kind != Argument::Kind::expr) refuse_argument("a number", argument);
  if (argument.expr.reads_memory()) refuse_argument("an expression that reads no buffer", argument);
  return rewrite_exprs(argument.expr, [&](const Expr& part) {
    if (const auto* node = part.as<Binary>()) return binary(node->op, node->a, node->b);
    if (const auto* node = part.as<Cast>()) return cast(node->dtype, node->value);
    const bool is_free = part.as<Variable>() && std::find(params.begin(), params.end(), part.as_var()) == params.end();
    return is_free ? resolve(part.as_var()) : part;
  });
}

int64_t Step::integer(const Argument& argument) {
  const auto value = as_integer(expr(argument));
  if (!value) refuse_argument("an integer", argument);
  return *value;
}

std::vector<int64_t> Step::integers(const Argument& argument) {
  std::vector<int64_t> values;
  for (const Argument& item : list(argument)) values.push_back(integer(item));
  return values;
}

bool Step::flag(const Argument& argument) const {
  const Value::Kind kind = argument.data.kind();
  if (kind != Value::Kind::boolean && kind != Value::Kind::integer) refuse_argument("True or False", argument);
  return argument.data.truthy();
}

const std::string& Step::text(const Argument& argument) const {
  if (!argument.is_text()) refuse_argument("a string", argument);
  return argument.data.text();
}

Value Step::data(const Argument& argument) {
  if (argument.kind == Argument::Kind::data) return argument.data;
  if (argument.kind != Argument::Kind::list) {
    const Expr value = expr(argument);
    return value.as<FloatLiteral>() ? Value(value.get<FloatLiteral>().value) : Value(integer(value));
  }
  std::vector<Value> items;
  for (const Argument& item : argument.items) items.push_back(data(item));
  return items;
}

IndexMap Step::index_map(const Argument& argument) {
  if (argument.kind != Argument::Kind::lambda) return {{}, {expr(argument)}};
  IndexMap map{argument.params, {}};
  for (const Argument& item : argument.items) map.results.push_back(expr(item, argument.params));
  return map;
}

void Step::give(const Place& place) {
  results_.push_back({place.loop ? Meaning::Kind::loop : Meaning::Kind::block, function(), place});
}

void Step::give(const Places& places) {
  for (const Place& place : places) give(place);
}

void Step::give(const Sites& sites) {
  for (const Site* site : sites) {
    if (site->place != Place()) give(site->place);
  }
}

void Step::give(Meaning::Kind kind, int64_t number) { results_.push_back({kind, function_.value_or(0), {}, number}); }

std::string Step::subjects() const {
  std::vector<std::string> names;
  const bool names_block =
      std::any_of(subjects_.begin(), subjects_.end(), [](const Site* site) { return site->block(); });
  for (auto site = subjects_.begin(); site != subjects_.end(); ++site) {
    if (std::find(subjects_.begin(), site, *site) == site) names.push_back(cat(**site));
  }
  std::string text = join(names);
  if (names_block || subjects_.empty()) return text;
  const Sites leaves = subjects_.back()->leaves();
  const auto last = std::find_if(leaves.rbegin(), leaves.rend(), [](const Site* leaf) { return leaf->block(); });
  return last == leaves.rend() ? text : cat(text, " of ", **last);
}

Span Step::span() const { return subjects_.empty() ? Span() : subjects_[0]->stmt.span(); }

Handles Step::commit(State& state, std::string_view name) {
  if (program_) program_->commit();
  subjects_.clear();
  if (program_) state.programs[*function_] = std::move(*program_);
  if (moves_work_) state.working_on = state.module.functions[*function_].key;
  state.random = random_;
  Handles handles;
  handles.reserve(results_.size());
  for (Meaning& result : results_) {
    const bool is_number = result.kind == Meaning::Kind::number;
    const char letter = is_number ? 'v' : result.kind == Meaning::Kind::loop ? 'l' : 'b';
    handles.emplace_back(cat(letter, state.traced_handles++), is_number ? dtypes::i32 : dtypes::handle);
    state.meanings.emplace(handles.back(), std::move(result));
  }
  state.trace.push_back({std::string(name), std::move(arguments_), handles});
  return handles;
}

}  // namespace stratir::schedule
