#pragma once
#include <cstddef>
#include <cstdint>

/// The structures and constants of Vulkan 1.1 that we use. A test holds them against the real header.
/// A field whose name starts with "unused" stands for fields that we have no need of.
namespace stratir::runtime::vulkan {

using Handle = void*;
using VkResult = int32_t;
using VkBool32 = uint32_t;

inline constexpr VkResult VK_SUCCESS = 0;
inline constexpr VkResult VK_ERROR_OUT_OF_HOST_MEMORY = -1;
inline constexpr VkResult VK_ERROR_OUT_OF_DEVICE_MEMORY = -2;
inline constexpr VkResult VK_ERROR_DEVICE_LOST = -4;
inline constexpr VkResult VK_ERROR_LAYER_NOT_PRESENT = -6;
inline constexpr VkResult VK_ERROR_TOO_MANY_OBJECTS = -10;

inline constexpr uint32_t VK_API_VERSION_1_1 = 1 << 22 | 1 << 12;
inline constexpr uint64_t VK_WHOLE_SIZE = UINT64_MAX;
inline constexpr uint32_t VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU = 1;
inline constexpr uint32_t VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU = 2;
inline constexpr uint32_t VK_PHYSICAL_DEVICE_TYPE_CPU = 4;
inline constexpr uint32_t VK_QUEUE_COMPUTE_BIT = 2;
inline constexpr uint32_t VK_SHADER_STAGE_COMPUTE_BIT = 32;
inline constexpr uint32_t VK_SUBGROUP_FEATURE_BASIC_BIT = 1;
inline constexpr uint32_t VK_SUBGROUP_FEATURE_SHUFFLE_BIT = 16;
inline constexpr uint32_t VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT = 1;
inline constexpr uint32_t VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT = 2;
inline constexpr uint32_t VK_MEMORY_PROPERTY_HOST_COHERENT_BIT = 4;
inline constexpr uint32_t VK_MEMORY_PROPERTY_HOST_CACHED_BIT = 8;
inline constexpr uint32_t VK_BUFFER_USAGE_TRANSFER_SRC_BIT = 1;
inline constexpr uint32_t VK_BUFFER_USAGE_TRANSFER_DST_BIT = 2;
inline constexpr uint32_t VK_BUFFER_USAGE_STORAGE_BUFFER_BIT = 32;
inline constexpr uint32_t VK_DESCRIPTOR_TYPE_STORAGE_BUFFER = 7;
inline constexpr uint32_t VK_PIPELINE_BIND_POINT_COMPUTE = 1;
inline constexpr uint32_t VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT = 1;
inline constexpr uint32_t VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT = 2048;
inline constexpr uint32_t VK_PIPELINE_STAGE_TRANSFER_BIT = 4096;
inline constexpr uint32_t VK_PIPELINE_STAGE_HOST_BIT = 16384;
inline constexpr uint32_t VK_ACCESS_MEMORY_READ_BIT = 32768;
inline constexpr uint32_t VK_ACCESS_MEMORY_WRITE_BIT = 65536;
inline constexpr uint32_t VK_ACCESS_HOST_READ_BIT = 8192;
inline constexpr uint32_t VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT = 256;
inline constexpr uint32_t VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT = 4096;
inline constexpr uint32_t VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT = 2;

/// The head of most structures. `sType` says which one it is.
#define STRATIR_VULKAN_HEAD(type) \
  uint32_t sType = type;          \
  void* pNext = nullptr

struct VkApplicationInfo {
  STRATIR_VULKAN_HEAD(0);
  const char* pApplicationName;
  uint32_t applicationVersion;
  const char* pEngineName;
  uint32_t engineVersion;
  uint32_t apiVersion;
};

struct VkInstanceCreateInfo {
  STRATIR_VULKAN_HEAD(1);
  uint32_t flags;
  const VkApplicationInfo* pApplicationInfo;
  uint32_t enabledLayerCount;
  const char* const* ppEnabledLayerNames;
  uint32_t enabledExtensionCount;
  const char* const* ppEnabledExtensionNames;
};

struct VkExtensionProperties {
  char extensionName[256];
  uint32_t specVersion;
};

struct VkDebugUtilsMessengerCallbackDataEXT {
  STRATIR_VULKAN_HEAD(1000128003);
  uint64_t unused_identity[3];
  const char* pMessage;
  uint64_t unused_labels[6];
};

using MessageCallback = VkBool32 (*)(uint32_t, uint32_t, const VkDebugUtilsMessengerCallbackDataEXT*, void*);

struct VkDebugUtilsMessengerCreateInfoEXT {
  STRATIR_VULKAN_HEAD(1000128004);
  uint32_t flags;
  uint32_t messageSeverity;
  uint32_t messageType;
  MessageCallback pfnUserCallback;
  void* pUserData;
};

struct VkPhysicalDeviceLimits {
  uint32_t unused_images[7];
  uint32_t maxStorageBufferRange;
  uint32_t unused_allocations[11];
  uint32_t maxPerStageDescriptorStorageBuffers;
  uint32_t unused_graphics[34];
  uint32_t maxComputeSharedMemorySize;
  uint32_t maxComputeWorkGroupCount[3];
  uint32_t maxComputeWorkGroupInvocations;
  uint32_t maxComputeWorkGroupSize[3];
  uint64_t unused_rest[32];
};

struct VkPhysicalDeviceProperties {
  uint32_t apiVersion;
  uint32_t unused_identity[3];
  uint32_t deviceType;
  char deviceName[256];
  uint8_t pipelineCacheUUID[16];
  VkPhysicalDeviceLimits limits;
  uint32_t unused_sparse[5];
};

struct VkPhysicalDeviceProperties2 {
  STRATIR_VULKAN_HEAD(1000059001);
  VkPhysicalDeviceProperties properties;
};

struct VkPhysicalDeviceSubgroupProperties {
  STRATIR_VULKAN_HEAD(1000094000);
  uint32_t subgroupSize;
  uint32_t supportedStages;
  uint32_t supportedOperations;
  VkBool32 quadOperationsInAllStages;
};

struct VkPhysicalDeviceFeatures {
  VkBool32 robustBufferAccess;
  VkBool32 unused_graphics[38];
  VkBool32 shaderFloat64;
  VkBool32 shaderInt64;
  VkBool32 shaderInt16;
  VkBool32 unused_rest[13];
};

struct VkPhysicalDeviceFeatures2 {
  STRATIR_VULKAN_HEAD(1000059000);
  VkPhysicalDeviceFeatures features;
};

struct VkPhysicalDevice16BitStorageFeatures {
  STRATIR_VULKAN_HEAD(1000083000);
  VkBool32 storageBuffer16BitAccess;
  VkBool32 unused_rest[3];
};

struct VkPhysicalDevice8BitStorageFeatures {
  STRATIR_VULKAN_HEAD(1000177000);
  VkBool32 storageBuffer8BitAccess;
  VkBool32 unused_rest[2];
};

struct VkPhysicalDeviceShaderFloat16Int8Features {
  STRATIR_VULKAN_HEAD(1000082000);
  VkBool32 shaderFloat16;
  VkBool32 shaderInt8;
};

struct VkPhysicalDeviceShaderSubgroupExtendedTypesFeatures {
  STRATIR_VULKAN_HEAD(1000175000);
  VkBool32 shaderSubgroupExtendedTypes;
};

struct VkPhysicalDeviceShaderAtomicInt64Features {
  STRATIR_VULKAN_HEAD(1000180000);
  VkBool32 shaderBufferInt64Atomics;
  VkBool32 shaderSharedInt64Atomics;
};

struct VkQueueFamilyProperties {
  uint32_t queueFlags;
  uint32_t unused_rest[5];
};

struct VkMemoryType {
  uint32_t propertyFlags;
  uint32_t heapIndex;
};

struct VkPhysicalDeviceMemoryProperties {
  uint32_t memoryTypeCount;
  VkMemoryType memoryTypes[32];
  uint32_t memoryHeapCount;
  uint64_t unused_heaps[32];
};

struct VkDeviceQueueCreateInfo {
  STRATIR_VULKAN_HEAD(2);
  uint32_t flags;
  uint32_t queueFamilyIndex;
  uint32_t queueCount;
  const float* pQueuePriorities;
};

struct VkDeviceCreateInfo {
  STRATIR_VULKAN_HEAD(3);
  uint32_t flags;
  uint32_t queueCreateInfoCount;
  const VkDeviceQueueCreateInfo* pQueueCreateInfos;
  uint32_t enabledLayerCount;
  const char* const* ppEnabledLayerNames;
  uint32_t enabledExtensionCount;
  const char* const* ppEnabledExtensionNames;
  const VkPhysicalDeviceFeatures* pEnabledFeatures;
};

struct VkBufferCreateInfo {
  STRATIR_VULKAN_HEAD(12);
  uint32_t flags;
  uint64_t size;
  uint32_t usage;
  uint32_t sharingMode;
  uint32_t queueFamilyIndexCount;
  const uint32_t* pQueueFamilyIndices;
};

struct VkMemoryRequirements {
  uint64_t size;
  uint64_t alignment;
  uint32_t memoryTypeBits;
};

struct VkMemoryAllocateInfo {
  STRATIR_VULKAN_HEAD(5);
  uint64_t allocationSize;
  uint32_t memoryTypeIndex;
};

struct VkCommandPoolCreateInfo {
  STRATIR_VULKAN_HEAD(39);
  uint32_t flags;
  uint32_t queueFamilyIndex;
};

struct VkCommandBufferAllocateInfo {
  STRATIR_VULKAN_HEAD(40);
  Handle commandPool;
  uint32_t level;
  uint32_t commandBufferCount;
};

struct VkCommandBufferBeginInfo {
  STRATIR_VULKAN_HEAD(42);
  uint32_t flags;
  const void* pInheritanceInfo;
};

struct VkSubmitInfo {
  STRATIR_VULKAN_HEAD(4);
  uint64_t unused_waits[3];
  uint32_t commandBufferCount;
  const Handle* pCommandBuffers;
  uint64_t unused_signals[2];
};

struct VkMemoryBarrier {
  STRATIR_VULKAN_HEAD(46);
  uint32_t srcAccessMask;
  uint32_t dstAccessMask;
};

struct VkBufferCopy {
  uint64_t srcOffset;
  uint64_t dstOffset;
  uint64_t size;
};

struct VkShaderModuleCreateInfo {
  STRATIR_VULKAN_HEAD(16);
  uint32_t flags;
  size_t codeSize;
  const uint32_t* pCode;
};

struct VkDescriptorSetLayoutBinding {
  uint32_t binding;
  uint32_t descriptorType;
  uint32_t descriptorCount;
  uint32_t stageFlags;
  const Handle* pImmutableSamplers;
};

struct VkDescriptorSetLayoutCreateInfo {
  STRATIR_VULKAN_HEAD(32);
  uint32_t flags;
  uint32_t bindingCount;
  const VkDescriptorSetLayoutBinding* pBindings;
};

struct VkPushConstantRange {
  uint32_t stageFlags;
  uint32_t offset;
  uint32_t size;
};

struct VkPipelineLayoutCreateInfo {
  STRATIR_VULKAN_HEAD(30);
  uint32_t flags;
  uint32_t setLayoutCount;
  const Handle* pSetLayouts;
  uint32_t pushConstantRangeCount;
  const VkPushConstantRange* pPushConstantRanges;
};

struct VkSpecializationMapEntry {
  uint32_t constantID;
  uint32_t offset;
  size_t size;
};

struct VkSpecializationInfo {
  uint32_t mapEntryCount;
  const VkSpecializationMapEntry* pMapEntries;
  size_t dataSize;
  const void* pData;
};

struct VkPipelineShaderStageCreateInfo {
  STRATIR_VULKAN_HEAD(18);
  uint32_t flags;
  uint32_t stage;
  Handle module;
  const char* pName;
  const VkSpecializationInfo* pSpecializationInfo;
};

struct VkComputePipelineCreateInfo {
  STRATIR_VULKAN_HEAD(29);
  uint32_t flags;
  VkPipelineShaderStageCreateInfo stage;
  Handle layout;
  Handle basePipelineHandle;
  int32_t basePipelineIndex;
};

struct VkDescriptorPoolSize {
  uint32_t type;
  uint32_t descriptorCount;
};

struct VkDescriptorPoolCreateInfo {
  STRATIR_VULKAN_HEAD(33);
  uint32_t flags;
  uint32_t maxSets;
  uint32_t poolSizeCount;
  const VkDescriptorPoolSize* pPoolSizes;
};

struct VkDescriptorSetAllocateInfo {
  STRATIR_VULKAN_HEAD(34);
  Handle descriptorPool;
  uint32_t descriptorSetCount;
  const Handle* pSetLayouts;
};

struct VkDescriptorBufferInfo {
  Handle buffer;
  uint64_t offset;
  uint64_t range;
};

struct VkWriteDescriptorSet {
  STRATIR_VULKAN_HEAD(35);
  Handle dstSet;
  uint32_t dstBinding;
  uint32_t dstArrayElement;
  uint32_t descriptorCount;
  uint32_t descriptorType;
  const void* pImageInfo;
  const VkDescriptorBufferInfo* pBufferInfo;
  const Handle* pTexelBufferView;
};

}  // namespace stratir::runtime::vulkan
