#include <algorithm>

#include "ir/build.h"
#include "schedule/analysis/dataflow.h"
#include "schedule/primitives/tensorize.h"
#include "schedule/refusal.h"
#include "schedule/sampling.h"

// The function of a step is that of its first block or loop, so each of these reads one before it asks for the program.
namespace stratir::schedule {
namespace {

using namespace ir;

Scope scope_of(Step& step, size_t index) { return parse_scope(step.text(step[index])); }

/// `None` is inferred, and so is the -1 that sampling gives for an extent that is not known.
Exprs factors_of(Step& step, size_t index) {
  Exprs factors;
  for (const Argument& item : step.list(step[index])) {
    const Expr factor = item.is_none() ? Expr() : step.expr(item);
    if (factor && (!factor.dtype().is_integer() || factor.dtype().is_vector()))
      refuse(cat("the factor ", item, " is not an integer"));
    factors.push_back(is_integer(factor, -1) ? Expr() : factor);
  }
  return factors;
}

void run_get_block(Step& step) {
  step.choose_function(step[1]);
  step.give(step.block(Value(step.text(step[0]))).place);
}

void run_work_on(Step& step) {
  step.choose_function(Value(step.text(step[0])));
  step.work_on_chosen_function();
}

void run_get_output_blocks(Step& step) {
  Sites leaves = step.block(step[0]).leaves();
  std::erase_if(leaves, [](const Site* leaf) { return !is_output(*leaf); });
  step.give(leaves);
}

void run_split(Step& step) {
  const Site& loop = step.loop(step[0]);
  step.give(split(step.program(), loop, factors_of(step, 1), step.flag(step[2]), step.flag(step[3])));
}

void run_loop_partition(Step& step) {
  const Site& loop = step.loop(step[0]);
  step.give(loop_partition(step.program(), loop, factors_of(step, 1), step.flag(step[2])));
}

void run_fuse(Step& step) {
  const Sites loops = step.loops(step[0]);
  step.give(fuse(step.program(), loops, step.flag(step[1])));
}

void run_merge(Step& step) {
  const Sites loops = step.loops(step[0]);
  step.give(merge(step.program(), loops));
}

void run_reorder(Step& step) {
  const Sites loops = step.loops(step[0]);
  reorder(step.program(), loops);
}

void run_add_unit_loop(Step& step) {
  const Site& site = step.site(step[0]);
  step.give(add_unit_loop(step.program(), site));
}

template <LoopKind Kind>
void run_set_kind(Step& step) {
  const Site& loop = step.loop(step[0]);
  set_loop_kind(step.program(), loop, Kind,
                Kind == LoopKind::thread ? parse_thread_axis(step.text(step[1])) : ThreadAxis());
}

template <bool IsWrite>
void run_cache(Step& step) {
  const Site& block = step.block(step[0]);
  const Buffer buffer = step.buffer(block, step[1], IsWrite);
  step.give(
      (IsWrite ? cache_write : cache_read)(step.program(), block, buffer, scope_of(step, 2), step.blocks(step[3])));
}

template <bool IsWrite>
void run_reindex_cache(Step& step) {
  const Site& block = step.block(step[0]);
  const Buffer buffer = step.buffer(block, step[1], IsWrite);
  step.give(reindex_cache(step.program(), block, buffer, IsWrite, scope_of(step, 2), step.index_map(step[3])));
}

template <bool IsWrite>
void run_pack(Step& step) {
  const Site& block = step.block(step[0]);
  const Buffer buffer = step.buffer(block, step[1], IsWrite);
  const Site* innermost = step[3].is_none() ? nullptr : &step.loop(step[3]);
  step.give((IsWrite ? pack_write : pack_read)(step.program(), block, buffer, step.loop(step[2]), innermost));
}

void run_cache_inplace(Step& step) {
  const Site& block = step.block(step[0]);
  step.give(cache_inplace(step.program(), block, step.buffer(block, step[1], false), scope_of(step, 2)));
}

void run_cache_rows(Step& step) {
  const Site& block = step.block(step[0]);
  const ir::Buffer buffer = step.buffer(block, step[1]).first;
  Sites blocks = step.blocks(step[4]);
  blocks.push_back(&block);
  step.give(
      cache_rows(step.program(), blocks, buffer, step.integers(step[3]), scope_of(step, 2), step.integer(step[5])));
}

void run_reindex(Step& step) {
  const Site& block = step.block(step[0]);
  const auto [buffer, is_write] = step.buffer(block, step[1]);
  step.give(reindex(step.program(), block, buffer, is_write));
}

template <bool IsReverse>
void run_inline(Step& step) {
  const Site& block = step.block(step[0]);
  IsReverse ? reverse_compute_inline(step.program(), block, nullptr) : compute_inline(step.program(), block);
}

template <bool IsReverse>
void run_compute_at(Step& step) {
  const Meaning* location = step.meaning(step[1]);
  if (location && location->kind == Meaning::Kind::loop && location->number == location_inlined)
    return run_inline<IsReverse>(step);
  const Site& block = step.block(step[0]);
  if (location && location->kind == Meaning::Kind::loop && location->number == location_at_root) return;
  const Site& loop = step.loop(step[1]);
  (IsReverse ? reverse_compute_at : compute_at)(step.program(), block, loop, step.flag(step[2]), step.integer(step[3]));
}

void run_decompose_reduction(Step& step) {
  const Site& block = step.block(step[0]);
  step.give(decompose_reduction(step.program(), block, step.loop(step[1])));
}

void run_rfactor(Step& step) {
  const Site& loop = step.loop(step[0]);
  step.give(rfactor(step.program(), loop, step.integer(step[1])));
}

void run_set_scope(Step& step) {
  const Site& block = step.block(step[0]);
  set_scope(step.program(), block, step.buffer(block, step[1], true), scope_of(step, 2));
}

void run_storage_align(Step& step) {
  const Site& block = step.block(step[0]);
  storage_align(step.program(), block, step.buffer(block, step[1], true), step.integer(step[2]), step.integer(step[3]),
                step.integer(step[4]));
}

void run_annotate(Step& step) {
  const Site& site = step.site(step[0]);
  annotate(step.program(), site, step.text(step[1]), step.data(step[2]));
}

void run_unannotate(Step& step) {
  const Site& site = step.site(step[0]);
  unannotate(step.program(), site, step.text(step[1]));
}

void run_transform_layout(Step& step) {
  const Site& block = step.block(step[0]);
  const auto pad_value = step[3].is_none() ? std::nullopt : std::optional(step.index_map(step[3]));
  transform_layout(step.program(), block, step.buffer(block, step[1]).first, step.index_map(step[2]), pad_value,
                   step.flag(step[4]));
}

void run_transform_block_layout(Step& step) {
  const Site& block = step.block(step[0]);
  transform_block_layout(step.program(), block, step.index_map(step[1]));
}

void run_reorder_axes(Step& step) {
  const Site& block = step.block(step[0]);
  reorder_axes(step.program(), block, step.integers(step[1]));
}

void run_pad_einsum(Step& step) {
  const Site& block = step.block(step[0]);
  pad_einsum(step.program(), block, step.integers(step[1]));
}

void run_blockize(Step& step) {
  if (step[0].kind == Argument::Kind::list) {
    const Sites blocks = step.blocks(step[0]);
    return step.give(blockize(step.program(), blocks, step.flag(step[1])));
  }
  const Site& loop = step.loop(step[0]);
  step.give(blockize(step.program(), loop, step.flag(step[1])));
}

void run_branch_on_size(Step& step) {
  const Sites blocks = step.blocks(step[0]);
  step.give(branch_on_size(step.program(), blocks, step.integers(step[1]), step.integers(step[2])));
}

void run_tensorize(Step& step) {
  const Site& site = step.site(step[0]);
  const std::string& name = step.text(step[1]);
  std::optional<TensorIntrinsic> intrinsic = step.intrinsics() ? step.intrinsics()(name) : std::nullopt;
  if (!intrinsic) intrinsic = built_in_intrinsic(name, site.stmt.span());
  if (!intrinsic) refuse(cat("there is no intrinsic named ", quote(name)), "register it with TensorIntrin.register");
  tensorize(step.program(), site, *intrinsic, step.flag(step[2]));
}

std::vector<Primitive> make_table() {
  const Parameter block{"block"}, loop{"loop"}, either{"block_or_loop"}, loops{"loops", {}, true};
  const Parameter read{"read_buffer_index"}, write{"write_buffer_index"}, scope{"storage_scope"}, map{"index_map"};
  const Parameter unit_iters{"preserve_unit_iters", true}, unit_loops{"preserve_unit_loops", false}, index{"index", -1};
  const Parameter consumers{"consumer_blocks", Value()}, decision{"decision", Value()};
  std::vector<Primitive> table;
  const auto add = [&](std::string_view name, std::initializer_list<Parameter> params, void (*run)(Step&),
                       bool gives_list = false) { table.push_back({name, params, run, gives_list}); };
  add("work_on", {{"func_name"}}, run_work_on);
  add("get_block", {{"name"}, {"func_name", Value()}}, run_get_block);
  add("get_loops", {block}, [](Step& step) { step.give(step.block(step[0]).loops()); }, true);
  add("get_child_blocks", {either}, [](Step& step) { step.give(step.site(step[0]).leaves()); }, true);
  add("get_producers", {block}, [](Step& step) { step.give(producers_of(step.block(step[0]))); }, true);
  add("get_consumers", {block}, [](Step& step) { step.give(consumers_of(step.block(step[0]))); }, true);
  add("get_output_blocks", {{"scope_block"}}, run_get_output_blocks, true);
  add("sample_categorical", {{"candidates"}, {"probs"}, decision}, sample_categorical);
  add("sample_perfect_tile", {loop, {"n"}, {"max_innermost_factor", 16}, decision}, sample_perfect_tile, true);
  add("sample_partitioned_tile", {loop, {"n"}, {"partition_pos", 0}, {"innerpart_factor", 1}, decision},
      sample_partitioned_tile, true);
  add("sample_compute_location", {block, decision}, sample_compute_location);
  add("split", {loop, {"factors"}, unit_iters, {"disable_predication", false}}, run_split, true);
  add("loop_partition", {loop, {"factors"}, unit_iters}, run_loop_partition, true);
  add("fuse", {loops, unit_iters}, run_fuse);
  add("copy_loop_for", {loop, {"condition"}}, [](Step& step) {
    const Site& site = step.loop(step[0]);
    step.give(copy_loop_for(step.program(), site, step.expr(step[1])));
  });
  add("merge", {loops}, run_merge);
  add("reorder", {loops}, run_reorder);
  add("add_unit_loop", {either}, run_add_unit_loop);
  add("parallel", {loop}, run_set_kind<LoopKind::parallel>);
  add("vectorize", {loop}, run_set_kind<LoopKind::vectorized>);
  add("unroll", {loop}, run_set_kind<LoopKind::unrolled>);
  add("bind", {loop, {"thread_axis"}}, run_set_kind<LoopKind::thread>);
  add("cache_read", {block, read, scope, consumers}, run_cache<false>);
  add("cache_write", {block, write, scope, consumers}, run_cache<true>);
  add("cache_inplace", {block, read, scope}, run_cache_inplace, true);
  add("cache_rows", {block, {"buffer"}, scope, {"columns"}, {"other_blocks", Value()}, {"limit", 0}}, run_cache_rows,
      true);
  add("reindex_cache_read", {block, read, scope, map}, run_reindex_cache<false>);
  add("reindex_cache_write", {block, write, scope, map}, run_reindex_cache<true>);
  add("pack_read", {block, read, loop, {"innermost", Value()}}, run_pack<false>);
  add("pack_write", {block, write, loop, {"innermost", Value()}}, run_pack<true>);
  add("reindex", {block, {"buffer"}}, run_reindex);
  add("compute_at", {block, loop, unit_loops, index}, run_compute_at<false>);
  add("reverse_compute_at", {block, loop, unit_loops, index}, run_compute_at<true>);
  add("compute_inline", {block}, run_inline<false>);
  add("reverse_compute_inline", {block}, run_inline<true>);
  add("inline_into_producer", {block, {"producer"}}, [](Step& step) {
    const Site& consumer = step.block(step[0]);
    reverse_compute_inline(step.program(), consumer, &step.block(step[1]));
  });
  add("cache_term", {block, {"axes"}, {"strip_casts", false}}, [](Step& step) {
    const Site& user = step.block(step[0]);
    step.give(cache_term(step.program(), user, step.integers(step[1]), step.flag(step[2])));
  });
  add("decompose_reduction", {block, loop}, run_decompose_reduction);
  add("isolate_sum", {block}, [](Step& step) {
    const Site& sum = step.block(step[0]);
    step.give(isolate_sum(step.program(), sum));
  });
  add("branch_on_size", {{"blocks"}, {"axes"}, {"limits"}}, run_branch_on_size, true);
  add("rfactor", {loop, {"factor_axis"}}, run_rfactor);
  add("set_scope", {block, {"buffer_index"}, scope}, run_set_scope);
  add("storage_align", {block, {"buffer_index"}, {"axis"}, {"factor"}, {"offset"}}, run_storage_align);
  add("annotate", {either, {"ann_key"}, {"ann_val"}}, run_annotate);
  add("unannotate", {either, {"ann_key"}}, run_unannotate);
  add("transform_layout", {block, {"buffer"}, map, {"pad_value", Value()}, {"assume_injective_transform", false}},
      run_transform_layout);
  add("transform_block_layout", {block, map}, run_transform_block_layout);
  add("reorder_block_iter_var", {block, {"new_order"}}, run_reorder_axes);
  add("pad_einsum", {block, {"padding"}}, run_pad_einsum);
  add("simplify_indices", {block}, [](Step& step) {
    const Site& user = step.block(step[0]);
    simplify_indices(step.program(), user);
  });
  add("infer_blocks", {{"func_name", Value()}}, [](Step& step) {
    step.choose_function(step[0]);
    infer_blocks(step.program());
  });
  add("blockize", {{"target"}, unit_iters}, run_blockize);
  add("tensorize", {either, {"tensor_intrin"}, unit_iters}, run_tensorize);
  return table;
}

}  // namespace

const Primitive& find_primitive(std::string_view name) {
  static const std::vector<Primitive> table = make_table();
  const auto found = std::find_if(table.begin(), table.end(), [&](const Primitive& one) { return one.name == name; });
  if (found == table.end())
    throw Error(cat("there is no schedule primitive named ", quote(name))).of_kind(Error::Kind::schedule);
  return *found;
}

}  // namespace stratir::schedule
