#include "autoschedule/patterns.h"

#include <algorithm>

#include "autoschedule/contraction.h"
#include "autoschedule/stages.h"
#include "ir/visit.h"
#include "schedule/program.h"

namespace stratir::autoschedule {
namespace {

std::string_view pattern_of(const Contraction& product) {
  const auto thinner_side = [&](int64_t symbolic) {
    return std::min(product.size_of(Contraction::Role::row, symbolic),
                    product.size_of(Contraction::Role::column, symbolic));
  };
  if (thinner_side(2) == 1) return "gemv";
  return thinner_side(1) == 1 ? "symbolic_matmul" : "matmul";
}

/// Whether it loads along an axis that is an outer one of what it stores.
bool is_transpose(const ir::Block& block) {
  const auto* store = block.body.as<ir::Store>();
  if (!store || store->indices.size() < 2 || !store->indices.back().as_var()) return false;
  return std::ranges::any_of(loads_in(block.body), [&](const ir::Expr& load) {
    const ir::Exprs& indices = load.get<ir::Load>().indices;
    return !indices.empty() && ir::uses(load, store->indices.back().as_var()) && indices.back().as_var() &&
           !indices.back().same_as(store->indices.back());
  });
}

}  // namespace

std::vector<std::string_view> patterns_of(const ir::Function& function) {
  const schedule::Program program(function);
  std::vector<std::string_view> patterns;
  for (const Site& site : program.tree().sites()) {
    const StageKind kind = site.parent ? kind_of(site) : StageKind::other;
    if (kind == StageKind::contraction) patterns.push_back(pattern_of(*match_contraction(*site.block())));
    if (kind == StageKind::reduction) patterns.emplace_back("reduction");
    if (kind == StageKind::elementwise && is_transpose(*site.block())) patterns.emplace_back("transpose");
  }
  return patterns;
}

}  // namespace stratir::autoschedule
