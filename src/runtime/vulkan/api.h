#pragma once
#include "runtime/system/library.h"
#include "runtime/vulkan/structs.h"

namespace stratir::runtime::vulkan {

/// The functions of Vulkan 1.1 that we use. A `const void*` is the host's allocator, which we leave null.
struct Api {
  Library library;
  STRATIR_IMPORT(VkResult, vkEnumerateInstanceExtensionProperties, const char*, uint32_t*, VkExtensionProperties*);
  STRATIR_IMPORT(VkResult, vkCreateInstance, const VkInstanceCreateInfo*, const void*, Handle*);
  STRATIR_IMPORT(void*, vkGetInstanceProcAddr, Handle, const char*);
  STRATIR_IMPORT(VkResult, vkEnumeratePhysicalDevices, Handle, uint32_t*, Handle*);
  STRATIR_IMPORT(VkResult, vkEnumerateDeviceExtensionProperties, Handle, const char*, uint32_t*,
                 VkExtensionProperties*);
  STRATIR_IMPORT(void, vkGetPhysicalDeviceProperties, Handle, VkPhysicalDeviceProperties*);
  STRATIR_IMPORT(void, vkGetPhysicalDeviceProperties2, Handle, VkPhysicalDeviceProperties2*);
  STRATIR_IMPORT(void, vkGetPhysicalDeviceFeatures2, Handle, VkPhysicalDeviceFeatures2*);
  STRATIR_IMPORT(void, vkGetPhysicalDeviceQueueFamilyProperties, Handle, uint32_t*, VkQueueFamilyProperties*);
  STRATIR_IMPORT(void, vkGetPhysicalDeviceMemoryProperties, Handle, VkPhysicalDeviceMemoryProperties*);
  STRATIR_IMPORT(VkResult, vkCreateDevice, Handle, const VkDeviceCreateInfo*, const void*, Handle*);
  STRATIR_IMPORT(void, vkGetDeviceQueue, Handle, uint32_t, uint32_t, Handle*);

  STRATIR_IMPORT(VkResult, vkCreateBuffer, Handle, const VkBufferCreateInfo*, const void*, Handle*);
  STRATIR_IMPORT(void, vkDestroyBuffer, Handle, Handle, const void*);
  STRATIR_IMPORT(void, vkGetBufferMemoryRequirements, Handle, Handle, VkMemoryRequirements*);
  STRATIR_IMPORT(VkResult, vkAllocateMemory, Handle, const VkMemoryAllocateInfo*, const void*, Handle*);
  STRATIR_IMPORT(void, vkFreeMemory, Handle, Handle, const void*);
  STRATIR_IMPORT(VkResult, vkBindBufferMemory, Handle, Handle, Handle, uint64_t);
  STRATIR_IMPORT(VkResult, vkMapMemory, Handle, Handle, uint64_t, uint64_t, uint32_t, void**);

  STRATIR_IMPORT(VkResult, vkCreateShaderModule, Handle, const VkShaderModuleCreateInfo*, const void*, Handle*);
  STRATIR_IMPORT(void, vkDestroyShaderModule, Handle, Handle, const void*);
  STRATIR_IMPORT(VkResult, vkCreateDescriptorSetLayout, Handle, const VkDescriptorSetLayoutCreateInfo*, const void*,
                 Handle*);
  STRATIR_IMPORT(void, vkDestroyDescriptorSetLayout, Handle, Handle, const void*);
  STRATIR_IMPORT(VkResult, vkCreatePipelineLayout, Handle, const VkPipelineLayoutCreateInfo*, const void*, Handle*);
  STRATIR_IMPORT(void, vkDestroyPipelineLayout, Handle, Handle, const void*);
  STRATIR_IMPORT(VkResult, vkCreateComputePipelines, Handle, Handle, uint32_t, const VkComputePipelineCreateInfo*,
                 const void*, Handle*);
  STRATIR_IMPORT(void, vkDestroyPipeline, Handle, Handle, const void*);
  STRATIR_IMPORT(VkResult, vkCreateDescriptorPool, Handle, const VkDescriptorPoolCreateInfo*, const void*, Handle*);
  STRATIR_IMPORT(VkResult, vkResetDescriptorPool, Handle, Handle, uint32_t);
  STRATIR_IMPORT(VkResult, vkAllocateDescriptorSets, Handle, const VkDescriptorSetAllocateInfo*, Handle*);
  STRATIR_IMPORT(void, vkUpdateDescriptorSets, Handle, uint32_t, const VkWriteDescriptorSet*, uint32_t, const void*);

  STRATIR_IMPORT(VkResult, vkCreateCommandPool, Handle, const VkCommandPoolCreateInfo*, const void*, Handle*);
  STRATIR_IMPORT(VkResult, vkResetCommandPool, Handle, Handle, uint32_t);
  STRATIR_IMPORT(VkResult, vkAllocateCommandBuffers, Handle, const VkCommandBufferAllocateInfo*, Handle*);
  STRATIR_IMPORT(VkResult, vkBeginCommandBuffer, Handle, const VkCommandBufferBeginInfo*);
  STRATIR_IMPORT(VkResult, vkEndCommandBuffer, Handle);
  STRATIR_IMPORT(void, vkCmdPipelineBarrier, Handle, uint32_t, uint32_t, uint32_t, uint32_t, const VkMemoryBarrier*,
                 uint32_t, const void*, uint32_t, const void*);
  STRATIR_IMPORT(void, vkCmdCopyBuffer, Handle, Handle, Handle, uint32_t, const VkBufferCopy*);
  STRATIR_IMPORT(void, vkCmdBindPipeline, Handle, uint32_t, Handle);
  STRATIR_IMPORT(void, vkCmdBindDescriptorSets, Handle, uint32_t, Handle, uint32_t, uint32_t, const Handle*, uint32_t,
                 const uint32_t*);
  STRATIR_IMPORT(void, vkCmdPushConstants, Handle, Handle, uint32_t, uint32_t, uint32_t, const void*);
  STRATIR_IMPORT(void, vkCmdDispatch, Handle, uint32_t, uint32_t, uint32_t);
  STRATIR_IMPORT(VkResult, vkQueueSubmit, Handle, uint32_t, const VkSubmitInfo*, Handle);
  STRATIR_IMPORT(VkResult, vkQueueWaitIdle, Handle);
};

}  // namespace stratir::runtime::vulkan
