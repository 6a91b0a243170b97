#include "autoschedule/cpu/row_tiles.h"

#include <algorithm>

#include "autoschedule/cpu/inner_loops.h"
#include "autoschedule/cpu/sharing.h"
#include "autoschedule/stages.h"
#include "ir/build.h"
#include "schedule/analysis/dataflow.h"

namespace stratir::autoschedule::cpu {
namespace {

// Sizes in elements, which suit any first cache from 32 KiB and any second from 512 KiB.
constexpr double row_tile_elements = 1024;
constexpr double column_tile_elements = 64 << 10;
constexpr double halo_tile_elements = 16 << 10;
constexpr double stencil_plane_elements = 32 << 10;
/// The accumulators of a sum down columns, and the least piece of a long loop that is worth a task.
constexpr int64_t strip_elements = 2048;
constexpr double most_repeated_work = 1.6;

/// Which of the row axes run outside a tile, by their number in the group. The last is split where `factor` is above 1.
struct Cut {
  std::vector<int> outer;
  int64_t factor = 1;
  double tasks = 1;
  bool is_constant = true;
};

/// The cut that leaves about `rows` rows in a tile.
Cut cut_for(const Nest& lead, double rows) {
  std::vector<const Dim*> dims;
  for (const Dim& dim : lead.dims) {
    if (dim.row >= 0) dims.push_back(&dim);
  }
  for (; !dims.empty() && dims.back()->is_constant && static_cast<double>(dims.back()->size) <= rows; dims.pop_back()) {
    rows /= static_cast<double>(dims.back()->size);
  }
  Cut cut;
  for (const Dim* dim : dims) {
    cut.outer.push_back(dim->row);
    cut.tasks *= static_cast<double>(dim->size);
    cut.is_constant &= dim->is_constant;
  }
  if (dims.empty()) return cut;
  const int64_t registers = rows >= 4 * lead.lanes ? 4 : 1;
  const int64_t unit = dims.back() == &lead.dims.back() ? registers * lead.lanes : 1;
  cut.factor = tile_size(*dims.back(), static_cast<int64_t>(rows) + unit / 2, unit);
  cut.tasks /= static_cast<double>(cut.factor);
  return cut;
}

/// Takes the cut's loops out of the nest, puts them outermost, and gives them.
Handles apply_cut(Scheduler& sch, Nest& nest, const Cut& cut) {
  Handles outer = nest.outer;
  for (const int row : cut.outer) {
    const auto dim = std::find_if(nest.dims.begin(), nest.dims.end(), [&](const Dim& one) { return one.row == row; });
    if (dim == nest.dims.end()) Scheduler::decline("a row axis has no loop");
    const bool is_split = row == cut.outer.back() && cut.factor > 1;
    outer.push_back(is_split ? split_dim(sch, *dim, cut.factor).loop : dim->loop);
    if (!is_split) nest.dims.erase(dim);
  }
  arrange(sch, nest, outer);
  fuse_last_run(sch, nest);
  return outer;
}

bool is_read_only_by(const Site& block, FunctionRef<bool(const Site&)> is_inside) {
  const Sites consumers = schedule::consumers_of(block);
  return !consumers.empty() &&
         std::all_of(consumers.begin(), consumers.end(), [&](const Site* one) { return is_inside(*one); });
}

double trips_around(const Site& block) {
  double trips = 1;
  for (const Site* loop : block.loops()) trips *= static_cast<double>(size_of(loop->loop()->extent));
  return trips;
}

class RowTiler {
 public:
  RowTiler(Scheduler& sch, std::vector<Nest> nests, const Handles& halos) : sch_(sch), nests_(std::move(nests)) {
    for (size_t i = 0; i < nests_.size(); ++i) {
      cycles_ += nests_[i].cycles();
      is_constant_ &= nests_[i].is_constant();
      if (nests_[i].instances() > lead().instances()) lead_ = i;
    }
    find_halos(halos);
    has_threads_ = lead().outer.empty() && pays_for_threads(sch, lead().block, cycles_, is_constant_);
  }

  [[nodiscard]] bool has_halos() const { return !halos_.empty(); }
  [[nodiscard]] bool has_threads() const { return has_threads_; }

  /// Whether the members had better run one after another, each shared among threads by itself.
  [[nodiscard]] bool has_too_few_rows() {
    const Cut cut = choose_cut();
    const double each = cycles_ / static_cast<double>(nests_.size());
    const bool is_short =
        cut.is_constant && cut.tasks < (nests_.size() > 1 ? enough_tasks(sch_) / 2 : enough_tasks(sch_));
    return has_threads_ && is_short && pays_for_threads(sch_, nests_.back().block, each, is_constant_);
  }

  void run() {
    const Cut cut = choose_cut();
    Handles tiles;
    for (Nest& nest : nests_) {
      const Handles outer = apply_cut(sch_, nest, cut);
      const Handle parts = factor_into_lanes(sch_, nest);
      if (parts && !outer.empty()) tiles.push_back(sch_.loops(parts)[outer.size() - 1]);
      if (!outer.empty()) tiles.push_back(outer.back());
    }
    if (!tiles.empty()) attach_halos(tiles.size() == 1 ? tiles[0] : sch_.apply("merge", {Scheduler::list(tiles)})[0]);
    finish_members();
    Handles outer = sch_.loops(nests_.back().block);
    outer.resize(cut.outer.size());
    if (has_threads_) share_among_threads(sch_, outer);
  }

 private:
  [[nodiscard]] const Nest& lead() const { return nests_[lead_]; }

  void find_halos(const Handles& candidates) {
    Sites inside;
    for (const Nest& nest : nests_) inside.push_back(&sch_.site(nest.block));
    const auto is_inside = [&](const Site& one) { return std::count(inside.begin(), inside.end(), &one) > 0; };
    for (auto halo = candidates.rbegin(); halo != candidates.rend(); ++halo) {
      const Site& site = sch_.site(*halo);
      if (is_inside(site) || !is_untouched(site) || !is_read_only_by(site, is_inside)) continue;
      inside.push_back(&site);
      halos_.push_back(*halo);
      cycles_ += instances_of(*site.block()) * static_cast<double>(cost_of(site.block()->body) + 8) / 32;
    }
  }

  Cut choose_cut() {
    const Nest& nest = lead();
    if (nest.dims.empty()) return {};
    double rows = 1, length = 1;
    for (const Dim& dim : nest.dims) (dim.row >= 0 ? rows : length) *= static_cast<double>(dim.size);
    const Dim& last = nest.dims.back();
    const auto width = static_cast<double>(last.size);
    const bool is_across_rows = last.row >= 0;
    const bool is_alone = nests_.size() == 1 && !has_halos();
    if (is_alone && !has_threads_ && !(nest.reduces && is_across_rows && width > strip_elements)) return {};

    // Short rows go several at a time, so that their chains overlap and what each needs once is done in vectors.
    const auto is_known = [](const Dim& dim) { return dim.is_constant || dim.row >= 0; };
    const bool has_known_length = std::all_of(nest.dims.begin(), nest.dims.end(), is_known);
    double wanted = is_alone ? 1 : has_known_length ? std::min(row_tile_elements / length, 16.0) : 4, least = 1;
    if (is_across_rows) {
      // Narrow strips defeat the prefetcher, so they may take more of the cache.
      const double fitting = column_tile_elements / length;
      wanted = is_alone || length == 1 ? strip_elements : std::max(fitting, std::min(2 * fitting, 256.0));
      least = std::min<double>(width, is_alone ? strip_elements : 4 * nest.lanes);
    }
    if (nest.gathers_rows() && !has_halos()) wanted = least = nest.lanes;
    if (has_halos()) {
      least = is_across_rows ? std::min(8 * width, rows) : 1;
      wanted = halo_tile_elements / (is_across_rows ? 1 : length);
    }
    if (has_threads_) wanted = std::min(wanted, rows / enough_tasks(sch_));
    const auto usual = static_cast<int64_t>(std::max(wanted, least));
    if (!is_alone || (nest.reduces && is_across_rows)) {
      const int64_t half = std::max<int64_t>(usual / 2, 1);
      return cut_for(nest, static_cast<double>(sch_.choose(nest.block, "tile", {half, 2 * usual, 4 * usual}, usual)));
    }
    // One pass over memory needs no tiles, so whole rows are the tasks wherever there are enough.
    const bool keeps_last =
        is_across_rows && (rows / width >= enough_tasks(sch_) || (!last.is_constant && rows > width));
    if (!keeps_last) return cut_for(nest, static_cast<double>(usual));
    Nest outer = nest;
    outer.dims.back().row = -1;
    return cut_for(outer, 1);
  }

  void attach_halos(const Handle& tile) {
    for (const Handle& halo : halos_) {
      sch_.attempt([&] {
        const double before = trips_around(sch_.site(halo));
        sch_.compute_at(halo, tile);
        if (trips_around(sch_.site(halo)) > most_repeated_work * before) Scheduler::decline("too much is repeated");
        Nest nest = read_nest(sch_, halo);
        arrange(sch_, nest);
        finish_inner_loops(sch_, nest);
      });
    }
  }

  /// A reduction takes its terms in the loop that makes them, or beside another that reads the same.
  [[nodiscard]] bool can_share_loops(const Nest& first, const Nest& second) const {
    const auto same = [](const Dim& a, const Dim& b) { return a.size == b.size && a.row == b.row; };
    if (!second.has_plain_sums || !second.dims.back().reduces || first.units.size() != second.units.size())
      return false;
    if (!std::equal(first.dims.begin(), first.dims.end(), second.dims.begin(), second.dims.end(), same)) return false;
    const Sites producers = schedule::producers_of(sch_.site(second.block));
    return !first.reduces ||
           (first.has_plain_sums && std::count(producers.begin(), producers.end(), &sch_.site(first.block)) == 0);
  }

  void finish_members() {
    const Nest* open = nullptr;
    for (Nest& nest : nests_) {
      if (!finish_inner_loops(sch_, nest)) {
        open = nullptr;
        continue;
      }
      if (open && can_share_loops(*open, nest)) {
        Handle& last = nest.dims.back().loop;
        sch_.attempt([&] { last = sch_.apply("merge", {Scheduler::list({open->dims.back().loop, last})})[0]; });
      }
      open = &nest;
    }
  }

  Scheduler& sch_;
  std::vector<Nest> nests_;
  Handles halos_;  ///< Consumers first.
  size_t lead_ = 0;
  double cycles_ = 0;
  bool is_constant_ = true;
  bool has_threads_ = false;
};

void number_spatial_dims(Nest& nest) {
  int row = 0;
  for (Dim& dim : nest.dims) dim.row = dim.reduces ? -1 : row++;
}

/// Splits the last loop where an index divides it, as after a reshape, so that the inner part is contiguous.
void split_at_periods(Scheduler& sch, Nest& nest) {
  while (!nest.dims.empty()) {
    Dim& last = nest.dims.back();
    if (last.period < 4 || last.period >= last.size || !last.is_constant || last.size % last.period != 0) return;
    static_cast<void>(split_dim(sch, last, last.period));
    nest = read_nest(sch, nest.block);
  }
}

/// A stencil reads each plane again for the next. Where planes are too large for that, it works on bands of them.
void cut_into_bands(Scheduler& sch, Nest& nest) {
  if (!nest.has_neighbours || nest.reduces || nest.dims.size() < 2) return;
  double plane = 1;
  for (size_t i = nest.dims.size(); i-- > std::max<size_t>(nest.dims.size(), 3) - 2;) {
    Dim& dim = nest.dims[i];
    const double most = stencil_plane_elements / plane;
    plane *= static_cast<double>(dim.size);
    if (plane <= 2 * stencil_plane_elements || !dim.is_constant) continue;
    const int64_t unit = i + 1 == nest.dims.size() ? nest.lanes : 1;
    const Dim bands = split_dim(sch, dim, tile_size(dim, std::max<int64_t>(static_cast<int64_t>(most), 4), unit));
    nest.dims.insert(nest.dims.begin() + static_cast<ptrdiff_t>(i) - 1, bands);
    return;
  }
}

/// Gives each run of terms a partial result, so that the runs can be tasks. They keep their order.
Nest factor_for_threads(Scheduler& sch, Nest nest) {
  const auto first = std::find_if(nest.dims.begin(), nest.dims.end(), [](const Dim& dim) { return dim.reduces; });
  const bool is_last = first + 1 == nest.dims.end();
  const double terms_inside = nest.terms() / static_cast<double>(first->size);
  const double results = nest.instances() / nest.terms();
  const double least = std::max(64.0, 8 * strip_elements / results) / terms_inside;
  const auto run = static_cast<int64_t>(
      std::max(least, first->is_constant ? static_cast<double>(first->size) / (4 * enough_tasks(sch)) : 1));
  if (first->is_constant && 2 * run > first->size) Scheduler::decline("the reduction is too short to share");
  const Handle runs = run > 1 ? split_dim(sch, *first, tile_size(*first, run, is_last ? 64 : 1)).loop : first->loop;
  const Handle parts = sch.rfactor(runs, 0);
  // The combining block must take the parts in its outer loop, so that its inner one is contiguous.
  arrange(sch, read_nest(sch, nest.block));
  return read_nest(sch, parts);
}

std::vector<Nest> read_members(Scheduler& sch, const RowGroup& group) {
  std::vector<Nest> nests;
  for (const RowGroup::Member& member : group.members) {
    Nest& nest = nests.emplace_back(read_nest(sch, member.block));
    const Handles loops = loops_of_axes(sch, member.block);
    for (Dim& dim : nest.dims) {
      for (size_t row = 0; row < member.axes.size(); ++row) {
        if (loops[member.axes[row]] == dim.loop) dim.row = static_cast<int>(row);
      }
    }
    if (find_transposed_dim(nest)) Scheduler::decline("a transpose needs tiles of its own");
  }
  return nests;
}

}  // namespace

void schedule_alone(Scheduler& sch, const Handle& block, const Handles& halos) {
  Nest nest = read_nest(sch, block);
  number_spatial_dims(nest);
  if (RowTiler tiler(sch, {nest}, halos); tiler.has_halos() && !tiler.has_too_few_rows()) return tiler.run();

  split_at_periods(sch, nest);
  arrange(sch, nest);
  fuse_last_run(sch, nest);
  if (const auto across = find_transposed_dim(nest)) {
    const bool has_threads = pays_for_threads(sch, block, nest.instances() / 2, nest.is_constant());
    const Handles blocks = tile_transpose(sch, std::move(nest), *across);
    if (has_threads) share_among_threads(sch, blocks);
    return;
  }
  cut_into_bands(sch, nest);
  number_spatial_dims(nest);
  if (nest.reduces && nest.is_associative && RowTiler(sch, {nest}, {}).has_too_few_rows()) {
    sch.attempt([&] { nest = factor_for_threads(sch, nest); });
    number_spatial_dims(nest);
  }
  RowTiler(sch, {std::move(nest)}, {}).run();
}

void schedule_rows(Scheduler& sch, const RowGroup& group, const Handles& halos) {
  RowTiler tiler(sch, read_members(sch, group), halos);
  if (tiler.has_too_few_rows()) Scheduler::decline("there are too few rows for the threads");
  tiler.run();
}

void schedule_rows_in_blocks(Scheduler& sch, const RowGroup& group, const RowBlocks& blocks) {
  std::vector<Nest> nests = read_members(sch, group);
  for (size_t i = 0; i < nests.size(); ++i) {
    Nest& nest = nests[i];
    const Handles loops = loops_of_axes(sch, nest.block);
    for (const int axis : blocks.axes[i]) {
      const auto dim = std::ranges::find(nest.dims, loops[axis], &Dim::loop);
      if (dim == nest.dims.end()) Scheduler::decline("a row axis has no loop");
      const bool is_cut = axis == blocks.axes[i].back();
      nest.outer.push_back(is_cut ? split_dim(sch, *dim, blocks.rows).loop : dim->loop);
      if (!is_cut) nest.dims.erase(dim);
    }
  }
  RowTiler(sch, std::move(nests), {}).run();
}

}  // namespace stratir::autoschedule::cpu
