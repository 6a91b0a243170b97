#pragma once
#include <optional>
#include <vector>

#include "schedule/analysis/facts.h"

namespace stratir::schedule {

using Box = std::vector<ir::Range>;

[[nodiscard]] Box box_of(const ir::Exprs& point);
[[nodiscard]] Box box_of(const ir::Buffer& buffer);
[[nodiscard]] Box substitute(Box box, const ir::Substitution& values);
[[nodiscard]] ir::Exprs substitute(ir::Exprs exprs, const ir::Substitution& values);
[[nodiscard]] ir::Exprs first_corner(const Box& box);
[[nodiscard]] ir::Expr is_inside(const ir::Exprs& point, const Box& box);
[[nodiscard]] bool is_point(const Box& box);
/// The smallest range that holds both.
[[nodiscard]] ir::Range hull(const ir::Range& a, const ir::Range& b, Facts& facts);
/// What `range` covers while `iterators`, which `facts` knows, run. Its ends are null if nothing is known.
[[nodiscard]] ir::Range relax(const ir::Range& range, const Iterators& iterators, Facts& facts);
/// Cuts off the parts of `range` that certainly lie outside `bounds`, where that keeps its extent a constant.
[[nodiscard]] ir::Range clip(const ir::Range& range, const ir::Range& bounds, Facts& facts);

/// Whether a load or a binding may change the value within one run of the body of `top`.
[[nodiscard]] bool is_opaque_within(const ir::Expr& expr, const Tree& tree, const Site& top);

/// One run of the body of `top`, which is a leaf's scope or a loop in it. `facts` knows the site `top`.
struct Trip {
  const Tree& tree;
  const Site& top;
  Facts& facts;
  /// Whether the threads around `top` count too, if they share the buffer.
  bool all_threads = false;

  /// Holds all that `leaf` touches of its `region`. It may reach outside the buffer.
  [[nodiscard]] Box upper_bound(const Site& leaf, const ir::Region& region) const;

  /// The points of `box` that are within the bounds, where `condition` holds or is null.
  struct Exact {
    Box box;
    ir::Expr condition;

    [[nodiscard]] bool is_whole(const ir::Buffer& buffer, Facts& facts) const;
  };
  /// Exactly what `leaf` touches of its `region`, or none if that is not known to be a box.
  [[nodiscard]] std::optional<Exact> exactly(const Site& leaf, const ir::Region& region) const;
  /// The values of a block's axes for which it runs.
  [[nodiscard]] std::optional<Exact> instances(const Site& block) const;

 private:
  [[nodiscard]] Iterators varying(const Site& leaf, ir::Scope scope) const;
  [[nodiscard]] bool has_unknowns(const ir::Expr& expr) const { return is_opaque_within(expr, tree, top); }
  [[nodiscard]] std::optional<Exact> exactly(const Site& leaf, const Box& touched, const Box& bounds,
                                             ir::Scope scope) const;
};

}  // namespace stratir::schedule
