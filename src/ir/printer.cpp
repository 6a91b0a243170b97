#include "ir/printer.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/expr_printer.h"
#include "ir/script_format.h"
#include "ir/visit.h"
#include "support/error.h"

namespace stratir::ir {
namespace {

constexpr std::string_view loop_names[] = {"T.serial", "T.parallel", "T.vectorized", "T.unroll", "T.thread_binding"};
constexpr std::string_view axis_names[] = {"spatial", "reduce", "scan", "opaque"};

bool is_block(const Stmt& stmt) { return stmt.as<Block>() != nullptr; }

bool is_plain(const For& loop) {
  return loop.loop_kind == LoopKind::serial && is_integer(loop.min, 0) && loop.annotations.empty();
}

/// Whether the parser would put this very block around its contents.
bool is_implicit_root(const Block& block) {
  if (block.name != "root" || !block.axes.empty() || block.predicate || block.init || !block.reads.empty() ||
      !block.writes.empty() || !block.matches.empty() || !block.annotations.empty()) {
    return false;
  }
  if (!block.buffers.empty()) return true;
  const auto* only = block.body.as<Block>();
  return only ? !only->axes.empty() : any_stmt(block.body, &is_block);
}

Exprs sizes_of(const Buffer& buffer) {
  Exprs sizes = buffer->shape;
  sizes.insert(sizes.end(), buffer->strides.begin(), buffer->strides.end());
  sizes.push_back(buffer->elem_offset);
  return sizes;
}

bool has_constant_sizes(const Buffer& buffer) {
  const Exprs sizes = sizes_of(buffer);
  return std::all_of(sizes.begin(), sizes.end(), [](const Expr& size) { return size.as<IntLiteral>(); });
}

std::string type_of(const Var& var) {
  if (!var.dtype().is_handle() || (var->pointee.is_void() && var->scope == Scope::global))
    return cat("T.", var.dtype());
  return cat("T.handle(", quote(var->pointee.name()), ", ", quote(name_of(var->scope)), ")");
}

std::string annotations_argument(const Dict& annotations) {
  return annotations.empty() ? "" : cat(", annotations=", Value(annotations));
}

/// The sizes that several matches give a value, and that must therefore be declared outside all of them.
std::vector<Var> shared_match_sizes(const Stmt& body) {
  std::unordered_map<Var, int> matches;
  std::unordered_set<Var> defined;
  std::vector<Var> shared;
  for_each_stmt(body, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) defined.insert(let->var);
    if (const auto* loop = stmt.as<For>()) defined.insert(loop->var);
    const auto* block = stmt.as<Block>();
    if (!block) return;
    for (const BlockAxis& axis : block->axes) defined.insert(axis.var);
    for (const Match& match : block->matches) {
      for (const Expr& size : sizes_of(match.buffer)) {
        const Var var = size.as_var();
        if (var && !defined.contains(var) && ++matches[var] == 2) shared.push_back(var);
      }
    }
  });
  return shared;
}

class Printer {
 public:
  /// The text without its last line break.
  std::string finish() && {
    if (!text_.empty()) text_.pop_back();
    return std::move(text_);
  }

  void print_imports(bool for_module) {
    if (for_module) line("# from tvm.script import ir as I");
    line("# from tvm.script import tirx as T");
    text_ += '\n';
  }

  void print_module(const Module& module) {
    line("@I.ir_module");
    line("class Module:");
    ++depth_;
    if (!module.attrs.empty()) line("I.module_attrs(", Value(module.attrs), ")");
    if (module.attrs.empty() && module.functions.empty()) line("pass");
    for (const Module::Entry& entry : module.functions) {
      if (&entry != &module.functions.front()) text_ += '\n';
      print_function(entry.function, entry.key);
    }
    --depth_;
  }

  void print_function(const Function& function, std::string_view key) {
    exprs_ = {};
    launches_threads_ = function.level >= Level::kernels;
    const std::string name = ScriptNames().fresh(key);
    const std::vector<Var> sizes = symbolic_sizes(function);
    std::vector<std::string> matches;
    const std::string params = print_params(function, sizes, matches);
    line("@T.prim_func(", function.is_private ? "private=True, " : "", "s_tir=True)");
    const size_t options_end = text_.size() - std::string_view(")\n").size();
    line("def ", name, "(", params, ")", function.return_type.is_void() ? "" : cat(" -> T.", function.return_type),
         ":");
    ++depth_;
    print_function_attrs(function, name);
    for (const Var& size : sizes) line(names().of(size), " = T.", size.dtype(), "()");
    for (const std::string& match : matches) line(match);
    for (const Var& size : shared_match_sizes(function.body)) {
      if (!names().knows(size)) line(names().define(size), " = T.", size.dtype(), "()");
    }
    const size_t body_start = text_.size();
    if (const auto* root = function.body.as<Block>(); root && is_implicit_root(*root)) {
      line("# with T.sblock(\"root\"):");
      print_block_buffers(*root);
      print_items(root->body);
    } else {
      print_items(function.body);
    }
    if (!names().free_variables.empty() || !names().free_buffers.empty()) {
      text_.insert(body_start, free_declarations());
      text_.insert(options_end, ", check_well_formed=False");
    }
    --depth_;
  }

  void print_items(const Stmt& body) {
    const auto items = items_of(body);
    if (items.empty()) line("T.evaluate(0)");
    for (const Stmt& item : items) print_stmt(item, &item == &items.back());
  }

 private:
  template <class... Parts>
  void line(const Parts&... parts) {
    text_.append(4 * depth_, ' ');
    append(text_, parts..., '\n');
  }
  ScriptNames& names() { return exprs_.names; }
  std::string print(const Expr& expr) { return exprs_.print(expr); }

  void print_body(const Stmt& body) {
    const ScriptNames::Scope scope(names());
    ++depth_;
    print_items(body);
    --depth_;
  }

  /// The lines that declare what a function uses and does not define.
  std::string free_declarations() {
    const std::string indent(4 * depth_, ' ');
    std::string buffers;
    for (size_t at = 0; at < names().free_buffers.size(); ++at) {
      const Buffer buffer = names().free_buffers[at];
      const std::string name = names().of(buffer);
      append(buffers, indent, name, " = T.Buffer(",
             buffer_arguments(buffer, names().of(buffer->data) != name + ".data"), ")\n");
    }
    std::string variables;
    for (const Var& var : std::vector(names().free_variables)) {
      const std::string type = type_of(var);
      append(variables, indent, names().of(var), " = ", type, type.ends_with(')') ? "\n" : "()\n");
    }
    return variables + buffers;
  }

  /// A tensor whose sizes need names is a handle, and is matched in the body.
  std::string print_params(const Function& function, const std::vector<Var>& sizes, std::vector<std::string>& matches) {
    for (const Param& param : function.params) {
      param.buffer ? names().declare(param.buffer, true) : names().define(param.var);
    }
    for (const Var& size : sizes) names().define(size);
    std::vector<std::string> params;
    for (const Param& param : function.params) {
      if (!param.buffer) {
        params.push_back(cat(names().of(param.var), ": ", type_of(param.var)));
        continue;
      }
      const std::string name = names().of(param.buffer);
      if (has_constant_sizes(param.buffer)) {
        params.push_back(cat(name, ": T.Buffer(", buffer_arguments(param.buffer), ")"));
        continue;
      }
      const std::string handle = names().fresh(name + "_handle");
      params.push_back(handle + ": T.handle");
      matches.push_back(cat(name, " = T.match_buffer(", handle, ", ", buffer_arguments(param.buffer), ")"));
    }
    return join(params);
  }

  void print_function_attrs(const Function& function, const std::string& printed_name) {
    Dict attrs = function.attrs;
    if (function.name != printed_name && !function.is_private) attrs.set("global_symbol", function.name);
    if (function.level != Level::blocks) attrs.set("stratir.level", std::string(name_of(function.level)));
    if (function.level != Level::blocks) attrs.set("stratir.format", script_format);
    if (function.explicit_barriers) attrs.set("stratir.explicit_barriers", true);
    std::vector<std::string> entries;
    for (const Dict::Entry& entry : attrs) {
      entries.push_back(entry.key == "target" ? cat("\"target\": T.target(", entry.value, ")")
                                              : cat(quote(entry.key), ": ", entry.value));
    }
    if (!entries.empty()) line("T.func_attr({", join(entries), "})");
  }

  std::string buffer_arguments(const Buffer& buffer, bool with_data = false) {
    std::string text = cat(exprs_.tuple(buffer->shape), ", ", quote(buffer->dtype.name()));
    if (with_data) append(text, ", data=", names().of(buffer->data));
    if (!buffer->strides.empty()) append(text, ", strides=", exprs_.tuple(buffer->strides));
    // An offset factor alone would make the offset a new variable.
    if (!is_integer(buffer->elem_offset, 0) || buffer->offset_factor != 0) {
      append(text, ", elem_offset=", print(buffer->elem_offset));
    }
    if (buffer->scope != Scope::global) append(text, ", scope=", quote(name_of(buffer->scope)));
    if (buffer->alignment != 0) append(text, ", align=", buffer->alignment);
    if (buffer->offset_factor != 0) append(text, ", offset_factor=", buffer->offset_factor);
    return text;
  }

  /// `is_last` lets a thread loop take the rest of its scope.
  void print_stmt(const Stmt& stmt, bool is_last) {
    switch (stmt.kind()) {
      case StmtKind::sequence:
        return print_items(stmt);
      case StmtKind::store:
        return print_store(stmt.get<Store>());
      case StmtKind::let: {
        const auto& let = stmt.get<Let>();
        const std::string value = print(let.value);
        return line(names().define(let.var), ": T.let[", type_of(let.var), "] = ", value);
      }
      case StmtKind::allocate: {
        const auto& allocate = stmt.get<Allocate>();
        const std::string arguments = buffer_arguments(allocate.buffer) + annotations_argument(allocate.annotations);
        return line(names().declare(allocate.buffer, true), " = T.alloc_buffer(", arguments, ")");
      }
      case StmtKind::view: {
        const Buffer& buffer = stmt.get<View>().buffer;
        const std::string arguments = buffer_arguments(buffer, true);
        return line(names().declare(buffer, false), " = T.decl_buffer(", arguments, ")");
      }
      case StmtKind::branch:
        return print_branch(stmt.get<If>(), "if ");
      case StmtKind::loop:
        return print_loop(stmt.get<For>(), is_last);
      case StmtKind::while_loop:
        line("while ", print(stmt.get<While>().condition), ":");
        return print_body(stmt.get<While>().body);
      case StmtKind::jump:
        return line(stmt.get<Jump>().leaves_loop ? "break" : "continue");
      case StmtKind::return_value:
        return stmt.get<Return>().value ? line("return ", print(stmt.get<Return>().value)) : line("return");
      case StmtKind::evaluate: {
        const Expr& value = stmt.get<Evaluate>().value;
        return value.as<Call>() ? line(print(value)) : line("T.evaluate(", print(value), ")");
      }
      case StmtKind::assertion:
        return line("assert ", print(stmt.get<Assert>().condition), ", ", quote(stmt.get<Assert>().message));
      case StmtKind::attribute:
        return print_attribute(stmt.get<Attribute>());
      case StmtKind::block:
        return print_block(stmt.get<Block>());
      case StmtKind::barrier:
        return print_barrier(stmt.get<Barrier>());
      case StmtKind::allreduce:
        return print_allreduce(stmt.get<Allreduce>());
    }
  }

  void print_store(const Store& store) {
    if (store.predicate) {
      return line(names().of(store.buffer), ".vstore([", exprs_.print(store.indices), "], ", print(store.value),
                  ", predicate=", print(store.predicate), ")");
    }
    const std::string place = exprs_.element(store.buffer, store.indices);
    line(place, " = ", print(store.value));
  }

  void print_branch(const If& branch, std::string_view keyword) {
    line(keyword, print(branch.condition), ":");
    print_body(branch.then_body);
    if (const auto* next = branch.else_body.as<If>()) return print_branch(*next, "elif ");
    if (!branch.else_body) return;
    line("else:");
    print_body(branch.else_body);
  }

  std::string define_loop(const For& loop) {
    loop_ranges_[loop.var] = {loop.min, loop.extent};
    return names().define(loop.var);
  }

  void print_loop(const For& loop, bool is_last) {
    const ScriptNames::Scope scope(names());
    if (is_plain(loop)) return print_grid(loop);
    const bool is_thread = loop.loop_kind == LoopKind::thread;
    const bool starts_at_zero = is_integer(loop.min, 0);
    if (is_thread && launches_threads_ && starts_at_zero && loop.annotations.empty()) {
      const std::string launch = cat("T.launch_thread(", quote(name_of(loop.axis)), ", ", print(loop.extent), ")");
      if (is_last) {
        line(define_loop(loop), " = ", launch);
        return print_items(loop.body);
      }
      line("with ", launch, " as ", define_loop(loop), ":");
      return print_body(loop.body);
    }
    std::string arguments = starts_at_zero ? "" : print(loop.min) + ", ";
    arguments += exprs_.stop_of({loop.min, loop.extent});
    if (is_thread) append(arguments, ", thread=", quote(name_of(loop.axis)));
    const bool is_range = loop.loop_kind == LoopKind::serial && loop.annotations.empty();
    line("for ", define_loop(loop), " in ", is_range ? "range" : loop_names[static_cast<size_t>(loop.loop_kind)], "(",
         arguments, annotations_argument(loop.annotations), "):");
    print_body(loop.body);
  }

  void print_grid(const For& outer) {
    std::vector<const For*> loops{&outer};
    const auto joins = [&](const For* next) {
      return next && is_plain(*next) && !next->extent.reads_memory() &&
             std::none_of(loops.begin(), loops.end(), [&](const For* loop) { return uses(next->extent, loop->var); });
    };
    while (joins(loops.back()->body.as<For>())) loops.push_back(loops.back()->body.as<For>());
    std::vector<std::string> extents, vars;
    for (const For* loop : loops) extents.push_back(print(loop->extent));
    for (const For* loop : loops) vars.push_back(define_loop(*loop));
    line("for ", join(vars), loops.size() == 1 ? " in range(" : " in T.grid(", join(extents), "):");
    print_body(loops.back()->body);
  }

  void print_attribute(const Attribute& attribute) {
    const std::string node = attribute.subject  ? print(attribute.subject)
                             : attribute.buffer ? names().of(attribute.buffer)
                                                : cat(attribute.constant);
    line("with T.attr(", node, ", ", quote(attribute.key), ", ", print(attribute.value), "):");
    print_body(attribute.body);
  }

  void print_barrier(const Barrier& barrier) {
    std::string reason = barrier.reason;
    std::replace_if(reason.begin(), reason.end(), [](unsigned char letter) { return letter < ' '; }, ' ');
    line("T.tvm_storage_sync(", quote(name_of(barrier.scope)), ")", reason.empty() ? "" : "  # ", reason);
  }

  std::string reducer_text(const Reducer& reducer) {
    const std::string identity = exprs_.print(reducer.identity);
    const ScriptNames::Scope scope(names());
    std::vector<std::string> params;
    for (const Var& var : reducer.lhs) params.push_back(names().define(var));
    for (const Var& var : reducer.rhs) params.push_back(names().define(var));
    const std::string results = reducer.results.size() == 1 ? print(reducer.results[0]) : exprs_.tuple(reducer.results);
    return cat("T.comm_reducer(lambda ", join(params), ": ", results, ", [", identity, "])");
  }

  void print_allreduce(const Allreduce& reduce) {
    line("with T.attr(", reducer_text(reduce.reducer), ", \"reduce_scope\", 0):");
    std::vector<std::string> arguments{cat("T.uint32(", reduce.values.size(), ")"), exprs_.print(reduce.values),
                                       print(reduce.condition ? reduce.condition : boolean(true))};
    for (const Expr& destination : reduce.destinations) {
      const auto* place = destination.as<Address>();
      arguments.push_back(place ? exprs_.element(place->buffer, place->indices) : print(destination));
    }
    for (const Expr& thread : reduce.threads) arguments.push_back(print(thread));
    line("    T.tvm_thread_allreduce(", join(arguments), ")");
  }

  [[nodiscard]] bool can_remap(const BlockAxis& axis) const {
    const auto loop = loop_ranges_.find(axis.value.as_var());
    return axis.axis_kind <= AxisKind::reduce && axis.var.dtype() == axis.value.dtype() && loop != loop_ranges_.end() &&
           equal(loop->second.min, axis.domain.min) && equal(loop->second.extent, axis.domain.extent);
  }

  void print_axes(const std::vector<BlockAxis>& axes) {
    for (size_t at = 0; at < axes.size();) {
      size_t end = at;
      while (end < axes.size() && can_remap(axes[end])) ++end;
      if (end - at < 2) {
        const BlockAxis& axis = axes[at++];
        const std::string stop = exprs_.stop_of(axis.domain);
        const std::string domain =
            is_integer(axis.domain.min, 0) ? stop : cat("(", print(axis.domain.min), ", ", stop, ")");
        std::string value = print(axis.value);
        const DType extent = axis.domain.extent.dtype();
        if (axis.var.dtype() != (axis.value.dtype().bits > extent.bits ? axis.value.dtype() : extent)) {
          append(value, ", dtype=", quote(axis.var.dtype().name()));
        }
        line(names().define(axis.var), " = T.axis.", axis_names[static_cast<size_t>(axis.axis_kind)], "(", domain, ", ",
             value, ")");
        continue;
      }
      std::string kinds;
      std::vector<std::string> vars, values;
      for (; at < end; ++at) {
        kinds += axes[at].axis_kind == AxisKind::spatial ? 'S' : 'R';
        values.push_back(print(axes[at].value));
        vars.push_back(names().define(axes[at].var));
      }
      line(join(vars), " = T.axis.remap(", quote(kinds), ", [", join(values), "])");
    }
  }

  void print_regions(std::string_view function, const std::vector<Region>& regions) {
    std::vector<std::string> texts;
    for (const Region& region : regions) texts.push_back(exprs_.print(region));
    line(function, "(", join(texts), ")");
  }

  void print_block_buffers(const Block& block) {
    for (const Buffer& buffer : block.buffers) {
      const std::string arguments = buffer_arguments(buffer);
      line(names().declare(buffer, true), " = T.sblock_alloc_buffer(", arguments, ")");
    }
  }

  void print_match(const Match& match) {
    for (const Expr& size : sizes_of(match.buffer)) {
      for (const Var& var : variables_of(size)) {
        if (!names().knows(var)) line(names().define(var), " = T.", var.dtype(), "()");
      }
    }
    const std::string source = exprs_.print(match.source), arguments = buffer_arguments(match.buffer);
    line(names().declare(match.buffer, true), " = T.match_buffer(", source, ", ", arguments, ")");
  }

  void print_block(const Block& block) {
    const ScriptNames::Scope scope(names());
    line("with T.sblock(", quote(block.name), "):");
    ++depth_;
    print_axes(block.axes);
    if (block.predicate) line("T.where(", print(block.predicate), ")");
    print_regions("T.reads", block.reads);
    print_regions("T.writes", block.writes);
    if (!block.annotations.empty()) line("T.sblock_attr(", Value(block.annotations), ")");
    print_block_buffers(block);
    for (const Match& match : block.matches) print_match(match);
    if (block.init) {
      line("with T.init():");
      print_body(block.init);
    }
    print_items(block.body);
    --depth_;
  }

  ExprPrinter exprs_;
  std::unordered_map<Var, Range> loop_ranges_;
  std::string text_;
  size_t depth_ = 0;
  bool launches_threads_ = false;
};

}  // namespace

std::string to_script(const Module& module) {
  Printer printer;
  printer.print_imports(true);
  printer.print_module(module);
  return std::move(printer).finish();
}

std::string to_script(const Function& function) {
  Printer printer;
  printer.print_imports(false);
  printer.print_function(function, function.name);
  return std::move(printer).finish();
}

std::string to_script(const Stmt& stmt) {
  Printer printer;
  printer.print_items(stmt);
  return std::move(printer).finish();
}

std::string to_script(const Expr& expr) { return ExprPrinter().print(expr); }

void append_text(std::string& out, const Expr& expr) { out += to_script(expr); }

}  // namespace stratir::ir
