#include "target/target.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"
#include "support/numbers.h"
#include "target/cpu_features.h"

namespace stratir {
namespace {

constexpr int64_t kib = 1024;
constexpr std::string_view kind_names[] = {"cpu", "cuda", "vulkan", "webgpu", "opencl"};

TargetKind parse_kind(const std::string& name) {
  if (name == "llvm" || name == "c") return TargetKind::cpu;
  for (size_t at = 0; at < std::size(kind_names); ++at) {
    if (kind_names[at] == name) return static_cast<TargetKind>(at);
  }
  throw Error(cat("unknown target ", quote(name))).help(cat("use one of ", join(kind_names)));
}

/// Reads the user's options over a kind's defaults. TVM's many other options are kept, and mean nothing here.
class OptionReader {
 public:
  explicit OptionReader(const Dict& options) : options_(options) {}

  template <class Number>
  void count(std::string_view key, Number& field, int64_t least = 1) const {
    const Value* value = options_.find(key);
    if (!value) return;
    if (value->kind() != Value::Kind::integer || value->integer() < least ||
        static_cast<Number>(value->integer()) != value->integer()) {
      throw Error(cat("the target's option ", quote(key), " must be an integer from ", least, " up, and is ", *value));
    }
    field = static_cast<Number>(value->integer());
  }

  void flag(std::string_view key, bool& field) const {
    if (const Value* value = options_.find(key)) field = value->truthy();
  }

  /// The text goes into a compiler's options, so it may hold no more than a name does.
  void word(std::string_view key, std::string& field) const {
    const Value* value = options_.find(key);
    if (!value) return;
    constexpr const char* letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.+";
    if (value->kind() != Value::Kind::text || value->text().find_first_not_of(letters) != std::string::npos) {
      throw Error(cat("the target's option ", quote(key), " must be a plain name, and is ", *value));
    }
    field = value->text();
  }

 private:
  const Dict& options_;
};

void describe_cpu(Target& target, const OptionReader& read) {
  read.word("mcpu", target.arch);
  if (target.arch == "native" || target.arch == "generic") target.arch.clear();
  target.vector_bytes = vector_bytes_of(target.arch);
  target.max_vector_lanes = 64;
  target.max_local_bytes = INT64_MAX;
  target.has_float16 = false;
}

/// What one block may ask for, from the CUDA programming guide's table of compute capabilities.
int64_t cuda_shared_bytes(int version) {
  if (version < 70) return 48 * kib;
  if (version == 75) return 64 * kib;
  if (version < 80) return 96 * kib;
  if (version == 80 || version == 87) return 163 * kib;
  return version < 90 || version >= 120 ? 99 * kib : 227 * kib;
}

void describe_cuda(Target& target, const OptionReader& read) {
  target.arch = "sm_80";
  read.word("arch", target.arch);
  int version = 0;
  if (target.arch.starts_with("sm_"))
    std::from_chars(&target.arch[3], target.arch.data() + target.arch.size(), version);
  if (version < 30) throw Error(cat("unknown CUDA architecture ", quote(target.arch))).help("write it like sm_80");
  target.max_threads_per_block = 1024;
  target.max_block_extent = {1024, 1024, 64};
  target.max_grid_extent = {INT32_MAX, 65535, 65535};
  target.max_shared_bytes = cuda_shared_bytes(version);
  target.max_local_bytes = 512 * kib;
  target.warp_size = 32;
  target.has_async_copy = version >= 80;
  target.tensor_cores = version >= 75 ? version : 0;
}

/// What nearly every desktop and phone has. A device that is present gives its own figures.
void describe_shader_device(Target& target) {
  target.max_threads_per_block = 1024;
  target.max_block_extent = {1024, 1024, 64};
  // The launch folds a larger grid into the device's three axes.
  target.max_grid_extent = {INT32_MAX, INT32_MAX, INT32_MAX};
  target.max_shared_bytes = 32 * kib;
  target.max_local_bytes = 512 * kib;
  target.max_buffer_bytes = 128 * kib * kib;
  target.typed_storage = true;
  target.has_int8 = target.has_int16 = target.has_float16 = false;
}

/// The limits that the standard promises of every adapter.
void describe_webgpu(Target& target) {
  describe_shader_device(target);
  target.max_threads_per_block = 256;
  target.max_block_extent = {256, 256, 64};
  target.max_shared_bytes = 16 * kib;
  target.max_buffers_per_kernel = 8;
  // WGSL has no hint to unroll, so the loops that ask for it are written out, and no others.
  target.unrolled_steps = 1;
  target.has_int64 = target.has_float64 = false;
}

void describe_opencl(Target& target) {
  target.unrolled_steps = 1536;
  target.max_threads_per_block = 1024;
  target.max_block_extent = {1024, 1024, 1024};
  target.max_grid_extent = {INT32_MAX, INT32_MAX, INT32_MAX};
  target.max_shared_bytes = 32 * kib;
  target.max_local_bytes = 512 * kib;
  target.has_float16 = false;
}

void read_device_options(Target& target, const OptionReader& read) {
  read.count("max_num_threads", target.max_threads_per_block);
  read.count("max_threads_per_block", target.max_threads_per_block);
  for (size_t axis = 0; axis < 3; ++axis)
    read.count(cat("max_block_size_", "xyz"[axis]), target.max_block_extent[axis]);
  read.count("max_shared_memory_per_block", target.max_shared_bytes, 0);
  read.count("max_local_memory_per_block", target.max_local_bytes, 0);
  read.count("max_storage_buffer_range", target.max_buffer_bytes);
  read.count("max_per_stage_descriptor_storage_buffer", target.max_buffers_per_kernel);
  read.count("thread_warp_size", target.warp_size);
  target.shared_banks = 32;
  read.count("shared_memory_banks", target.shared_banks, 0);
  if (target.shared_banks > 64 || (target.shared_banks > 0 && !is_power_of_two(target.shared_banks))) {
    throw Error(
        cat("the target's shared_memory_banks must be 0 or a power of two up to 64, and is ", target.shared_banks));
  }
  read.flag("supports_int8", target.has_int8);
  read.flag("supports_int16", target.has_int16);
  read.flag("supports_int64", target.has_int64);
  read.flag("supports_float16", target.has_float16);
  read.flag("supports_float64", target.has_float64);
  if (!is_power_of_two(target.warp_size)) {
    throw Error(cat("the target's thread_warp_size must be a power of two, and is ", target.warp_size));
  }
}

}  // namespace

std::string_view name_of(TargetKind kind) { return kind_names[static_cast<size_t>(kind)]; }

Target make_target(const Dict& options) {
  const Value* kind = options.find("kind");
  if (!kind || kind->kind() != Value::Kind::text) {
    throw Error(cat("a target needs a \"kind\", and got ", Value(options))).help("write it like {\"kind\": \"cuda\"}");
  }
  Target target{.kind = parse_kind(kind->text()), .options = options};
  const OptionReader read(options);
  switch (target.kind) {
    case TargetKind::cpu:
      describe_cpu(target, read);
      break;
    case TargetKind::cuda:
      describe_cuda(target, read);
      break;
    case TargetKind::vulkan:
      describe_shader_device(target);
      break;
    case TargetKind::webgpu:
      describe_webgpu(target);
      break;
    case TargetKind::opencl:
      describe_opencl(target);
      break;
  }
  target.has_threads = target.kind != TargetKind::cpu;
  if (target.has_threads) read_device_options(target, read);
  read.flag("fast_math", target.fast_math);
  read.flag("fast-math", target.fast_math);
  target.max_static_shared_bytes =
      target.kind == TargetKind::cuda ? std::min(target.max_shared_bytes, 48 * kib) : target.max_shared_bytes;
  target.name = cat(name_of(target.kind), target.arch.empty() ? "" : " ", target.arch);
  return target;
}

Target parse_target(std::string_view text) { return make_target(parse_target_options(text)); }

}  // namespace stratir
