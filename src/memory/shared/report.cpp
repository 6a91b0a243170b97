#include "memory/shared/report.h"

#include <algorithm>
#include <map>

#include "ir/build.h"
#include "ir/layout.h"
#include "memory/barriers/gaps.h"
#include "memory/kernels.h"
#include "memory/lifetimes.h"
#include "memory/shared/packing.h"
#include "memory/shared/swizzles.h"

namespace stratir::memory {
namespace {

using namespace ir;

Expr bytes_of(const Expr& elements, const Buffer& buffer, const Target& target) {
  return cast(dtypes::i64, elements) * storage_bytes(buffer->dtype, target);
}

std::string layout_of(const Allocate& allocation, const Buffer& buffer) {
  const Value* layouts = allocation.annotations.find(layouts_key);
  const Value* own = layouts ? layouts->dict().find(layout_label(buffer)) : nullptr;
  return own ? own->text() : "";
}

/// Each view of the storage that is used is a buffer of the report. So is the storage if it is used by its own name.
void add_buffers(std::vector<KernelMemory::Buffer>& buffers, const Outline& outline, const Outline::Storage& storage,
                 const Expr& base, const Target& target) {
  std::unordered_map<Buffer, std::vector<int>> uses_of;
  for (const int number : storage.uses) {
    const Outline::Use& use = outline.uses()[number];
    uses_of[use.buffer ? *use.buffer : storage.buffer].push_back(number);
  }
  const auto add = [&](const Buffer& buffer, int declared) {
    const auto uses = uses_of.find(buffer);
    if (uses == uses_of.end()) return;
    const Lifetime lifetime = lifetime_of(outline, declared, uses->second);
    const Expr count = most_elements(outline, declared, buffer);
    const Expr offset = outline.expand(buffer->elem_offset);
    if (!count || !is_given(outline, offset)) return;
    buffers.push_back({buffer->name, buffer->dtype, buffer->scope, base + bytes_of(offset, buffer, target),
                       bytes_of(count, buffer, target), lifetime.first, lifetime.last, outline[declared].stmt.span(),
                       *outline.uses()[uses->second.front()].span, *outline.uses()[uses->second.back()].span,
                       layout_of(outline[storage.step].stmt.get<Allocate>(), buffer)});
  };
  add(storage.buffer, storage.step);
  for (const int view : storage.views) add(outline[view].stmt.get<View>().buffer, view);
}

Expr peak_of(const std::vector<KernelMemory::Buffer>& buffers) {
  std::vector<Item> items;
  for (const KernelMemory::Buffer& buffer : buffers) {
    items.push_back({as_integer(buffer.bytes).value_or(0), 1, buffer.first_step, buffer.last_step});
  }
  Expr peak = constant(dtypes::i64, peak_bytes(items));
  const auto is_symbolic = [](const KernelMemory::Buffer& buffer) { return !as_integer(buffer.bytes); };
  if (std::none_of(buffers.begin(), buffers.end(), is_symbolic)) return peak;
  for (const KernelMemory::Buffer& starting : buffers) {
    Expr live = constant(dtypes::i64, 0);
    for (const KernelMemory::Buffer& buffer : buffers) {
      if (buffer.first_step <= starting.first_step && starting.first_step <= buffer.last_step)
        live = live + buffer.bytes;
    }
    peak = max(peak, live);
  }
  return peak;
}

/// An unrolled loop declares its buffers once for each trip.
void merge_copies(std::vector<KernelMemory::Buffer>& buffers) {
  std::vector<KernelMemory::Buffer> merged;
  std::map<std::pair<std::string, uint32_t>, size_t> places;
  for (KernelMemory::Buffer& buffer : buffers) {
    const auto [place, is_new] = places.emplace(std::pair(buffer.name, buffer.declared.begin), merged.size());
    if (is_new || !equal(merged[place->second].offset, buffer.offset)) {
      merged.push_back(std::move(buffer));
    } else {
      merged[place->second].last_step = buffer.last_step;
    }
  }
  buffers = std::move(merged);
}

}  // namespace

SharedBytes shared_bytes_of(const Stmt& kernel, const Target& target) {
  SharedBytes total{0, constant(dtypes::i64, 0)};
  for_each_stmt(kernel, [&](const Stmt& stmt) {
    const auto* allocate = stmt.as<Allocate>();
    if (!allocate || !is_shared(allocate->buffer->scope)) return;
    const Expr bytes = bytes_of(flat_size(allocate->buffer), allocate->buffer, target);
    if (allocate->buffer->scope == Scope::shared && as_integer(bytes)) {
      total.static_bytes += *as_integer(bytes);
    } else {
      total.dynamic_bytes = total.dynamic_bytes + bytes;
    }
  });
  return total;
}

KernelMemory describe_memory(const Stmt& kernel, const Target& target) {
  const Outline outline(kernel);
  KernelMemory memory{constant(dtypes::i64, 0), {}, {}, {}};
  for (const Outline::Storage& storage : outline.storages()) {
    if (!is_shared(storage.scope) || storage.step == none) continue;
    add_buffers(memory.buffers, outline, storage, memory.shared_bytes, target);
    memory.shared_bytes = memory.shared_bytes + bytes_of(flat_size(storage.buffer), storage.buffer, target);
  }
  // The author's own views of one buffer would count twice.
  memory.lower_bound = min(peak_of(memory.buffers), memory.shared_bytes);
  merge_copies(memory.buffers);
  for (int step = 0; step < outline.steps(); ++step) {
    const Stmt& stmt = outline[step].stmt;
    if (!is_block_barrier(stmt)) continue;
    const auto& barrier = stmt.get<Barrier>();
    memory.barriers.push_back({barrier.reason, step, stmt.span(), barrier.earlier, barrier.later});
  }
  return memory;
}

}  // namespace stratir::memory
