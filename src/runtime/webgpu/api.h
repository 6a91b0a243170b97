#pragma once
#include <cstddef>
#include <cstdint>

#include "runtime/system/library.h"

/// The part of wgpu-native's interface that we use. A test holds it against the headers in the `wgpu` wheel.
/// A field whose name starts with "unused" stands for fields that we have no need of.
namespace stratir::runtime::webgpu {

using Handle = void*;
using WGPUBool = uint32_t;

/// The layouts below change from one major version to the next.
inline constexpr uint32_t known_major_version = 29;

inline constexpr uint32_t WGPUSType_ShaderSourceWGSL = 2;
inline constexpr uint32_t WGPUSType_InstanceExtras = 0x30004;
inline constexpr uint64_t WGPUInstanceBackend_Primary = 45;
inline constexpr uint32_t WGPUFeatureName_ShaderF16 = 11;
inline constexpr uint32_t WGPUNativeFeature_Subgroup = 0x30021;
inline constexpr uint32_t WGPUCallbackMode_AllowSpontaneous = 3;
inline constexpr uint32_t WGPUErrorType_OutOfMemory = 3;
inline constexpr uint32_t WGPUAdapterType_CPU = 3;
inline constexpr uint32_t WGPUMapAsyncStatus_Success = 1;
inline constexpr uint32_t WGPUBufferBindingType_Uniform = 2;
inline constexpr uint32_t WGPUBufferBindingType_Storage = 3;
inline constexpr uint32_t WGPUBufferBindingType_ReadOnlyStorage = 4;
inline constexpr uint64_t WGPUBufferUsage_MapRead = 1;
inline constexpr uint64_t WGPUBufferUsage_CopySrc = 4;
inline constexpr uint64_t WGPUBufferUsage_CopyDst = 8;
inline constexpr uint64_t WGPUBufferUsage_Uniform = 64;
inline constexpr uint64_t WGPUBufferUsage_Storage = 128;
inline constexpr uint64_t WGPUMapMode_Read = 1;
inline constexpr uint64_t WGPUShaderStage_Compute = 4;
inline constexpr uint64_t WGPU_WHOLE_SIZE = UINT64_MAX;

struct WGPUStringView {
  const char* data = nullptr;
  size_t length = 0;
};

using RequestDeviceCallback = void (*)(uint32_t status, Handle device, WGPUStringView message, void*, void*);
/// For a lost device, and for an error.
using ProblemCallback = void (*)(const Handle* device, uint32_t kind, WGPUStringView message, void*, void*);
using MapCallback = void (*)(uint32_t status, WGPUStringView message, void*, void*);

struct WGPUChainedStruct {
  void* next;
  uint32_t sType;
};

struct WGPUInstanceExtras {
  WGPUChainedStruct chain;
  uint64_t backends;
  uint64_t unused_rest[11];
};

struct WGPUInstanceDescriptor {
  void* nextInChain;
  uint64_t unused_rest[3];
};

struct WGPUAdapterInfo {
  void* nextInChain;
  WGPUStringView vendor;
  WGPUStringView architecture;
  WGPUStringView device;
  WGPUStringView description;
  uint32_t backendType;
  uint32_t adapterType;
  uint32_t vendorID;
  uint32_t deviceID;
  uint32_t subgroupMinSize;
  uint32_t subgroupMaxSize;
};

struct WGPULimits {
  void* nextInChain;
  uint32_t unused_textures[11];
  uint32_t maxStorageBuffersPerShaderStage;
  uint64_t unused_uniforms[2];
  uint64_t maxStorageBufferBindingSize;
  uint32_t unused_alignments[3];
  uint64_t maxBufferSize;
  uint32_t unused_graphics[5];
  uint32_t maxComputeWorkgroupStorageSize;
  uint32_t maxComputeInvocationsPerWorkgroup;
  uint32_t maxComputeWorkgroupSizeX;
  uint32_t maxComputeWorkgroupSizeY;
  uint32_t maxComputeWorkgroupSizeZ;
  uint32_t maxComputeWorkgroupsPerDimension;
  uint32_t maxImmediateSize;
};

struct WGPUDeviceLostCallbackInfo {
  void* nextInChain;
  uint32_t mode;
  ProblemCallback callback;
  void* userdata1;
  void* userdata2;
};

struct WGPUUncapturedErrorCallbackInfo {
  void* nextInChain;
  ProblemCallback callback;
  void* userdata1;
  void* userdata2;
};

struct WGPURequestDeviceCallbackInfo {
  void* nextInChain;
  uint32_t mode;
  RequestDeviceCallback callback;
  void* userdata1;
  void* userdata2;
};

struct WGPUBufferMapCallbackInfo {
  void* nextInChain;
  uint32_t mode;
  MapCallback callback;
  void* userdata1;
  void* userdata2;
};

struct WGPUDeviceDescriptor {
  void* nextInChain;
  WGPUStringView label;
  size_t requiredFeatureCount;
  const uint32_t* requiredFeatures;
  const WGPULimits* requiredLimits;
  uint64_t unused_queue[3];
  WGPUDeviceLostCallbackInfo deviceLostCallbackInfo;
  WGPUUncapturedErrorCallbackInfo uncapturedErrorCallbackInfo;
};

struct WGPUBufferDescriptor {
  void* nextInChain;
  WGPUStringView label;
  uint64_t usage;
  uint64_t size;
  WGPUBool mappedAtCreation;
};

struct WGPUShaderSourceWGSL {
  WGPUChainedStruct chain;
  WGPUStringView code;
};

struct WGPUShaderModuleDescriptor {
  void* nextInChain;
  WGPUStringView label;
};

struct WGPUBufferBindingLayout {
  void* nextInChain;
  uint32_t type;
  WGPUBool hasDynamicOffset;
  uint64_t minBindingSize;
};

struct WGPUBindGroupLayoutEntry {
  void* nextInChain;
  uint32_t binding;
  uint64_t visibility;
  uint32_t bindingArraySize;
  WGPUBufferBindingLayout buffer;
  uint64_t unused_textures[8];
};

struct WGPUBindGroupLayoutDescriptor {
  void* nextInChain;
  WGPUStringView label;
  size_t entryCount;
  const WGPUBindGroupLayoutEntry* entries;
};

struct WGPUPipelineLayoutDescriptor {
  void* nextInChain;
  WGPUStringView label;
  size_t bindGroupLayoutCount;
  const Handle* bindGroupLayouts;
  uint32_t immediateSize;
};

struct WGPUConstantEntry {
  void* nextInChain;
  WGPUStringView key;
  double value;
};

struct WGPUComputeState {
  void* nextInChain;
  Handle module;
  WGPUStringView entryPoint;
  size_t constantCount;
  const WGPUConstantEntry* constants;
};

struct WGPUComputePipelineDescriptor {
  void* nextInChain;
  WGPUStringView label;
  Handle layout;
  WGPUComputeState compute;
};

struct WGPUBindGroupEntry {
  void* nextInChain;
  uint32_t binding;
  Handle buffer;
  uint64_t offset;
  uint64_t size;
  Handle sampler;
  Handle textureView;
};

struct WGPUBindGroupDescriptor {
  void* nextInChain;
  WGPUStringView label;
  Handle layout;
  size_t entryCount;
  const WGPUBindGroupEntry* entries;
};

struct WGPUFuture {
  uint64_t id;
};

/// A `const void*` stands for options that we leave null.
struct Api {
  Library library;
  STRATIR_IMPORT(Handle, wgpuCreateInstance, const WGPUInstanceDescriptor*);
  STRATIR_IMPORT(size_t, wgpuInstanceEnumerateAdapters, Handle, const void*, Handle*);
  STRATIR_IMPORT(uint32_t, wgpuAdapterGetInfo, Handle, WGPUAdapterInfo*);
  STRATIR_IMPORT(void, wgpuAdapterInfoFreeMembers, WGPUAdapterInfo);
  STRATIR_IMPORT(uint32_t, wgpuAdapterGetLimits, Handle, WGPULimits*);
  STRATIR_IMPORT(WGPUBool, wgpuAdapterHasFeature, Handle, uint32_t);
  STRATIR_IMPORT(WGPUFuture, wgpuAdapterRequestDevice, Handle, const WGPUDeviceDescriptor*,
                 WGPURequestDeviceCallbackInfo);
  STRATIR_IMPORT(Handle, wgpuDeviceGetQueue, Handle);
  STRATIR_IMPORT(WGPUBool, wgpuDevicePoll, Handle, WGPUBool, const void*);

  STRATIR_IMPORT(Handle, wgpuDeviceCreateBuffer, Handle, const WGPUBufferDescriptor*);
  STRATIR_IMPORT(WGPUFuture, wgpuBufferMapAsync, Handle, uint64_t, size_t, size_t, WGPUBufferMapCallbackInfo);
  STRATIR_IMPORT(void*, wgpuBufferGetConstMappedRange, Handle, size_t, size_t);
  STRATIR_IMPORT(void, wgpuBufferUnmap, Handle);
  STRATIR_IMPORT(void, wgpuBufferRelease, Handle);

  STRATIR_IMPORT(Handle, wgpuDeviceCreateShaderModule, Handle, const WGPUShaderModuleDescriptor*);
  STRATIR_IMPORT(void, wgpuShaderModuleRelease, Handle);
  STRATIR_IMPORT(Handle, wgpuDeviceCreateBindGroupLayout, Handle, const WGPUBindGroupLayoutDescriptor*);
  STRATIR_IMPORT(void, wgpuBindGroupLayoutRelease, Handle);
  STRATIR_IMPORT(Handle, wgpuDeviceCreatePipelineLayout, Handle, const WGPUPipelineLayoutDescriptor*);
  STRATIR_IMPORT(void, wgpuPipelineLayoutRelease, Handle);
  STRATIR_IMPORT(Handle, wgpuDeviceCreateComputePipeline, Handle, const WGPUComputePipelineDescriptor*);
  STRATIR_IMPORT(void, wgpuComputePipelineRelease, Handle);
  STRATIR_IMPORT(Handle, wgpuDeviceCreateBindGroup, Handle, const WGPUBindGroupDescriptor*);
  STRATIR_IMPORT(void, wgpuBindGroupRelease, Handle);

  STRATIR_IMPORT(Handle, wgpuDeviceCreateCommandEncoder, Handle, const void*);
  STRATIR_IMPORT(void, wgpuCommandEncoderCopyBufferToBuffer, Handle, Handle, uint64_t, Handle, uint64_t, uint64_t);
  STRATIR_IMPORT(Handle, wgpuCommandEncoderBeginComputePass, Handle, const void*);
  STRATIR_IMPORT(Handle, wgpuCommandEncoderFinish, Handle, const void*);
  STRATIR_IMPORT(void, wgpuCommandEncoderRelease, Handle);
  STRATIR_IMPORT(void, wgpuCommandBufferRelease, Handle);
  STRATIR_IMPORT(void, wgpuComputePassEncoderSetPipeline, Handle, Handle);
  STRATIR_IMPORT(void, wgpuComputePassEncoderSetBindGroup, Handle, uint32_t, Handle, size_t, const uint32_t*);
  STRATIR_IMPORT(void, wgpuComputePassEncoderDispatchWorkgroups, Handle, uint32_t, uint32_t, uint32_t);
  STRATIR_IMPORT(void, wgpuComputePassEncoderEnd, Handle);
  STRATIR_IMPORT(void, wgpuComputePassEncoderRelease, Handle);
  STRATIR_IMPORT(void, wgpuQueueWriteBuffer, Handle, Handle, uint64_t, const void*, size_t);
  STRATIR_IMPORT(void, wgpuQueueSubmit, Handle, size_t, const Handle*);
};

}  // namespace stratir::runtime::webgpu
