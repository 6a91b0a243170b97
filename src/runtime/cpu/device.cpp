#include "runtime/backends.h"
#include "runtime/cpu/compiler.h"
#include "runtime/cpu/processor.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/workspace.h"
#include "runtime/host_device.h"
#include "runtime/system/library.h"
#include "support/error.h"

namespace stratir::runtime {
namespace {

class CpuProgram final : public LoadedProgram {
 public:
  CpuProgram(const Program& program, const Image& image)
      : library_(Library::from_bytes(image.bytes)), misfit_(misfit_with_cpu(image)) {
    for (const Kernel& kernel : program.kernels) {
      entries_.push_back(reinterpret_cast<KernelEntry>(library_.find(kernel.entry.c_str())));
    }
  }
  ~CpuProgram() override { library_.close(); }

  Status launch(size_t kernel, const LaunchArguments& arguments) override {
    if (!misfit_.empty()) {
      throw Error(cat("the module is ", misfit_)).help("leave mcpu and mattr out of the target, to build for this CPU");
    }
    const WorkspaceScope scope;
    return entries_[kernel](arguments.slots.data(), arguments.result, &host_services());
  }

 private:
  Library library_;
  /// Such a module may be built and saved, but not run.
  std::string misfit_;
  std::vector<KernelEntry> entries_;
};

class CpuDevice final : public HostDevice {
 public:
  CpuDevice() { facts_ = {.kind = "cpu", .name = processor_name(), .has_addresses = true, .is_host = true}; }

  std::unique_ptr<LoadedProgram> load(const Program& program) override {
    return std::make_unique<CpuProgram>(program, image_for_cpu(program));
  }
};

}  // namespace

std::vector<Device*> open_cpu_devices() { return {new CpuDevice}; }

}  // namespace stratir::runtime
