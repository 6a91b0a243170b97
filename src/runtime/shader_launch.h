#pragma once
#include "runtime/device.h"

/// What launches on Vulkan and on WebGPU have in common.
namespace stratir::runtime {

using Groups = std::array<uint32_t, 3>;

/// The limits of a grid that `fold_grid` can take, given that a shader numbers its groups in 32 bits.
void allow_folded_grids(Limits& limits);

/// `grid` itself if it is within `most`, or else a grid within it that has at least as many groups. The shader numbers
/// its group, leaves if that is past the true total, and derives its block indices.
[[nodiscard]] Groups fold_grid(const std::array<int64_t, 3>& grid, const Groups& most);

/// The true grid's three extents, an unused word, and then `words_per_scalar` words for each scalar.
[[nodiscard]] std::vector<uint32_t> scalar_words(const Kernel& kernel, const LaunchArguments& arguments,
                                                 int words_per_scalar);

/// The constants numbered 0, 1, 2 are the block's extents, and those from 3 on count the dynamic shared arrays.
[[nodiscard]] std::vector<uint32_t> pipeline_constants(const LaunchArguments& arguments);

/// Refuses a program whose shuffles would reach beyond the device's subgroups.
void require_subgroups(const Device& device, const Program& program, int64_t subgroup_size);

/// The pipelines of one kernel, by their constants. Sizes that differ in every call must not pile them up.
class Pipelines {
 public:
  /// `destroy` must see that no queued work uses the pipeline.
  void* find(const std::vector<uint32_t>& constants, FunctionRef<void*()> create, FunctionRef<void(void*)> destroy);
  void clear(FunctionRef<void(void*)> destroy);

 private:
  struct Entry {
    std::vector<uint32_t> constants;
    void* pipeline;
  };
  std::vector<Entry> entries_;  ///< The one that was used last is last.
};

/// A program that is one shader for each kernel. A `Shader` that fails in `create` still frees what it made.
template <class Shader, class OwnDevice>
[[nodiscard]] std::unique_ptr<LoadedProgram> load_shaders(OwnDevice& device, const Program& program) {
  struct Shaders final : LoadedProgram {
    std::vector<std::unique_ptr<Shader>> shaders;

    Status launch(size_t kernel, const LaunchArguments& arguments) override {
      shaders[kernel]->launch(arguments);
      return 0;
    }
  };
  auto loaded = std::make_unique<Shaders>();
  for (const Kernel& kernel : program.kernels) loaded->shaders.emplace_back(new Shader(device, kernel))->create();
  return loaded;
}

}  // namespace stratir::runtime
