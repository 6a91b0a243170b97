// Stands in for the CUDA driver, as two devices of sm_80, and holds its caller to the documented rules.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "fibres.h"
#include "guarded.h"
#include "image.h"
#include "streams.h"
#include "support/text.h"

using stratir::cat;

struct CUctx_st {
  bool is_retained = false;
  CUresult sticky_error = CUDA_SUCCESS;  ///< A kernel's fault spoils its context for good.
  std::string sticky_reason;
  std::map<CUdeviceptr, standin::GuardedMemory> memory;
};

struct CUfunc_st {
  const standin::Kernel* kernel = nullptr;
  CUcontext context = nullptr;
  size_t max_dynamic_shared_bytes = 0;
};

struct CUmod_st {
  int file;  ///< Stays open, since the loader knows the library by its number.
  void* library;
  CUcontext context;
  std::map<std::string, CUfunc_st> functions;
};

namespace {

constexpr int device_count = 2;
constexpr size_t memory_bytes = size_t{4} << 30;
constexpr size_t shared_bytes_by_default = 48 << 10;
constexpr size_t shared_bytes_with_opt_in = 163 << 10;
constexpr unsigned max_block[] = {1024, 1024, 64};
constexpr unsigned max_grid[] = {0x7fffffff, 65535, 65535};

std::mutex lock;
pid_t initialized_in = 0;  ///< A forked child cannot use its parent's driver.
// Never destroyed, since callers free their memory as late as the process's exit.
CUctx_st* const contexts = new CUctx_st[device_count];
thread_local CUcontext context_stack[16];
thread_local size_t context_depth = 0;
thread_local char last_reason[512];

struct Refusal {
  CUresult result;
  std::string reason;
};

void demand(bool holds, CUresult otherwise, std::string_view reason) {
  if (!holds) throw Refusal{otherwise, std::string(reason)};
}

template <class Work>
CUresult driver_call(Work work) {
  try {
    demand(initialized_in == getpid(), CUDA_ERROR_NOT_INITIALIZED, "cuInit was not called in this process");
    const std::lock_guard held(lock);
    work();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    std::snprintf(last_reason, sizeof last_reason, "%s", refusal.reason.c_str());
    return refusal.result;
  }
}

template <class Work>
CUresult context_call(Work work) {
  return driver_call([&] {
    demand(context_depth > 0, CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    CUctx_st& context = *context_stack[context_depth - 1];
    demand(context.sticky_error == CUDA_SUCCESS, context.sticky_error, context.sticky_reason);
    work(context);
  });
}

void demand_device(CUdevice device) {
  demand(device >= 0 && device < device_count, CUDA_ERROR_INVALID_DEVICE, "no such device");
}

/// Addresses are unified, so a copy may name memory of any context.
void* device_range(CUdeviceptr address, size_t bytes) {
  for (int device = 0; device < device_count; ++device) {
    auto after = contexts[device].memory.upper_bound(address);
    if (after == contexts[device].memory.begin()) continue;
    const auto& [start, memory] = *--after;
    if (address - start + bytes <= memory.bytes()) return reinterpret_cast<void*>(address);
  }
  throw Refusal{CUDA_ERROR_INVALID_VALUE, "a copy leaves its allocation"};
}

int attribute_of(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
      return max_block[0];
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
      return max_block[1];
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return max_block[2];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
      return max_grid[0];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
      return max_grid[1];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return max_grid[2];
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return shared_bytes_by_default;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return shared_bytes_with_opt_in;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return 32;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return 8;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return 0;
    default:
      throw Refusal{CUDA_ERROR_INVALID_VALUE, "the stand-in does not have this attribute"};
  }
}

const char* name_of(CUresult result) {
#define NAME(error) \
  case error:       \
    return #error
  switch (result) {
    NAME(CUDA_SUCCESS);
    NAME(CUDA_ERROR_INVALID_VALUE);
    NAME(CUDA_ERROR_OUT_OF_MEMORY);
    NAME(CUDA_ERROR_NOT_INITIALIZED);
    NAME(CUDA_ERROR_INVALID_DEVICE);
    NAME(CUDA_ERROR_INVALID_IMAGE);
    NAME(CUDA_ERROR_INVALID_CONTEXT);
    NAME(CUDA_ERROR_NO_BINARY_FOR_GPU);
    NAME(CUDA_ERROR_INVALID_HANDLE);
    NAME(CUDA_ERROR_NOT_FOUND);
    NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
    NAME(CUDA_ERROR_MISALIGNED_ADDRESS);
    NAME(CUDA_ERROR_LAUNCH_FAILED);
    default:
      return nullptr;
  }
#undef NAME
}

void demand_launch_fits(const CUfunc_st& function, const unsigned (&grid)[3], const unsigned (&block)[3],
                        size_t shared) {
  for (int axis = 0; axis < 3; ++axis) {
    demand(grid[axis] >= 1 && grid[axis] <= max_grid[axis], CUDA_ERROR_INVALID_VALUE,
           "the grid's size is out of range");
    demand(block[axis] >= 1 && block[axis] <= max_block[axis], CUDA_ERROR_INVALID_VALUE,
           "the block's size is out of range");
  }
  demand(std::cmp_less_equal(block[0] * block[1] * block[2], std::min(function.kernel->max_threads, 1024)),
         CUDA_ERROR_INVALID_VALUE, "the block has more threads than the kernel allows");
  demand(shared <= function.max_dynamic_shared_bytes, CUDA_ERROR_INVALID_VALUE,
         "this much shared memory needs the opt-in");
}

CUresult result_of(standin::Fault fault) {
  if (fault == standin::Fault::misaligned_address) return CUDA_ERROR_MISALIGNED_ADDRESS;
  return fault == standin::Fault::illegal_address ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_LAUNCH_FAILED;
}

}  // namespace

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard held(lock);
  if (initialized_in == 0) initialized_in = getpid();
  return initialized_in == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

/// The name comes with the reason for the last refusal, which a real driver keeps to itself.
CUresult cuGetErrorName(CUresult result, const char** name) {
  thread_local char text[sizeof last_reason + 64];
  *name = name_of(result);
  if (!*name) return CUDA_ERROR_INVALID_VALUE;
  std::snprintf(text, sizeof text, "%s (%s)", *name, last_reason);
  *name = text;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return driver_call([&] { *count = device_count; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return driver_call([&] { demand_device(*device = ordinal); });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return driver_call([&] {
    demand_device(device);
    std::snprintf(name, size, "Stand-in for CUDA");
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return driver_call([&] {
    demand_device(device);
    *value = attribute_of(attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return driver_call([&] {
    demand_device(device);
    contexts[device].is_retained = true;
    *context = &contexts[device];
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return driver_call([&] {
    demand(context && context->is_retained, CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    demand(context_depth < std::size(context_stack), CUDA_ERROR_INVALID_VALUE, "contexts are pushed and never popped");
    context_stack[context_depth++] = context;
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return driver_call([&] {
    demand(context_depth > 0, CUDA_ERROR_INVALID_CONTEXT, "there is no context to pop");
    --context_depth;
    if (context) *context = context_stack[context_depth];
  });
}

CUresult cuCtxSynchronize() {
  return context_call([](CUctx_st&) {});
}

CUresult cuStreamSynchronize(CUstream stream) {
  return context_call([&](CUctx_st&) { standin::note("synchronize", stream); });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return context_call([&](CUctx_st& context) {
    demand(bytes > 0, CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
    size_t used = 0;
    for (const auto& [start, memory] : context.memory) used += memory.bytes();
    demand(bytes <= memory_bytes - used, CUDA_ERROR_OUT_OF_MEMORY, "the device is full");
    standin::GuardedMemory memory(bytes, 256);
    *address = reinterpret_cast<CUdeviceptr>(memory.data());
    context.memory.emplace(*address, std::move(memory));
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return context_call([&](CUctx_st& context) {
    demand(context.memory.erase(address) == 1, CUDA_ERROR_INVALID_VALUE, "this is no allocation of the context");
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return context_call([&](CUctx_st&) { std::memcpy(device_range(to, bytes), from, bytes); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return context_call([&](CUctx_st&) { std::memcpy(to, device_range(from, bytes), bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  standin::note("copy", stream);
  return context_call([&](CUctx_st&) { std::memmove(device_range(to, bytes), device_range(from, bytes), bytes); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  standin::note("fill", stream);
  return context_call([&](CUctx_st&) { std::memset(device_range(to, bytes), value, bytes); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  standin::note("upload", stream);
  return cuMemcpyHtoD(to, from, bytes);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  standin::note("download", stream);
  return cuMemcpyDtoH(to, from, bytes);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return context_call([&](CUctx_st& context) {
    standin::ImageHeader header;
    std::memcpy(&header, image, sizeof header);
    demand(header.magic == header.expected_magic, CUDA_ERROR_INVALID_IMAGE, "it is not from the stand-in for NVRTC");
    demand(header.architecture == 80, CUDA_ERROR_NO_BINARY_FOR_GPU, "the cubin is not for sm_80");
    const int file = memfd_create("cubin", MFD_CLOEXEC);
    const bool is_written =
        std::cmp_equal(write(file, static_cast<const char*>(image) + sizeof header, header.bytes), header.bytes);
    void* const library = is_written ? dlopen(cat("/proc/self/fd/", file).c_str(), RTLD_NOW) : nullptr;
    if (!library) {
      close(file);
      throw Refusal{CUDA_ERROR_INVALID_IMAGE, is_written ? dlerror() : "it cannot be copied"};
    }
    *module = new CUmod_st{file, library, &context, {}};
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return context_call([&](CUctx_st& context) {
    demand(module && module->context == &context, CUDA_ERROR_INVALID_HANDLE, "the module is of another context");
    dlclose(module->library);
    close(module->file);
    delete module;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return context_call([&](CUctx_st& /*context*/) {
    const auto* kernel = static_cast<const standin::Kernel*>(dlsym(module->library, cat("standin_", name).c_str()));
    demand(kernel != nullptr, CUDA_ERROR_NOT_FOUND, "the module has no such kernel");
    demand(kernel->static_shared_bytes <= shared_bytes_by_default, CUDA_ERROR_INVALID_IMAGE,
           "too much static shared memory");
    const CUfunc_st fresh{kernel, module->context, shared_bytes_by_default - kernel->static_shared_bytes};
    *function = &module->functions.try_emplace(name, fresh).first->second;
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return context_call([&](CUctx_st& /*context*/) {
    demand(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_INVALID_VALUE,
           "an unknown attribute");
    demand(value >= 0 && value + function->kernel->static_shared_bytes <= shared_bytes_with_opt_in,
           CUDA_ERROR_INVALID_VALUE, "static and dynamic shared memory together exceed the device's");
    function->max_dynamic_shared_bytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** arguments,
                        void** extra) {
  standin::note("launch", stream);
  return context_call([&](CUctx_st& context) {
    demand(function && function->context == &context, CUDA_ERROR_INVALID_HANDLE, "the kernel is of another context");
    demand(!extra, CUDA_ERROR_INVALID_VALUE, "the stand-in takes no packed arguments");
    demand_launch_fits(*function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes);
    auto failure =
        run_grid(*function->kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, arguments);
    for (auto& [start, memory] : context.memory) {
      if (!memory.margins_are_intact()) failure = {standin::Fault::illegal_address, "a store outside an allocation"};
    }
    // A launch does not wait for its kernel, so it is the next call that reports the fault.
    if (!failure) return;
    context.sticky_error = result_of(failure->fault);
    context.sticky_reason = failure->what;
  });
}
