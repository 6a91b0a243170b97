#include "codegen/text/printer.h"

#include <algorithm>

#include "codegen/requirements.h"
#include "ir/build.h"
#include "ir/visit.h"
#include "support/error.h"

namespace stratir::codegen {

using namespace ir;

namespace {

Expr end_of(const For& loop) {
  const auto* difference = loop.extent.as<Binary>();
  if (difference && difference->op == BinaryOp::sub && equal(difference->b, loop.min)) return difference->a;
  return loop.min + loop.extent;
}

}  // namespace

Printer::Printer(const Function& kernel, bool (*is_reserved)(std::string_view name))
    : kernel_(kernel), memory_(kernel), names_(is_reserved) {
  for_each_expr(kernel.body, [&](const Expr& expr) {
    const auto* function = expr.as<Call>();
    if (!function) return;
    if (function->intrinsic != Intrinsic::call_extern && function->intrinsic != Intrinsic::call_pure_extern) return;
    if (!is_identifier(function->name)) {
      throw Error(expr.span(), cat(quote(function->name), " is not the name of a function"))
          .help("an external function's name has letters, digits and underscores alone");
    }
    names_.reserve(function->name);
  });
}

const std::string& Printer::define(const Var& var, std::string_view wanted) { return variables_[var] = claim(wanted); }

const std::string& Printer::define_view(const Buffer& view) { return views_[view] = claim(view->name); }

const std::string& Printer::name_of(const Var& var) const {
  const auto found = variables_.find(var);
  STRATIR_ASSERT(found != variables_.end());
  return found->second;
}

const std::string& Printer::name_of(const Buffer& buffer) const {
  const auto found = views_.find(buffer);
  return found == views_.end() ? name_of(buffer->data) : found->second;
}

void Printer::open(std::string_view head) {
  line(head, head.empty() ? "{" : " {");
  scopes_.push_back(names_.mark());
}

void Printer::close(std::string_view tail) {
  names_.release(scopes_.back());
  scopes_.pop_back();
  if (!tail.empty()) line(tail);
}

void Printer::hoist(FunctionRef<void()> write) {
  std::string interrupted = std::exchange(code_, {});
  const size_t outer = std::exchange(outer_scopes_, scopes_.size());
  write();
  append(result_.code, code_, '\n');
  outer_scopes_ = outer;
  code_ = std::move(interrupted);
}

void Printer::require(std::string helper) {
  std::vector<std::string>& helpers = result_.helpers;
  if (std::find(helpers.begin(), helpers.end(), helper) == helpers.end()) helpers.push_back(std::move(helper));
}

PrintedKernel Printer::finish() {
  result_.code += code_;
  return std::move(result_);
}

std::string Printer::comment(std::string_view text) {
  if (text.empty()) return {};
  std::string out = "  // ";
  for (const char letter : text) {
    const bool is_harmless = letter >= ' ' && letter <= '~' && letter != '\\' && letter != '?';
    out += is_harmless ? letter : '.';
  }
  return out;
}

std::string Printer::pointer_type(const Buffer& buffer, const std::string& element) {
  const MemoryUse::Facts facts = memory_.of(buffer->data);
  return cat(facts.origin == MemoryUse::Origin::tensor && !facts.is_written ? "const " : "", element, '*');
}

std::string Printer::declaration(DType dtype, const std::string& name, bool is_constant) {
  if (dtype.is_handle()) return cat(type(dtype), is_constant ? " const " : " ", name);
  return cat(is_constant ? "const " : "", type(dtype), ' ', name);
}

bool Printer::is_scalar(const Buffer& buffer) const {
  if (is_shared(buffer->scope) || !is_integer(buffer->shape[0], 1)) return false;
  const MemoryUse::Facts facts = memory_.of(buffer->data);
  return facts.origin == MemoryUse::Origin::allocation && !facts.escapes && !facts.has_views;
}

void Printer::print(const Stmt& stmt) {
  switch (stmt.kind()) {
    case StmtKind::sequence:
      return print_sequence(stmt.get<Sequence>().items);
    case StmtKind::store:
      return print_store(stmt.get<Store>());
    case StmtKind::let:
      return print_let(stmt.get<Let>());
    case StmtKind::allocate:
      return print_allocate(stmt.get<Allocate>().buffer);
    case StmtKind::view:
      return print_view(stmt.get<View>().buffer);
    case StmtKind::branch:
      return print_branch(stmt.get<If>());
    case StmtKind::loop:
      return print_loop(stmt.get<For>());
    case StmtKind::while_loop:
      open(cat("while (", print(stmt.get<While>().condition), ')'));
      print(stmt.get<While>().body);
      return close();
    case StmtKind::jump:
      return line(stmt.get<Jump>().leaves_loop ? "break;" : "continue;");
    case StmtKind::return_value:
      return print_return(stmt);
    case StmtKind::evaluate:
      return print_evaluate(stmt.get<Evaluate>().value);
    case StmtKind::assertion:
      return print_assertion(stmt);
    case StmtKind::barrier:
      return print_barrier(stmt.get<Barrier>());
    case StmtKind::attribute:
    case StmtKind::block:
    case StmtKind::allreduce:
      break;
  }
  STRATIR_UNREACHABLE();
}

/// A scalar that is set as soon as it is declared takes one line.
void Printer::print_sequence(const Stmts& items) {
  for (size_t at = 0; at < items.size(); ++at) {
    const auto* allocate = items[at].as<Allocate>();
    const auto* store = allocate && at + 1 < items.size() ? items[at + 1].as<Store>() : nullptr;
    if (store && store->buffer == allocate->buffer && is_scalar(store->buffer) && !store->buffer->dtype.is_bool()) {
      const std::string declared = declaration(store->buffer->dtype, define(store->buffer), false);
      line(declared, " = ", print(store->value), ';');
      ++at;
    } else {
      print(items[at]);
    }
  }
}

void Printer::print_branch(const If& first) {
  const If* branch = &first;
  open(cat("if (", print(branch->condition), ')'));
  print(branch->then_body);
  while (branch->else_body.as<If>()) {
    branch = &branch->else_body.get<If>();
    close("");
    open(cat("} else if (", print(branch->condition), ')'));
    print(branch->then_body);
  }
  if (branch->else_body && !is_nothing(branch->else_body)) {
    close("");
    open("} else");
    print(branch->else_body);
  }
  close();
}

void Printer::print_assertion(const Stmt& stmt) {
  result_.failures.push_back({stmt.get<Assert>().message, stmt.span()});
  open(cat("if (", print(Expr(Not{stmt.get<Assert>().condition})), ')'));
  print_failure(static_cast<int>(result_.failures.size()));
  close();
}

void Printer::print_let(const Let& let) {
  Code value = print(let.value);
  if (let.var.dtype().is_handle()) value = c_cast(type(dtypes::handle), value);
  line(declaration(let.var.dtype(), define(let.var), true), " = ", value, ';');
}

void Printer::print_allocate(const Buffer& buffer) {
  if (is_scalar(buffer)) return line(element_type(buffer), ' ', define(buffer), ';');
  line(element_type(buffer), ' ', define(buffer), '[', constant_length(buffer), "];");
}

void Printer::print_view(const Buffer& view) {
  const std::string pointer = pointer_type(view, element_type(view));
  Code start = c_cast(pointer, {name_of(view->data)});
  if (!is_integer(view->elem_offset, 0)) start = infix(BinaryOp::add, start, print_operand(view->elem_offset));
  line(pointer, " const ", define_view(view), " = ", start, ';');
}

void Printer::print_store(const Store& store) {
  const Code place = place_of(store.buffer, store.indices[0]);
  line(place, " = ", print(store.value), ';');
}

void Printer::print_loop(const For& loop) {
  Expr first = loop.min;
  Expr end = end_of(loop);
  if (first.reads_memory() || end.reads_memory()) {
    // The bounds count once, whatever the body stores.
    if (first.reads_memory()) {
      const Var start(loop.var->name + "_start", loop.var.dtype());
      print_let({start, first});
      first = start;
    }
    const Var stop(loop.var->name + "_end", loop.var.dtype());
    print_let({stop, first + loop.extent});
    end = stop;
  }
  const size_t mark = names_.mark();
  const std::string& name = define(loop.var);
  open(cat("for (", declaration(loop.var.dtype(), name, false), " = ", print_operand(first), "; ",
           infix(BinaryOp::lt, {name}, print_operand(end)), "; ", name, "++)"));
  print(loop.body);
  close();
  names_.release(mark);
}

void Printer::print_evaluate(const Expr& value) { line(print(value), ';'); }

void Printer::print_return(const Stmt& /*stmt*/) { line("return;"); }

}  // namespace stratir::codegen
