#include "autoschedule/cpu/inner_loops.h"

#include <algorithm>

namespace stratir::autoschedule::cpu {
namespace {

/// Enough independent sums to hide the latency of one.
constexpr int64_t accumulators = 4;
/// A window of more terms than this would follow more streams of memory than a prefetcher does.
constexpr double most_window_terms = 64;
constexpr int64_t most_unrolled_terms = 9;

/// The loop of the lanes, after splitting off the rest where the dim is longer. That rest goes to `outer`.
Handle take_lanes(Scheduler& sch, Dim dim, int64_t lanes, Handles& outer) {
  if (!dim.is_constant || dim.size > lanes) outer.push_back(split_dim(sch, dim, lanes).loop);
  return dim.loop;
}

void accumulate_in_registers(Scheduler& sch, const Nest& nest) {
  Handles order, terms;
  for (size_t i = 0; i + 1 < nest.dims.size(); ++i) (nest.dims[i].reduces ? terms : order).push_back(nest.dims[i].loop);
  const bool is_unrolled =
      nest.terms() <= most_unrolled_terms && nest.cost < 16 &&
      std::all_of(nest.dims.begin(), nest.dims.end(), [](const Dim& dim) { return dim.is_constant || !dim.reduces; });
  const int64_t registers =
      sch.choose(nest.block, "registers", {1, 2, 4, 8}, is_unrolled || nest.gathers_rows() ? 1 : accumulators);
  const Handle lanes = take_lanes(sch, nest.dims.back(), std::min<int64_t>(registers * nest.lanes, 128), order);
  order.insert(order.end(), terms.begin(), terms.end());
  order.push_back(lanes);
  sch.reorder(order);
  sch.vectorize(lanes);
  for (size_t i = 0; i < terms.size() && is_unrolled; ++i) sch.unroll(terms[i]);
}

/// What lies outside the whole squares moves element by element, so a smaller square that fits may be quicker.
int64_t side_of_squares(const Dim& rows, const Dim& columns, int lanes) {
  const auto cycles = [&](int64_t side) {
    const auto covered = [&](const Dim& dim) {
      return dim.is_constant ? static_cast<double>(dim.size - dim.size % side) / static_cast<double>(dim.size) : 1;
    };
    const double share = covered(rows) * covered(columns);
    return share * (0.35 + 2.4 / static_cast<double>(side)) + (1 - share) * 2;
  };
  int64_t best = std::min(lanes, 16);
  for (int64_t side = best / 2; side >= 4; side /= 2) {
    if (cycles(side) < cycles(best)) best = side;
  }
  return best;
}

}  // namespace

Handle factor_into_lanes(Scheduler& sch, Nest& nest) {
  if (nest.dims.empty() || !nest.dims.back().reduces || !nest.takes_any_order || nest.has_plain_sums) return {};
  Dim last = nest.dims.back();
  const int64_t lanes = nest.lanes * (last.size >= 64 * nest.lanes && nest.lanes <= 16 ? 2 : 1);
  if (last.size < 3 * lanes) return {};
  Handle parts;
  const bool is_factored = sch.attempt([&] {
    static_cast<void>(split_dim(sch, last, lanes));
    parts = sch.rfactor(last.loop, -1);
    sch.vectorize(sch.loops(parts).back());
  });
  if (!is_factored) return {};
  nest.dims.clear();
  return parts;
}

bool finish_inner_loops(Scheduler& sch, const Nest& nest) {
  if (nest.dims.empty()) return false;
  const Dim& last = nest.dims.back();
  if (last.reduces || last.steps[0] != 1) return true;
  if (nest.reduces &&
      (nest.terms() <= most_window_terms || nest.gathers_rows() || last.size <= 2 * accumulators * nest.lanes))
    return !sch.attempt([&] { accumulate_in_registers(sch, nest); });
  if (!nest.has_guarded_loads) return true;
  Handles rest;
  return !sch.attempt([&] { sch.vectorize(take_lanes(sch, last, nest.lanes, rest)); });
}

std::optional<size_t> find_transposed_dim(const Nest& nest) {
  if (nest.reduces || nest.dims.size() < 2) return std::nullopt;
  const Dim& last = nest.dims.back();
  for (size_t access = 1; access < last.steps.size() && last.size >= 4; ++access) {
    if (std::abs(last.steps[access]) <= 4 || last.steps[access] == irregular_step) continue;
    for (size_t i = 0; i + 1 < nest.dims.size(); ++i) {
      if (nest.dims[i].steps[access] == 1 && nest.dims[i].size >= 4) return i;
    }
  }
  return std::nullopt;
}

Handles tile_transpose(Scheduler& sch, Nest nest, size_t across) {
  Dim rows = nest.dims[across], columns = nest.dims.back();
  nest.dims.pop_back();
  nest.dims.erase(nest.dims.begin() + static_cast<ptrdiff_t>(across));
  const int64_t side = side_of_squares(rows, columns, nest.lanes);
  Handles blocks = nest.units, squares;
  for (const Dim& dim : nest.dims) blocks.push_back(dim.loop);
  const auto cut = [&](Dim& dim, const char* knob, int64_t usual) {
    const int64_t size = tile_size(dim, sch.choose(nest.block, knob, {16, 32, 64, 128, 256, 1024}, usual), side);
    if (!dim.is_constant || dim.size > size) blocks.push_back(split_dim(sch, dim, size).loop);
    return take_lanes(sch, dim, side, squares);
  };
  const Handle row = cut(rows, "block_rows", 16), column = cut(columns, "block_columns", 1024);
  Handles order = blocks;
  order.insert(order.end(), squares.begin(), squares.end());
  order.insert(order.end(), {row, column});
  sch.reorder(order);
  if (nest.cost < 16) sch.unroll(row);
  sch.vectorize(column);
  return blocks;
}

}  // namespace stratir::autoschedule::cpu
