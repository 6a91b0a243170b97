#include "codegen/cpu/captures.h"

#include <unordered_set>

#include "ir/visit.h"

namespace stratir::codegen {

using namespace ir;

namespace {

class CaptureFinder {
 public:
  void visit(const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) seen_.insert(let->var.node());
    if (const auto* loop = stmt.as<For>()) seen_.insert(loop->var.node());
    if (const auto* store = stmt.as<Store>()) use(store->buffer);
    if (const auto* allocate = stmt.as<Allocate>())
      seen_.insert({allocate->buffer.node(), allocate->buffer->data.node()});
    if (const auto* view = stmt.as<View>()) {
      seen_.insert(view->buffer.node());
      visit(view->buffer->data);
    }
    for_each_child(stmt, [this](const Expr& child) { visit(child); }, [this](const Stmt& child) { visit(child); });
  }

  std::vector<Capture> captures;

 private:
  void visit(const Expr& expr) {
    if (const auto* load = expr.as<Load>()) use(load->buffer);
    if (const auto* address = expr.as<Address>()) use(address->buffer);
    if (expr.as<Variable>() && seen_.insert(expr.node()).second) captures.push_back({expr.as_var(), {}});
    for_each_child(expr, [this](const Expr& child) { visit(child); });
  }

  void use(const Buffer& buffer) {
    if (!seen_.insert(buffer.node()).second) return;
    captures.push_back({buffer->data, buffer});
    visit(buffer->elem_offset);
  }

  std::unordered_set<const void*> seen_;
};

}  // namespace

std::vector<Capture> find_captures(const Stmt& stmt) {
  CaptureFinder finder;
  finder.visit(stmt);
  return std::move(finder.captures);
}

}  // namespace stratir::codegen
