#pragma once
#include <cstddef>
#include <cstdint>

#include "runtime/system/library.h"

/// The part of OpenCL 1.2's interface that we use. A test holds it against the real header.
namespace stratir::runtime::opencl {

using Handle = void*;

inline constexpr int CL_SUCCESS = 0;
inline constexpr int CL_DEVICE_NOT_AVAILABLE = -2;
inline constexpr int CL_MEM_OBJECT_ALLOCATION_FAILURE = -4;
inline constexpr int CL_OUT_OF_RESOURCES = -5;
inline constexpr int CL_OUT_OF_HOST_MEMORY = -6;
inline constexpr int CL_INVALID_COMMAND_QUEUE = -36;
inline constexpr int CL_INVALID_WORK_GROUP_SIZE = -54;

inline constexpr uint64_t CL_DEVICE_TYPE_GPU = 4;
inline constexpr uint64_t CL_DEVICE_TYPE_ALL = 0xFFFFFFFF;
inline constexpr uint64_t CL_MEM_READ_WRITE = 1;

inline constexpr uint32_t CL_DEVICE_TYPE = 0x1000;
inline constexpr uint32_t CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004;
inline constexpr uint32_t CL_DEVICE_MAX_WORK_ITEM_SIZES = 0x1005;
inline constexpr uint32_t CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010;
inline constexpr uint32_t CL_DEVICE_LOCAL_MEM_SIZE = 0x1023;
inline constexpr uint32_t CL_DEVICE_NAME = 0x102B;
inline constexpr uint32_t CL_DEVICE_EXTENSIONS = 0x1030;
inline constexpr uint32_t CL_PROGRAM_BUILD_LOG = 0x1183;

struct Api {
  Library library;
  STRATIR_IMPORT(int, clGetPlatformIDs, uint32_t, Handle*, uint32_t*);
  STRATIR_IMPORT(int, clGetDeviceIDs, Handle, uint64_t, uint32_t, Handle*, uint32_t*);
  STRATIR_IMPORT(int, clGetDeviceInfo, Handle, uint32_t, size_t, void*, size_t*);
  STRATIR_IMPORT(Handle, clCreateContext, const intptr_t*, uint32_t, const Handle*, void*, void*, int*);
  STRATIR_IMPORT(Handle, clCreateCommandQueue, Handle, Handle, uint64_t, int*);
  STRATIR_IMPORT(Handle, clCreateBuffer, Handle, uint64_t, size_t, void*, int*);
  STRATIR_IMPORT(int, clReleaseMemObject, Handle);
  STRATIR_IMPORT(int, clEnqueueWriteBuffer, Handle, Handle, uint32_t, size_t, size_t, const void*, uint32_t,
                 const Handle*, Handle*);
  STRATIR_IMPORT(int, clEnqueueReadBuffer, Handle, Handle, uint32_t, size_t, size_t, void*, uint32_t, const Handle*,
                 Handle*);
  STRATIR_IMPORT(int, clFinish, Handle);
  STRATIR_IMPORT(Handle, clCreateProgramWithSource, Handle, uint32_t, const char**, const size_t*, int*);
  STRATIR_IMPORT(int, clBuildProgram, Handle, uint32_t, const Handle*, const char*, void*, void*);
  STRATIR_IMPORT(int, clGetProgramBuildInfo, Handle, Handle, uint32_t, size_t, void*, size_t*);
  STRATIR_IMPORT(int, clReleaseProgram, Handle);
  STRATIR_IMPORT(Handle, clCreateKernel, Handle, const char*, int*);
  STRATIR_IMPORT(int, clReleaseKernel, Handle);
  STRATIR_IMPORT(int, clSetKernelArg, Handle, uint32_t, size_t, const void*);
  STRATIR_IMPORT(int, clEnqueueNDRangeKernel, Handle, Handle, uint32_t, const size_t*, const size_t*, const size_t*,
                 uint32_t, const Handle*, Handle*);
};

}  // namespace stratir::runtime::opencl
