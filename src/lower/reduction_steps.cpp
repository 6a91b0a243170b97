#include "lower/reduction_steps.h"

#include <algorithm>

#include "arith/reduction.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "support/text.h"

namespace stratir::lower {
namespace {

using namespace ir;

std::string numbered(std::string_view name, size_t at, size_t count) {
  return count == 1 ? cat(name) : cat(name, "_", at);
}

Address element_of(const Expr& place) {
  const auto* load = place.as<Load>();
  return load ? Address{load->buffer, load->indices} : place.get<Address>();
}

}  // namespace

Exprs declare_scalars(std::string_view name, const Exprs& like, Stmts& declarations, const Span& span) {
  Exprs places;
  for (const Expr& value : like) {
    const Buffer scalar = scalar_buffer(numbered(name, places.size(), like.size()), value.dtype(), span);
    declarations.emplace_back(Allocate{scalar}, span);
    places.push_back(load(scalar, {integer(0)}, span));
  }
  return places;
}

Exprs bind_values(std::string_view name, const Exprs& values, Stmts& bindings, const Span& span) {
  Exprs names;
  for (const Expr& value : values) {
    const Var var(numbered(name, names.size(), values.size()), value.dtype(), span);
    bindings.emplace_back(Let{var, value}, span);
    names.push_back(var);
  }
  return names;
}

Exprs addresses_of(const Exprs& places) {
  Exprs addresses;
  for (const Expr& place : places) addresses.emplace_back(element_of(place), place.span());
  return addresses;
}

Stmt assign(const Exprs& places, const Exprs& values, const Span& span) {
  Stmts stores;
  for (size_t at = 0; at < places.size(); ++at) {
    const Address element = element_of(places[at]);
    stores.push_back(store(element.buffer, element.indices, values[at], span));
  }
  return sequence(std::move(stores));
}

Stmt assign_combined(const Exprs& places, const Reducer& reducer, const Exprs& lhs, const Exprs& rhs,
                     const Span& span) {
  if (places.size() == 1 && is_plain(reducer)) return assign(places, arith::combine(reducer, lhs, rhs), span);
  Stmts steps;
  const bool is_named = std::all_of(rhs.begin(), rhs.end(), [](const Expr& term) { return term.as<Variable>(); });
  const Exprs terms = is_named ? rhs : bind_values("term", rhs, steps, span);
  Exprs results = arith::combine(reducer, lhs, terms);
  if (!is_plain(reducer)) results = bind_values("combined", results, steps, span);
  steps.push_back(assign(places, results, span));
  return sequence(std::move(steps));
}

bool is_plain(const Reducer& reducer) {
  for (size_t at = 0; at < reducer.results.size(); ++at) {
    const auto* pair = reducer.results[at].as<Binary>();
    const Var &x = reducer.lhs[at], &y = reducer.rhs[at];
    if (!pair || !((pair->a.same_as(x) && pair->b.same_as(y)) || (pair->a.same_as(y) && pair->b.same_as(x)))) {
      return false;
    }
  }
  return true;
}

}  // namespace stratir::lower
