#pragma once
#include <cstddef>
#include <cstdint>

#include "runtime/system/library.h"

/// The parts of the CUDA driver's and of NVRTC's interfaces that we use. A test holds them against the real headers.
namespace stratir::runtime::cuda {

using CUresult = int;
using CUdevice = int;
using CUdeviceptr = uint64_t;
using Handle = void*;

inline constexpr int CUDA_SUCCESS = 0;
inline constexpr int CUDA_ERROR_OUT_OF_MEMORY = 2;
inline constexpr int CUDA_ERROR_ILLEGAL_ADDRESS = 700;
inline constexpr int CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES = 701;
inline constexpr int CUDA_ERROR_LAUNCH_FAILED = 719;

inline constexpr int CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1;
inline constexpr int CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X = 2;
inline constexpr int CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X = 5;
inline constexpr int CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75;
inline constexpr int CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76;
inline constexpr int CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97;
inline constexpr int CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8;
inline constexpr int CU_EVENT_DISABLE_TIMING = 2;
inline constexpr int CU_STREAM_CAPTURE_STATUS_NONE = 0;

inline constexpr int NVRTC_SUCCESS = 0;

struct Driver {
  Library library;
  STRATIR_IMPORT(CUresult, cuInit, unsigned);
  STRATIR_IMPORT(CUresult, cuGetErrorName, CUresult, const char**);
  STRATIR_IMPORT(CUresult, cuDriverGetVersion, int*);
  STRATIR_IMPORT(CUresult, cuDeviceGetCount, int*);
  STRATIR_IMPORT(CUresult, cuDeviceGet, CUdevice*, int);
  STRATIR_IMPORT(CUresult, cuDeviceGetName, char*, int, CUdevice);
  STRATIR_IMPORT(CUresult, cuDeviceGetAttribute, int*, int, CUdevice);
  STRATIR_IMPORT(CUresult, cuDevicePrimaryCtxRetain, Handle*, CUdevice);
  STRATIR_IMPORT(CUresult, cuCtxPushCurrent_v2, Handle);
  STRATIR_IMPORT(CUresult, cuCtxPopCurrent_v2, Handle*);
  STRATIR_IMPORT(CUresult, cuCtxSynchronize, void);
  STRATIR_IMPORT(CUresult, cuStreamSynchronize, Handle);
  STRATIR_IMPORT(CUresult, cuStreamIsCapturing, Handle, int*);
  STRATIR_IMPORT(CUresult, cuStreamWaitEvent, Handle, Handle, unsigned);
  STRATIR_IMPORT(CUresult, cuEventCreate, Handle*, unsigned);
  STRATIR_IMPORT(CUresult, cuEventRecord, Handle, Handle);
  STRATIR_IMPORT(CUresult, cuMemAlloc_v2, CUdeviceptr*, size_t);
  STRATIR_IMPORT(CUresult, cuMemFree_v2, CUdeviceptr);
  STRATIR_IMPORT(CUresult, cuMemcpyHtoDAsync_v2, CUdeviceptr, const void*, size_t, Handle);
  STRATIR_IMPORT(CUresult, cuMemcpyDtoHAsync_v2, void*, CUdeviceptr, size_t, Handle);
  STRATIR_IMPORT(CUresult, cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr, size_t, Handle);
  STRATIR_IMPORT(CUresult, cuModuleLoadData, Handle*, const void*);
  STRATIR_IMPORT(CUresult, cuModuleUnload, Handle);
  STRATIR_IMPORT(CUresult, cuModuleGetFunction, Handle*, Handle, const char*);
  STRATIR_IMPORT(CUresult, cuFuncSetAttribute, Handle, int, int);
  STRATIR_IMPORT(CUresult, cuLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                 Handle, void**, void**);
};

struct Nvrtc {
  Library library;
  STRATIR_IMPORT(int, nvrtcCreateProgram, Handle*, const char*, const char*, int, const char* const*,
                 const char* const*);
  STRATIR_IMPORT(int, nvrtcDestroyProgram, Handle*);
  STRATIR_IMPORT(int, nvrtcCompileProgram, Handle, int, const char* const*);
  STRATIR_IMPORT(int, nvrtcGetProgramLogSize, Handle, size_t*);
  STRATIR_IMPORT(int, nvrtcGetProgramLog, Handle, char*);
  STRATIR_IMPORT(int, nvrtcGetCUBINSize, Handle, size_t*);
  STRATIR_IMPORT(int, nvrtcGetCUBIN, Handle, char*);
  STRATIR_IMPORT(int, nvrtcGetPTXSize, Handle, size_t*);
  STRATIR_IMPORT(int, nvrtcGetPTX, Handle, char*);
};

}  // namespace stratir::runtime::cuda
