#include "ir/build.h"
#include "ir/matrix.h"
#include "support/error.h"

namespace stratir::ir {
namespace {

using Group = IntrinsicInfo::Group;

[[noreturn]] void refuse(const IntrinsicInfo& info, std::string_view wanted, const Expr& got, const Span& span) {
  throw Error(span, cat("T.", info.name, " takes ", wanted, ", and got ", got.dtype()));
}

Expr lanewise(const IntrinsicInfo& info, Exprs args, Span span) {
  // Two rounds, so that the earlier operands also get the type of the last.
  for (int round = 0; round < 2; ++round) {
    for (size_t at = 1; at < args.size(); ++at) promote(args[0], args[at], span);
  }
  DType dtype = args[0].dtype();
  if (dtype.is_void() || dtype.is_handle()) refuse(info, "numbers", args[0], span);
  if (info.group == Group::bits && dtype.is_float()) refuse(info, "integers", args[0], span);
  if (info.intrinsic == Intrinsic::bit_not && dtype.is_bool()) return logical_not(args[0], std::move(span));
  if (info.intrinsic == Intrinsic::abs && !dtype.is_float() && !dtype.is_signed()) return args[0];
  if (info.intrinsic == Intrinsic::clz) dtype = dtypes::i32.with_lanes(dtype.lanes);
  if (info.group == Group::float_test) {
    const DType answer = dtypes::boolean.with_lanes(dtype.lanes);
    if (!dtype.is_float()) return constant(answer, info.intrinsic == Intrinsic::isfinite ? 1 : 0, std::move(span));
    dtype = answer;
  }
  if (info.group == Group::float_math && !dtype.is_float()) {
    if (info.intrinsic >= Intrinsic::floor && info.intrinsic <= Intrinsic::nearbyint) return args[0];
    dtype = dtypes::f32.with_lanes(dtype.lanes);
    for (Expr& arg : args) arg = cast(dtype, arg);
  }
  return Expr(Call{dtype, info.intrinsic, std::move(args)}, std::move(span));
}

Expr warp_call(const IntrinsicInfo& info, Exprs args, Span span) {
  if (info.intrinsic == Intrinsic::active_mask) return Expr(Call{dtypes::u32, info.intrinsic, {}}, std::move(span));
  for (const size_t at : {0, 2, 3, 4}) {
    if (!args[at].dtype().is_integer()) refuse(info, "integers for its mask, lane and widths", args[at], span);
  }
  const DType dtype = args[1].dtype();
  return Expr(Call{dtype, info.intrinsic, std::move(args)}, std::move(span));
}

Expr atomic(const IntrinsicInfo& info, Exprs args, Span span) {
  if (const auto* place = args[0].as<Load>()) args[0] = address_of(place->buffer, place->indices, args[0].span());
  if (!args[0].dtype().is_handle()) refuse(info, "a buffer's element or its address first", args[0], span);
  const auto* address = args[0].as<Address>();
  const DType dtype = address ? address->buffer->dtype : args[1].dtype();
  if (dtype.is_vector() || !(dtype.is_integer() || dtype.is_float())) {
    throw Error(span, cat("T.", info.name, " works on scalar integers and floats, and got ", dtype));
  }
  for (size_t at = 1; at < args.size(); ++at) args[at] = cast(dtype, args[at], span);
  return Expr(Call{dtype, info.intrinsic, std::move(args)}, std::move(span));
}

}  // namespace

Expr call(Intrinsic intrinsic, Exprs args, Span span) {
  const IntrinsicInfo& info = info_of(intrinsic);
  if (info.arity >= 0 && args.size() != static_cast<size_t>(info.arity)) {
    throw Error(span, cat("T.", info.name, " takes ", info.arity, info.arity == 1 ? " operand" : " operands",
                          ", and got ", args.size()));
  }
  switch (info.group) {
    case Group::float_math:
    case Group::float_test:
    case Group::number:
    case Group::bits:
      return lanewise(info, std::move(args), std::move(span));
    case Group::hint: {
      if (intrinsic == Intrinsic::likely && args[0].as<IntLiteral>()) return args[0];
      const DType dtype = args.empty() ? dtypes::i32 : args[0].dtype();
      return Expr(Call{dtype, intrinsic, std::move(args)}, std::move(span));
    }
    case Group::warp:
      return warp_call(info, std::move(args), std::move(span));
    case Group::atomic:
      return atomic(info, std::move(args), std::move(span));
    case Group::matrix:
      return matrix_call(intrinsic, std::move(args), std::move(span));
    case Group::special:
      if (intrinsic == Intrinsic::access_ptr)
        return Expr(Call{dtypes::handle, intrinsic, std::move(args)}, std::move(span));
      throw Error(span, cat("T.", info.name, " needs the type of its result"));
  }
  STRATIR_UNREACHABLE();
}

Expr reinterpret(DType dtype, const Expr& value, Span span) {
  if (dtype == value.dtype()) return value;
  if (dtype.bytes() != value.dtype().bytes()) {
    throw Error(span, cat(value.dtype(), " cannot be reinterpreted as ", dtype, ", which has another number of bits"));
  }
  return Expr(Call{dtype, Intrinsic::reinterpret, {value}}, std::move(span));
}

}  // namespace stratir::ir
