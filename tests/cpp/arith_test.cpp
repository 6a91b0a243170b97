#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "ir/rewrite.h"
#include "support/text.h"

namespace stratir::arith {
namespace {

using ir::BinaryOp;
using ir::Expr;
using ir::Var;
using Point = std::vector<std::pair<Var, int64_t>>;

/// Brute force, with nothing of the analyzer in it. Arithmetic wraps, and a division by zero gives none.
std::optional<int64_t> evaluate(const Expr& expr, const Point& point, int lane = 0) {
  for (const auto& [var, value] : point) {
    if (expr.same_as(var)) return value;
  }
  if (expr.as<ir::IntLiteral>()) return ir::as_integer(expr);
  if (expr.as<ir::Ramp>() || expr.as<ir::Broadcast>()) return evaluate(ir::lane_of(expr, lane), point);
  std::vector<std::optional<int64_t>> values;
  ir::for_each_child(expr, [&](const Expr& child) { values.push_back(evaluate(child, point, lane)); });
  for (const auto& value : values) {
    if (!value) return std::nullopt;
  }
  if (expr.as<ir::Select>()) return values[*values[0] != 0 ? 1 : 2];
  if (expr.as<ir::Not>()) return 1 - *values[0];
  if (expr.as<ir::Cast>()) return ir::as_integer(ir::constant(expr.dtype().scalar(), *values[0]));
  const auto& binary = expr.get<ir::Binary>();
  const DType dtype = binary.a.dtype().scalar();
  return ir::as_integer(ir::fold(binary.op, ir::constant(dtype, *values[0]), ir::constant(dtype, *values[1])));
}

/// Loop variables, a size, a binding and a piece of data, with the points at which they can stand.
class World {
 public:
  explicit World(unsigned seed) : random_(seed) {
    const int64_t outer = pick({1, 2, 3, 5}), inner = pick({2, 4, 4, 8}), start = pick({0, 0, 0, -3, 2});
    const Expr limit = pick({0, 1}) != 0 ? ir::floordiv(n + 3, 4) : n * 2;
    analyzer.assume(ir::ge(n, 0));
    analyzer.bind(i, {ir::integer(start), ir::integer(outer)});
    analyzer.bind(j, {ir::integer(0), ir::integer(inner)});
    analyzer.bind(k, {ir::integer(0), limit});
    const Expr bound = i * inner + j;
    analyzer.define(b, bound);
    analyzer.define(d, ir::load(ir::Buffer({"D", dtypes::i32, {}}), {}));
    const Expr known = pick({0, 1}) != 0 ? condition(1, false) : ir::boolean(true);
    analyzer.assume(known);
    for (const int64_t size : {1, 2, 5}) {
      for (int64_t at = 0; at < outer * inner * *evaluate(limit, {{n, size}}); ++at) {
        const int64_t data = pick({INT32_MIN, INT32_MIN + 1, -7, -1, 0, 3, 40, INT32_MAX - 2, INT32_MAX});
        Point point{{n, size}, {i, start + at % outer}, {j, at / outer % inner}, {k, at / outer / inner}, {d, data}};
        point.emplace_back(b, *evaluate(bound, point));
        if (evaluate(known, point) == 1) points.push_back(std::move(point));
      }
    }
  }

  int64_t pick(std::initializer_list<int64_t> values) { return values.begin()[random_() % values.size()]; }

  Expr index(int depth, bool has_data, bool is_affine = false) {
    if (depth == 0) {
      const Expr leaves[] = {i, j, k, n, b, i, j, ir::integer(pick({-5, 1, 3, 8})), d, d};
      return leaves[random_() % (has_data ? 10 : 8)];
    }
    const auto part = [&] {
      return index(depth - 1 - static_cast<int>(depth > 1 && random_() % 3 == 0), has_data, is_affine);
    };
    const Expr a = part();
    const int64_t c = pick({2, 2, 3, 4, 4, 6, 8, 16});
    switch (random_() % (is_affine ? 10 : 18)) {
      case 0:
        return a + part();
      case 1:
        return a - part();
      case 2:
      case 3:
        return a * c + part();
      case 4:
      case 5:
        return ir::floordiv(a, c);
      case 6:
      case 7:
        return ir::floormod(a, c);
      case 8:
        return ir::apply(pick({0, 1}) != 0 ? BinaryOp::min : BinaryOp::max, a, part());
      case 9:
        return ir::floordiv(a, c) * c * pick({1, 1, 2}) + ir::floormod(a, c);
      case 10:
        return a * index(0, has_data);
      case 11:
        return ir::apply(pick({0, 1}) != 0 ? BinaryOp::floor_div : BinaryOp::floor_mod, a, n);
      case 12:
        return ir::floordiv(a, n) * n + ir::floormod(a, n);
      case 13:
        return ir::if_then_else(condition(0, has_data), a, part());
      case 14:
        return ir::cast(dtypes::i32, ir::floordiv(ir::cast(pick({0, 1}) != 0 ? dtypes::i64 : dtypes::u8, a) + 7, c));
      case 15:
        return ir::floormod(ir::floordiv(a, c), 4) * c + ir::floormod(a, c);
      default:
        return ir::apply(static_cast<BinaryOp>(static_cast<int>(BinaryOp::div) + random_() % 11), a,
                         pick({-4, 1, 2, 3, 7}));
    }
  }

  Expr condition(int depth, bool has_data, bool is_affine = false) {
    if (depth > 0 && random_() % 3 == 0) {
      const Expr a = condition(depth - 1, has_data, is_affine), other = condition(depth - 1, has_data, is_affine);
      return pick({0, 1}) != 0 ? ir::logical_and(a, other) : ir::logical_or(ir::logical_not(a), other);
    }
    const Expr left = index(depth + 1, has_data, is_affine);
    return ir::apply(static_cast<BinaryOp>(static_cast<int>(BinaryOp::eq) + random_() % 6), left,
                     index(depth, has_data, is_affine));
  }

  Var n{"n"}, i{"i"}, j{"j"}, k{"k"}, b{"b"}, d{"d"};
  Analyzer analyzer;
  std::vector<Point> points;

 private:
  std::mt19937 random_;
};

/// STRATIR_PROPERTY_SEEDS asks for a longer run.
unsigned seed_count() {
  const char* asked = std::getenv("STRATIR_PROPERTY_SEEDS");
  return asked ? std::atoi(asked) : 250;
}

void expect_same_values(const World& world, const Expr& before, const Expr& after) {
  ASSERT_EQ(before.dtype(), after.dtype());
  for (const Point& point : world.points) {
    for (int lane = 0; lane < before.dtype().lanes; ++lane) {
      const auto wanted = evaluate(before, point, lane);
      ASSERT_TRUE(!wanted || evaluate(after, point, lane) == wanted) << cat(before, "\n  became ", after);
    }
  }
}

TEST(ArithProperty, SimplifiedExpressionsKeepTheirValues) {
  for (unsigned seed = 0; seed < seed_count() && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    World world(seed);
    const Expr value = world.index(3, true), index = world.index(3, true),
               condition = world.condition(2, seed % 2 == 0);
    const Expr lanes = ir::substitute(seed % 2 == 0 ? world.index(2, false) : world.condition(1, false),
                                      {{world.b, ir::ramp(world.i * 4, ir::integer(1), 4)}});
    expect_same_values(world, value, world.analyzer.simplify(value));
    expect_same_values(world, index, world.analyzer.expand_index(index));
    expect_same_values(world, condition, world.analyzer.simplify(condition));
    expect_same_values(world, lanes, world.analyzer.simplify(lanes));
  }
}

TEST(ArithProperty, BoundsStridesAndProofsHoldEverywhere) {
  for (unsigned seed = 0; seed < seed_count() && !HasFailure(); ++seed) {
    World world(seed);
    const Expr index = world.index(3, false), condition = world.condition(1, true);
    SCOPED_TRACE(cat(seed, ": ", index, "; ", condition));
    const Interval bounds = world.analyzer.bounds(index);
    const Stride stride = world.analyzer.stride(index);
    const Extremes ends = world.analyzer.relax(index, [&](const Var& var) { return var == world.j || var == world.k; });
    const bool is_proven = world.analyzer.prove(condition);
    EXPECT_FALSE(ir::uses(ends.min, world.j) || ir::uses(ends.max, world.k));
    for (const Point& point : world.points) {
      ASSERT_FALSE(is_proven && evaluate(condition, point) == 0);
      const auto value = evaluate(index, point);
      if (!value) continue;
      ASSERT_TRUE(bounds.min <= *value && *value <= bounds.max);
      ASSERT_EQ(stride.modulus == 0 ? *value - stride.remainder : (*value - stride.remainder) % stride.modulus, 0);
      ASSERT_TRUE(!ends.min || evaluate(ends.min, point) <= value) << cat(ends.min);
      ASSERT_TRUE(!ends.max || evaluate(ends.max, point) >= value) << cat(ends.max);
    }
  }
}

TEST(ArithProperty, TheSolverIsExactOnAffineConditions) {
  for (unsigned seed = 0; seed < seed_count() && !HasFailure(); ++seed) {
    World world(seed);
    const Expr condition = ir::logical_and(world.condition(1, false, true), world.condition(0, false, true));
    bool holds = false;
    for (const Point& point : world.points) holds = holds || evaluate(condition, point) == 1;
    ASSERT_TRUE(!holds || world.analyzer.may_hold({condition})) << cat(seed, ": ", condition);

    Analyzer plain;
    plain.bind(world.i, {ir::integer(-2), ir::integer(9)});
    plain.bind(world.j, {ir::integer(0), ir::integer(12)});
    const Expr closed = ir::substitute(condition, {{world.k, world.i}, {world.n, world.j}, {world.b, world.j * 3}});
    holds = false;
    for (int at = 0; at < 9 * 12; ++at)
      holds = holds || evaluate(closed, {{world.i, at % 9 - 2}, {world.j, at / 9}}) == 1;
    ASSERT_EQ(plain.may_hold({closed}), holds) << cat(seed, ": ", closed);
  }
}

class Arith : public testing::Test {
 protected:
  void SetUp() override {
    analyzer.assume(ir::ge(n, 0));
    analyzer.bind(row, {ir::integer(0), ir::integer(19)});
    analyzer.bind(t, {ir::integer(0), ir::integer(64)});
    analyzer.bind(v, {ir::integer(0), ir::integer(4)});
  }
  std::string simplified(const Expr& expr) { return cat(analyzer.simplify_index(expr)); }

  Var n{"n"}, row{"row"}, t{"t"}, v{"v"};
  Analyzer analyzer;
};

TEST_F(Arith, SplitsAndFusionsCancel) {
  const Expr fused = row * 64 + t;
  EXPECT_EQ(simplified((ir::floordiv(fused, 289) * 17 + ir::floordiv(ir::floormod(fused, 289), 17)) * 17 +
                       ir::floormod(fused, 17)),
            "row * 64 + t");
  EXPECT_EQ(simplified(ir::floordiv(fused, n) * n + ir::floormod(fused, n)), "row * 64 + t");
  EXPECT_EQ(simplified(ir::floormod(t * 4 + v, 16)), "t % 4 * 4 + v");
  EXPECT_EQ(simplified(ir::floordiv(63 - t, 8)), "(63 - t) // 8");
}

TEST_F(Arith, LanesThatAgreeBecomeOneCondition) {
  const Expr lanes = ir::ramp(t * 4, ir::integer(1), 4);
  EXPECT_EQ(simplified(ir::lt(lanes, 100)), "T.Broadcast(t < 25, 4)");
  EXPECT_EQ(simplified(ir::floordiv(lanes, 16) * 20 + ir::floormod(lanes, 16)),
            "T.Ramp(t // 4 * 20 + t % 4 * 4, 1, 4)");
}

TEST_F(Arith, ProvesWithSymbolicBounds) {
  const Var block("block"), fused("fused");
  analyzer.bind(block, {ir::integer(0), ir::ceildiv(n, ir::integer(64))});
  analyzer.bind(fused, {ir::integer(0), n * 3});
  EXPECT_TRUE(analyzer.prove_quickly(ir::lt(block * 64, n)));
  EXPECT_FALSE(analyzer.prove(ir::lt(block * 64 + t, n)));
  EXPECT_TRUE(analyzer.prove_quickly(ir::lt(ir::floordiv(fused, n), 3)));
  EXPECT_TRUE(analyzer.prove_quickly(ir::lt(row * n + ir::floormod(fused, n), n * 19)));
}

TEST_F(Arith, RelaxingUsesTheGuard) {
  analyzer.assume(ir::lt(row * 64 + t, 1156));
  const Extremes ends =
      analyzer.relax(n * 4 + ir::floordiv(row * 64 + t, 289), [&](const Var& var) { return var != n; });
  EXPECT_EQ(cat(ends.min, " to ", ends.max), "n * 4 to n * 4 + 3");
}

TEST_F(Arith, FloatsAreNotTakenToBeFinite) {
  const Var x("x", dtypes::f32);
  for (const Expr& expr : {x - x, x * 0, ir::eq(x, x), ir::logical_not(ir::lt(x, 2))}) {
    EXPECT_TRUE(analyzer.simplify(expr).same_as(expr));
  }
}

}  // namespace
}  // namespace stratir::arith
