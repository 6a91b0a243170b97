#pragma once
#include <optional>
#include <unordered_map>
#include <utility>

#include "ir/rewrite.h"
#include "te/operation.h"

namespace stratir::te {

/// `whole = outer * extent(inner) + inner`. A split derives the two from `whole`, and a fusion the other way round.
struct Relation {
  enum class Kind : uint8_t { split_by_factor, split_into_parts, fuse };
  Kind kind;
  ir::Var whole;
  ir::Var outer;
  ir::Var inner;
  ir::Expr amount{};  ///< The factor, or the number of parts.
};

/// One of a stage's loops.
struct Leaf {
  Axis axis;
  ir::LoopKind kind = ir::LoopKind::serial;
  ir::ThreadAxis thread = ir::ThreadAxis::block_x;  ///< This and the next count for thread loops only.
  Axis thread_axis{};                               ///< As the user made it, with or without an extent.
  Dict annotations{};
};

/// How one operation is to be computed. A refused call leaves the stage as it was.
class Stage {
 public:
  enum class Place : uint8_t { root, inlined, attached };
  struct Alignment {
    ir::Var axis;
    int64_t factor;
    int64_t offset;
  };

  explicit Stage(const Operation& operation);

  /// Gives the outer and the inner axis.
  std::pair<Axis, Axis> split(const ir::Var& axis, const ir::Expr& amount, Relation::Kind kind);
  /// Splits both by a factor, and gives the two outer axes and then the two inner ones, which is their new order.
  std::vector<Axis> tile(const ir::Var& x, const ir::Var& y, const ir::Expr& x_factor, const ir::Expr& y_factor);
  /// Of no axes, it gives a new outermost loop of one trip.
  Axis fuse(const std::vector<ir::Var>& axes);
  void reorder(const std::vector<ir::Var>& axes);
  void set_kind(const ir::Var& axis, ir::LoopKind kind);
  void bind(const ir::Var& axis, ir::ThreadAxis thread, const Axis& thread_axis);
  void annotate(const ir::Var& axis, std::string_view key, Value value);
  void align_storage(const Alignment& alignment);
  void compute_at(const Stage& consumer, const ir::Var& axis, Span span);
  void compute_inline();
  /// Gives the stage another definition, with plain loops over its axes.
  void restart(const Operation& operation);

  /// The place of a loop among `leaves`. Any other axis is an error.
  [[nodiscard]] size_t position_of(const ir::Var& axis) const;

  Operation origin;  ///< What other stages read.
  Operation op;      ///< The definition, as caches and factors have changed it.
  std::vector<Leaf> leaves;
  std::vector<Relation> relations;
  std::vector<Axis> units;  ///< Loops of one trip that stand for no axis of the operation.
  Place place = Place::root;
  const Stage* parent = nullptr;  ///< This and the next two count for an attached stage only.
  ir::Var parent_axis;
  Span attach_span;
  std::optional<ir::Scope> scope;  ///< If it is not set, it follows from the threads around the stage.
  ir::Expr store_predicate;
  std::vector<Alignment> alignments;
  bool double_buffered = false;

 private:
  /// As `position_of`, for a loop that is about to be replaced.
  [[nodiscard]] size_t plain_position_of(const ir::Var& axis) const;
};

/// Adds the extent of each axis that `relations` derive to `extents`, which holds those of the operation's own axes.
void derive_extents(const std::vector<Relation>& relations, ir::Substitution& extents);
/// Adds the offset of each axis that was split or fused to `offsets`, which holds those of the leaves.
/// An axis that is in `offsets` already keeps its value. A relation whose derived axes are missing is passed over.
void derive_offsets(const std::vector<Relation>& relations, const ir::Substitution& extents, ir::Substitution& offsets);

[[noreturn]] void refuse(std::string cause, std::string help = {}, Span span = {});

}  // namespace stratir::te
