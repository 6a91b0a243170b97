#pragma once
#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "arith/interval.h"
#include "arith/sum.h"
#include "ir/expr.h"

namespace stratir::arith {

struct Atom {
  enum class Kind : uint8_t {
    variable,
    lane,  ///< The number of the lane, in a vector of `a` lanes. With it a ramp is a sum like any other.
    opaque,
    div,  ///< Rounds down. The divisor is a positive constant, or symbolic.
    mod,
    min,
    max,
    product,
  };

  /// What holds of an atom in the current scope.
  struct Knowledge {
    Interval bounds;
    std::vector<Sum> facts;          ///< Sums with this atom in them that are not negative.
    std::optional<Sum> value;        ///< Of a defined variable, with other defined variables replaced.
    ir::Expr written_value;          ///< Of a defined variable that is no integer.
    std::optional<Sum> first, last;  ///< Of a bound variable.
    Stride stride;
    bool is_introduced = false;
    bool is_data = false;  ///< It comes from memory or from wrapping arithmetic, so sums over it may wrap.
  };

  Kind kind;
  ir::Expr expr{};  ///< Of a variable, or of something opaque.
  Sum a{}, b{};     ///< The operands. An opaque operation has them too, for its bounds.
  std::vector<AtomId> factors{};
  Span span{};
  bool is_vector = false;
  bool reads_memory = false;
  bool is_wide = false;  ///< It was computed in 64 bits somewhere.
  uint32_t weight = 1;   ///< About how many nodes it takes to write.
  AtomId rank = 0;       ///< The latest variable in it, for the order of terms.
  Knowledge known{};
  Interval cached_bounds{};
  uint64_t cached_version = 0;
};

/// The atoms of the normal form, what is known of them, and the rules on sums. All of it is exact arithmetic:
/// `Normalizer` decides where a program's arithmetic may be taken so.
class Algebra {
 public:
  [[nodiscard]] const Atom& operator[](AtomId id) const { return atoms_[id]; }
  /// The atom that `sum` is, if it is of that kind, or null.
  [[nodiscard]] const Atom* as_atom(const Sum& sum, Atom::Kind kind) const;
  [[nodiscard]] bool has_data(const Sum& sum) const;
  [[nodiscard]] bool has_vector(const Sum& sum) const;
  [[nodiscard]] bool reads_memory(const Sum& sum) const;
  [[nodiscard]] uint32_t weight(const Sum& sum) const;
  /// For an opaque atom whose operands do not show how large it is.
  void weigh(AtomId id, uint32_t weight) { atoms_[id].weight = weight; }

  // algebra.cpp: atoms and knowledge.
  AtomId variable(const ir::Var& var);
  Sum lane(int lanes);
  Sum opaque(const ir::Expr& expr, bool is_data, const Sum& a = 0, const Sum& b = 0);
  /// Starts what is known of a variable afresh, until the scope ends.
  Atom::Knowledge& introduce(const ir::Var& var);
  /// Records that `sum >= 0`.
  void add_fact(const Sum& sum);
  /// For conditions that are no inequality.
  void add_truth(const ir::Expr& condition, bool holds);
  [[nodiscard]] std::optional<bool> truth_of(const ir::Expr& condition) const;
  [[nodiscard]] const std::vector<std::pair<ir::Expr, bool>>& truths() const { return truths_; }
  [[nodiscard]] size_t mark() const { return trail_.size(); }
  void undo(size_t mark);

  // rules.cpp. `dtype` is the type that the operation has in the program.
  Sum multiply(const Sum& a, const Sum& b);
  Sum divide(const Sum& a, const Sum& b, DType dtype, const Span& span = {});
  Sum modulo(const Sum& a, const Sum& b, DType dtype, const Span& span = {});
  Sum minimum(const Sum& a, const Sum& b, DType dtype);
  Sum maximum(const Sum& a, const Sum& b, DType dtype);
  /// Joins quotients and remainders of one number again.
  Sum recombine(Sum sum);
  /// A sum with fewer terms or smaller coefficients that is negative exactly where `sum` is.
  Sum reduce_for_sign(Sum sum);

  // bounds.cpp
  Interval bounds(AtomId id);
  /// `effort` is how many facts may be chained.
  Interval bounds(const Sum& sum, int effort = 1);
  bool prove_nonnegative(const Sum& sum);
  Stride stride(const Sum& sum);
  /// Inequalities that follow from what the atom is.
  std::vector<Sum> own_facts(AtomId id);

  // emit.cpp
  ir::Expr emit(const Sum& sum, DType dtype);

 private:
  struct Change {
    enum class Kind : uint8_t { bounds, fact, truth, introduction } kind;
    AtomId atom = 0;
    Interval bounds{};
  };
  /// A sum as `factor * high + low`, with `low` from zero up to the factor.
  struct Digits {
    int64_t factor;
    Sum high;
    Sum low;
  };

  AtomId add(Atom atom);
  AtomId intern(Atom atom);
  void summarize(Atom& atom) const;
  Sum operation(Atom::Kind kind, const Sum& a, const Sum& b, DType dtype, const Span& span = {});
  void narrow(AtomId id, Interval bounds);

  [[nodiscard]] std::vector<AtomId> factors_of(AtomId id) const;
  Sum monomial(std::vector<AtomId> factors, int64_t coefficient);
  Parts split_by_constant(const Sum& sum, int64_t divisor);
  Parts split_by_sum(const Sum& sum, const Sum& divisor);
  std::optional<Digits> find_digits(const Sum& sum, int64_t divisor);
  Sum divide_by_constant(const Sum& a, int64_t divisor, DType dtype);
  Sum modulo_by_constant(const Sum& a, int64_t divisor, DType dtype);
  std::optional<Sum> join_quotient(const Sum& sum, const Term& term);
  std::optional<Sum> join_remainders(const Sum& sum, const Term& term);

  Interval derive_bounds(const Atom& atom);
  std::optional<Sum> last_quotient(const Atom& quotient);
  Interval opaque_bounds(const Atom& atom);
  Interval termwise_bounds(const Sum& sum);
  int64_t lower_bound(const Sum& sum, int effort, int64_t goal, int& steps);
  Stride stride(AtomId id);

  ir::Expr emit_atom(AtomId id, DType dtype);
  ir::Expr emit_terms(const Sum& sum, DType dtype);
  ir::Expr emit_vector(const Sum& sum, DType dtype);

  std::deque<Atom> atoms_;
  std::unordered_map<const void*, AtomId> variables_;
  std::unordered_multimap<uint64_t, AtomId> interned_;
  std::vector<std::pair<ir::Expr, bool>> truths_;
  std::vector<Change> trail_;
  std::vector<std::pair<AtomId, Atom::Knowledge>> shadowed_;
  uint64_t version_ = 1;
};

/// Whether the values are known to be those of the type, without wrapping.
[[nodiscard]] bool fits(Interval values, DType dtype);

}  // namespace stratir::arith
