#include "ir/verify.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/build.h"
#include "ir/kernel.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "support/error.h"

namespace stratir::ir {
namespace {

bool is_index(DType dtype) { return dtype.is_integer() && !dtype.is_vector(); }

class Verifier {
 public:
  Verifier(const Function& function, const Module* module) : function_(function), module_(module), at_(function.span) {}

  void run() {
    for (const Param& param : function_.params) define(param.var);
    for (const Var& size : symbolic_sizes(function_)) define(size);
    for (const Param& param : function_.params) {
      if (!param.buffer) continue;
      if (param.buffer->data != param.var) refuse(cat("'", param.buffer->name, "' does not lie at its parameter"));
      declare(param.buffer, false);
    }
    check_body(function_.body);
  }

 private:
  struct Definition {
    bool is_open = true;
    int hidden_from = -1;  ///< A loop's variable is hidden in blocks with axes that are nested deeper than this.
  };

  /// What encloses the statement in hand.
  struct Place {
    const For* loop = nullptr;  ///< The nearest loop, if that is a `for`.
    bool in_loop = false;
    bool in_kernel = false;
    int axis_blocks = 0;
    const Block* axis_block = nullptr;
  };

  [[nodiscard]] Error error(std::string cause) const { return {at_, std::move(cause)}; }
  [[noreturn]] void refuse(std::string cause) const { throw error(std::move(cause)); }
  void refuse_from(Level level, std::string_view what) const {
    if (function_.level >= level)
      refuse(cat("a function of the level '", name_of(function_.level), "' cannot hold ", what));
  }

  void open(const void* node, const std::string& name, int hidden_from = -1) {
    if (!definitions_.emplace(node, Definition{true, hidden_from}).second) {
      throw error(cat("'", name, "' is defined more than once"))
          .help("give each definition a variable or buffer of its own");
    }
    open_.push_back(node);
  }
  void close_to(size_t mark) {
    for (; open_.size() > mark; open_.pop_back()) definitions_[open_.back()].is_open = false;
  }
  void define(const Var& var) { open(var.node(), var->name); }

  void use(const void* node, const std::string& name) const {
    const auto found = definitions_.find(node);
    if (found == definitions_.end()) {
      throw error(cat("'", name, "' is used, but is not defined before this"))
          .help("a size gets its value from a parameter's shape, or is a parameter itself");
    }
    if (!found->second.is_open) refuse(cat("'", name, "' is used outside the scope that defines it"));
    if (found->second.hidden_from >= 0 && found->second.hidden_from < place_.axis_blocks) {
      throw error(
          cat("block '", place_.axis_block->name, "' has axes, so it cannot use the outer loop variable '", name, "'"))
          .help("bind an axis to it with T.axis, and use the axis");
    }
  }
  void use(const Buffer& buffer) const { use(buffer.node(), buffer->name); }

  void declare(const Buffer& buffer, bool owns_data) {
    const std::string what = cat("a size of '", buffer->name, "'");
    for (const Expr& extent : buffer->shape) {
      check_index(extent, what);
      if (as_integer(extent).value_or(0) < 0) refuse(cat("'", buffer->name, "' has the negative extent ", extent));
    }
    for (const Expr& stride : buffer->strides) check_index(stride, what);
    check_index(buffer->elem_offset, what);
    if (!buffer->strides.empty() && buffer->strides.size() != buffer->shape.size()) {
      refuse(cat("'", buffer->name, "' has ", buffer->shape.size(), " dimensions, but ", buffer->strides.size(),
                 " strides"));
    }
    if (buffer->dtype.is_void()) refuse(cat("'", buffer->name, "' has no element type"));
    if (!buffer->data.dtype().is_handle()) refuse(cat("the data of '", buffer->name, "' is not a pointer"));
    owns_data ? define(buffer->data) : use(buffer->data.node(), buffer->data->name);
    open(buffer.node(), buffer->name);
  }

  void check_index(const Expr& index, std::string_view what) {
    check(index);
    if (!is_index(index.dtype())) refuse(cat(what, " must be an integer, and ", index, " is ", index.dtype()));
  }
  void check_condition(const Expr& condition, int lanes = 1) {
    check(condition);
    if (condition.dtype() != dtypes::boolean.with_lanes(lanes)) {
      refuse(cat("this condition must be ", dtypes::boolean.with_lanes(lanes), ", and is ", condition.dtype()));
    }
  }
  void check_same(DType a, DType b, std::string_view what) const {
    if (a != b) refuse(cat(what, " must have one type, and have ", a, " and ", b));
  }

  /// Gives the type of the value at that place.
  DType check_access(const Buffer& buffer, const Exprs& indices, const Expr& predicate) {
    use(buffer);
    for (const Expr& index : indices) check(index);
    const DType dtype = load(buffer, indices, at_).dtype();
    if (predicate) check_condition(predicate, predicate.dtype().is_vector() ? dtype.lanes : 1);
    if (indices.size() > 1) refuse_from(Level::kernels, cat("an access to '", buffer->name, "' that is not flat"));
    return dtype;
  }

  void check(const Expr& expr) {
    if (!expr) refuse("an expression is missing");
    if (const Var var = expr.as_var()) return use(var.node(), var->name);
    if (const auto* load = expr.as<Load>()) return void(check_access(load->buffer, load->indices, load->predicate));
    if (const auto* address = expr.as<Address>()) return void(check_access(address->buffer, address->indices, {}));
    for_each_child(expr, [&](const Expr& child) { check(child); });
    if (const auto* binary = expr.as<Binary>()) {
      check_same(binary->a.dtype(), binary->b.dtype(), "the operands of an operator");
      if (is_logical(binary->op) && !binary->a.dtype().is_bool()) refuse("'and' and 'or' take bools");
    } else if (const auto* select = expr.as<Select>()) {
      check_same(select->if_true.dtype(), select->if_false.dtype(), "both sides of a choice");
      const DType condition = select->condition.dtype();
      if (!condition.is_bool() || (condition.is_vector() && condition.lanes != expr.dtype().lanes)) {
        refuse(cat("a value of ", expr.dtype(), " cannot be chosen by a condition of ", condition));
      }
    } else if (const auto* cast = expr.as<Cast>()) {
      if (cast->dtype.lanes != cast->value.dtype().lanes) refuse("a cast cannot change the number of lanes");
    } else if (const auto* negation = expr.as<Not>()) {
      if (!negation->value.dtype().is_bool()) refuse("'not' takes a bool");
    } else if (const auto* ramp = expr.as<Ramp>()) {
      check_same(ramp->base.dtype(), ramp->stride.dtype(), "the base and the stride of a ramp");
    } else if (const auto* shuffle = expr.as<Shuffle>()) {
      check_shuffle(*shuffle);
    } else if (const auto* call = expr.as<Call>()) {
      check_call(*call);
    }
  }

  void check_shuffle(const Shuffle& shuffle) const {
    int lanes = 0;
    for (const Expr& part : shuffle.vectors) {
      check_same(part.dtype().scalar(), shuffle.vectors[0].dtype().scalar(), "the vectors of a shuffle");
      lanes += part.dtype().lanes;
    }
    for (const int index : shuffle.indices) {
      if (index < 0 || index >= lanes) refuse(cat("a shuffle picks lane ", index, " of only ", lanes));
    }
  }

  void check_call(const Call& call) const {
    const IntrinsicInfo& info = info_of(call.intrinsic);
    if (info.arity >= 0 && call.args.size() != static_cast<size_t>(info.arity)) {
      refuse(cat("T.", info.name, " takes ", info.arity, " operands, and got ", call.args.size()));
    }
    if (call.intrinsic != Intrinsic::call_function || !module_) return;
    const Function* callee = module_->find(call.name);
    if (!callee) refuse(cat("the module has no function '", call.name, "'"));
    if (callee->params.size() != call.args.size()) {
      refuse(cat("'", call.name, "' takes ", callee->params.size(), " arguments, and is given ", call.args.size()));
    }
    for (size_t at = 0; at < call.args.size(); ++at) {
      const Var& param = callee->params[at].var;
      if (param.dtype().is_handle() != call.args[at].dtype().is_handle()) {
        refuse(cat("parameter '", param->name, "' of '", call.name, "' is ", param.dtype(), ", and is given ",
                   call.args[at].dtype()));
      }
    }
  }

  void check_body(const Stmt& body) {
    const size_t mark = open_.size();
    for (const Stmt& item : items_of(body)) {
      const Span outer = std::exchange(at_, item.span() ? item.span() : at_);
      const Place place = place_;
      check(item);
      place_ = place;
      at_ = outer;
    }
    close_to(mark);
  }

  void check(const Stmt& stmt) {
    switch (stmt.kind()) {
      case StmtKind::sequence:
        return check_body(stmt);
      case StmtKind::store: {
        const auto& store = stmt.get<Store>();
        check(store.value);
        const DType dtype = check_access(store.buffer, store.indices, store.predicate);
        if (dtype == store.value.dtype()) return;
        refuse(
            cat("this store to '", store.buffer->name, "' takes ", dtype, ", and the value is ", store.value.dtype()));
      }
      case StmtKind::let:
        check(stmt.get<Let>().value);
        check_same(stmt.get<Let>().var.dtype(), stmt.get<Let>().value.dtype(), "a name and its value");
        return define(stmt.get<Let>().var);
      case StmtKind::allocate: {
        const Buffer& buffer = stmt.get<Allocate>().buffer;
        if (buffer->scope == Scope::warp) refuse_from(Level::kernels, cat("the warp buffer '", buffer->name, "'"));
        return declare(buffer, true);
      }
      case StmtKind::view:
        return declare(stmt.get<View>().buffer, false);
      case StmtKind::branch:
        check_condition(stmt.get<If>().condition);
        check_body(stmt.get<If>().then_body);
        return check_body(stmt.get<If>().else_body);
      case StmtKind::loop:
        return check_loop(stmt);
      case StmtKind::while_loop:
        check_condition(stmt.get<While>().condition);
        place_.loop = nullptr;
        place_.in_loop = true;
        return check_body(stmt.get<While>().body);
      case StmtKind::jump:
        return check_jump(stmt.get<Jump>());
      case StmtKind::return_value:
        if (stmt.get<Return>().value) check(stmt.get<Return>().value);
        return;
      case StmtKind::evaluate:
        return check(stmt.get<Evaluate>().value);
      case StmtKind::assertion:
        return check_condition(stmt.get<Assert>().condition);
      case StmtKind::attribute:
        // The node of an attribute is a label, which need not be defined.
        if (stmt.get<Attribute>().value) check(stmt.get<Attribute>().value);
        return check_body(stmt.get<Attribute>().body);
      case StmtKind::block:
        return check_block(stmt.get<Block>());
      case StmtKind::barrier:
        return;
      case StmtKind::allreduce:
        return check_allreduce(stmt.get<Allreduce>());
    }
  }

  void check_jump(const Jump& jump) const {
    const char* word = jump.leaves_loop ? "'break'" : "'continue'";
    if (!place_.in_loop) refuse(cat(word, " stands outside any loop"));
    const LoopKind kind = place_.loop ? place_.loop->loop_kind : LoopKind::serial;
    if (jump.leaves_loop && kind != LoopKind::serial && kind != LoopKind::unrolled) {
      refuse(
          cat(word, " cannot leave the loop over '", place_.loop->var->name, "', whose iterations run side by side"));
    }
  }

  void check_loop(const Stmt& stmt) {
    const auto& loop = stmt.get<For>();
    for (const Expr& bound : {loop.min, loop.extent}) {
      check_index(bound, "the bound of a loop");
      check_same(loop.var.dtype(), bound.dtype(), "a loop's variable and its bounds");
    }
    if (loop.loop_kind == LoopKind::thread && !std::exchange(place_.in_kernel, true)) check_kernel(stmt);
    const size_t mark = open_.size();
    // A thread's variable stays visible, since reductions across threads name it.
    open(loop.var.node(), loop.var->name, loop.loop_kind == LoopKind::thread ? -1 : place_.axis_blocks);
    place_.loop = &loop;
    place_.in_loop = true;
    check_body(loop.body);
    close_to(mark);
  }

  void check_kernel(const Stmt& stmt) const {
    if (function_.level < Level::kernels) return;
    const Kernel kernel = as_kernel(stmt);
    if (any_stmt(kernel.body, &is_thread_loop)) refuse_from(Level::kernels, "thread loops that are not a perfect nest");
    for (const Kernel::Axis& axis : kernel.axes) {
      if (is_virtual_axis(axis.axis)) refuse_from(Level::kernels, "virtual threads");
      if (kernel.find(axis.axis) != &axis) refuse_from(Level::kernels, cat("two loops over ", name_of(axis.axis)));
    }
  }

  void check_region(const Region& region) {
    use(region.buffer);
    if (region.ranges.size() != region.buffer->shape.size()) {
      refuse(cat("'", region.buffer->name, "' has ", region.buffer->shape.size(), " dimensions, and this region has ",
                 region.ranges.size()));
    }
  }

  void check_match(const Match& match) {
    const Buffer &view = match.buffer, &source = match.source.buffer;
    check_region(match.source);
    for (const Range& range : match.source.ranges) {
      check_index(range.min, "the start of a region");
      check_index(range.extent, "the extent of a region");
    }
    if (view->shape.size() > source->shape.size()) {
      refuse(cat("'", view->name, "' has more dimensions than the region of '", source->name, "' that it matches"));
    }
    for (const Exprs& sizes : {view->shape, view->strides, Exprs{view->elem_offset}}) {
      for (const Expr& size : sizes) {
        const Var var = size.as_var();
        if (!var) continue;
        // Sibling blocks may each give one declared size its value.
        if (const auto known = definitions_.find(var.node()); known != definitions_.end()) {
          if (known->second.is_open) continue;
          definitions_.erase(known);
        }
        define(var);
      }
    }
    declare(view, true);
  }

  void check_block(const Block& block) {
    refuse_from(Level::loops, cat("the block '", block.name, "'"));
    const size_t mark = open_.size();
    if (block.predicate) check_condition(block.predicate);
    for (const BlockAxis& axis : block.axes) {
      check_index(axis.value, cat("the binding of axis '", axis.var->name, "'"));
      check_index(axis.domain.min, "the start of an axis");
      check_index(axis.domain.extent, "the extent of an axis");
      define(axis.var);
    }
    if (!block.axes.empty()) {
      ++place_.axis_blocks;
      place_.axis_block = &block;
    }
    for (const Buffer& buffer : block.buffers) declare(buffer, true);
    for (const Match& match : block.matches) check_match(match);
    for (const Region& region : block.reads) check_region(region);
    for (const Region& region : block.writes) check_region(region);
    check_body(block.init);
    check_body(block.body);
    close_to(mark);
  }

  void check_allreduce(const Allreduce& reduce) {
    refuse_from(Level::kernels, "a reduction across threads");
    const Reducer& reducer = reduce.reducer;
    const size_t count = reduce.values.size();
    for (const size_t size : {reducer.lhs.size(), reducer.rhs.size(), reducer.results.size(), reducer.identity.size(),
                              reduce.destinations.size()}) {
      if (size != count) refuse(cat("this reduction has ", count, " values, but its combiner or results have ", size));
    }
    if (reduce.condition) check_condition(reduce.condition);
    for (const Exprs& part : {reduce.values, reducer.identity, reduce.destinations, reduce.threads}) {
      for (const Expr& expr : part) check(expr);
    }
    const size_t mark = open_.size();
    for (size_t at = 0; at < count; ++at) {
      if (!reduce.destinations[at].as<Address>()) refuse("the result of a reduction must go to a buffer's element");
      define(reducer.lhs[at]);
      define(reducer.rhs[at]);
    }
    for (const Expr& result : reducer.results) check(result);
    // One combiner may serve several reductions.
    for (; open_.size() > mark; open_.pop_back()) definitions_.erase(open_.back());
  }

  const Function& function_;
  const Module* module_;
  Span at_;
  Place place_;
  std::unordered_map<const void*, Definition> definitions_;
  std::vector<const void*> open_;
};

}  // namespace

void verify(const Function& function) { Verifier(function, nullptr).run(); }

void verify(const Module& module) {
  for (const Module::Entry& entry : module.functions) Verifier(entry.function, &module).run();
}

}  // namespace stratir::ir
