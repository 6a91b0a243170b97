#include "runtime/vulkan/adapter.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "runtime/system/files.h"
#include "support/error.h"
#include "support/function_ref.h"

namespace stratir::runtime::vulkan {
namespace {

constexpr const char* remedy = "install your GPU's Vulkan driver, or for the CPU 'apt-get install mesa-vulkan-drivers'";
constexpr const char* validation_layer = "VK_LAYER_KHRONOS_validation";
constexpr const char* message_extension = "VK_EXT_debug_utils";

std::mutex message_mutex;
std::string messages;

VkBool32 keep_message(uint32_t /*severity*/, uint32_t /*type*/, const VkDebugUtilsMessengerCallbackDataEXT* data,
                      void* /*user*/) {
  const std::lock_guard lock(message_mutex);
  append(messages, "\n", data->pMessage);
  return 0;
}

template <class Item>
std::vector<Item> enumerate(FunctionRef<void(uint32_t*, Item*)> ask) {
  uint32_t count = 0;
  ask(&count, nullptr);
  std::vector<Item> items(count);
  ask(&count, items.data());
  items.resize(count);
  return items;
}

bool lists(const std::vector<VkExtensionProperties>& extensions, const char* name) {
  return std::any_of(extensions.begin(), extensions.end(), [&](const VkExtensionProperties& extension) {
    return std::strcmp(extension.extensionName, name) == 0;
  });
}

/// The layers would only print what they find, and the process would go on as if all were well.
void listen_to_layers(const Api& api, Handle instance) {
  using Create = VkResult (*)(Handle, const VkDebugUtilsMessengerCreateInfoEXT*, const void*, Handle*);
  const VkDebugUtilsMessengerCreateInfoEXT info{.messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                                                                   VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
                                                .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
                                                .pfnUserCallback = keep_message};
  Handle messenger = nullptr;
  reinterpret_cast<Create>(api.vkGetInstanceProcAddr(instance, "vkCreateDebugUtilsMessengerEXT"))(instance, &info,
                                                                                                  nullptr, &messenger);
}

Handle create_instance(const Api& api) {
  const bool validates = environment("STRATIR_VULKAN_VALIDATION") == "1";
  const bool has_messages = lists(enumerate<VkExtensionProperties>([&](uint32_t* count, VkExtensionProperties* out) {
                                    api.vkEnumerateInstanceExtensionProperties(nullptr, count, out);
                                  }),
                                  message_extension);
  const VkApplicationInfo application{.pEngineName = "Stratir", .apiVersion = VK_API_VERSION_1_1};
  const VkInstanceCreateInfo info{.pApplicationInfo = &application,
                                  .enabledLayerCount = validates,
                                  .ppEnabledLayerNames = &validation_layer,
                                  .enabledExtensionCount = has_messages,
                                  .ppEnabledExtensionNames = &message_extension};
  Handle instance = nullptr;
  const VkResult result = api.vkCreateInstance(&info, nullptr, &instance);
  if (result == VK_ERROR_LAYER_NOT_PRESENT) {
    throw Error("the validation layers are asked for and missing; 'apt-get install vulkan-validationlayers'");
  }
  if (result != VK_SUCCESS) throw Error(cat("the loader finds no driver (error ", result, "); ", remedy));
  if (has_messages) listen_to_layers(api, instance);
  return instance;
}

/// The optional features that a device has, in the chain that turns them on.
struct Features {
  VkPhysicalDeviceFeatures2 core{};
  VkPhysicalDevice16BitStorageFeatures storage16{};
  VkPhysicalDevice8BitStorageFeatures storage8{};
  VkPhysicalDeviceShaderFloat16Int8Features arithmetic{};
  VkPhysicalDeviceShaderSubgroupExtendedTypesFeatures shuffles{};
  VkPhysicalDeviceShaderAtomicInt64Features atomics{};
  std::vector<const char*> extensions;

  Features(const Api& api, Handle adapter) {
    const auto present = enumerate<VkExtensionProperties>([&](uint32_t* count, VkExtensionProperties* out) {
      api.vkEnumerateDeviceExtensionProperties(adapter, nullptr, count, out);
    });
    const auto add = [&](const char* extension) {
      if (lists(present, extension)) extensions.push_back(extension);
      return lists(present, extension);
    };
    const auto chain = [&](auto& features) { features.pNext = std::exchange(core.pNext, &features); };
    chain(storage16);
    if (add("VK_KHR_8bit_storage")) chain(storage8);
    if (add("VK_KHR_shader_float16_int8")) chain(arithmetic);
    if (add("VK_KHR_shader_subgroup_extended_types")) chain(shuffles);
    if (add("VK_KHR_shader_atomic_int64")) chain(atomics);
    add("VK_KHR_shader_float_controls");
    api.vkGetPhysicalDeviceFeatures2(adapter, &core);
    const VkPhysicalDeviceFeatures all = core.features;
    core.features = {.robustBufferAccess = all.robustBufferAccess,
                     .shaderFloat64 = all.shaderFloat64,
                     .shaderInt64 = all.shaderInt64,
                     .shaderInt16 = all.shaderInt16};
  }
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;
};

uint32_t subgroup_size_of(const Api& api, Handle adapter) {
  VkPhysicalDeviceSubgroupProperties subgroups{};
  VkPhysicalDeviceProperties2 properties{.pNext = &subgroups};
  api.vkGetPhysicalDeviceProperties2(adapter, &properties);
  constexpr uint32_t needed = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  const bool shuffles =
      (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) && (subgroups.supportedOperations & needed) == needed;
  return shuffles ? subgroups.subgroupSize : 1;
}

std::optional<Adapter> describe(const Api& api, Handle handle) {
  Adapter adapter{&api, handle};
  api.vkGetPhysicalDeviceProperties(handle, &adapter.properties);
  const auto families = enumerate<VkQueueFamilyProperties>([&](uint32_t* count, VkQueueFamilyProperties* out) {
    api.vkGetPhysicalDeviceQueueFamilyProperties(handle, count, out);
  });
  while (adapter.queue_family < families.size() && !(families[adapter.queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT))
    ++adapter.queue_family;
  if (adapter.properties.apiVersion < VK_API_VERSION_1_1 || adapter.queue_family == families.size())
    return std::nullopt;

  api.vkGetPhysicalDeviceMemoryProperties(handle, &adapter.memory);
  adapter.subgroup_size = subgroup_size_of(api, handle);
  const Features features(api, handle);
  adapter.has_int8 = features.arithmetic.shaderInt8 && features.storage8.storageBuffer8BitAccess;
  adapter.has_int16 = features.core.features.shaderInt16 && features.storage16.storageBuffer16BitAccess;
  adapter.has_float16 = features.arithmetic.shaderFloat16 && features.storage16.storageBuffer16BitAccess;
  adapter.has_int64 = features.core.features.shaderInt64;
  adapter.has_float64 = features.core.features.shaderFloat64;
  return adapter;
}

int rank_of(const Adapter& adapter) {
  const uint32_t type = adapter.properties.deviceType;
  if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return 0;
  if (type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU) return 1;
  return type == VK_PHYSICAL_DEVICE_TYPE_CPU ? 3 : 2;
}

}  // namespace

VkResult Adapter::create_device(Handle& device) const {
  Features features(*api, handle);
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.queueFamilyIndex = queue_family, .queueCount = 1, .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{.pNext = &features.core,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = static_cast<uint32_t>(features.extensions.size()),
                                .ppEnabledExtensionNames = features.extensions.data()};
  return api->vkCreateDevice(handle, &info, nullptr, &device);
}

std::vector<Adapter> find_adapters() {
  static const Api api{Library::open("STRATIR_VULKAN_LOADER", {"libvulkan.so.1"}, remedy)};
  const Handle instance = create_instance(api);
  std::vector<Adapter> adapters;
  for (const Handle handle :
       enumerate<Handle>([&](uint32_t* count, Handle* out) { api.vkEnumeratePhysicalDevices(instance, count, out); })) {
    if (const std::optional<Adapter> adapter = describe(api, handle)) adapters.push_back(*adapter);
  }
  if (adapters.empty()) throw Error(cat("the loader finds none with Vulkan 1.1; ", remedy));
  std::stable_sort(adapters.begin(), adapters.end(),
                   [](const Adapter& a, const Adapter& b) { return rank_of(a) < rank_of(b); });
  return adapters;
}

std::string take_validation_messages() {
  const std::lock_guard lock(message_mutex);
  return std::exchange(messages, {});
}

}  // namespace stratir::runtime::vulkan
