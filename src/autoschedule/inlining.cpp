#include "autoschedule/inlining.h"

#include <algorithm>

#include "autoschedule/stages.h"
#include "ir/visit.h"
#include "schedule/analysis/dataflow.h"

namespace stratir::autoschedule {
namespace {

using namespace ir;

/// Expressions are trees, so a chain of blocks that each read their input twice would double at every step.
constexpr int64_t max_inlined_nodes = 600;

int64_t nodes_in(const Stmt& body) {
  int64_t count = 0;
  for_each_expr(body, [&](const Expr& /*node*/) { ++count; });
  return count;
}

bool is_load_of(const Expr& expr, const Buffer& buffer) { return expr.as<Load>() && expr.get<Load>().buffer == buffer; }

bool stays_small(const Site& producer, const Site& consumer, const Buffer& buffer) {
  int64_t copies = 0;
  for_each_expr(consumer.stmt, [&](const Expr& expr) { copies += is_load_of(expr, buffer) ? 1 : 0; });
  return nodes_in(consumer.stmt) + copies * nodes_in(producer.block()->body) <= max_inlined_nodes;
}

/// How often an element would be computed, on average.
double repeats_of(const Site& producer, const Sites& consumers, const Buffer& buffer) {
  double reads = 0;
  for (const Site* consumer : consumers) {
    for (const Expr& load : loads_in(consumer->block()->body)) {
      if (is_load_of(load, buffer)) reads += instances_of(*consumer->block());
    }
  }
  return reads / std::max(1.0, instances_of(*producer.block()));
}

bool is_worth_inlining(const Site& producer, const InlineOptions& options) {
  if (!schedule::is_elementwise(producer) || schedule::is_output(producer) || !is_untouched(producer)) return false;
  const auto* store = producer.block()->body.as<Store>();
  if (!store) return false;
  const Sites consumers = schedule::consumers_of(producer);
  const bool is_constant = !store->value.reads_memory() && variables_of(store->value).empty();
  for (const Site* consumer : consumers) {
    const StageKind kind = kind_of(*consumer);
    if (kind == StageKind::other || !is_untouched(*consumer) || !stays_small(producer, *consumer, store->buffer))
      return false;
    if (kind == StageKind::contraction && !options.into_contractions && !is_constant) return false;
  }
  // The copy would be loaded too, so one load is free.
  const auto extra = static_cast<double>(std::max<int64_t>(cost_of(store->value) - 1, 0));
  if ((repeats_of(producer, consumers, store->buffer) - 1) * extra > options.round_trip) return false;
  return !options.allows || options.allows(producer, consumers);
}

}  // namespace

void inline_stages(Scheduler& sch, const InlineOptions& options) {
  std::vector<schedule::Place> places;
  for (const Site* leaf : sch.root() ? sch.root()->leaves() : Sites()) {
    if (leaf->block()) places.push_back(leaf->place);
  }
  for (const schedule::Place& place : places) {
    const Site& block = *sch.tree().find(place);
    if (is_worth_inlining(block, options)) sch.attempt([&] { sch.compute_inline(sch.handle(block)); });
  }
}

}  // namespace stratir::autoschedule
