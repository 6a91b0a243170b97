#pragma once
#include <deque>
#include <forward_list>
#include <optional>
#include <string>
#include <vector>

#include "arith/access_regions.h"
#include "ir/function.h"

namespace stratir::schedule {

/// Names may repeat, so while a function is scheduled each block holds a number under this annotation.
inline constexpr std::string_view block_id_key = "stratir.block";

/// What a loop or a block is known by across rewrites: its variable, or its number.
struct Place {
  int block = 0;
  ir::Var loop{};

  [[nodiscard]] static Place of(const ir::Stmt& stmt);
  bool operator==(const Place&) const = default;
};

struct Site;
using Sites = std::vector<const Site*>;

/// A block, a loop around one, or a plain statement beside one. Blocks and plain statements are the leaves of a scope.
struct Site {
  const ir::Stmt& stmt;  ///< The tree keeps it alive.
  Place place;           ///< Empty for a plain statement.
  const Site* parent = nullptr;
  const Site* next = nullptr;  ///< In order.
  size_t slot = 0;             ///< The item of the parent's body that this is, or is in.
  bool guarded = false;        ///< Whether a branch or a `while` stands between this and its scope.
  size_t order = 0;            ///< In the program, parents first.
  size_t end = 0;              ///< The order that follows the last site within this one.
  std::optional<arith::AccessRegions> inferred{};

  [[nodiscard]] const ir::For* loop() const { return place.loop ? stmt.as<ir::For>() : nullptr; }
  [[nodiscard]] const ir::Block* block() const { return place.block != 0 ? stmt.as<ir::Block>() : nullptr; }
  /// Of a leaf, over its axes.
  [[nodiscard]] const std::vector<ir::Region>& reads() const { return inferred ? inferred->reads : block()->reads; }
  [[nodiscard]] const std::vector<ir::Region>& writes() const { return inferred ? inferred->writes : block()->writes; }

  /// Whether `other` is this site or lies within it.
  [[nodiscard]] bool holds(const Site& other) const { return order <= other.order && other.order < end; }
  /// The nearest block around this. The root has none, and is refused.
  [[nodiscard]] const Site& scope() const;
  /// The loops around this, outermost first, up to `top` or else up to the scope. Neither end is among them.
  [[nodiscard]] Sites loops(const Site* top = nullptr) const;
  [[nodiscard]] Sites children() const;
  /// The leaves that are reached through loops alone.
  [[nodiscard]] Sites leaves() const;
  /// The child of `ancestor` that holds this.
  [[nodiscard]] const Site& below(const Site& ancestor) const;
  [[nodiscard]] const Site& common_ancestor(const Site& other) const;
  /// Whether `child` is the whole of this loop's body.
  [[nodiscard]] bool holds_only(const Site& child) const { return loop() && loop()->body.same_as(child.stmt); }
};

/// "block 'C'", "loop 'i'" or "the statement at line 7".
void append_text(std::string& out, const Site& site);

/// The sites of one version of a function whose blocks are numbered. The blocks of an init have none.
class Tree {
 public:
  explicit Tree(ir::Function function);
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;

  [[nodiscard]] const ir::Function& function() const { return function_; }
  [[nodiscard]] const std::deque<Site>& sites() const { return sites_; }
  [[nodiscard]] const Site* find(const Place& place) const;
  /// Whether a binding between the blocks within `top` defines `var`.
  [[nodiscard]] bool defines_within(const ir::Var& var, const Site& top) const;
  /// Whether statements between the blocks define names, which a block could be moved away from.
  [[nodiscard]] bool has_loose_definitions() const { return has_loose_definitions_; }
  /// `block` with the regions that its body touches.
  [[nodiscard]] ir::Block with_inferred_regions(ir::Block block) const;

 private:
  struct Position {
    Site* parent;
    size_t slot;
    bool guarded;
  };
  void add(const ir::Stmt& stmt, const Position& at);
  void add_body(const ir::Stmt& body, Site& parent);
  void add_plain(const ir::Stmt& stmt, const Position& at);
  Site& add_site(const ir::Stmt& stmt, Place place, const Position& at);
  void complete_regions(Site& site) const;
  [[nodiscard]] ir::Buffer buffer_of(const ir::Var& data) const;
  [[nodiscard]] arith::AccessRegions infer(const ir::Block& block) const;

  ir::Function function_;
  std::deque<Site> sites_;
  std::forward_list<ir::Stmt> headers_;  ///< Stand for the loads in the bounds of loops and in conditions.
  bool has_loose_definitions_ = false;
};

[[nodiscard]] bool has_block(const ir::Stmt& stmt);

}  // namespace stratir::schedule
