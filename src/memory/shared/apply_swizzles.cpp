#include <algorithm>
#include <numeric>

#include "arith/scoped_rewriter.h"
#include "ir/build.h"
#include "memory/kernels.h"
#include "memory/shared/swizzles.h"
#include "support/error.h"
#include "support/numbers.h"

namespace stratir::memory {
namespace {

using namespace ir;
using Exchanges = std::vector<Swizzle::Exchange>;

Exchanges read_exchanges(const Value& lists) {
  Exchanges exchanges;
  for (const Value& entry : lists.list()) {
    const std::vector<Value>& numbers = entry.list();
    const auto number = [&](size_t at) { return numbers.size() == 3 ? numbers[at].integer() : 0; };
    const auto [piece, row, rows] = exchanges.emplace_back(Swizzle::Exchange{number(0), number(1), number(2)});
    if (!is_power_of_two(piece) || !is_power_of_two(rows) || row <= 0 || row % piece != 0 || row / piece % rows != 0) {
      throw Error(cat(swizzles_key, " holds ", entry, ", which is no [piece, row, rows]"));
    }
  }
  return exchanges;
}

std::string describe(const Exchanges& exchanges) {
  std::vector<std::string> parts;
  for (const auto& [piece, row, rows] : exchanges) {
    parts.push_back(cat("in pieces of ", piece, " bytes over ", rows, " rows of ", row, " bytes"));
  }
  return cat("swizzled ", join(parts, ", and "));
}

class Swizzler final : public arith::ScopedRewriter {
 public:
  Swizzler(arith::Analyzer& analyzer, const Target& target) : ScopedRewriter(analyzer), target_(target) {}

 private:
  /// The exchanges of one buffer, in its elements.
  struct Permutation {
    Exchanges exchanges;
    int64_t piece = INT64_MAX;  ///< The least. So many elements stay together.
    int64_t block = 1;          ///< No element leaves its block.
  };

  Expr visit(const Expr& before) override {
    if (!before.reads_memory() && !before.dtype().is_handle()) return before;
    Expr expr = descend(before);
    if (expr.as<Load>()) return redirected<Load>(expr);
    return expr.as<Address>() ? redirected<Address>(expr) : expr;
  }

  Stmt visit(const Stmt& before) override {
    Stmt stmt = ScopedRewriter::visit(before);
    if (stmt.as<Store>()) return redirected<Store>(stmt);
    if (const auto* view = stmt.as<View>()) note(view->buffer);
    const Value* wanted = stmt.as<Allocate>() ? stmt.get<Allocate>().annotations.find(swizzles_key) : nullptr;
    if (!wanted) return stmt;
    Allocate described = stmt.get<Allocate>();
    Dict descriptions;
    for (const auto& [label, lists] : wanted_[described.buffer->data] = wanted->dict()) {
      descriptions.set(label, describe(read_exchanges(lists)));
    }
    note(described.buffer);
    described.annotations.erase(swizzles_key);
    described.annotations.set(layouts_key, std::move(descriptions));
    return Stmt(std::move(described), stmt.span());
  }

  void note(const Buffer& buffer) {
    const auto labels = wanted_.find(buffer->data);
    const Value* lists = labels == wanted_.end() ? nullptr : labels->second.find(layout_label(buffer));
    if (!lists) return;
    const int64_t bytes = storage_bytes(buffer->dtype, target_);
    for (const auto& [piece, row, rows] : read_exchanges(*lists)) {
      Permutation& permutation = permutations_[buffer];
      if (piece < bytes) throw Error(buffer->span, cat("a swizzle would cut the elements of '", buffer->name, "'"));
      permutation.exchanges.push_back({piece / bytes, row / bytes, rows});
      permutation.piece = std::min(permutation.piece, piece / bytes);
      permutation.block = std::max(permutation.block, piece * rows / bytes);
    }
  }

  template <class Fields, class Node>
  Node redirected(const Node& node) {
    const auto found = permutations_.find(node.template get<Fields>().buffer);
    if (found == permutations_.end()) return node;
    Fields access = node.template get<Fields>();
    access.indices = {places_of(access.indices[0], found->second)};
    return Node(std::move(access), node.span());
  }

  /// A vector stays in runs that are as long as its alignment and the pieces allow.
  Expr places_of(const Expr& index, const Permutation& permutation) {
    const auto* steps = index.as<Ramp>();
    if (!steps || !is_integer(steps->stride, 1)) return place_of(index, permutation);
    const arith::Stride start = analyzer().stride(steps->base);
    int run = static_cast<int>(std::gcd<int64_t, int64_t>(permutation.piece, steps->lanes));
    while (!start.is_multiple_of(run)) run /= 2;
    if (run == 1) return place_of(index, permutation);
    Shuffle runs{{}, std::vector<int>(steps->lanes)};
    std::iota(runs.indices.begin(), runs.indices.end(), 0);
    for (int first = 0; first < steps->lanes; first += run) {
      const Expr place = place_of(steps->base + first, permutation);
      runs.vectors.push_back(ramp(place, constant(place.dtype(), 1), run));
    }
    return runs.vectors.size() == 1 ? runs.vectors[0] : Expr(std::move(runs), index.span());
  }

  /// The parts above and below the exchanged bits stay plain sums, so that alignment can still be proven.
  Expr place_of(const Expr& element, const Permutation& permutation) {
    const auto& [exchanges, piece, block] = permutation;
    const auto simple = [&](const Expr& index) { return analyzer().expand_index(index); };
    Expr number = simple(floormod(floordiv(element, piece), block / piece));
    for (const Swizzle::Exchange& exchange : exchanges) {
      const Expr row = floormod(floordiv(element, exchange.row), exchange.rows);
      number = apply(BinaryOp::bit_xor, number, simple(row * (exchange.piece / piece)));
    }
    return simple(floordiv(element, block) * block + floormod(element, piece)) + number * piece;
  }

  const Target& target_;
  std::unordered_map<Var, Dict> wanted_;
  std::unordered_map<Buffer, Permutation> permutations_;
};

}  // namespace

std::string layout_label(const Buffer& buffer) {
  const int64_t offset = as_integer(buffer->elem_offset).value_or(0) * buffer->dtype.lanes;
  return offset == 0 ? buffer->name : cat(buffer->name, " at ", offset);
}

Function apply_swizzles(const Function& function, const Target& target) {
  const auto is_wanted = [](const Stmt& stmt) {
    return stmt.as<Allocate>() && stmt.get<Allocate>().annotations.find(swizzles_key);
  };
  if (!any_stmt(function.body, is_wanted)) return function;
  arith::Analyzer analyzer(function);
  return Swizzler(analyzer, target).rewrite(function);
}

}  // namespace stratir::memory
