#include "schedule/sampling.h"

#include <algorithm>
#include <cmath>

#include "ir/build.h"
#include "schedule/analysis/dataflow.h"
#include "schedule/refusal.h"

namespace stratir::schedule {
namespace {

using Factors = std::vector<int64_t>;
constexpr int64_t max_parts = 64;

Factors divisors_of(int64_t number) {
  Factors divisors{1};
  for (int64_t prime = 2; number > 1; ++prime) {
    // What is left past this is taken for a prime, so that no extent takes long.
    if (prime > number / prime || prime > 1 << 20) prime = number;
    const size_t before = divisors.size();
    for (size_t first = 0; number % prime == 0; number /= prime, first += before) {
      for (size_t i = 0; i < before; ++i) divisors.push_back(divisors[first + i] * prime);
    }
  }
  std::sort(divisors.begin(), divisors.end());
  return divisors;
}

/// Deals the prime factors of `number` out to `count` parts.
Factors deal(int64_t number, int64_t count, Random& random) {
  Factors parts(count, 1);
  for (const int64_t divisor : divisors_of(number)) {
    for (; divisor > 1 && number % divisor == 0; number /= divisor) parts[random.below(count)] *= divisor;
  }
  return parts;
}

int64_t draw_divisor(int64_t number, FunctionRef<bool(int64_t)> is_allowed, Random& random) {
  Factors divisors = divisors_of(number);
  std::erase_if(divisors, [&](int64_t divisor) { return !is_allowed(divisor); });
  if (divisors.empty()) refuse(cat("no factor of its extent, ", number, ", fits"));
  return divisors[random.below(divisors.size())];
}

/// A decision from another extent is cut to fit, from the innermost factor on.
Factors fit(Factors factors, int64_t extent) {
  for (size_t i = factors.size(); i-- > 1;) {
    if (factors[i] <= 0 || extent % factors[i] != 0) factors[i] = extent;
    extent /= factors[i];
  }
  factors[0] = extent;
  return factors;
}

void sample_tile(Step& step, const Argument& decision, FunctionRef<Factors(int64_t extent, int64_t count)> draw) {
  const int64_t extent = ir::as_integer(step.loop(step[0]).loop()->extent).value_or(0);
  const int64_t count = step.integer(step[1]);
  if (count < 1 || count > max_parts) refuse(cat("n must lie from 1 to ", max_parts, ", and is ", count));
  Factors factors(count, 1);
  if (extent <= 0) {
    factors[0] = -1;
  } else if (decision.is_none()) {
    factors = count == 1 ? Factors{extent} : draw(extent, count);
  } else {
    factors = step.integers(decision);
    if (std::cmp_not_equal(factors.size(), count))
      refuse(cat("the decision must have ", count, " factors, and is ", decision));
    factors = fit(std::move(factors), extent);
  }
  for (const int64_t factor : factors) step.give(Meaning::Kind::number, factor);
  step.decide(Arguments(factors.begin(), factors.end()));
}

bool is_allowed(const Program& program, FunctionRef<void(Program&)> primitive) {
  Program copy = program;
  try {
    primitive(copy);
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

}  // namespace

void sample_categorical(Step& step) {
  const Factors candidates = step.integers(step[0]);
  std::vector<double> ends;
  for (const Argument& item : step.list(step[1])) {
    const double weight = step.data(item).real();
    if (!std::isfinite(weight) || weight < 0) refuse(cat("a probability is ", weight));
    ends.push_back(weight + (ends.empty() ? 0 : ends.back()));
  }
  if (ends.empty() || ends.size() != candidates.size() || ends.back() == 0) {
    refuse("it takes one probability for each candidate, and they must not all be zero");
  }
  const auto draw = [&] {
    return std::upper_bound(ends.begin(), ends.end() - 1, step.random().fraction() * ends.back()) - ends.begin();
  };
  const int64_t index = step[2].is_none() ? draw() : step.integer(step[2]);
  if (index < 0 || index >= std::ssize(candidates))
    refuse(cat("the decision must be the position of a candidate, and is ", index));
  step.give(Meaning::Kind::number, candidates[index]);
  step.decide(index);
}

void sample_perfect_tile(Step& step) {
  sample_tile(step, step[3], [&](int64_t extent, int64_t count) {
    const int64_t limit = step.integer(step[2]);
    const int64_t innermost =
        draw_divisor(extent, [&](int64_t one) { return limit == -1 || one <= limit; }, step.random());
    Factors factors = deal(extent / innermost, count - 1, step.random());
    factors.push_back(innermost);
    return factors;
  });
}

void sample_partitioned_tile(Step& step) {
  sample_tile(step, step[4], [&](int64_t extent, int64_t count) {
    const int64_t outer = step.integer(step[2]), multiple = step.integer(step[3]);
    if (outer < 0 || outer >= count || multiple <= 0)
      refuse("partition_pos must lie from 0 up to n, and innerpart_factor must be positive");
    const auto fits = [&](int64_t inner) { return inner % multiple == 0 && (outer > 0 || inner == extent); };
    const int64_t inner = draw_divisor(extent, fits, step.random());
    Factors factors = deal(extent / inner, outer, step.random());
    for (const int64_t factor : deal(inner, count - outer, step.random())) factors.push_back(factor);
    return factors;
  });
}

void sample_compute_location(Step& step) {
  const Site& block = step.block(step[0]);
  const Sites consumers = consumers_of(block);
  const Sites loops = consumers.empty() ? Sites() : consumers[0]->loops();
  Factors choices;
  if (is_allowed(step.program(), [&](Program& copy) { compute_inline(copy, block); }))
    choices.push_back(location_inlined);
  choices.push_back(location_at_root);
  for (int64_t i = 0; i < std::ssize(loops); ++i) {
    if (is_allowed(step.program(), [&](Program& copy) { compute_at(copy, block, *loops[i], true, -1); }))
      choices.push_back(i);
  }
  int64_t choice = step[1].is_none() ? choices[step.random().below(choices.size())] : step.integer(step[1]);
  // A decision that no longer fits becomes the nearest one before it that does.
  const auto after = std::upper_bound(choices.begin(), choices.end(), choice);
  choice = after == choices.begin() ? location_at_root : *(after - 1);
  choice < 0 ? step.give(Meaning::Kind::loop, choice) : step.give(loops[choice]->place);
  step.decide(choice);
}

}  // namespace stratir::schedule
