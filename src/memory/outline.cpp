#include "memory/outline.h"

#include <algorithm>
#include <utility>

#include "ir/build.h"
#include "ir/rewrite.h"
#include "memory/landings.h"

namespace stratir::memory {
namespace {

using namespace ir;

/// Bindings may use each other twice over, so expanding them all could take for ever.
constexpr int max_expansions = 64;

bool ends_in_jump(const Stmt& body) {
  const auto items = items_of(body);
  return !items.empty() && (items.back().as<Jump>() || items.back().as<Return>());
}

Expr expand_within(const Outline& outline, const Expr& index, int& budget) {
  return rewrite_exprs(index, [&](const Expr& expr) {
    const int step = expr.as<Variable>() ? outline.definition_of(expr.as_var()) : none;
    const auto* let = step == none ? nullptr : outline[step].stmt.as<Let>();
    return let && !let->value.reads_memory() && budget-- > 0 ? expand_within(outline, let->value, budget) : expr;
  });
}

}  // namespace

class Outline::Builder {
 public:
  explicit Builder(Outline& outline) : out_(outline) {}

  void add_body(const Stmt& body, int parent) {
    const int outer_guard = guard_;
    for (const Stmt& item : items_of(body)) add_statement(item, parent);
    guard_ = outer_guard;
  }

 private:
  void add_statement(const Stmt& stmt, int parent) {
    const int step = step_ = out_.steps();
    Statement entry{stmt, parent, step, step + 1, none, 0, guard_};
    if (parent != none) {
      const bool in_loop = goes_round(out_[parent].stmt);
      entry.loop = in_loop ? parent : out_[parent].loop;
      entry.loop_depth = out_[parent].loop_depth + (in_loop ? 1 : 0);
    }
    out_.statements_.push_back(std::move(entry));
    add_own_parts(stmt);
    if (const auto* branch = stmt.as<If>()) return add_branch(*branch, step);
    for_each_child(stmt, {}, [&](const Stmt& body) { add_body(body, step); });
    out_.statements_[step].last = out_.steps() - 1;
    out_.statements_[step].else_step = out_.steps();
  }

  void add_branch(const If& branch, int step) {
    const int outer = guard_;
    assume(branch.condition, step);
    add_body(branch.then_body, step);
    guard_ = outer;
    out_.statements_[step].else_step = out_.steps();
    const bool rest_is_else = ends_in_jump(branch.then_body);
    if (branch.else_body || rest_is_else) assume(logical_not(branch.condition), step);
    add_body(branch.else_body, step);
    if (!rest_is_else) guard_ = outer;
    out_.statements_[step].last = out_.steps() - 1;
  }

  void assume(const Expr& condition, int step) {
    out_.guards_.push_back({condition, step, guard_});
    guard_ = static_cast<int>(out_.guards_.size()) - 1;
  }

  void add_own_parts(const Stmt& stmt) {
    if (const auto* store = stmt.as<Store>()) {
      store->value.dtype().is_handle() ? derive(held_pointers_[store->buffer->data], store->value) : scan(store->value);
      return add_access(Mode::write, store->buffer, store->indices, store->predicate, stmt.span());
    }
    if (const auto* let = stmt.as<Let>()) {
      out_.definitions_[let->var] = step_;
      return let->var.dtype().is_handle() ? derive(derived_[let->var], let->value) : scan(let->value);
    }
    if (const auto* attribute = stmt.as<Attribute>()) return scan(attribute->value, Mode::mention);
    for_each_child(stmt, [&](const Expr& expr) { scan(expr); }, {});
    if (const auto* loop = stmt.as<For>()) {
      out_.definitions_[loop->var] = step_;
    } else if (const auto* allocate = stmt.as<Allocate>()) {
      Storage& storage = out_.storages_[storage_at(allocate->buffer->data, allocate->buffer->scope)];
      storage.step = step_;
      storage.buffer = allocate->buffer;
    } else if (const auto* view = stmt.as<View>(); view && !derived_.contains(view->buffer->data)) {
      out_.storages_[storage_at(view->buffer->data, view->buffer->scope)].views.push_back(step_);
    }
  }

  /// Notes where a pointer that is computed by `value` may point.
  void derive(std::vector<int>& storages, const Expr& value) {
    const size_t before = out_.uses_.size();
    scan(value, value.has_effect() ? Mode::unknown : Mode::mention);
    for (size_t at = before; at < out_.uses_.size(); ++at) {
      const Use& use = out_.uses_[at];
      if (!use.indices && std::find(storages.begin(), storages.end(), use.storage) == storages.end()) {
        storages.push_back(use.storage);
      }
    }
  }

  int storage_at(const Var& data, Scope scope) {
    const auto [found, is_new] = out_.storage_of_.emplace(data, static_cast<int>(out_.storages_.size()));
    if (is_new) out_.storages_.push_back({data, scope});
    return found->second;
  }

  void add_use(const Use& use) {
    Storage& storage = out_.storages_[use.storage];
    storage.uses.push_back(static_cast<int>(out_.uses_.size()));
    storage.is_written = storage.is_written || use.may_write();
    storage.escapes = storage.escapes || !use.indices;
    out_.uses_.push_back(use);
  }

  void add_anywhere(Mode mode, const std::vector<int>& storages, const Span& span) {
    for (const int storage : storages) add_use({mode, storage, step_, guard_, nullptr, nullptr, &span});
  }

  void add_pointer(Mode mode, const Var& data, const Span& span) {
    const auto derived = derived_.find(data);
    add_anywhere(mode, derived == derived_.end() ? std::vector{storage_at(data, data->scope)} : derived->second, span);
  }

  void add_access(Mode mode, const Buffer& buffer, const Exprs& indices, const Expr& predicate, const Span& span) {
    for (const Expr& index : indices) scan(index);
    scan(predicate);
    if (!derived_.empty() && derived_.contains(buffer->data)) return add_pointer(mode, buffer->data, span);
    const int outer = guard_;
    if (predicate) assume(predicate, step_);
    add_use({mode, storage_at(buffer->data, buffer->scope), step_, guard_, &buffer, &indices, &span});
    guard_ = outer;
  }

  [[nodiscard]] const Span& span_of(const Expr& expr) const {
    return expr.span() && !expr.as<Variable>() ? expr.span() : out_[step_].stmt.span();
  }

  void scan_under(const Expr& value, const Expr& condition, bool holds, Mode pointers) {
    if (!value.reads_memory()) return scan(value, pointers);
    const int outer = guard_;
    assume(holds ? condition : logical_not(condition), step_);
    scan(value, pointers);
    guard_ = outer;
  }

  /// `pointers` is what is done with the pointers that it gives.
  void scan(const Expr& expr, Mode pointers = Mode::unknown) {
    if (!expr) return;
    if (expr.as<Variable>()) {
      if (expr.dtype().is_handle()) add_pointer(pointers, expr.as_var(), span_of(expr));
    } else if (const auto* load = expr.as<Load>()) {
      add_access(Mode::read, load->buffer, load->indices, load->predicate, span_of(expr));
      if (expr.dtype().is_handle()) add_anywhere(pointers, held_pointers_[load->buffer->data], span_of(expr));
    } else if (const auto* address = expr.as<Address>()) {
      if (pointers == Mode::atomic) return add_access(pointers, address->buffer, address->indices, {}, span_of(expr));
      for (const Expr& index : address->indices) scan(index);
      add_pointer(pointers, address->buffer->data, span_of(expr));
      if (!derived_.contains(address->buffer->data)) out_.uses_.back().buffer = &address->buffer;
    } else if (const auto* select = expr.as<Select>(); select && select->lazy) {
      scan(select->condition);
      scan_under(select->if_true, select->condition, true, pointers);
      scan_under(select->if_false, select->condition, false, pointers);
    } else if (const auto* both = expr.as<Binary>(); both && is_logical(both->op)) {
      scan(both->a);
      scan_under(both->b, both->a, both->op == BinaryOp::logical_and, pointers);
    } else if (const auto* call = expr.as<Call>()) {
      scan_call(*call, pointers);
    } else {
      for_each_child(expr, [&](const Expr& child) { scan(child, pointers); });
    }
  }

  void scan_call(const Call& call, Mode pointers) {
    const bool is_extern_atomic = call.intrinsic == Intrinsic::call_extern && call.name.starts_with("atomic");
    if (is_extern_atomic || info_of(call.intrinsic).group == IntrinsicInfo::Group::atomic) pointers = Mode::atomic;
    if (call.intrinsic == Intrinsic::access_ptr && pointers == Mode::unknown && is_integer(call.args[4], 1)) {
      pointers = Mode::read;
    }
    if (call.intrinsic == Intrinsic::access_ptr && pointers == Mode::atomic && call.args[1].as<Address>()) {
      pointers = Mode::unknown;  // The offset moves it away from the element that is named.
    }
    for (const Expr& arg : call.args) scan(arg, pointers);
  }

  Outline& out_;
  int step_ = none;
  int guard_ = none;
  std::unordered_map<Var, std::vector<int>> derived_;
  std::unordered_map<Var, std::vector<int>> held_pointers_;  ///< By the buffer that they are stored in.
};

Outline::Outline(Stmt root) : root_(std::move(root)) {
  Builder(*this).add_body(root_, none);
  landings_ = find_landings(*this);
}

int Outline::storage_of(const Var& data) const {
  const auto found = storage_of_.find(data);
  return found == storage_of_.end() ? none : found->second;
}

int Outline::definition_of(const Var& var) const {
  const auto found = definitions_.find(var);
  return found == definitions_.end() ? none : found->second;
}

int Outline::loop_of(int step) const { return statements_[step].stmt.as<While>() ? step : statements_[step].loop; }

int Outline::target_of_jump(int step) const {
  while (step != none && !statements_[step].stmt.as<For>() && !statements_[step].stmt.as<While>()) {
    step = statements_[step].parent;
  }
  return step;
}

Expr Outline::expand(const Expr& index) const {
  int budget = max_expansions;
  return expand_within(*this, index, budget);
}

bool is_given(const Outline& outline, const Expr& value) {
  return value && !value.reads_memory() && !any_expr(value, [&](const Expr& part) {
           return part.as<Variable>() && outline.definition_of(part.as_var()) != none;
         });
}

bool has_one_type(const Outline& outline, const Outline::Storage& storage) {
  return std::all_of(storage.uses.begin(), storage.uses.end(), [&](int number) {
    const Outline::Use& use = outline.uses()[number];
    return use.indices && use.mode != Outline::Mode::atomic && (*use.buffer)->dtype == storage.buffer->dtype;
  });
}

bool goes_round(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  return loop ? loop->loop_kind != LoopKind::thread || is_virtual_axis(loop->axis) : stmt.as<While>() != nullptr;
}

}  // namespace stratir::memory
