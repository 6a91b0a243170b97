#include "autoschedule/cpu/nest.h"

#include <algorithm>

#include "arith/reduction.h"
#include "autoschedule/stages.h"
#include "ir/build.h"
#include "schedule/analysis/dataflow.h"
#include "schedule/analysis/facts.h"
#include "support/numbers.h"

namespace stratir::autoschedule::cpu {
namespace {

using namespace ir;

class NestReader {
 public:
  NestReader(Scheduler& sch, const Handle& block)
      : sch_(sch), site_(sch.site(block)), block_(*site_.block()), nest_{.block = block} {
    // Sizes that differ get different guesses, so that a run of memory is not seen where there is none.
    int64_t guess = assumed_size;
    for (const Var& size : symbolic_sizes(sch.function())) guesses_[size] = constant(size.dtype(), guess += 16);
  }

  Nest read() {
    read_loops();
    read_accesses();
    read_values();
    if (nest_.reduces) read_reduction();
    return std::move(nest_);
  }

 private:
  int64_t guessed(const Expr& size) {
    return as_integer(size) ? *as_integer(size)
                            : analyzer_.constant(substitute(size, guesses_)).value_or(size_of(size));
  }

  void read_loops() {
    const Sites loops = site_.loops();
    size_t first = loops.size();
    while (first > 0 && loops[first - 1]->holds_only(site_.below(*loops[first - 1]))) --first;
    for (size_t i = 0; i < loops.size(); ++i) {
      const For& header = *loops[i]->loop();
      const int64_t size = std::max<int64_t>(guessed(header.extent), 1);
      analyzer_.bind(header.var, {constant(header.var.dtype(), 0), constant(header.var.dtype(), size)});
      if (i < first) continue;
      if (is_integer(header.extent, 1)) {
        nest_.units.push_back(sch_.handle(*loops[i]));
        continue;
      }
      const bool reduces = std::any_of(block_.axes.begin(), block_.axes.end(), [&](const BlockAxis& axis) {
        return axis.axis_kind == AxisKind::reduce && uses(axis.value, header.var);
      });
      nest_.dims.push_back({sch_.handle(*loops[i]), size, as_integer(header.extent).has_value(), reduces});
      nest_.reduces |= reduces;
      vars_.push_back(header.var);
    }
    bindings_ = schedule::bindings_of(site_);
  }

  void read_accesses() {
    Exprs places;
    for_each_stmt(block_.body, [&](const Stmt& stmt) {
      const auto* store = stmt.as<Store>();
      if (store && places.empty()) places.emplace_back(Load{store->buffer, store->indices});
    });
    if (places.empty()) Scheduler::decline("the block stores nothing");
    for (const Expr& load : loads_in(block_.body)) {
      if (!schedule::find_region(block_.writes, load.get<Load>().buffer)) places.push_back(load);
    }
    double most = 0;
    for (size_t i = 0; i < places.size(); ++i) {
      const auto& place = places[i].get<Load>();
      add_steps(place);
      double touched = 1;
      for (const Dim& dim : nest_.dims) touched *= dim.steps.back() != 0 ? static_cast<double>(dim.size) : 1;
      if (touched > most) nest_.main = i;
      most = std::max(most, touched);
      for (size_t j = 1; j < i; ++j) nest_.has_neighbours |= places[j].get<Load>().buffer == place.buffer;
    }
  }

  void add_steps(const Load& place) {
    Expr flat = constant(dtypes::i64, 0);
    double stride = 1;
    for (size_t axis = place.indices.size(); axis-- > 0;) {
      if (place.indices[axis].dtype().is_vector()) Scheduler::decline("the block uses vectors already");
      if (!place.buffer->strides.empty()) stride = static_cast<double>(guessed(place.buffer->strides[axis]));
      flat = flat + cast(dtypes::i64, place.indices[axis]) * static_cast<int64_t>(std::min(stride, 0x1p40));
      stride *= static_cast<double>(guessed(place.buffer->shape[axis]));
    }
    const arith::Linear sum = analyzer_.linear(substitute(substitute(flat, bindings_), guesses_));
    for (size_t i = 0; i < vars_.size(); ++i) {
      Dim& dim = nest_.dims[i];
      int64_t step = 0;
      for (const arith::Linear::Term& term : sum.terms) {
        if (!uses(term.atom, vars_[i]) || step == irregular_step) continue;
        Expr atom = term.atom;
        while (atom.as<Cast>()) atom = Expr(atom.get<Cast>().value);
        step = atom.as<Variable>() ? term.coefficient : irregular_step;
        const auto* division = atom.as<Binary>();
        if (division && (division->op == BinaryOp::floor_div || division->op == BinaryOp::floor_mod))
          dim.period = as_integer(division->b).value_or(0);
      }
      dim.steps.push_back(step);
    }
  }

  void read_value(const Expr& expr) {
    const DType dtype = expr.dtype();
    if (dtype.is_float() || expr.reads_memory()) widest_ = std::max({widest_, dtype.bytes(), dtype.is_float() ? 4 : 1});
    const auto* choice = expr.as<Select>();
    if (choice && choice->lazy && choice->if_true.reads_memory() && !choice->condition.reads_memory())
      nest_.has_guarded_loads = true;
    const auto bound = expr.as<Variable>() ? bindings_.find(expr.as_var()) : bindings_.end();
    for (size_t i = 0; i < vars_.size() && bound != bindings_.end(); ++i) {
      nest_.dims[i].is_in_values |= uses(bound->second, vars_[i]);
    }
    if (!expr.as<Load>()) for_each_child(expr, [&](const Expr& child) { read_value(child); });
  }

  void read_values() {
    for_each_stmt(block_.body, [&](const Stmt& stmt) {
      if (const auto* store = stmt.as<Store>()) {
        widest_ = std::max(widest_, store->buffer->dtype.bytes());
        return read_value(store->value);
      }
      for_each_child(stmt, [&](const Expr& child) { read_value(child); }, {});
    });
    nest_.lanes = std::max(sch_.target().vector_bytes / widest_, 1);
    nest_.cost = cost_of(block_.body);
  }

  void read_reduction() {
    const auto reduction = arith::match_reduction(block_);
    if (!reduction) return;
    nest_.is_associative = true;
    nest_.takes_any_order = reduction->is_commutative;
    const auto is_plain = [](const Expr& result) {
      const auto* update = result.as<Binary>();
      return update && update->a.as<Variable>() && update->b.as<Variable>() && !result.dtype().is_bool() &&
             (result.dtype().bits >= 32 || result.dtype().is_integer() || update->op > BinaryOp::mul);
    };
    nest_.has_plain_sums = std::all_of(reduction->reducer.results.begin(), reduction->reducer.results.end(), is_plain);
  }

  Scheduler& sch_;
  const Site& site_;
  const Block& block_;
  Nest nest_;
  std::vector<Var> vars_;  ///< Of the dims.
  arith::Analyzer analyzer_;
  Substitution guesses_;
  Substitution bindings_;
  int widest_ = 1;
};

/// Whether a step of `outer` is a whole pass of `inner`, in every access.
bool runs_on(const Dim& outer, const Dim& inner) {
  if (outer.reduces != inner.reduces || (outer.row < 0) != (inner.row < 0)) return false;
  if (outer.is_in_values || inner.is_in_values) return false;
  for (size_t i = 0; i < inner.steps.size(); ++i) {
    const double pass = static_cast<double>(inner.steps[i]) * static_cast<double>(inner.size);
    if (inner.steps[i] == irregular_step || static_cast<double>(outer.steps[i]) != pass) return false;
  }
  return true;
}

/// Instructions for each element, if the lanes of vectors ran over a dim and the run that it ends.
double cost_with_lanes_on(const Nest& nest, size_t at) {
  const Dim& dim = nest.dims[at];
  if (dim.reduces ? !nest.takes_any_order : dim.steps[0] != 1) return 1e9;
  auto size = static_cast<double>(dim.size);
  for (size_t i = at; i > 0 && runs_on(nest.dims[i - 1], nest.dims[i]); --i) {
    size *= static_cast<double>(nest.dims[i - 1].size);
  }
  auto cost = static_cast<double>(nest.cost);
  for (const int64_t step : dim.steps) cost += std::abs(step) <= 1 ? 0 : std::abs(step) <= 4 ? 2 : 2 * nest.lanes;
  const double lanes = std::min<double>(size, nest.lanes);
  // Lanes that reduce must be combined at the end of each pass.
  return cost / lanes + (dim.reduces ? 12 / size : 0);
}

void sort_dims(Nest& nest) {
  const auto step = [&](const Dim& dim) {
    const int64_t own = std::abs(dim.steps[nest.main]);
    return own == 0 ? std::abs(dim.steps[0]) : own;
  };
  std::vector<Dim> terms;
  std::copy_if(nest.dims.begin(), nest.dims.end(), std::back_inserter(terms), [](const Dim& it) { return it.reduces; });
  const auto is_regular = [&](const Dim& dim) { return step(dim) != irregular_step; };
  if (std::all_of(nest.dims.begin(), nest.dims.end(), is_regular)) {
    std::stable_sort(nest.dims.begin(), nest.dims.end(), [&](const Dim& a, const Dim& b) { return step(a) > step(b); });
  }
  auto next = terms.begin();
  for (Dim& dim : nest.dims) {
    if (dim.reduces && !nest.takes_any_order) dim = *next++;
  }
  size_t best = nest.dims.size() - 1;
  for (size_t i = best; i-- > 0;) {
    if (cost_with_lanes_on(nest, i) < cost_with_lanes_on(nest, best)) best = i;
  }
  size_t first = best;
  while (first > 0 && runs_on(nest.dims[first - 1], nest.dims[first])) --first;
  const auto begin = nest.dims.begin();
  std::rotate(begin + static_cast<ptrdiff_t>(first), begin + static_cast<ptrdiff_t>(best) + 1, nest.dims.end());
}

}  // namespace

double Nest::instances() const {
  double count = 1;
  for (const Dim& dim : dims) count *= static_cast<double>(dim.size);
  return count;
}

double Nest::terms() const {
  double count = 1;
  for (const Dim& dim : dims) count *= dim.reduces ? static_cast<double>(dim.size) : 1;
  return count;
}

bool Nest::is_constant() const {
  return std::all_of(dims.begin(), dims.end(), [](const Dim& dim) { return dim.is_constant; });
}

bool Nest::gathers_rows() const { return reduces && !dims.back().reduces && std::abs(dims.back().steps[main]) > 4; }

double Nest::cycles() const {
  if (dims.empty()) return 1;
  const double scalar = static_cast<double>(cost + 1) / 2;
  // A register's worth of memory takes about 4 cycles from the second cache.
  return instances() * std::min(scalar, cost_with_lanes_on(*this, dims.size() - 1) / 2 + (reduces ? 2.0 : 4.0) / lanes);
}

Nest read_nest(Scheduler& sch, const Handle& block) {
  Nest nest = NestReader(sch, block).read();
  if (!nest.dims.empty()) sort_dims(nest);
  return nest;
}

void arrange(Scheduler& sch, const Nest& nest, Handles outer) {
  outer.insert(outer.end(), nest.units.begin(), nest.units.end());
  for (const Dim& dim : nest.dims) outer.push_back(dim.loop);
  sch.reorder(outer);
}

void fuse_last_run(Scheduler& sch, Nest& nest, size_t keep) {
  if (nest.dims.size() < keep + 2) return;
  size_t first = nest.dims.size() - 1;
  while (first > keep && runs_on(nest.dims[first - 1], nest.dims[first])) --first;
  Dim whole = nest.dims.back();
  Handles loops;
  for (size_t i = first; i < nest.dims.size(); ++i) loops.push_back(nest.dims[i].loop);
  for (size_t i = first; i + 1 < nest.dims.size(); ++i) {
    whole.size = std::min<int64_t>(whole.size, INT32_MAX) * std::min<int64_t>(nest.dims[i].size, INT32_MAX);
    whole.is_constant &= nest.dims[i].is_constant;
  }
  if (loops.size() == 1 || !sch.attempt([&] { whole.loop = sch.fuse(loops); })) return;
  nest.dims.resize(first);
  nest.dims.push_back(std::move(whole));
}

Dim split_dim(Scheduler& sch, Dim& dim, int64_t factor) {
  Dim outer = dim;
  std::tie(outer.loop, dim.loop) = sch.split(dim.loop, factor);
  outer.size = ceil_div(dim.size, factor);
  for (int64_t& step : outer.steps) step = std::abs(step) > irregular_step / factor ? irregular_step : step * factor;
  // A ragged tile has a condition on its variable.
  dim.is_in_values |= !dim.is_constant || dim.size % factor != 0;
  dim.size = factor;
  dim.is_constant = true;
  return outer;
}

int64_t tile_size(const Dim& dim, int64_t most, int64_t unit) {
  const int64_t largest = std::max(most / unit, int64_t{1}) * unit;
  if (!dim.is_constant) return power_of_two_below(largest);
  for (int64_t size = largest; 2 * size > largest; size -= unit) {
    if (dim.size % size == 0) return size;
  }
  // Equal tiles, so that the last is no sliver.
  const int64_t tiles = ceil_div(dim.size, largest);
  return round_up(ceil_div(dim.size, tiles), unit);
}

}  // namespace stratir::autoschedule::cpu
