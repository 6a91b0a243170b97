#include "lower/resolve_views.h"

#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "ir/build.h"
#include "ir/layout.h"
#include "ir/rewrite.h"
#include "support/text.h"

namespace stratir::lower {
namespace {

using namespace ir;

/// `offset` elements of `element_bytes` after `data`.
struct Pointer {
  Var data;
  Expr offset;
  int element_bytes;

  [[nodiscard]] Expr offset_in(int bytes) const {
    if (element_bytes % bytes == 0) return offset * (element_bytes / bytes);
    return floordiv(offset * element_bytes, bytes);
  }
};

class ViewResolver final : public Rewriter {
 public:
  explicit ViewResolver(const Function& function) {
    for (const Param& param : function.params) {
      if (param.buffer) roots_[param.var] = param.buffer;
    }
  }

  Stmt run(const Stmt& body) {
    const Stmt resolved = rewrite(body);
    if (pointers_.empty()) return resolved;
    return rewrite_stmts(resolved, [&](const Stmt& stmt) {
      const auto* let = stmt.as<Let>();
      return let && pointers_.contains(let->var) && !used_.contains(let->var) ? nothing() : stmt;
    });
  }

 private:
  Expr visit(const Expr& before) override {
    Expr expr = descend(before);
    if (expr.dtype().is_handle() && expr.as_var()) used_.insert(expr.as_var());
    return expr;
  }

  Stmt visit(const Stmt& before) override {
    Stmt stmt = descend(before);
    if (before.as<Sequence>()) return stmt;
    if (const auto* allocate = stmt.as<Allocate>()) roots_[allocate->buffer->data] = allocate->buffer;
    if (const auto* view = stmt.as<View>()) return resolve(before.get<View>().buffer, view->buffer, stmt.span());
    const auto* let = stmt.as<Let>();
    if (!let || !let->var.dtype().is_handle()) return stmt;
    if (let->value.as_var()) {
      replace(let->var, let->value);
      return nothing();
    }
    std::optional<Pointer> pointer = pointer_of(let->value);
    if (!pointer) return stmt;
    Stmt offset;
    if (pointer->offset.reads_memory()) {
      if (pointer->offset.has_effect()) return stmt;
      const Var named(cat(let->var->name, "_offset"), pointer->offset.dtype(), stmt.span());
      offset = Stmt(Let{named, pointer->offset}, stmt.span());
      pointer->offset = named;
    }
    pointers_.emplace(let->var, *pointer);
    return sequence({offset, stmt});
  }

  /// `offset` elements of `bytes` after the pointer `data`.
  [[nodiscard]] Pointer advance(const Var& data, const Expr& offset, int bytes) const {
    const auto found = pointers_.find(data);
    if (found == pointers_.end()) return {data, offset, bytes};
    return {found->second.data, found->second.offset_in(bytes) + offset, bytes};
  }

  [[nodiscard]] std::optional<Pointer> pointer_of(const Expr& value) const {
    if (const auto* address = value.as<Address>()) {
      const Buffer& buffer = address->buffer;
      return advance(buffer->data, buffer->elem_offset + flat_index(buffer, address->indices), buffer->dtype.bytes());
    }
    const auto* call = value.as<Call>();
    if (!call || call->intrinsic != Intrinsic::access_ptr || !call->args[1].as_var()) return std::nullopt;
    const int bytes = call->args[0].dtype().bytes();
    if (bytes == 0) return std::nullopt;
    return advance(call->args[1].as_var(), call->args[2], bytes);
  }

  Stmt resolve(const Buffer& original, const Buffer& view, const Span& span) {
    const Pointer start = advance(view->data, view->elem_offset, view->dtype.bytes());
    BufferFields fields = *view;
    fields.data = start.data;
    fields.elem_offset = start.offset;
    if (const auto found = roots_.find(start.data); found != roots_.end()) {
      const Buffer& root = found->second;
      fields.scope = root->scope;
      if (root->dtype == view->dtype && equal(root->shape, view->shape) && equal(root->strides, view->strides) &&
          equal(root->elem_offset, start.offset)) {
        redirect(original, root);
        return nothing();
      }
    }
    if (fields.data == view->data && fields.scope == view->scope) return Stmt(View{view}, span);
    const Buffer moved(std::move(fields));
    redirect(original, moved);
    return Stmt(View{moved}, span);
  }

  /// As `replace`, but a bare use of the view's old pointer keeps its meaning.
  void redirect(const Buffer& from, const Buffer& to) {
    const Expr data = descend(from->data);
    replace(from, to);
    replace(from->data, data);
  }

  std::unordered_map<Var, Buffer> roots_;
  std::unordered_map<Var, Pointer> pointers_;
  std::unordered_set<Var> used_;
};

}  // namespace

Function resolve_views(const Function& function) {
  const bool has_views = any_stmt(function.body, [](const Stmt& stmt) {
    return stmt.as<View>() || (stmt.as<Let>() && stmt.get<Let>().var.dtype().is_handle());
  });
  return has_views ? function.with_body(ViewResolver(function).run(function.body)) : function;
}

}  // namespace stratir::lower
