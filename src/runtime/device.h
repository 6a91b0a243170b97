#pragma once
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/formula.h"
#include "runtime/program.h"
#include "support/function_ref.h"
#include "support/value.h"

namespace stratir::runtime {

/// Called now and then in long work. It may throw, which ends the work.
using Poll = FunctionRef<void()>;

/// A block of a device's memory.
struct Memory {
  void* handle = nullptr;  ///< An address, on a device that `has_addresses`.
  int64_t bytes = 0;
};

struct LaunchArguments {
  std::span<const Slot> slots;
  std::array<int64_t, 3> grid{1, 1, 1};
  std::array<int64_t, 3> block{1, 1, 1};
  std::span<const int64_t> shared_counts{};
  int64_t dynamic_shared_bytes = 0;
  Slot* result = nullptr;
  /// For the simulator: how much memory lies at each parameter that is a pointer.
  std::span<const int64_t> buffer_bytes{};
  Poll poll{};
};

/// A program that is ready to run on one device.
class LoadedProgram {
 public:
  LoadedProgram() = default;
  LoadedProgram(const LoadedProgram&) = delete;
  LoadedProgram& operator=(const LoadedProgram&) = delete;
  virtual ~LoadedProgram() = default;

  /// To the simulator each function of the module is one kernel, host code and all, whose slots are its parameters and
  /// then its symbolic sizes. That is how it follows a temporary from one launch to the next.
  virtual Status launch(size_t kernel, const LaunchArguments& arguments) = 0;
};

/// Memory, and one queue whose work runs in order. A device lasts until the process ends.
class Device {
 public:
  struct Facts {
    std::string kind;  ///< A kind of target, or "sim" for the simulator of them all.
    int index = 0;
    std::string name{};
    Dict properties{};  ///< What the device has, as the options of a target.
    Limits limits{};
    bool has_addresses = false;
    bool is_host = false;  ///< It works on the host's arrays where they lie.
    bool is_simulated = false;
  };

  /// A thread's turn at the device. Everything below but `facts` and `label` needs one.
  class Turn {
   public:
    explicit Turn(Device& device) : device_(device) { device_.enter(); }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { device_.leave(); }

   private:
    Device& device_;
  };

  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] const Facts& facts() const { return facts_; }
  /// "cuda:0".
  [[nodiscard]] std::string label() const;

  /// Memory that is aligned for any vector. Its handle is null if the device has not that much left.
  [[nodiscard]] virtual Memory allocate(int64_t bytes) = 0;
  /// Work that is queued may still use the memory.
  virtual void release(Memory memory) noexcept = 0;
  /// The same for memory that the thread releases within its turn, the newest first.
  [[nodiscard]] virtual Memory allocate_temporary(int64_t bytes) { return allocate(bytes); }
  virtual void release_temporary(Memory memory) noexcept { release(memory); }

  /// The host's side of a copy must stay as it is until `wait` returns.
  virtual void upload(void* to, const void* from, int64_t bytes) = 0;
  virtual void download(void* to, void* from, int64_t bytes) = 0;
  /// Within a device that `has_addresses`.
  virtual void copy(void* to, void* from, int64_t bytes);

  /// `program` must outlive the result, which is destroyed within a turn.
  [[nodiscard]] virtual std::unique_ptr<LoadedProgram> load(const Program& program) = 0;

  /// Sends the rest of this turn's work to another library's stream. With `joins_queue` it also comes after what the
  /// device's own queue holds, and before what that gets later.
  virtual void work_on(void* /*stream*/, bool /*joins_queue*/) {}

  /// Returns once all queued work is done.
  virtual void wait() {}
  /// Sees that all queued work will run.
  virtual void submit() { wait(); }

 protected:
  virtual void enter() {}
  virtual void leave() noexcept {}

  Facts facts_;
};

/// Frees something of a device's from a destructor. Where the device is out of reach, there is nothing left to free.
void clean_up(Device& device, FunctionRef<void()> action) noexcept;

/// The devices of one kind of target. The list is never empty: a missing driver is an `Error` that says what to
/// install.
[[nodiscard]] const std::vector<Device*>& devices_of(std::string_view kind);
[[nodiscard]] Device& open_device(std::string_view kind, int index);

}  // namespace stratir::runtime
