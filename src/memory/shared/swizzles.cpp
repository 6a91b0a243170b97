#include "memory/shared/swizzles.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "memory/kernels.h"
#include "memory/shared/banks.h"
#include "support/numbers.h"
#include "target/target.h"

namespace stratir::memory {
namespace {

using namespace ir;
using Exchange = Swizzle::Exchange;

constexpr size_t max_exchanges = 2;
constexpr size_t max_rows_tried = 4;
/// A buffer with more uses than this would cost more to sample and to rewrite than it is likely to gain.
constexpr size_t max_swizzled_uses = 512;

BankRequest exchanged(BankRequest request, const Exchange& exchange) {
  for (int64_t& byte : request.bytes) {
    if (byte >= 0) byte ^= (byte / exchange.row & (exchange.rows - 1)) * exchange.piece;
  }
  return request;
}

class SwizzleSearch {
 public:
  /// `block` is the most bytes that an exchange may reach over.
  SwizzleSearch(BankTraffic traffic, int banks, int64_t block)
      : requests_(std::move(traffic.requests)),
        banks_(banks),
        least_piece_(std::max<int64_t>(traffic.widest_vector, bank_bytes)),
        block_(block) {}

  std::vector<Exchange> run() && {
    std::vector<Exchange> chosen;
    while (chosen.size() < max_exchanges) {
      const std::optional<Exchange> next = best_exchange();
      if (!next) break;
      chosen.push_back(*next);
      for (BankRequest& request : requests_) request = exchanged(request, *next);
    }
    return chosen;
  }

 private:
  /// It gives up once the cost reaches `limit`.
  [[nodiscard]] int64_t cost_with(const Exchange& exchange, int64_t limit) const {
    int64_t cost = 0;
    for (const BankRequest& request : requests_) {
      if (cost < limit) cost += request.weight * conflicts_of(exchanged(request, exchange), banks_).passes;
    }
    return cost;
  }

  /// Among equals it takes the largest pieces, which leave the most neighbours together.
  [[nodiscard]] std::optional<Exchange> best_exchange() const {
    int64_t cost = 0;
    std::set<int64_t> rows;
    for (const BankRequest& request : requests_) {
      const BankConflicts conflicts = conflicts_of(request, banks_);
      cost += request.weight * conflicts.passes;
      if (conflicts.passes > 0 && rows.size() < max_rows_tried) rows.insert(conflicts.distance);
    }
    if (cost == 0) return std::nullopt;
    rows.insert(int64_t{banks_} * bank_bytes);
    // The arithmetic is not free, so a small gain is none.
    int64_t least = cost - cost / 3;
    std::optional<Exchange> best;
    for (int64_t piece = block_ / 2; piece >= least_piece_; piece /= 2) {
      for (int64_t count = 2; piece * count <= block_; count *= 2) {
        for (const int64_t row : rows) {
          const int64_t tried = cost_with({piece, row, count}, least);
          if (tried < least) best = {piece, row, count};
          least = std::min(least, tried);
        }
      }
    }
    return best;
  }

  std::vector<BankRequest> requests_;
  int banks_;
  int64_t least_piece_;
  int64_t block_;
};

bool can_swizzle(const Outline::Storage& storage, const Target& target) {
  if (!is_shared(storage.scope) || storage.step == none || storage.escapes || !storage.views.empty()) return false;
  const Buffer& buffer = storage.buffer;
  return buffer->strides.empty() && is_integer(buffer->elem_offset, 0) && storage.uses.size() <= max_swizzled_uses &&
         is_power_of_two(storage_bytes(buffer->dtype, target));
}

/// Whether each vector that is written out as one starts at a multiple of its length, and so lies in one piece.
bool has_aligned_vectors(const Outline& outline, const Outline::Storage& storage, arith::Analyzer& analyzer) {
  return std::all_of(storage.uses.begin(), storage.uses.end(), [&](int number) {
    Exprs indices = *outline.uses()[number].indices;
    const auto* ramp = indices.empty() ? nullptr : indices.back().as<Ramp>();
    if (!ramp || !is_integer(ramp->stride, 1)) return true;
    const int lanes = ramp->lanes;
    indices.back() = Expr(ramp->base);
    return is_power_of_two(lanes) &&
           analyzer.stride(outline.expand(flat_index(storage.buffer, indices))).is_multiple_of(lanes);
  });
}

}  // namespace

std::vector<Swizzle> choose_swizzles(const Outline& outline, const Target& target) {
  std::vector<Swizzle> swizzles;
  const int64_t row = int64_t{target.shared_banks} * bank_bytes;
  for (int number = 0; row > 0 && number < std::ssize(outline.storages()); ++number) {
    const Outline::Storage& storage = outline.storages()[number];
    if (!can_swizzle(storage, target)) continue;
    const int64_t element = storage_bytes(storage.buffer->dtype, target);
    if (as_integer(flat_size(storage.buffer)).value_or(INT64_MAX) <= row / element) continue;
    const auto repeats_effects = [&](int use) {
      const Exprs& indices = *outline.uses()[use].indices;
      return std::any_of(indices.begin(), indices.end(), [](const Expr& index) { return index.has_effect(); });
    };
    if (std::any_of(storage.uses.begin(), storage.uses.end(), repeats_effects)) continue;
    int64_t block = element;
    for (const Expr& extent : storage.buffer->shape)
      block = std::gcd(block * (as_integer(extent).value_or(1) % row), row);
    std::vector<Exchange> exchanges =
        SwizzleSearch(sample_traffic(outline, storage, target), target.shared_banks, block).run();
    if (exchanges.empty()) continue;
    if (arith::Analyzer analyzer; has_aligned_vectors(outline, storage, analyzer)) {
      swizzles.push_back({number, std::move(exchanges)});
    }
  }
  return swizzles;
}

}  // namespace stratir::memory
