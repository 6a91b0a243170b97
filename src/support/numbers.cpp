#include "support/numbers.h"

#include <bit>
#include <cfloat>
#include <cmath>

namespace stratir {
namespace {

/// Encodes a 16-bit float in one rounding. Going through float32 would round twice.
uint16_t narrow_bits(double value, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int infinity = (2 * bias + 1) << fraction_bits;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return static_cast<uint16_t>(sign | infinity | 1 << (fraction_bits - 1));
  if (value == 0) return static_cast<uint16_t>(sign);
  const int found = std::ilogb(value);
  if (found > bias) return static_cast<uint16_t>(sign | infinity);
  const int exponent = found < 1 - bias ? 1 - bias : found;
  // The leading one, and a carry out of the rounding, both add themselves to the exponent.
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(std::fabs(value), fraction_bits - exponent)));
  return static_cast<uint16_t>(sign | (((exponent + bias - 1) << fraction_bits) + steps));
}

}  // namespace

int64_t wrap_to(DType dtype, int64_t value) {
  if (dtype.is_bool()) return value != 0 ? 1 : 0;
  const int unused = 64 - dtype.bits;
  const uint64_t raised = static_cast<uint64_t>(value) << unused;
  return dtype.is_signed() ? static_cast<int64_t>(raised) >> unused : static_cast<int64_t>(raised >> unused);
}

int64_t lowest_integer(DType dtype) { return dtype.is_signed() ? INT64_MIN >> (64 - dtype.bits) : 0; }

int64_t highest_integer(DType dtype) {
  if (dtype.is_bool()) return 1;
  if (dtype.bits == 64) return INT64_MAX;
  return (int64_t{1} << (dtype.bits - (dtype.is_signed() ? 1 : 0))) - 1;
}

double round_to(DType dtype, double value) {
  if (dtype.bits == 64) return value;
  if (dtype.bits == 32) return static_cast<float>(value);
  if (dtype.code == DType::Code::bfloat) return bfloat16_value(bfloat16_bits(value));
  return float16_value(float16_bits(value));
}

double highest_float(DType dtype) {
  if (dtype.bits == 64) return DBL_MAX;
  if (dtype.bits == 32) return FLT_MAX;
  return dtype.code == DType::Code::bfloat ? bfloat16_value(0x7f7f) : float16_value(0x7bff);
}

uint16_t float16_bits(double value) { return narrow_bits(value, 10); }
uint16_t bfloat16_bits(double value) { return narrow_bits(value, 7); }

float float16_value(uint16_t bits) {
  const uint32_t sign = static_cast<uint32_t>(bits & 0x8000) << 16;
  const uint32_t rest = static_cast<uint32_t>(bits & 0x7fff) << 13;
  if ((bits & 0x7c00) == 0x7c00) return std::bit_cast<float>(sign | rest | 0x7f800000);
  // The product moves the exponent to float32's bias, for subnormals too.
  return std::bit_cast<float>(sign | rest) * 0x1p112F;
}

float bfloat16_value(uint16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

}  // namespace stratir
