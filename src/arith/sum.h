#pragma once
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace stratir::arith {

/// Thrown when a coefficient leaves int64. The analyzer then answers "unknown".
struct Overflow {};

[[nodiscard]] int64_t checked_add(int64_t a, int64_t b);
[[nodiscard]] int64_t checked_mul(int64_t a, int64_t b);

using AtomId = uint32_t;

struct Term {
  AtomId atom;
  int64_t coefficient;
  bool operator==(const Term&) const = default;
};

/// The normal form: a constant and terms, in the order of their atoms, with no coefficient of zero.
class Sum {
 public:
  Sum(int64_t value = 0) : constant(value) {}
  [[nodiscard]] static Sum of(AtomId atom, int64_t coefficient = 1);

  [[nodiscard]] const Term* begin() const { return spilled_.empty() ? held_.data() : spilled_.data(); }
  [[nodiscard]] const Term* end() const { return begin() + size(); }
  [[nodiscard]] size_t size() const { return spilled_.empty() ? held_count_ : spilled_.size(); }
  [[nodiscard]] bool is_constant() const { return size() == 0; }
  /// Whether it is one atom, with the coefficient one and no constant.
  [[nodiscard]] bool is_atom() const { return size() == 1 && begin()->coefficient == 1 && constant == 0; }
  [[nodiscard]] int64_t coefficient_of(AtomId atom) const;
  /// The greatest common divisor of the coefficients, or 0 if there are none.
  [[nodiscard]] int64_t content() const;
  [[nodiscard]] uint64_t hash() const;
  bool operator==(const Sum& other) const;

  /// The atom must come after all that the sum has.
  void append(Term term);

  int64_t constant;

 private:
  // Nearly all sums are short, and allocating for each would double the time to simplify.
  std::array<Term, 5> held_{};
  uint32_t held_count_ = 0;
  std::vector<Term> spilled_;
};

/// a * x + b * y
[[nodiscard]] Sum combine(const Sum& a, int64_t x, const Sum& b, int64_t y);
[[nodiscard]] inline Sum operator+(const Sum& a, const Sum& b) { return combine(a, 1, b, 1); }
[[nodiscard]] inline Sum operator-(const Sum& a, const Sum& b) { return combine(a, 1, b, -1); }
[[nodiscard]] inline Sum scaled(const Sum& a, int64_t factor) { return combine(a, factor, 0, 0); }

/// A sum as `divisor * quotient + rest`. The quotient has the terms that divide exactly, and no constant.
struct Parts {
  Sum quotient;
  Sum rest;
};
[[nodiscard]] Parts split_multiples(const Sum& sum, int64_t divisor);

}  // namespace stratir::arith
