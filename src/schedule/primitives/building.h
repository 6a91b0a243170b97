#pragma once
#include <string>
#include <utility>
#include <vector>

#include "ir/build.h"
#include "schedule/analysis/regions.h"
#include "schedule/primitives/primitives.h"
#include "schedule/refusal.h"

/// What several primitives share.
namespace stratir::schedule {

/// A variable of the type that holds both ends of `range`.
[[nodiscard]] Iterator make_iterator(std::string name, const ir::Range& range);
/// One from zero for each extent, named `prefix` and a number.
[[nodiscard]] Iterators make_iterators(std::string_view prefix, const ir::Exprs& extents);
[[nodiscard]] ir::Range from_zero(const ir::Expr& extent);
[[nodiscard]] ir::Exprs vars_of(const Iterators& iterators);
[[nodiscard]] ir::Exprs extents_of(const Box& box);
[[nodiscard]] ir::Stmt nest(const Iterators& loops, ir::Stmt body);
/// A loop like `model`, over a new variable. The bounds are put through `values`, which gains the variable.
[[nodiscard]] ir::For copy_header(const ir::For& model, const std::string& name, ir::Substitution& values);
[[nodiscard]] ir::Stmt nest(std::vector<ir::For> loops, ir::Stmt body);

/// A block of spatial axes that makes one store, in loops of its own.
struct Stage {
  std::string name;
  Iterators loops;
  Iterators axes;
  ir::Exprs values;  ///< Of the axes. Left empty, they are the loops' variables.
  ir::Expr predicate;
  ir::Stmt body;
};
/// Numbers the block, and infers its regions.
[[nodiscard]] std::pair<ir::Stmt, Place> make_stage(Program& program, Stage stage, const Span& span);

/// These put `stmt` right beside a loop or a block, within any attribute that is around it.
void insert_before(Program& program, const Site& site, const ir::Stmt& stmt);
void insert_after(Program& program, const Site& site, const ir::Stmt& stmt);

/// A dense buffer with memory of its own, and the element type of `model`.
[[nodiscard]] ir::Buffer buffer_like(const ir::Buffer& model, std::string name, ir::Exprs shape, ir::Scope scope);
/// "A_shared_dyn".
[[nodiscard]] std::string name_in(const ir::Buffer& buffer, ir::Scope scope);
/// Makes `stmt` use `to` in place of `from`, where index zero of `to` is `origin` of `from`, if that is given.
[[nodiscard]] ir::Stmt redirect(const ir::Stmt& stmt, const ir::Buffer& from, const ir::Buffer& to,
                                const ir::Exprs& origin = {}, Facts* facts = nullptr);
/// Whether `stmt` reaches the buffer by a pointer, or by another view of its memory.
[[nodiscard]] bool uses_pointer(const ir::Stmt& stmt, const ir::Buffer& buffer);
[[nodiscard]] bool is_matched(const ir::Stmt& stmt, const ir::Buffer& buffer);
[[nodiscard]] bool touches(const ir::Stmt& stmt, const ir::Buffer& buffer);
/// Infers again the regions of the blocks that name `buffer`.
[[nodiscard]] ir::Stmt infer_again(const Tree& tree, const ir::Stmt& root, const ir::Buffer& buffer);
/// A reduction that has lost its init reads what it writes.
void read_own_results(ir::Block& block);
/// The indices at which `block` touches `buffer`. Refuses it if they are not always the same.
[[nodiscard]] ir::Exprs only_indices(const Site& block, const ir::Buffer& buffer);
/// The block that allocates a buffer which `user` touches, or null.
[[nodiscard]] const Site* find_owner(const Site& user, const ir::Buffer& buffer);

/// Rewrites the bindings of the blocks in `stmt`, which will stand where `site` does, in their normal form.
[[nodiscard]] ir::Stmt normalize_bindings(const Tree& tree, const Site& site, const ir::Stmt& stmt, bool keep_units);
/// Whether an axis of that kind is bound with the loop's variable.
[[nodiscard]] bool runs_over(const ir::Block& block, ir::AxisKind kind, const Site& loop);
/// Whether the loop is parallel, vectorized or bound.
[[nodiscard]] bool runs_at_once(const Site& loop);
/// Refuses a loop that is annotated, is a thread loop, starts above zero, or can be left early.
void require_plain_loop(const Site& loop);
void require_no_jumps(const Site& loop);
/// Refuses a block that may not run for all values of its axes.
void require_all_instances(const Tree& tree, const Site& block);
/// Refuses a loop whose bounds could have other values if they were evaluated again within `top`.
void require_steady_bounds(const Site& loop, const Site& top);
/// Refuses a block with views, or whose body is anything but one plain store of a value without effects.
const ir::Store& require_single_store(const Site& block);
/// Refuses a block whose axes are not dense indices over the loops around it.
void require_affine(const Site& block, Facts& facts);

}  // namespace stratir::schedule
