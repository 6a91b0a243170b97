#include <algorithm>

#include "api/call.h"
#include "runtime/exchange.h"
#include "runtime/saved/file.h"
#include "support/error.h"

struct StratirBuffer {
  stratir::runtime::Tensor tensor;
};

namespace stratir::api {
namespace {

using runtime::Argument;

thread_local std::string last_error;

int reporting_errors(FunctionRef<void()> action) noexcept {
  try {
    try {
      action();
      return 0;
    } catch (const std::exception& error) {
      last_error = error.what();
    }
  } catch (...) {
    last_error = "out of memory";  // Short enough to need none.
  }
  return -1;
}

template <class T>
T& given(T* pointer, const char* name) {
  if (!pointer) throw Error(cat("'", name, "' is a null pointer"));
  return *pointer;
}

/// What is wrong with a tensor's own fields, or null. In C the caller fills them in by hand.
const char* flaw_of(const DLTensor* tensor) {
  if (!tensor) return "a null pointer";
  if (tensor->ndim < 0 || (tensor->ndim > 0 && !tensor->shape)) return "a DLTensor without a shape";
  const std::span<const int64_t> shape(tensor->shape, tensor->ndim);
  int64_t bits = std::max<int64_t>(tensor->dtype.bits, 1);
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bits, extent, &bits)) return "a DLTensor with an impossible extent";
  }
  return bits != 0 && !tensor->data ? "a DLTensor whose data is null" : nullptr;
}

runtime::TensorView view_of(const DLTensor* tensor) {
  static_assert(sizeof(DLTensor) == sizeof(runtime::dlpack::DLTensor));
  if (const char* flaw = flaw_of(tensor)) throw Error(cat("'tensor' is ", flaw));
  runtime::dlpack::DLTensor ours{};
  __builtin_memcpy(&ours, tensor, sizeof ours);
  return runtime::view_of(ours);
}

Argument argument_of(const StratirValue& value) {
  switch (value.kind) {
    case STRATIR_NONE:
      return {Argument::Kind::none};
    case STRATIR_INT:
      return {Argument::Kind::integer, {value.as.integer}};
    case STRATIR_UINT:
      return {value.as.integer < 0 ? Argument::Kind::large_unsigned : Argument::Kind::integer, {value.as.integer}};
    case STRATIR_FLOAT:
      return {Argument::Kind::real, {.real = value.as.real}};
    case STRATIR_TENSOR:
      if (const char* flaw = flaw_of(value.as.tensor)) return {.description = flaw};
      return {Argument::Kind::tensor, {}, view_of(value.as.tensor), "a type that no program has"};
    case STRATIR_BUFFER:
      if (!value.as.buffer) return {.description = "a null pointer"};
      return {Argument::Kind::tensor, {}, value.as.buffer->tensor.view()};
    default:
      return {.description = "a StratirValue of no known kind"};
  }
}

StratirValue result_of(DType dtype, runtime::Number number) {
  if (dtype.is_void()) return {STRATIR_NONE, {0}};
  if (dtype.is_float()) return stratir_float(number.real);
  return dtype.is_unsigned() ? stratir_uint(number.integer) : stratir_int(number.integer);
}

size_t function_of(const runtime::ModuleData& data, const char* name) {
  if (const std::optional<size_t> index = name ? data.find(name) : data.entry()) return *index;
  std::vector<std::string_view> names;
  for (const runtime::Plan& plan : data.plans) names.push_back(plan.name);
  throw Error(cat("the module has no function '", name ? name : "main", "'")).help(cat("it has ", join(names)));
}

runtime::Device& real_device(const std::string& kind, int index) {
  try {
    return runtime::open_device(kind, std::max(index, 0));
  } catch (const Error& error) {
    throw Error(error.cause());  // Its advice is to use the simulator, which this library does not have.
  }
}

StratirModule* open_module(runtime::SavedModule saved, int device) {
  const auto find = [kind = saved.data.kind, device]() -> runtime::Device& { return real_device(kind, device); };
  auto module = std::make_shared<const runtime::Module>(std::move(saved.data), find, device >= 0);
  if (device >= 0 || module->data().kind == "cpu") static_cast<void>(module->loaded(module->default_device(), 0));
  return new StratirModule{std::move(module)};
}

}  // namespace

StratirValue call(const runtime::Module& module, const char* function, std::span<const StratirValue> values) {
  const size_t index = function_of(module.data(), function);
  const runtime::SmallArray<Argument> arguments(values.size());
  for (size_t i = 0; i < values.size(); ++i) arguments[i] = argument_of(values[i]);
  return result_of(module.data().plans[index].return_type, runtime::Call(module, index, arguments.span()).run());
}

}  // namespace stratir::api

using namespace stratir;
using namespace stratir::api;

int stratir_load(const char* path, int device, StratirModule** module) {
  return reporting_errors([&] {
    given(module, "module") = nullptr;
    *module = open_module(runtime::read_module(&given(path, "path")), device);
  });
}

int stratir_load_bytes(const void* bytes, size_t size, int device, StratirModule** module) {
  return reporting_errors([&] {
    given(module, "module") = nullptr;
    const std::string_view contents(&given(static_cast<const char*>(bytes), "bytes"), size);
    *module = open_module(runtime::unpack_module(contents, "the module"), device);
  });
}

void stratir_free_module(StratirModule* module) { delete module; }

const char* stratir_function_name(const StratirModule* module, size_t index) {
  if (!module || index >= module->module->data().plans.size()) return nullptr;
  return module->module->data().plans[index].name.c_str();
}

int stratir_call(const StratirModule* module, const char* function, const StratirValue* arguments, size_t count,
                 StratirValue* result) {
  return reporting_errors([&] {
    if (count > 0) given(arguments, "arguments");
    const StratirValue value = call(*given(module, "module").module, function, {arguments, count});
    if (result) *result = value;
  });
}

int stratir_upload(const StratirModule* module, const DLTensor* tensor, StratirBuffer** buffer) {
  return reporting_errors([&] {
    given(buffer, "buffer") = nullptr;
    const runtime::TensorView view = api::view_of(tensor);
    runtime::Device& device = given(module, "module").module->default_device();
    const runtime::Tensor copy({view.shape.begin(), view.shape.end()}, view.dtype, device);
    copy.copy_from(view);
    *buffer = new StratirBuffer{copy};
  });
}

int stratir_download(const StratirBuffer* buffer, const DLTensor* tensor) {
  return reporting_errors(
      [&] { runtime::Tensor(api::view_of(tensor), nullptr).copy_from(given(buffer, "buffer").tensor.view()); });
}

void stratir_free_buffer(StratirBuffer* buffer) { delete buffer; }

const char* stratir_last_error() { return last_error.c_str(); }
