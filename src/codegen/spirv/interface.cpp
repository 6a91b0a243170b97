#include <algorithm>

#include "codegen/requirements.h"
#include "codegen/spirv/generator.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "support/text.h"
#include "target/target.h"

namespace stratir::codegen {
namespace spirv {
namespace {

constexpr size_t max_push_constant_words = 32;

}  // namespace

/// A variable that is a struct around `array`, as buffers and push constants must be.
Id Generator::declare_block(DType element, Id array, Constant storage, bool is_written, uint32_t binding) {
  const Id block = out_.new_type(OpTypeStruct, {array});
  out_.write(Writer::decorations, OpDecorate, {array, DecorationArrayStride, static_cast<uint32_t>(element.bytes())});
  out_.write(Writer::decorations, OpDecorate, {block, DecorationBlock});
  out_.write(Writer::decorations, OpMemberDecorate, {block, 0, DecorationOffset, 0});
  const Id variable = out_.define(Writer::globals, OpVariable, out_.pointer(storage, block), {storage});
  if (storage == StorageClassPushConstant) return variable;
  if (!is_written) out_.write(Writer::decorations, OpMemberDecorate, {block, 0, DecorationNonWritable});
  out_.write(Writer::decorations, OpDecorate, {variable, DecorationDescriptorSet, 0});
  out_.write(Writer::decorations, OpDecorate, {variable, DecorationBinding, binding});
  if (element.bits == 8) out_.require(CapabilityStorageBuffer8BitAccess, "SPV_KHR_8bit_storage");
  if (element.bits == 16) out_.require(CapabilityStorageBuffer16BitAccess);
  return variable;
}

Id Generator::size_constant(int id) {
  const Id size = out_.define(Writer::globals, OpSpecConstant, out_.type(dtypes::u32), {1});
  out_.write(Writer::decorations, OpDecorate, {size, DecorationSpecId, static_cast<uint32_t>(id)});
  return size;
}

void Generator::declare_arrays() {
  const bool orders_global_memory = ir::any_stmt(shader_.body, [](const ir::Stmt& stmt) {
    return stmt.as<ir::Barrier>() && stmt.get<ir::Barrier>().scope == ir::Scope::global;
  });
  uint32_t binding = 0;
  for (const Shader::Array& array : shader_.bindings) {
    const DType element = array.element();
    const Id elements = out_.new_type(OpTypeRuntimeArray, {out_.type(element)});
    const Id id = declare_block(element, elements, StorageClassStorageBuffer, array.is_written, binding++);
    if (!noalias_) out_.write(Writer::decorations, OpDecorate, {id, DecorationAliased});
    if (array.is_written && orders_global_memory) out_.write(Writer::decorations, OpDecorate, {id, DecorationCoherent});
    out_.name(id, array.buffer->name);
    variables_[array.buffer] = {id, StorageClassStorageBuffer, array.is_atomic};
  }
  for (const Shader::Array& array : shader_.shared) {
    const Id length = array.size_id >= 0 ? size_constant(array.size_id) : out_.word(constant_length(array.buffer));
    const Id elements = out_.type(OpTypeArray, {out_.type(array.element()), length});
    const Id id = out_.define(Writer::globals, OpVariable, out_.pointer(StorageClassWorkgroup, elements),
                              {StorageClassWorkgroup});
    out_.name(id, array.buffer->name);
    variables_[array.buffer] = {id, StorageClassWorkgroup, array.is_atomic};
  }
}

void Generator::declare_words() {
  const std::vector<ir::Var>& words = shader_.words;
  if (std::none_of(words.begin(), words.end(), [](const ir::Var& word) { return static_cast<bool>(word); })) return;
  const Constant storage =
      words.size() <= max_push_constant_words ? StorageClassPushConstant : StorageClassStorageBuffer;
  const Id word_type = out_.type(dtypes::u32);
  const Id array = out_.new_type(OpTypeArray, {word_type, out_.word(words.size())});
  const Id block = declare_block(dtypes::u32, array, storage, false, shader_.bindings.size());
  for (size_t at = 0; at < words.size(); ++at) {
    if (!words[at]) continue;
    const Id place = out_.define(Writer::code, OpAccessChain, out_.pointer(storage, word_type),
                                 {block, out_.word(0), out_.word(at)});
    values_[words[at]] = compute(OpLoad, dtypes::u32, {place});
  }
}

Id Generator::read_input(Constant builtin, DType dtype) {
  const Id input =
      out_.define(Writer::globals, OpVariable, out_.pointer(StorageClassInput, out_.type(dtype)), {StorageClassInput});
  out_.write(Writer::decorations, OpDecorate, {input, DecorationBuiltIn, builtin});
  inputs_.push_back(input);
  return compute(OpLoad, dtype, {input});
}

void Generator::declare_entry(Id function, std::string_view name) {
  out_.write(Writer::entry, OpMemoryModel, {AddressingModelLogical, MemoryModelGLSL450});
  out_.write(Writer::entry, OpEntryPoint, with_text({ExecutionModelGLCompute, function}, name, inputs_));
  const Value* controls = target_.options.find("supports_float_controls");
  if (!target_.fast_math && (!controls || controls->truthy())) {
    out_.require(CapabilitySignedZeroInfNanPreserve, "SPV_KHR_float_controls");
    out_.write(Writer::entry, OpExecutionMode, {function, ExecutionModeSignedZeroInfNanPreserve, 32});
  }

  const auto is_known = [](const ir::Expr& extent) { return ir::as_integer(extent).has_value(); };
  const bool is_constant = std::all_of(shader_.block.begin(), shader_.block.end(), is_known);
  Words sizes;
  for (int axis = 0; axis < 3; ++axis) {
    const auto known = static_cast<uint32_t>(std::max<int64_t>(ir::as_integer(shader_.block[axis]).value_or(1), 1));
    sizes.push_back(is_constant ? known : is_known(shader_.block[axis]) ? out_.word(known) : size_constant(axis));
  }
  if (is_constant) {
    if (shader_.uses_shuffles) sizes = {sizes[0] * sizes[1] * sizes[2], 1, 1};
    return out_.write(Writer::entry, OpExecutionMode, {function, ExecutionModeLocalSize, sizes[0], sizes[1], sizes[2]});
  }
  const auto times = [&](Id a, Id b) {
    return out_.define(Writer::globals, OpSpecConstantOp, out_.type(dtypes::u32), {OpIMul, a, b});
  };
  if (shader_.uses_shuffles) sizes = {times(times(sizes[0], sizes[1]), sizes[2]), out_.word(1), out_.word(1)};
  const Id size = out_.define(Writer::globals, OpSpecConstantComposite, out_.type(dtypes::u32.with_lanes(3)), sizes);
  out_.write(Writer::decorations, OpDecorate, {size, DecorationBuiltIn, BuiltInWorkgroupSize});
}

Words Generator::run(std::string_view entry) {
  out_.require(CapabilityShader);
  glsl_ = out_.new_id();
  out_.write(Writer::imports, OpExtInstImport, with_text({glsl_}, "GLSL.std.450"));
  declare_arrays();
  declare_words();
  const auto read_triple = [&](Constant builtin, const Shader::Triple& vars) {
    const Id all = read_input(builtin, dtypes::u32.with_lanes(3));
    for (uint32_t axis = 0; axis < 3; ++axis)
      values_[vars[axis]] = compute(OpCompositeExtract, dtypes::u32, {all, axis});
  };
  read_triple(BuiltInLocalInvocationId, shader_.thread_id);
  read_triple(BuiltInWorkgroupId, shader_.group_id);
  if (ir::uses(shader_.body, shader_.group_count[0])) read_triple(BuiltInNumWorkgroups, shader_.group_count);
  if (shader_.uses_shuffles) {
    out_.require(CapabilityGroupNonUniform);
    out_.require(CapabilityGroupNonUniformShuffle);
    lane_ = read_input(BuiltInSubgroupLocalInvocationId, dtypes::u32);
  }
  emit(shader_.body);
  end_block(OpReturn, {});
  const Id function = out_.new_id();
  declare_entry(function, entry);
  return out_.finish(function);
}

}  // namespace spirv

namespace {

PrintedKernel print_spirv(const ir::Function& kernel, const std::string& entry, const Target& target) {
  Shader shader = make_shader(kernel, target, 2);
  PrintedKernel printed;
  printed.words = spirv::Generator(shader, target, kernel.noalias()).run(entry);
  printed.code = cat("# ", entry, ": the statements of its SPIR-V\n", ir::to_script(shader.body));
  printed.failures = std::move(shader.failures);
  printed.dynamic_shared = std::move(shader.dynamic_shared);
  return printed;
}

}  // namespace

Emitter spirv_emitter() {
  return {shader_abilities(), [](std::string_view /*name*/) { return false; }, print_spirv};
}

}  // namespace stratir::codegen
