#include "codegen/spirv/writer.h"

namespace stratir::codegen::spirv {
namespace {

constexpr uint32_t magic_number = 0x07230203;
constexpr uint32_t version_1_3 = 0x00010300;

Words joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Words with_text(Words before, std::string_view text, const Words& after) {
  const size_t start = before.size();
  before.resize(start + text.size() / 4 + 1);
  for (size_t at = 0; at < text.size(); ++at) {
    before[start + at / 4] |= static_cast<uint32_t>(static_cast<unsigned char>(text[at])) << at % 4 * 8;
  }
  return joined(std::move(before), after);
}

void Writer::write(Section section, Constant op, const Words& operands) {
  Words& words = sections_[section];
  words.push_back(static_cast<uint32_t>(operands.size() + 1) << 16 | op);
  words.insert(words.end(), operands.begin(), operands.end());
}

void Writer::write_once(Section section, Constant op, const Words& operands) {
  if (known_.emplace(joined({op}, operands), 0).second) write(section, op, operands);
}

Id Writer::define(Section section, Constant op, Id type, const Words& operands) {
  const Id id = new_id();
  write(section, op, joined({type, id}, operands));
  return id;
}

Id Writer::new_type(Constant op, const Words& operands) {
  const Id id = new_id();
  write(globals, op, joined({id}, operands));
  return id;
}

Id Writer::type(Constant op, const Words& operands) {
  Id& id = known_[joined({op}, operands)];
  if (id == 0) id = new_type(op, operands);
  return id;
}

Id Writer::type(DType dtype) {
  if (dtype.is_vector()) return type(OpTypeVector, {type(dtype.scalar()), dtype.lanes});
  if (dtype.is_bool()) return type(OpTypeBool, {});
  if (dtype.is_float()) {
    if (dtype.bits != 32) require(dtype.bits == 16 ? CapabilityFloat16 : CapabilityFloat64);
    return type(OpTypeFloat, {dtype.bits});
  }
  if (dtype.bits != 32)
    require(dtype.bits == 8 ? CapabilityInt8 : dtype.bits == 16 ? CapabilityInt16 : CapabilityInt64);
  return type(OpTypeInt, {dtype.bits, dtype.is_signed() ? 1U : 0U});
}

Id Writer::constant(DType dtype, uint64_t bits) {
  const Constant op = !dtype.is_bool() ? OpConstant : bits != 0 ? OpConstantTrue : OpConstantFalse;
  Words value{static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32)};
  value.resize(dtype.is_bool() ? 0 : dtype.bits == 64 ? 2 : 1);
  const Id own_type = type(dtype);
  Id& id = known_[joined({op, own_type}, value)];
  if (id == 0) id = define(globals, op, own_type, value);
  return id;
}

void Writer::require(Constant capability, std::string_view extension) {
  write_once(capabilities, OpCapability, {capability});
  if (!extension.empty()) write_once(extensions, OpExtension, with_text({}, extension));
}

void Writer::name(Id id, std::string_view text) {
  // A name must be well-formed UTF-8, and must fit an instruction.
  constexpr size_t longest = 200;
  std::string plain(text.substr(0, longest));
  for (char& letter : plain) letter = letter >= ' ' && letter <= '~' ? letter : '_';
  write(names, OpName, with_text({id}, plain));
}

Words Writer::finish(Id function) {
  const Id nothing = type(OpTypeVoid, {});
  write(globals, OpFunction, {nothing, function, 0, type(OpTypeFunction, {nothing})});
  write(globals, OpLabel, {new_id()});
  write(code, OpFunctionEnd, {});
  Words module{magic_number, version_1_3, 0, next_id_, 0};
  for (const Words& section : sections_) module.insert(module.end(), section.begin(), section.end());
  return module;
}

}  // namespace stratir::codegen::spirv
