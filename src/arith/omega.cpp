#include "arith/omega.h"

#include <algorithm>
#include <numeric>

#include "arith/sum.h"
#include "support/numbers.h"

namespace stratir::arith {
namespace {

using Row = LinearSystem::Row;

int64_t content_of(const Row& row) {
  int64_t common = 0;
  for (size_t at = 1; at < row.size() && common != 1; ++at) common = std::gcd(common, row[at]);
  return common;
}

void add_multiple(Row& row, const Row& other, int64_t factor) {
  if (factor == 0) return;
  for (size_t at = 0; at < row.size(); ++at) {
    if (other[at] != 0) row[at] = checked_add(row[at], checked_mul(other[at], factor));
  }
}

/// Removes the last equation and one unknown. False if the equation has no solution.
bool eliminate_equation(LinearSystem& system) {
  Row equation = std::move(system.zero.back());
  system.zero.pop_back();
  const int64_t common = content_of(equation);
  if (common == 0 || equation[0] % common != 0) return common == 0 && equation[0] == 0;
  for (int64_t& entry : equation) entry /= common;
  while (true) {
    size_t pivot = 0;
    for (size_t at = 1; at < equation.size(); ++at) {
      if (equation[at] != 0 && (pivot == 0 || std::abs(equation[at]) < std::abs(equation[pivot]))) pivot = at;
    }
    // With no coefficient of one, a change of unknowns takes the others modulo the smallest, as Euclid would.
    const bool is_unit = std::abs(equation[pivot]) == 1;
    Row shift(equation.size());
    for (size_t at = 0; at < shift.size(); ++at) shift[at] = floor_div(equation[at], equation[pivot]);
    if (!is_unit) shift[pivot] = 0;
    for (auto* rows : {&system.zero, &system.nonnegative}) {
      for (Row& row : *rows) add_multiple(row, shift, -row[pivot]);
    }
    if (is_unit) return true;
    add_multiple(equation, shift, -equation[pivot]);
  }
}

/// Tightens the inequalities, drops those that others imply, and finds pairs that meet in an equation.
bool tighten(LinearSystem& system) {
  std::vector<Row> kept;
  for (Row& row : system.nonnegative) {
    const int64_t common = content_of(row);
    if (common == 0) {
      if (row[0] < 0) return false;
      continue;
    }
    if (common > 1) {
      for (int64_t& entry : row) entry = floor_div(entry, common);
    }
    bool is_new = true;
    for (Row& other : kept) {
      if (std::equal(row.begin() + 1, row.end(), other.begin() + 1)) {
        other[0] = std::min(other[0], row[0]);
        is_new = false;
      } else if (std::equal(row.begin() + 1, row.end(), other.begin() + 1,
                            [](int64_t a, int64_t b) { return a == -b; })) {
        const int64_t room = checked_add(row[0], other[0]);
        if (room < 0) return false;
        if (room == 0) system.zero.push_back(row);
      }
    }
    if (is_new) kept.push_back(std::move(row));
  }
  system.nonnegative = std::move(kept);
  return true;
}

struct Choice {
  size_t column = 0;
  bool is_exact = false;  ///< Projecting it away loses no gap between integers.
  int64_t cost = 0;
};

Choice choose_unknown(const std::vector<Row>& rows) {
  Choice best;
  for (size_t column = 1; column < rows.front().size(); ++column) {
    int64_t lowers = 0, uppers = 0, largest_lower = 0, largest_upper = 0;
    for (const Row& row : rows) {
      lowers += row[column] > 0 ? 1 : 0;
      uppers += row[column] < 0 ? 1 : 0;
      largest_lower = std::max(largest_lower, row[column]);
      largest_upper = std::max(largest_upper, -row[column]);
    }
    if (lowers + uppers == 0) continue;
    const bool is_exact = largest_lower <= 1 || largest_upper <= 1;
    const Choice own{column, is_exact, is_exact ? lowers * uppers - lowers - uppers : largest_lower};
    if (best.column == 0 || (own.is_exact != best.is_exact ? own.is_exact : own.cost < best.cost)) best = own;
  }
  return best;
}

/// The real shadow holds wherever a solution does. The dark one holds only where there is room for an integer.
LinearSystem project(const std::vector<Row>& rows, size_t column, bool is_dark) {
  LinearSystem shadow;
  for (const Row& lower : rows) {
    if (lower[column] == 0) shadow.nonnegative.push_back(lower);
    if (lower[column] <= 0) continue;
    for (const Row& upper : rows) {
      if (upper[column] >= 0) continue;
      Row& both = shadow.nonnegative.emplace_back(lower.size());
      add_multiple(both, lower, -upper[column]);
      add_multiple(both, upper, lower[column]);
      if (is_dark) both[0] = checked_add(both[0], -checked_mul(lower[column] - 1, -upper[column] - 1));
    }
  }
  return shadow;
}

/// A solution outside the dark shadow lies close above one of the unknown's lower bounds.
bool may_have_splinter(const LinearSystem& system, size_t column, int64_t& steps) {
  int64_t largest_upper = 1;
  for (const Row& row : system.nonnegative) largest_upper = std::max(largest_upper, -row[column]);
  for (const Row& lower : system.nonnegative) {
    if (lower[column] <= 0) continue;
    const int64_t last = floor_div(checked_mul(largest_upper - 1, lower[column] - 1) - 1, largest_upper);
    for (int64_t gap = 0; gap <= last; ++gap) {
      LinearSystem splinter = system;
      splinter.zero.push_back(lower);
      splinter.zero.back()[0] -= gap;
      if (may_have_solution(std::move(splinter), steps)) return true;
    }
  }
  return false;
}

}  // namespace

bool may_have_solution(LinearSystem system, int64_t& steps) {
  constexpr size_t max_rows = 400;
  while (true) {
    while (!system.zero.empty()) {
      if (!eliminate_equation(system)) return false;
    }
    steps -= static_cast<int64_t>(system.nonnegative.size()) + 1;
    if (steps < 0 || system.nonnegative.size() > max_rows) return true;
    if (!tighten(system)) return false;
    if (!system.zero.empty()) continue;
    if (system.nonnegative.empty()) return true;
    const Choice choice = choose_unknown(system.nonnegative);
    LinearSystem real = project(system.nonnegative, choice.column, false);
    if (choice.is_exact) {
      system = std::move(real);
      continue;
    }
    return may_have_solution(project(system.nonnegative, choice.column, true), steps) ||
           (may_have_solution(std::move(real), steps) && may_have_splinter(system, choice.column, steps));
  }
}

}  // namespace stratir::arith
