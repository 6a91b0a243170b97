#include <utility>

#include "ir/async_copies.h"
#include "ir/visit.h"
#include "sim/compiler.h"

namespace stratir::sim {
namespace {

using ir::BinaryOp;
using ir::Intrinsic;

/// Calls are written out. Both limits lie above what lowering takes.
constexpr int max_call_depth = 128;
constexpr int max_calls = 1 << 18;

/// Takes the marks of a type or of a fast version off a name of C's or CUDA's: "__expf", "hexp", "sqrtf".
const MathFunction* find_external_math(std::string_view name) {
  if (name.starts_with("__")) name.remove_prefix(2);
  if (const MathFunction* function = find_math(name)) return function;
  if (name.ends_with('f')) return find_math(name.substr(0, name.size() - 1));
  return name.starts_with('h') ? find_math(name.substr(1)) : nullptr;
}

struct ExternalIntrinsic {
  std::string_view name;
  Intrinsic intrinsic;
};

// clang-format off
constexpr ExternalIntrinsic external_intrinsics[] = {
    {"atomicAdd", Intrinsic::atomic_add}, {"atomicMin", Intrinsic::atomic_min}, {"atomicMax", Intrinsic::atomic_max},
    {"atomicExch", Intrinsic::atomic_exchange}, {"atomicCAS", Intrinsic::atomic_compare_exchange},
    {"abs", Intrinsic::abs}, {"labs", Intrinsic::abs}, {"llabs", Intrinsic::abs},
    {"__popc", Intrinsic::popcount}, {"__popcll", Intrinsic::popcount},
    {"__clz", Intrinsic::clz}, {"__clzll", Intrinsic::clz},
    {"nextafter", Intrinsic::nextafter}, {"nextafterf", Intrinsic::nextafter},
};
// clang-format on

}  // namespace

Reg Compiler::math(const MathFunction& function, const ir::Call& call, int lane) {
  Reg in[3];
  for (size_t i = 0; i < function.arity; ++i) {
    in[i] = as_.convert(call.args[i].dtype().scalar(), dtypes::f64, scalar(call.args[i], lane));
  }
  const Reg result = function.arity == 1   ? as_.compute(function.operation, dtypes::f64, {in[0]})
                     : function.arity == 2 ? as_.compute(function.operation, dtypes::f64, {in[0], in[1]})
                                           : as_.compute(function.operation, dtypes::f64, {in[0], in[1], in[2]});
  return as_.convert(function.name.starts_with("is") ? dtypes::boolean : dtypes::f64, call.dtype.scalar(), result);
}

Reg Compiler::reinterpret(const ir::Expr& value, DType to, int lane) {
  const int from_bits = value.dtype().bits;
  Reg bits;
  if (from_bits >= to.bits) {
    const int first = lane * to.bits;
    bits = as_.binary(BinaryOp::shift_right, dtypes::u64, scalar(value, first / from_bits),
                      as_.constant(first % from_bits));
  } else {
    const int parts = to.bits / from_bits;
    for (int i = 0; i < parts; ++i) {
      const Reg part =
          as_.compute(operations::wrap, dtypes::u64.with_bits(from_bits), {scalar(value, lane * parts + i)});
      bits = as_.add(bits, as_.binary(BinaryOp::shift_left, dtypes::u64, part, as_.constant(int64_t{i} * from_bits)));
    }
  }
  return as_.compute(operations::wrap, to, {bits});
}

Reg Compiler::shuffle(const ir::Expr& expr, int lane) {
  const auto& call = expr.get<ir::Call>();
  if (!context_.in_kernel) throw Error(expr.span(), "a warp operation stands outside all thread loops");
  Instruction instruction{.op = Op::active_mask, .site = as_.site({expr.span()})};
  if (call.intrinsic != Intrinsic::active_mask) {
    instruction.op = Op::shuffle;
    instruction.number = static_cast<int32_t>(call.intrinsic);
    instruction.a = scalar(call.args[1], lane);
    instruction.extra = {scalar(call.args[0]), scalar(call.args[2]), scalar(call.args[3])};
  }
  Reg out = as_.make(true, instruction.a.axes | bit_of(ir::ThreadAxis::thread_x));
  out.is_data = true;
  instruction.out = out;
  as_.emit(std::move(instruction));
  return out;
}

Reg Compiler::external(const ir::Expr& expr, int lane) {
  const auto& given = expr.get<ir::Call>();
  if (const MathFunction* function = find_external_math(given.name); function && function->arity == given.args.size()) {
    return given.dtype.is_void() ? Reg{} : math(*function, given, lane);
  }
  for (const auto& [name, intrinsic] : external_intrinsics) {
    if (name != given.name || std::cmp_not_equal(info_of(intrinsic).arity, given.args.size())) continue;
    if (info_of(intrinsic).group == ir::IntrinsicInfo::Group::atomic) return atomic(expr, intrinsic, lane);
    const DType dtype = given.args[0].dtype();
    const Reg result = call(ir::Expr(ir::Call{dtype, intrinsic, given.args}, expr.span()), lane);
    return given.dtype.is_void() ? Reg{} : as_.convert(dtype.scalar(), given.dtype.scalar(), result, expr.span());
  }
  throw Error(expr.span(), cat("the simulator does not know the external function '", given.name, "' of ",
                               given.args.size(), given.args.size() == 1 ? " argument" : " arguments"))
      .help("it knows C's math functions and CUDA's atomics; run this program on its device");
}

void Compiler::function_body(Frame& frame) {
  const DType type = frame.function->return_type;
  for (int lane = 0; !type.is_void() && lane < type.lanes; ++lane) {
    frame.result.push_back(as_.make(context_.in_kernel, context_.under));
    frame.result.back().is_data = true;
    as_.emit({.op = Op::assign, .out = frame.result.back()});
  }
  const ir::Function& expanded = expanded_.emplace_back(expand_async_copies(*frame.function));
  labelled(frame.on_return, [&] { scoped(expanded.body); });
}

Compiler::Regs Compiler::inline_call(const ir::Expr& expr) {
  const auto& call = expr.get<ir::Call>();
  const ir::Function* callee = module_ ? module_->find(call.name) : nullptr;
  if (!callee) throw Error(expr.span(), cat("there is no function '", call.name, "' to call"));
  int depth = 0;
  for (const Frame* frame = frame_; frame; frame = frame->caller) {
    if (frame->function == callee)
      throw Error(expr.span(), cat("'", call.name, "' calls itself, which is not supported"));
    if (++depth > max_call_depth) throw Error(expr.span(), cat("calls are nested more than ", max_call_depth, " deep"));
  }
  if (++calls_ > max_calls) {
    throw Error(expr.span(), cat("with its calls written out, this function has more than ", max_calls, " calls"));
  }
  if (call.args.size() != callee->params.size()) {
    throw Error(expr.span(),
                cat("'", call.name, "' takes ", callee->params.size(), " arguments, and is given ", call.args.size()));
  }
  const bool was_index = std::exchange(context_.is_index, false);
  Frame frame{.function = callee, .caller = frame_};
  for (size_t i = 0; i < call.args.size(); ++i) bind(callee->params[i].var, call.args[i], frame);
  frame_ = &frame;
  tick();
  function_body(frame);
  frame_ = frame.caller;
  context_.is_index = was_index;
  return frame.result;
}

Reg Compiler::call(const ir::Expr& expr, int lane) {
  const auto& call = expr.get<ir::Call>();
  const DType dtype = call.dtype.scalar();
  const auto operand = [&](int i) { return scalar(call.args[i], lane); };
  switch (call.intrinsic) {
    case Intrinsic::round:
      return math(*find_math("nearbyint"), call, lane);
    case Intrinsic::nextafter:
      return as_.compute(operations::next_after, dtype, {operand(0), operand(1)});
    case Intrinsic::abs:
      if (dtype.is_float()) return math(*find_math("fabs"), call, lane);
      if (!dtype.is_signed()) return operand(0);
      return as_.binary(BinaryOp::max, dtype, operand(0), as_.binary(BinaryOp::sub, dtype, {}, operand(0)));
    case Intrinsic::bit_not:
      return as_.binary(BinaryOp::bit_xor, dtype, operand(0), as_.convert(dtypes::i64, dtype, as_.constant(-1)));
    case Intrinsic::clz:
      return as_.compute(operations::leading_zeros, call.args[0].dtype(), {operand(0)});
    case Intrinsic::popcount:
      return as_.compute(operations::count_ones, call.args[0].dtype(), {operand(0)});
    case Intrinsic::reinterpret:
      return reinterpret(call.args[0], dtype, lane);
    case Intrinsic::likely:
    case Intrinsic::thread_invariant:
    case Intrinsic::async_copy:
      return operand(0);
    case Intrinsic::commit_group:
      as_.emit({.op = Op::commit});
      return {};
    case Intrinsic::wait_group:
      as_.emit({.op = Op::wait, .a = operand(0)});
      return {};
    case Intrinsic::assume:
    case Intrinsic::undef:
      return {};
    case Intrinsic::call_extern:
    case Intrinsic::call_pure_extern:
      return external(expr, lane);
    case Intrinsic::call_function:
    case Intrinsic::launch: {
      const Regs result = inline_call(expr);
      // The other lanes of the result must not call again.
      for (int other = 0; std::cmp_less(other, result.size()); ++other) {
        frame_->known_order.emplace_back(expr.node(), other * 2);
        frame_->known[frame_->known_order.back()] = result[other];
      }
      return result.empty() ? Reg{} : result[lane];
    }
    default:
      break;
  }
  const ir::IntrinsicInfo& info = info_of(call.intrinsic);
  if (info.group == ir::IntrinsicInfo::Group::matrix) return matrix(expr, lane);
  if (info.group == ir::IntrinsicInfo::Group::warp) return shuffle(expr, lane);
  if (info.group == ir::IntrinsicInfo::Group::atomic) return atomic(expr, call.intrinsic, lane);
  if (const MathFunction* function = find_math(info.name)) return math(*function, call, lane);
  throw Error(expr.span(), cat("the simulator cannot run '", call.name.empty() ? info.name : call.name, "'"));
}

void Compiler::compile_entry(const ir::Function& function) {
  Frame frame{.function = &function};
  frame_ = &frame;
  const auto add_input = [&](const ir::Var& var) {
    const Reg reg = as_.make(false);
    if (var.dtype().is_handle()) {
      const auto place = static_cast<int>(program_.inputs.size());
      frame.bindings[var].pointer = {add_storage({.name = var->name, .parameter = place, .bytes = as_.constant(-1)})};
    } else {
      frame.bindings[var].lanes.assign(var.dtype().lanes, reg);
    }
    program_.inputs.push_back({reg, var.dtype().scalar()});
  };
  for (const ir::Param& param : function.params) add_input(param.var);
  for (const ir::Var& size : ir::symbolic_sizes(function)) add_input(size);
  program_.prologue = as_.capture([&] {
    for (const ir::Param& param : function.params) {
      if (!param.buffer) continue;
      const Layout& layout = frame.layouts[param.buffer] = lay_out(param.buffer);
      program_.storages[layout.start.storage].name = param.buffer->name;
      program_.storages[layout.start.storage].bytes = bytes_of(layout, param.buffer->dtype);
    }
  });
  function_body(frame);
  settle_storages();
  program_.name = function.name;
  program_.result_type = function.return_type.scalar();
  if (!frame.result.empty()) program_.result = frame.result[0];
  frame_ = nullptr;
}

Bytecode compile(const ir::Function& function, const ir::Module* module, bool with_probes) {
  Bytecode program;
  program.has_probes = with_probes;
  program.sites.push_back({function.span});
  Compiler(program, module).compile_entry(function);
  return program;
}

}  // namespace stratir::sim
