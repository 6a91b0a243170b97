#include "lower/pipelines/marks.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "ir/build.h"
#include "ir/jumps.h"
#include "ir/rewrite.h"
#include "lower/bind_scalars.h"
#include "support/error.h"

namespace stratir::lower {
namespace {

using namespace ir;

constexpr std::string_view stage_annotation = "software_pipeline_stage";
constexpr std::string_view order_annotation = "software_pipeline_order";
constexpr std::string_view double_buffer_annotation = "double_buffer_scope";

using Numbers = std::vector<int64_t>;

size_t count_statements(const Stmt& body) {
  const auto items = items_of(body);
  return std::count_if(items.begin(), items.end(), [](const Stmt& item) { return !is_declaration(item); });
}

/// Whether the statement is a block that only holds a list of others.
bool is_wrapper(const Stmt& stmt) {
  const auto* block = stmt.as<Block>();
  return block && !block->predicate && !block->init && count_statements(block->body) > 1;
}

bool goes_through_registers(const Stmt& stmt) {
  if (const auto* loop = stmt.as<For>()) return goes_through_registers(loop->body);
  const auto* block = stmt.as<Block>();
  return block && std::any_of(block->annotations.begin(), block->annotations.end(), [](const Dict::Entry& entry) {
           return entry.key.ends_with("manifest_shared_memory_local_stage") && entry.value.truthy();
         });
}

bool asks_for_double_buffer(const Stmt& stmt) {
  if (const auto* block = stmt.as<Block>()) return block->annotations.find(double_buffer_annotation) != nullptr;
  return stmt.as<Attribute>() && stmt.get<Attribute>().key == double_buffer_annotation;
}

/// Which statements count as several. TVM counts them all so, and a list that fits a plainer count is taken too.
struct Counting {
  bool wrappers;
  bool staged_copies;
  bool inner_pipelines;

  [[nodiscard]] size_t parts_of(const Stmt& stmt) const {
    if (inner_pipelines && stmt.as<For>() && stmt.get<For>().annotations.find(pipeline_key)) return 3;
    return staged_copies && goes_through_registers(stmt) ? 2 : 1;
  }
};
constexpr Counting countings[] = {{true, true, true}, {false, true, true}, {false, false, true}, {false, false, false}};

/// Gives each statement of a pipelined loop's body to the callback.
Stmt map_statements(const Stmt& body, bool opens_wrappers, bool is_outermost, StmtMapping mapping) {
  const bool is_alone = is_outermost && count_statements(body) == 1;
  Stmts items;
  for (const Stmt& item : items_of(body)) {
    if (is_wrapper(item) && (is_alone || opens_wrappers)) {
      Block block = item.get<Block>();
      block.body = map_statements(block.body, is_alone && opens_wrappers, false, mapping);
      items.emplace_back(std::move(block), item.span());
    } else {
      items.push_back(is_declaration(item) ? item : mapping(item));
    }
  }
  return sequence(std::move(items));
}

Stmts list_statements(const Stmt& body, bool opens_wrappers) {
  Stmts statements;
  map_statements(body, opens_wrappers, true, [&](const Stmt& stmt) { return statements.emplace_back(stmt); });
  return statements;
}

Stmt with_marks(const Stmt& stmt, const Counting& counting, const Numbers& stages, const Numbers& orders) {
  For loop = stmt.get<For>();
  ptrdiff_t next = 0;
  loop.body = map_statements(loop.body, counting.wrappers, true, [&](const Stmt& item) {
    const ptrdiff_t first = next;
    next += static_cast<ptrdiff_t>(counting.parts_of(item));
    For once{Var("step"), integer(0), integer(1), item};
    once.annotations.set(stages_key, std::vector<Value>(stages.begin() + first, stages.begin() + next));
    once.annotations.set(orders_key, std::vector<Value>(orders.begin() + first, orders.begin() + next));
    if (any_stmt(item, &asks_for_double_buffer)) once.annotations.set(doubled_key, true);
    return Stmt(std::move(once), item.span() ? item.span() : stmt.span());
  });
  loop.annotations.set(pipeline_key, loop.annotations.find(stage_annotation) ? "required" : "optional");
  loop.annotations.erase(stage_annotation);
  loop.annotations.erase(order_annotation);
  return Stmt(std::move(loop), stmt.span());
}

Numbers read_numbers(const Stmt& loop, std::string_view key) {
  const Value* given = loop.get<For>().annotations.find(key);
  if (!given) return {};
  const auto fits = [](const Value& entry) {
    return entry.kind() == Value::Kind::integer && entry.integer() >= 0 && entry.integer() <= max_stage;
  };
  if (given->kind() != Value::Kind::list || !std::all_of(given->list().begin(), given->list().end(), fits)) {
    throw Error(loop.span(), cat(key, " takes a list of integers from 0 to ", max_stage, ", and is ", *given));
  }
  Numbers numbers;
  for (const Value& entry : given->list()) numbers.push_back(entry.integer());
  return numbers;
}

Numbers counting_up(size_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Stmt mark_annotated_loop(const Stmt& stmt) {
  const auto& loop = stmt.get<For>();
  if (!runs_in_order(loop)) {
    throw Error(stmt.span(), cat("the trips of loop '", loop.var->name, "' have no order, so it cannot be a pipeline"))
        .help("put the annotations on a serial loop");
  }
  if (is_left_early(loop)) {
    throw Error(stmt.span(), "a pipeline starts trips ahead of time, so its loop cannot be left early")
        .help("put the statements under a condition, or remove the annotations");
  }
  read_numbers(stmt, async_stages_key);
  const Numbers stages = read_numbers(stmt, stage_annotation);
  const Numbers orders =
      loop.annotations.find(order_annotation) ? read_numbers(stmt, order_annotation) : counting_up(stages.size());
  if (orders.size() != stages.size() || std::unordered_set(orders.begin(), orders.end()).size() != orders.size()) {
    throw Error(stmt.span(), cat(order_annotation, " must give each of the ", stages.size(), " entries of ",
                                 stage_annotation, " a place of its own, and is [", join(orders), "]"));
  }
  Numbers counts;
  for (const Counting& counting : countings) {
    size_t count = 0;
    for (const Stmt& item : list_statements(loop.body, counting.wrappers)) count += counting.parts_of(item);
    if (count == stages.size()) return with_marks(stmt, counting, stages, orders);
    counts.push_back(static_cast<int64_t>(count));
  }
  throw Error(stmt.span(), cat(stage_annotation, " has ", stages.size(), " entries, and the body of loop '",
                               loop.var->name, "' has ", counts.front(), " statements"))
      .help("give each statement an entry, and three to an inner pipeline: its prologue, its body and its epilogue");
}

std::unordered_set<Var> storages_in(const Stmt& stmt, bool written) {
  std::unordered_set<Var> found;
  for_each_access(stmt, [&](const Access& access) {
    if (written == (access.kind == Access::Kind::store)) found.insert(access.buffer->data);
  });
  for_each_stmt(stmt, [&](const Stmt& part) {
    if (written || !part.as<Block>()) return;
    for (const Match& match : part.get<Block>().matches) found.insert(match.source.buffer->data);
  });
  return found;
}

/// The statements that fill a double buffer for a later one go a trip ahead, with those that feed them.
Stmt mark_double_buffers(const Stmt& stmt) {
  const Stmts items = list_statements(stmt.get<For>().body, false);
  const auto is_pipelined = [](const Stmt& part) {
    return part.as<For>() && part.get<For>().annotations.find(pipeline_key);
  };
  Numbers stages(items.size(), 1);
  std::unordered_set<Var> read_later, read_ahead;
  for (size_t at = items.size(); at-- > 0;) {
    const auto fills_any_of = [&](const Stmt& part, const std::unordered_set<Var>& storages) {
      const std::unordered_set<Var> written = storages_in(part, true);
      return std::any_of(written.begin(), written.end(), [&](const Var& data) { return storages.contains(data); });
    };
    const auto fills_double_buffer = [&](const Stmt& part) {
      return asks_for_double_buffer(part) && fills_any_of(part, read_later);
    };
    if (fills_any_of(items[at], read_ahead) ||
        (any_stmt(items[at], fills_double_buffer) && !any_stmt(items[at], is_pipelined))) {
      stages[at] = 0;
      read_ahead.merge(storages_in(items[at], false));
    }
    read_later.merge(storages_in(items[at], false));
  }
  if (std::count(stages.begin(), stages.end(), 0) == 0) return stmt;
  Numbers orders = counting_up(items.size());
  for (size_t at = 0; at < items.size(); ++at) orders[at] += stages[at] * std::ssize(items);
  For loop = stmt.get<For>();
  loop.annotations.set(async_stages_key, std::vector<Value>{0});
  return with_marks(Stmt(std::move(loop), stmt.span()), {}, stages, orders);
}

bool has_stages(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  return loop && (loop->annotations.find(stage_annotation) || loop->annotations.find(order_annotation));
}

Function mark_loops(const Function& function) {
  return function.with_body(rewrite_stmts(function.body, [](const Stmt& stmt) {
    if (has_stages(stmt)) return mark_annotated_loop(stmt);
    const auto* loop = stmt.as<For>();
    const bool may_double = loop && runs_in_order(*loop) && !loop->annotations.find(pipeline_key) &&
                            !is_integer(loop->extent, 1) && any_stmt(stmt, &asks_for_double_buffer) &&
                            !is_left_early(*loop);
    return may_double ? mark_double_buffers(stmt) : stmt;
  }));
}

}  // namespace

Function mark_pipelines(const Function& function) {
  if (!any_stmt(function.body, [](const Stmt& stmt) { return has_stages(stmt) || asks_for_double_buffer(stmt); })) {
    return function;
  }
  try {
    return mark_loops(function);
  } catch (const Error&) {
    // `x = value` is a store in newer scripts and a binding in older ones, so it may or may not have an entry.
    return mark_loops(bind_scalars(function));
  }
}

}  // namespace stratir::lower
