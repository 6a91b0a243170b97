#include "runtime/backends.h"
#include "runtime/cuda/api.h"
#include "runtime/cuda/compiler.h"
#include "runtime/driver_device.h"
#include "runtime/small_array.h"
#include "support/error.h"

namespace stratir::runtime {
namespace {

using namespace cuda;

/// A kernel that needs more shared memory than this must ask for it.
constexpr int64_t shared_bytes_without_opt_in = 48 << 10;

std::string error_name(const Driver& driver, CUresult result) {
  const char* name = nullptr;
  return driver.cuGetErrorName(result, &name) == CUDA_SUCCESS && name ? name : cat("CUDA error ", result);
}

CUdeviceptr address(void* handle) { return reinterpret_cast<CUdeviceptr>(handle); }

/// Works in the primary context, as other libraries do. Its queue is the default stream, which orders all use of its
/// own memory: a turn on another stream that touches that memory takes its place in the queue through an event.
class CudaDevice final : public DriverDevice {
 public:
  CudaDevice(const Driver& driver, int index) : driver(driver) {
    facts_ = {.kind = "cuda", .index = index, .has_addresses = true};
    check(driver.cuDeviceGet(&device_, index), "cuDeviceGet");
    char name[256] = {};
    check(driver.cuDeviceGetName(name, sizeof name - 1, device_), "cuDeviceGetName");
    facts_.name = name;
    Limits& limits = facts_.limits;
    limits.threads_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    limits.shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    for (int axis = 0; axis < 3; ++axis) {
      limits.block[axis] = attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + axis);
      limits.grid[axis] = attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + axis);
    }
    arch_ = cat("sm_", attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    facts_.properties.set("arch", arch_);
  }

  void check(CUresult result, const char* call) {
    if (result == CUDA_SUCCESS) return;
    const std::string what = cat(call, " gave ", error_name(driver, result));
    // These come from a kernel that went wrong, and leave the context unusable.
    if (result >= CUDA_ERROR_ILLEGAL_ADDRESS && result <= CUDA_ERROR_LAUNCH_FAILED &&
        result != CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)
      lose(what);
    fail(result == CUDA_ERROR_OUT_OF_MEMORY ? cat("it is out of memory (", what, ")") : what);
  }

  void upload(void* to, const void* from, int64_t bytes) override {
    check(driver.cuMemcpyHtoDAsync_v2(address(to), from, bytes, stream_), "cuMemcpyHtoD");
  }
  void download(void* to, void* from, int64_t bytes) override {
    check(driver.cuMemcpyDtoHAsync_v2(to, address(from), bytes, stream_), "cuMemcpyDtoH");
  }
  void copy(void* to, void* from, int64_t bytes) override {
    check(driver.cuMemcpyDtoDAsync_v2(address(to), address(from), bytes, stream_), "cuMemcpyDtoD");
  }
  Memory allocate_temporary(int64_t bytes) override {
    join_queue();
    return allocate(bytes);
  }
  void work_on(void* stream, bool joins_queue) override {
    stream_ = stream;
    if (joins_queue) join_queue();
  }
  void wait() override {
    if (!is_capturing()) check(driver.cuStreamSynchronize(stream_), "cuStreamSynchronize");
  }
  void submit() override {}
  std::unique_ptr<LoadedProgram> load(const Program& program) override;

  [[nodiscard]] Handle stream() const { return stream_; }

  const Driver& driver;

 private:
  /// Whether work is being recorded for a CUDA graph, and not run. The default stream cannot be captured.
  bool is_capturing() {
    int status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream_) check(driver.cuStreamIsCapturing(stream_, &status), "cuStreamIsCapturing");
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  void join_queue() {
    if (!stream_ || has_joined_) return;
    if (is_capturing()) {
      throw Error("this call needs memory of Stratir's own, which a CUDA graph cannot keep")
          .help("pass only aligned tensors of the capturing library, and make the temporaries parameters");
    }
    if (!handover_) check(driver.cuEventCreate(&handover_, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
    check(driver.cuEventRecord(handover_, nullptr), "cuEventRecord");
    check(driver.cuStreamWaitEvent(stream_, handover_, 0), "cuStreamWaitEvent");
    has_joined_ = true;
  }

  int attribute(int which) {
    int value = 0;
    check(driver.cuDeviceGetAttribute(&value, which, device_), "cuDeviceGetAttribute");
    return value;
  }

  void open() override { check(driver.cuDevicePrimaryCtxRetain(&context_, device_), "cuDevicePrimaryCtxRetain"); }
  void attach() override { check(driver.cuCtxPushCurrent_v2(context_), "cuCtxPushCurrent"); }
  void detach() noexcept override {
    if (std::exchange(has_joined_, false)) {
      driver.cuEventRecord(handover_, stream_);
      driver.cuStreamWaitEvent(nullptr, handover_, 0);
    }
    stream_ = nullptr;
    Handle context = nullptr;
    driver.cuCtxPopCurrent_v2(&context);
  }

  void* create_memory(int64_t bytes, Role /*role*/) override {
    CUdeviceptr memory = 0;
    const CUresult result = driver.cuMemAlloc_v2(&memory, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    check(result, "cuMemAlloc");
    return reinterpret_cast<void*>(memory);
  }
  void destroy_memory(void* handle) noexcept override { driver.cuMemFree_v2(address(handle)); }

  CUdevice device_ = 0;
  Handle context_ = nullptr;
  std::string arch_;
  Handle stream_ = nullptr;  ///< Of this turn.
  bool has_joined_ = false;
  Handle handover_ = nullptr;
};

class CudaProgram final : public LoadedProgram {
 public:
  CudaProgram(CudaDevice& device, const Program& program, Handle module)
      : device_(device), program_(program), module_(module), functions_(program.kernels.size()) {}
  ~CudaProgram() override {
    device_.driver.cuCtxSynchronize();
    device_.driver.cuModuleUnload(module_);
  }

  Status launch(size_t kernel, const LaunchArguments& arguments) override {
    const SmallArray<void*> pointers(arguments.slots.size());
    for (size_t i = 0; i < arguments.slots.size(); ++i) pointers[i] = const_cast<Slot*>(&arguments.slots[i]);
    const auto& grid = arguments.grid;
    const auto& block = arguments.block;
    const int64_t shared = arguments.dynamic_shared_bytes;
    device_.check(device_.driver.cuLaunchKernel(function(kernel, shared), grid[0], grid[1], grid[2], block[0], block[1],
                                                block[2], shared, device_.stream(), pointers.data(), nullptr),
                  "cuLaunchKernel");
    return 0;
  }

 private:
  struct Function {
    Handle handle = nullptr;
    int64_t granted_bytes = 0;
  };

  Handle function(size_t index, int64_t dynamic_bytes) {
    const Driver& driver = device_.driver;
    const Kernel& kernel = program_.kernels[index];
    Function& function = functions_[index];
    if (!function.handle) {
      device_.check(driver.cuModuleGetFunction(&function.handle, module_, kernel.entry.c_str()), "cuModuleGetFunction");
    }
    if (kernel.static_shared_bytes + dynamic_bytes > shared_bytes_without_opt_in &&
        dynamic_bytes > function.granted_bytes) {
      device_.check(driver.cuFuncSetAttribute(function.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                              static_cast<int>(dynamic_bytes)),
                    "cuFuncSetAttribute");
      function.granted_bytes = dynamic_bytes;
    }
    return function.handle;
  }

  CudaDevice& device_;
  const Program& program_;
  Handle module_;
  std::vector<Function> functions_;
};

std::unique_ptr<LoadedProgram> CudaDevice::load(const Program& program) {
  Handle module = nullptr;
  // The driver knows best which saved code it can run.
  std::string refusals;
  for (const Image& image : program.images) {
    const CUresult result = driver.cuModuleLoadData(&module, image.bytes.c_str());
    if (result == CUDA_SUCCESS) return std::make_unique<CudaProgram>(*this, program, module);
    append(refusals, refusals.empty() ? "" : " and ", image.machine, " (", error_name(driver, result), ")");
  }
  std::string cubin;
  try {
    // A cubin runs only on the generation that it was made for, so this is the device's arch whatever the target's is.
    cubin = compile_for_cuda(program, arch_);
  } catch (const Error& error) {
    if (refusals.empty()) throw;
    throw Error(cat(label(), ", an ", arch_, ", refuses the saved code for ", refusals, ", and ", error.cause()))
        .help(cat("build the module for \"cuda -arch=", arch_, "\", and save it again"));
  }
  const CUresult result = driver.cuModuleLoadData(&module, cubin.c_str());
  if (result == CUDA_SUCCESS) return std::make_unique<CudaProgram>(*this, program, module);
  int version = 0;
  driver.cuDriverGetVersion(&version);
  throw Error(cat(label(), " cannot load the compiled kernels: ", error_name(driver, result)))
      .help(
          cat("the driver is of CUDA ", version / 1000, "; if NVRTC is newer, update the driver or set STRATIR_NVRTC"));
}

}  // namespace

std::vector<Device*> open_cuda_devices() {
  static const Driver driver{Library::open("STRATIR_CUDA_DRIVER", {"libcuda.so.1"}, "install NVIDIA's GPU driver")};
  int count = 0;
  CUresult result = driver.cuInit(0);
  if (result == CUDA_SUCCESS) result = driver.cuDeviceGetCount(&count);
  if (result != CUDA_SUCCESS) {
    throw Error(cat("its driver does not start (", error_name(driver, result), "); install NVIDIA's GPU driver"));
  }
  if (count == 0) return {};
  std::vector<Device*> devices;
  for (int index = 0; index < count; ++index) devices.push_back(new CudaDevice(driver, index));
  return devices;
}

}  // namespace stratir::runtime
