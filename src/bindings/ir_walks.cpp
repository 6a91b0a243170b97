#include <algorithm>

#include "arith/analyzer.h"
#include "bindings/convert.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "ir/structural_equal.h"
#include "support/error.h"

/// Walks, comparison and arithmetic for `stratir.compat`.
namespace stratir::bindings {
namespace {

bool opens_scope(const ir::Stmt& stmt) {
  return stmt.as<ir::Let>() != nullptr || stmt.as<ir::Allocate>() != nullptr || stmt.as<ir::View>() != nullptr;
}

/// Shows Python the tree that TVM would have, where a definition holds the rest of its sequence as its body.
/// Each callback gives a node to put in place of the one that it was shown, or None.
class Transformer : public ir::Rewriter {
 public:
  Transformer(nb::handle before, nb::handle after) : before_(before), after_(after) {}

 private:
  static ir::Expr ask(nb::handle callback, const ir::Expr& node) {
    const nb::object answer = callback.is_none() ? nb::none() : callback(to_python(node));
    return answer.is_none() ? ir::Expr() : to_expr(answer);
  }
  static ir::Stmt ask(nb::handle callback, const ir::Stmt& node) {
    const nb::object answer = callback.is_none() ? nb::none() : callback(to_python(node));
    return answer.is_none() ? ir::Stmt() : to_stmt(answer);
  }

  template <class Node>
  Node visit_plainly(const Node& node) {
    if (Node early = ask(before_, node)) return early;
    const Node rebuilt = descend(node);
    const Node late = ask(after_, rebuilt);
    return late ? late : rebuilt;
  }

  ir::Expr visit(const ir::Expr& expr) override { return visit_plainly(expr); }

  ir::Stmt visit(const ir::Stmt& stmt) override {
    const std::span<const ir::Stmt> items = ir::items_of(stmt);
    if (items.size() < 2) return visit_plainly(stmt);
    const auto starts_node = [&](size_t i) {
      return opens_scope(items[i]) || (i + 1 < items.size() && (i == 0 || opens_scope(items[i - 1])));
    };
    const auto from = [&](std::span<const ir::Stmt> list, size_t i) {
      const std::span<const ir::Stmt> rest = list.subspan(i);
      const bool is_whole = std::ranges::equal(rest, items, {}, &ir::Stmt::node, &ir::Stmt::node);
      return is_whole ? stmt : ir::sequence({rest.begin(), rest.end()});
    };
    ir::Stmts done;
    ir::Stmt replaced;
    for (size_t i = 0; i < items.size() && !replaced; ++i) {
      if (starts_node(i) && !before_.is_none()) replaced = ask(before_, from(items, i));
      if (!replaced) done.push_back(opens_scope(items[i]) ? descend(items[i]) : visit(items[i]));
    }
    const size_t count = done.size();
    if (replaced) done.push_back(replaced);
    for (size_t i = count; i-- > 0;) {
      if (const ir::Stmt late = starts_node(i) ? ask(after_, from(done, i)) : ir::Stmt()) {
        done.resize(i);
        done.push_back(late);
      }
    }
    return from(done, 0);
  }

  nb::handle before_;
  nb::handle after_;
};

nb::object rewrite(ir::Rewriter& rewriter, nb::handle root) {
  return nb::isinstance<ir::Stmt>(root) ? to_python(rewriter.rewrite(to_stmt(root)))
                                        : to_python(rewriter.rewrite(to_expr(root)));
}

nb::object transform(nb::handle root, nb::handle before, nb::handle after) {
  Transformer transformer(before, after);
  return rewrite(transformer, root);
}

nb::object substitute(nb::handle root, const nb::dict& values) {
  ir::Rewriter rewriter;
  for (const auto [key, value] : values) {
    if (nb::isinstance<ir::Buffer>(key)) {
      rewriter.replace(to_buffer(key), to_buffer(value));
    } else {
      const ir::Var var = to_var(key);
      rewriter.replace(var, ir::cast(var.dtype(), to_expr(value)));
    }
  }
  return rewrite(rewriter, root);
}

template <class Node>
bool compare_as(nb::handle a, nb::handle b, ir::EqualityOptions options, nb::object& result) {
  if (!nb::isinstance<Node>(a) || !nb::isinstance<Node>(b)) return false;
  const auto difference = ir::first_difference(nb::cast<const Node&>(a), nb::cast<const Node&>(b), options);
  result = difference ? nb::object(to_str(difference->describe())) : nb::none();
  return true;
}

nb::object first_difference(nb::handle a, nb::handle b, bool map_free_variables, bool ignore_exported_names) {
  const ir::EqualityOptions options{map_free_variables, ignore_exported_names};
  nb::object result;
  const bool alike = compare_as<ir::Module>(a, b, options, result) || compare_as<ir::Function>(a, b, options, result) ||
                     compare_as<ir::Stmt>(a, b, options, result) || compare_as<ir::Expr>(a, b, options, result) ||
                     compare_as<ir::Buffer>(a, b, options, result);
  return alike ? result : to_str(cat(describe(a), " against ", describe(b)));
}

/// A fact is a condition, (var, value) or (var, min, extent).
nb::object analyze(nb::handle question, nb::handle subject, nb::handle facts) {
  arith::Analyzer analyzer;
  for (const nb::handle fact : facts) {
    if (!is_sequence(fact)) {
      analyzer.assume(ir::cast(dtypes::boolean, to_expr(fact)));
    } else if (nb::len(fact) == 2) {
      analyzer.define(to_var(fact[0]), to_expr(fact[1]));
    } else {
      analyzer.bind(to_var(fact[0]), {to_expr(fact[1]), to_expr(fact[2])});
    }
  }
  const ir::Expr expr = to_expr(subject);
  const std::string asked = to_text(question);
  if (asked == "simplify") {
    return to_python(expr.dtype().is_integer() && !expr.reads_memory() ? analyzer.expand_index(expr)
                                                                       : analyzer.simplify(expr));
  }
  if (asked == "prove") return nb::bool_(expr.dtype().is_bool() && analyzer.prove(expr));
  if (!expr.dtype().is_integer()) throw Error(caller_span(), cat("bounds are for integers, not for ", expr.dtype()));
  if (asked == "stride") return nb::make_tuple(analyzer.stride(expr).modulus, analyzer.stride(expr).remainder);
  return nb::make_tuple(analyzer.bounds(expr).min, analyzer.bounds(expr).max);
}

}  // namespace

void bind_ir_walks(nb::module_& module) {
  module.def("_transform", transform, nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("_substitute", substitute);
  module.def("_renew_definitions", [](const ir::Stmt& body) { return to_python(ir::renew_definitions(body)); });
  module.def("_first_difference", first_difference);
  module.def("_analyze", analyze);
}

}  // namespace stratir::bindings
