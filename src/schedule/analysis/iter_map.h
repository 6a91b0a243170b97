#pragma once
#include <optional>
#include <vector>

#include "schedule/analysis/facts.h"

namespace stratir::schedule {

/// Indices read as what splitting and fusing make of some iterators: each is `base + scale * digit`, where a digit is
/// `source // lower % extent`, a source is an iterator or a number written in digits, and no digit is used twice.
///
///     (i * 8 + j) // 3, (i * 8 + j) % 3    where i * 8 + j < 30    ->    two digits of one source of extent 30
class IterMap {
 public:
  struct Digit {
    size_t source;
    ir::Expr lower;
    ir::Expr extent;
    ir::Expr scale;
  };
  struct Sum {
    std::vector<Digit> digits;
    ir::Expr base;
  };
  /// Its values run from zero: they are those of the iterator or of the digits' sum, less `start`.
  struct Source {
    ir::Var var;
    std::vector<Digit> digits;  ///< The most significant first.
    ir::Expr start;
    ir::Expr extent;
    bool overlaps = false;         ///< Several values of the digits give one sum.
    std::vector<Digit> bounded{};  ///< If the predicate cuts it short, its digits as the predicate has them.
  };

  /// None if the indices, or the parts of `predicate` that name an iterator, have no such form. An iterator that has
  /// one value is replaced by it, unless `keep_units` is set.
  [[nodiscard]] static std::optional<IterMap> detect(const ir::Exprs& indices, const Iterators& iterators,
                                                     const ir::Expr& predicate, Facts& facts, bool keep_units = true);

  /// Each has at most one digit.
  [[nodiscard]] const std::vector<Sum>& sums() const { return sums_; }
  [[nodiscard]] const Source& source(const Digit& digit) const { return sources_[digit.source]; }
  [[nodiscard]] ir::Expr to_expr(const Sum& sum) const;
  /// Whether the digit is the whole of its source.
  [[nodiscard]] bool is_whole(const Digit& digit) const;

  /// Whether no index skips values.
  [[nodiscard]] bool is_dense() const;
  /// Whether the digits take every combination of their values.
  [[nodiscard]] bool is_exact() const { return is_exact_; }
  /// Whether the indices tell the value of an iterator.
  [[nodiscard]] bool determines(const ir::Var& var) const;
  [[nodiscard]] bool is_injective() const;
  /// The iterators that are determined, written over the values of the indices.
  [[nodiscard]] ir::Substitution inverse(const ir::Exprs& indices) const;

 private:
  class Detector;
  explicit IterMap(Facts& facts) : facts_(&facts) {}

  [[nodiscard]] ir::Expr to_expr(const Digit& digit, ir::Expr* start) const;
  /// Whether it is all that a division by a symbolic size leaves, which its product with that size would not show.
  [[nodiscard]] bool is_quotient(const Digit& digit) const;
  [[nodiscard]] bool check_digits();
  [[nodiscard]] bool check_source(size_t source, std::vector<const Digit*> digits, bool all_known);

  Facts* facts_;
  std::vector<Source> sources_;
  std::vector<bool> known_;
  std::vector<Sum> sums_;
  bool is_exact_ = true;
};

/// Whether a block's axes are dense indices over these loops.
[[nodiscard]] bool is_affine(const ir::Block& block, const Iterators& loops, Facts& facts);
/// The loops as a block's axes see them, with its predicate if that has the form.
[[nodiscard]] std::optional<IterMap> map_bindings(const ir::Block& block, const Iterators& loops, Facts& facts,
                                                  bool keep_units = true);

}  // namespace stratir::schedule
