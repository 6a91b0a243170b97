#pragma once
#include <memory>
#include <vector>

#include "ir/rewrite.h"
#include "schedule/tree.h"

namespace stratir::schedule {

/// One function under a schedule. It is cheap to copy, so a primitive edits a copy that is dropped if it is refused.
///
/// Edits find their site by its place, so the sites of `tree()` serve for any number of them, until `commit`.
class Program {
 public:
  explicit Program(const ir::Function& function);

  [[nodiscard]] const Tree& tree() const { return *tree_; }
  /// Makes `tree()` show the edits so far.
  void commit();
  /// Commits a whole new body, whose blocks are numbered, and takes it for the function as it came.
  void start_again(const ir::Stmt& body);
  /// Takes over what a copy of this has become. The sites of `tree()` stay valid.
  void adopt_edits(const Program& copy);
  /// The function as users see it, without the blocks' numbers.
  [[nodiscard]] const ir::Function& published();
  [[nodiscard]] ir::Stmt published(const Site& site);

  /// Gives `block` an identity of its own.
  Place number(ir::Block& block);
  /// Replaces a loop or a block by what `change` makes of it, as it is after the earlier edits.
  void update(const Site& site, ir::StmtMapping change);
  void update_block(const Site& site, FunctionRef<void(ir::Block&)> change);
  void replace(const Site& site, const ir::Stmt& stmt);
  /// Removes a block, with the loops that hold nothing else.
  void remove(const Site& block);
  /// Makes `stmt` the item `slot` of a loop's or a block's body, or the last if there are fewer.
  void insert(const Site& parent, size_t slot, const ir::Stmt& stmt);
  void allocate(const Site& scope, const ir::Buffer& buffer);
  void replace_parameter(const ir::Buffer& from, const ir::Buffer& to);

  /// Whether the scope's leaves read only what was written for them in the same trip of the loops that they share with
  /// the writers. Every primitive keeps that true, so it is asked of the function as it came, where it is easiest to
  /// see.
  [[nodiscard]] bool was_covered(const Site& scope);

 private:
  ir::Stmt body_;
  std::vector<ir::Param> params_;  ///< Empty unless an edit has changed one.
  std::shared_ptr<const Tree> tree_;
  std::shared_ptr<const Tree> original_;
  std::shared_ptr<const ir::Function> published_;
  std::vector<std::pair<int, bool>> covered_;
  int blocks_ = 0;
};

}  // namespace stratir::schedule
