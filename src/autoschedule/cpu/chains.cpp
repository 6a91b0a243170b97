#include "autoschedule/cpu/chains.h"

#include <algorithm>

#include "autoschedule/cpu/contractions.h"
#include "autoschedule/cpu/row_tiles.h"
#include "autoschedule/cpu/sharing.h"
#include "autoschedule/stages.h"
#include "ir/build.h"
#include "schedule/analysis/dataflow.h"
#include "target/cpu_features.h"

namespace stratir::autoschedule::cpu {
namespace {

using namespace ir;

/// Each block of rows packs the other operands again, which costs a few percent at this many.
constexpr int64_t least_block_rows = 96;
constexpr int64_t most_block_rows = 256;

double bytes_of(const Buffer& buffer) {
  double bytes = buffer->dtype.bytes();
  for (const Expr& extent : buffer->shape) bytes *= static_cast<double>(size_of(extent));
  return bytes;
}

/// `first`, and what depends on it, up to the last block that reads a temporary as large as its result.
Sites find_chain(const Site& first) {
  const double large = bytes_of(first.writes()[0].buffer);
  Sites chain{&first};
  size_t needed = 1;
  for (const Site* leaf : first.scope().leaves()) {
    bool depends = false, reads_large = false;
    for (size_t i = 0; i < chain.size() && leaf->order > first.order; ++i) {
      for (const Region& write : chain[i]->writes()) {
        if (!schedule::find_region(leaf->reads(), write.buffer)) continue;
        depends = true;
        reads_large |= 2 * bytes_of(write.buffer) >= large && i < needed;
      }
    }
    if (depends) chain.push_back(leaf);
    if (reads_large) needed = chain.size();
    if (reads_large && kind_of(*leaf) == StageKind::contraction) break;
  }
  chain.resize(needed);
  return chain;
}

/// Whether the result is larger than the cache, and the terms are few beside it, so that its traffic counts.
bool is_worth_fusing(const Scheduler& sch, const Contraction& contraction) {
  const int64_t terms = contraction.size_of(Contraction::Role::sum, assumed_size);
  const int64_t columns = contraction.size_of(Contraction::Role::column, assumed_size);
  const double cache = cpu_facts_of(sch.target()).l2_bytes;
  const auto packed =
      static_cast<double>(terms) * static_cast<double>(columns) * contraction.right.buffer->dtype.bytes();
  return !contraction.is_convolution() && terms <= 256 && columns >= terms && packed <= 2 * cache &&
         bytes_of(contraction.output.buffer) > cache / 2;
}

class ChainFuser {
 public:
  ChainFuser(Scheduler& sch, RowGroup group) : sch_(sch), group_(std::move(group)) {}

  void run() {
    choose_rows();
    for (const RowGroup::Member& member : group_.members) {
      if (is_left(member) && kind_of(sch_.site(member.block)) == StageKind::contraction)
        schedule_contraction_by_rows(sch_, member.block, member.axes, rows_);
    }
    Handles rest;
    for (const RowGroup::Member& member : group_.members) {
      if (is_left(member)) rest.push_back(member.block);
    }
    for (const RowGroup& inner : find_row_groups(sch_, rest)) {
      RowBlocks blocks{{}, rows_};
      for (const RowGroup::Member& member : inner.members) {
        blocks.axes.push_back(std::ranges::find(group_.members, member.block, &RowGroup::Member::block)->axes);
      }
      schedule_rows_in_blocks(sch_, inner, blocks);
    }
    merge();
  }

 private:
  [[nodiscard]] bool is_left(const RowGroup::Member& member) const {
    return sch_.exists(member.block) && is_untouched(sch_.site(member.block));
  }

  void choose_rows() {
    const Handle& first = group_.members[0].block;
    const Dim rows{
        .loop = {}, .size = size_of(group_.rows.back()), .is_constant = as_integer(group_.rows.back()).has_value()};
    double batches = 1;
    for (size_t i = 0; i + 1 < group_.rows.size(); ++i) batches *= static_cast<double>(size_of(group_.rows[i]));
    const double row_bytes = bytes_of(sch_.block(first).writes[0].buffer) / batches / static_cast<double>(rows.size);
    const CpuFacts cpu = cpu_facts_of(sch_.target());
    const int64_t fitting =
        std::clamp(static_cast<int64_t>(cpu.l2_bytes / 6 / row_bytes), least_block_rows, most_block_rows);
    const int64_t most = sch_.choose(first, "block_rows", {48, 96, 192, 384}, fitting);
    rows_ = !rows.is_constant              ? most / 24 * 24
            : rows.size <= most + most / 3 ? rows.size
                                           : tile_size(rows, most + most / 3, 4);
    if (batches * static_cast<double>(rows.size) / static_cast<double>(rows_) < 2.0 * cpu.cores)
      Scheduler::decline("there are too few blocks of rows for the threads");
  }

  void merge() {
    const size_t depth = group_.rows.size();
    Handles nests;
    for (const RowGroup::Member& member : group_.members) {
      if (!sch_.exists(member.block)) continue;
      const Handle loop = sch_.handle(*sch_.site(member.block).loops().at(depth - 1));
      if (std::ranges::count(nests, loop) == 0) nests.push_back(loop);
    }
    if (nests.size() < 2) Scheduler::decline("the chain is a single nest");
    const Handle merged = sch_.apply("merge", {Scheduler::list(nests)})[0];
    Handles outer = sch_.handles(sch_.site(merged).loops());
    outer.push_back(merged);
    if (!share_among_threads(sch_, outer)) Scheduler::decline("the blocks of rows cannot be shared");
  }

  Scheduler& sch_;
  RowGroup group_;
  int64_t rows_ = 0;  ///< Of the last row axis, in a block.
};

}  // namespace

bool schedule_chain(Scheduler& sch, const Handle& contraction) {
  const Site& first = sch.site(contraction);
  const auto matched = match_contraction(*first.block());
  if (!matched || schedule::is_output(first) || !is_worth_fusing(sch, *matched)) return false;
  const Sites chain = find_chain(first);
  const auto is_ready = [](const Site* leaf) { return is_untouched(*leaf) && kind_of(*leaf) != StageKind::other; };
  const auto reduces = [](const Site* leaf) { return kind_of(*leaf) != StageKind::elementwise; };
  if (!std::ranges::all_of(chain, is_ready) || std::ranges::count_if(chain, reduces) < 2) return false;
  if (sch.choose(contraction, "chain", {0, 1}, 1) == 0) return false;
  return sch.attempt([&] {
    std::vector<RowGroup> groups = find_row_groups(sch, sch.handles(chain));
    if (groups.size() != 1 || groups[0].rows.empty()) Scheduler::decline("the chain has no rows in common");
    const auto is_column = [&](int axis) { return matched->axes[axis].role == Contraction::Role::column; };
    if (std::ranges::any_of(groups[0].members[0].axes, is_column)) Scheduler::decline("the chain works down columns");
    ChainFuser(sch, std::move(groups[0])).run();
  });
}

}  // namespace stratir::autoschedule::cpu
