#include "bindings/devices.h"

#include <algorithm>
#include <charconv>

#include "bindings/convert.h"
#include "driver/devices.h"
#include "runtime/cpu/processor.h"
#include "runtime/system/library.h"
#include "support/error.h"

namespace stratir::bindings {
namespace {

using runtime::Device;

/// Python's view of a device, which itself lasts for ever.
struct DeviceHandle {
  Device* device;
};

void bind_target(nb::module_& module) {
  nb::class_<Target>(module, "Target", "What a program is built for: a kind, with options such as arch.")
      .def(
          "__init__", [](Target* self, nb::handle description) { new (self) Target(to_target(description)); },
          nb::arg("description").none())
      .def_prop_ro("kind", [](const Target& self) { return to_str(name_of(self.kind)); })
      .def_prop_ro("name", [](const Target& self) { return to_str(self.name); })
      .def_prop_ro("arch", [](const Target& self) { return to_str(self.arch); })
      .def_prop_ro("options", [](const Target& self) { return to_python(self.options); })
      .def_prop_ro("max_block_extent", [](const Target& self) { return to_tuple(self.max_block_extent); })
      .def_prop_ro("max_grid_extent", [](const Target& self) { return to_tuple(self.max_grid_extent); })
      .def_ro("max_threads_per_block", &Target::max_threads_per_block)
      .def_ro("max_shared_bytes", &Target::max_shared_bytes)
      .def_ro("max_buffer_bytes", &Target::max_buffer_bytes)
      .def_ro("warp_size", &Target::warp_size)
      .def_ro("vector_bytes", &Target::vector_bytes)
      .def_ro("has_int8", &Target::has_int8)
      .def_ro("has_int16", &Target::has_int16)
      .def_ro("has_int64", &Target::has_int64)
      .def_ro("has_float16", &Target::has_float16)
      .def_ro("has_float64", &Target::has_float64)
      .def("_as_value", [](const Target& self) { return to_python(Value(self.options)); })
      .def(
          "__eq__",
          [](const Target& self, nb::handle other) {
            return nb::isinstance<Target>(other) && nb::cast<const Target&>(other).options == self.options;
          },
          nb::arg().none())
      .def("__hash__", [](const Target& self) { return static_cast<int>(self.kind); })
      .def("__repr__", [](const Target& self) { return to_str(cat("Target(", Value(self.options), ")")); });
}

void synchronize(const DeviceHandle& self) {
  const nb::gil_scoped_release released;
  const Device::Turn turn(*self.device);
  self.device->wait();
}

Device& find_device(const std::string& text, int index) {
  const size_t colon = std::min(text.find(':'), text.size());
  const char* const end = text.data() + text.size();
  if (colon < text.size()) {
    const std::from_chars_result parsed = std::from_chars(&text[colon + 1], end, index);
    if (parsed.ec != std::errc() || parsed.ptr != end)
      throw Error(cat(quote(text), " is no device")).help("write it like \"cuda:0\"");
  }
  const nb::gil_scoped_release released;
  return driver::find_device(text.substr(0, colon), index);
}

nb::list list_devices() {
  nb::list devices;
  for (Device* device : driver::list_devices()) devices.append(to_python(*device));
  return devices;
}

void tell_package_folders() {
  std::vector<std::string> folders;
  for (const nb::handle folder : nb::module_::import_("sys").attr("path")) {
    const nb::object bytes =
        nb::steal(nb::isinstance<nb::str>(folder) ? PyUnicode_EncodeFSDefault(folder.ptr()) : nullptr);
    PyErr_Clear();
    if (bytes && PyBytes_GET_SIZE(bytes.ptr()) > 0) folders.emplace_back(PyBytes_AS_STRING(bytes.ptr()));
  }
  runtime::set_package_folders(std::move(folders));
}

}  // namespace

Target to_target(nb::handle object) {
  if (nb::isinstance<Target>(object)) return nb::cast<Target>(object);
  if (nb::isinstance<nb::str>(object)) return parse_target(to_text(object));
  if (PyDict_Check(object.ptr()) || nb::hasattr(object, "_as_value")) return make_target(to_value(object).dict());
  throw Error(cat("a target is a string or a dict, not ", describe(object)))
      .help("write it like \"cuda\", or {\"kind\": \"cuda\", \"arch\": \"sm_90\"}");
}

std::optional<Target> to_optional_target(nb::handle object) {
  return object.is_none() ? std::nullopt : std::optional(to_target(object));
}

Device& to_device(nb::handle object) {
  if (nb::isinstance<DeviceHandle>(object)) return *nb::cast<DeviceHandle>(object).device;
  if (nb::isinstance<nb::str>(object)) return find_device(to_text(object), 0);
  throw Error(cat("a device is a stratir.Device or a string such as \"cuda:0\", not ", describe(object)));
}

nb::object to_python(Device& device) { return nb::cast(DeviceHandle{&device}); }

void bind_devices(nb::module_& module) {
  tell_package_folders();
  bind_target(module);
  nb::class_<DeviceHandle>(module, "Device", "A place where tensors lie and kernels run.")
      .def("__init__", [](DeviceHandle* self, nb::handle device) { new (self) DeviceHandle{&to_device(device)}; })
      .def_prop_ro("kind", [](const DeviceHandle& self) { return to_str(self.device->facts().kind); })
      .def_prop_ro("index", [](const DeviceHandle& self) { return self.device->facts().index; })
      .def_prop_ro("name", [](const DeviceHandle& self) { return to_str(self.device->facts().name); })
      .def_prop_ro("simulated", [](const DeviceHandle& self) { return self.device->facts().is_simulated; })
      .def_prop_ro("properties", [](const DeviceHandle& self) { return to_python(self.device->facts().properties); })
      .def("synchronize", synchronize, "Wait for all the work that is queued on the device.")
      .def(
          "__eq__",
          [](const DeviceHandle& self, nb::handle other) {
            return nb::isinstance<DeviceHandle>(other) && nb::cast<DeviceHandle>(other).device == self.device;
          },
          nb::arg().none())
      .def("__hash__", [](const DeviceHandle& self) { return self.device->facts().index; })
      .def("__repr__", [](const DeviceHandle& self) {
        return to_str(cat("<Device ", self.device->label(), ", ", self.device->facts().name, ">"));
      });
  module.def("find_device", [](nb::handle kind, int index) { return to_python(find_device(to_text(kind), index)); });
  module.def("list_devices", list_devices);
  module.def("_thread_count", runtime::thread_count);
}

}  // namespace stratir::bindings
