#include "autoschedule/gpu/nest.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "autoschedule/stages.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "ir/rewrite.h"
#include "support/text.h"

namespace stratir::autoschedule::gpu {
namespace {

using namespace ir;

/// Sizes are cut off here, so that their products with tiles and threads cannot overflow.
constexpr int64_t largest_size = int64_t{1} << 40;
/// Beside weights of a known size, a symbolic spatial axis is mostly a short batch.
constexpr int64_t assumed_batch = 4;

/// Finds the axis that moves `index` by one. Of a position and a window that slides over it, it takes the position.
void find_fast_axis(const Expr& index, int64_t pack, const Nest& nest, arith::Analyzer& analyzer, Stream& stream) {
  for (const auto& [atom, coefficient] : analyzer.linear(index).terms) {
    if (std::abs(coefficient) != 1) continue;
    const auto* digit = atom.as<Binary>();
    const int64_t divisor = digit ? as_integer(digit->b).value_or(0) : 0;
    if (digit && digit->op == BinaryOp::floor_mod) find_fast_axis(digit->a, pack, nest, analyzer, stream);
    if (divisor > 0 && divisor <= 1024 && digit->op == BinaryOp::floor_div)
      find_fast_axis(digit->a, pack * divisor, nest, analyzer, stream);
    for (size_t i = 0; i < nest.axes.size(); ++i) {
      const Nest::Axis& axis = nest.axes[i];
      if (!atom.same_as(axis.var) || axis.is_unit() || (stream.fast >= 0 && axis.reduces)) continue;
      stream.fast = static_cast<int>(i);
      stream.pack = pack;
    }
  }
}

/// Whether a spatial axis moves the index by less than a reduce axis spans.
bool has_overlapping_windows(const Expr& index, const Nest& nest, arith::Analyzer& analyzer) {
  if (!index.as<Binary>() || index.dtype().is_vector()) return false;
  const arith::Linear sum = analyzer.linear(index);
  for (const Nest::Axis& position : nest.axes) {
    const int64_t stride = position.reduces || position.is_unit() ? 0 : std::abs(sum.coefficient_of(position.var));
    for (const Nest::Axis& tap : nest.axes) {
      const int64_t step = tap.reduces ? std::abs(sum.coefficient_of(tap.var)) : 0;
      if (stride > 0 && step > 0 && stride / step < tap.size() && step / stride < position.size()) return true;
    }
  }
  return false;
}

void describe_stream(const Nest& nest, arith::Analyzer& analyzer, Stream& stream) {
  double runs = 1, elements = 1;
  for (const Nest::Axis& axis : nest.axes) {
    const int64_t size = axis.reduces || as_integer(axis.extent) ? axis.size() : assumed_batch;
    if (stream.uses(axis.var)) runs *= static_cast<double>(size);
  }
  for (const Expr& extent : stream.buffer->shape)
    elements *= static_cast<double>(as_integer(extent).value_or(assumed_size));
  stream.bytes = std::min(runs, elements) * stream.buffer->dtype.bytes();
  stream.slides = std::ranges::any_of(
      stream.indices, [&](const Expr& index) { return has_overlapping_windows(index, nest, analyzer); });
  size_t last = stream.indices.size();
  while (last > 0 && is_integer(stream.buffer->shape[last - 1], 1)) --last;
  if (last > 0 && !stream.indices[last - 1].dtype().is_vector())
    find_fast_axis(stream.indices[last - 1], 1, nest, analyzer, stream);
}

void find_streams(const Site& site, Nest& nest) {
  arith::Analyzer analyzer;
  const auto declared = [&](const std::vector<Region>& regions, const Buffer& buffer) {
    return std::ranges::any_of(regions, [&](const Region& region) { return region.buffer == buffer; });
  };
  for_each_access(site.block()->body, [&](const Access& access) {
    if (!declared(site.reads(), access.buffer) && !declared(site.writes(), access.buffer)) return;
    const bool is_store = access.kind != Access::Kind::load;
    bool is_alone = true;
    for (Stream& known : nest.streams) {
      if (known.buffer != access.buffer) continue;
      if (equal(known.indices, access.indices)) {
        known.is_store = known.is_store || is_store;
        known.is_load = known.is_load || !is_store;
        return;
      }
      is_alone = known.is_alone = false;
    }
    Stream& stream = nest.streams.emplace_back(Stream{access.buffer, access.indices, is_store, !is_store, is_alone});
    describe_stream(nest, analyzer, stream);
  });
  std::ranges::stable_sort(nest.streams, [](const Stream& a, const Stream& b) { return a.bytes > b.bytes; });
}

}  // namespace

bool Stream::uses(const Var& axis) const { return dimension_of(axis) >= 0; }

int Stream::dimension_of(const Var& axis) const {
  int dimension = static_cast<int>(indices.size()) - 1;
  while (dimension >= 0 && !ir::uses(indices[dimension], axis)) --dimension;
  return dimension;
}

bool Nest::Axis::is_unit() const { return is_integer(extent, 1); }

int64_t Nest::Axis::size() const {
  return std::clamp<int64_t>(as_integer(extent).value_or(assumed_size), 1, largest_size);
}

std::vector<int> Nest::axes_along(const Stream& stream, bool reduces) const {
  std::vector<int> positions;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].reduces == reduces && !axes[i].is_unit()) positions.push_back(static_cast<int>(i));
  }
  const auto place = [&](int axis) { return std::pair(stream.dimension_of(axes[axis].var), axis == stream.fast); };
  std::ranges::stable_sort(positions, [&](int a, int b) { return place(a) < place(b); });
  return positions;
}

Handles Nest::loops_of(const std::vector<int>& positions) const {
  Handles loops;
  for (const int axis : positions) loops.push_back(axes[axis].loop);
  return loops;
}

int64_t Nest::size_of(const std::vector<int>& positions) const {
  int64_t size = 1;
  for (const int axis : positions)
    size = size > largest_size / axes[axis].size() ? largest_size : size * axes[axis].size();
  return size;
}

bool Nest::has_constant_size(const std::vector<int>& positions) const {
  return std::ranges::all_of(positions, [&](int axis) { return as_integer(axes[axis].extent).has_value(); });
}

const Stream& Nest::store() const { return *std::ranges::find_if(streams, &Stream::is_store); }

int64_t Nest::aligned_lanes(const Stream& stream, const std::vector<int>& fused, int64_t most) const {
  if (fused.empty() || stream.fast != fused.back()) return 1;
  const Expr flat = cast(dtypes::i64, flat_index(stream.buffer, stream.indices)) + stream.buffer->elem_offset;
  arith::Analyzer analyzer;
  // The fused axes must be one run of memory, unless no vector can straddle two of their rows.
  const Var position("position", dtypes::i64);
  Substitution values;
  for (const int axis : fused) values[axes[axis].var] = constant(dtypes::i64, 0);
  Expr run = constant(dtypes::i64, 0);
  for (const int axis : fused) run = run * axes[axis].extent + axes[axis].var;
  if (stream.pack == 1 && analyzer.prove_equal(flat, substitute(flat, values) + run))
    return dividing_lanes(substitute(flat, values), most);
  const Axis& last = axes[fused.back()];
  for (int64_t lanes = fused.size() == 1 ? most : dividing_lanes(last.extent, most); lanes > 1; lanes /= 2) {
    const Expr start = substitute(flat, {{last.var, position * (lanes * stream.pack)}});
    if (analyzer.stride(start).is_multiple_of(lanes)) return lanes;
  }
  return 1;
}

std::optional<Nest> find_nest(Scheduler& sch, const Handle& block) {
  const Site& site = sch.site(block);
  const Sites loops = site.loops();
  if (site.guarded || site.scope().parent) return std::nullopt;
  for (const Site* loop : loops) {
    const For& header = *loop->loop();
    if (!loop->holds_only(site.below(*loop)) || header.loop_kind != LoopKind::serial || !header.annotations.empty() ||
        !is_integer(header.min, 0) || header.extent.reads_memory())
      return std::nullopt;
  }
  const auto is_compound = [](const Stmt& stmt) { return stmt.as<For>() || stmt.as<While>() || stmt.as<Block>(); };
  Nest nest{
      .block = block, .axes = {}, .units = {}, .streams = {}, .is_simple = !any_stmt(site.block()->body, is_compound)};
  Sites unused = loops;
  for (const BlockAxis& axis : site.block()->axes) {
    const auto own =
        std::ranges::find_if(unused, [&](const Site* loop) { return axis.value.same_as(loop->loop()->var); });
    const bool is_zero = is_integer(axis.value, 0) && is_integer(axis.domain.extent, 1);
    if (axis.axis_kind > AxisKind::reduce || !is_integer(axis.domain.min, 0) || (own == unused.end() && !is_zero))
      return std::nullopt;
    const Expr extent = is_zero ? axis.domain.extent : (*own)->loop()->extent;
    const auto sets_extent = [&](const Site* loop) { return uses(extent, loop->loop()->var); };
    if (std::ranges::any_of(loops, sets_extent)) return std::nullopt;
    nest.axes.push_back({axis.var, extent, axis.axis_kind == AxisKind::reduce, is_zero ? Handle() : sch.handle(**own)});
    if (!is_zero && !is_integer(extent, 1)) unused.erase(own);
  }
  if (!std::ranges::all_of(unused, [](const Site* loop) { return is_integer(loop->loop()->extent, 1); }))
    return std::nullopt;
  nest.units = sch.handles(unused);
  find_streams(site, nest);
  if (std::ranges::none_of(nest.streams, &Stream::is_store)) return std::nullopt;
  return nest;
}

Nest nest_of(Scheduler& sch, const Handle& block) {
  std::optional<Nest> nest = find_nest(sch, block);
  if (!nest) Scheduler::decline(cat(sch.site(block), " does not stand alone in a plain loop for each axis"));
  return std::move(*nest);
}

int64_t dividing_lanes(const Expr& extent, int64_t most) {
  const auto known = as_integer(extent);
  const arith::Stride stride = known ? arith::Stride{} : arith::Analyzer().stride(extent);
  while (most > 1 && !(known ? *known % most == 0 : stride.is_multiple_of(most))) most /= 2;
  return std::max<int64_t>(most, 1);
}

int64_t widest_lanes(const Target& target, const Buffer& buffer) {
  const DType dtype = buffer->dtype;
  return dtype.is_vector() || dtype.is_bool() ? 1 : std::max(target.vector_bytes / dtype.bytes(), 1);
}

void fuse_axes(Scheduler& sch, const Nest& nest, const std::vector<std::vector<int>>& groups) {
  std::vector<Var> params;
  for (const Nest::Axis& axis : nest.axes) params.emplace_back(cat("i", params.size()), axis.var.dtype());
  Arguments results;
  for (const std::vector<int>& group : groups) {
    Expr index;
    for (const int axis : group) index = index ? index * nest.axes[axis].extent + params[axis] : params[axis];
    results.emplace_back(index ? index : integer(0));
  }
  sch.apply("transform_block_layout", {nest.block, Argument(std::move(params), std::move(results))});
}

}  // namespace stratir::autoschedule::gpu
