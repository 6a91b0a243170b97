#include "schedule/primitives/tensorize.h"

#include "ir/layout.h"
#include "ir/matrix.h"
#include "schedule/analysis/description.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

/// Whether a pointer to the view goes to code that cannot be told where its rows lie.
bool hands_on_pointer(const Stmt& body, const Buffer& view) {
  return any_stmt(body, [&](const Stmt& stmt) {
    const auto* call = stmt.as<Evaluate>() ? stmt.get<Evaluate>().value.as<Call>() : nullptr;
    if (call && is_fragment_call(call->intrinsic)) return false;
    bool found = stmt.as<View>() && stmt.get<View>().buffer->data == view->data;
    const auto is_pointer = [&](const Expr& part) {
      return part.same_as(view->data) || (part.as<Address>() && part.get<Address>().buffer == view);
    };
    for_each_child(stmt, [&](const Expr& expr) { found = found || any_expr(expr, is_pointer); }, {});
    return found;
  });
}

void require_strides(const Site& block, const Buffer& view, const Region& region, Facts& facts) {
  const Exprs assumed = strides_of(view), actual = strides_of(region.buffer);
  Substitution sizes;
  for (size_t back = 1; back <= assumed.size(); ++back) {
    if (const Var size = view->shape.end()[-back].as_var()) sizes[size] = region.ranges.end()[-back].extent;
  }
  const auto is_free = [&](const Expr& part) { return part.as_var() && !sizes.contains(part.as_var()); };
  for (size_t back = 1; back <= assumed.size(); ++back) {
    if (any_expr(assumed.end()[-back], is_free) || is_integer(region.ranges.end()[-back].extent, 1)) continue;
    const Expr stride = substitute(assumed.end()[-back], sizes);
    if (facts.same(stride, actual.end()[-back])) continue;
    refuse(block,
           cat("the implementation takes '", view->name, "' to have the stride ", stride, " where '",
               region.buffer->name, "' has ", actual.end()[-back]),
           "declare it with strides=[s, 1] for a variable s, and pass s on with the pointer");
  }
}

void require_no_aliases(const Site& block, const Function& description, const DescriptionMatch& found) {
  for_each_access(description.body, [&](const Access& access) {
    if (access.kind != Access::Kind::store || !found.regions.contains(access.buffer)) return;
    const Buffer& written = found.regions.at(access.buffer).buffer;
    for (const Param& other : description.params) {
      const auto region = found.regions.find(other.buffer);
      if (other.buffer == access.buffer || region == found.regions.end() ||
          region->second.buffer->data != written->data)
        continue;
      refuse(block, cat("'", written->name, "' would be both '", access.buffer->name,
                        "', which the intrinsic writes, and '", other.buffer->name, "'"));
    }
  });
}

/// The implementation as a block with new variables, whose views are of the regions that the description has found.
Block instantiate(const Site& site, const TensorIntrinsic& intrinsic, const DescriptionMatch& found, Facts& facts) {
  const Function& implementation = intrinsic.implementation;
  Block made{.body = implementation.body};
  if (const auto* root = made.body.as<Block>(); root && root->axes.empty() && !root->predicate && !root->init) {
    made = {.buffers = root->buffers, .matches = root->matches, .body = root->body, .annotations = root->annotations};
  }
  Substitution values;
  for (const Var& size : symbolic_sizes(implementation)) values[size] = Var(size->name, size.dtype());
  std::vector<Match> views;
  for (size_t at = 0; at < implementation.params.size(); ++at) {
    const Param &described = intrinsic.description.params[at], &param = implementation.params[at];
    if (param.buffer ? !found.regions.contains(described.buffer) : !found.scalars.contains(described.var)) {
      if (!uses(made.body, param.var) && !(param.buffer && touches(made.body, param.buffer))) continue;
      refuse(site, cat("the implementation uses '", described.var->name, "', and the description does not"));
    }
    if (!param.buffer) {
      values[param.var] = found.scalars.at(described.var);
      continue;
    }
    views.push_back({param.buffer, found.regions.at(described.buffer)});
    if (hands_on_pointer(implementation.body, param.buffer))
      require_strides(site, param.buffer, views.back().source, facts);
  }
  made.matches.insert(made.matches.begin(), views.begin(), views.end());
  return renew_definitions(Stmt(std::move(made)), values).get<Block>();
}

}  // namespace

void tensorize(Program& program, const Site& site, const TensorIntrinsic& intrinsic, bool keep_units) {
  if (site.loop()) {
    // The caller's sites belong to the tree as it is, so that must outlive the commit.
    Program wrapped = program;
    const Place outer = blockize(wrapped, site, keep_units);
    wrapped.commit();
    tensorize(wrapped, *wrapped.tree().find(outer), intrinsic, keep_units);
    program.adopt_edits(wrapped);
    return;
  }
  if (!site.block()->matches.empty()) refuse(site, cat(site, " has views already"));
  const DescriptionMatch found = match_description(program.tree(), site, intrinsic.description);
  for (const Param& param : intrinsic.description.params) {
    const auto region = found.regions.find(param.buffer);
    if (region == found.regions.end() || region->second.buffer->scope == param.buffer->scope) continue;
    refuse(site, cat("'", region->second.buffer->name, "' is in the scope ", name_of(region->second.buffer->scope),
                     ", and the intrinsic's '", param.buffer->name, "' in ", name_of(param.buffer->scope)));
  }
  replace_by_intrinsic(program, site, intrinsic, found);
}

void replace_by_intrinsic(Program& program, const Site& site, const TensorIntrinsic& intrinsic,
                          const DescriptionMatch& found) {
  require_no_aliases(site, intrinsic.description, found);
  Facts facts(program.tree(), site);
  const Block made = instantiate(site, intrinsic, found, facts);
  const Stmt body = rewrite_stmts(made.body, [&](const Stmt& stmt) {
    if (!stmt.as<Block>()) return stmt;
    Block inner = stmt.get<Block>();
    program.number(inner);
    return Stmt(std::move(inner), stmt.span());
  });
  program.update_block(site, [&](Block& block) {
    block.body = body;
    block.matches = made.matches;
    block.buffers.insert(block.buffers.end(), made.buffers.begin(), made.buffers.end());
    for (const auto& [key, value] : made.annotations) block.annotations.set(key, value);
  });
}

}  // namespace stratir::schedule
