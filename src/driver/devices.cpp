#include "driver/devices.h"

#include <algorithm>

#include "driver/simulated_device.h"
#include "runtime/system/files.h"
#include "support/error.h"

namespace stratir::driver {
namespace {

constexpr std::string_view kinds[] = {"cpu", "cuda", "vulkan", "webgpu", "opencl"};

std::string_view without_alias(std::string_view kind) { return kind == "llvm" ? "cpu" : kind; }

bool is_kind(std::string_view kind) { return std::find(std::begin(kinds), std::end(kinds), kind) != std::end(kinds); }

bool is_simulated(std::string_view kind) {
  std::string setting = runtime::environment("STRATIR_SIMULATE");
  std::replace(setting.begin(), setting.end(), ',', ' ');
  bool is_listed = false;
  for (const std::string& word : split_text(setting, " ")) {
    if (word != "all" && !is_kind(without_alias(word))) {
      throw Error(cat("STRATIR_SIMULATE holds ", quote(word), ", which is no kind of target"))
          .help(cat("set it to \"all\" for every kind of GPU, or to some of ", join(kinds)));
    }
    is_listed |= word == "all" ? kind != "cpu" : without_alias(word) == kind;
  }
  return is_listed && is_kind(kind);
}

std::vector<runtime::Device*> devices_if_any(std::string_view kind) {
  if (is_simulated(kind)) return {&simulated_device(kind)};
  try {
    return runtime::devices_of(kind);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

runtime::Device& find_device(std::string_view kind, int index) {
  kind = without_alias(kind);
  if (kind != "sim" && !is_simulated(kind)) return runtime::open_device(kind, index);
  if (index != 0) throw Error(cat("there is no device ", kind, ":", index, "; the simulator is device 0"));
  return simulated_device(kind);
}

std::vector<runtime::Device*> list_devices() {
  std::vector<runtime::Device*> devices;
  for (const std::string_view kind : kinds) {
    for (runtime::Device* device : devices_if_any(kind)) devices.push_back(device);
  }
  return devices;
}

Dict fitted_options(const Target& target, const runtime::Device* device) {
  if (!device && target.has_threads) {
    const std::vector<runtime::Device*> devices = devices_if_any(name_of(target.kind));
    if (!devices.empty()) device = devices.front();
  }
  Dict options = device ? device->facts().properties : Dict();
  for (const Dict::Entry& option : target.options) options.set(option.key, option.value);
  return options;
}

Target fit_to_device(const Target& target, const runtime::Device* device) {
  const Dict options = fitted_options(target, device);
  if (options == target.options) return target;
  Target fitted = make_target(options);
  fitted.options = target.options;
  return fitted;
}

Target target_for_schedules(const Target& wanted) {
  Target fitted = fit_to_device(wanted, nullptr);
  if (!wanted.has_threads || !wanted.arch.empty()) return fitted;
  for (int64_t Target::* limit : {&Target::max_threads_per_block, &Target::max_shared_bytes,
                                  &Target::max_static_shared_bytes, &Target::max_buffers_per_kernel})
    fitted.*limit = std::min(fitted.*limit, wanted.*limit);
  return fitted;
}

void check_device(const runtime::Device& device, const Target& target) {
  const std::string& kind = device.facts().kind;
  if (kind == "sim" || kind == name_of(target.kind)) return;
  throw Error(cat("a module for the target ", target.name, " cannot run on the device ", device.label()));
}

}  // namespace stratir::driver
