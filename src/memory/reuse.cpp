#include "memory/reuse.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/layout.h"
#include "memory/in_place.h"
#include "memory/lifetimes.h"
#include "memory/tenants.h"
#include "target/target.h"

namespace stratir::memory {
namespace {

using namespace ir;

struct Tenant {
  int storage;
  Lifetime lifetime;
  Expr bytes;
  int owner;  ///< The innermost loop around its declaration whose iterations run side by side.
};

/// One allocation, and the buffers that have it in turn.
struct Slot {
  std::vector<Tenant> tenants;
  Expr bytes;
};

bool is_candidate(const Allocate& allocate, const Target& target, int64_t keep_bytes) {
  const Buffer& buffer = allocate.buffer;
  if (buffer->scope != Scope::global && buffer->scope != Scope::local) return false;
  const auto count = as_integer(flat_size(buffer));
  const bool could_be_registers = count && (buffer->scope == Scope::local || !target.has_threads);
  if (could_be_registers && *count <= keep_bytes / buffer->dtype.bytes()) return false;
  return allocate.annotations.empty() && is_integer(buffer->elem_offset, 0);
}

class Reuse {
 public:
  Reuse(const Outline& outline, const Target& target) : outline_(outline), target_(target) {}

  std::vector<Slot> assign(int64_t keep_bytes) {
    std::vector<Slot> slots;
    for (const Tenant& tenant : find_tenants(keep_bytes)) {
      Slot* slot = best_slot(slots, tenant);
      if (!slot) slot = &slots.emplace_back(Slot{{}, tenant.bytes});
      const auto is_as_large = [&](const Tenant& other) { return equal(other.bytes, tenant.bytes); };
      if (!slot->tenants.empty() && std::none_of(slot->tenants.begin(), slot->tenants.end(), is_as_large)) {
        slot->bytes = max(slot->bytes, tenant.bytes);
      }
      slot->tenants.push_back(tenant);
    }
    return slots;
  }

 private:
  [[nodiscard]] const Outline::Storage& storage_of(const Tenant& tenant) const {
    return outline_.storages()[tenant.storage];
  }

  [[nodiscard]] int owner_of_step(int step) const {
    for (step = outline_[step].parent; step != none; step = outline_[step].parent) {
      const auto* loop = outline_[step].stmt.as<For>();
      if (loop && !runs_in_order(*loop)) break;
    }
    return step;
  }

  [[nodiscard]] std::vector<Tenant> find_tenants(int64_t keep_bytes) const {
    std::vector<Tenant> tenants;
    for (size_t number = 0; number < outline_.storages().size(); ++number) {
      const Outline::Storage& storage = outline_.storages()[number];
      if (storage.step == none || storage.uses.empty() ||
          !is_candidate(outline_[storage.step].stmt.get<Allocate>(), target_, keep_bytes) ||
          (target_.typed_storage && !has_one_type(outline_, storage))) {
        continue;
      }
      const Expr count = most_elements(outline_, storage.step, storage.buffer);
      const int width = storage.buffer->dtype.bytes();
      if (!count || as_integer(count).value_or(0) > INT64_MAX / width) continue;
      tenants.push_back({static_cast<int>(number), lifetime_of(outline_, storage.step, storage.uses), count * width,
                         owner_of_step(storage.step)});
    }
    std::stable_sort(tenants.begin(), tenants.end(),
                     [](const Tenant& a, const Tenant& b) { return a.lifetime.first < b.lifetime.first; });
    return tenants;
  }

  /// A slot that it takes over in place, or else the free one that wastes least, or else the largest free one.
  Slot* best_slot(std::vector<Slot>& slots, const Tenant& tenant) const {
    const Outline::Storage& own = storage_of(tenant);
    const auto wanted = as_integer(tenant.bytes);
    const auto misfit = [&](const Slot& slot) {
      if (!wanted) return std::pair<bool, int64_t>(!equal(slot.tenants.back().bytes, tenant.bytes), 0);
      const int64_t spare = *as_integer(slot.bytes) - *wanted;
      return std::pair(spare < 0, std::abs(spare));
    };
    Slot* best = nullptr;
    for (Slot& slot : slots) {
      const Tenant& last = slot.tenants.back();
      const Outline::Storage& other = storage_of(last);
      if (last.owner != tenant.owner || other.scope != own.scope ||
          as_integer(slot.bytes).has_value() != wanted.has_value() ||
          (target_.typed_storage && other.buffer->dtype != own.buffer->dtype)) {
        continue;
      }
      if (last.lifetime.last >= tenant.lifetime.first) {
        if (is_made_in_place(outline_, own, other)) return &slot;
      } else if (!best || misfit(slot) < misfit(*best)) {
        best = &slot;
      }
    }
    return best;
  }

  const Outline& outline_;
  const Target& target_;
};

/// The statement before which a declaration is in scope at all the steps from `first` to `last`.
int declaration_point(const Outline& outline, int first, int last) {
  for (int parent = outline[first].parent; parent != none; parent = outline[first].parent) {
    const int end = first < outline[parent].else_step ? outline[parent].else_step : outline[parent].last + 1;
    if (last < end) break;
    first = parent;
  }
  return first;
}

void add_slot(TenantRewriter& rewriter, const Outline& outline, const Slot& slot) {
  const Buffer& first = outline.storages()[slot.tenants.front().storage].buffer;
  BufferFields fields{
      .name = first->name + "_storage", .dtype = first->dtype, .scope = first->scope, .span = first->span};
  int begin = outline.steps(), end = 0;
  for (const Tenant& tenant : slot.tenants) {
    const Outline::Storage& storage = outline.storages()[tenant.storage];
    if (storage.buffer->dtype.bytes() > fields.dtype.bytes()) fields.dtype = storage.buffer->dtype;
    fields.alignment = std::max(fields.alignment, storage.buffer->alignment);
    begin = std::min(begin, storage.step);
    end = std::max(end, storage.step);
  }
  fields.shape = {as_size(arith::Analyzer().simplify_index(ceildiv(slot.bytes, integer(fields.dtype.bytes()))))};
  const Buffer host(std::move(fields));
  rewriter.insert_before(declaration_point(outline, begin, end), Stmt(Allocate{host}, host->span));
  for (const Tenant& tenant : slot.tenants) rewriter.move_into(tenant.storage, host, integer(0));
}

bool has_two_candidates(const Function& function, const Target& target, int64_t keep_bytes) {
  int count = 0;
  return any_stmt(function.body, [&](const Stmt& stmt) {
    const auto* allocate = stmt.as<Allocate>();
    return allocate && is_candidate(*allocate, target, keep_bytes) && ++count == 2;
  });
}

}  // namespace

Function reuse_storage(const Function& function, const Target& target, int64_t keep_bytes) {
  if (!has_two_candidates(function, target, keep_bytes)) return function;
  const Outline outline(function.body);
  TenantRewriter rewriter(outline);
  for (const Slot& slot : Reuse(outline, target).assign(keep_bytes)) {
    if (slot.tenants.size() > 1) add_slot(rewriter, outline, slot);
  }
  return rewriter.rewrite(function);
}

}  // namespace stratir::memory
