#include <algorithm>

#include "schedule/analysis/dataflow.h"
#include "schedule/primitives/building.h"

namespace stratir::schedule {
namespace {

using namespace ir;

void change_annotations(Program& program, const Site& site, const std::string& key, FunctionRef<void(Dict&)> change) {
  if (key == block_id_key) refuse(site, cat("the key ", quote(key), " is reserved"));
  if (site.block()) return program.update_block(site, [&](Block& block) { change(block.annotations); });
  For loop = *site.loop();
  change(loop.annotations);
  program.replace(site, Stmt(std::move(loop), site.stmt.span()));
}

const Site& require_owner(const Site& block, const Buffer& buffer) {
  const Site* owner = find_owner(block, buffer);
  if (!owner) {
    refuse(block, cat("'", buffer->name, "' is a parameter or a view, and not a buffer that a block allocates"),
           "use cache_write to get one");
  }
  return *owner;
}

bool is_alignment(const Value& entry) {
  return entry.kind() == Value::Kind::list && entry.list().size() == 4 &&
         std::all_of(entry.list().begin(), entry.list().end(),
                     [](const Value& item) { return item.kind() == Value::Kind::integer; });
}

}  // namespace

void annotate(Program& program, const Site& site, const std::string& key, const Value& value) {
  change_annotations(program, site, key, [&](Dict& annotations) {
    if (!annotations.find(key)) annotations.set(key, value);
  });
}

void unannotate(Program& program, const Site& site, const std::string& key) {
  change_annotations(program, site, key, [&](Dict& annotations) {
    if (!annotations.find(key)) refuse(site, cat("it has no annotation ", quote(key)));
    annotations.erase(key);
  });
}

void set_scope(Program& program, const Site& block, const Buffer& written, Scope scope) {
  if (written->scope == scope) return;
  const Site& owner = require_owner(block, written);
  BufferFields fields = *written;
  fields.name = name_in(written, scope);
  fields.scope = scope;
  fields.data = {};
  program.replace(owner, redirect(owner.stmt, written, Buffer(std::move(fields))));
}

void storage_align(Program& program, const Site& block, const Buffer& written, int64_t axis, int64_t factor,
                   int64_t offset) {
  const auto rank = static_cast<int64_t>(written->shape.size());
  if (axis < -rank || axis >= rank) refuse(block, cat("'", written->name, "' has ", rank, " axes, and none is ", axis));
  if (factor <= 0) refuse(block, cat("the factor must be positive, and is ", factor));
  if (offset < 0) refuse(block, cat("the offset must not be negative, and is ", offset));
  require_owner(block, written);
  const std::vector<Region>& writes = block.block()->writes;
  const int64_t index = find_region(writes, written) - writes.data();
  const std::vector<Value> wanted{index, axis < 0 ? axis + rank : axis, factor, offset};
  const std::string key = "buffer_dim_align";
  change_annotations(program, block, key, [&](Dict& annotations) {
    std::vector<Value> entries;
    if (const Value* old = annotations.find(key)) {
      if (old->kind() != Value::Kind::list || !std::all_of(old->list().begin(), old->list().end(), is_alignment)) {
        refuse(block, cat("its annotation ", key, " is ", *old, ", and not a list of [buffer, axis, factor, offset]"));
      }
      entries = old->list();
    }
    const auto same_axis = std::find_if(entries.begin(), entries.end(), [&](const Value& entry) {
      return entry.list()[0] == wanted[0] && entry.list()[1] == wanted[1];
    });
    (same_axis == entries.end() ? entries.emplace_back() : *same_axis) = wanted;
    annotations.set(key, std::move(entries));
  });
}

}  // namespace stratir::schedule
