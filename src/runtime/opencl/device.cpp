#include <algorithm>
#include <cstring>

#include "runtime/backends.h"
#include "runtime/driver_device.h"
#include "runtime/opencl/api.h"
#include "support/error.h"

namespace stratir::runtime {
namespace {

using namespace opencl;

constexpr const char* remedy = "install your GPU's OpenCL driver, or for the CPU 'apt-get install pocl-opencl-icd'";

/// Asks for the size of an answer, and then for the answer.
std::string query(FunctionRef<int(size_t, void*, size_t*)> ask) {
  size_t size = 0;
  if (ask(0, nullptr, &size) != CL_SUCCESS) return {};
  std::string answer(size, '\0');
  return ask(size, answer.data(), nullptr) == CL_SUCCESS ? answer : "";
}

std::vector<Handle> enumerate(FunctionRef<int(uint32_t, Handle*, uint32_t*)> ask) {
  uint32_t count = 0;
  if (ask(0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Handle> handles(count);
  return ask(count, handles.data(), nullptr) == CL_SUCCESS ? handles : std::vector<Handle>();
}

std::string device_info(const Api& api, Handle device, uint32_t what) {
  return query(
      [&](size_t size, void* out, size_t* needed) { return api.clGetDeviceInfo(device, what, size, out, needed); });
}

int64_t device_number(const Api& api, Handle device, uint32_t what, size_t index = 0) {
  const std::string bytes = device_info(api, device, what);
  int64_t number = 0;
  if (bytes.size() >= (index + 1) * sizeof number) std::memcpy(&number, &bytes[index * sizeof number], sizeof number);
  return number;
}

bool is_out_of_memory(int result) {
  return result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_HOST_MEMORY;
}

class OpenClDevice final : public DriverDevice {
 public:
  OpenClDevice(const Api& api, Handle device, int index) : api(api), device(device) {
    facts_ = {.kind = "opencl", .index = index, .name = device_info(api, device, CL_DEVICE_NAME).c_str()};
    Limits& limits = facts_.limits;
    limits.threads_per_block = device_number(api, device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    for (size_t axis = 0; axis < 3; ++axis)
      limits.block[axis] = device_number(api, device, CL_DEVICE_MAX_WORK_ITEM_SIZES, axis);
    limits.shared_bytes = device_number(api, device, CL_DEVICE_LOCAL_MEM_SIZE);
    limits.buffer_bytes = device_number(api, device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    publish_limits();
    if ((device_number(api, device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) == 0)
      facts_.properties.set("shared_memory_banks", 0);
    const std::string extensions = device_info(api, device, CL_DEVICE_EXTENSIONS);
    facts_.properties.set("supports_float16", extensions.find("cl_khr_fp16") != std::string::npos);
    facts_.properties.set("supports_float64", extensions.find("cl_khr_fp64") != std::string::npos);
  }

  void check(int result, const char* call) {
    if (result == CL_SUCCESS) return;
    const std::string what = cat(call, " gave the error ", result);
    if (result == CL_DEVICE_NOT_AVAILABLE || result == CL_INVALID_COMMAND_QUEUE) lose(what);
    if (is_out_of_memory(result)) fail(cat("it is out of memory (", what, ")"));
    const bool is_too_large = result == CL_OUT_OF_RESOURCES || result == CL_INVALID_WORK_GROUP_SIZE;
    fail(is_too_large ? cat("it lacks the registers or the memory for blocks of this size (", what, ")") : what);
  }

  void upload(void* to, const void* from, int64_t bytes) override {
    check(api.clEnqueueWriteBuffer(queue, to, 0, 0, bytes, from, 0, nullptr, nullptr), "clEnqueueWriteBuffer");
  }
  void download(void* to, void* from, int64_t bytes) override {
    check(api.clEnqueueReadBuffer(queue, from, 0, 0, bytes, to, 0, nullptr, nullptr), "clEnqueueReadBuffer");
  }
  void wait() override { check(api.clFinish(queue), "clFinish"); }
  std::unique_ptr<LoadedProgram> load(const Program& program) override;

  const Api& api;
  const Handle device;
  Handle context = nullptr;
  Handle queue = nullptr;

 private:
  void open() override {
    int result = CL_SUCCESS;
    if (!context) context = api.clCreateContext(nullptr, 1, &device, nullptr, nullptr, &result);
    check(result, "clCreateContext");
    queue = api.clCreateCommandQueue(context, device, 0, &result);
    check(result, "clCreateCommandQueue");
  }

  void* create_memory(int64_t bytes, Role /*role*/) override {
    int result = CL_SUCCESS;
    const Handle memory = api.clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, nullptr, &result);
    if (is_out_of_memory(result) || result == CL_OUT_OF_RESOURCES) return nullptr;
    check(result, "clCreateBuffer");
    return memory;
  }
  void destroy_memory(void* handle) noexcept override { api.clReleaseMemObject(handle); }
};

/// A kernel takes its parameters in order, and then a `__local` pointer for each dynamic shared array.
class OpenClProgram final : public LoadedProgram {
 public:
  OpenClProgram(OpenClDevice& device, const Program& program) : device_(device), api_(device.api), program_(program) {}
  ~OpenClProgram() override {
    for (const Handle kernel : kernels_) api_.clReleaseKernel(kernel);
    if (handle_) api_.clReleaseProgram(handle_);
  }

  void build() {
    int result = CL_SUCCESS;
    const char* source = program_.source.c_str();
    handle_ = api_.clCreateProgramWithSource(device_.context, 1, &source, nullptr, &result);
    device_.check(result, "clCreateProgramWithSource");
    const std::string options = join(program_.compiler_options, " ");
    if (api_.clBuildProgram(handle_, 1, &device_.device, options.c_str(), nullptr, nullptr) != CL_SUCCESS) {
      const std::string log = query([&](size_t size, void* out, size_t* needed) {
        return api_.clGetProgramBuildInfo(handle_, device_.device, CL_PROGRAM_BUILD_LOG, size, out, needed);
      });
      throw Error(cat("the OpenCL compiler of ", device_.facts().name, " failed:\n", log.c_str()));
    }
    for (const Kernel& kernel : program_.kernels) {
      const Handle created = api_.clCreateKernel(handle_, kernel.entry.c_str(), &result);
      device_.check(result, "clCreateKernel");
      kernels_.push_back(created);
    }
  }

  Status launch(size_t index, const LaunchArguments& arguments) override {
    const Kernel& kernel = program_.kernels[index];
    uint32_t position = 0;
    const auto pass = [&](size_t bytes, const void* value) {
      device_.check(api_.clSetKernelArg(kernels_[index], position++, bytes, value), "clSetKernelArg");
    };
    for (size_t i = 0; i < kernel.parameters.size(); ++i) pass(kernel.parameters[i].dtype.bytes(), &arguments.slots[i]);
    for (size_t i = 0; i < kernel.shared_arrays.size(); ++i) {
      pass(std::max<int64_t>(arguments.shared_counts[i], 1) * kernel.shared_arrays[i].element_bytes, nullptr);
    }
    size_t block[3];
    size_t threads[3];
    for (size_t axis = 0; axis < 3; ++axis) {
      block[axis] = arguments.block[axis];
      threads[axis] = arguments.block[axis] * arguments.grid[axis];
    }
    device_.check(
        api_.clEnqueueNDRangeKernel(device_.queue, kernels_[index], 3, nullptr, threads, block, 0, nullptr, nullptr),
        "clEnqueueNDRangeKernel");
    return 0;
  }

 private:
  OpenClDevice& device_;
  const Api& api_;
  const Program& program_;
  Handle handle_ = nullptr;
  std::vector<Handle> kernels_;
};

std::unique_ptr<LoadedProgram> OpenClDevice::load(const Program& program) {
  auto loaded = std::make_unique<OpenClProgram>(*this, program);
  loaded->build();
  return loaded;
}

}  // namespace

std::vector<Device*> open_opencl_devices() {
  // A tool such as oclgrind puts itself in the loader's place by being loaded first.
  const std::optional<Library> preloaded = Library::of_process_with("clGetPlatformIDs");
  static const Api api{preloaded ? *preloaded : Library::open("STRATIR_OPENCL_LOADER", {"libOpenCL.so.1"}, remedy)};
  std::vector<Handle> found;
  for (const Handle platform :
       enumerate([](uint32_t size, Handle* out, uint32_t* count) { return api.clGetPlatformIDs(size, out, count); })) {
    const std::vector<Handle> own = enumerate([&](uint32_t size, Handle* out, uint32_t* count) {
      return api.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, size, out, count);
    });
    found.insert(found.end(), own.begin(), own.end());
  }
  if (found.empty()) throw Error(cat("the loader finds no driver; ", remedy));
  std::stable_partition(found.begin(), found.end(),
                        [](Handle device) { return device_number(api, device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU; });
  std::vector<Device*> devices;
  for (const Handle device : found) devices.push_back(new OpenClDevice(api, device, static_cast<int>(devices.size())));
  return devices;
}

}  // namespace stratir::runtime
