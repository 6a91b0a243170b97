#include "memory/shared/banks.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "ir/build.h"
#include "ir/fold.h"
#include "ir/kernel.h"
#include "ir/layout.h"
#include "ir/visit.h"
#include "memory/kernels.h"
#include "support/numbers.h"
#include "target/target.h"

namespace stratir::memory {
namespace {

using namespace ir;
using LaneValues = std::array<int64_t, lanes_of_request>;

constexpr int samples_of_use = 4;
/// What the function's scalars and sizes are taken to be.
constexpr int64_t usual_argument = 4096;
/// Values and weights stay below this, so that no product overflows.
constexpr int64_t largest_sampled = INT32_MAX;

/// The integers of one warp of the first block, on one trip of each loop. A vector stands for its first lane.
class WarpSample {
 public:
  WarpSample(const Outline& outline, const Kernel& kernel, int number) : outline_(outline), number_(number) {
    int64_t extents[3];
    for (int axis = 0; axis < 3; ++axis) {
      const auto thread = static_cast<ThreadAxis>(static_cast<int>(ThreadAxis::thread_x) + axis);
      extents[axis] = std::clamp<int64_t>(as_integer(kernel.extent(thread)).value_or(lanes_of_request), 1, 1024);
    }
    const int64_t threads = extents[0] * extents[1] * extents[2];
    const int64_t first = number % ceil_div(threads, int64_t{lanes_of_request}) * lanes_of_request;
    for (int lane = 0; lane < lanes_of_request; ++lane) {
      const int64_t thread = first + lane;
      present_[lane] = thread < threads;
      coordinates_[0][lane] = thread % extents[0];
      coordinates_[1][lane] = thread / extents[0] % extents[1];
      coordinates_[2][lane] = thread / extents[0] / extents[1];
    }
  }

  /// None where it depends on data.
  std::optional<LaneValues> value_of(const Expr& expr) {
    if (expr.dtype().is_float() || expr.dtype().is_handle()) return std::nullopt;
    if (const auto number = as_integer(expr)) return in_all_lanes(*number);
    if (const Var var = expr.as_var()) return value_of_variable(var);
    if (const auto* ramp = expr.as<Ramp>()) return value_of(ramp->base);
    if (const auto* same = expr.as<Broadcast>()) return value_of(same->value);
    if (const auto* converted = expr.as<Cast>()) return value_of(converted->value);
    if (const auto* opposite = expr.as<Not>()) return combine(BinaryOp::eq, value_of(opposite->value), in_all_lanes(0));
    if (const auto* pair = expr.as<Binary>()) return combine(pair->op, value_of(pair->a), value_of(pair->b));
    const auto* choice = expr.as<Select>();
    if (!choice) return std::nullopt;
    const auto otherwise = value_of(choice->if_false);
    const auto difference = combine(BinaryOp::sub, value_of(choice->if_true), otherwise);
    return combine(BinaryOp::add, otherwise, combine(BinaryOp::mul, value_of(choice->condition), difference));
  }

  /// The lanes that are not known to skip the use.
  LaneValues lanes_at(const Outline::Use& use) {
    LaneValues active = present_;
    for (int guard = use.guard; guard != none; guard = outline_.guards()[guard].outer) {
      for (const Expr& part : conjuncts(outline_.guards()[guard].condition)) {
        active = combine(BinaryOp::logical_and, active, value_of(part)).value_or(active);
      }
    }
    return active;
  }

 private:
  static LaneValues in_all_lanes(int64_t number) {
    LaneValues values;
    values.fill(std::clamp(number, -largest_sampled, largest_sampled));
    return values;
  }

  static std::optional<LaneValues> combine(BinaryOp op, std::optional<LaneValues> a,
                                           const std::optional<LaneValues>& b) {
    if (!a || !b) return std::nullopt;
    for (int lane = 0; lane < lanes_of_request; ++lane) {
      const uint64_t bits = fold_integers(op, dtypes::i64, (*a)[lane], (*b)[lane]).value_or(0);
      (*a)[lane] = std::clamp(static_cast<int64_t>(bits), -largest_sampled, largest_sampled);
    }
    return a;
  }

  std::optional<LaneValues> value_of_variable(const Var& var) {
    const int step = outline_.definition_of(var);
    if (step == none) return in_all_lanes(usual_argument);
    if (const auto known = known_.find(step); known != known_.end()) return known->second;
    const auto* loop = outline_[step].stmt.as<For>();
    const auto value =
        loop ? value_of_counter(*loop, outline_[step].loop_depth) : value_of(outline_[step].stmt.get<Let>().value);
    return known_[step] = value;
  }

  std::optional<LaneValues> value_of_counter(const For& loop, int depth) {
    if (loop.loop_kind == LoopKind::thread && is_thread_axis(loop.axis)) return coordinates_[dimension_of(loop.axis)];
    const bool stays_at_start = loop.loop_kind == LoopKind::thread || loop.loop_kind == LoopKind::vectorized;
    // Nested loops go through their trips at different paces.
    const LaneValues trip = in_all_lanes(stays_at_start ? 0 : number_ * (1 + 2 * depth) + number_ / 2 * depth);
    return combine(BinaryOp::add, value_of(loop.min),
                   combine(BinaryOp::floor_mod, trip, value_of(loop.extent)).value_or(trip));
  }

  const Outline& outline_;
  int number_;
  LaneValues present_{};
  LaneValues coordinates_[3]{};
  std::unordered_map<int, std::optional<LaneValues>> known_;  ///< By the step of the definition.
};

/// Of an access that may come to be a vector, and of the loops around it.
struct AccessShape {
  int64_t lanes = 1;  ///< How many elements in a row it covers.
  int64_t weight = 1;
};

AccessShape shape_of(const Outline& outline, const Outline::Use& use) {
  constexpr int64_t usual_trips = 16;
  AccessShape shape;
  const Expr last = use.indices->empty() ? integer(0) : use.indices->back();
  const auto* ramp = last.as<Ramp>();
  (ramp && is_integer(ramp->stride, 1) ? shape.lanes : shape.weight) = last.dtype().lanes;
  for (int step = outline[use.step].loop; step != none; step = outline[step].loop) {
    const auto* loop = outline[step].stmt.as<For>();
    const int64_t trips = std::clamp<int64_t>(as_integer(loop ? loop->extent : Expr()).value_or(usual_trips), 1, 1024);
    const bool is_vector =
        loop && loop->loop_kind == LoopKind::vectorized && shape.lanes == 1 && uses(outline.expand(last), loop->var);
    int64_t& count = is_vector ? shape.lanes : shape.weight;
    count = std::min(count * trips, largest_sampled);
  }
  return shape;
}

}  // namespace

BankTraffic sample_traffic(const Outline& outline, const Outline::Storage& storage, const Target& target) {
  const Kernel kernel = as_kernel(outline.root());
  std::vector<WarpSample> samples;
  samples.reserve(samples_of_use);
  for (int number = 0; number < samples_of_use; ++number) samples.emplace_back(outline, kernel, number);
  const int64_t element = storage_bytes(storage.buffer->dtype, target);
  BankTraffic traffic;
  for (const int number : storage.uses) {
    const Outline::Use& use = outline.uses()[number];
    const AccessShape shape = shape_of(outline, use);
    const int64_t vector = power_of_two_below(shape.lanes * element);
    traffic.widest_vector = std::clamp<int64_t>(vector, traffic.widest_vector, target.vector_bytes);
    const Expr flat = flat_index(*use.buffer, *use.indices);
    for (WarpSample& sample : samples) {
      const std::optional<LaneValues> places = sample.value_of(flat);
      if (!places) break;
      const LaneValues active = sample.lanes_at(use);
      BankRequest request{{}, static_cast<int>(std::min<int64_t>(vector, target.vector_bytes)), shape.weight};
      for (int lane = 0; lane < lanes_of_request; ++lane) {
        request.bytes[lane] = active[lane] != 0 ? (*places)[lane] * element : -1;
        while (request.bytes[lane] > 0 && request.bytes[lane] % request.width != 0) request.width /= 2;
      }
      request.weight *= vector / request.width;
      traffic.requests.push_back(request);
    }
  }
  return traffic;
}

BankConflicts conflicts_of(const BankRequest& request, int banks) {
  // One pass serves a row of all the banks, so wide accesses go a part of the warp at a time.
  const int row = banks * bank_bytes, width = std::max(request.width, bank_bytes);
  const int together = std::clamp(row / width, 1, lanes_of_request);
  BankConflicts conflicts;
  for (int first = 0; first < lanes_of_request; first += together) {
    std::array<std::pair<int64_t, int64_t>, lanes_of_request> places;  // The bank, and the byte.
    int count = 0;
    for (int lane = first; lane < first + together; ++lane) {
      const int64_t start = request.bytes[lane] & -int64_t{width};
      if (start >= 0) places[count++] = {start & (row - 1), start};
    }
    std::sort(places.begin(), places.begin() + count);
    int most = 0;
    for (int at = 1, waiting = 0; at < count; ++at) {
      const int64_t distance = places[at].second - places[at - 1].second;
      if (places[at].first != places[at - 1].first) {
        waiting = 0;
      } else if (distance > 0) {
        most = std::max(most, ++waiting);
        if (conflicts.distance == 0 || distance < conflicts.distance) conflicts.distance = distance;
      }
    }
    conflicts.passes += most;
  }
  return conflicts;
}

}  // namespace stratir::memory
